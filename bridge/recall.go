package bridge

import (
	"cmp"
	"context"
	"slices"

	"github.com/heddle-io/heddle/internal/events"
)

// recall tells a Heddle that was restored from a backup of the attempts that it has lost, once for each restore. It
// returns when that is logged, with the sequence that demand must have reached to show them. Heddle holds all work
// until it hears the next heartbeat, so none of it is placed a second time.
func (b *bridge) recall(ctx context.Context, restored *events.Restored) (seq uint64, err error) {
	if restored == nil {
		return 0, nil
	}
	logged := make(chan uint64, 1)
	b.inbox.push(func() {
		if restored.Time.Equal(b.restored) {
			logged <- 0
			return
		}
		b.logSeq.Store(restored.LogSeq)
		b.recallSince(restored.LogSeq)
		b.afterReports(func() { logged <- b.logSeq.Load() })
	})
	select {
	case seq = <-logged:
		return seq, nil
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

// recallSince reports the attempts at home here that were not yet settled at a log sequence, the earliest first.
func (b *bridge) recallSince(seq uint64) {
	var lost []*attempt
	for key := range b.attempts {
		if a := b.latest(key); a.Home && !a.Former && (a.Settled.IsZero() || a.SettledSeq > seq) {
			lost = append(lost, a)
		}
	}
	slices.SortFunc(lost, func(x, y *attempt) int { return cmp.Compare(x.Number, y.Number) })
	b.Logger.Warn("Heddle was restored from a backup; telling it what has run since", "attempts", len(lost))
	for _, a := range lost {
		b.judge(a)
		recalled := &events.AppRecalled{Report: b.about(a), Set: a.Set, Running: !a.closed(), Outcome: releasedAs[a.Released]}
		if v := a.Verdict; v != nil && !v.Refused {
			recalled.Outcome, recalled.ExitCode, recalled.Message = cmp.Or(v.Outcome, events.OutcomeUnknown), v.ExitCode, v.Message
		}
		b.send(a, recalled)
	}
}

// releasedAs has the reasons for a release that are an attempt's outcome. After any other, the application goes on.
var releasedAs = map[events.Reason]events.Outcome{
	events.ReasonCancelled: events.OutcomeCancelled, events.ReasonTimedOut: events.OutcomeTimedOut, events.ReasonFailed: events.OutcomeFailed,
}
