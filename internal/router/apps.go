package router

import (
	"cmp"
	"slices"
	"time"

	"github.com/tidwall/btree"
	"github.com/tidwall/match"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/router/rules"
	"github.com/heddle-io/heddle/internal/router/state"
)

// pageApps bounds a page of applications.
const pageApps = 500

// listed is an application that is live or closed.
type listed struct {
	seq    uint64
	app    *state.App
	closed state.Closed
}

// selection gathers one page of the applications that a query selects, which come in no order.
type selection struct {
	query         events.AppsQuery
	limit         int
	page          []listed
	total         int
	before, after bool // some lie outside the page on that side
}

// Apps returns a page of the applications that a query selects.
func (r *Router) Apps(query events.AppsQuery) (page events.AppsPage) {
	s := r.state
	set := s.Sets[state.SetKey{Tenant: query.Tenant, Set: query.Set}]
	if set != nil {
		page.Set = new(set.Status())
	}
	if query.Tenant != "" && query.App != "" {
		page.Apps = r.oneApp(query)
		page.Total = len(page.Apps)
		return page
	}
	sel := &selection{query: query, limit: pageApps}
	if query.Limit > 0 {
		sel.limit = min(pageApps, query.Limit)
	}
	apps := &s.Apps
	if sub := s.Subcluster(query.Subcluster); sub != nil {
		apps = &sub.Residents
	} else if set != nil {
		apps = &set.Members
	}
	onlyClosed := query.State == events.StateClosed || query.State == events.StateRejected || query.Outcome != ""
	if !onlyClosed {
		sel.addLive(apps)
	}
	if (onlyClosed || query.All && query.State == "") && !query.Waiting && (query.Set == "" || query.Tenant == "" || set != nil && set.Len() > set.Members.Len()) {
		sel.addClosed(s)
	}
	sel.trim()
	for _, item := range sel.page {
		if item.app != nil {
			page.Apps = append(page.Apps, r.appStatus(item.app))
		} else {
			page.Apps = append(page.Apps, closedStatus(item.closed))
		}
	}
	if n := len(sel.page); n > 0 && sel.after {
		page.Next = sel.page[n-1].seq
	}
	if len(sel.page) > 0 && sel.before {
		page.Previous = sel.page[0].seq
	}
	if query.Count {
		page.Total = sel.total
	}
	return page
}

func (r *Router) oneApp(query events.AppsQuery) []events.AppStatus {
	if app := r.state.App(query.Tenant, query.App); app != nil {
		if !selectsLive(&query, app) {
			return nil
		}
		return []events.AppStatus{r.appStatus(app)}
	}
	closed, ok := r.state.ClosedApp(query.Tenant, query.App)
	status := closedStatus(closed)
	status.Tenant, status.App = query.Tenant, query.App // format 1 did not keep them
	if !ok || !matches(query.State, status.State) || !matches(query.Outcome, status.Outcome) {
		return nil
	}
	return []events.AppStatus{status}
}

// addLive stops as soon as it knows the page and both its sides, unless a count is wanted.
func (sel *selection) addLive(apps *btree.Map[uint64, *state.App]) {
	q := &sel.query
	scan := func(more func(found int) bool) func(uint64, *state.App) bool {
		found := 0
		return func(seq uint64, app *state.App) bool {
			if selectsLive(q, app) {
				found++
				sel.add(listed{seq: seq, app: app})
			}
			return q.Count || more(found)
		}
	}
	side, page := func(found int) bool { return found == 0 }, func(found int) bool { return found <= sel.limit }
	if q.Before != 0 {
		apps.Descend(q.Before-1, scan(page))
		apps.Ascend(q.Before, scan(side))
		return
	}
	apps.Descend(q.After, scan(side))
	apps.Ascend(q.After+1, scan(page))
}

func (sel *selection) addClosed(s *state.State) {
	q := &sel.query
	for _, piece := range s.Closed.Entries() {
		for i := range piece {
			closed := &piece[i].Value
			if !q.Count && sel.knowsSideOf(closed.Seq) {
				continue
			}
			if owner := closed.Owner(); owner.Tenant == "" || !matches(q.Tenant, owner.Tenant) || !matches(q.Set, owner.Set) {
				continue
			}
			e := closed.Ending()
			if !selectsName(q, e.App, e.Queue) || !matches(q.State, e.State()) || !matches(q.Outcome, e.Outcome) || !matches(q.Subcluster, e.Subcluster) {
				continue
			}
			if latest, ok := s.Closed.Get(piece[i].Key); ok && latest == *closed { // else it has been replaced
				sel.add(listed{seq: closed.Seq, closed: *closed})
			}
		}
	}
}

// knowsSideOf reports whether a sequence lies outside the page, on a side that is known to have some.
func (sel *selection) knowsSideOf(seq uint64) bool {
	q, full := &sel.query, len(sel.page) >= sel.limit
	if q.Before != 0 {
		return seq >= q.Before && sel.after || sel.before && full && seq < sel.page[0].seq
	}
	return seq <= q.After && sel.before || sel.after && full && seq > sel.page[sel.limit-1].seq
}

func (sel *selection) add(item listed) {
	sel.total++
	switch q := &sel.query; {
	case q.Before != 0 && item.seq >= q.Before:
		sel.after = true
	case q.Before == 0 && item.seq <= q.After:
		sel.before = true
	case !sel.knowsSideOf(item.seq):
		sel.page = append(sel.page, item)
	}
	if len(sel.page) > 2*sel.limit {
		sel.trim()
	}
}

// trim sorts the page, and cuts it to its limit.
func (sel *selection) trim() {
	slices.SortFunc(sel.page, func(a, b listed) int { return cmp.Compare(a.seq, b.seq) })
	switch extra := len(sel.page) - sel.limit; {
	case extra <= 0:
	case sel.query.Before != 0:
		sel.page, sel.before = slices.Delete(sel.page, 0, extra), true
	default:
		sel.page, sel.after = sel.page[:sel.limit], true
	}
}

func matches[T ~string](want, have T) bool { return want == "" || want == have }

func selectsName(q *events.AppsQuery, name, queue string) bool {
	return matches(q.App, name) && matches(q.Queue, queue) && (q.Name == "" || match.Match(name, q.Name))
}

func selectsLive(q *events.AppsQuery, app *state.App) bool {
	return matches(q.Tenant, app.Tenant()) && matches(q.Set, app.Wishes.Set) && selectsName(q, app.Name, app.Account.Queue) &&
		matches(q.State, appState(app)) && q.Outcome == "" && (!q.Waiting || firstWaiting(app) != nil) &&
		(q.Subcluster == "" || slices.ContainsFunc(app.Whereabouts(), func(sub *state.Subcluster) bool { return sub.Name == q.Subcluster }))
}

func firstWaiting(app *state.App) *state.Demand {
	for d := range app.Demands() {
		if d.Waiter != nil {
			return d
		}
	}
	return nil
}

func appState(app *state.App) events.AppState {
	if app.Home == nil {
		return events.StateHeld
	}
	return events.StatePlaced
}

func closedStatus(closed state.Closed) events.AppStatus {
	e := closed.Ending()
	return events.AppStatus{
		Tenant: e.Tenant, App: e.App, State: e.State(), Reason: e.Reason, Queue: e.Queue, Subcluster: e.Subcluster, Attempt: e.Attempt,
		Set: e.Set, Outcome: e.Outcome, ExitCode: e.ExitCode, Message: e.Message, SubmitSeq: closed.Seq, DecidedSeq: closed.DecidedSeq,
	}
}

func (r *Router) appStatus(app *state.App) events.AppStatus {
	s, first := r.state, &app.First
	status := events.AppStatus{
		Tenant: app.Tenant(), App: app.Name, State: appState(app), Queue: app.Account.Queue, Attempt: app.Attempt,
		Priority: app.Priority, Resource: first.Details().Written, SubmitSeq: app.Seq, DecidedSeq: app.DecidedSeq,
		Set: app.Wishes.Set, Label: app.Wishes.Labels, MaxRuntime: events.Duration(app.MaxRuntime()), Paused: app.Paused,
	}
	if first.Size != nil {
		status.Resource = first.Size.Resource
	}
	if app.Home != nil {
		status.Subcluster, status.MaxRuntime = app.Home.Name, events.Duration(app.Run.Limit)
	}
	if app.Phase == state.Stopping {
		status.Reason, status.Message = events.ReasonPreempted, "it has been preempted, and waits again once it has stopped"
	}
	for d := range app.Demands() {
		status.Wanted, status.Running = status.Wanted+int64(d.Count), status.Running+d.Running()
		if d.Waiter != nil && app.Home != nil {
			status.HeldAsks++
		}
	}
	d := firstWaiting(app)
	if d == nil {
		return status
	}
	status.Reason, status.WaitSeconds = d.Waiter.Reason(), int64(waited(s, d)/time.Second)
	if !app.Paused {
		status.Place = r.backlog.Place(d)
	}
	if v := rules.Evaluate(s, d); !v.Placeable() {
		status.Reason, status.Message = v.Reason, events.Clip(v.Message(), events.MaxTextBytes)
	}
	if reservation := cmp.Or(d.Promised().Room, d.Promised().Quota); reservation != nil {
		status.ExpectedStart = s.LastTick.Add(max(reservation.At-s.Now, 0))
	}
	return status
}

// Running returns an application's containers that have been matched and have neither ended nor been released, by id and subcluster.
func (r *Router) Running(tenant, name string) (running []events.DemandContainers) {
	app := r.state.App(tenant, name)
	if app == nil {
		return nil
	}
	byPart := map[*state.Part][]events.Container{}
	for _, c := range app.Containers() {
		if !c.Leaving {
			byPart[c.Part] = append(byPart[c.Part], events.Container{Container: c.Name, Node: c.NodeName})
		}
	}
	for d := range app.Demands() {
		for _, part := range d.Parts {
			if byPart[part] != nil {
				running = append(running, *demandContainers(d, part.Subcluster().Name, byPart[part]))
			}
		}
	}
	return running
}

// Desired returns a page of what a subcluster has been asked for and not told to stop. Its asks have a
// PayloadSeq in place of their payload.
func (r *Router) Desired(subcluster string, query events.DesiredQuery) events.DesiredPage {
	const pageBytes = 512 << 10
	page := events.DesiredPage{LogSeq: r.state.Seq, Restored: r.lastRestore()}
	sub := r.state.Subcluster(subcluster)
	if sub == nil {
		return page
	}
	t := &step{Router: r}
	sub.Residents.Ascend(query.After, func(seq uint64, app *state.App) bool {
		if app.Phase == state.Stopping {
			return true
		}
		from := int64(0)
		if seq == query.After {
			from = query.AfterID
		}
		desired := events.DesiredApp{ContainersRequested: liveRequest(app, sub), Home: app.Home == sub}
		t.bytes += 400 + rules.Escaped*(len(app.Name)+len(app.Account.Queue)+len(app.Run.Label)+len(app.Wishes.Set))
		for d := range app.DemandsFrom(from) {
			part := d.Part(sub)
			if part == nil {
				continue
			}
			_, size := rules.PlacesThatFit(part.Places, part.Size, d.Details().Process)
			size += rules.EntryBytes(part.Size, d.Details().Process) + int(d.Payload.Bytes)
			if len(page.Apps)+len(desired.Asks) > 0 && t.bytes+size > pageBytes {
				page.Next, page.NextID = seq, d.ID
				break
			}
			var plan events.Plan
			for _, spot := range part.Spots {
				plan = append(plan, events.Planned{Node: spot.Node.Node, Count: spot.Count})
			}
			desired.Asks = t.appendAsks(desired.Asks, d, part.Size, part.Places, state.Place{Name: events.Any, Count: part.Total, Strict: part.Strict}, plan, true)
			desired.Progress = append(desired.Progress, events.DemandProgress{ID: d.ID, Granted: part.Granted, Running: part.Running - part.Leaving})
		}
		if len(desired.Asks) > 0 {
			page.Apps = append(page.Apps, desired)
		}
		return page.Next == 0
	})
	return page
}
