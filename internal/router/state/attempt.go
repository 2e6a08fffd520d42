package state

import (
	"slices"

	"github.com/heddle-io/heddle/internal/events"
)

// Closed is the small record that stays of an application.
type Closed struct {
	Content    uint64
	Seq        uint64
	DecidedSeq uint64
	Outcome    uint64 // an index of outcomes
}

// outcomes numbers the ways in which an application ends. Snapshots store the numbers, so it only grows.
// The first is an application that was placed without feedback and has been forgotten.
var outcomes = [...]events.Reason{
	"", events.ReasonFinished, events.ReasonCancelled, events.ReasonRemoved,
	events.ReasonHoldExpired, events.ReasonBadRequestCount, events.ReasonQueueForbidden, events.ReasonPolicyRejects,
	events.ReasonTooLarge, events.ReasonUnknownResource, events.ReasonUnknownNode, events.ReasonNoActiveSubcluster,
	events.ReasonNoEligibleSubcluster, events.ReasonNoCapacity, events.ReasonQuota,
}

// Reason says why the application closed or was rejected. It is empty for one that was forgotten.
func (c Closed) Reason() events.Reason { return outcomes[min(c.Outcome, uint64(len(outcomes)-1))] }

// State returns the state in which the application was last seen.
func (c Closed) State() events.AppState {
	switch c.Reason() {
	case "":
		return events.StatePlaced
	case events.ReasonFinished, events.ReasonCancelled, events.ReasonRemoved:
		return events.StateClosed
	}
	return events.StateRejected
}

// ClosedApp returns the record of an application that has closed, while it is remembered.
func (s *State) ClosedApp(tenant, name string) (Closed, bool) {
	if s.closed.len() == 0 {
		return Closed{}, false
	}
	return s.closed.get(events.AppKey(tenant, name))
}

func (s *State) startAttempt(app *App, home *Subcluster, attempt int32) {
	s.unwait(&app.First)
	app.Attempt, app.DecidedSeq = attempt, s.Seq
	s.moveIn(app, home, !home.Feedback)
	if app.Asks() != nil {
		for d := range app.DemandsFrom(1) {
			s.revisit(d)
		}
	}
	for s.untracked.Len() > s.Limits.Untracked {
		_, oldest, _ := s.untracked.Min()
		if oldest == app {
			break
		}
		s.close(s.edit(oldest), "")
	}
}

func (s *State) moveIn(app *App, home *Subcluster, untracked bool) {
	app.Home, app.untracked = home, untracked
	home.Residents.Load(app.Seq, app)
	s.addWork(home, 1)
	s.countHeld(app, -1)
	if untracked {
		s.untracked.Load(app.Seq, app)
		s.track(app, -1)
	}
}

func (s *State) visit(app *App, sub *Subcluster) {
	app.life().Away = append(app.life().Away, sub)
	sub.Residents.Set(app.Seq, app)
}

// leave takes the live attempt off one subcluster. What ran there is to be asked for again.
func (s *State) leave(app *App, sub *Subcluster) {
	if app.Life != nil {
		for _, c := range app.Life.containers {
			if c.Subcluster == sub && c.State == Running {
				s.endContainer(c, true)
			}
		}
		app.Life.Away = slices.DeleteFunc(app.Life.Away, func(away *Subcluster) bool { return away == sub })
	}
	for d := range app.Demands() {
		if at := slices.IndexFunc(d.Parts, func(p Part) bool { return p.Subcluster == sub }); at >= 0 {
			s.setReserved(d, &d.Parts[at], 0)
			s.setBusy(&d.Parts[at], false)
			d.Parts = slices.Delete(d.Parts, at, at+1)
			s.recount(d)
			if sub != app.Home && !app.Closed && app.Home != nil {
				s.revisit(d)
			}
		}
	}
	sub.Residents.Delete(app.Seq)
}

// stop ends the live attempt on one subcluster, and everywhere if that is its home.
func (s *State) stop(app *App, sub *Subcluster) {
	if sub != app.Home {
		s.leave(app, sub)
		app.Life.Stopped = append(app.Life.Stopped, sub.Name)
		s.reclassify(app)
		return
	}
	s.endAttempt(app)
	s.revisit(&app.First)
}

func (s *State) endAttempt(app *App) {
	for d := range app.Demands() {
		s.unwait(d)
	}
	home := app.Home
	if home == nil {
		return
	}
	app.Home = nil
	for len(app.Away()) > 0 {
		s.leave(app, app.Life.Away[0])
	}
	s.leave(app, home)
	s.addWork(home, -1)
	s.countHeld(app, 1)
	if app.untracked {
		app.untracked = false
		s.untracked.Delete(app.Seq)
		s.track(app, 1)
	}
	app.First.Matched = 0
	if app.Life != nil {
		s.track(app, -len(app.Life.containers))
		app.Life.Stopped, app.Life.containers, app.Life.byName = nil, nil, nil
		for d := range app.Demands() {
			if d.Detail != nil {
				d.Detail.Lost = nil
			}
		}
	}
}

func (s *State) recordRefusal(app *App, sub *Subcluster) {
	if len(app.life().Refused) == 0 {
		s.countRefusal(sub) // only an application's first, or one that nobody wants would count against all
	}
	app.Life.Refused = append(app.Life.Refused, sub.Name)
	s.stop(app, sub)
}

func (s *State) close(app *App, reason events.Reason) {
	app.Closed = true
	s.endAttempt(app)
	s.countHeld(app, -1)
	for d := range app.Demands() {
		s.release(d.Size)
		s.track(app, -1-int(d.bulk))
	}
	s.track(app, -app.Bulk())
	s.Apps.Delete(app.Seq)
	if delete(app.Tenant.apps, app.Name); len(app.Tenant.apps) == 0 {
		delete(s.tenants, app.Tenant.Name)
	}
	if app.Queue.Apps--; app.Queue.Apps == 0 {
		delete(s.Queues, app.Queue.Name)
	}
	if s.recent == app {
		s.recent = nil
	}
	outcome := slices.Index(outcomes[:], reason)
	if outcome < 0 {
		outcome = slices.Index(outcomes[:], events.ReasonNoEligibleSubcluster)
	}
	record := Closed{Content: app.Content, Seq: app.Seq, DecidedSeq: app.DecidedSeq, Outcome: uint64(outcome)}
	s.closed.add(events.AppKey(app.Tenant.Name, app.Name), record, s.Limits.Closed)
}
