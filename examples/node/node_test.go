//go:build node

// These tests need `npm ci` to have run in this directory.
package node_test

import (
	"bufio"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/heddle-io/heddle/examples/internal/exampletest"
	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/natsd/natstest"
)

func TestNodeSubmitsAndConsumes(t *testing.T) {
	const trace = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"
	f := exampletest.Start(t)
	f.AddSubcluster("east")
	submit := func(args ...string) {
		cmd := f.Command("node", append([]string{"submit.js", "--tenant", "ml"}, args...)...)
		cmd.Env = append(cmd.Env, "TRACEPARENT="+trace)
		if out, err := cmd.Output(); err != nil || !strings.HasPrefix(string(out), "submitted ml/") {
			t.Fatalf("%v: %s", err, out)
		}
	}
	// consume runs the consumer until it has printed the given lines, in order and with no others.
	consume := func(lines ...string) {
		cmd := f.Command("node", "consume.js", "--tenant", "ml")
		stdout, err := cmd.StdoutPipe()
		f.Must(err)
		f.Must(cmd.Start())
		defer time.AfterFunc(natstest.Patience, func() { _ = cmd.Process.Kill() }).Stop()
		printed := bufio.NewScanner(stdout)
		for _, want := range lines {
			if !printed.Scan() || !strings.Contains(printed.Text(), want) {
				t.Errorf("printed %q, want %q", printed.Text(), want)
			}
		}
		f.Must(cmd.Process.Signal(syscall.SIGTERM))
		f.Must(cmd.Wait())
	}

	submit("--app", "first", "--memory", "1Gi", "--", "echo", "hi")
	submit("--app", "first", "--memory", "1024", "--", "echo", "hi")
	submit("--app", "vague", "--memory", "1gb")
	consume(`"first" placed on east`, `event "vague" refused (invalid_field)`)

	f.Send(&events.AppCancelled{Tenant: "ml", App: "first"})
	consume(`"first" cancelled`)

	request := f.Await(1, "containers.requested", "first")[0]
	if ask := request.Data.(*events.ContainersRequested).Asks[0]; string(ask.Payload) != `{"command":["echo","hi"]}` || request.Trace.Parent != trace {
		t.Errorf("got %+v in %+v", ask, request)
	}
}
