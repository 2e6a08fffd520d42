package router

import (
	"cmp"
	"slices"
	"time"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/resources"
	"github.com/heddle-io/heddle/internal/router/room"
	"github.com/heddle-io/heddle/internal/router/state"
)

// shown words a sum, in which an overdrawn resource counts as zero.
func shown(catalog *resources.Catalog, v resources.Vector) resources.Resource {
	v = slices.Clone(v)
	for i := range v {
		v[i] = max(v[i], 0)
	}
	return catalog.Resource(v)
}

// Status returns the view of the federation.
func (r *Router) Status() events.Status {
	s := r.state
	status := events.Status{
		LogSeq: s.Seq, ConfigVersion: s.ConfigVersion(), StaleView: s.Stale, Placed: s.Apps.Len() - s.Held, Held: s.Held,
		QueueCount: len(s.Queues),
	}
	waiting := s.WaitingOn(r.judge)
	for i, sub := range s.Subclusters {
		status.Subclusters = append(status.Subclusters, r.subclusterStatus(sub, waiting[i]))
	}
	for _, q := range busiest(s.Queues) {
		status.Queues = append(status.Queues, r.queueStatus(q))
	}
	return status
}

// busiest returns the queues that the status lists, in order, without sorting the rest.
func busiest(queues map[string]*state.Queue) (top []*state.Queue) {
	order := func(a, b *state.Queue) int {
		if order := cmp.Or(b.Waiters-a.Waiters, b.Apps-a.Apps); order != 0 {
			return order
		}
		return cmp.Compare(a.Name, b.Name)
	}
	for _, q := range queues {
		if len(top) == events.MaxStatusQueues {
			if order(q, top[len(top)-1]) > 0 {
				continue
			}
			top = top[:len(top)-1]
		}
		at, _ := slices.BinarySearchFunc(top, q, order)
		top = slices.Insert(top, at, q)
	}
	return top
}

func (r *Router) subclusterStatus(sub *state.Subcluster, waiting int) events.SubclusterStatus {
	status := events.SubclusterStatus{
		Subcluster: sub.Name, State: sub.State, Silent: sub.Silent, Feedback: sub.Feedback, Apps: sub.Residents.Len(), Waiting: waiting,
	}
	if sub.Mark.State != "" {
		status.MarkedBy, status.MarkReason, status.Until = sub.Mark.Operator, sub.Mark.Reason, sub.Mark.Until
	} else if sub.Refusals.Blacklisted {
		status.MarkReason, status.Until = string(events.ReasonRefusals), r.state.LastTick.Add(sub.Refusals.Until-r.state.Now)
	}
	var capacity, free, reserved resources.Vector
	for _, pool := range sub.Pools {
		status.Nodes += pool.Running
		status.NodesDown += pool.Known - pool.Running
		capacity, free, reserved = room.Add(capacity, pool.Capacity, 1), room.Add(free, pool.Room.Free(), 1), pool.Reserved(reserved)
		if pool.Keep != nil {
			app := pool.Keep.For.Demand.App
			status.KeptFor = append(status.KeptFor, app.Tenant.Name+"/"+app.Name)
		}
	}
	slices.Sort(status.KeptFor)
	catalog := r.state.Catalog
	status.Capacity, status.Free, status.Reserved = shown(catalog, capacity), shown(catalog, free), shown(catalog, reserved)
	return status
}

func (r *Router) queueStatus(q *state.Queue) events.QueueStatus {
	policy, catalog := q.Account.Policy, r.state.Catalog
	status := events.QueueStatus{
		Queue: q.Name, Entry: policy.Entry, Route: string(policy.Route), Placed: q.Apps - q.Held, Waiting: q.Waiters,
		Used: shown(catalog, q.Used), Wanted: shown(catalog, q.Wanted),
	}
	if q.Oldest != nil {
		status.OldestWaitSeconds = int64(r.waited(q.Oldest.Demand) / time.Second)
	}
	if q.Account.Quota != nil {
		status.Quota, status.QuotaUsed = policy.Quota, shown(catalog, q.Account.Used)
	}
	return status
}

// Pages are bounded both in what they return and in what they look through, so no query stalls decisions.
const (
	pageApps  = 500
	pageScan  = 100_000
	pageBytes = 512 << 10
)

// Apps returns a page of the applications that a query selects.
func (r *Router) Apps(query events.AppsQuery) events.AppsPage {
	s := r.state
	var page events.AppsPage
	if query.Tenant != "" && query.App != "" {
		if app := s.App(query.Tenant, query.App); app != nil && selects(&query, app) {
			page.Apps = append(page.Apps, r.appStatus(app))
		} else if closed, ok := s.ClosedApp(query.Tenant, query.App); ok && app == nil && cmp.Or(query.State, closed.State()) == closed.State() {
			page.Apps = append(page.Apps, events.AppStatus{
				Tenant: query.Tenant, App: query.App, State: closed.State(), Reason: closed.Reason(), SubmitSeq: closed.Seq, DecidedSeq: closed.DecidedSeq,
			})
		}
		return page
	}
	apps, limit, scanned := &s.Apps, pageApps, 0
	if sub := s.Subcluster(query.Subcluster); sub != nil {
		apps = &sub.Residents
	}
	if query.Limit > 0 {
		limit = min(limit, query.Limit)
	}
	last := query.After
	apps.Ascend(query.After+1, func(seq uint64, app *state.App) bool {
		if len(page.Apps) == limit || scanned == pageScan {
			page.Next = last
			return false
		}
		if scanned, last = scanned+1, seq; selects(&query, app) {
			page.Apps = append(page.Apps, r.appStatus(app))
		}
		return true
	})
	return page
}

func appState(app *state.App) events.AppState {
	if app.Home == nil {
		return events.StateHeld
	}
	return events.StatePlaced
}

func selects(query *events.AppsQuery, app *state.App) bool {
	matches := func(want, have string) bool { return want == "" || want == have }
	return matches(query.Tenant, app.Tenant.Name) && matches(query.App, app.Name) && matches(query.Queue, app.Queue.Name) &&
		matches(string(query.State), string(appState(app))) &&
		(query.Subcluster == "" || slices.ContainsFunc(whereabouts(app), func(sub *state.Subcluster) bool { return sub.Name == query.Subcluster }))
}

func (r *Router) appStatus(app *state.App) events.AppStatus {
	first := &app.First
	status := events.AppStatus{
		Tenant: app.Tenant.Name, App: app.Name, State: appState(app), Queue: app.Queue.Name, Attempt: app.Attempt,
		Priority: app.Priority, Resource: first.Details().Written, SubmitSeq: app.Seq, DecidedSeq: app.DecidedSeq,
	}
	if first.Size != nil {
		status.Resource = first.Size.Resource
	}
	if app.Home != nil {
		status.Subcluster = app.Home.Name
	} else if first.Waiter != nil {
		status.Reason, status.WaitSeconds = first.Waiter.Reason(), int64(r.waited(first)/time.Second)
	}
	for d := range app.Demands() {
		status.Wanted += int64(d.Count)
		status.Running += d.Running()
	}
	return status
}

// Desired returns a page of what a subcluster has been asked for and not told to stop. Its asks have a
// PayloadSeq in place of their payload.
func (r *Router) Desired(subcluster string, query events.DesiredQuery) events.DesiredPage {
	page := events.DesiredPage{LogSeq: r.state.Seq}
	sub := r.state.Subcluster(subcluster)
	if sub == nil {
		return page
	}
	r.bytes = 0
	sub.Residents.Ascend(query.After, func(seq uint64, app *state.App) bool {
		from := int64(0)
		if seq == query.After {
			from = query.AfterID
		}
		desired := events.DesiredApp{ContainersRequested: request(app, sub), Home: app.Home == sub}
		r.bytes += 400 + escaped*(len(app.Name)+len(app.Queue.Name)+len(app.Label()))
		for d := range app.DemandsFrom(from) {
			part := d.Part(sub)
			if part == nil {
				continue
			}
			_, size := placesThatFit(part.Places, d.Size, d.Details().Process)
			size += entryBytes(d.Size, d.Details().Process) + int(d.Payload.Bytes)
			if len(page.Apps)+len(desired.Asks) > 0 && r.bytes+size > pageBytes {
				page.Next, page.NextID = seq, d.ID
				break
			}
			desired.Asks = r.appendAsks(desired.Asks, d, d.Size, part.Places, state.Place{Name: events.Any, Count: part.Total, Strict: part.Strict}, true)
			desired.Progress = append(desired.Progress, events.DemandProgress{ID: d.ID, Granted: part.Granted, Running: part.Running})
		}
		if len(desired.Asks) > 0 {
			page.Apps = append(page.Apps, desired)
		}
		return page.Next == 0
	})
	return page
}
