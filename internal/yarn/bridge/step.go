package bridge

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/yarn/rm"
)

// lateSubmissionPolls is for how many polls a submission that got no answer is watched for, once nobody
// wants it. A slow ResourceManager may still act on it.
const lateSubmissionPolls = 300

// step does what an attempt needs next. A crash or a failure at any point leaves the record in a state
// from which the next step does the right thing. app is its application, if this round's list has it.
func (b *bridge) step(ctx context.Context, a *attempt, app *rm.App) error {
	b.ledger.remember(a, func(*attempt) {}) // it may have been released since the round began
	if a.Outcome != (outcome{}) {
		return b.reportOutcome(ctx, a)
	}
	if app == nil {
		var err error
		if app, err = b.find(ctx, a); err != nil {
			return err
		}
	}
	switch {
	case app != nil:
		return b.follow(ctx, a, *app)
	case a.Stored || a.granted:
		// It may have run to its end, so it is not submitted again.
		return b.end(ctx, a, outcome{Reason: "the ResourceManager no longer knows the application"})
	case a.Released != "" || a.request == nil:
		return b.abandon(a)
	default:
		return b.submit(ctx, a)
	}
}

// find returns nil only when the attempt is certainly not at the ResourceManager.
func (b *bridge) find(ctx context.Context, a *attempt) (*rm.App, error) {
	if a.Application != "" {
		app, err := b.rm.App(ctx, a.Application)
		if rm.IsNotFound(err) {
			return nil, nil
		}
		return &app, err
	}
	if !a.Search {
		return nil, nil
	}
	apps, err := b.rm.Tagged(ctx, b.attemptTag(a.attemptID))
	if err != nil || len(apps) == 0 {
		return nil, err
	}
	b.log(a.attemptID).Info("found by its tag", "application", apps[0].ID)
	return &apps[0], b.ledger.update(a, func(a *attempt) { a.Application = apps[0].ID })
}

func (b *bridge) abandon(a *attempt) error {
	if a.missingSince.IsZero() {
		b.ledger.remember(a, func(a *attempt) { a.missingSince = time.Now() })
	}
	if a.Application != "" && time.Since(a.missingSince) < lateSubmissionPolls*b.Poll {
		return nil
	}
	return b.ledger.forget(a.attemptID)
}

func (b *bridge) submit(ctx context.Context, a *attempt) error {
	submission, err := b.submission(a.attemptID, a.request)
	if err != nil {
		return b.end(ctx, a, outcome{Refused: true, Reason: err.Error()})
	}
	if a.Application == "" {
		id, err := b.rm.NewApplication(ctx)
		if err != nil {
			return err
		}
		if err := b.ledger.update(a, func(a *attempt) { a.Application = id }); err != nil || a.Released != "" {
			return err
		}
	}

	// Only a rejection lets the application go elsewhere, and only if no earlier try got through. After any
	// other failure it may be running, so the same id is tried again.
	submitErr := b.rm.Submit(ctx, a.Application, submission)
	if submitErr != nil && !rm.IsRejected(submitErr) {
		return submitErr
	}
	app, err := b.find(ctx, a)
	switch {
	case err != nil:
		return err
	case app != nil:
		return b.follow(ctx, a, *app)
	}
	if rejection, ok := errors.AsType[*rm.StatusError](submitErr); ok {
		return b.end(ctx, a, outcome{Refused: true, Reason: "the ResourceManager rejects it: " + rejection.Message})
	}
	return errors.New("the ResourceManager took the submission but does not know the application")
}

// submission fails for a request that REST cannot express.
func (b *bridge) submission(id attemptID, request *events.ContainersRequested) (rm.Submission, error) {
	ask := masterAsk(request)
	if ask.Count > 1 {
		return rm.Submission{}, fmt.Errorf("YARN's REST API starts one master, not %d containers: submit with a count of 1", ask.Count)
	}
	if slices.ContainsFunc(request.Asks, func(ask events.RequestedAsk) bool { return ask.ID == masterID && !ask.Relax }) {
		return rm.Submission{}, errors.New("YARN's REST API cannot bind a master to a node or a rack: relax the locality")
	}
	return rm.Launch{
		Payload: ask.Payload, Queue: request.Queue, Priority: request.AppPriority, Label: request.Label, Resource: ask.Resource,
		Name: id.Tenant + "/" + id.App, Tags: []string{b.subclusterTag(), b.attemptTag(id)},
	}.Submission()
}

// follow acts on what the ResourceManager says of an attempt's application.
func (b *bridge) follow(ctx context.Context, a *attempt, app rm.App) error {
	if !a.Stored && app.State.Stored() {
		if err := b.ledger.update(a, func(a *attempt) { a.Stored, a.request = true, nil }); err != nil {
			return err
		}
		b.log(a.attemptID).Info("submitted", "application", app.ID)
	}
	if a.Released != "" {
		if app.State.Ended() {
			return b.end(ctx, a, outcome{Reason: app.Outcome()})
		}
		return b.rm.Kill(ctx, app.ID)
	}
	if app.MasterHost != "" || app.State == rm.StateRunning || app.State.Ended() {
		if err := b.grant(ctx, a); err != nil {
			return err
		}
	}
	if !app.State.Ended() {
		return nil
	}
	// A scheduler turns an application down, for its queue or a limit, by failing it before it runs.
	neverRan := app.State == rm.StateFailed && !a.granted && app.MasterHost == ""
	return b.end(ctx, a, outcome{Refused: neverRan, Reason: app.Outcome()})
}
