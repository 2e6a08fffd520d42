package worker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/journal"
	"github.com/heddle-io/heddle/internal/router"
	"github.com/heddle-io/heddle/internal/telemetry"
)

// state is a router and where it stands in the streams. One goroutine owns it.
type state struct {
	router *router.Router
	// head is the last commit recorded. A leader's router runs ahead of it.
	head journal.Commit
	// tail is what a recovery would have to record on top of the last snapshot.
	tail tail
}

// restore returns the state of the newest sound snapshot, or the empty one.
func (w *Worker) restore(ctx context.Context) (*state, error) {
	stored, err := w.journal.Snapshots(ctx)
	if err != nil {
		return nil, err
	}
	s := &state{router: router.New(), tail: tail{since: time.Now()}}
	s.head, err = w.journal.Recover(ctx, func(from io.Reader) error {
		restored, err := restoreRouter(from)
		if err == nil {
			s.router = restored
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	for _, snapshot := range stored {
		if snapshot.CommitSeq > s.head.Seq {
			w.telemetry.SnapshotLost(telemetry.SnapshotCorrupt)
		}
	}
	if s.head.Seq != 0 {
		s.tail.since = s.head.Time
	}
	return s, nil
}

// restoreRouter is router.Restore with a newer format named in the journal's terms, so that such a
// snapshot stops the worker instead of passing for a damaged one.
func restoreRouter(from io.Reader) (*router.Router, error) {
	restored, err := router.Restore(from)
	if errors.Is(err, router.ErrNewerFormat) {
		return nil, fmt.Errorf("%w: %w", journal.ErrNewerFormat, err)
	}
	return restored, err
}

// recorded is a commit, decoded and ready for the router, or the failure to read one.
type recorded struct {
	commit    *journal.Committed
	inputs    []*events.Input
	decisions []events.Decision
	err       error
}

// record applies a commit to the router.
func (s *state) record(r recorded) error {
	if r.err != nil {
		return r.err
	}
	for i, in := range r.inputs {
		if err := s.router.Record(in, r.decisions[i]); err != nil {
			return fmt.Errorf("%w: the decision on input %d does not fit the state: %w", journal.ErrBroken, in.Seq, err)
		}
		s.tail.add(&r.commit.Steps[i].Input, &r.decisions[i])
	}
	s.head = r.commit.Commit
	return nil
}

// readCommits delivers the commits after one, until stop is called or one cannot be read. Reading,
// decoding and the caller's recording overlap.
func (w *Worker) readCommits(ctx context.Context, after journal.Commit) (commits <-chan recorded, stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	read, decoded := make(chan recorded, 1), make(chan recorded, 1)
	var stages sync.WaitGroup
	stages.Go(func() {
		defer close(read)
		follower := w.journal.Follow(after)
		defer follower.Close()
		for {
			commit, err := follower.Next(ctx)
			if send(ctx, read, recorded{commit: commit, err: err}) != nil || err != nil {
				return
			}
		}
	})
	stages.Go(func() {
		for r := range read {
			if r.err == nil {
				r.err = r.decode(w.ns)
			}
			if send(ctx, decoded, r) != nil {
				return
			}
		}
	})
	return decoded, func() {
		cancel()
		stages.Wait()
	}
}

func (r *recorded) decode(ns events.Namespace) (err error) {
	steps := r.commit.Steps
	r.inputs, r.decisions = make([]*events.Input, len(steps)), make([]events.Decision, len(steps))
	var inputs sync.WaitGroup
	inputs.Go(func() {
		for i := range steps {
			r.inputs[i] = steps[i].Input.Input(ns)
		}
	})
	for i := 0; i < len(steps) && err == nil; i++ {
		r.decisions[i], err = steps[i].Decision(ns)
	}
	inputs.Wait()
	return err
}

// recordThrough records the commits up to the one with this sequence.
func (s *state) recordThrough(ctx context.Context, commits <-chan recorded, last uint64, each func(recorded)) error {
	for s.head.Seq < last {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case r := <-commits:
			if err := s.record(r); err != nil {
				return err
			}
			each(r)
		}
	}
	return nil
}
