package cli

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/natsd/natstest"
)

// submissions is an event file of small applications.
func submissions(tenant string, n int) string {
	var file strings.Builder
	for i := range n {
		fmt.Fprintf(&file, `{"specversion":"1.0","id":"%d","source":"test","type":"heddle.app.submitted.v1",`+
			`"data":{"tenant":%q,"app":"app-%d","resource":{"memory":1}}}`+"\n", i, tenant, i)
	}
	return file.String()
}

func TestPublishSpansBatchesAndAppsSpansPages(t *testing.T) {
	t.Parallel()
	sh := open(t)
	const n = 2500
	oversized := `{"padding":"` + strings.Repeat("x", 2<<20) + `"}` + "\n"
	sh.pipe(testView+oversized+submissions("ml", n), "publish", "-", "--wait").exits(2, "logged 2500 events", "line 4: .*carries at most")

	var page events.AppsPage
	if err := json.Unmarshal([]byte(sh.run("apps", "--json").exits(0)), &page); err != nil {
		t.Fatal(err)
	}
	if len(page.Apps) != n {
		t.Fatalf("%d applications, want %d", len(page.Apps), n)
	}
	for i, app := range page.Apps {
		if app.App != fmt.Sprint("app-", i) || app.State != events.StatePlaced {
			t.Fatalf("application %d is %+v", i, app)
		}
	}
}

// Resuming a large set fills many steps, and what is submitted meanwhile is answered only after them.
func TestASubmissionBehindOlderWorkIsNoRepeat(t *testing.T) {
	t.Parallel()
	sh := open(t)
	sh.run("submit", "sweep", "--array", "1-20000", "-r", "memory=0,vcores=0", "--", "true").exits(0)
	sh.run("update", "--set", "sweep", "--pause").exits(0)
	sh.pipe(testView, "publish", "-").exits(0)
	sh.run("submit", "first", "-r", "memory=1", "--wait").exits(0)
	sh.run("update", "--set", "sweep", "--resume", "--no-wait").exits(0)
	if said := sh.run("submit", "late", "-r", "memory=1").exits(0, "placed +default/late"); strings.Contains(said, "before") {
		t.Errorf("it says: %s", said)
	}
}

func TestPublishDoesNotWaitForAPipeToClose(t *testing.T) {
	t.Parallel()
	sh := open(t)
	watch := sh.run("watch")
	watch.prints("watching")
	reader, writer := io.Pipe()
	publish := start(t, reader, append([]string{"publish", "-"}, sh.flags...)...)
	if _, err := io.WriteString(writer, submissions("ml", 1)); err != nil {
		t.Fatal(err)
	}
	watch.prints("ml/app-0")
	writer.Close()
	publish.exits(0, "logged 1 event ")
	watch.interrupt()
	watch.exits(0)
}

func TestALargeConfigTravelsInParts(t *testing.T) {
	t.Parallel()
	sh := open(t)
	var machines []string
	for i := range 12_000 {
		machines = append(machines, fmt.Sprintf(`"%0100d,east,rack"`, i))
	}
	sh.pipe(`{"machines": [`+strings.Join(machines, ",")+`]}`, "config", "apply", "-").exits(0, "version 2 is now")
	if shown := sh.run("config", "show", "--json").exits(0); strings.Count(shown, "east") != len(machines) {
		t.Fatalf("%d machines came back, want %d", strings.Count(shown, "east"), len(machines))
	}
}

func TestUsersTextCannotDriveTheTerminal(t *testing.T) {
	t.Parallel()
	sh := open(t)
	sh.pipe(testView, "publish", "-").exits(0)
	const hostile = "x\x1b[2J\u009b\u202e\nforged"
	for _, p := range []func() *process{
		func() *process { return sh.run("blacklist", "east", "--reason", hostile) },
		func() *process { return sh.run("submit", "--app", "a\u202eb", "--queue", "q\u202e") },
		func() *process { return sh.run("status") },
		func() *process { return sh.run("status", "--json") },
		func() *process { return sh.run("apps") },
		func() *process { return sh.run("watch", "--from-start", "--count", "4") },
		func() *process { return sh.run(hostile) },
	} {
		command := p()
		command.code()
		if text := command.output.String(); text == "" || strings.ContainsAny(text, "\x1b\u009b\u202e") || strings.Contains(text, "\nforged") {
			t.Errorf("heddle %q printed %q", command.args, text)
		}
	}
}

func TestErrorsSayWhatToDoNext(t *testing.T) {
	t.Parallel()
	closed := natstest.Start(t)
	closed.Close()
	text := shell{t, []string{"--nats", strings.Replace(closed.URL(), "://", "://me:hunter2@", 1)}}.run("status").exits(2, "cannot connect", "start `worker`")
	if strings.Contains(text, "hunter2") {
		t.Errorf("the password is shown: %s", text)
	}

	bare := natstest.Start(t)
	sh := shell{t, []string{"--nats", bare.URL(), "--timeout", "1s"}}
	for _, p := range []*process{sh.run("status"), sh.run("submit", "x"), sh.run("blacklist", "east"), sh.run("watch")} {
		p.exits(2, "no worker")
	}

	if err := startWorker(t, bare.URL()).Close(); err != nil {
		t.Fatal(err)
	}
	sh.run("submit", "x").exits(2, `logged as input \d+ and will be decided`, "no worker")
	sh.run("run", "--", "true").exits(2, "no worker", "cancellation of default/run-.* is logged")
	startWorker(t, bare.URL())
	sh = shell{t, []string{"--nats", bare.URL()}}
	sh.run("submit", "x").exits(0, "submitted before", "held +default/x")
	sh.run("apps", "run-*", "--all").exits(0, "closed +cancelled")
}

func TestDemoTellsItsStory(t *testing.T) {
	t.Parallel()
	start(t, nil, "demo").exits(0, `placed +web/search-index on \w+`, `rejected +data/in-memory-join \(too_large\)`,
		`held +ml/finetune`, `east is inactive`, `attempt 2`, `Audit passed`)
}

func TestDemoServesUntilInterrupted(t *testing.T) {
	t.Parallel()
	start(t, nil, "demo", "--serve", "--http", "0.0.0.0:0").exits(2, "no authentication")

	demo := start(t, nil, "demo", "--serve", "--http", "127.0.0.1:0")
	urls := demo.prints(`page: +(\S+)\n.*--nats (\S+)`)
	demo.prints("Traffic now runs")
	shell{t, []string{"--nats", urls[2]}}.run("watch").prints(`placed +\w+/\w+-\d+ `)
	reply, err := http.Get(urls[1] + "/readyz")
	if err != nil {
		t.Fatal(err)
	}
	reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		t.Errorf("/readyz answers %s", reply.Status)
	}
	demo.interrupt()
	demo.exits(0)
}

func TestAgentAndWatchOutliveTheServer(t *testing.T) {
	t.Parallel()
	nats := natstest.Start(t)
	startWorker(t, nats.URL())
	sh := shell{t, []string{"--nats", nats.URL(), "--timeout", "1m"}}
	all, own := sh.run("watch"), sh.run("watch", "--tenant", "ml")
	all.prints("watching")
	own.prints("watching")
	agent := sh.run("agent", "--interval", "50ms")
	all.prints("local is active")

	nats.Restart()
	agent.prints("reconnected")
	sh.run("submit", "ml/after", "--memory", "1", "--wait").exits(0, "placed")
	all.prints("placed +ml/after")
	own.prints("placed +ml/after")
}
