package rules

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/resources"
	"github.com/heddle-io/heddle/internal/router/facts"
	"github.com/heddle-io/heddle/internal/router/room"
	"github.com/heddle-io/heddle/internal/router/shares"
	"github.com/heddle-io/heddle/internal/router/state"
	"github.com/heddle-io/heddle/internal/router/tree"
)

// maxListedBytes bounds the nodes that one fact or plan lists.
const maxListedBytes = 96 << 10

// ending is an application, and when it should end.
type ending struct {
	at  time.Duration
	app *state.App
}

// endOf returns when an application should end. One that waits for more containers will not end without them.
func (w Work) endOf(app *state.App) time.Duration {
	switch {
	case app.Phase == state.Stopping:
		return app.Run.StopBy
	case app == w.Demand.App || app.Life != nil && app.Stuck():
		return state.Never
	}
	return app.Run.End(w.State.Now)
}

// play ends applications in the order of time until enough says so, and returns that time, or Never. It includes
// all that end at the same moment.
func (w Work) play(apps iter.Seq[*state.App], end func(*state.App), enough func() bool) time.Duration {
	endings := tree.Heap[ending]{Before: func(a, b *ending) bool { return a.at < b.at }}
	for app := range apps {
		if at := w.endOf(app); at != state.Never {
			endings.Items = append(endings.Items, ending{at, app})
		}
	}
	endings.Order()
	at := w.State.Now
	for len(endings.Items) > 0 && (endings.Items[0].at <= at || !enough()) {
		next := endings.Pop()
		at = max(at, next.at)
		end(next.app)
	}
	if !enough() {
		return state.Never
	}
	return max(at, state.Later(w.State.Now, time.Second))
}

func residents(sub *state.Subcluster) iter.Seq[*state.App] {
	return func(yield func(*state.App) bool) {
		sub.Residents.Scan(func(_ uint64, app *state.App) bool { return yield(app) })
	}
}

// forecast returns when and where a pool should have room for the work, or nil if it would not even once all of
// Heddle's work there had ended. It names the nodes only for a time that is sooner than a given one.
func (w Work) forecast(pool *state.Pool, soonerThan time.Duration) *facts.RoomReserved {
	s, size := w.State, w.SizeOn(pool.Subcluster)
	r := &facts.RoomReserved{
		Demand: w.Demand.Name(), Subcluster: pool.Subcluster.Name, Label: pool.Label,
		Promise: facts.Promise{At: state.Never, Strict: StrictAt(w.Demand) <= s.Now},
	}
	areas := w.areas(pool)
	if pool.Idle.Holds(size.Vector, w.Count) == w.Count {
		if areas == nil {
			areas = []area{{nodes: slices.AppendSeq(make([]*state.Node, 0, pool.Known), pool.Nodes)}}
		}
		var futures []future
		if r.At, futures = w.whenFree(pool.Subcluster, areas); r.At < soonerThan {
			r.Nodes = keep(futures, w.Count)
		}
	}
	if r.At == state.Never && pool.Summed > 0 && w.seemsPossible(pool, size.Vector) {
		r.At, r.Short = w.whenSummed(pool, size.Vector), w.short(pool, size)
	}
	if listedBytes(r.Nodes) > maxListedBytes {
		r.Nodes, r.Short = nil, w.short(pool, size)
	}
	if r.At == state.Never {
		return nil
	}
	return r
}

func listedBytes(nodes []facts.Spot) (bytes int) {
	for _, spot := range nodes {
		bytes += len(spot.Node) + 8
	}
	return bytes
}

// future is a node as it should be once some work has ended.
type future struct {
	node      *state.Node
	area      int
	free      resources.Vector
	now, then int64 // the containers that fit
}

// whenFree returns when the running tracked nodes of one of some areas should have room for the work, and which.
func (w Work) whenFree(sub *state.Subcluster, areas []area) (time.Duration, []future) {
	size, nodes := w.SizeOn(sub).Vector, 0
	for _, a := range areas {
		nodes += len(a.nodes)
	}
	futures, place := make([]future, 0, nodes), make(map[*state.Node]int32, nodes)
	holds, best := make([]int64, len(areas)), len(areas) // the first area that has enough
	count := func(f *future) {
		n := howMany(size, f.free)
		holds[f.area], f.then = holds[f.area]+n-f.then, n
		if holds[f.area] >= w.Count {
			best = min(best, f.area)
		}
	}
	width := w.State.Catalog.Len()
	amounts := make([]int64, width*nodes)
	for i, a := range areas {
		for _, node := range a.nodes {
			if node.State == events.NodeRunning && !node.Reports && size.Fits(node.Idle.Vector) {
				f := future{node: node, area: i, free: append(amounts[width*len(futures):][:0:width], node.Room.Free()...)}
				count(&f)
				f.now, place[node] = f.then, int32(len(futures))
				futures = append(futures, f)
			}
		}
	}
	at := w.play(residents(sub), func(app *state.App) {
		for spot := range app.Spots {
			if i, ok := place[spot.Node]; ok {
				futures[i].free = room.Add(futures[i].free, spot.Size.Vector, int64(spot.Count))
				count(&futures[i])
			}
		}
	}, func() bool { return best < len(areas) })
	return at, slices.DeleteFunc(futures, func(f future) bool { return f.area != best || f.then == 0 })
}

// keep chooses the nodes for n containers. Those that are busy now come first, which leaves most room for other
// work meanwhile.
func keep(futures []future, n int64) (spots []facts.Spot) {
	busiest := tree.Heap[future]{Items: futures, Before: func(a, b *future) bool {
		if order := cmp.Or(cmp.Compare(a.now, b.now), room.CompareSizes(a.free, b.free)); order != 0 {
			return order < 0
		}
		return a.node.Node < b.node.Node
	}}
	busiest.Order()
	for n > 0 {
		next := busiest.Pop()
		here := min(next.then, n)
		spots, n = append(spots, facts.Spot{Node: next.node.Node, Containers: int32(here)}), n-here
	}
	return spots
}

// seemsPossible reports whether nodes that give `available` would have room for the work once Heddle's own had
// ended. That is so if they have lately shown as much, or if it fits beside an even part of what others use.
func (w Work) seemsPossible(pool *state.Pool, size resources.Vector) bool {
	if len(pool.Parts) == 0 {
		return false
	}
	total := room.Add(nil, size, w.Count)
	for _, peak := range pool.Peaks {
		if peak.Day >= int64(w.State.Now/state.Day)-1 && size.Fits(peak.Node) && total.Fits(peak.Total) {
			return true
		}
	}
	if !pool.Subcluster.Feedback {
		return false
	}
	others := room.Add(slices.Clone(pool.Capacity), pool.Room.Total(nil, len(pool.Capacity)), -1)
	for _, part := range pool.Parts {
		others = room.Add(others, part.Size.Vector, -int64(part.Running+part.Outstanding()))
	}
	beside := slices.Clone(size)
	for i, amount := range size {
		if amount > 0 {
			beside[i] += (max(others.At(i), 0) + int64(pool.Running) - 1) / int64(pool.Running)
			total[i] += max(others.At(i), 0)
		}
	}
	return pool.Shapes.Holds(beside, 1) == 1 && total.Fits(pool.Capacity)
}

// whenSummed returns when a pool should have enough free in total, and at least as much as one container more.
func (w Work) whenSummed(pool *state.Pool, size resources.Vector) time.Duration {
	free, total := pool.Room.Total(nil, len(size)), room.Add(nil, size, w.Count)
	largest := make(resources.Vector, len(size))
	for i := range largest {
		largest[i] = pool.Room.Largest(i)
	}
	freed, last := false, w.State.Now
	at := w.play(residents(pool.Subcluster), func(app *state.App) {
		for d := range app.Demands() {
			if part := d.Part(pool.Subcluster); part != nil && part.Pool == pool {
				n := int64(part.Running + part.Outstanding())
				free, largest = room.Add(free, part.Size.Vector, n), room.Add(largest, part.Size.Vector, n)
				freed, last = true, max(last, w.endOf(app))
			}
		}
	}, func() bool { return freed && total.Fits(free) && size.Fits(largest) })
	if at == state.Never && freed {
		return state.Later(last, time.Second)
	}
	return at
}

// short has a bit for each resource that alone keeps the work out of a pool. When only their combination does, it
// has all that the work uses.
func (w Work) short(pool *state.Pool, size *room.Size) (short uint64) {
	for i, need := range size.Vector {
		alone := make(resources.Vector, i+1)
		alone[i] = need
		if need > 0 && !pool.Room.Fits(alone, w.Count, room.Reach{}) {
			short |= 1 << i
		}
	}
	return cmp.Or(short, size.Uses)
}

// whenWithin returns when an entry's quota should have room for count containers, or Never.
func whenWithin(s *state.State, entry *shares.Entry, size resources.Vector, count int64) time.Duration {
	running := func(yield func(*state.App) bool) {
		for _, account := range s.Accounts {
			if account.Entry.Under(entry) {
				account.Running(yield) // play takes them all
			}
		}
	}
	w, used := Work{State: s, Demand: &state.Demand{}}, slices.Clone(entry.Used)
	return w.play(running, func(app *state.App) { used = room.Add(used, usage(nil, app), -1) }, func() bool { return shares.Within(entry.Quota, used, size) >= count })
}
