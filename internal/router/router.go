// Package router turns the log's inputs into decisions. It is a pure state machine: it has no clock, no
// source of chance, no lock and no I/O, so the same log always gives the same decisions.
//
// This package sequences a step. The state package owns the data, backlog indexes what waits, and rules and split
// make the choices. Step applies each output and fact as soon as it is decided, just as Record does, so a router
// that only recorded is in the state of the one that decided.
package router

import (
	"crypto/sha256"
	"fmt"
	"io"
	"time"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/router/backlog"
	"github.com/heddle-io/heddle/internal/router/facts"
	"github.com/heddle-io/heddle/internal/router/rules"
	"github.com/heddle-io/heddle/internal/router/snapshot"
	"github.com/heddle-io/heddle/internal/router/split"
	"github.com/heddle-io/heddle/internal/router/state"
)

// RulesVersion rises with every change that can alter a decision, down to the wording of a message. The
// audit recomputes only what was decided under its own version.
const RulesVersion = 2

// Router decides. One goroutine owns it.
type Router struct {
	state    *state.State
	backlog  *backlog.Backlog
	agenda   backlog.Agenda
	splitter *split.Splitter
	rooms    *RoomLog
	saving   *Snapshot

	limits   facts.Limits    // that its first step puts in force
	resumed  bool            // the next step follows an outage
	restored *facts.Restored // or a restore from a backup
	idle     idleness
}

// New returns a router that has seen no input.
func New() *Router { return over(state.New(), nil) }

func over(s *state.State, agenda []*state.Demand) *Router {
	r := &Router{state: s, splitter: split.New(s), limits: state.DefaultLimits, idle: idleness{lastStart: s.Now}}
	r.backlog = backlog.New(s, func(d *state.Demand) state.Set { return rules.Where(s, d) })
	r.follow()
	r.agenda.Add(agenda...)
	return r
}

// follow brings the backlog and the agenda up to date. It comes after everything that is applied.
func (r *Router) follow() {
	r.state.TakeChanges(func(c *state.Changes) {
		r.agenda.Add(c.Unsettled...)
		r.agenda.Add(r.backlog.Take(c)...)
	})
}

// Resume tells the router the time of day at which a worker begins to lead with it. After an outage, inputs that
// were logged early in it must wait for fresh heartbeats like the rest, and only the worker can know.
func (r *Router) Resume(now time.Time) {
	s := r.state
	r.resumed = !s.LastTick.IsZero() && now.Sub(s.LastTick) > s.Config.SubclusterTimeout
}

// Redo is Step for an input that has been decided before. It takes from the recorded decision only what Resume and
// StoredSince said.
func (r *Router) Redo(in *events.Input, recorded events.Decision) events.Decision {
	r.resumed = facts.Has[*facts.Resumed](recorded.Notes)
	r.restored, _ = facts.Find[*facts.Restored](recorded.Notes)
	return r.Step(in)
}

// Step decides one input. The caller owns the result. Its outputs fit one batch; if work is left over,
// Unfinished says so.
func (r *Router) Step(in *events.Input) events.Decision {
	s, t := r.state, &step{Router: r, in: in}
	resuming := s.Unfinished
	s.BeginStep(in)
	upgrading := s.Rules < RulesVersion
	if upgrading {
		r.agenda.KeepFrom(nil) // the fact puts back what is needed
		t.fact(&facts.RulesRaised{Rules: RulesVersion, Limits: r.limits})
	}
	if r.resumed {
		r.resumed = false
		t.fact(&facts.Resumed{})
	}
	if r.restored != nil {
		t.fact(r.restored)
		r.restored = nil
	}
	if admitted, ok := t.admit(); ok {
		t.must(s.ApplyInput(in, admitted.Prepared))
		if admitted.answer != nil {
			admitted.answer()
		}
	}
	if upgrading { // before anything can take the room that earlier rules had kept
		t.reserveAnew()
	}
	_, ticked := in.Data.(*events.Tick)
	var unfinished *facts.Unfinished
	if !s.Gathering {
		unfinished = t.settle(ticked, resuming)
	}
	if unfinished != nil {
		t.fact(unfinished)
	}
	r.endStep(in, unfinished)
	r.idle.calm = ticked && len(t.decision.Outputs)+len(t.decision.Notes) == 0
	t.decision.ConfigVersion = s.ConfigVersion()
	return t.decision
}

func (r *Router) endStep(in *events.Input, unfinished *facts.Unfinished) {
	s := r.state
	s.EndStep(in, unfinished)
	switch {
	case unfinished != nil:
		r.agenda.KeepFrom(s.Demand(unfinished.Next))
	case !s.Gathering:
		r.agenda.KeepFrom(nil)
	}
	if _, ticked := in.Data.(*events.Tick); ticked {
		r.backlog.Tidy()
	}
}

// Rules returns the version of the rules that made the last decision, or 0 before the first.
func (r *Router) Rules() int { return r.state.Rules }

// Unfinished reports whether the last step left work over. The driver then logs a Continue, though any
// input resumes it.
func (r *Router) Unfinished() bool { return r.state.Unfinished }

// LastSeq returns the sequence of the last input.
func (r *Router) LastSeq() uint64 { return r.state.Seq }

// Snapshot is the router's state at one moment.
type Snapshot = snapshot.Snapshot

// ErrNewerFormat says that a later release wrote a snapshot.
var ErrNewerFormat = snapshot.ErrNewerFormat

// BeginSnapshot starts a snapshot of the state as it is now. The caller calls its Advance between steps until that
// reports it done. One that is under way is completed first.
func (r *Router) BeginSnapshot() *Snapshot {
	for r.saving != nil && !r.saving.Advance() {
	}
	r.saving = snapshot.Begin(r.state, r.agenda.Demands(), func() { r.saving = nil })
	return r.saving
}

// Restore returns the router whose snapshot, of any format, a reader holds.
func Restore(from io.Reader) (*Router, error) {
	s, agenda, err := snapshot.Read(from)
	if err != nil {
		return nil, fmt.Errorf("restore the router's state: %w", err)
	}
	return over(s, agenda), nil
}

// Digest is equal for two routers exactly when they have recorded the same state.
func (r *Router) Digest() (digest [sha256.Size]byte) {
	saved := r.BeginSnapshot()
	for !saved.Advance() {
	}
	hash := sha256.New()
	if _, err := saved.WriteTo(hash); err != nil {
		panic(err) // a hash takes every write, and the state always encodes
	}
	hash.Sum(digest[:0])
	return digest
}
