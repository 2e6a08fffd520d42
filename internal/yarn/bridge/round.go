package bridge

import (
	"context"
	"encoding/hex"
	"log/slog"
	"math"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/yarn/rm"
)

// concurrentSteps bounds the requests that are open at the ResourceManager.
const concurrentSteps = 8

// round brings each attempt a step forward. One request covers all the applications that merely go on
// waiting or running. An attempt that fails backs off alone, and holds up no other.
func (b *bridge) round(ctx context.Context) error {
	attempts := b.ledger.all()
	if len(attempts) == 0 {
		return nil
	}
	active, err := b.rm.Active(ctx, b.subclusterTag())
	if err != nil {
		return err
	}
	listed := make(map[string]*rm.App, len(active))
	for i, app := range active {
		listed[app.ID] = &active[i]
	}

	var steps errgroup.Group
	steps.SetLimit(concurrentSteps)
	for _, a := range attempts {
		if ctx.Err() == nil && !time.Now().Before(a.retryAt) {
			steps.Go(func() error {
				b.schedule(ctx, &a, b.step(ctx, &a, listed[a.Application]))
				return nil
			})
		}
	}
	_ = steps.Wait() // each step keeps its own error
	return b.sweep(ctx)
}

// schedule sets when an attempt's next step is due, after a step that returned err.
func (b *bridge) schedule(ctx context.Context, a *attempt, err error) {
	if err == nil || ctx.Err() != nil {
		b.ledger.remember(a, func(a *attempt) { a.backOff = nil })
		return
	}
	var wait time.Duration
	b.ledger.remember(a, func(a *attempt) {
		if a.backOff == nil {
			a.backOff = b.newBackOff(attemptPatience)
		}
		wait = a.backOff.NextBackOff()
		a.retryAt = time.Now().Add(wait)
	})
	b.log(a.attemptID).Warn("cannot go on with an application", "application", a.Application, "error", err, "retry_in", wait.Round(time.Millisecond))
}

// sweep forgets the attempts whose outcome the router has taken in. Before that, its demand still lists
// them, and a restart would take them for new.
func (b *bridge) sweep(ctx context.Context) error {
	reported := slices.DeleteFunc(b.ledger.all(), func(a attempt) bool { return a.reportSeq == 0 })
	if len(reported) == 0 || !b.demand.TryLock() {
		return nil
	}
	defer b.demand.Unlock()
	end, err := b.desired(ctx, events.DesiredQuery{After: math.MaxInt64}) // an empty page, for its sequence
	if err != nil {
		return nil // without a worker they wait, and the other attempts go on
	}
	for _, a := range reported {
		if a.reportSeq <= end.LogSeq {
			if err := b.ledger.forget(a.attemptID); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *bridge) log(id attemptID) *slog.Logger {
	return b.Logger.With("tenant", id.Tenant, "app", id.App, "attempt", id.Attempt)
}

// subclusterTag is on every application of this bridge. It is a digest because YARN puts tags in lower
// case, and takes only 100 characters.
func (b *bridge) subclusterTag() string {
	key := events.AppKey(string(b.heddle.Namespace), b.Subcluster)
	return "heddle-" + hex.EncodeToString(key[:8])
}

func (b *bridge) attemptTag(id attemptID) string { return b.subclusterTag() + "-" + id.digest() }
