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
	"github.com/heddle-io/heddle/internal/replay"
)

// ErrNotKept means that part of the range has been trimmed, or is not in the archive.
var ErrNotKept = errors.New("no longer kept")

// Range selects inputs by their stream timestamps, ends included. A zero end is open.
type Range struct {
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`
}

// History is a stretch of the record, from JetStream or an archive: a state, and the verified commits
// after it. It can be read once, by Run, WhatIf, Export, Explain or Walk.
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
	// needed visits the inputs from before the starting snapshot that its state still refers to. It is
	// called at most once, before next.
	needed(ctx context.Context, start *journal.Snapshot, visit func(*journal.Entry)) error
	// payloads is called at most once, in place of needed.
	payloads(ctx context.Context) (payloadSource, error)
	close()
}

// Span returns the range that was asked for, with its open ends closed by an archive's.
func (h *History) Span() Range { return h.span }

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

// next returns the next commit, or one whose Err is io.EOF after the range. The range begins with the
// first input at or after Since and ends before the first after Until, so it stays one stretch of the
// log even where the clock stepped back.
func (h *History) next(ctx context.Context) *replay.Commit {
	if h.ended {
		if err := h.store.stopEarly(); err != nil {
			return &replay.Commit{Err: err}
		}
		return &replay.Commit{Err: io.EOF}
	}
	committed, err := h.store.next(ctx)
	c := &replay.Commit{Committed: committed, Err: err}
	if committed == nil {
		return c
	}
	for ; c.To < len(c.Steps); c.To++ {
		at := c.Steps[c.To].Input.Time
		h.ended = !h.span.Until.IsZero() && at.After(h.span.Until)
		if h.ended {
			break
		}
		h.begun = h.begun || !at.Before(h.span.Since)
		if !h.begun {
			c.From++
		}
	}
	if c.Stray != 0 && c.Err == nil && h.begun {
		return &replay.Commit{Err: stray(h.ns, c.Stray)}
	}
	if h.Progress != nil {
		h.Progress(len(c.Steps))
	}
	return c
}

// Walk visits the history's commits, with their hashes checked but nothing decoded, until visit fails.
// The first ones may have no step in the range.
func (h *History) Walk(ctx context.Context, visit func(*replay.Commit) error) error {
	for {
		c := h.next(ctx)
		if c.Err == io.EOF { //nolint:errorlint // A wrapped EOF is a failure, not the end.
			return nil
		}
		if c.Err != nil {
			return c.Err
		}
		if err := visit(c); err != nil {
			return err
		}
	}
}

// Namespace returns the federation whose history it is.
func (h *History) Namespace() events.Namespace { return h.ns }

// errEmpty is why an empty range is no pass: a mistyped date must not look like a clean audit.
var errEmpty = errors.New("no decided input lies in that range")

// The faults that only an audit finds.
const (
	FaultStray   journal.Fault = "stray_decision" // no commit accounts for a decision
	FaultDiffers journal.Fault = "decision_differs"
	FaultArchive journal.Fault = "bad_archive"
	FaultRules   journal.Fault = "bad_rules_version"
	FaultPromise journal.Fault = "promise_broken" // by a decision that is not recomputed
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
