package rules

import (
	"cmp"
	"slices"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/resources"
	"github.com/heddle-io/heddle/internal/router/room"
	"github.com/heddle-io/heddle/internal/router/state"
)

// SizeOn returns the size that a subcluster would be asked for.
func (w Work) SizeOn(sub *state.Subcluster) *room.Size { return w.State.SizeOn(w.Demand, w.Size, sub) }

// passes reports whether the work may use what a reservation keeps: it is its own, or it should end in time.
func (w Work) passes(r *state.Reservation) bool {
	app, now := w.Demand.App, w.State.Now
	run := app.Run
	if w.homing {
		run = &state.Run{Started: now, Limit: app.MaxRuntime(), Expected: app.Expected()}
	}
	enforced := run.Limit > 0 && state.Later(run.Started, run.Limit) <= r.At
	return r.For == w.Demand || now < r.At && r.CountsOn(run) && (enforced || !r.Strict)
}

// reach returns which of a pool's room the work may use, if any.
func (w Work) reach(pool *state.Pool) (reach room.Reach, ok bool) {
	reach.Standby = w.Standby
	if r := pool.Reservation; r != nil && !w.passes(r) {
		reach.Late = true
		return reach, r.Short&w.Size.Uses == 0
	}
	return reach, true
}

// withRoom returns those of some subclusters that have room for the work.
func (w Work) withRoom(among state.Set) state.Set {
	if !w.Demand.App.Policy().Fit {
		return among
	}
	for i := range among.All() {
		if pool := w.State.Subclusters[i].Pool(w.Label); pool == nil || w.Holds(pool, w.Count) < w.Count {
			among.Remove(i)
		}
	}
	return among
}

// Holds counts how many of the work's containers a pool has room for, up to limit.
func (w Work) Holds(pool *state.Pool, limit int64) int64 {
	size := w.SizeOn(pool.Subcluster).Vector
	reach, ok := w.reach(pool)
	switch {
	case !ok:
		return 0
	case limit == w.Count && !w.bound(): // all or nothing, which needs no division
		if pool.Room.Fits(size, limit, reach) {
			return limit
		}
		return 0
	}
	limit = pool.Room.Holds(size, limit, reach)
	areas := w.areas(pool)
	if areas == nil || limit == 0 {
		return limit
	}
	var most int64
	for _, a := range areas {
		most = max(most, a.holds(pool, size, reach))
	}
	return min(most, limit)
}

// holds counts the containers that fit in an area. Of a node that gives `available` it knows only that it has no
// more free than the summary shows, and than Heddle's own work leaves.
func (a area) holds(pool *state.Pool, size resources.Vector, reach room.Reach) int64 {
	var tracked, summed int64
	for _, node := range a.nodes {
		if node.Summed() {
			summed += howMany(size, node.Unused())
		} else if node.Tracked() && (reach.Standby || !node.Room.Standby) {
			tracked += howMany(size, pool.Room.Within(&node.Room, reach))
		}
	}
	return tracked + pool.Room.Summary.Holds(size, min(summed, events.MaxCount))
}

// howMany is room.HowMany, kept small enough to be added up.
func howMany(size, free resources.Vector) int64 {
	return min(room.HowMany(size, free), events.MaxCount)
}

// holdsWhenEmpty counts the containers that would fit if a pool's nodes, and those that it remembers, were all
// running and empty, up to Count.
func (w Work) holdsWhenEmpty(pool *state.Pool) int64 {
	size := w.SizeOn(pool.Subcluster).Vector
	all := pool.Shapes.Holds(size, w.Count)
	areas := w.areas(pool)
	if areas == nil || len(pool.Past) > 0 && !w.Demand.App.Wishes.Strict() {
		return all
	}
	var most int64
	for _, a := range areas {
		var n int64
		for _, node := range a.nodes {
			n += howMany(size, node.Size.Vector)
		}
		most = max(most, n)
	}
	return min(most, all)
}

// Pack returns the nodes of a subcluster for n of the work's containers, and the rack that `within` chose. It
// prefers the nodes among some places, and else those that the containers fit best.
func (w Work) Pack(sub *state.Subcluster, n int64, places []state.Place) (plan events.Plan, rack string) {
	pool := sub.Pool(w.Label)
	if pool == nil || n <= 0 || !w.Demand.App.Policy().Fit || pool.Summed == pool.Known && !w.bound() {
		return nil, ""
	}
	size := w.SizeOn(sub).Vector
	reach, _ := w.reach(pool)
	areas := w.areas(pool)
	if areas == nil && len(places) > 0 {
		nodes, _ := named(pool, places, true)
		if (area{nodes: nodes}).holds(pool, size, reach) < n {
			nodes, _ = named(pool, places, false)
		}
		areas = []area{{nodes: slices.DeleteFunc(nodes, (*state.Node).Summed)}}
	}
	var best *area
	var least int64
	for i := range areas {
		if holds := areas[i].holds(pool, size, reach); holds >= n && (best == nil || holds < least) {
			best, least = &areas[i], holds
		}
	}
	var few [4]room.Fit
	fits := few[:0]
	if best == nil {
		fits = pool.Room.Pack(fits, size, n, reach)
	} else {
		fits, rack = pool.Room.PackOn(best.tracked(), size, n, reach), best.spelt()
	}
	plan = make(events.Plan, len(fits))
	for i, fit := range fits {
		plan[i] = events.Planned{Node: fit.Node.Name, Count: int32(fit.Containers)}
	}
	return plan, rack
}

func (a area) tracked() (nodes []*room.Node) {
	for _, node := range a.nodes {
		if node.Tracked() {
			nodes = append(nodes, &node.Room)
		}
	}
	return nodes
}

// spelt returns the area's rack as its first node spells it.
func (a area) spelt() string {
	if a.rack == "" {
		return ""
	}
	return slices.MinFunc(a.nodes, func(a, b *state.Node) int { return cmp.Compare(a.Node, b.Node) }).Rack
}
