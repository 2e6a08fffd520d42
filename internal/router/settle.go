package router

import (
	"slices"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/resources"
	"github.com/heddle-io/heddle/internal/router/backlog"
	"github.com/heddle-io/heddle/internal/router/facts"
	"github.com/heddle-io/heddle/internal/router/rules"
	"github.com/heddle-io/heddle/internal/router/state"
)

// settle does all that the state now calls for, until the step is full, and then says what is left. Waiting work
// is served before anything else whenever room may have come free, so new work never takes what older work could use.
func (t *step) settle(ticked, resuming bool) *facts.Unfinished {
	s := t.state
	// Claims lapse by time, and work that waits for its own subcluster to be heard is not told apart from the rest.
	if s.Stale || ticked && len(s.Claims) > 0 {
		t.backlog.Stir()
	}
	// Nothing that goes by time is done on a view that may be out of date.
	var chores []func(*step)
	if ticked && !s.Stale {
		chores = tickChores
	}
	expiring := (ticked || resuming) && !s.Stale
	review, reviewed := uint64(0), s.Stale
	for !t.full() {
		switch {
		case s.Standings.Unannounced:
			t.announce()
		case t.backlog.Stirred():
			t.serveNext()
		case s.NextAsk() != nil:
			t.vet(s.NextAsk())
		case t.agenda.Peek() != nil:
			d := t.agenda.Peek()
			t.agenda.Advance()
			t.look(d)
		case s.Reviewing && !reviewed:
			review = t.review()
			reviewed = true
		case expiring && t.backlog.Expired() != nil:
			t.expire(t.backlog.Expired())
		case len(chores) > 0:
			chores[0](t)
			chores, reviewed = chores[1:], reviewed && (s.Stale || len(t.decision.Outputs)+len(t.decision.Notes) == 0)
		default:
			return nil
		}
	}
	unfinished := &facts.Unfinished{Review: review}
	if d := t.agenda.Peek(); d != nil {
		unfinished.Next = d.Name()
	}
	return unfinished
}

var tickChores = []func(*step){(*step).findStalled, (*step).failOver, (*step).preemptAll, (*step).reserve}

// serveNext does one thing for waiting work that room or quota has come free for.
func (t *step) serveNext() {
	if t.serveClaims() {
		return
	}
	d := rules.Next(t.state, t.backlog)
	if d == nil {
		t.backlog.Settle()
		return
	}
	promised := *d.Promised()
	var started resources.Vector
	if promised.Room != nil {
		started = rules.Whole(d)
	}
	t.serve(d)
	if t.state.Stale {
		return
	}
	// What was kept is handed on before younger work can take it.
	if promised.Quota != nil {
		t.reserveAll(rules.ReserveQuota)
	}
	if promised.Room != nil {
		t.handOn(promised.Room.Pool, started)
	}
}

// handOn serves the overdue work that is next in a pool and fits, and keeps the pool for the first that does not.
func (t *step) handOn(pool *state.Pool, started resources.Vector) {
	for !t.full() {
		next, reserved := rules.Successor(t.state, t.backlog, pool, started)
		switch {
		case next == nil:
			return
		case reserved != nil:
			t.fact(reserved)
			return
		}
		started = rules.Whole(next)
		t.serve(next)
	}
}

// serve places waiting work that fits.
func (t *step) serve(d *state.Demand) {
	t.merging.stop() // its requests merge with no others, since the same demand may be served again
	t.decide(d)
	t.merging.stop()
	if d.ID == 0 {
		t.lineUpAsks(d.App)
	}
}

// vet accepts or rejects an ask.
func (t *step) vet(ask *state.PendingAsk) {
	app := ask.App
	priority, objection := rules.Vet(t.state, ask)
	known := app.Demand(ask.ID) != nil
	t.fact(&facts.AskSettled{Seq: ask.Seq, ID: ask.ID, Priority: priority})
	if objection.Reason != "" {
		t.emit(app, (*events.ContainersRejected)(unmet(app, ask.ID, objection.Reason, objection.Message, nil)))
	} else if app.Home == nil && !known {
		t.emit(app, (*events.ContainersHeld)(unmet(app, ask.ID, events.ReasonAppHeld, "the application has no home yet", nil)))
	}
}

// look does what a demand on the agenda calls for, which may be nothing.
func (t *step) look(d *state.Demand) {
	app := d.App
	switch {
	case d.ID == 0 && !t.watch(app):
	case d.Homeless():
		t.decide(d)
	case app.Home == nil || app.Phase == state.Stopping: // its asks wait for the next attempt
	case d.ID != 0 && t.state.GraceOver(d):
		t.fact(&facts.Stopped{Demand: d.Name()})
	default:
		t.reconcile(d)
	}
}

// reviewAtOnce is the most waiters that a review sorts. With more, it goes through all applications in order.
const reviewAtOnce = 2_000

// review tells waiting work of a new reason, or rejects it. If the step fills up, it returns the submission at
// which to go on.
func (t *step) review() (from uint64) {
	s := t.state
	var due []*state.Demand
	many := s.ReviewFrom != 0
	for d, waiters := range t.backlog.Classes(rules.StillAwaitRoom(s)) {
		if many {
			break
		}
		if t.hasNews(d) {
			many = len(due)+waiters > reviewAtOnce
			due = t.backlog.Classmates(due, d, reviewAtOnce)
		}
	}
	tell := func(d *state.Demand) bool {
		if t.full() {
			from = d.App.Seq
		} else if d.Waiter != nil && t.hasNews(d) {
			t.decide(d)
		}
		return from == 0
	}
	if !many {
		slices.SortFunc(due, (*state.Demand).Compare)
		for i := 0; i < len(due) && tell(due[i]); i++ {
		}
		return from
	}
	for next := s.ReviewFrom; from == 0; {
		var app *state.App
		s.Apps.Ascend(next, func(_ uint64, a *state.App) bool {
			app = a
			return false
		})
		if app == nil {
			break
		}
		next = app.Seq + 1
		app.Demands()(tell)
	}
	return from
}

// hasNews reports whether a waiting demand is to be rejected, or told of a new reason.
func (t *step) hasNews(d *state.Demand) bool {
	if t.state.Parked(d) != "" {
		return false
	}
	v := rules.Evaluate(t.state, d)
	return !v.Placeable() && (rejects(&v) || isNews(&v))
}

// expire rejects work that has waited too long.
func (t *step) expire(d *state.Demand) {
	v := rules.Evaluate(t.state, d)
	t.reject(&v, events.ReasonHoldExpired, "not placed within "+d.App.Policy().Hold.String()+"; "+v.Message())
}

// reserve revises the reservations, and makes more for overdue work.
func (t *step) reserve() {
	for _, r := range slices.Clone(t.state.Reservations) {
		if t.full() {
			return
		}
		if revised := rules.Revise(t.state, r); revised != nil {
			t.fact(revised)
		}
	}
	t.reserveAnew()
}

func (t *step) reserveAnew() {
	t.reserveAll(rules.ReserveQuota)
	t.reserveAll(rules.ReserveRoom)
}

func (t *step) reserveAll(next func(*state.State, *backlog.Backlog, string) facts.Fact) {
	for _, label := range t.backlog.Labels() {
		for !t.full() {
			reserved := next(t.state, t.backlog, label)
			if reserved == nil {
				break
			}
			t.fact(reserved)
		}
	}
}
