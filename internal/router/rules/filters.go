package rules

import (
	"slices"
	"time"

	"github.com/heddle-io/heddle/internal/config"
	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/router/state"
	"github.com/heddle-io/heddle/internal/textfile"
)

// filter is one reason for passing subclusters over. To add one, list it in filters.
type filter struct {
	reason events.Reason // as `excluded` gives it; one without is not listed
	// bars returns subclusters that the work may not use. Only those in among matter.
	bars func(w Work, among state.Set) state.Set
	// words follow the subcluster's name in a message.
	words func(w Work, sub *state.Subcluster) string
	// lasting is true if waiting will not lift it, and room if it applies only where the work finds no room.
	lasting, room bool
	// soft is true if it only narrows the choice of a home, and gives way when it would leave none.
	soft bool
}

// maxFilters bounds filters, so that a Verdict needs no memory of its own.
const maxFilters = 20

// filters is in the order of precedence: a subcluster is passed over for the first that bars it. Those about
// room come after the rest, and the soft ones last.
var filters = []filter{
	{lasting: true, bars: func(w Work, _ state.Set) state.Set { return w.State.Standings.Removed }},
	{
		reason: events.ReasonBlacklisted, words: say("is blacklisted"),
		bars: func(w Work, _ state.Set) state.Set { return w.State.Standings.Blacklisted },
	},
	{
		reason: events.ReasonDraining, words: say("is draining"),
		bars: func(w Work, _ state.Set) state.Set {
			draining := w.State.Standings.Draining
			if home := w.Demand.App.Home; home != nil && home.Live && !w.homing {
				draining.Remove(home.Index) // it still serves the applications that it has
			}
			return draining
		},
	},
	{
		reason: events.ReasonInactive, words: say("is not sending heartbeats"),
		bars: func(w Work, _ state.Set) state.Set { return w.State.Standings.Inactive },
	},
	{
		reason: events.ReasonStalled, words: say("has stalled: it reports nothing of the work that it was sent"),
		bars: func(w Work, _ state.Set) state.Set { return w.State.Standings.Stalled },
	},
	{
		reason: events.ReasonBoundary, lasting: true, words: say("is outside the tenant's boundary"),
		bars: func(w Work, among state.Set) state.Set { return among.Without(w.Demand.App.Account.Boundary) },
	},
	{
		reason: events.ReasonAppBlacklist, lasting: true, words: say("is in the application's blacklist"),
		bars: func(w Work, _ state.Set) state.Set { return w.State.Named(w.Demand.App.Wishes.Blacklist) },
	},
	{
		reason: events.ReasonRefused, lasting: true, words: refusedWords,
		bars: func(w Work, _ state.Set) state.Set { return refusers(w.State, w.Demand) },
	},
	{
		reason: events.ReasonRefused, words: say("has refused several of the tenant's applications in a row"),
		bars: func(w Work, _ state.Set) state.Set { return w.State.Barred(w.Demand.App.Tenant()) },
	},
	{
		reason: events.ReasonZeroWeight, lasting: true, words: say("has no weight in this queue"),
		bars: func(w Work, among state.Set) (none state.Set) {
			if w.weights == nil {
				return none
			}
			return among.Without(w.weights.Positive)
		},
	},
	{
		reason: events.ReasonOverflow,
		bars: func(w Work, _ state.Set) state.Set {
			return overflowing(w.State, w.Demand.App.Policy(), w.State.Age(w.Demand))
		},
		words: func(w Work, sub *state.Subcluster) string {
			return "takes only work that has waited " + textfile.FormatDuration(w.Demand.App.Policy().Overflow[sub.Name])
		},
	},
	{
		reason: events.ReasonInactive, words: say("has not been heard since an outage"),
		bars: func(w Work, _ state.Set) state.Set { return w.State.Standings.Unheard },
	},
	{
		reason: events.ReasonInactive, room: true, words: say("has no nodes"),
		bars: each(func(w Work, sub *state.Subcluster) bool { return w.Label == "" && len(sub.Pools) == 0 }),
	},
	{
		reason: events.ReasonLabel, room: true, lasting: true, words: labelWords,
		bars: each(func(w Work, sub *state.Subcluster) bool {
			pool := sub.Pool(w.Label)
			return len(sub.Pools) > 0 && pool == nil || w.Label != "" && pool == nil || pool != nil && pool.Shapes.Empty()
		}),
	},
	{
		reason: events.ReasonTooLarge, room: true, lasting: true, words: tooSmallWords,
		bars: each(func(w Work, sub *state.Subcluster) bool {
			pool := sub.Pool(w.Label)
			return pool != nil && w.holdsWhenEmpty(pool) < w.Count
		}),
	},
	{reason: events.ReasonFull, room: true, words: fullWords, bars: func(_ Work, among state.Set) state.Set { return among }},
	{
		reason: events.ReasonFailed, soft: true,
		bars: func(w Work, _ state.Set) state.Set { return w.State.Named([]string{w.Demand.App.Past().FailedOn}) },
	},
	{reason: events.ReasonScarce, soft: true, bars: scarce},
}

// fullFilter is the place in filters of the last that is not soft.
var fullFilter = slices.IndexFunc(filters, func(f filter) bool { return f.reason == events.ReasonFull })

// scarce returns the subclusters that no recent work has been too large for. Where nobody has said how to choose,
// work that fits elsewhere leaves those to work that has no choice.
func scarce(w Work, among state.Set) (none state.Set) {
	policy := w.Demand.App.Policy()
	if policy.Route != config.RouteLocality || policy.Weights != nil || !policy.Fit {
		return none
	}
	return among.Without(w.State.Standings.Outgrown)
}

func say(words string) func(Work, *state.Subcluster) string {
	return func(Work, *state.Subcluster) string { return words }
}

// each makes a filter of a test of one subcluster.
func each(bars func(Work, *state.Subcluster) bool) func(Work, state.Set) state.Set {
	return func(w Work, among state.Set) (barred state.Set) {
		for i := range among.All() {
			if bars(w, w.State.Subclusters[i]) {
				barred.Add(i)
			}
		}
		return barred
	}
}

// refusals lists what subclusters have said in refusing a demand, or its whole application.
func refusals(d *state.Demand) []state.Refusal {
	return slices.Concat(d.App.Past().Refused, d.Details().Refused)
}

// refusers returns the subclusters that refused a demand, or were told to stop its attempt.
func refusers(s *state.State, d *state.Demand) (set state.Set) {
	if d.App.Life == nil {
		return set
	}
	for _, refusal := range refusals(d) {
		set = set.Union(s.Named([]string{refusal.Subcluster}))
	}
	return set.Union(s.Named(d.App.Life.Stopped))
}

// overflowing returns the subclusters that work of some age has not yet waited long enough for.
func overflowing(s *state.State, policy *config.Policy, age time.Duration) (set state.Set) {
	if len(policy.Overflow) == 0 {
		return set
	}
	for name, wait := range policy.Overflow {
		if sub := s.Subcluster(name); sub != nil && s.Now < state.Later(age, wait) {
			set.Add(sub.Index)
		}
	}
	return set
}
