package bridge

import (
	"context"

	"github.com/heddle-io/heddle/internal/events"
)

// grant reports the master's first container, if it has had one. YARN's own retries of the master stay
// its own business: they are the same demand, and heartbeats show the room that they take.
func (b *bridge) grant(ctx context.Context, a *attempt) error {
	if a.Master == (events.Container{}) {
		master, err := b.rm.FirstMaster(ctx, a.Application)
		if err != nil || master == nil {
			return err
		}
		container := events.Container{Container: master.Container, Node: master.Host()}
		if err := b.ledger.update(a, func(a *attempt) { a.Master = container }); err != nil {
			return err
		}
	}
	if a.granted {
		return nil
	}
	grant := &events.ContainersGranted{Report: b.about(a), ID: new(int64(masterID)), Containers: []events.Container{a.Master}}
	if _, err := b.report(ctx, a, grant); err != nil {
		return err
	}
	b.ledger.remember(a, func(a *attempt) { a.granted = true })
	b.log(a.attemptID).Info("granted", "application", a.Application, "container", a.Master.Container, "node", a.Master.Node)
	return nil
}

// end settles an attempt. The outcome is saved first: once a refusal is out, the application may run
// elsewhere, and no restart may try it here again.
func (b *bridge) end(ctx context.Context, a *attempt, o outcome) error {
	if err := b.ledger.update(a, func(a *attempt) { a.Outcome, a.request = o, nil }); err != nil {
		return err
	}
	if o.Refused {
		b.log(a.attemptID).Warn("refused", "reason", o.Reason)
	} else {
		b.log(a.attemptID).Info("ended", "reason", o.Reason)
	}
	return b.reportOutcome(ctx, a)
}

func (b *bridge) reportOutcome(ctx context.Context, a *attempt) error {
	// Heddle is done with an attempt that it has stopped. A release of only the master leaves the
	// application open, so that is answered.
	if a.Released != "" && a.Released != events.ReasonReleased && a.Released != events.ReasonSurplus {
		return b.ledger.forget(a.attemptID)
	}
	if a.reportSeq != 0 {
		return nil
	}
	var last events.InputData = &events.AppFinished{Report: b.about(a), Reason: a.Outcome.Reason}
	if a.Outcome.Refused {
		last = &events.AppRefused{Report: b.about(a), Reason: a.Outcome.Reason}
	} else if a.Master != (events.Container{}) {
		if _, err := b.report(ctx, a, &events.ContainersEnded{Report: b.about(a), Containers: []string{a.Master.Container}}); err != nil {
			return err
		}
	}
	seq, err := b.report(ctx, a, last)
	if err == nil {
		b.ledger.remember(a, func(a *attempt) { a.reportSeq = seq })
	}
	return err
}

func (b *bridge) about(a *attempt) events.Report {
	return events.Report{Subcluster: b.Subcluster, Tenant: a.Tenant, App: a.App, Attempt: a.Attempt}
}

// report logs one event about an attempt, and returns its sequence.
func (b *bridge) report(ctx context.Context, a *attempt, data events.InputData) (uint64, error) {
	message, err := b.heddle.Namespace.EncodeInput(events.Envelope{ID: a.Nonce + "-" + data.Name(), Source: "/heddle/bridge/yarn", Trace: a.trace}, data)
	if err != nil {
		return 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, b.Timeout)
	defer cancel()
	return b.heddle.Publish(ctx, message)
}
