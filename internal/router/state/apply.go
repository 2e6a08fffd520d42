package state

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/heddle-io/heddle/internal/config"
	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/router/facts"
)

var errUnknown = errors.New("it names an application, a demand or a subcluster that the state does not have")

// Prepared holds what was worked out in checking an input, so that applying it need not do so again.
type Prepared struct {
	App    *App
	Config *config.Config
}

// BeginStep takes in what every input says by being logged, whatever becomes of it.
func (s *State) BeginStep(in *events.Input) {
	s.Seq, s.Gathering, s.Rules = in.Seq, false, max(s.Rules, 1)
	s.sinceTick = min(max(in.Time.Sub(s.LastTick), 0), time.Second)
	s.watchForGap(in.Time)
	if report := ReportOf(in.Data); report != nil {
		s.withSubcluster(report.Subcluster, s.hearFrom)
	}
}

// ReportOf returns what a subcluster's input reports on, or nil for any other input.
func ReportOf(data events.InputData) *events.Report {
	switch d := data.(type) {
	case *events.ContainersGranted:
		return &d.Report
	case *events.ContainersEnded:
		return &d.Report
	case *events.AppRefused:
		return &d.Report
	case *events.AppFinished:
		return &d.Report
	}
	return nil
}

// EndStep closes a step, which left nothing over unless unfinished is set.
func (s *State) EndStep(in *events.Input, unfinished *facts.Unfinished) {
	if _, ok := in.Data.(*events.ConfigPart); !ok {
		s.Parts = nil
	}
	s.Unfinished = unfinished != nil
	switch {
	case s.Unfinished && unfinished.Review != 0:
		s.ReviewFrom = unfinished.Review
	case !s.Unfinished && !s.Gathering:
		s.Reviewing, s.ReviewFrom = false, 0
	}
}

// applied finishes every application of something.
func (s *State) applied(ok bool) error {
	s.packLoose()
	s.dropClosedAsks()
	if !ok {
		return errUnknown
	}
	return nil
}

// ApplyInput takes in an input that was accepted.
func (s *State) ApplyInput(in *events.Input, prepared Prepared) (err error) {
	if in.Key != (events.Key{}) {
		s.Seen.Add(in.Key, in.Content, s.Limits.EventIDs)
	}
	switch data := in.Data.(type) {
	case *events.AppSubmitted:
		if prepared.App == nil {
			prepared.App, err = s.Draft(in, data)
		}
		if err != nil || s.App(data.Tenant, data.App) != nil {
			return cmp.Or(err, errors.New("the application exists already"))
		}
		s.register(prepared.App).unsettle(&prepared.App.First)
	case *events.ContainersAsked:
		app := s.App(data.Tenant, data.App)
		if app == nil {
			return errUnknown
		}
		s.addPending(app, data.Asks)
	case *events.AppCancelled:
		for _, app := range s.Members(data.Tenant, "", data.Set) {
			e := s.edit(app)
			e.life().Cancelled, e.life().CancelledBy = true, data.Operator
			e.relistAll()
			e.unsettle(&app.First)
		}
	case *events.AppUpdated:
		for _, app := range s.Members(data.Tenant, data.App, data.Set) {
			s.edit(app).update(data)
		}
	case *events.ContainersEnded:
		if app, sub := s.Reported(&data.Report); app != nil {
			s.edit(app).end(sub, data)
		}
	case *events.AppRefused:
		if app, sub := s.Reported(&data.Report); app != nil {
			s.edit(app).refuse(sub, data)
		}
	case *events.SubclusterMarked:
		if !s.CanAdd(data.Subcluster) {
			return errUnknown
		}
		s.mark(s.ensureSubcluster(data.Subcluster), Mark{data.State, in.Sender, data.Reason, data.Until.UTC()}, events.ReasonMarked)
	case *events.ConfigPart:
		s.Parts = append(s.Parts[:min(data.Index, len(s.Parts))], data.Text)
	case *events.ConfigApplied:
		if prepared.Config == nil {
			prepared.Config, err = s.ReadConfig(data)
		}
		if err != nil {
			return err
		}
		s.applyConfig(in, data, prepared.Config)
	case *events.ViewChanged:
		if !s.CanAdd(data.Subcluster) {
			return errUnknown
		}
		s.applyView(data)
	case *events.Tick:
		s.tick(in.Time, data)
	}
	return s.applied(true)
}

// Reported returns the application and the sender of a report, if it is about the live attempt and comes
// from a subcluster to which that was sent.
func (s *State) Reported(report *events.Report) (*App, *Subcluster) {
	app, sub := s.App(report.Tenant, report.App), s.byName[report.Subcluster]
	if app == nil || app.Attempt != report.Attempt || !app.LivesOn(sub) {
		return nil, nil
	}
	return app, sub
}

// ApplyOutput takes in a decision. An error means that it was not made from this state.
func (s *State) ApplyOutput(output events.OutputData) error {
	if err := s.applied(s.applyOutput(output)); err != nil {
		return fmt.Errorf("%s: %w", output.Name(), err)
	}
	return nil
}

func (s *State) applyOutput(output events.OutputData) bool {
	switch data := output.(type) {
	case *events.SubclusterChanged:
		sub := s.byName[data.Subcluster]
		if sub != nil {
			if sub.Mark.isPenalty() && data.State != events.SubclusterBlacklisted {
				sub.Mark = Mark{}
			}
			sub.Announced, sub.Remarked = data.State, false
			s.restate(sub, sub.Cause)
		}
		return sub != nil
	case *events.ContainersReleased:
		app, sub := s.Reported(&events.Report{Subcluster: data.Subcluster, Tenant: data.Tenant, App: data.App, Attempt: data.Attempt})
		switch {
		case app == nil || data.Reason == events.ReasonPreempted:
		case len(data.Containers) > 0:
			s.edit(app).release(sub, data.Containers)
		default:
			s.edit(app).stop(sub)
		}
		return true
	case *events.InputRefused, *events.ConfigChanged, *events.AppChanged, *events.ContainersRejected:
		return true
	}
	tenant, name, _ := events.AppOf(output)
	app := s.App(tenant, name)
	if app == nil {
		return false
	}
	s.recent = app
	return s.edit(app).applyOutput(output)
}

func (e editor) applyOutput(output events.OutputData) bool {
	app := e.app
	switch data := output.(type) {
	case *events.AppPlaced:
		home := e.byName[data.Subcluster]
		return home != nil && e.startAttempt(data, home)
	case *events.ContainersRequested:
		sub := e.byName[data.Subcluster]
		return sub != nil && app.Home != nil && e.request(sub, data.Asks)
	case *events.AppHeld:
		if app.Home != nil {
			return false
		}
		app.DecidedSeq = e.Seq
		e.wait(&app.First, data.Reason)
	case *events.AppRejected:
		app.DecidedSeq = e.Seq
		e.close(Ending{Reason: data.Reason, Message: data.Message})
	case *events.AppClosed:
		e.close(Ending{Reason: data.Reason, Outcome: cmp.Or(data.Outcome, OutcomeOf(data.Reason)), ExitCode: data.ExitCode, Message: data.Message})
	case *events.AppPreempted:
		sub := e.byName[data.Subcluster]
		return app.LivesOn(sub) && e.preempt(sub, data.Containers)
	case *events.ContainersHeld:
		d := app.Demand(data.ID)
		if d != nil && app.Home != nil {
			e.wait(d, data.Reason)
		}
		return d != nil
	case *events.ContainersMatched:
		d := app.Demand(data.ID)
		if d == nil || d.Part(e.byName[data.Subcluster]) == nil {
			return false
		}
		e.match(d.Part(e.byName[data.Subcluster]), data.Containers)
	case *events.ContainersLost:
		d := app.Demand(data.ID)
		if d == nil {
			return false
		}
		d.detail().Lost = dropLosses(d.Detail.Lost, data)
		if len(d.Detail.Lost) > 0 {
			e.unsettle(d)
		}
	}
	return true
}

// dropLosses returns the losses that remain untold after an event, which tells the first few in some order.
func dropLosses(lost []Loss, told *events.ContainersLost) []Loss {
	for _, c := range told.Containers {
		if at := slices.Index(lost, Loss{told.Subcluster, c}); at >= 0 {
			lost[at] = lost[0]
			lost = lost[1:]
		}
	}
	return lost
}

// OutcomeOf returns the outcome of an application that closed without any being reported.
func OutcomeOf(reason events.Reason) events.Outcome {
	if reason == events.ReasonCancelled {
		return events.OutcomeCancelled
	}
	return events.OutcomeUnknown
}

// ApplyFact takes in a change that has no output. An error means that it was not made from this state.
func (s *State) ApplyFact(fact facts.Fact, in *events.Input) error {
	if err := s.applied(s.applyFact(fact, in)); err != nil {
		return fmt.Errorf("%T: %w", fact, err)
	}
	return nil
}

func (s *State) applyFact(fact facts.Fact, in *events.Input) bool {
	switch f := fact.(type) {
	case *facts.RulesRaised:
		if s.Rules == 1 {
			s.level()
		}
		s.Rules, s.Limits = f.Rules, f.Limits
		s.typesChanged()
		// Earlier rules may have left work half done, in an order that is not known.
		for d := range s.demands {
			if d.Waiter == nil && d.Gap() != 0 || d.ID != 0 || len(d.Details().Lost) > 0 || d.App.Home != nil && d.App.Home.State == events.SubclusterRemoved {
				s.unsettle(d)
			}
		}
	case *facts.Resumed:
		s.outage(in.Time)
	case *facts.Restored:
		s.restore(f, in)
	case *facts.EndRecalled:
		s.rememberEnd(f)
	case *facts.AskSettled:
		return s.settleAsk(f)
	case *facts.OldestAskAccepted:
		ask := s.NextAsk()
		return ask != nil && s.settleAsk(&facts.AskSettled{Seq: ask.Seq, ID: ask.ID, Priority: f.Priority})
	case *facts.TenantBarred:
		return s.withSubcluster(f.Subcluster, func(sub *Subcluster) { s.bar(sub, f.Tenant, f.For) })
	case *facts.Penalised:
		return s.withSubcluster(f.Subcluster, func(sub *Subcluster) { s.mark(sub, Penalty(s.LastTick.Add(f.For)), events.ReasonRefusals) })
	case *facts.Stalled:
		return s.withSubcluster(f.Subcluster, func(sub *Subcluster) {
			sub.Stalled, sub.StalledAt = true, s.Now
			s.restate(sub, events.ReasonStalled)
		})
	case interface{ Named() facts.Demand }:
		d := s.Demand(f.Named())
		return d != nil && s.edit(d.App).applyFact(fact, d)
	}
	return true
}

func (s *State) withSubcluster(name string, apply func(*Subcluster)) bool {
	sub := s.byName[name]
	if sub != nil {
		apply(sub)
	}
	return sub != nil
}

func (e editor) applyFact(fact facts.Fact, d *Demand) bool {
	// pool finds what a fact about a waiting demand names, which is nothing if it lets something go.
	pool := func(subcluster, label string) (pool *Pool, ok bool) {
		if sub := e.byName[subcluster]; sub != nil {
			pool = sub.Pool(label)
		}
		return pool, d.Waiter != nil && d.Size != nil && (pool != nil || subcluster == "")
	}
	switch f := fact.(type) {
	case *facts.GivenUp:
		e.giveUp(d)
	case *facts.Surplus:
		part := d.Part(e.byName[f.Subcluster])
		if part == nil {
			return false
		}
		e.surplus(part, f.Containers)
	case *facts.RoomReserved:
		pool, ok := pool(f.Subcluster, f.Label)
		if !ok || pool != nil && pool.Reservation != nil && pool.Reservation.For != d {
			return false
		}
		e.reserveRoom(d, pool, f)
	case *facts.QuotaReserved:
		entry := e.Shares.Entry(e.Config.Policies[f.Entry])
		if kept := e.Quotas[entry]; d.Waiter == nil || kept != nil && kept.For != d {
			return false
		}
		e.reserveQuota(d, entry, f.Promise)
	case *facts.Claimed:
		pool, ok := pool(f.Subcluster, f.Label)
		if !ok {
			return false
		}
		e.claim(d, pool, f)
	case *facts.Stopped:
		if e.app.Home == nil {
			return false
		}
		e.finishStopping(d)
	case *facts.Failed:
		if e.app.Home == nil {
			return false
		}
		e.fail(f)
	case *facts.Recalled:
		return e.recall(f)
	case *facts.Yielded:
		to := e.Demand(f.To)
		if to == nil || to.Waiter == nil {
			return false
		}
		e.yieldTo(to)
	}
	return true
}
