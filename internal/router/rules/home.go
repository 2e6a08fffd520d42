package rules

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/heddle-io/heddle/internal/config"
	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/router/state"
	"github.com/heddle-io/heddle/internal/textfile"
)

// Submission judges an application that has just been submitted. Beyond Evaluate, it makes the checks that a
// later config does not apply to work that already waits.
func Submission(s *state.State, app *state.App) Verdict {
	reason, cause := objection(app)
	if reason == "" {
		return Evaluate(s, &app.First)
	}
	v := Verdict{Work: Work{State: s, Demand: &app.First}}
	v.reject(reason, cause)
	return v
}

func objection(app *state.App) (events.Reason, string) {
	policy, wishes := app.Policy(), app.Wishes
	for p := policy; p != nil; p = p.Parent {
		if p.Tenants != nil && !slices.Contains(p.Tenants, app.Tenant()) {
			return events.ReasonQueueForbidden, fmt.Sprintf("tenant %s may not submit to queue %s", app.Tenant(), app.Account.Queue)
		}
	}
	if cause := AbovePriority(policy, app.Priority); cause != "" {
		return events.ReasonMaxPriority, cause
	}
	if policy.MaxRuntime > 0 && wishes.MaxRuntime > policy.MaxRuntime {
		return events.ReasonMaxRuntime, fmt.Sprintf("max_runtime is %s, and queue %s allows %s",
			textfile.FormatDuration(wishes.MaxRuntime), app.Account.Queue, textfile.FormatDuration(policy.MaxRuntime))
	}
	if n := len(wishes.Places); policy.Route == config.RouteLocality && !wishes.Short && n != 0 && n != 3 {
		return events.ReasonBadRequestCount, fmt.Sprintf("requests has %d entries; give a node, a rack and *, or only *, or use locality", n)
	}
	return "", ""
}

// AbovePriority says which max_priority a priority exceeds, or returns "".
func AbovePriority(policy *config.Policy, priority int32) string {
	for ; policy != nil; policy = policy.Parent {
		if policy.MaxPriority != nil && priority > *policy.MaxPriority {
			return fmt.Sprintf("priority %d is above the max_priority of %s, which is %d", priority, policy.Entry, *policy.MaxPriority)
		}
	}
	return ""
}

// chooseHome judges where an application's next attempt can go.
func (v *Verdict) chooseHome(among state.Set) {
	s, app := v.State, v.Demand.App
	route := app.Policy().Route
	if route == config.RouteHash {
		among = s.Standings.All // the hash goes by all that could take the work
	} else if route != config.RouteUniformRandom {
		v.weights = app.Account.Weights
	}
	p := &v.preference
	if heeds(app) {
		*p = locate(s, app)
	}
	switch {
	case !p.given:
		v.consider(among)
	case p.strict && p.fault != "":
		v.Reason, v.Final, v.cause = events.ReasonUnknownNode, s.Discovered && !s.Stale && !v.wasPossible(), unknownPlaces(app.Wishes)
		return
	case !followsLocality(route):
		v.consider(p.own().Intersect(among))
		v.Local = true
	case v.chooseOwn(among):
		return
	case p.strict:
	case !p.own().Intersect(s.Standings.Unheard).Empty():
		v.Reason = events.ReasonStaleView
		return
	case s.Patient(app) && p.fault == "":
		if v.settle(); v.Reason != events.ReasonQuota && v.Reason != events.ReasonStaleView && v.Reason != events.ReasonNoActiveSubcluster && v.Reason != events.ReasonTooLarge {
			v.Reason, v.Final, v.cause = events.ReasonLocalityWait, false, ""
		}
		return
	default:
		v.Fallback = v.fallbackCause()
		v.consider(among.Without(p.own()))
	}
	if route == config.RouteHash {
		v.narrowByHash()
	}
	if v.settle() {
		v.pick()
	}
}

func followsLocality(route config.Route) bool {
	return route == config.RouteLocality || route == config.RoutePack
}

// heeds reports whether an application's locality counts under its route.
func heeds(app *state.App) bool {
	w := app.Wishes
	return len(w.Places) > 0 && (followsLocality(app.Policy().Route) || w.Short && w.Places[0].Strict)
}

// chooseOwn tries the subclusters of the application's nodes, then of its racks, and reports whether one will do.
func (v *Verdict) chooseOwn(among state.Set) bool {
	p, reason := &v.preference, events.ReasonNodeLocal
	v.consider(p.nodes.Intersect(among))
	if v.Open.Empty() {
		reason = events.ReasonRackLocal
		v.consider(p.racks.Without(p.nodes).Intersect(among))
	}
	if v.withinQuota(v.Open).Empty() {
		return false
	}
	v.settle()
	v.pick()
	v.Reason, v.Local = reason, true
	if v.Open.Len() == 1 {
		v.Draw = 0
	}
	return true
}

// fallbackCause says why none of the application's own subclusters would do.
func (v *Verdict) fallbackCause() events.Reason {
	p := &v.preference
	switch {
	case p.fault != "":
		return p.fault
	case !p.nodes.Empty():
		return v.reasonFor(p.nodes.Nth(0))
	case !p.racks.Empty():
		return v.reasonFor(p.racks.Nth(0))
	}
	return events.ReasonInactive
}

func (v *Verdict) reasonFor(subcluster int) events.Reason {
	if f := v.filterOf(subcluster); f != nil {
		return cmp.Or(f.reason, events.ReasonInactive)
	}
	return events.ReasonQuota
}

// chooseSubclusters judges which subclusters can take some of a demand of an application that has a home.
func (v *Verdict) chooseSubclusters(among state.Set) {
	if split := Split(v.Demand); split != config.SplitHome {
		v.weights = v.Demand.App.Account.SplitWeights
	}
	v.consider(among.Intersect(v.allowed()))
	v.settle()
}

// Split returns the rule that deals a demand out. First containers belong at home, and a demand is
// broadcast for life or never, since its copies are counted differently.
func Split(d *state.Demand) config.Split {
	switch split := d.App.Policy().Split; {
	case d.ID == 0:
		return config.SplitHome
	case split == config.SplitReject:
		return split
	case d.Detail.Broadcast:
		return config.SplitBroadcast
	case split == config.SplitBroadcast:
		return config.SplitMulticast
	default:
		return split
	}
}

// Where returns the subclusters outside which a demand's own wishes and past never let it go.
func Where(s *state.State, d *state.Demand) state.Set {
	app := d.App
	where := state.FirstN(events.MaxSubclusters)
	if !d.Homeless() && Split(d) == config.SplitHome {
		where = state.Only(app.Home.Index)
	}
	if d.Homeless() && heeds(app) {
		if p := locate(s, app); p.strict || s.Patient(app) && p.fault == "" {
			where = p.own()
		}
	}
	return where.Without(s.Named(app.Wishes.Blacklist)).Without(refusers(s, d))
}
