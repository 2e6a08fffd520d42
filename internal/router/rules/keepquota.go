package rules

import (
	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/resources"
	"github.com/heddle-io/heddle/internal/router/backlog"
	"github.com/heddle-io/heddle/internal/router/facts"
	"github.com/heddle-io/heddle/internal/router/shares"
	"github.com/heddle-io/heddle/internal/router/state"
)

// ReserveQuota is ReserveRoom for work that a quota holds back.
func ReserveQuota(s *state.State, b *backlog.Backlog, label string) facts.Fact {
	if !s.Shares.Limited {
		return nil
	}
	var reserved *facts.QuotaReserved
	rounding := s.MostRounding()
	d := b.First(backlog.Search{
		Label: label, Among: s.Standings.All, Oldest: true,
		Admit: func(scope backlog.Scope, need *backlog.Need, among state.Set) state.Set {
			if need.Due > s.Now || scope.Account != nil && !mightLack(s, scope.Entry, need, rounding) {
				return state.Set{}
			}
			return mightUse(s, scope, need, among)
		},
		Accept: func(d *state.Demand, _ state.Set) bool {
			if d.Promised().Quota == nil {
				reserved = quotaFor(s, d, nil)
			}
			return reserved != nil
		},
	})
	if d == nil {
		return nil
	}
	entry := s.Shares.Entry(s.Config.Policies[reserved.Entry])
	// As with room, it waits while others under the same quota use less.
	first := b.First(backlog.Search{
		Label: label, Among: s.Standings.All,
		Admit: func(scope backlog.Scope, need *backlog.Need, among state.Set) state.Set {
			if scope.Account != nil && !scope.Entry.Under(entry) {
				return state.Set{}
			}
			return mightUse(s, scope, need, among)
		},
		Accept: func(other *state.Demand, among state.Set) bool {
			return on(s, other, label, among).Reason == events.ReasonQuota
		},
	})
	if first != nil && b.UsesLess(label, first, d) {
		return nil
	}
	return reserved
}

// mightLack reports whether a quota that is in use, and kept for nobody, may be too small for some work with a need.
func mightLack(s *state.State, e *shares.Entry, need *backlog.Need, rounding resources.Vector) bool {
	var few [8]int64
	most := resources.Vector(append(few[:0], need.MostSize...)).AddTimes(rounding, 1)
	for ; e != nil && e.Limited; e = e.Parent {
		if e.Quota != nil && s.Quotas[e] == nil && !e.Used.IsZero() && e.Allows(most) < int64(need.MostCount) {
			return true
		}
	}
	return false
}

// quotaFor returns the reservation of the quota that a demand lacks, if that is vacant or its own, or nil.
func quotaFor(s *state.State, d *state.Demand, own *state.Reservation) *facts.QuotaReserved {
	v := Evaluate(s, d)
	if v.Reason != events.ReasonQuota || v.Final {
		return nil
	}
	entry, size := v.lackingEntry()
	if entry == nil || s.Quotas[entry] != nil && s.Quotas[entry] != own || !v.couldStart() {
		return nil
	}
	at := whenWithin(s, entry, size.Vector, v.Count)
	if at == state.Never {
		return nil
	}
	return &facts.QuotaReserved{Demand: d.Name(), Entry: entry.Policy.Entry, Promise: facts.Promise{At: at, Strict: StrictAt(d) <= s.Now}}
}

// couldStart reports whether some subcluster has room for the work, or will once Heddle's work has ended.
func (v *Verdict) couldStart() bool {
	return !v.Wanting.Without(v.full()).Empty() || v.earliestOn(v.Wanting, 0) != nil
}

// reviseQuota leaves a quota reserved while its work goes on to wait for room.
func reviseQuota(s *state.State, r *state.Reservation) facts.Fact {
	d := r.For
	lifted := &facts.QuotaReserved{Demand: d.Name()}
	v := Evaluate(s, d)
	if !s.Overdue(d) || !AwaitsRoom(v.Reason) || !v.couldStart() {
		return lifted
	}
	if v.Reason != events.ReasonQuota {
		return nil
	}
	switch again := quotaFor(s, d, r); {
	case again == nil:
		return lifted
	case r.At <= s.Now || again.At < r.At || again.Strict != r.Strict || again.Entry != r.Entry.Policy.Entry:
		return again
	}
	return nil
}
