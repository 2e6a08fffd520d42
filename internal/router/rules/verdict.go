// Package rules chooses: it filters the subclusters and picks among those that are left, says which waiting work
// goes next, reserves room for work that is overdue, and finds what to preempt. It only reads the state, and
// returns what it finds as values.
package rules

import (
	"slices"

	"github.com/heddle-io/heddle/internal/config"
	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/router/room"
	"github.com/heddle-io/heddle/internal/router/state"
)

// Work is a demand as it is judged under one label.
type Work struct {
	State  *state.State
	Demand *state.Demand
	Size   *room.Size // as asked; a subcluster may round it up
	Count  int64      // the containers that must fit together
	Label  string
	// Standby allows nodes that would have to be started first.
	Standby bool

	homing  bool           // it needs a home, or another one
	weights *state.Weights // nil when its rule ignores them
}

// Verdict says where work can go now, or why it cannot.
type Verdict struct {
	Work

	// Home is the choice for an application, and Open the subclusters that can take some of an ask. With
	// neither, Reason says why, and otherwise why it is Home.
	Home     *state.Subcluster
	Open     state.Set
	Reason   events.Reason
	Fallback events.Reason
	Draw     uint64 // if chance chose
	Local    bool   // the choice honours the application's nodes or racks
	Final    bool   // waiting would not help

	// Wanting is the subclusters that would do, but for room or quota.
	Wanting state.Set

	barred     [maxFilters]state.Set
	hashed     state.Set // would do, but the hash chose another
	preference preference
	cause      string // what is wrong with the work itself
}

// Placeable reports whether the work can go somewhere now.
func (v *Verdict) Placeable() bool { return !v.Open.Empty() }

// AwaitsRoom reports whether work held for a reason only needs other work to end.
func AwaitsRoom(reason events.Reason) bool {
	return reason == events.ReasonNoCapacity || reason == events.ReasonQuota
}

// Evaluate judges what a demand waits for: a home, or subclusters for its containers.
func Evaluate(s *state.State, d *state.Demand) Verdict {
	return evaluate(s, d, d.Homeless(), s.LabelsOf(d))
}

// Rehome judges where an application that still has a home could go instead.
func Rehome(s *state.State, app *state.App) Verdict {
	return evaluate(s, &app.First, true, s.Wished(app))
}

// evaluate tries the running nodes of each label before any on standby. If none will do, it returns the most
// hopeful verdict.
func evaluate(s *state.State, d *state.Demand, homing bool, labels []string) (best Verdict) {
	for _, standby := range []bool{false, true}[:1+min(s.Standby, 1)] {
		for i, label := range labels {
			v := judge(Work{State: s, Demand: d, Label: label, Standby: standby, homing: homing}, s.Standings.All)
			if v.Placeable() {
				return v
			}
			if !standby && (i == 0 || v.hope() > best.hope()) {
				best = v
			}
		}
	}
	return best
}

func (v *Verdict) hope() int {
	switch {
	case AwaitsRoom(v.Reason):
		return 3
	case v.Reason == events.ReasonTooLarge || v.Reason == events.ReasonRefused:
		return 0
	case v.Reason == events.ReasonNoEligibleSubcluster && v.State.Labels[v.Label] == nil:
		return -1
	}
	return 1
}

// on judges a demand under one label, as if there were only some subclusters.
func on(s *state.State, d *state.Demand, label string, among state.Set) Verdict {
	return judge(Work{State: s, Demand: d, Label: label, Standby: true, homing: d.Homeless()}, among)
}

func judge(w Work, among state.Set) Verdict {
	v := Verdict{Work: w}
	v.Count = 1
	if w.homing {
		v.Count = int64(max(w.Demand.Count, 1))
	}
	switch {
	case !v.sizeUp():
	case w.homing:
		v.chooseHome(among)
	default:
		v.chooseSubclusters(among)
	}
	return v
}

func (v *Verdict) reject(reason events.Reason, cause string) {
	v.Reason, v.Final, v.cause = reason, true, cause
}

// sizeUp makes the checks that concern the work itself. It reports whether subclusters are worth considering.
func (v *Verdict) sizeUp() bool {
	s, d, app := v.State, v.Demand, v.Demand.App
	size, err := s.SizeNow(d)
	v.Size = size
	switch name, unknown := state.UnknownType(err); {
	case v.homing && app.Policy().Route == config.RouteReject:
		v.reject(events.ReasonPolicyRejects, "queue "+app.Account.Queue+" rejects all applications")
	case !v.homing && Split(d) == config.SplitReject:
		v.reject(events.ReasonPolicyRejects, RejectsAsks(app))
	case err != nil && !unknown:
		v.reject(events.ReasonTooLarge, err.Error())
	case err == nil && s.MaxContainer != nil && !size.Vector.Fits(s.MaxContainer):
		v.reject(events.ReasonTooLarge, AboveMaximum(s, size))
	case err == nil && v.untried() && app.Account.Entry.Limited && AboveQuota(s, app, size, v.Count) != "":
		v.reject(events.ReasonQuota, AboveQuota(s, app, size, v.Count))
	case s.Parked(d) != "":
		v.Reason = s.Parked(d)
	case !s.Heard:
		v.Reason = events.ReasonNoActiveSubcluster
	case unknown && s.Stale:
		v.Reason = events.ReasonStaleView
	case unknown:
		v.Reason, v.Final, v.cause = events.ReasonUnknownResource, s.Discovered, UnknownResource(d.Detail.Written, name)
	default:
		return true
	}
	return false
}

// untried reports whether this is the first judgement of a submission's size.
func (v *Verdict) untried() bool {
	d := v.Demand
	return d.Homeless() && (d.App.DecidedSeq == 0 || d.Details().Written != nil && !v.wasPossible())
}

var possible = state.ReasonsOf(events.ReasonNoCapacity, events.ReasonQuota, events.ReasonNoEligibleSubcluster, events.ReasonLocalityWait, events.ReasonPreempting)

// wasPossible reports whether the work has been found to have nodes that could hold it. From then on it is
// not rejected because they have left or shrunk.
func (v *Verdict) wasPossible() bool {
	d := v.Demand
	started := d.App.Attempt > max(d.App.Wishes.Rerun-1, 0)
	return d.ID == 0 && started || d.Matched > 0 || d.Waiter != nil && d.Waiter.Told&possible != 0
}

// consider puts some subclusters through the filters.
func (v *Verdict) consider(among state.Set) {
	sorted := false
	for i := 0; i <= fullFilter && !among.Empty(); i++ {
		if filters[i].room && !sorted {
			open := v.withRoom(among)
			v.Open, among, sorted = v.Open.Union(open), among.Without(open), true
		}
		barred := filters[i].bars(v.Work, among).Intersect(among)
		v.barred[i], among = v.barred[i].Union(barred), among.Without(barred)
	}
}

// full returns the subclusters that lack only room.
func (v *Verdict) full() state.Set { return v.barred[fullFilter] }

// settle gives the verdict on the subclusters that have been considered, and reports whether any is open.
func (v *Verdict) settle() bool {
	v.Wanting = v.Open.Union(v.full()).Without(v.hashed)
	wanted := v.withinQuota(v.Wanting)
	switch v.Open = v.Open.Intersect(wanted); {
	case v.Placeable():
		return true
	case !wanted.Empty():
		v.Reason = events.ReasonNoCapacity
	case !v.Wanting.Empty():
		v.Reason = events.ReasonQuota
	default:
		v.noCandidate()
	}
	return false
}

// noCandidate gives the verdict when no subcluster lacks only room or quota.
func (v *Verdict) noCandidate() {
	s := v.State
	switch {
	case !s.Standings.Unheard.Empty():
		v.Reason = events.ReasonStaleView
	case len(refusals(v.Demand)) > 0 && v.eventually().Empty():
		v.reject(events.ReasonRefused, refusalWords(v.Demand))
	case v.Demand.App.Policy().Fit && v.impossible():
		v.Reason, v.Final = events.ReasonTooLarge, s.Discovered && !s.Stale && !v.wasPossible()
	case slices.ContainsFunc(s.Subclusters, func(sub *state.Subcluster) bool { return sub.Live && sub.State != events.SubclusterRemoved }):
		v.Reason = events.ReasonNoEligibleSubcluster
	default:
		v.Reason = events.ReasonNoActiveSubcluster
	}
}

// allowed returns the subclusters to which the work's own kind keeps it.
func (v *Verdict) allowed() (set state.Set) {
	switch {
	case v.preference.strict:
		return v.preference.own()
	case !v.homing && Split(v.Demand) == config.SplitHome:
		set.Add(v.Demand.App.Home.Index)
		return set
	}
	return v.State.Standings.All
}

// eventually returns the subclusters that nothing lasting bars.
func (v *Verdict) eventually() state.Set {
	among := v.allowed()
	for _, f := range filters {
		if f.lasting && (!f.room || v.Demand.App.Policy().Fit) {
			among = among.Without(f.bars(v.Work, among))
		}
	}
	return among
}

func (v *Verdict) impossible() bool {
	among := v.Demand.App.Account.Boundary
	if v.preference.strict {
		among = among.Intersect(v.preference.own())
	}
	return v.Work.impossible(among)
}

// impossible reports whether some of these subclusters, live or silent, have nodes with the label, and none of
// them could hold the work even when empty.
func (w Work) impossible(among state.Set) (impossible bool) {
	for i := range among.Without(w.State.Standings.Removed).All() {
		if pool := w.State.Subclusters[i].Pool(w.Label); pool != nil && !pool.Shapes.Empty() {
			if w.holdsWhenEmpty(pool) == w.Count {
				return false
			}
			impossible = true
		}
	}
	return impossible
}

// eligible returns those of some subclusters that no filter bars, room aside.
func (w Work) eligible(among state.Set) state.Set {
	for i := 0; !filters[i].room; i++ {
		among = among.Without(filters[i].bars(w, among))
	}
	return among
}
