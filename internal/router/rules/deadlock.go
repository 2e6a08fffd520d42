package rules

import (
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/resources"
	"github.com/heddle-io/heddle/internal/router/backlog"
	"github.com/heddle-io/heddle/internal/router/room"
	"github.com/heddle-io/heddle/internal/router/shares"
	"github.com/heddle-io/heddle/internal/router/state"
)

// DeadlockAfter is how long an ask waits in a deadlock before anything is preempted for it.
const DeadlockAfter = 5 * time.Minute

// contenders is the applications that can make way for each other: one tenant's, under one label.
type contenders struct {
	tenant *state.Tenant
	label  string
}

func contendersOf(d *state.Demand) contenders {
	return contenders{d.App.Account.Tenant, d.App.Run.Label}
}

// Deadlocks yields, among each tenant's applications that hold only their first containers, the oldest ask that
// preempting younger ones would place, with those victims. It yields none where an ask at least as old will get
// room when other work ends.
func Deadlocks(s *state.State, b *backlog.Backlog, budget *Budget) iter.Seq2[*state.Demand, *Preemption] {
	return func(yield func(*state.Demand, *Preemption) bool) {
		advancing := map[contenders]bool{}
		for _, d := range stuckAsks(s, b) {
			if d.Waiter == nil || *budget <= 0 || advancing[contendersOf(d)] {
				continue
			}
			v := Evaluate(s, d)
			if !AwaitsRoom(v.Reason) || v.willGetRoom(budget) && v.willGetQuota() {
				advancing[contendersOf(d)] = true
				continue
			}
			p := preemptBy(s, d, right{reason: events.ReasonDeadlock, want: d.Gap()}, budget)
			if p == nil {
				continue
			}
			advancing[contendersOf(d)] = true
			if len(p.Claim.Victims) > 0 && !yield(d, p) {
				return
			}
		}
	}
}

// stuckAsks lists, oldest first, asks that have waited long while their applications hold only their first
// containers. Of contenders' asks of one size it lists the oldest, since what cannot help that helps none of them.
func stuckAsks(s *state.State, b *backlog.Backlog) []*state.Demand {
	const most = 10_000
	type kind struct {
		contenders
		size string
	}
	oldest, seen := map[kind]*state.Demand{}, 0
	for d := range b.Asks {
		seen++
		if s.Now-d.Waiter.Since < DeadlockAfter || seen > most {
			break
		}
		if d.Size == nil {
			continue
		}
		k := kind{contendersOf(d), d.Size.Key}
		if (oldest[k] == nil || d.Compare(oldest[k]) < 0) && d.App.Stuck() && AwaitsRoom(Evaluate(s, d).Reason) {
			oldest[k] = d
		}
	}
	return slices.SortedFunc(maps.Values(oldest), (*state.Demand).Compare)
}

// willEnd reports whether an application can be counted on to end by itself. One without a limit that has run for
// a day is taken for a service.
func willEnd(s *state.State, app *state.App) bool {
	return app.Phase == state.Stopping || !app.Stuck() && (app.Run.Limit > 0 || s.Now-app.Run.Started < state.Day)
}

func (v *Verdict) willGetRoom(budget *Budget) bool {
	s := v.State
	for i := range v.Wanting.All() {
		pool := s.Subclusters[i].Pool(v.Label)
		if pool == nil || !v.full().Has(i) ||
			pool.Summed > 0 && slices.ContainsFunc(pool.Parts, func(p *state.Part) bool { return willEnd(s, p.Demand.App) }) {
			return true
		}
		size := v.SizeOn(pool.Subcluster).Vector
		*budget -= Budget(pool.Known + len(pool.Parts))
		for node := range pool.Nodes {
			free := slices.Clone(node.Room.Free())
			for _, spot := range node.Spots {
				if spot.Part == nil || willEnd(s, spot.Part.Demand.App) {
					free = room.Add(free, spot.Size.Vector, int64(spot.Count))
				}
			}
			if node.Tracked() && size.Fits(free) {
				return true
			}
		}
	}
	return false
}

func (v *Verdict) willGetQuota() bool {
	for e := v.Demand.App.Account.Entry; e != nil && e.Limited; e = e.Parent {
		var stays resources.Vector
		for _, account := range v.State.Accounts {
			for app := range account.Running {
				if e.Quota != nil && account.Entry.Under(e) && !willEnd(v.State, app) {
					stays = usage(stays, app)
				}
			}
		}
		if shares.Within(e.Quota, stays, v.Size.Vector) == 0 {
			return false
		}
	}
	return true
}
