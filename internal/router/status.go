package router

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/heddle-io/heddle/internal/config"
	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/resources"
	"github.com/heddle-io/heddle/internal/router/room"
	"github.com/heddle-io/heddle/internal/router/rules"
	"github.com/heddle-io/heddle/internal/router/shares"
	"github.com/heddle-io/heddle/internal/router/state"
)

// maxStatusSets bounds the sets of a status.
const maxStatusSets = 100

// Status returns the view of the federation.
func (r *Router) Status() events.Status {
	s := r.state
	status := events.Status{
		LogSeq: s.Seq, ConfigVersion: s.ConfigVersion(), StaleView: s.Stale, Restoring: s.Restoring, Placed: s.Apps.Len() - s.Held, Held: s.Held, Waiting: r.backlog.Len(),
	}
	waiting := rules.WaitingOn(s, r.backlog)
	for i, sub := range s.Subclusters {
		status.Subclusters = append(status.Subclusters, r.subclusterStatus(sub, waiting[i]))
	}
	queues := r.queues("")
	status.QueueCount = len(queues)
	for _, q := range queues {
		status.OldestWaitSeconds = max(status.OldestWaitSeconds, q.oldestWait)
	}
	status.Queues, status.Sets = r.busiest(queues), r.sets("")
	status.Entries = r.entries(slices.Collect(maps.Values(s.Config.Policies)))
	return status
}

// Tenant returns one tenant's own queues and sets, and the entries above those queues.
func (r *Router) Tenant(name string) events.TenantStatus {
	queues := r.queues(name)
	above := map[*config.Policy]bool{}
	for _, q := range queues {
		for policy := q.entry.Policy; policy != nil; policy = policy.Parent {
			above[policy] = true
		}
	}
	return events.TenantStatus{Queues: r.busiest(queues), Entries: r.entries(slices.Collect(maps.Keys(above))), Sets: r.sets(name)}
}

// queue sums up the accounts of one queue.
type queue struct {
	name            string
	entry           *shares.Entry
	apps            int
	placed, waiting int
	oldestWait      int64
	accounts        []*state.Account
}

// queues returns the queues that have work: of one tenant, or with "" of all.
func (r *Router) queues(tenant string) (queues []*queue) {
	s := r.state
	byName := map[string]*queue{}
	for key, account := range s.Accounts {
		if tenant != "" && key.Tenant != tenant {
			continue
		}
		q := byName[key.Queue]
		if q == nil {
			q = &queue{name: key.Queue, entry: account.Entry}
			byName[key.Queue], queues = q, append(queues, q)
		}
		q.apps, q.placed, q.accounts = q.apps+account.Apps, q.placed+account.Apps-account.Held, append(q.accounts, account)
		if line := r.backlog.Line(account); line != nil {
			q.waiting, q.oldestWait = q.waiting+line.Len(), max(q.oldestWait, int64((s.Now-line.Oldest())/time.Second))
		}
	}
	return queues
}

func (r *Router) busiest(queues []*queue) (listed []events.QueueStatus) {
	catalog := r.state.Catalog
	slices.SortFunc(queues, func(a, b *queue) int { return cmp.Or(b.waiting-a.waiting, b.apps-a.apps, cmp.Compare(a.name, b.name)) })
	for _, q := range queues[:min(len(queues), events.MaxStatusQueues)] {
		var used, wanted resources.Vector
		for _, account := range q.accounts {
			used = room.Add(used, account.Used(), 1)
			if line := r.backlog.Line(account); line != nil {
				wanted = room.Add(wanted, line.Wanted, 1)
			}
		}
		policy := q.entry.Policy
		status := events.QueueStatus{
			Queue: q.name, Entry: policy.Entry, Route: string(policy.Route), Placed: q.placed, Waiting: q.waiting,
			OldestWaitSeconds: q.oldestWait, Used: catalog.Resource(used), Wanted: catalog.Resource(wanted),
		}
		for e := q.entry; e != nil && status.Quota == nil; e = e.Parent {
			if e.Quota != nil {
				status.Quota, status.QuotaUsed = e.Policy.Quota, catalog.Resource(r.state.Unclaimed(e))
			}
		}
		listed = append(listed, status)
	}
	return listed
}

// entries lists those of some entries that have a guarantee, a quota or work, by name.
func (r *Router) entries(policies []*config.Policy) (listed []events.EntryStatus) {
	s := r.state
	policies = slices.DeleteFunc(policies, func(p *config.Policy) bool {
		return len(p.Guarantee)+len(p.Quota) == 0 && (len(s.Config.Policies) == 1 || s.Shares.Entry(p).Used.IsZero())
	})
	slices.SortFunc(policies, func(a, b *config.Policy) int { return cmp.Compare(a.Entry, b.Entry) })
	for _, policy := range policies[:min(len(policies), events.MaxStatusQueues)] {
		e := s.Shares.Entry(policy)
		used := s.Unclaimed(e)
		status := events.EntryStatus{Entry: policy.Entry, Guarantee: policy.Guarantee, Quota: policy.Quota, Used: s.Catalog.Resource(used)}
		if policy.Parent != nil {
			status.Parent = policy.Parent.Entry
		}
		if borrowed := e.Borrowed(used); e.Guarantee != nil && !borrowed.IsZero() {
			status.Borrowed = s.Catalog.Resource(borrowed)
		}
		listed = append(listed, status)
	}
	return listed
}

// sets lists the largest sets that have live work: of one tenant, or with "" of all.
func (r *Router) sets(tenant string) (listed []events.SetStatus) {
	var sets []*state.AppSet
	for key, set := range r.state.Sets {
		if set.Members.Len() > 0 && (tenant == "" || key.Tenant == tenant) {
			sets = append(sets, set)
		}
	}
	slices.SortFunc(sets, func(a, b *state.AppSet) int {
		return cmp.Or(b.Len()-a.Len(), cmp.Compare(a.Counts.Tenant, b.Counts.Tenant), cmp.Compare(a.Counts.Set, b.Counts.Set))
	})
	for _, set := range sets[:min(len(sets), maxStatusSets)] {
		listed = append(listed, set.Status())
	}
	return listed
}

func (r *Router) subclusterStatus(sub *state.Subcluster, waiting int) events.SubclusterStatus {
	s := r.state
	status := events.SubclusterStatus{
		Subcluster: sub.Name, State: sub.State, Silent: sub.Silent, Feedback: sub.Feedback, Apps: sub.Residents.Len(), Waiting: waiting,
	}
	if sub.Mark.State != "" {
		status.MarkedBy, status.MarkReason, status.Until = sub.Mark.Operator, sub.Mark.Reason, sub.Mark.Until
	}
	var capacity resources.Vector
	free, reserved := make(resources.Vector, s.Catalog.Len()), make(resources.Vector, s.Catalog.Len())
	for _, pool := range sub.Pools {
		status.Nodes, status.NodesStandby = status.Nodes+pool.Running, status.NodesStandby+pool.Standby
		status.NodesDown += pool.Known - pool.Running - pool.Standby
		capacity = room.Add(capacity, pool.Capacity, 1)
		for i := range free {
			free[i], reserved[i] = free[i]+pool.Room.Free(i), reserved[i]+pool.Reserved(i)
		}
		if pool.Reservation != nil {
			app := pool.Reservation.For.App
			status.KeptFor = append(status.KeptFor, app.Tenant()+"/"+app.Name)
		}
	}
	for tenant, bar := range sub.Bars {
		if bar.Until > s.Now {
			status.BarredFor = append(status.BarredFor, tenant)
		}
	}
	slices.Sort(status.KeptFor)
	slices.Sort(status.BarredFor)
	status.Capacity, status.Free, status.Reserved = s.Catalog.Resource(capacity), s.Catalog.Resource(free), s.Catalog.Resource(reserved)
	return status
}
