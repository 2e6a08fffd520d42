package fold_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/fold"
)

func TestHeartbeatOfAKnownNodeDoesNotAllocate(t *testing.T) {
	r := newRig(t, fold.Origin{})
	var heartbeats []*events.Heartbeat
	for free := range int64(8) {
		heartbeats = append(heartbeats, &events.Heartbeat{Subcluster: "a", Nodes: []events.NodeBeat{node("Mixed-Case", free)}})
	}
	round := func() {
		for _, heartbeat := range heartbeats {
			_ = r.Heartbeat(r.now, heartbeat)
		}
	}
	round()
	if allocations := testing.AllocsPerRun(100, round); allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
}

// BenchmarkSecondOf250000Nodes folds one second of a large federation in which each node's free room is
// new at every heartbeat, and writes its views. The cores metric is the part of one core that this takes.
func BenchmarkSecondOf250000Nodes(b *testing.B) {
	const nodes, subclusters = 250_000, 200
	for _, mode := range []struct {
		name     string
		perEvent int
		decode   bool
	}{{"fold-only", 1, false}, {"decoded-singly", 1, true}, {"decoded-in-batches", 50, true}} {
		b.Run(mode.name, func(b *testing.B) {
			random := rand.New(rand.NewPCG(1, 0))
			capacity := room{1 << 19, 96, 8}.resource()
			var heartbeats [2][]*events.Heartbeat
			var messages [2][]events.Message
			for round := range 2 {
				for i := 0; i < nodes; i += mode.perEvent {
					heartbeat := &events.Heartbeat{Subcluster: fmt.Sprint("s", i/mode.perEvent%subclusters), Time: start}
					for n := i; n < i+mode.perEvent; n++ {
						heartbeat.Nodes = append(heartbeat.Nodes, events.NodeBeat{
							Node: fmt.Sprintf("node-%d.example.com", n), Rack: fmt.Sprint("/rack-", n/40), State: events.NodeRunning,
							Capacity: capacity, Available: room{random.Int64N(1 << 19), random.Int64N(97), random.Int64N(9)}.resource(),
						})
					}
					if !mode.decode {
						heartbeats[round] = append(heartbeats[round], heartbeat)
						continue
					}
					message, err := events.DefaultNamespace.EncodeInput(events.Envelope{}, heartbeat)
					if err != nil {
						b.Fatal(err)
					}
					messages[round] = append(messages[round], message)
				}
			}

			r, seconds := newRig(b, fold.Origin{}), 0
			second := func() {
				for _, heartbeat := range heartbeats[seconds%2] {
					r.send(*heartbeat)
				}
				for _, message := range messages[seconds%2] {
					heartbeat, err := events.DefaultNamespace.DecodeHeartbeat(message)
					if err != nil {
						b.Fatal(err)
					}
					r.send(*heartbeat)
				}
				r.pass(time.Second)
				r.views, r.lines, seconds = nil, nil, seconds+1
			}
			second()
			second()
			for b.Loop() {
				second()
			}
			b.ReportMetric(b.Elapsed().Seconds()/float64(b.N), "cores")
		})
	}
}
