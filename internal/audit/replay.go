package audit

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"sync"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/journal"
	"github.com/heddle-io/heddle/internal/router"
)

// stageDepth is how many commits may wait between two stages. With the size of a commit it bounds the
// memory that a replay needs beside the router's state.
const stageDepth = 2

// replay drives the real router through a history, for an audit or a what-if. Reading, decoding,
// deciding and judging are stages that run side by side and keep the log's order.
type replay struct {
	history *History
	// wantsRecorded says whether decide needs the recorded decisions of a commit's steps in the range.
	wantsRecorded func(*commit) bool
	// decide takes a commit's steps in the range. The router has recorded all that came before.
	decide func(*router.Router, *commit) error
	// judge sees each commit last, on the caller's goroutine.
	judge func(context.Context, *commit) error
}

// run returns the first error in the log's order.
func (p replay) run(ctx context.Context) error {
	state, err := p.history.restore()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	var stages sync.WaitGroup
	defer stages.Wait()
	defer cancel()

	// Decoding is the dearest stage, so commits are decoded in parallel; each waits in line as a promise.
	promises := make(chan chan *commit, min(runtime.GOMAXPROCS(0), 4))
	decided := make(chan *commit, stageDepth)
	stages.Go(func() {
		defer close(promises)
		for last := false; !last; {
			c, promise := p.history.next(ctx), make(chan *commit, 1)
			last = c.err != nil
			if !send(ctx, promises, promise) {
				return
			}
			stages.Go(func() { promise <- p.decode(c) })
		}
	})
	stages.Go(func() {
		defer close(decided)
		for promise := range promises {
			c := <-promise
			if c.Committed != nil {
				if err := p.step(state, c); err != nil {
					c = c.failed(err)
				}
			}
			if last := c.err != nil; !send(ctx, decided, c) || last {
				return
			}
		}
	})

	inputs := 0
	for c := range decided {
		if c.Committed != nil {
			if err := p.judge(ctx, c); err != nil {
				return err
			}
			inputs += c.to - c.from
		}
		switch {
		case c.err == io.EOF && inputs == 0: //nolint:errorlint // A wrapped EOF is a failure, not the end.
			return errEmpty
		case c.err == io.EOF: //nolint:errorlint // As above.
			return nil
		case c.err != nil:
			return c.err
		}
	}
	return ctx.Err()
}

func send[T any](ctx context.Context, to chan<- T, value T) bool {
	select {
	case to <- value:
		return true
	case <-ctx.Done():
		return false
	}
}

// failed returns the end of the replay. A hash that does not match is the cause of any other trouble.
func (c *commit) failed(err error) *commit {
	if c.err != nil {
		err = c.err
	}
	return &commit{err: err}
}

func (h *History) restore() (state *router.Router, err error) {
	if h.snapshot == nil {
		return router.New(), nil
	}
	err = h.snapshot.Restore(func(r io.Reader) error {
		if state, err = router.Restore(r); errors.Is(err, router.ErrNewerFormat) {
			return fmt.Errorf("the snapshot is %w", journal.ErrNewerFormat)
		}
		return err
	})
	return state, err
}

func (p replay) decode(c *commit) *commit {
	if c.Committed == nil {
		return c
	}
	if broken, ok := errors.AsType[*journal.BrokenError](c.err); ok && broken.Fault == journal.FaultInput {
		return c.failed(nil) // deciding a changed input would blame the decision
	}
	ns, recorded := p.history.ns, c.from
	if p.wantsRecorded(c) {
		recorded = c.to
	}
	c.inputs, c.recorded = make([]*events.Input, c.to), make([]events.Decision, recorded)
	for i := range c.inputs {
		c.inputs[i] = c.Steps[i].Input.Input(ns)
	}
	for i := range c.recorded {
		var err error
		if c.recorded[i], err = c.Steps[i].Decision(ns); err != nil {
			return c.failed(err)
		}
	}
	return c
}

func (p replay) step(state *router.Router, c *commit) error {
	if err := record(state, c, 0, c.from); err != nil {
		return err
	}
	return p.decide(state, c)
}

// record takes the recorded decisions of some steps as facts.
func record(state *router.Router, c *commit, from, to int) error {
	for i := from; i < to; i++ {
		if err := state.Record(c.inputs[i], c.recorded[i]); err != nil {
			return &journal.BrokenError{Fault: journal.FaultRecord, Seq: c.Seq, Message: fmt.Sprintf(
				"the decision of input %d, made under rules version %d, does not fit the state: %v", c.inputs[i].Seq, c.Rules, err)}
		}
	}
	return nil
}
