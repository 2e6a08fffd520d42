package state

import (
	"errors"
	"fmt"
	"time"

	"github.com/heddle-io/heddle/internal/config"
	"github.com/heddle-io/heddle/internal/events"
)

// The kinds of note. Commit records store the numbers, so the list only grows.
const (
	// NotePassedOver says that the input changes nothing. An input.refused says so too.
	NotePassedOver events.NoteKind = iota + 1
	// NoteUnfinished says that the step left work over, from the task numbered Value on.
	NoteUnfinished
	// NoteAskAccepted accepts the ask of the task numbered Value, with the priority ID.
	NoteAskAccepted
	// NoteGivenUp stops a demand wanting what nobody has been asked for.
	NoteGivenUp
	// NoteSurplus counts Value grants beyond a subcluster's running total for a demand.
	NoteSurplus
	// NoteKept keeps room on a subcluster for a demand, in the resources whose bits Value has; with none it ends that.
	NoteKept
	// NotePenalised blacklists a subcluster for the duration Value.
	NotePenalised
	// NoteQuotaKept is NoteKept for the quota of the demand's queue.
	NoteQuotaKept
)

// Prepared holds what was worked out in checking an input, so that recording it need not do so again.
type Prepared struct {
	App    *App
	Config *config.Config
}

// BeginStep takes in what every input says by being logged, whatever becomes of it.
func (s *State) BeginStep(in *events.Input) {
	s.Seq, s.Gathering = in.Seq, false
	if _, ok := in.Data.(*events.Continue); !ok {
		s.Waiting.era++
	}
	was := s.Stale
	s.watchForGap(in.Time)
	if tick, ok := in.Data.(*events.Tick); ok && tick.Fresh {
		s.Stale = false
	}
	if s.Stale != was {
		s.review()
	}
}

// EndStep closes a step. Without a NoteUnfinished, nothing is left over.
func (s *State) EndStep(in *events.Input, notes []events.Note) {
	if _, ok := in.Data.(*events.ConfigPart); !ok {
		s.parts = nil
	}
	done := len(s.agenda)
	if s.Unfinished = len(notes) > 0 && notes[len(notes)-1].Kind == NoteUnfinished; s.Unfinished {
		done = min(done, int(uint64(notes[len(notes)-1].Value)-s.FirstTask))
	} else if s.Gathering {
		done = 0
	} else {
		s.Reviewing = false
	}
	s.dropTasks(max(done, 0))
	if len(s.Waiting.gainedPools)+len(s.Waiting.gainedAccounts) > maxPending {
		s.Waiting.forgetGains()
	}
}

func (x *wakeIndex) forgetGains() {
	for _, pool := range x.gainedPools {
		pool.gained = false
	}
	for _, account := range x.gainedAccounts {
		account.gained = false
	}
	x.gainedPools, x.gainedAccounts, x.doubtAll = nil, nil, true
}

var errUnknown = errors.New("it names an application, a demand or a subcluster that the state does not have")

// RecordInput takes in an input that was accepted.
func (s *State) RecordInput(in *events.Input, prepared Prepared) (err error) {
	if in.Key != (events.Key{}) {
		s.seen.add(in.Key, in.Content, s.Limits.EventIDs)
	}
	switch data := in.Data.(type) {
	case *events.AppSubmitted:
		if prepared.App == nil {
			if prepared.App, err = s.Draft(in, data); err != nil {
				return err
			}
		}
		s.register(prepared.App)
		s.revisit(&prepared.App.First)
	case *events.ContainersAsked:
		app := s.App(data.Tenant, data.App)
		if app == nil {
			return errUnknown
		}
		s.recordAsks(app, data.Asks)
	case *events.ContainersEnded:
		if app, sub := s.Reported(&data.Report); app != nil {
			s.recordEnds(s.edit(app), sub, data.Containers, data.Lost)
		}
	case *events.AppRefused:
		if app, sub := s.Reported(&data.Report); app != nil {
			s.recordRefusal(s.edit(app), sub)
		}
	case *events.SubclusterMarked:
		if !s.CanAdd(data.Subcluster) {
			return errUnknown
		}
		s.recordMark(in, data)
	case *events.ConfigPart:
		s.recordPart(data)
	case *events.ConfigApplied:
		if prepared.Config == nil {
			if prepared.Config, err = s.ReadConfig(data); err != nil {
				return err
			}
		}
		s.recordConfig(in, data, prepared.Config)
	case *events.ViewChanged:
		if !s.CanAdd(data.Subcluster) {
			return errUnknown
		}
		s.recordView(data)
	case *events.Tick:
		s.recordTick(in.Time, data)
	}
	return nil
}

// Reported returns the application and the sender of a report, if it is about the live attempt and comes
// from a subcluster to which that was sent.
func (s *State) Reported(report *events.Report) (*App, *Subcluster) {
	return s.liveAttempt(report.Tenant, report.App, report.Attempt, report.Subcluster)
}

func (s *State) liveAttempt(tenant, name string, attempt int32, subcluster string) (*App, *Subcluster) {
	app, sub := s.App(tenant, name), s.byName[subcluster]
	if app == nil || app.Attempt != attempt || !app.LivesOn(sub) {
		return nil, nil
	}
	return app, sub
}

// RecordOutput takes in a decision. An error means that it was not made from this state.
func (s *State) RecordOutput(output events.OutputData) error {
	switch output.(type) {
	case *events.AppHeld, *events.ContainersHeld:
	default:
		s.Waiting.era++
	}
	if !s.recordOutput(output) {
		return fmt.Errorf("%s: %w", output.Name(), errUnknown)
	}
	return nil
}

func (s *State) recordOutput(output events.OutputData) bool {
	switch data := output.(type) {
	case *events.AppPlaced:
		app, home := s.App(data.Tenant, data.App), s.byName[data.Subcluster]
		if app == nil || home == nil || app.Home != nil {
			return false
		}
		s.startAttempt(s.edit(app), home, data.Attempt)
	case *events.ContainersRequested:
		app, sub := s.App(data.Tenant, data.App), s.byName[data.Subcluster]
		return app != nil && sub != nil && app.Home != nil && s.recordRequest(s.edit(app), sub, data.Asks)
	case *events.AppHeld:
		d := s.editDemand(data.Tenant, data.App, 0)
		if d == nil || !d.Homeless() {
			return false
		}
		d.App.DecidedSeq = s.Seq
		s.wait(d, data.Reason)
	case *events.AppRejected:
		d := s.editDemand(data.Tenant, data.App, 0)
		if d == nil {
			return false
		}
		d.App.DecidedSeq = s.Seq
		s.close(d.App, data.Reason)
	case *events.AppClosed:
		d := s.editDemand(data.Tenant, data.App, 0)
		if d == nil {
			return false
		}
		s.close(d.App, data.Reason)
	case *events.ContainersHeld:
		d := s.editDemand(data.Tenant, data.App, data.ID)
		if d != nil && d.App.Home != nil {
			s.wait(d, data.Reason)
		}
		return d != nil
	case *events.ContainersMatched:
		d := s.editDemand(data.Tenant, data.App, data.ID)
		if d == nil || d.Part(s.byName[data.Subcluster]) == nil {
			return false
		}
		s.recordMatch(d, d.Part(s.byName[data.Subcluster]), data.Containers)
	case *events.ContainersLost:
		d := s.editDemand(data.Tenant, data.App, data.ID)
		if d == nil || len(d.Details().Lost) < len(data.Containers) {
			return false
		}
		if d.detail().Lost = d.Detail.Lost[len(data.Containers):]; len(d.Detail.Lost) > 0 {
			s.revisit(d)
		}
	case *events.ContainersReleased:
		if app, sub := s.liveAttempt(data.Tenant, data.App, data.Attempt, data.Subcluster); app != nil && len(data.Containers) > 0 {
			s.recordReleases(s.edit(app), sub, data.Containers)
		} else if app != nil {
			s.stop(s.edit(app), sub)
		}
	case *events.SubclusterChanged:
		sub := s.byName[data.Subcluster]
		if sub == nil {
			return false
		}
		sub.Announced, sub.Remarked = data.State, false
	}
	return true
}

func (s *State) editDemand(tenant, name string, id int64) *Demand {
	if app := s.App(tenant, name); app != nil {
		return s.edit(app).Demand(id)
	}
	return nil
}

// RecordNote takes in a change that has no output. An error means that it was not made from this state.
func (s *State) RecordNote(note *events.Note) error {
	if note.Kind != NoteUnfinished {
		s.Waiting.era++
	}
	d, sub := s.editDemand(note.Tenant, note.App, note.ID), s.byName[note.Subcluster]
	switch kind := note.Kind; {
	case kind == NotePassedOver, kind == NoteUnfinished:
	case kind == NoteAskAccepted:
		if task, _ := s.Task(uint64(note.Value)); task.Ask != nil && task.App != nil && !task.App.Closed {
			return s.acceptAsk(s.edit(task.App), task.Ask, int32(note.ID))
		}
		return fmt.Errorf("task %d is not an ask", note.Value)
	case kind == NoteGivenUp && d != nil:
		s.giveUp(d)
	case kind == NoteSurplus && d != nil && d.Part(sub) != nil:
		s.recordSurplus(d, d.Part(sub), note.Value)
	case kind == NoteKept && d != nil && d.Waiter != nil && (sub != nil || note.Value == 0):
		s.keepRoom(d.Waiter, sub, uint64(note.Value))
	case kind == NoteQuotaKept && d != nil && d.Waiter != nil:
		s.keepQuota(d.Waiter, uint64(note.Value))
	case kind == NotePenalised && sub != nil:
		s.penalise(sub, time.Duration(note.Value))
	default:
		return fmt.Errorf("note of kind %d: %w", kind, errUnknown)
	}
	return nil
}
