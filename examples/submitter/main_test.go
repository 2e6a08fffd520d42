package main

import (
	"testing"

	"github.com/heddle-io/heddle/examples/internal/exampletest"
	"github.com/heddle-io/heddle/internal/events"
)

func TestMain(m *testing.M) { exampletest.AsProgram(m, main) }

func TestSubmittingTwicePlacesOnce(t *testing.T) {
	const trace = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"
	f := exampletest.Start(t)
	f.AddSubcluster("east")
	for _, app := range []string{"50% done", "50% done", "last"} {
		cmd := f.Command(exampletest.Program(), "-tenant", "ml", "-app", app, "-count", "2", "-memory", "1Gi", "--", "echo", "hi")
		cmd.Env = append(cmd.Env, "TRACEPARENT="+trace)
		if out, err := cmd.Output(); err != nil || string(out) != "submitted ml/"+app+"\n" {
			t.Fatalf("%v: %s", err, out)
		}
	}
	f.Await(1, "app.placed", "last")

	placed := f.Outputs("app.placed", "50% done")
	if len(placed) != 1 || len(f.Outputs("input.refused", "")) > 0 {
		t.Fatalf("%d placements and %d refusals", len(placed), len(f.Outputs("input.refused", "")))
	}
	if p := placed[0]; p.CausationID != "50% done" || p.Trace.Parent != trace || p.Data.(*events.AppPlaced).Tenant != "ml" {
		t.Errorf("got %+v", p)
	}
	ask := f.Outputs("containers.requested", "50% done")[0].Data.(*events.ContainersRequested).Asks[0]
	if ask.Count != 2 || ask.Resource[0].Value != 1024 || string(ask.Payload) != `{"command":["echo","hi"]}` {
		t.Errorf("got %+v", ask)
	}
}
