// Package policy chooses where work goes: filter the subclusters, then pick among those that are left.
// It only reads the state, and a choice allocates nothing.
package policy

import (
	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/router/state"
)

// standing is how one subcluster stands with one piece of work.
type standing uint8

const (
	open standing = iota
	removed
	blacklisted
	draining
	inactive
	appBlacklist
	refused
	zeroWeight
	// More room or other nodes could change those that follow.
	noNodes
	noLabel
	tooLarge
	full
)

var standingReasons = [...]events.Reason{
	removed: events.ReasonInactive, blacklisted: events.ReasonBlacklisted, draining: events.ReasonDraining,
	inactive: events.ReasonInactive, appBlacklist: events.ReasonAppBlacklist, refused: events.ReasonRefused,
	zeroWeight: events.ReasonZeroWeight, noNodes: events.ReasonInactive, noLabel: events.ReasonLabel,
	tooLarge: events.ReasonTooLarge, full: events.ReasonFull,
}

// Verdict is what a Survey found.
type Verdict struct {
	// Home is the choice for an application, and Dealable says that some subcluster can take part of an ask.
	// With neither, Reason says why.
	Home     *state.Subcluster
	Dealable bool

	Reason   events.Reason
	Fallback events.Reason
	Local    bool // the choice honours the application's nodes or racks
	Final    bool // waiting would not help

	Size  *state.Size
	Full  state.Set // subclusters that lack only room
	Block state.Block
}

// Placeable reports whether the work can go somewhere now.
func (v *Verdict) Placeable() bool { return v.Home != nil || v.Dealable }

// Survey judges one piece of work at a time. Its explanations are about the last.
type Survey struct {
	Verdict
	state *state.State

	demand     *state.Demand
	policy     *state.Policy
	together   int64
	label      string
	weights    *state.Weights // nil when the rule ignores them
	preference state.Preference
	cause      string // what is wrong with the work itself

	narrowed bool // only the subclusters in within are considered
	within   state.Set

	barring            bool
	blacklist, refusal state.Set

	rehoming   bool // the work is an application that still has a home
	unasked    bool // an ask's survey stopped at its first candidate
	candidates state.Set
	passed     state.Set
	wheel      wheel
	standings  [events.MaxSubclusters]standing // of those passed over
}

// NewSurvey returns a Survey of a state.
func NewSurvey(s *state.State) *Survey { return &Survey{state: s} }

func (v *Survey) begin(d *state.Demand, together int64) {
	app := d.App
	v.Verdict = Verdict{}
	v.demand, v.policy, v.together, v.label = d, app.Policy(), together, app.Label()
	v.weights, v.cause, v.candidates, v.passed, v.unasked = nil, "", state.Set{}, state.Set{}, false
	v.preference.Given, v.preference.Strict, v.rehoming = false, false, false
	if v.barring = app.Life != nil || app.Wishes != nil && len(app.Wishes.Blacklist) > 0; !v.barring {
		return
	}
	v.blacklist, v.refusal = state.Set{}, state.Set{}
	if app.Wishes != nil {
		v.addNamed(&v.blacklist, app.Wishes.Blacklist)
	}
	if app.Life != nil {
		v.addNamed(&v.refusal, app.Life.Refused)
		v.addNamed(&v.refusal, app.Life.Stopped)
	}
}

func (v *Survey) addNamed(set *state.Set, names []string) {
	for _, name := range names {
		if sub := v.state.Subcluster(name); sub != nil {
			set.Add(sub.Index)
		}
	}
}

// stand applies the filters to one subcluster.
func (v *Survey) stand(sub *state.Subcluster) standing {
	if !sub.Usable {
		if standing := v.unusable(sub); standing != open {
			return standing
		}
	}
	if v.barring {
		if v.blacklist.Has(sub.Index) {
			return appBlacklist
		}
		if v.refusal.Has(sub.Index) {
			return refused
		}
	}
	if v.weights != nil && !v.weights.Positive.Has(sub.Index) {
		return zeroWeight
	}
	if !v.policy.Fit {
		return open
	}
	pool := sub.Pool(v.label)
	switch {
	case pool != nil && pool.Admits(v.Size, v.together):
		return open
	case pool != nil && pool.CouldHold(v.Size, v.together):
		return full
	case pool != nil && pool.Known > 0:
		return tooLarge
	case v.label == "" && len(sub.Pools) == 0:
		return noNodes
	}
	return noLabel
}

func (v *Survey) unusable(sub *state.Subcluster) standing {
	switch sub.State {
	case events.SubclusterRemoved:
		return removed
	case events.SubclusterBlacklisted:
		return blacklisted
	case events.SubclusterInactive:
		return inactive
	}
	if sub == v.demand.App.Home && sub.Live {
		return open // a draining home still serves the applications that it has
	}
	return draining
}

// consider files one subcluster as a candidate or as passed over.
func (v *Survey) consider(sub *state.Subcluster) {
	if standing := v.stand(sub); standing == open {
		v.candidates.Add(sub.Index)
	} else {
		v.passOver(sub.Index, standing)
	}
}

func (v *Survey) passOver(i int, standing standing) {
	v.standings[i] = standing
	if standing != removed {
		v.passed.Add(i)
	}
	if standing >= noNodes {
		v.Block.Room.Add(i)
	}
	if standing == full {
		v.Full.Add(i)
	}
}

func (v *Survey) considerAll() {
	rest := state.FirstN(len(v.state.Subclusters))
	if v.label == "" && v.together == 1 && !v.narrowed {
		allowed := rest
		if v.weights != nil {
			allowed = v.weights.Positive
		}
		if v.barring {
			allowed = allowed.Without(v.blacklist).Without(v.refusal)
		}
		var packed state.Set
		sure := v.state.Roomy(v.Size).Intersect(allowed)
		if v.policy.Fit {
			packed = v.state.Packed(v.Size, allowed.Without(sure))
		}
		v.candidates, rest = v.candidates.Union(sure), rest.Without(sure).Without(packed)
		v.passed, v.Full, v.Block.Room = v.passed.Union(packed), v.Full.Union(packed), v.Block.Room.Union(packed)
		for i := range packed.All() {
			v.standings[i] = full
		}
	}
	v.considerSet(rest)
}

func (v *Survey) considerSet(set state.Set) {
	if v.narrowed {
		set = set.Intersect(v.within)
	}
	for i := range set.All() {
		v.consider(v.state.Subclusters[i])
	}
}

// sizeUp makes the checks that concern the work's size and the view as a whole. It reports whether
// subclusters are worth considering.
func (v *Survey) sizeUp() bool {
	s := v.state
	size, err := s.SizeNow(v.demand)
	v.Size = size
	switch name, unknown := state.UnknownType(err); {
	case err != nil && !unknown:
		v.Reason, v.Final, v.cause = events.ReasonTooLarge, true, err.Error()
	case err == nil && len(s.Config.MaxContainer) > 0 && !size.Vector.Fits(s.MaxContainer):
		v.Reason, v.Final, v.cause = events.ReasonTooLarge, true, AboveMaximum(s, size)
	case s.Stale:
		v.Reason = events.ReasonStaleView
	case !s.Heard:
		v.Reason = events.ReasonNoActiveSubcluster
	case unknown:
		v.Reason, v.Final, v.cause = events.ReasonUnknownResource, s.Discovered, UnknownResource(v.demand.Detail.Written, name)
	default:
		return true
	}
	return false
}

// withinQuota reports whether the queue's quota has room for the work, and gives the verdict if not.
func (v *Survey) withinQuota() bool {
	if account := v.demand.App.Queue.Account; account.Admits(v.Size, v.together) || v.moving(account) {
		return true
	}
	v.Reason, v.Block = events.ReasonQuota, state.Block{Quota: true}
	return false
}

// moving reports whether the work is an application that would make room in the quota by leaving its home.
func (v *Survey) moving(account *state.Account) bool {
	d := v.demand
	return v.rehoming && account.QuotaAllows(v.Size) >= v.together-d.Running()-d.Outstanding()
}

// noCandidate gives the verdict when every subcluster was passed over.
func (v *Survey) noCandidate() {
	switch {
	case !v.Full.Empty():
		if v.withinQuota() {
			v.Reason = events.ReasonNoCapacity
		}
	case v.policy.Fit && Impossible(v.state, v.Size, v.together, v.label):
		v.Reason, v.Final = events.ReasonTooLarge, v.state.Discovered
	default:
		v.Reason = events.ReasonNoActiveSubcluster
		for _, sub := range v.state.Subclusters {
			if sub.Live && sub.State != events.SubclusterRemoved {
				v.Reason = events.ReasonNoEligibleSubcluster
			}
		}
	}
}

// Impossible reports whether there are nodes with a label, and no subcluster of theirs, live or silent,
// could hold count containers even when empty.
func Impossible(s *state.State, size *state.Size, count int64, label string) (impossible bool) {
	for _, sub := range s.Subclusters {
		if pool := sub.Pool(label); pool != nil && pool.Known > 0 && sub.State != events.SubclusterRemoved {
			if pool.CouldHold(size, count) {
				return false
			}
			impossible = true
		}
	}
	return impossible
}

// Judge judges what a demand waits for: a home, or subclusters for its containers.
func (v *Survey) Judge(d *state.Demand) {
	if d.Homeless() {
		v.ChooseHome(d.App)
	} else {
		v.ChooseSubclusters(d)
	}
}
