package rules

import (
	"cmp"
	"slices"
	"time"

	"github.com/heddle-io/heddle/internal/config"
	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/resources"
	"github.com/heddle-io/heddle/internal/router/shares"
	"github.com/heddle-io/heddle/internal/router/state"
)

// This file is who may be preempted.

// began returns when an attempt began to run, or was placed if it has yet to.
func began(app *state.App) time.Duration { return max(app.Run.Started, app.Run.Granted) }

// mayStop reports whether the claimant's right reaches an application at all.
func (h *hunt) mayStop(app *state.App) bool {
	claimant := h.Demand.App
	if app == claimant || app.Phase == state.Stopping || h.State.Now < state.Later(began(app), app.Policy().MinRuntime) {
		return false
	}
	switch h.reason {
	case events.ReasonPriority:
		return app.Account.Entry == h.entry && app.Priority < claimant.Priority
	case events.ReasonDeadlock:
		// One that may preempt the claimant would only take the room back.
		outranks := app.Account.Entry == claimant.Account.Entry && app.Policy().Preempt == config.PreemptPriority && app.Priority > claimant.Priority
		return app.Account.Tenant == claimant.Account.Tenant && app.Seq > claimant.Seq && app.Stuck() && !outranks
	}
	return !app.Account.Entry.Under(h.entry)
}

func (h *hunt) reaches(account *state.Account) bool {
	switch h.reason {
	case events.ReasonPriority:
		return account.Entry == h.entry
	case events.ReasonDeadlock:
		return account.Tenant == h.Demand.App.Account.Tenant
	}
	for e := account.Entry; !h.entry.Under(e); e = e.Parent {
		if e.Guarantee != nil && e.Borrowed(e.Used).IsZero() && !h.usesUnguaranteed(e, e.Used) {
			return false
		}
	}
	return !account.Entry.Under(h.entry)
}

// usesUnguaranteed reports whether some use includes a type that the claimant is guaranteed and an entry is not.
func (h *hunt) usesUnguaranteed(e *shares.Entry, used resources.Vector) bool {
	for i, least := range h.entry.Guarantee {
		if least != shares.Unlimited && used.At(i) > 0 && (i >= len(e.Guarantee) || e.Guarantee[i] == shares.Unlimited) {
			return true
		}
	}
	return false
}

func stoppable(sub *state.Subcluster) bool { return sub.Feedback && sub.Usable() }

// victimOf returns what must be stopped to free a spot, if that may be. An ask's containers go one by one, and
// only once they have been granted.
func (h *hunt) victimOf(spot *state.Spot) (Victim, bool) {
	if spot.Part == nil || spot.Leaving() {
		return Victim{}, false
	}
	app := spot.Part.Demand.App
	switch {
	case !h.mayStop(app):
		return Victim{}, false
	case spot.Part.Demand.ID != 0 && spot.Container != nil:
		return Victim{app, spot.Container}, stoppable(spot.Part.Subcluster())
	}
	return Victim{App: app}, stoppable(app.Home) && !slices.ContainsFunc(app.Past().Away, func(sub *state.Subcluster) bool { return !stoppable(sub) })
}

// spots yields the room that a victim has on nodes.
func (v Victim) spots(yield func(*state.Spot) bool) {
	if v.Container == nil {
		v.App.Spots(yield)
	} else {
		v.Container.Spots(yield)
	}
}

// spares reports whether guarantees protect a victim: it would push an entry below its own, or uses none of what
// that entry has borrowed. Of a type that its guarantee does not name, an entry has borrowed all that it uses.
func (h *hunt) spares(v Victim, charge resources.Vector) bool {
	for e := v.App.Account.Entry; !cmp.Or(h.entry, h.Demand.App.Account.Entry).Under(e); e = e.Parent {
		if e.Guarantee == nil {
			continue
		}
		staying, borrowed := h.staying(e), false
		for i, least := range e.Guarantee {
			if least != shares.Unlimited && charge.At(i) > 0 {
				if staying.At(i)-charge[i] < least {
					return true
				}
				borrowed = true
			}
		}
		if h.reason == events.ReasonGuarantee && !borrowed && !h.usesUnguaranteed(e, charge) {
			return true
		}
	}
	return false
}
