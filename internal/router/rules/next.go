package rules

import (
	"slices"

	"github.com/heddle-io/heddle/internal/config"
	"github.com/heddle-io/heddle/internal/router/backlog"
	"github.com/heddle-io/heddle/internal/router/room"
	"github.com/heddle-io/heddle/internal/router/state"
)

// Next returns the waiting work that is to be placed now, or nil. Work for which something is reserved goes
// first, and then the fair order decides.
func Next(s *state.State, b *backlog.Backlog) (next *state.Demand) {
	if d := nextReserved(s, b); d != nil {
		return d
	}
	firsts := map[string]*state.Demand{}
	for label, gained := range b.Gains {
		first := b.First(backlog.Search{
			Label: label, Among: gained,
			Admit: func(scope backlog.Scope, need *backlog.Need, among state.Set) state.Set {
				return mightTake(s, label, scope, need, among)
			},
			Accept: func(d *state.Demand, among state.Set) bool { return placeable(s, d, label, among) },
		})
		if first != nil {
			firsts[label] = first
		}
	}
	// Labels are shared separately. Where they contend for a quota, the first turn wins. But work whose turn has come
	// under one label waits if it would take room under another, where it is not first.
	nextJumps := false
	for _, d := range firsts {
		jumps := false
		if len(firsts) > 1 && len(s.LabelsOf(d)) > 1 {
			first := firsts[Evaluate(s, d).Label]
			jumps = first != nil && first != d
		}
		if next == nil || nextJumps && !jumps || nextJumps == jumps && b.Before(d, next) {
			next, nextJumps = d, jumps
		}
	}
	return next
}

func nextReserved(s *state.State, b *backlog.Backlog) *state.Demand {
	for _, r := range s.Reservations {
		labels := s.LabelsOf(r.For)
		for label, gained := range b.Gains {
			if slices.Contains(labels, label) && mayFit(s, r.For, label, gained) && placeable(s, r.For, label, gained) {
				return r.For
			}
		}
	}
	return nil
}

func mayFit(s *state.State, d *state.Demand, label string, among state.Set) bool {
	for i := range among.All() {
		if pool := s.Subclusters[i].Pool(label); pool != nil && pool.Room.HasTotal(d.Size.Vector, d.Together(), room.Reach{Standby: true}) {
			return true
		}
	}
	return !d.App.Policy().Fit
}

func placeable(s *state.State, d *state.Demand, label string, among state.Set) bool {
	v := on(s, d, label, among)
	return v.Placeable()
}

// mightUse narrows some subclusters by what all the work of a scope has in common, room and quota aside.
func mightUse(s *state.State, scope backlog.Scope, need *backlog.Need, among state.Set) state.Set {
	t := &s.Standings
	among = among.Intersect(need.Where).Without(t.Removed.Union(t.Blacklisted).Union(t.Inactive).Union(t.Stalled).Union(t.Unheard))
	if need.Expected > 0 { // there is no ask, which a draining home would serve
		among = among.Without(t.Draining)
	}
	a := scope.Account
	if a == nil {
		return among
	}
	policy := a.Entry.Policy
	if need.Expected > 0 && policy.Route != config.RouteUniformRandom && policy.Route != config.RouteHash {
		among = among.Intersect(a.Weights.Positive)
	}
	return among.Intersect(a.Boundary).Without(overflowing(s, policy, need.Age()))
}

// mightBeWithin reports whether the quotas of a scope have room for a need.
func mightBeWithin(scope backlog.Scope, need *backlog.Need) bool {
	for e := scope.Entry; e != nil && e.Limited; e = e.Parent {
		if e.Quota != nil && e.Allows(need.Total) == 0 {
			return false
		}
	}
	return true
}

// mightTake narrows some subclusters to those on which work with a need might be placed now.
func mightTake(s *state.State, label string, scope backlog.Scope, need *backlog.Need, among state.Set) state.Set {
	if !mightBeWithin(scope, need) {
		return state.Set{}
	}
	among = mightUse(s, scope, need, among)
	if need.Regardless {
		return among
	}
	for i := range among.All() {
		pool := s.Subclusters[i].Pool(label)
		if pool == nil {
			among.Remove(i)
			continue
		}
		reach, barred := room.Reach{Standby: true}, false
		if r := pool.Reservation; r != nil && (state.Later(s.Now, need.Expected) > r.At || r.Strict && state.Later(s.Now, need.Limit) > r.At) {
			reach.Late, barred = true, r.Short&room.Uses(need.Size) != 0
		}
		if barred || !pool.Room.HasTotal(need.Total, 1, reach) || !pool.Room.Fits(need.Size, int64(need.Count), reach) {
			among.Remove(i)
		}
	}
	return among
}

// StillAwaitRoom returns a quick test that Evaluate would find all work with a need placeable, or waiting only for
// room or quota, as it has been told. It may say no when that is so.
func StillAwaitRoom(s *state.State) func(*state.Account, string, *backlog.Need) bool {
	newcomer := &state.App{Wishes: state.NoWishes, Age: s.Now} // it may go nowhere that older work may not
	newcomer.First.App = newcomer
	return func(account *state.Account, label string, need *backlog.Need) bool {
		policy := account.Entry.Policy
		if need.Particular || policy.Route == config.RouteReject || policy.Hold == 0 || s.MaxContainer != nil && !need.MostSize.Fits(s.MaxContainer) {
			return false
		}
		newcomer.Account = account
		w := Work{State: s, Demand: &newcomer.First, Size: &room.Size{Vector: need.MostSize}, Count: int64(need.MostCount), Label: label, homing: true, weights: account.Weights}
		shunned := need.MostShunned
		for i := range w.eligible(s.Standings.All).All() {
			if pool := s.Subclusters[i].Pool(label); pool != nil && w.holdsWhenEmpty(pool) == w.Count {
				if shunned == 0 {
					return true
				}
				shunned--
			}
		}
		return false
	}
}

// WaitingOn counts, by subcluster index, the waiting work that more room there might help.
func WaitingOn(s *state.State, b *backlog.Backlog) []int {
	type kind struct {
		label string
		uses  uint64
		where state.Set
	}
	kinds := map[kind]int{}
	b.Leaves(func(account *state.Account, label string, waiters int, sum *backlog.Need) {
		scope, need := backlog.Scope{Entry: account.Entry, Account: account}, *sum
		need.Expected = need.Limit // 0 exactly when there is an ask
		if mightBeWithin(scope, &need) {
			kinds[kind{label, room.Uses(need.Size), mightUse(s, scope, &need, s.Standings.All)}] += waiters
		}
	})
	counts := make([]int, len(s.Subclusters))
	for k, waiters := range kinds {
		for i := range k.where.All() {
			if pool := s.Subclusters[i].Pool(k.label); pool != nil && k.uses&^room.Uses(pool.Capacity) == 0 {
				counts[i] += waiters
			}
		}
	}
	return counts
}
