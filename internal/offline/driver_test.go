package offline_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/offline"
	"github.com/heddle-io/heddle/internal/resources"
	"github.com/heddle-io/heddle/internal/router"
)

// recording is a driver, and each of its outputs with its time.
type recording struct {
	*offline.Driver
	t       *testing.T
	outputs []string
	ticks   int
}

func record(t *testing.T, everyTick bool, document string) *recording {
	r := &recording{t: t}
	r.Driver = offline.New(start, offline.Options{EveryTick: everyTick, Observe: func(in *events.Input, decision *events.Decision) {
		if _, ok := in.Data.(*events.Tick); ok {
			r.ticks++
		}
		for _, output := range decision.Outputs {
			if refused, ok := output.Data.(*events.InputRefused); ok {
				t.Errorf("refused: %s", refused.Message)
			}
			data, _ := json.Marshal(output.Data)
			r.outputs = append(r.outputs, fmt.Sprintf("%v %s %s", in.Time.Sub(start), output.Data.Name(), data))
		}
	}})
	if err := r.Configure(configOf(t, document)); err != nil {
		t.Fatal(err)
	}
	return r
}

func (r *recording) send(data events.InputData) events.Decision {
	r.t.Helper()
	decision, err := r.Send(events.Envelope{}, data)
	if err != nil {
		r.t.Fatal(err)
	}
	return decision
}

func cores(n int) resources.Resource {
	return resources.Resource{{Name: resources.Memory, Value: 1024}, {Name: resources.VCores, Value: int64(n)}}
}

func heartbeat(subcluster string, free int, feedback bool) *events.Heartbeat {
	return &events.Heartbeat{Subcluster: subcluster, Feedback: feedback, Nodes: []events.NodeBeat{
		{Node: "n-" + subcluster, Capacity: cores(8), Available: cores(free)},
	}}
}

func TestSkippingIdleTicksChangesNoDecision(t *testing.T) {
	const timers = `{"queues": {"*": {"hold": "7m", "locality_wait": "20s", "overtake_limit": "45s", "failover": "1m"}}}`
	for seed := range uint64(30) {
		play := func(everyTick bool) *recording {
			r, random := record(t, everyTick, timers), rand.New(rand.NewPCG(seed, 0))
			for i := range 120 {
				subcluster := fmt.Sprint("s", random.IntN(3))
				switch random.IntN(12) {
				case 0:
					r.Advance(time.Duration(random.IntN(200_000)) * time.Millisecond)
				case 1:
					r.send(&events.SubclusterMarked{
						Subcluster: subcluster, State: events.SubclusterBlacklisted, Until: r.Now().Add(12345 * time.Millisecond),
					})
				case 2, 3, 4:
					r.send(&events.AppSubmitted{
						App: fmt.Sprint("app", i), Resource: cores(1 + random.IntN(9)), Locality: &events.Locality{Nodes: []string{"n-" + subcluster}},
					})
				default:
					r.send(heartbeat(subcluster, random.IntN(9), subcluster != "s0"))
					r.Advance(time.Duration(random.IntN(6000)) * time.Millisecond)
				}
			}
			r.Advance(time.Hour)
			return r
		}
		live, skipping := play(true), play(false)
		for i, want := range live.outputs {
			if i >= len(skipping.outputs) || skipping.outputs[i] != want {
				t.Fatalf("seed %d: with every tick, output %d is\n%s\nand without, from there on\n%.3v", seed, i, want, skipping.outputs[i:])
			}
		}
		if len(skipping.outputs) != len(live.outputs) || skipping.ticks > live.ticks/2 {
			t.Fatalf("seed %d: %d outputs in %d ticks, against %d in %d", seed, len(skipping.outputs), skipping.ticks, len(live.outputs), live.ticks)
		}
	}
}

func TestWorkLeftOverIsFinishedByContinueEntries(t *testing.T) {
	r := record(t, false, `{"queues": {"*": {"fit": false}}}`)
	for i := range 2 * events.MaxStepOutputs {
		r.send(&events.AppSubmitted{App: fmt.Sprint("app", i), Resource: cores(1)})
	}
	r.send(heartbeat("a", 8, false))
	r.Flush()
	if waiting := r.Router().Waiting(); waiting != 0 {
		t.Errorf("%d applications still wait", waiting)
	}
}

func TestBacklogAfterARestartWaitsForAFreshView(t *testing.T) {
	r := record(t, false, `{"queues": {"*": {"hold": "0s"}}}`)
	r.send(heartbeat("a", 8, false))
	r.Advance(time.Second)

	snapshot := r.Router().BeginSnapshot()
	for !snapshot.Advance() {
	}
	var stored bytes.Buffer
	if _, err := snapshot.WriteTo(&stored); err != nil {
		t.Fatal(err)
	}
	restored, err := router.Restore(&stored)
	if err != nil {
		t.Fatal(err)
	}
	r.Restart(restored, time.Hour)

	decision := r.send(&events.AppSubmitted{App: "x", Resource: cores(2), Payload: []byte(`"kept"`)})
	if held, ok := decision.Outputs[0].Data.(*events.AppHeld); !ok || held.Reason != events.ReasonStaleView {
		t.Fatalf("outputs: %v", r.outputs)
	}
	r.send(heartbeat("a", 8, false))
	r.Advance(0)
	if !slices.ContainsFunc(r.outputs, func(line string) bool { return strings.Contains(line, `"payload":"kept"`) }) {
		t.Errorf("outputs: %v", r.outputs)
	}
}
