package rules

import (
	"time"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/resources"
	"github.com/heddle-io/heddle/internal/router/backlog"
	"github.com/heddle-io/heddle/internal/router/facts"
	"github.com/heddle-io/heddle/internal/router/room"
	"github.com/heddle-io/heddle/internal/router/shares"
	"github.com/heddle-io/heddle/internal/router/state"
)

// starvesAfter is how long wide work may be overdue before room is kept for it out of turn.
const starvesAfter = 12 * time.Hour

// passedFor is how many of its overtake_limit, up to slipBound, overdue work may be older than large work that passes it.
const passedFor = 72

// contest chooses among the overdue work that waits for room under one label.
type contest struct {
	state   *state.State
	backlog *backlog.Backlog
	label   string
	// unserved is set while work that fits may have yet to be placed. That then contends too, with no reservation.
	unserved bool
	only     func(*backlog.Need) bool // nil for all
}

// Successor returns the overdue work that is next in a pool, now that what it was kept for has started, and its
// reservation unless it fits at once. Emptying nodes leaves them idle, so work of at least half that size comes
// first, to take over the same nodes, unless other work is much older. Without a reservation it passes
// no work that has one, and in its own line neither a higher priority nor an ask.
func Successor(s *state.State, b *backlog.Backlog, pool *state.Pool, started resources.Vector) (*state.Demand, *facts.RoomReserved) {
	among := vacantPools(s, pool.Label).Intersect(state.Only(pool.Subcluster.Index))
	all := contest{state: s, backlog: b, label: pool.Label, unserved: true}
	eldest := b.Eldest(all.contenders(among))
	if eldest == nil || !s.Overdue(eldest) {
		return nil, nil
	}
	resource, _ := shares.Dominant(started, pool.Capacity)
	youngest := state.Later(s.Age(eldest), passedFor*min(eldest.App.Policy().OvertakeLimit, slipBound/passedFor))
	alike := all
	alike.only = func(need *backlog.Need) bool {
		return need.MostSize.At(resource) >= started.At(resource)/2/int64(need.MostCount) && need.Age() <= youngest
	}
	for _, c := range [...]contest{alike, all} {
		if d, r, goes := c.choose(among); goes && (r != nil || !b.Outranked(d) && nextReserved(s, b) == nil) {
			return d, r
		}
	}
	return nil, nil
}

// choose returns the first overdue work on some subclusters, if any, its reservation, and whether it may have that.
func (c contest) choose(among state.Set) (_ *state.Demand, _ *facts.RoomReserved, goes bool) {
	// next returns the work whose turn it is on the nodes of a reservation.
	next := func(r *facts.RoomReserved) *state.Demand {
		if r == nil {
			return c.backlog.First(c.contenders(among))
		}
		return c.backlog.First(c.contenders(c.state.Named([]string{r.Subcluster})))
	}
	// Turns alone may never start wide work, since nodes come free one by one and smaller work takes each.
	if d, r := c.overdue(c.backlog.Eldest, starvesAfter, among); d != nil && starves(c.state, d, r) && !needsNoMore(d, next(r)) {
		return d, r, true
	}
	d, r := c.overdue(c.backlog.First, 0, among)
	if d == nil {
		return nil, nil, false
	}
	// A reservation is a turn taken early, so it waits while others that use less wait for the same nodes.
	// Otherwise one tenant's old backlog would take every turn.
	first := next(r)
	return d, r, first == nil || !c.backlog.UsesLess(c.label, first, d)
}

// overdue finds work that has been overdue for some time, and its earliest reservation on some subclusters.
func (c contest) overdue(find func(backlog.Search) *state.Demand, wait time.Duration, among state.Set) (d *state.Demand, r *facts.RoomReserved) {
	d = find(backlog.Search{
		Label: c.label, Among: among, Oldest: true,
		Admit: func(scope backlog.Scope, need *backlog.Need, among state.Set) state.Set {
			if state.Later(need.Due, wait) > c.state.Now || c.only != nil && !c.only(need) {
				return state.Set{}
			}
			return c.admit(scope, need, among)
		},
		Accept: func(d *state.Demand, among state.Set) bool {
			v, contends := c.judge(d, among)
			var found *facts.RoomReserved
			if contends && !v.Placeable() && (!c.unserved || !placeable(c.state, d, c.label, c.state.Standings.All)) {
				found = v.earliest(among, state.Never)
				contends = found != nil
			}
			if contends {
				r = found
			}
			return contends
		},
	})
	return d, r
}

// contenders looks for the work that waits for room on some subclusters, overdue or not.
func (c contest) contenders(among state.Set) backlog.Search {
	return backlog.Search{Label: c.label, Among: among, Admit: c.admit, Accept: func(d *state.Demand, among state.Set) bool {
		v, contends := c.judge(d, among)
		return contends && !v.Wanting.Intersect(among).Empty()
	}}
}

func (c contest) judge(d *state.Demand, among state.Set) (_ Verdict, contends bool) {
	v := on(c.state, d, c.label, among)
	return v, d.Promised().Room == nil && (v.Reason == events.ReasonNoCapacity || c.unserved && v.Placeable())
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

// starves reports whether work that is starvesAfter overdue should wait for its turn no longer. Work for one node
// is given a week, as emptying the few large nodes of a federation for it delays much else. Where the nodes are
// not known, a gang is taken to need several.
func starves(s *state.State, d *state.Demand, r *facts.RoomReserved) bool {
	known := r != nil && r.Nodes != nil
	return known && len(r.Nodes) > 1 || !known && d.Together() > 1 || state.Later(s.Age(d), 7*state.Day) <= s.Now
}

// needsNoMore reports whether what one demand needs at once fits in what another does, which may be nil.
func needsNoMore(d, other *state.Demand) bool {
	return other != nil && other != d && d.Size != nil && other.Size != nil && Whole(d).Fits(Whole(other))
}

// Whole returns what a demand that has a size needs at once.
func Whole(d *state.Demand) resources.Vector { return room.Add(nil, d.Size.Vector, d.Together()) }
