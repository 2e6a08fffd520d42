package audit

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/heddle-io/heddle/internal/journal"
	"github.com/heddle-io/heddle/internal/replay"
	"github.com/heddle-io/heddle/internal/router"
)

// replay drives the real router through a history, and returns the first error in the log's order.
// Visit gets each commit with a router that has recorded all that came before the range, and does the
// rest itself. With recompute, the outputs that today's rules made in the range are left undecoded.
//
// A commit that does not match its hash is visited too, so that an audit can show what differs.
func (h *History) replay(ctx context.Context, recompute bool, visit func(*router.Router, *replay.Commit) error) error {
	state, err := h.restore()
	if err != nil {
		return err
	}
	rules := h.start().Rules
	commits, stop := replay.Read(ctx, h.ns, func(ctx context.Context) *replay.Commit {
		c := h.next(ctx)
		if c.Committed == nil {
			return c
		}
		if broken, ok := errors.AsType[*journal.BrokenError](c.Err); ok && broken.Fault == journal.FaultInput {
			return &replay.Commit{Err: c.Err} // deciding a changed input would blame the decision
		}
		if err := h.checkRules(c, rules); err != nil {
			return &replay.Commit{Err: c.Blame(err)}
		}
		rules, c.Recompute = c.Rules, recompute && c.Rules == router.RulesVersion
		return c
	})
	defer stop()

	for inputs := 0; ; {
		var c *replay.Commit
		select {
		case <-ctx.Done():
			return ctx.Err()
		case c = <-commits:
		}
		if c.Committed != nil {
			if err := c.Record(state, c.From); err != nil {
				return c.Blame(err)
			}
			if err := visit(state, c); err != nil {
				return err
			}
			inputs += c.To - c.From
		}
		switch {
		case c.Err == io.EOF && inputs == 0: //nolint:errorlint // A wrapped EOF is a failure, not the end.
			return errEmpty
		case c.Err == io.EOF: //nolint:errorlint // As above.
			return nil
		case c.Err != nil:
			return c.Err
		}
	}
}

// Start returns the state before Walk's first commit, and its time. At the beginning of the log that is
// an empty router and the zero time.
func (h *History) Start() (*router.Router, time.Time, error) {
	state, err := h.restore()
	return state, h.start().Time, err
}

func (h *History) restore() (state *router.Router, err error) {
	if h.snapshot == nil {
		return router.New(), nil
	}
	err = h.snapshot.Restore(func(r io.Reader) error {
		state, err = replay.Restore(r)
		return err
	})
	return state, err
}

// checkRules refuses a commit that no series of upgrades could have put after one of the version before.
func (h *History) checkRules(c *replay.Commit, before int) error {
	switch {
	case c.Rules < 1 || c.Rules > router.RulesVersion:
		return h.wrongRules(c, "which this release does not know (it has 1 to %d): if Heddle was upgraded, audit with that release", router.RulesVersion)
	case c.Rules < before:
		return h.wrongRules(c, "but follows one of version %d, and the version never falls", before)
	}
	return nil
}

func (h *History) wrongRules(c *replay.Commit, why string, other int) error {
	return &journal.BrokenError{Fault: FaultRules, Stream: h.ns.DecisionStream(), Seq: c.Seq,
		Message: fmt.Sprintf("commit %d names rules version %d, "+why, c.Seq, c.Rules, other)}
}
