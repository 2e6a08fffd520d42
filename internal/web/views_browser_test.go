//go:build browser

package web_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/web"
	"github.com/heddle-io/heddle/internal/web/webtest"
	"github.com/heddle-io/heddle/internal/worker"
)

var pictures = flag.String("pictures", "", "write a picture of each view, at desktop and phone width, to this folder")

const oneNode = "memory=64Gi,vcores=4"

func report(subcluster, tenant, app string) events.Report {
	return events.Report{Subcluster: subcluster, Tenant: tenant, App: app, Attempt: 1}
}

func grant(subcluster, tenant, app string) *events.ContainersGranted {
	return &events.ContainersGranted{Report: report(subcluster, tenant, app), Containers: []events.Container{{Container: app, Node: subcluster + "-0"}}}
}

func TestBrowserShowsAMarksWholeReasonAndEnd(t *testing.T) {
	const reason = "bad switch in rack 4, see INC-2291"
	f := webtest.Start(t, "")
	f.AddSubcluster("east", 1, oneNode)
	until := time.Now().Add(48 * time.Hour)
	f.Send(&events.SubclusterMarked{Subcluster: "east", State: events.SubclusterBlacklisted, Reason: reason, Until: until})
	b := openPage(t, f)
	b.whole("#subclusters", reason)
	b.whole("#subclusters", "until "+until.Format(time.DateTime))
}

func TestBrowserTellsLongNamesApart(t *testing.T) {
	const cluster, app = "prod-eu-west-1-gpu-training-cluster-", "application_1735812345678_000"
	f := webtest.Start(t, "")
	for i, end := range []string{"a", "b"} {
		f.AddSubcluster(cluster+end, 1, oneNode)
		f.Submit("ml", fmt.Sprint(app, i), "default", "vcores=1")
	}
	b := openPage(t, f)
	for _, resize := range []func(){func() {}, b.phone} {
		resize()
		for i, end := range []string{"a", "b"} {
			b.whole("#subclusters", cluster+end)
			b.whole("#decisions", fmt.Sprint("ml/", app, i))
		}
		b.open("apps?queue=default")
		b.whole("#panel-body", "ml/"+app+"1")
		b.closePanel()
	}
}

func TestBrowserShowsFullnessWaitsAndNamesOnAPhone(t *testing.T) {
	f := webtest.Start(t, "")
	f.AddSubcluster("east", 1, oneNode+",yarn.io/gpu=8")
	f.Submit("ml", "first", "research", "vcores=4")
	f.Submit("ml", "second", "research", "vcores=4")
	b := openPage(t, f)
	b.phone()
	b.whole("#subclusters", "0 free of 4")
	b.whole("#subclusters", "8 free of 8")
	b.whole("#decisions", "ml/second")
	b.await(`[...document.querySelectorAll('#queues td[data-label=Oldest], #subclusters td[data-label=Waiting]')].filter((cell) =>
		cell.getBoundingClientRect().right <= 390 && getComputedStyle(cell, '::before').content.includes(cell.dataset.label)).length === 2`)
}

func TestBrowserShowsTheCauseThatHoldsNow(t *testing.T) {
	f := webtest.Start(t, "queues: {research: {quota: {vcores: 3}}}")
	f.AddSubcluster("east", 1, oneNode)
	f.Submit("ml", "small", "research", "vcores=1")
	f.Submit("web", "other", "default", "vcores=3")
	f.Submit("ml", "large", "research", "vcores=3")
	b := openPage(t, f)
	b.open("apps?queue=research&state=held")
	b.see("#panel td[data-label=State]", "quota")
	f.Send(&events.AppCancelled{Tenant: "ml", App: "small"})
	b.see("#panel td[data-label=State]", "no_capacity")
	b.see("#panel td[data-label=Waiting]", "no.\u00a01 in line")
	b.click("#panel td a")
	b.see("#now", "no_capacity")
}

func TestBrowserFollowsAStoryAndSaysWhenItCannot(t *testing.T) {
	f := webtest.Start(t, "")
	f.Submit("ml", "job", "default", "vcores=1")
	b := openPage(t, f)
	b.search("ml/job")
	b.see("#now", "held")
	b.click("#panel summary")
	f.Send(&events.AppCancelled{Tenant: "ml", App: "job"})
	b.see("#now", "cancelled")
	b.see(".story", "app.closed")
	b.count("#panel details[open]", 1)
	b.server.Close()
	b.see("#panel-alert", "No update since")
	b.count("#panel-body.stale", 1)
}

func TestBrowserListsAHeldAskAsHeld(t *testing.T) {
	f := webtest.Start(t, "")
	f.AddSubcluster("east", 1, oneNode)
	master := f.Submission("ml", "master", "research", "vcores=3")
	f.Send(master, &events.ContainersAsked{Tenant: "ml", App: "master", Asks: []events.Ask{{ID: 1, Count: 1, Resource: master.Resource}}})
	b := openPage(t, f)
	b.see("#queues td[data-label=Waiting]", "1")
	b.open("apps?queue=research&state=held")
	b.see("#panel table", "ml/master")
	b.see("#panel table", "1 ask held")
}

func TestBrowserFindsTheLongestWaitBeyondTheListedQueues(t *testing.T) {
	f := webtest.Start(t, "")
	f.Submit("ml", "oldest", "quiet", "vcores=1")
	b := openPage(t, f)
	b.await(`parseInt(document.querySelector('#queues td[data-label=Oldest]')?.innerText) >= 3`)
	var inputs []events.InputData
	for i := range 2 * events.MaxStatusQueues {
		inputs = append(inputs, f.Submission("ml", fmt.Sprint("job-", i), fmt.Sprint("busy-", i/2), "vcores=1"))
	}
	f.Send(inputs...)
	b.see("#queue-count", "500 of 501")
	b.await(`parseInt(document.querySelectorAll('.figure strong')[3].innerText) >= parseInt(document.querySelector('#queues td[data-label=Oldest]').innerText) + 2`)
}

func TestBrowserTellsOfARestoreAndOfWhatIsRecalled(t *testing.T) {
	f := webtest.Start(t, "")
	f.AddSubcluster("east", 1, "memory=8Gi,vcores=1")
	f.Submit("ml", "first", "default", "vcores=1")
	f.Submit("ml", "second", "default", "vcores=1")
	f.Restart(worker.Options{StoredSince: time.Now()})
	b := openPage(t, f)
	b.see("#alerts", "Restored from a backup")
	f.Send(&events.AppRecalled{Report: report("east", "ml", "second"), Running: true})
	b.search("ml/second")
	b.see("#panel-body", "it had started there after the backup")
	b.count("#panel-body tr.chosen", 0)
}

func TestBrowserShowsDecisionsFromBeforeARestart(t *testing.T) {
	f := webtest.Start(t, "")
	f.AddSubcluster("east", 1, "memory=64Gi,vcores=1000")
	var inputs []events.InputData
	for i := range 900 {
		inputs = append(inputs, f.Submission("ml", fmt.Sprint("job-", i), "default", "vcores=1"))
	}
	f.Send(inputs...)
	f.Restart(worker.Options{})
	b := openPage(t, f)
	b.see("#decisions", "ml/job-899")
	b.see("#decisions", "ml/job-810")
	b.count("#decisions tbody tr", 100)
}

func TestBrowserListsHaveACountAFilterAWayBackAndKeepTheirPlace(t *testing.T) {
	f := webtest.Start(t, "")
	for first := 0; first < 121_000; first += 1000 {
		var inputs []events.InputData
		for i := first; i < first+1000; i++ {
			queue := "large"
			if i >= 121_000-250 {
				queue = "small"
			}
			inputs = append(inputs, f.Submission("ml", fmt.Sprint("job-", i), queue, "vcores=1"))
		}
		f.Send(inputs...)
	}
	b := openPage(t, f)
	b.open("apps?queue=small")
	b.see("#total", "100 of 250 applications")
	b.see("#panel tbody tr", "job-120750")

	press := func() { b.do(chromedp.KeyEvent("\r")) }
	b.do(chromedp.Focus(chromedp.CSS("#page-next")))
	press()
	b.see("#panel tbody tr", "job-120850")
	press()
	b.see("#total", "50 of 250")
	b.await("document.activeElement.id === 'page-next'")
	b.click("#page-previous")
	b.see("#panel tbody tr", "job-120850")

	b.do(chromedp.Focus(chromedp.CSS("#panel tbody tr:nth-child(80) a")))
	b.await("window.place = document.getElementById('panel').scrollTop")
	press()
	b.see("#panel-title", "ml/job-120929")
	b.see("#now", "held")
	b.do(chromedp.KeyEvent("\t"))
	b.await("document.activeElement.id === 'panel-back'")
	press()
	b.await("document.activeElement.innerText === 'ml/job-120929' && document.getElementById('panel').scrollTop === window.place")

	b.do(chromedp.SendKeys(chromedp.CSS("#panel-filter"), "12099"))
	b.see("#total", "10 applications")
	b.count("#panel tbody tr", 10)
	b.await("document.activeElement.id === 'panel-filter'")
}

func TestBrowserDoesNotShowThePassedOverAsCandidates(t *testing.T) {
	f := webtest.Start(t, "")
	for i := range events.MaxExcluded + 2 {
		f.AddSubcluster(fmt.Sprint("small-", i), 1, "memory=8Gi,vcores=1")
	}
	f.AddSubcluster("large", 1, oneNode)
	f.Submit("ml", "job", "default", "vcores=4")
	b := openPage(t, f)
	b.search("job")
	b.see(".story", "Passed over: 34 too_large")
	b.see("#panel .chosen", "large")
	b.await("!document.querySelector('.story table').innerText.includes('candidate')")
}

func TestBrowserWritesDurationsInWholeUnits(t *testing.T) {
	b := openPage(t, webtest.Start(t, ""))
	b.do(chromedp.Evaluate[chromedp.Void](`void import('./format.js').then((format) => {
		document.getElementById('panel-title').textContent = [0, 0.25, 42, 59.7, 153, 3600, 9000, 200000].map(format.duration).join('|');
	})`))
	b.see("#panel-title", "0 s|0.25 s|42 s|1 min|2 min 33 s|1 h|2 h 30 min|2 d 7 h")
}

func TestBrowserTellsAMisspeltNameFromAnEmptyList(t *testing.T) {
	f := webtest.Start(t, "")
	f.AddSubcluster("east", 1, oneNode)
	b := openPage(t, f)
	b.open("apps?subcluster=east")
	b.see("#total", "0 applications")
	b.open("apps?subcluster=eats")
	b.see("#panel-alert", `there is no subcluster "eats"`)
	b.count("#total", 0)
	b.open("apps?tenant=ml&set=nothing")
	b.see("#panel-alert", `ml has no set "nothing"`)
}

func TestBrowserWarnsOfStorageWithTheTimeLeft(t *testing.T) {
	worker := events.WorkerStatus{
		Worker: "w1", Role: events.RoleLeader, Started: time.Now(), Warning: "HEDDLE_LOG will be full in 26h.",
		Storage: events.StorageStatus{Name: "HEDDLE_LOG", Bytes: 9 << 30, MaxBytes: 10 << 30, SecondsLeft: 26 * 3600, Low: true},
	}
	b := openHandler(t, web.Handler(web.Source{
		Namespace: "heddle", History: new(web.History), Recent: func(context.Context) []web.Decision { return nil },
		Status: func(context.Context) (events.StatusReply, error) {
			return events.StatusReply{Workers: []events.WorkerStatus{worker}}, nil
		},
	}))
	b.see("#alerts", worker.Warning)
	b.see("#workers", "HEDDLE_LOG: 9\u00a0Gi of 10\u00a0Gi · full in 1 d 2 h")
}

// TestBrowserShowsEveryViewOfABusyFederation also makes the pictures: go test -tags browser -run EveryView -pictures DIR.
func TestBrowserShowsEveryViewOfABusyFederation(t *testing.T) {
	f := webtest.Start(t, `start_timeout: 1s
queues:
  "*": {overtake_limit: 1s, min_runtime: 0s, stop_grace: 1h}
  root.prod: {guarantee: {yarn.io/gpu: 4}}
  root.ml.*: {guarantee: {yarn.io/gpu: 2}, quota: {yarn.io/gpu: 12}}
  root.ml.dev: {quota: {yarn.io/gpu: 1, memory: 1Ti}}
`)
	f.AddSubcluster("east", 1, "memory=512Gi,vcores=64,yarn.io/gpu=8")
	for i := range 6 {
		name := fmt.Sprint("sweep.", i+1)
		member := f.Submission("ml", name, "root.ml.vision", "memory=8Gi,vcores=0.5")
		member.Set = "sweep"
		f.Send(member, grant("east", "ml", name))
		if i < 4 {
			end := &events.AppFinished{Report: report("east", "ml", name), ExitCode: new(int32(0)), Outcome: events.OutcomeSucceeded}
			if i == 3 {
				end.ExitCode, end.Outcome, end.Reason = new(int32(137)), events.OutcomeFailed, "out of memory"
			}
			f.Send(end)
		}
	}
	for _, name := range []string{"train-a", "it's train-b"} {
		train := f.Submission("ml", name, "root.ml.vision", "memory=64Gi,vcores=8,yarn.io/gpu=4")
		train.MaxRuntime = events.Duration(2 * time.Hour)
		f.Send(train, grant("east", "ml", name))
	}
	b := openPage(t, f)
	b.see("#sets", "3 succeeded · 1 failed · 2 placed")
	b.see("#entries", "8 used · 2 guaranteed · 6 borrowed · quota 12")
	b.see("#decisions", "exit code 137 · out of memory")

	f.Submit("data", "big", "default", "memory=400Gi,vcores=8")
	b.open("explain?tenant=data&app=big")
	b.see(".facts", "Expected start")
	b.see(".facts", "1 among data's work")
	b.closePanel()

	f.Submit("web", "serve", "root.prod", "memory=8Gi,vcores=4,yarn.io/gpu=4")
	b.see("#decisions", "preempted")
	f.AddSubcluster("west", 2, "memory=32Gi,vcores=128")
	f.Submit("web", "lost", "default", "vcores=100")
	b.see("#alerts", "west is stalled")
	b.see("#subclusters tbody tr", "stalled")

	for width, resize := range []func(){func() {}, b.phone} {
		resize()
		for _, view := range []struct{ name, address, selector, text string }{
			{"overview", "", "main", "ml/sweep"},
			{"set", "apps?tenant=ml&set=sweep&state=all", "#panel-body", "exit code 137"},
			{"failed", "apps?tenant=ml&set=sweep&state=failed", "#total", "1 application"},
			{"held", "apps?state=held", "#panel-body", "expected at"},
			{"story-failed", "explain?tenant=ml&app=sweep.4", "#panel-body", "stays on east, whose bridge serves it to heddle logs ml/sweep.4"},
			{"story-held", "explain?tenant=data&app=big", "#panel-body", "Waits because"},
			{"story-preempted", "explain?tenant=ml&app=it's train-b", "#panel-body", "must make room for queue root.prod"},
			{"similar", "explain?app=train", "#panel-body", "ml/train-a"},
		} {
			b.open(view.address)
			b.whole(view.selector, view.text)
			b.picture(fmt.Sprint(view.name, "-", []string{"desktop", "phone"}[width]), view.address == "")
		}
	}
	b.open("explain?tenant=ml&app=it's train-b")
	b.see(".facts code", `heddle logs 'ml/it'\''s train-b'`)
}

func (b *tab) picture(name string, wholePage bool) {
	b.Helper()
	if *pictures == "" {
		return
	}
	take := chromedp.CaptureScreenshot()
	if wholePage {
		take = chromedp.FullScreenshot(100)
	}
	picture, err := chromedp.Run(b.ctx, take)
	if err == nil {
		err = os.WriteFile(filepath.Join(*pictures, name+".png"), picture, 0o600)
	}
	if err != nil {
		b.Fatal(err)
	}
}
