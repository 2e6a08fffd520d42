package faults

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"testing"

	"github.com/heddle-io/heddle/api"
	"github.com/heddle-io/heddle/client"
	"github.com/heddle-io/heddle/test/local"
	"github.com/heddle-io/heddle/test/local/localtest"
)

// Jobs that waited at the backup, or came after it, run on east. After the restore west is heard first, and is idle.
func TestARestoreRunsNoJobAgain(t *testing.T) {
	t.Parallel()
	d := localtest.Start(t, local.Options{Servers: 1, Open: true})
	worker := localtest.Worker(t, d, "--config", localtest.File(t, "heddle.yaml", "discovery: 0s\nsubcluster_timeout: 1h\nnode_timeout: 1h\n"))
	heddle, err := client.Connect(client.Options{URL: d.URL()}, "test")
	must(t, err)
	defer heddle.Close()
	ml, marks := heddle.Tenant("ml"), t.TempDir()
	ctx, cancel := context.WithTimeout(t.Context(), 2*local.Patience)
	defer cancel()

	// A job notes where it runs, and then waits until its file NAME.go has the exit code, or the test has ended.
	submit := func(app string, retries int32) error {
		const script = `cd "$0"; echo $HEDDLE_SUBCLUSTER >>$HEDDLE_APP
			while test -e $HEDDLE_APP -a ! -s $HEDDLE_APP.go; do sleep 0.1; done; exit $(cat $HEDDLE_APP.go)`
		_, err := ml.Submit(ctx, api.AppSubmitted{
			App: app, Retries: retries, Resource: api.MustParseResource("memory=64Mi,vcores=1"), Payload: api.Command("sh", "-c", script, marks),
		})
		return err
	}
	release := func(app, exitCode string) {
		must(t, os.WriteFile(filepath.Join(marks, app+".go"), []byte(exitCode), 0o644))
	}
	ran := func(app, want string) error {
		text, _ := os.ReadFile(filepath.Join(marks, app)) // there is none until it runs
		if got := strings.Join(strings.Fields(string(text)), " "); got != want {
			return fmt.Errorf("%s has run on %q, want %q", app, got, want)
		}
		return nil
	}
	wantEnd := func(app string, outcome api.Outcome, runs string) {
		t.Helper()
		status, err := ml.Wait(ctx, app)
		if must(t, errors.Join(err, ran(app, runs))); status.Outcome != outcome {
			t.Errorf("%s is %+v, want %s", app, status, outcome)
		}
	}
	self, err := user.Current()
	must(t, err)
	join := func(name string) *local.Process {
		bridge := &local.Process{
			Path: d.Binaries.Heddle, Env: d.ClientEnv(name), Log: filepath.Join(d.Dir, name+".log"),
			Args: []string{"bridge", "local", "--allow-anonymous", "--subcluster", name, "--state", t.TempDir(), "--vcores=1", "--poll=100ms", "--run-as", "*=" + self.Username},
		}
		must(t, bridge.Start())
		t.Cleanup(func() {
			if bridge.Kill(); t.Failed() {
				t.Log(bridge.LogTail())
			}
		})
		must(t, submit("fills-"+name, 0))
		await(t, name+" to be full", func() error { return ran("fills-"+name, name) })
		return bridge
	}

	east := join("east")
	join("west")
	must(t, errors.Join(submit("done", 0), submit("retried", 1)))
	must(t, worker.Stop())
	undecided := make(chan error, 1)
	go func() { undecided <- submit("undecided", 0) }()
	await(t, "an undecided submission", func() error {
		log, err := heddle.JetStream.Stream(ctx, ns.LogStream())
		if err != nil {
			return err
		}
		last, err := log.GetLastMsgForSubject(ctx, ns.InApp("ml"))
		if err == nil && !strings.Contains(string(last.Data), `"undecided"`) {
			err = errors.New("it is not logged")
		}
		return err
	})
	restore := backUpAll(t, d)
	must(t, errors.Join(worker.Start(), <-undecided))

	for app, exitCode := range map[string]string{"fills-east": "0", "done": "0", "retried": "7", "later": "3", "undecided": "0"} {
		release(app, exitCode)
	}
	must(t, submit("later", 0))
	wantAllEnds := func() {
		t.Helper()
		wantEnd("done", api.OutcomeSucceeded, "east")
		wantEnd("retried", api.OutcomeFailed, "east east")
		wantEnd("undecided", api.OutcomeSucceeded, "east")
		wantEnd("later", api.OutcomeFailed, "east")
	}
	wantAllEnds()
	must(t, submit("running", 0))
	await(t, "the last job to run", func() error { return ran("running", "east") })

	east.Kill()
	d.Close()
	release("fills-west", "0")
	restored := localtest.Start(t, local.Options{Servers: 1, Open: true, Addresses: d.Addresses})
	restore(restored)
	localtest.Worker(t, restored)
	must(t, submit("running", 0))
	wantEnd("fills-west", api.OutcomeSucceeded, "west")
	await(t, "west to be heard, and work to be held", func() error {
		status, err := heddle.Status(ctx)
		if err == nil && (status.Subclusters[1].LastHeartbeat.IsZero() || !status.Restoring) {
			err = fmt.Errorf("the status is %+v", status)
		}
		return err
	})
	must(t, east.Start())
	await(t, "the job that still runs to be adopted", func() error {
		status, err := ml.App(ctx, "running")
		if err == nil && status.Running != 1 {
			err = fmt.Errorf("it is %+v", status)
		}
		return err
	})
	if refusal, ok := errors.AsType[*client.RefusedError](submit("later", 0)); !ok || refusal.Reason != api.ReasonAlreadyClosed {
		t.Errorf("a job that has ended since the backup is answered with %v", refusal)
	}
	must(t, submit("new", 0))
	release("new", "0")
	wantEnd("new", api.OutcomeSucceeded, "west")
	release("running", "0")
	wantEnd("running", api.OutcomeSucceeded, "east")
	wantAllEnds()
	_, err = localtest.Heddle(t, restored, "auditor", "audit")
	must(t, err)
}
