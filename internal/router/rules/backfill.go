package rules

import (
	"slices"
	"time"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/router/backlog"
	"github.com/heddle-io/heddle/internal/router/facts"
	"github.com/heddle-io/heddle/internal/router/state"
)

// slipBound is how long after its first promised start overdue work stops trusting estimates.
const slipBound = 3 * state.Day

// Forecasts go node by node, and are revised at every tick. So that a vast federation still decides, room under one
// label is kept, or tried, on maxKept subclusters at most, and once a start is found no more than about maxCompared
// nodes are searched for an earlier one.
const maxKept, maxCompared = 16, 4096

// StrictAt returns the service time from which only an enforced max_runtime passes a demand's reservations.
func StrictAt(d *state.Demand) time.Duration {
	if first := d.Promised().First; first != 0 {
		return state.Later(first, slipBound)
	}
	return state.Never
}

// ReserveRoom returns the next reservation to make for overdue work that waits for a label, or nil. A pool is kept
// for one demand at a time.
func ReserveRoom(s *state.State, b *backlog.Backlog, label string) facts.Fact {
	vacant, kept := vacantPools(s, label), 0
	for _, r := range s.Reservations {
		if r.Pool != nil && r.Pool.Label == label {
			kept++
		}
	}
	c := contest{state: s, backlog: b, label: label}
	for tries := maxKept - kept; tries > 0 && !vacant.Empty(); tries-- {
		d, r, goes := c.choose(vacant)
		switch {
		case d == nil:
			return nil
		case goes:
			return r
		}
		vacant.Remove(s.Subcluster(r.Subcluster).Index)
	}
	return nil
}

func vacantPools(s *state.State, label string) (vacant state.Set) {
	for i, sub := range s.Subclusters {
		if pool := sub.Pool(label); pool != nil && pool.Reservation == nil && pool.Running > 0 {
			vacant.Add(i)
		}
	}
	return vacant
}

// earliest returns the reservation with which work that lacks only room would start soonest, or nil. One that
// is no sooner than a given time has no nodes.
func (v *Verdict) earliest(among state.Set, soonerThan time.Duration) *facts.RoomReserved {
	if v.Reason != events.ReasonNoCapacity {
		return nil
	}
	return v.earliestOn(v.withinQuota(v.Wanting.Intersect(among)), soonerThan)
}

func (w Work) earliestOn(among state.Set, soonerThan time.Duration) (best *facts.RoomReserved) {
	compared := 0
	for i := range among.All() {
		pool := w.State.Subclusters[i].Pool(w.Label)
		if pool == nil {
			continue
		}
		compared += pool.Known
		if best != nil && compared > maxCompared {
			break
		}
		if f := w.forecast(pool, soonerThan); f != nil && (best == nil || f.At < best.At) {
			best, soonerThan = f, min(soonerThan, f.At)
		}
	}
	return best
}

// Revise returns what replaces a reservation whose work no longer needs it, whose time has passed, or that
// could be earlier. It returns nil if the reservation stands.
func Revise(s *state.State, r *state.Reservation) facts.Fact {
	if r.Pool == nil {
		return reviseQuota(s, r)
	}
	d, label, own := r.For, r.Pool.Label, state.Only(r.Pool.Subcluster.Index)
	lifted := &facts.RoomReserved{Demand: d.Name()}
	if !s.Overdue(d) || !slices.Contains(s.LabelsOf(d), label) {
		return lifted
	}
	if r.Strict && r.Nodes != nil {
		return reviseStrict(s, r, lifted)
	}
	among, soonerThan, passed := own, r.At, r.At <= s.Now || !r.Strict && StrictAt(d) <= s.Now
	if passed {
		among, soonerThan = among.Union(vacantPools(s, label)), state.Never
	}
	v := on(s, d, label, among)
	switch again := v.earliest(among, soonerThan); {
	case again == nil:
		return lifted
	case passed || again.At < r.At || again.Short&^r.Short != 0:
		again.Short |= r.Short * min(again.Short, 1)
		return again
	}
	return nil
}

// reviseStrict keeps to the same nodes, so that the work waits only for what ran on them when it became strict.
func reviseStrict(s *state.State, r *state.Reservation, lifted facts.Fact) facts.Fact {
	sub := r.Pool.Subcluster
	v := on(s, r.For, r.Pool.Label, state.Only(sub.Index))
	if v.Reason != events.ReasonNoCapacity || !v.Wanting.Has(sub.Index) {
		return lifted
	}
	var nodes []*state.Node
	for _, kept := range r.Nodes {
		nodes = append(nodes, sub.Node(kept.Node))
	}
	switch at, _ := v.whenFree(sub, []area{{nodes: nodes}}); {
	case at == state.Never:
		return lifted
	case r.At <= s.Now:
		return &facts.RoomReserved{Demand: r.For.Name(), Subcluster: sub.Name, Label: r.Pool.Label, Promise: facts.Promise{At: at, Strict: true}, Nodes: r.Nodes}
	}
	return nil
}
