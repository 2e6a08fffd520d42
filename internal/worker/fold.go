package worker

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/journal"
	"github.com/heddle-io/heddle/internal/router"
)

// fold starts the fold, and logs what it says for as long as the term lasts.
func (t *term) fold(ctx context.Context) error {
	if err := t.startFold(ctx); err != nil {
		return err
	}
	due := time.NewTimer(0)
	defer due.Stop()
	for troubled := false; ; {
		entries, next := t.heartbeats.poll(troubled)
		var err error
		if troubled, err = t.logEntries(ctx, entries); err != nil {
			return err
		}
		due.Reset(time.Until(next))
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-t.heartbeats.sooner:
		case <-due.C:
		}
	}
}

// startFold waits until the router has seen all that earlier folds logged. A fold writes only what has
// changed, so one that began from less would never correct the difference.
func (t *term) startFold(ctx context.Context) error {
	fence, err := t.leader.FenceLog(ctx)
	if err != nil {
		return err
	}
	if err := t.WaitDecided(ctx, fence); err != nil {
		return err
	}
	err = send(ctx, t.questions, func(r *router.Router, _ context.Context) {
		t.heartbeats.start(r)
		close(t.folding)
	})
	if err == nil {
		<-t.folding
	}
	return err
}

// logEntries writes to the log, and retries through outages and a full stream. It reports whether it had
// to, since what keeps entries from the server may also have kept heartbeats from the fold.
//
// A failed write may have landed. Views say the same twice, but a tick would count its time twice and
// vouch for a view that is no longer fresh, so ticks are not sent again.
func (t *term) logEntries(ctx context.Context, entries []events.InputData) (troubled bool, err error) {
	if len(entries) == 0 {
		return false, nil
	}
	messages := make([]events.Message, len(entries))
	for i, entry := range entries {
		if messages[i], err = t.ns.EncodeInput(events.Envelope{}, entry); err != nil {
			return false, fmt.Errorf("encode %s: %w", entry.Name(), err)
		}
	}
	pace := backoff.NewExponentialBackOff(backoff.WithInitialInterval(20*time.Millisecond),
		backoff.WithMaxInterval(500*time.Millisecond), backoff.WithMaxElapsedTime(0))
	err = backoff.Retry(func() error {
		_, err := t.leader.WriteSystem(ctx, messages)
		if err == nil {
			if len(messages) > 0 {
				t.logFailing.Store(nil)
			}
			return nil
		}
		if !journal.Transient(err) {
			return backoff.Permanent(err)
		}
		t.logFailed.Do(func() { t.log.Warn("cannot write to the log; retrying", "error", err) })
		t.logFailing.CompareAndSwap(nil, new(time.Now()))
		troubled = true
		messages = slices.DeleteFunc(messages, func(m events.Message) bool { return m.Subject == t.ns.SysTick() })
		return err
	}, backoff.WithContext(pace, ctx))
	return troubled, err
}

// logContinues gives the router further steps while it has work left over.
func (t *term) logContinues(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-t.unfinished:
		}
		if _, err := t.logEntries(ctx, []events.InputData{&events.Continue{}}); err != nil {
			return err
		}
	}
}
