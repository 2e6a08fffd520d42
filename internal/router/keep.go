package router

import (
	"cmp"
	"slices"
	"time"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/router/state"
)

// overdueAt returns the service time from which smaller work may no longer overtake a waiter.
func overdueAt(w *state.Waiter) time.Duration {
	return state.Later(w.Since, w.Demand.App.Policy().OvertakeLimit)
}

// keeping is what is being kept for overdue work.
type keeping struct {
	pools  []*state.Pool
	vacant state.Set // the usable subclusters with a pool that keeps nothing
	// spare is how many more pools may keep room. Half of the subclusters stay open to all, so that work
	// for which room never comes cannot idle the federation.
	spare int
}

func (r *Router) keeping() (k keeping) {
	usable := 0
	for _, sub := range r.state.Subclusters {
		for _, pool := range sub.Pools {
			if pool.Keep != nil {
				k.pools = append(k.pools, pool)
			} else if sub.Usable {
				k.vacant.Add(sub.Index)
			}
		}
		if sub.Usable {
			usable++
		}
	}
	slices.SortFunc(k.pools, func(a, b *state.Pool) int {
		return cmp.Or(cmp.Compare(a.Subcluster.Index, b.Subcluster.Index), cmp.Compare(a.Label, b.Label))
	})
	k.spare = (usable+1)/2 - len(k.pools)
	return k
}

// keepRoom checks what is being kept, then keeps more for overdue work, in fair order. A pool or a quota is
// kept for one waiter at a time.
func (r *Router) keepRoom() {
	s := r.state
	if s.Waiting.Len == 0 {
		return
	}
	k := r.keeping()
	for _, pool := range k.pools {
		if !r.full() {
			r.checkKeptRoom(pool)
		}
	}
	overdue := false
	for q := range s.Waiting.Queues() {
		overdue = overdue || overdueAt(q.Oldest) <= s.Now
		if keep := q.Account.Keep; keep != nil && keep.For.Demand.App.Queue == q && !r.full() {
			r.checkKeptQuota(keep)
		}
	}
	if !overdue {
		return
	}
	for q := range s.FairQueues() {
		if overdueAt(q.Oldest) > s.Now || k.spare <= 0 && (!quotaVacant(q) || q.WithinQuota()) {
			continue
		}
		for _, w := range r.contenders(q) {
			if r.full() {
				return
			}
			if overdueAt(w) <= s.Now {
				r.keepFor(w, &k)
			}
		}
	}
}

func quotaVacant(q *state.Queue) bool { return q.Account.Quota != nil && q.Account.Keep == nil }

// contenders returns the waiters of a queue for which something might be kept: the oldest few, whom later
// work of a higher priority may hide, and the first of each class.
func (r *Router) contenders(q *state.Queue) []*state.Waiter {
	const oldest = 16
	r.waiters = r.waiters[:0]
	for w, n := q.Oldest, 0; w != nil && n < oldest; w, n = w.Newer, n+1 {
		if w != w.Class.First() {
			r.waiters = append(r.waiters, w)
		}
	}
	hidden := len(r.waiters)
	r.classes = q.Classes(r.classes[:0])
	for _, class := range r.classes {
		r.waiters = append(r.waiters, class.First())
	}
	r.waiters = append(r.waiters, r.waiters[:hidden]...)
	return r.waiters[hidden:]
}

// keepFor keeps quota or room for a waiter that lacks only those. One pool is enough for a whole class.
func (r *Router) keepFor(w *state.Waiter, k *keeping) {
	v, d := r.survey, w.Demand
	if quotaVacant(d.App.Queue) && d.Size != nil && !d.App.Queue.Account.Admits(d.Size, d.Together()) {
		if v.Judge(d); v.Reason == events.ReasonQuota && v.ShortOfQuota() != 0 {
			r.noteDemand(state.NoteQuotaKept, d, "", int64(v.ShortOfQuota()))
		}
		return
	}
	if k.spare <= 0 || slices.ContainsFunc(k.pools, func(p *state.Pool) bool { return p.Keep != nil && p.Keep.For.Class == w.Class }) {
		return
	}
	if v.JudgeWithin(d, k.vacant); v.Reason != events.ReasonNoCapacity {
		return
	}
	if pool := v.WhereToKeep(); pool != nil {
		r.noteDemand(state.NoteKept, d, pool.Subcluster.Name, int64(v.Short(pool)))
		if k.pools, k.spare = append(k.pools, pool), k.spare-1; len(pool.Subcluster.Pools) == 1 {
			k.vacant.Remove(pool.Subcluster.Index)
		}
	}
}

// checkKeptRoom lets go of room that could not be used, and keeps it in any further resource that has run short.
func (r *Router) checkKeptRoom(pool *state.Pool) {
	v, w := r.survey, pool.Keep.For
	var own state.Set
	own.Add(pool.Subcluster.Index)
	switch v.JudgeWithin(w.Demand, own); {
	case v.Placeable():
	case v.Reason != events.ReasonNoCapacity || !v.Full.Has(pool.Subcluster.Index) || !v.RunningCouldHold(pool) || overdueAt(w) > r.state.Now:
		r.noteDemand(state.NoteKept, w.Demand, pool.Subcluster.Name, 0)
	case pool.Keep.Short != v.Size.Uses:
		if short := pool.Keep.Short | v.Short(pool); short != pool.Keep.Short {
			r.noteDemand(state.NoteKept, w.Demand, pool.Subcluster.Name, int64(short))
		}
	}
}

// checkKeptQuota does the same for a quota. That stays kept while the work goes on to wait for room.
func (r *Router) checkKeptQuota(keep *state.Keep) {
	v, d := r.survey, keep.For.Demand
	switch v.Judge(d); {
	case v.Placeable():
	case !awaitsRoom(v.Reason):
		r.noteDemand(state.NoteQuotaKept, d, "", 0)
	case v.ShortOfQuota()&^keep.Short != 0:
		r.noteDemand(state.NoteQuotaKept, d, "", int64(keep.Short|v.ShortOfQuota()))
	}
}
