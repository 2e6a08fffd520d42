package client_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/heddle-io/heddle/api"
	"github.com/heddle-io/heddle/client"
	"github.com/heddle-io/heddle/internal/worker"
	"github.com/heddle-io/heddle/internal/worker/workertest"
)

func reasonOf(err error) api.Reason {
	if refused, ok := errors.AsType[*client.RefusedError](err); ok {
		return refused.Reason
	}
	return api.Reason(fmt.Sprint(err))
}

func TestManyOfOneTenantWaitAtOnceThroughATakeover(t *testing.T) {
	r := newRig(t, "")
	r.addSubcluster("east", "memory=1Gi,vcores=1000")
	workertest.Standby(t, r.url, worker.Options{})
	const n = 300 // more than a worker answers for one tenant at once
	var submitted, waiting sync.WaitGroup
	var complain sync.Once
	submitted.Add(n)
	for i := range n {
		waiting.Go(func() {
			name := fmt.Sprint("job-", i)
			app, err := r.Tenant("ml").Submit(r.ctx, job(name))
			submitted.Done()
			if err == nil {
				app, err = r.Tenant("ml").Wait(r.ctx, name)
			}
			if err != nil || app.App != name || app.State != api.StateClosed {
				complain.Do(func() { t.Errorf("%s ended as %+v, %v", name, app, err) })
			}
		})
	}
	defer waiting.Wait()
	submitted.Wait()
	r.check(r.worker.Close())
	var ends []api.Message
	for app, err := range r.Tenant("ml").Apps(r.ctx, api.AppsQuery{Limit: 70}) {
		r.check(err)
		ends = append(ends, must(client.Encode(r.Namespace, api.Envelope{}, &api.AppFinished{Report: attemptOf(&app)})))
	}
	must(r.Publish(r.ctx, ends...))
}

// A new leader has only the stream to answer from.
func TestAnAnswerIsTheSameFromMemoryAndFromTheStream(t *testing.T) {
	r := newRig(t, "")
	r.addSubcluster("east", "memory=1Gi,vcores=1")
	must(r.Tenant("rival").Submit(r.ctx, job("first")))
	answers := map[uint64]string{}
	for _, data := range []api.InputData{
		new(job("a")), new(job("a")), &api.AppCancelled{Tenant: "rival", App: "first"}, new(job("b")),
		&api.AppUpdated{App: "b", Priority: new(int32(1))}, &api.AppCancelled{App: "none"}, &api.AppCancelled{App: "a"},
	} {
		answers[must(r.Publish(r.ctx, must(client.Encode(r.Namespace, api.Envelope{}, data))))] = ""
	}
	read := func(seq uint64) (text string) {
		for _, event := range must(r.TenantDecision(r.ctx, api.DefaultTenant, seq)) {
			text += string(event.JSON)
		}
		return text
	}
	for seq := range answers {
		answers[seq] = read(seq)
	}
	r.check(r.worker.Close())
	workertest.Start(t, r.url, worker.Options{})
	all := ""
	for seq, want := range answers {
		if got := read(seq); got != want {
			t.Errorf("input %d was answered with\n%s\nand then\n%s", seq, want, got)
		}
		all += want
	}
	if strings.Count(all, "specversion") < 7 || strings.Contains(all, "rival") || strings.Contains(all, "containers.re") {
		t.Errorf("the answers are %s", all)
	}
}

func TestMistakesHaveTheirOwnErrors(t *testing.T) {
	r := newRig(t, "")
	ml := r.Tenant("ml")
	if app := must(ml.Submit(r.ctx, job("a"))); app.State != api.StateHeld {
		t.Errorf("with no subcluster it is %s", app.State)
	}
	other := job("a")
	other.Count = 2
	if _, err := ml.Submit(r.ctx, other); reasonOf(err) != api.ReasonConflict {
		t.Errorf("other content gives %v", err)
	}
	if _, err := ml.Submit(r.ctx, job("")); !errors.As(err, new(*api.Malformed)) {
		t.Errorf("no name gives %v", err)
	}
	if _, err := ml.Wait(r.ctx, "b"); !errors.Is(err, client.ErrUnknown) {
		t.Errorf("waiting for an unknown name gives %v", err)
	}
	if app, err := r.App(r.ctx, "ml", ""); err == nil {
		t.Errorf("no name finds %+v", app)
	}
	if err := ml.Cancel(r.ctx, "b"); reasonOf(err) != api.ReasonUnknownApp {
		t.Errorf("cancelling an unknown name gives %v", err)
	}
	if _, err := r.Tenant("*").Queues(r.ctx); err == nil || !strings.Contains(err.Error(), "must be") {
		t.Errorf("a bad tenant gives %v", err)
	}
}

func TestCallsThatCanNeverSucceedReturn(t *testing.T) {
	r := newRig(t, "")
	ml := r.Tenant("ml")
	must(ml.Submit(r.ctx, job("a")))
	if _, err := ml.Explain(r.ctx, strings.Repeat("x", r.MaxMessageBytes()+1000)); !errors.Is(err, nats.ErrMaxPayload) || r.ctx.Err() != nil {
		t.Errorf("a query too large for the server gives %v", err)
	}
	_, err := ml.Follow(r.ctx, "a", client.Follower{Changed: func(*api.AppStatus) { r.Close() }})
	if !errors.Is(err, nats.ErrConnectionClosed) || r.ctx.Err() != nil {
		t.Errorf("waiting on a closed connection gives %v", err)
	}
}

func TestABatchNamesItsOwnRefusals(t *testing.T) {
	r := newRig(t, "")
	ml := r.Tenant("ml")
	for _, name := range []string{"s.0", "s.2400"} {
		must(ml.Submit(r.ctx, job(name))) // outside the set, and so with other content
	}
	indexes := make([]int, 2500)
	for i := range indexes {
		indexes[i] = i
	}
	batch := must(ml.SubmitAll(r.ctx, client.Array(job("s"), indexes)))
	_ = ml.Cancel(r.ctx, "somebody else's mistake")
	refused := must(batch.Refusals(r.ctx))
	if len(refused) != 2 || refused["s.0"].Reason != api.ReasonConflict || refused["s.2400"].Reason != api.ReasonConflict {
		t.Errorf("refused: %v", refused)
	}
	if last := must(ml.App(r.ctx, "s.2499")); last.SubmitSeq != batch.LastSeq {
		t.Errorf("the last member is input %d, not %d", last.SubmitSeq, batch.LastSeq)
	}
}

func TestAStoryNamesNoOtherTenant(t *testing.T) {
	r := newRig(t, "")
	r.addSubcluster("east", "memory=1Gi,vcores=1")
	first := must(r.Tenant("rival").Submit(r.ctx, job("secret")))
	ml := r.Tenant("ml")
	must(ml.Submit(r.ctx, job("mine")))
	r.finish(first, 0) // which is what lets the other be placed
	story := string(must(ml.Explain(r.ctx, "mine")))
	if !strings.Contains(story, "app.placed") || strings.Contains(story, "rival") || strings.Contains(story, "secret") {
		t.Errorf("the story is %s", story)
	}
}

func TestOptionsComeFromTheEnvironment(t *testing.T) {
	t.Setenv("NATS_JS_DOMAIN", "hub")
	t.Setenv("NATS_USER", "ml")
	if o := client.FromEnv(); o.Domain != "hub" || o.User != "ml" {
		t.Errorf("got %+v", o)
	}
}
