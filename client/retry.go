package client

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/nats-io/nats.go"

	"github.com/heddle-io/heddle/internal/journal"
)

// takeover is how long nobody may answer while a standby takes the lead. A longer silence, from the
// very first call on, means that nobody is there.
const takeover = 4 * time.Second

// ErrNoWorker means that NATS is there, but no worker answers in the namespace.
var ErrNoWorker = errors.New("no worker answers")

// retry runs try until it succeeds or fails for good. seen remembers that the other side exists.
func (c *Client) retry(ctx context.Context, seen *atomic.Bool, try func(context.Context) error) error {
	started := time.Now()
	var last error
	err := c.guarded(ctx, func(ctx context.Context) error {
		return backoff.Retry(func() error {
			err := try(ctx)
			if ctx.Err() == nil {
				last = err
			}
			nobody := errors.Is(err, nats.ErrNoResponders) && !seen.Load() && time.Since(started) > takeover
			if nobody || journal.IsFull(err) || err != nil && !journal.Transient(err) {
				return backoff.Permanent(err)
			}
			return err
		}, pace(ctx))
	})

	_, denied := errors.AsType[*DeniedError](err)
	switch {
	case err == nil:
		seen.Store(true)
		return nil
	case denied, errors.Is(err, context.Canceled):
		return err
	case errors.Is(err, nats.ErrConnectionClosed) && c.Conn.LastError() != nil:
		return fmt.Errorf("%w, after: %w", err, c.Conn.LastError()) // such as a login that was revoked
	case errors.Is(last, nats.ErrNoResponders):
		return c.noWorker()
	case errors.Is(err, context.DeadlineExceeded) && last != nil && !errors.Is(last, context.DeadlineExceeded):
		return fmt.Errorf("gave up after %s: %w", time.Since(started).Round(time.Second), last)
	case errors.Is(err, context.DeadlineExceeded):
		return errNoAnswer
	}
	return err
}

func (c *Client) noWorker() error {
	return fmt.Errorf("%w in namespace %q at %s: start `worker` on that server, or check --nats and --namespace, and through a leaf node --js-domain",
		ErrNoWorker, c.Namespace, Redact(c.Conn.ConnectedUrl()))
}

var errNoAnswer = fmt.Errorf("no answer in time: look at `heddle status`, or raise --timeout (%w)", context.DeadlineExceeded)

// errNotYet asks Await to look again.
var errNotYet = errors.New("not yet")

// Await calls done, ever less often, until it says so, fails, or the context ends.
func Await(ctx context.Context, done func() (bool, error)) error {
	err := backoff.Retry(func() error {
		ok, err := done()
		if err == nil && !ok {
			return errNotYet
		}
		return backoff.Permanent(err)
	}, pace(ctx))
	if errors.Is(err, context.DeadlineExceeded) {
		return errNoAnswer
	}
	return err
}

func pace(ctx context.Context) backoff.BackOff {
	return backoff.WithContext(backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(5*time.Millisecond),
		backoff.WithMaxInterval(250*time.Millisecond),
		backoff.WithMaxElapsedTime(0),
	), ctx)
}
