package rules

import (
	"cmp"
	"slices"
	"time"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/resources"
	"github.com/heddle-io/heddle/internal/router/backlog"
	"github.com/heddle-io/heddle/internal/router/facts"
	"github.com/heddle-io/heddle/internal/router/room"
	"github.com/heddle-io/heddle/internal/router/state"
)

// slipBound is how long after its first promised start overdue work stops trusting estimates.
const slipBound = 3 * state.Day

// starvesAfter is how long wide work may be overdue before room is kept for it out of turn.
const starvesAfter = 12 * time.Hour

// Forecasts go node by node, and are revised at every tick. So that a vast federation still decides, room under one
// label is kept, or tried, on maxKept subclusters at most, and once a start is found no more than about maxCompared
// nodes are searched for an earlier one.
const maxKept, maxCompared = 16, 4096

func overdue(s *state.State, d *state.Demand) bool {
	return state.Later(s.Age(d), d.App.Policy().OvertakeLimit) <= s.Now
}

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
		// Turns alone may never start wide work, since nodes come free one by one and smaller work takes each.
		if d, r := c.overdue(b.Eldest, starvesAfter, vacant); d != nil && starves(s, d, r) && !needsNoMore(d, c.next(r)) {
			return r
		}
		d, r := c.overdue(b.First, 0, vacant)
		if d == nil {
			return nil
		}
		// A reservation is a turn taken early, so it waits while others that use less wait for the same nodes.
		// Otherwise one tenant's old backlog would take every turn.
		if first := c.next(r); first == nil || !b.UsesLess(label, first, d) {
			return r
		}
		vacant.Remove(s.Subcluster(r.Subcluster).Index)
	}
	return nil
}

// contest is the work that waits for room under one label.
type contest struct {
	state   *state.State
	backlog *backlog.Backlog
	label   string
}

// overdue finds work that has been overdue for some time, and its earliest reservation on some subclusters.
func (c contest) overdue(find func(backlog.Search) *state.Demand, wait time.Duration, among state.Set) (d *state.Demand, r *facts.RoomReserved) {
	d = find(backlog.Search{
		Label: c.label, Among: among, Oldest: true,
		Admit: func(scope backlog.Scope, need *backlog.Need, among state.Set) state.Set {
			if state.Later(need.Due, wait) > c.state.Now {
				return state.Set{}
			}
			return c.admit(scope, need, among)
		},
		Accept: func(d *state.Demand, among state.Set) bool {
			if d.Promised().Room != nil {
				return false
			}
			found := earliest(c.state, d, c.label, among, state.Never)
			r = cmp.Or(found, r)
			return found != nil
		},
	})
	return d, r
}

// next returns the work whose turn it is on the nodes that a reservation would keep, or nil.
func (c contest) next(r *facts.RoomReserved) *state.Demand {
	index := c.state.Subcluster(r.Subcluster).Index
	return c.backlog.First(backlog.Search{Label: c.label, Among: state.Only(index), Admit: c.admit, Accept: func(d *state.Demand, among state.Set) bool {
		v := on(c.state, d, c.label, among)
		return d.Promised().Room == nil && v.Reason == events.ReasonNoCapacity && v.Wanting.Has(index)
	}})
}

// starves reports whether work that is starvesAfter overdue should wait for its turn no longer. Work for one node
// is given a week, as emptying the few large nodes of a federation for it delays much else. Where the nodes are
// not known, a gang is taken to need several.
func starves(s *state.State, d *state.Demand, r *facts.RoomReserved) bool {
	return len(r.Nodes) > 1 || r.Nodes == nil && d.Together() > 1 || state.Later(s.Age(d), 7*state.Day) <= s.Now
}

// needsNoMore reports whether what one demand needs at once fits in what another does, which may be nil.
func needsNoMore(d, other *state.Demand) bool {
	whole := func(d *state.Demand) resources.Vector { return room.Add(nil, d.Size.Vector, d.Together()) }
	return other != nil && other != d && d.Size != nil && other.Size != nil && whole(d).Fits(whole(other))
}

func vacantPools(s *state.State, label string) (vacant state.Set) {
	for i, sub := range s.Subclusters {
		if pool := sub.Pool(label); pool != nil && pool.Reservation == nil && pool.Running > 0 {
			vacant.Add(i)
		}
	}
	return vacant
}

// admit narrows some subclusters to those on which work with a need might fit once Heddle's work has ended.
func (c contest) admit(scope backlog.Scope, need *backlog.Need, among state.Set) state.Set {
	if !mightBeWithin(scope, need) {
		return state.Set{}
	}
	among = mightUse(c.state, scope, need, among)
	for i := range among.All() {
		if pool, count := c.state.Subclusters[i].Pool(c.label), int64(need.Count); pool.Summed == 0 && pool.Idle.Holds(need.Size, count) < count {
			among.Remove(i)
		}
	}
	return among
}

// earliest returns the reservation with which a demand that lacks only room would start soonest, or nil. One that
// is no sooner than a given time has no nodes.
func earliest(s *state.State, d *state.Demand, label string, among state.Set, soonerThan time.Duration) *facts.RoomReserved {
	v := on(s, d, label, among)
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
	if !overdue(s, d) || !slices.Contains(s.LabelsOf(d), label) {
		return lifted
	}
	if r.Strict && r.Nodes != nil {
		return reviseStrict(s, r, lifted)
	}
	among, soonerThan, passed := own, r.At, r.At <= s.Now || !r.Strict && StrictAt(d) <= s.Now
	if passed {
		among, soonerThan = among.Union(vacantPools(s, label)), state.Never
	}
	switch again := earliest(s, d, label, among, soonerThan); {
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
