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

// keepRoom checks the room that is being kept, then keeps more for overdue work, in fair order. Each pool
// keeps room for one waiter at a time.
func (r *Router) keepRoom() {
	s := r.state
	if s.Waiting.Len == 0 {
		return
	}
	var keeping []*state.Pool
	var vacant state.Set // the usable subclusters with a pool that keeps nothing
	for _, sub := range s.Subclusters {
		for _, pool := range sub.Pools {
			if pool.Keep != nil {
				keeping = append(keeping, pool)
			} else if sub.Usable {
				vacant.Add(sub.Index)
			}
		}
	}
	slices.SortFunc(keeping, func(a, b *state.Pool) int {
		return cmp.Or(cmp.Compare(a.Subcluster.Index, b.Subcluster.Index), cmp.Compare(a.Label, b.Label))
	})
	for _, pool := range keeping {
		if !r.full() {
			r.checkKeep(pool)
		}
	}
	if vacant.Empty() || !r.anyOverdue() {
		return
	}
	for q := range s.FairQueues() {
		if overdueAt(q.Oldest) > s.Now {
			continue
		}
		r.classes = q.Classes(r.classes[:0])
		for _, class := range r.classes {
			if vacant.Empty() || r.full() {
				return
			}
			if w := class.First(); w.Kept == nil && overdueAt(w) <= s.Now {
				r.survey.JudgeWithin(w.Demand, vacant)
				if pool := r.keepFor(w.Demand); pool != nil && len(pool.Subcluster.Pools) == 1 {
					vacant.Remove(pool.Subcluster.Index)
				}
			}
		}
	}
}

func (r *Router) anyOverdue() bool {
	for q := range r.state.Waiting.Queues() {
		if overdueAt(q.Oldest) <= r.state.Now {
			return true
		}
	}
	return false
}

// keepFor keeps room for the demand last judged, if it lacks only that and some pool can, and returns that pool.
func (r *Router) keepFor(d *state.Demand) *state.Pool {
	v := r.survey
	if v.Reason != events.ReasonNoCapacity {
		return nil
	}
	pool := v.WhereToKeep()
	if pool != nil {
		r.noteDemand(state.NoteKept, d, pool.Subcluster.Name, int64(v.Short(pool)))
	}
	return pool
}

// checkKeep lets go of room that could not be used, and keeps it in any further resource that has run short.
func (r *Router) checkKeep(pool *state.Pool) {
	v, w := r.survey, pool.Keep.For
	var own state.Set
	own.Add(pool.Subcluster.Index)
	if v.JudgeWithin(w.Demand, own); v.Placeable() {
		return
	}
	if v.Reason != events.ReasonNoCapacity || !v.Full.Has(pool.Subcluster.Index) || !v.RunningCouldHold(pool) || overdueAt(w) > r.state.Now {
		r.noteDemand(state.NoteKept, w.Demand, pool.Subcluster.Name, 0)
	} else if pool.Keep.Short == v.Size.Uses {
		return
	} else if short := pool.Keep.Short | v.Short(pool); short != pool.Keep.Short {
		r.noteDemand(state.NoteKept, w.Demand, pool.Subcluster.Name, int64(short))
	}
}
