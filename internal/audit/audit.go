package audit

import (
	"context"
	"errors"
	"time"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/journal"
	"github.com/heddle-io/heddle/internal/router"
)

// maxStretches bounds Report.NotRecomputed. Two releases that take turns to lead could make many.
const maxStretches = 1000

// Report is the result of an audit. After a Failure, the rest covers what came before it.
type Report struct {
	OK      bool     `json:"ok"`
	Failure *Failure `json:"failure,omitzero"`
	Extent
	Decisions uint64 `json:"decisions"` // output events
	// Recomputed counts the inputs that were decided again. The rest were decided under other rules,
	// so only their hashes were checked.
	Recomputed    uint64    `json:"recomputed"`
	NotRecomputed []Stretch `json:"not_recomputed"`
	RulesVersion  int       `json:"rules_version"`
	// Snapshot is the commit whose stored state was taken on trust, if the audit did not start from nothing.
	Snapshot *Link `json:"snapshot,omitzero"`
	Head     *Link `json:"head,omitzero"`
}

// Extent is the inputs that were covered.
type Extent struct {
	Inputs     uint64    `json:"inputs"`
	FirstInput uint64    `json:"first_input,omitzero"`
	LastInput  uint64    `json:"last_input,omitzero"`
	From       time.Time `json:"from,omitzero"`
	To         time.Time `json:"to,omitzero"`
}

func (e *Extent) add(c *commit) {
	if c.from == c.to {
		return
	}
	first, last := &c.Steps[c.from].Input, &c.Steps[c.to-1].Input
	if e.Inputs == 0 {
		e.FirstInput, e.From = first.Seq, first.Time
	}
	e.Inputs, e.LastInput, e.To = e.Inputs+uint64(c.to-c.from), last.Seq, last.Time
}

// Stretch is a run of inputs that were decided under one other rules version.
type Stretch struct {
	RulesVersion int `json:"rules_version"`
	Extent
}

// Link is a commit's place in the hash chain. Its hash vouches for the whole record up to it.
type Link struct {
	Commit    uint64    `json:"commit"` // the record's sequence in the decision stream
	Hash      string    `json:"hash"`
	LastInput uint64    `json:"last_input"`
	Time      time.Time `json:"time"`
}

func linkOf(c *journal.Commit) *Link {
	return &Link{Commit: c.Seq, Hash: c.Hash.String(), LastInput: c.LastInput, Time: c.Time}
}

// Failure is the first thing that is wrong.
type Failure struct {
	Fault    journal.Fault `json:"fault"`
	Stream   string        `json:"stream,omitempty"`
	Sequence uint64        `json:"sequence,omitzero"` // in Stream
	Message  string        `json:"message"`
	// For a decision that differs: its input's sequence, and both versions. One that is nil does not exist.
	Input      uint64   `json:"input,omitzero"`
	Recorded   *Version `json:"recorded,omitzero"`
	Recomputed *Version `json:"recomputed,omitzero"`
}

func (f *Failure) Error() string { return f.Message }

// Version is one version of an output, or with no subject, of an input's notes.
type Version struct {
	Subject string `json:"subject,omitempty"`
	Body    string `json:"body"`
}

// FailedReport turns an error that says the record is broken into a report. It returns any other as it is.
func FailedReport(err error) (*Report, error) {
	return (&Report{RulesVersion: router.RulesVersion}).end(err)
}

func (r *Report) end(err error) (*Report, error) {
	if broken, ok := errors.AsType[*journal.BrokenError](err); ok {
		r.Failure = &Failure{Fault: broken.Fault, Stream: broken.Stream, Sequence: broken.Seq, Message: err.Error()}
	} else if r.Failure, ok = errors.AsType[*Failure](err); !ok && err != nil {
		return nil, err
	}
	r.OK = r.Failure == nil
	return r, nil
}

// FaultHead means that the chain does not pass through a head that was kept from an earlier audit.
const FaultHead journal.Fault = "head_missing"

// Run decides every input of the history again, compares the outputs byte for byte and the notes, and
// checks the hash chain. If keptHead is not empty, the chain must pass through that hash. What is wrong
// with the record is in the report; an error means that there is no verdict.
func Run(ctx context.Context, h *History, keptHead string) (*Report, error) {
	report := &Report{RulesVersion: router.RulesVersion}
	if h.snapshot != nil {
		report.Snapshot = linkOf(&h.snapshot.Commit)
	}
	headSeen := keptHead == "" || report.Snapshot != nil && keptHead == report.Snapshot.Hash
	otherRules := func(c *commit) bool { return c.Rules != router.RulesVersion }
	comparer := comparer{history: h}

	err := replay{
		history:       h,
		wantsRecorded: otherRules,
		decide: func(state *router.Router, c *commit) error {
			if otherRules(c) {
				return record(state, c, c.from, c.to)
			}
			c.decisions = make([]events.Decision, c.to)
			for i := c.from; i < c.to; i++ {
				c.decisions[i] = state.Step(c.inputs[i])
			}
			return nil
		},
		judge: func(ctx context.Context, c *commit) error {
			if err := comparer.compare(ctx, c); err != nil || c.err != nil {
				return err
			}
			report.add(c)
			headSeen = headSeen || keptHead == report.Head.Hash
			return nil
		},
	}.run(ctx)
	if err == nil && !headSeen {
		err = &Failure{Fault: FaultHead, Message: "the chain does not pass through " + keptHead +
			": the record was rewritten or cut short since that head was taken, or the head lies outside this range"}
	}
	return report.end(err)
}

func (r *Report) add(c *commit) {
	r.Head = linkOf(&c.Commit)
	r.Extent.add(c)
	for i := c.from; i < c.to; i++ {
		r.Decisions += uint64(len(c.Steps[i].Outputs))
	}
	if c.Rules == r.RulesVersion || c.from == c.to {
		r.Recomputed += uint64(c.to - c.from)
		return
	}
	n := len(r.NotRecomputed)
	if n == 0 || n < maxStretches && (r.NotRecomputed[n-1].RulesVersion != c.Rules || r.NotRecomputed[n-1].LastInput+1 != c.FirstInput()) {
		r.NotRecomputed = append(r.NotRecomputed, Stretch{RulesVersion: c.Rules})
	}
	r.NotRecomputed[len(r.NotRecomputed)-1].add(c)
}
