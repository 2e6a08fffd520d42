package fold_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/fold"
	"github.com/heddle-io/heddle/internal/resources"
)

// room is memory, cores and GPUs.
type room [3]int64

func (r room) resource() resources.Resource {
	return resources.Resource{{Name: resources.Memory, Value: r[0]}, {Name: resources.VCores, Value: r[1]}, {Name: "gpu", Value: r[2]}}
}

func roomOf(resource resources.Resource) (r room) {
	for i, amount := range resource {
		r[i] = amount.Value
	}
	return r
}

func (r room) holds(size room) bool { return r[0] >= size[0] && r[1] >= size[1] && r[2] >= size[2] }

// summarise has nodes report other figures first, so that the summary comes from a pool that has changed.
func summarise(t *testing.T, random *rand.Rand, nodes []room) events.FreeRoom {
	r := newRig(t, fold.Origin{})
	capacity := room{1 << 20, 256, 8}.resource()
	for _, final := range []bool{false, true} {
		for _, i := range random.Perm(len(nodes)) {
			free := room{int64(i), 1, 0}
			if final {
				free = nodes[i]
			}
			r.beat("a", events.NodeBeat{Node: fmt.Sprint(i), Capacity: capacity, Available: free.resource(), State: events.NodeRunning})
		}
		r.pass(2 * time.Second)
	}
	return r.views[len(r.views)-1].Free[0]
}

func holding(size room, nodes []room, summary events.FreeRoom) (truly, seemingly int) {
	for _, free := range nodes {
		if free.holds(size) {
			truly++
		}
	}
	for _, shape := range summary.Shapes {
		if roomOf(shape.Free).holds(size) {
			seemingly += int(shape.Nodes)
		}
	}
	return truly, seemingly
}

func TestSummaryNeverOverstatesAndIsExactForFewShapes(t *testing.T) {
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 0))
		kinds := make([]room, 1+random.IntN(200))
		for i := range kinds {
			kinds[i] = room{random.Int64N(1 << 20), random.Int64N(64), random.Int64N(3) * random.Int64N(5)}
		}
		var total room
		nodes := make([]room, 500)
		for i := range nodes {
			nodes[i] = kinds[random.IntN(len(kinds))]
			for kind, amount := range nodes[i] {
				total[kind] += amount
			}
		}

		summary := summarise(t, random, nodes)
		if _, all := holding(room{}, nodes, summary); roomOf(summary.Total) != total || all != len(nodes) || len(summary.Shapes) > fold.MaxShapes {
			t.Fatalf("seed %d: %d nodes in %d shapes with %v free, want %v", seed, all, len(summary.Shapes), summary.Total, total)
		}
		sizes := slices.Clone(kinds)
		for _, shape := range summary.Shapes {
			sizes = append(sizes, roomOf(shape.Free))
		}
		for _, size := range sizes {
			truly, seemingly := holding(size, nodes, summary)
			if seemingly > truly || len(kinds) <= fold.MaxShapes && seemingly != truly {
				t.Fatalf("seed %d: %d nodes seem to hold %v, and %d do", seed, seemingly, size, truly)
			}
		}
	}
}

func TestSummaryKeepsTheLargestNodesAndScarceTypesVisible(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	nodes := []room{{1 << 20, 3, 0}, {900, 256, 0}, {2000, 2, 8}}
	for range 10 {
		nodes = append(nodes, room{4096 + random.Int64N(4096), 4, 1})
	}
	for range 5000 {
		nodes = append(nodes, room{random.Int64N(1 << 18), random.Int64N(64), 0})
	}
	summary := summarise(t, random, nodes)
	for _, size := range []room{nodes[0], nodes[1], nodes[2], {2000, 2, 1}} {
		if truly, seemingly := holding(size, nodes, summary); seemingly != truly {
			t.Errorf("%d nodes seem to hold %v, and %d do", seemingly, size, truly)
		}
	}
	if truly, seemingly := holding(room{1 << 16, 16, 0}, nodes, summary); seemingly < truly*2/3 {
		t.Errorf("%d nodes seem to hold an ordinary container, and %d do", seemingly, truly)
	}
}

func TestEntriesStayWellUnderAMegabyte(t *testing.T) {
	r := newRig(t, fold.Origin{})
	const nodes = 4000
	for i := range int64(nodes) {
		capacity := cores(1 + i)
		for kind := range 10 {
			capacity = append(capacity, resources.Amount{Name: fmt.Sprint(strings.Repeat("t", 60), kind), Value: 1e12 + i})
		}
		name := fmt.Sprint(strings.Repeat(`"`, 200), i)
		r.beat("a", events.NodeBeat{
			Node: name, Rack: name, Label: fmt.Sprint(i % fold.MaxLabels), Capacity: capacity, Available: capacity, State: events.NodeRunning,
		})
	}
	r.pass(0)
	members := 0
	for i, view := range r.views {
		message, err := events.DefaultNamespace.EncodeInput(events.Envelope{}, view)
		if err != nil || len(message.Data) > 700<<10 || view.More != (i < len(r.views)-1) || len(view.Free) != fold.MaxLabels {
			t.Fatalf("entry %d: %d bytes, %d labels, more %v, %v", i, len(message.Data), len(view.Free), view.More, err)
		}
		if err := events.DefaultNamespace.Check(message); err != nil {
			t.Fatalf("entry %d: %v", i, err)
		}
		members += len(view.Nodes)
	}
	if members != nodes {
		t.Errorf("%d members", members)
	}
}
