package state

import (
	"slices"
	"time"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/router/facts"
)

// Phase is where an application's attempt stands. Snapshots store the numbers.
type Phase uint8

// The phases. An attempt runs from its first grant, and stops from when it is preempted until it has ended.
const (
	Held Phase = iota
	Placed
	Running
	Stopping
	Over
)

// follows lists the phases that can come after each.
var follows = [...][]Phase{
	Held:     {Placed, Over},
	Placed:   {Running, Stopping, Held, Over},
	Running:  {Stopping, Held, Over},
	Stopping: {Held, Over},
	Over:     {},
}

// enter moves to another phase, if that can follow.
func (e editor) enter(phase Phase) bool {
	ok := slices.Contains(follows[e.app.Phase], phase)
	if ok {
		e.app.Phase = phase
	}
	return ok
}

// Stuck reports whether an application holds only its first containers, and waits for more.
func (a *App) Stuck() (stuck bool) {
	for d := range a.DemandsFrom(1) {
		if slices.ContainsFunc(d.Parts, func(p *Part) bool { return p.busy }) {
			return false
		}
		stuck = stuck || d.Waiter != nil
	}
	return stuck
}

// Run is a live attempt. Its times are service time.
type Run struct {
	Label    string
	Started  time.Duration // when it was placed
	Granted  time.Duration // when it began to run
	Expected time.Duration // how long it should take
	Limit    time.Duration // its max_runtime, or 0
	Deadline time.Duration // when that is used up; 0 until its clock runs
	StopBy   time.Duration // while it stops: when it is taken to have ended
	// Succeeded counts the first containers that have exited with 0.
	Succeeded int32
	Untracked bool // it was placed on a subcluster without feedback
}

func (e editor) startAttempt(placed *events.AppPlaced, home *Subcluster) bool {
	app := e.app
	if !e.enter(Placed) {
		return false
	}
	e.unwait(&app.First)
	app.Attempt, app.DecidedSeq = placed.Attempt, e.Seq
	label := placed.Label
	if e.Rules == 1 && len(app.Wishes.Labels) > 0 { // there was one label to choose from
		label = app.Wishes.Labels[0]
	}
	for _, passed := range placed.Excluded {
		if sub := e.byName[passed.Subcluster]; sub != nil && passed.Reason == events.ReasonTooLarge && e.Rules > 1 {
			sub.OutgrownUntil = Later(e.Now, ShapeMemory)
			e.Standings.Outgrown.Add(sub.Index)
		}
	}
	e.moveIn(home, &Run{Label: label, Started: e.Now, Limit: app.MaxRuntime(), Expected: app.Expected(), Untracked: !home.Feedback})
	if app.Run.Untracked {
		e.startClock()
	}
	if app.Life != nil {
		app.Life.YieldsTo = nil
	}
	for d := range app.DemandsFrom(1) {
		e.unsettle(d)
	}
	for e.untracked.Len() > e.Limits.Untracked {
		_, oldest, _ := e.untracked.Min()
		if oldest == app {
			break
		}
		e.edit(oldest).close(Ending{})
	}
	return true
}

func (e editor) moveIn(home *Subcluster, run *Run) {
	app := e.app
	app.Home, app.Run = home, run
	home.Residents.Load(app.Seq, app)
	app.rank()
	e.addWork(home, 1)
	e.countHeld(-1)
	if run.Untracked {
		e.untracked.Load(app.Seq, app)
		e.track(-1)
	}
}

// startClock begins to count the attempt's max_runtime.
func (e editor) startClock() {
	if run := e.app.Run; run.Limit > 0 && run.Deadline == 0 {
		run.Deadline = Later(e.Now+e.sinceTick+1, run.Limit) // so that it has all of its time
		e.timers.Set(e.runtimeTimer())
	}
}

func (e editor) visit(sub *Subcluster) {
	e.life().Away = append(e.life().Away, sub)
	sub.Residents.Set(e.app.Seq, e.app)
}

// leave takes the live attempt off one subcluster. What ran there is to be asked for again.
func (e editor) leave(sub *Subcluster) {
	app := e.app
	for _, c := range app.Containers() {
		if c.Subcluster == sub {
			e.dropContainer(c, true)
		}
	}
	if app.Life != nil {
		app.Life.Away = slices.DeleteFunc(app.Life.Away, func(away *Subcluster) bool { return away == sub })
	}
	for d := range app.Demands() {
		if part := d.Part(sub); part != nil {
			e.dropPart(part)
			if app.Home != nil {
				e.unsettle(d)
			}
		}
	}
	sub.Residents.Delete(app.Seq)
}

// stop ends the live attempt on one subcluster, and everywhere if that is its home.
func (e editor) stop(sub *Subcluster) {
	app := e.app
	if sub != app.Home {
		e.leave(sub)
		app.Life.Stopped = append(app.Life.Stopped, sub.Name)
		e.relistAll()
		return
	}
	e.endAttempt()
	e.enter(Held)
	e.unsettle(&app.First)
}

// retire ends an attempt whose end its subclusters may still report.
func (e editor) retire() {
	e.life().Retired = e.app.Attempt
	e.stop(e.app.Home)
}

func (e editor) endAttempt() {
	app := e.app
	for d := range app.Demands() {
		e.unwait(d)
	}
	home := app.Home
	if home == nil {
		return
	}
	app.Home = nil
	for len(app.Past().Away) > 0 {
		e.leave(app.Life.Away[0])
	}
	e.leave(home)
	e.addWork(home, -1)
	e.countHeld(1)
	app.unrank()
	if app.Run.Untracked {
		e.untracked.Delete(app.Seq)
		e.track(1)
	}
	if app.Run.Deadline != 0 {
		e.timers.Delete(e.runtimeTimer())
	}
	if app.Phase == Stopping {
		e.Stopping.Delete(app.Seq)
	}
	app.Run, app.First.Matched = nil, 0
	if app.Life != nil {
		app.Life.Stopped = nil
		for d := range app.Demands() {
			if d.Detail != nil {
				d.Detail.Lost = nil
			}
		}
	}
}

// preempt begins to stop the live attempt, or some of its containers. They keep their room until they end.
func (e editor) preempt(sub *Subcluster, containers []string) bool {
	app := e.app
	stopBy := Later(e.Now, app.Policy().StopGrace)
	for _, name := range containers {
		c := app.Container(sub, name)
		if c == nil || c.Part == nil || c.Leaving {
			return false
		}
		c.Leaving, c.StopBy = true, stopBy
		c.Part.Leaving++
		e.recount(c.Part.Demand)
		e.timeGrace(c.Part.Demand, stopBy)
	}
	if len(containers) > 0 {
		return true
	}
	if !e.enter(Stopping) {
		return false
	}
	app.Run.StopBy = stopBy
	e.Stopping.Set(app.Seq, app)
	for d := range app.Demands() {
		e.unwait(d)
		e.recount(d)
	}
	e.timeGrace(&app.First, stopBy)
	return true
}

// finishStopping takes preempted work to have ended.
func (e editor) finishStopping(d *Demand) {
	if d.ID == 0 {
		e.retire()
		return
	}
	for _, c := range e.app.Containers() {
		if c.Leaving && c.StopBy <= e.Now && c.Part.Demand == d {
			e.endContainer(c, true)
		}
	}
}

func (e editor) fail(failed *facts.Failed) {
	life := e.life()
	life.Failures++
	life.Failure, life.FailedOn, life.RetryAt, life.Retired = failed.Message, e.app.Home.Name, failed.RetryAt, e.app.Attempt
	e.app.Age = failed.RetryAt
}

func (e editor) refuse(sub *Subcluster, refused *events.AppRefused) {
	const maxWords = 256
	refusal := Refusal{sub.Name, events.Clip(refused.Reason, maxWords)}
	if refused.ID != nil && *refused.ID != 0 {
		e.refuseAsk(e.app.Demand(*refused.ID), sub, refusal)
		return
	}
	life := e.life()
	if len(life.Refused) == 0 {
		e.countRefusal(sub, e.app.Tenant()) // only an application's first, or one that nobody wants would count against all
	}
	life.Refused = append(life.Refused, refusal)
	e.stop(sub)
}

// refuseAsk takes back what a subcluster still owes under one id. The attempt lives on there.
func (e editor) refuseAsk(d *Demand, sub *Subcluster, refusal Refusal) {
	if d == nil || d.Part(sub) == nil || slices.ContainsFunc(d.Detail.Refused, func(r Refusal) bool { return r.Subcluster == sub.Name }) {
		return
	}
	part := d.Part(sub)
	d.Detail.Refused, part.Total = append(d.Detail.Refused, refusal), min(part.Total, part.Granted)
	e.unreserve(part, part.reserved())
	e.recount(d)
	e.unsettle(d)
}

func (e editor) close(ending Ending) {
	app := e.app
	if app.Run != nil && (ending.Reason == events.ReasonFinished || ending.Outcome == events.OutcomeTimedOut) {
		e.learn()
	}
	if app.Home != nil {
		ending.Subcluster = app.Home.Name
	}
	e.endAttempt()
	e.enter(Over)
	e.countHeld(-1)
	for d := range app.Demands() {
		e.track(-1 - int(d.bulk))
	}
	e.track(-app.Bulk())
	e.Apps.Delete(app.Seq)
	delete(app.Account.Tenant.apps, app.Name)
	e.closeAccount(app.Account)
	if e.recent == app {
		e.recent = nil
	}
	ending.Tenant, ending.App, ending.Queue, ending.Set = app.Tenant(), app.Name, app.Account.Queue, app.Wishes.Set
	// A rerun uses up its number even if it never started, so that a repeat of it starts nothing.
	ending.Attempt, ending.Rerun = max(app.Attempt, app.Wishes.Rerun), app.Wishes.Rerun > 0
	if e.Rules == 1 {
		ending.Attempt = ending.Attempts1()
	}
	if ending.Set != "" {
		e.Sets[SetKey{ending.Tenant, ending.Set}].Members.Delete(app.Seq)
	}
	e.Remember(events.AppKey(ending.Tenant, ending.App), Closed{app.Content, app.Seq, app.DecidedSeq, ending.Pack()})
}
