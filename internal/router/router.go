// Package router turns the log's inputs into decisions. It is a pure state machine: it has no clock, no
// source of chance, no lock and no I/O, so the same log always gives the same decisions.
//
// This package sequences a step. The state package owns the data, and the policy and split packages make
// the choices. Step records each output as soon as it is decided, through the same mutators that Record
// uses, so a router that only recorded is in the state of the one that decided.
package router

import (
	"fmt"
	"time"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/router/policy"
	"github.com/heddle-io/heddle/internal/router/split"
	"github.com/heddle-io/heddle/internal/router/state"
)

// RulesVersion rises with every change that can alter a decision, down to the wording of a message. The
// audit recomputes only what was decided under its own version.
const RulesVersion = 1

// Router decides. One goroutine owns it.
type Router struct {
	state    *state.State
	survey   *policy.Survey
	splitter *split.Splitter
	judge    state.Judge
	rooms    *RoomLog

	// The step in progress.
	in       *events.Input
	decision events.Decision
	bytes    int // roughly, of its outputs
	merging  merging

	// calm is true when the last input was a tick that changed nothing.
	calm bool

	grants   []match             // what admitGrant found
	wereAway []*state.Subcluster // where the reported attempt was besides its home, before the report
	classes  []*state.Class
	waiters  []*state.Waiter
	queues   []*state.Queue
	places   []state.Place
}

// New returns a router that has seen no input.
func New() *Router { return over(state.New()) }

func over(s *state.State) *Router {
	r := &Router{state: s, survey: policy.NewSurvey(s), splitter: split.New(s)}
	r.judge = func(class *state.Class) (bool, state.Block) {
		r.judgeClass(class)
		return r.survey.Placeable(), r.survey.Block
	}
	return r
}

// Step decides one input. The caller owns the result. Its outputs fit one batch; if work is left over,
// Unfinished says so.
func (r *Router) Step(in *events.Input) events.Decision {
	s := r.state
	r.in, r.decision, r.bytes = in, events.Decision{}, 0
	r.merging.stop()
	resuming := s.Unfinished
	s.BeginStep(in)
	if prepared, accepted := r.admit(); accepted {
		r.must(s.RecordInput(in, prepared))
		r.answer()
	}
	_, ticked := in.Data.(*events.Tick)
	if !s.Gathering {
		if nextTask, finished := r.settle(ticked, resuming); !finished {
			r.note(events.Note{Kind: state.NoteUnfinished, Value: int64(nextTask)})
		}
	}
	s.EndStep(in, r.decision.Notes)
	decision := r.decision
	decision.ConfigVersion = s.ConfigVersion()
	r.in, r.decision = nil, events.Decision{}
	r.calm = ticked && len(decision.Outputs)+len(decision.Notes) == 0
	return decision
}

// Record takes in an input with the decision that was published for it, without deciding anything. After
// an error the router must not be used.
func (r *Router) Record(in *events.Input, d events.Decision) error {
	if err := r.record(in, d); err != nil {
		return fmt.Errorf("record the decision on input %d: %w", in.Seq, err)
	}
	return nil
}

func (r *Router) record(in *events.Input, d events.Decision) error {
	s := r.state
	r.calm = false
	s.BeginStep(in)
	if !passedOver(d) {
		if err := s.RecordInput(in, state.Prepared{}); err != nil {
			return err
		}
	}
	notes := d.Notes
	for i := 0; i <= len(d.Outputs); i++ {
		for ; len(notes) > 0 && notes[0].Before <= i; notes = notes[1:] {
			if err := s.RecordNote(&notes[0]); err != nil {
				return err
			}
		}
		if i < len(d.Outputs) {
			if err := s.RecordOutput(d.Outputs[i].Data); err != nil {
				return err
			}
		}
	}
	s.EndStep(in, d.Notes)
	return nil
}

// passedOver reports whether a decision says that its input changed nothing.
func passedOver(d events.Decision) bool {
	if len(d.Notes) > 0 && d.Notes[0].Kind == state.NotePassedOver {
		return true
	}
	if len(d.Outputs) == 0 {
		return false
	}
	_, refused := d.Outputs[0].Data.(*events.InputRefused)
	return refused
}

// must stops on a broken invariant. No input can cause one: admit refuses what the state cannot take.
func (r *Router) must(err error) {
	if err != nil {
		panic(fmt.Sprintf("router: input %d: %v", r.in.Seq, err))
	}
}

// emit publishes and records an output that is about an application, or with nil about the input.
func (r *Router) emit(app *state.App, data events.OutputData) {
	r.merging.stop()
	r.publish(app, data)
	r.must(r.state.RecordOutput(data))
}

func (r *Router) publish(app *state.App, data events.OutputData) *events.Output {
	if r.decision.Outputs == nil {
		r.decision.Outputs = make([]events.Output, 0, 2)
	}
	r.decision.Outputs = append(r.decision.Outputs, events.Output{Data: data, Trace: r.trace(app)})
	return &r.decision.Outputs[len(r.decision.Outputs)-1]
}

// trace keeps an application's outputs in its own trace when another's input made room for it.
func (r *Router) trace(app *state.App) events.Trace {
	if app == nil {
		return r.in.Trace
	}
	if r.in.Trace.Parent != "" {
		if tenant, name, ok := events.AppOf(r.in.Data); ok && name == app.Name && tenant == app.Tenant.Name {
			return r.in.Trace
		}
	}
	return app.Trace()
}

func (r *Router) note(note events.Note) {
	r.merging.stop()
	note.Before = len(r.decision.Outputs)
	r.decision.Notes = append(r.decision.Notes, note)
	r.must(r.state.RecordNote(&note))
}

func (r *Router) noteDemand(kind events.NoteKind, d *state.Demand, subcluster string, value int64) {
	r.note(events.Note{Kind: kind, Tenant: d.App.Tenant.Name, App: d.App.Name, ID: d.ID, Subcluster: subcluster, Value: value})
}

// Draw is the number that stands in for chance in an attempt's decisions. A weighted pick falls at
// Draw * sum / 2^64 along the candidates' weights, in the order of their names.
func Draw(tenant, app string, attempt int32) uint64 { return policy.Draw(tenant, app, attempt) }

// waited returns how long a demand has been held, in service time.
func (r *Router) waited(d *state.Demand) time.Duration {
	if d.Waiter == nil {
		return 0
	}
	return r.state.Now - d.Waiter.Since
}
