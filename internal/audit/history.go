// Package audit answers questions about the past from the record alone: whether every decision was
// the right one (Run), what another config would have made of the same inputs (WhatIf), and what
// happened to one application (Explain). It only reads.
package audit

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/journal"
)

// ErrNotKept means that part of the range has been trimmed, or is not in the archive.
var ErrNotKept = errors.New("no longer kept")

// Range selects inputs by their stream timestamps, ends included. A zero end is open.
type Range struct {
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`
}

// History is a stretch of the record, from JetStream or an archive: a state, and the verified commits
// after it. It can be read once, by Run, WhatIf or Export.
type History struct {
	// Progress, if set, is told how many inputs each commit read has added towards Total.
	Progress func(inputs int)

	ns       events.Namespace
	span     Range
	snapshot *journal.Snapshot // nil at the beginning of the log
	total    uint64
	store    store

	begun, ended bool
}

// store is where a History's bytes come from.
type store interface {
	// next is Follower.Next, and returns io.EOF after the last commit.
	next(ctx context.Context) (*journal.Committed, error)
	// stopEarly is called instead of next when the range ends before the store does.
	stopEarly() error
	// keep is told of each input with a payload, which inputs may be asked for later.
	keep(input *journal.Entry) error
	inputs(ctx context.Context, seqs []uint64) ([]journal.Entry, error)
	close()
}

// Total is at most how many inputs will be read, those between the starting state and the range included.
func (h *History) Total() uint64 { return h.total }

// Close frees what the history holds.
func (h *History) Close() { h.store.close() }

func (h *History) start() journal.Commit {
	if h.snapshot == nil {
		return journal.Commit{}
	}
	return h.snapshot.Commit
}

// commit is a commit on its way through the stages of a replay.
type commit struct {
	*journal.Committed
	// Steps[from:to] are in the range. Those before only bring the state up to date.
	from, to int

	inputs    []*events.Input
	recorded  []events.Decision // decoded only where they are needed
	decisions []events.Decision // recomputed

	// err ends the replay once all before it has been dealt with. If Committed is set too, the commit
	// is whole but does not match its hash.
	err error
}

// next returns the next commit, or one whose err is io.EOF after the range. The range begins with the
// first input at or after Since and ends before the first after Until, so it stays one stretch of the
// log even where the clock stepped back.
func (h *History) next(ctx context.Context) *commit {
	if h.ended {
		if err := h.store.stopEarly(); err != nil {
			return &commit{err: err}
		}
		return &commit{err: io.EOF}
	}
	committed, err := h.store.next(ctx)
	c := &commit{Committed: committed, err: err}
	if committed == nil {
		return c
	}
	for ; c.to < len(c.Steps); c.to++ {
		at := c.Steps[c.to].Input.Time
		if h.ended = !h.span.Until.IsZero() && at.After(h.span.Until); h.ended {
			break
		}
		if h.begun = h.begun || !at.Before(h.span.Since); !h.begun {
			c.from++
		}
	}
	if c.Stray != 0 && c.err == nil && h.begun {
		return &commit{err: stray(h.ns, c.Stray)}
	}
	if h.Progress != nil {
		h.Progress(len(c.Steps))
	}
	return c
}

// errEmpty is why an empty range is no pass: a mistyped date must not look like a clean audit.
var errEmpty = errors.New("no decided input lies in that range")

// The faults that only an audit finds.
const (
	FaultStray   journal.Fault = "stray_decision" // no commit accounts for a decision
	FaultDiffers journal.Fault = "decision_differs"
	FaultArchive journal.Fault = "bad_archive"
)

func stray(ns events.Namespace, seq uint64) error {
	return &journal.BrokenError{Fault: FaultStray, Stream: ns.DecisionStream(), Seq: seq,
		Message: fmt.Sprintf("sequence %d in %s belongs to no commit: no worker wrote it", seq, ns.DecisionStream())}
}

func notKept(span Range, begins time.Time) error {
	asked := span.Since
	if asked.IsZero() {
		asked = span.Until
	}
	return fmt.Errorf("%s is %w: the record begins after %s", stamp(asked), ErrNotKept, stamp(begins))
}

// startsAfter reports whether the range asks for nothing from before a state.
func (r Range) startsAfter(state time.Time) bool {
	return (r.Since.IsZero() || r.Since.After(state)) && (r.Until.IsZero() || r.Until.After(state))
}

func stamp(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }
