package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/heddle-io/heddle/api"
	"github.com/heddle-io/heddle/internal/events"
)

// ErrUnknown means that Heddle knows no application or set of that name, or no longer remembers it.
var ErrUnknown = errors.New("not known")

// Tenant acts on one tenant's work. It is safe for concurrent use.
type Tenant struct {
	Name string
	// Operator, if set, cancels and updates in that operator's name, on record, instead of the tenant's.
	Operator string
	// Trace is the W3C trace context that its events continue.
	Trace api.Trace

	client *Client
}

// Tenant acts for the named tenant. With no name it is the user that logged in, or else "default".
func (c *Client) Tenant(name string) Tenant {
	return Tenant{Name: cmp.Or(name, c.Identity(api.DefaultTenant)), client: c}
}

// Submit sends an application, and returns how it stands once that is decided: held, placed or rejected, or
// closed if it was that quick. Sending it again while it lives changes nothing, so it is safe to retry.
//
// A refusal is a [*RefusedError]. Its reason is [api.ReasonConflict] if the name is taken by other content, and
// [api.ReasonAlreadyClosed] if it has ended. In that case [Tenant.App] has the outcome.
func (t Tenant) Submit(ctx context.Context, app api.AppSubmitted) (*api.AppStatus, error) {
	if _, err := t.send(ctx, &app); err != nil {
		return nil, err
	}
	return t.App(ctx, app.App)
}

// Rerun is Submit for a name that may have ended: it starts the next attempt, with any content.
func (t Tenant) Rerun(ctx context.Context, app api.AppSubmitted) (*api.AppStatus, error) {
	var err error
	if app.Rerun, err = t.LastAttempt(ctx, app.App); err != nil {
		return nil, err
	}
	return t.Submit(ctx, app)
}

// LastAttempt returns what a submission must give as its Rerun to follow an application that has ended. It is
// nil for a name that is live or unknown.
func (t Tenant) LastAttempt(ctx context.Context, app string) (*int32, error) {
	known, err := t.client.App(ctx, t.Name, app)
	if known == nil || !api.Ended(known.State) {
		return nil, err
	}
	return &known.Attempt, nil
}

// Ask sets how many more containers an application wants, or releases some.
func (t Tenant) Ask(ctx context.Context, asked api.ContainersAsked) (*Answer, error) {
	return t.send(ctx, &asked)
}

// Cancel withdraws a held application, or has a placed one stopped. One that has ended stays as it is.
func (t Tenant) Cancel(ctx context.Context, app string) error {
	_, err := t.send(ctx, &api.AppCancelled{Tenant: t.Name, App: app, Operator: t.Operator})
	return err
}

// CancelSet cancels the live members of a set. A large set takes a moment longer, which [Tenant.WaitSet] awaits.
func (t Tenant) CancelSet(ctx context.Context, set string) error {
	_, err := t.send(ctx, &api.AppCancelled{Tenant: t.Name, Set: set, Operator: t.Operator})
	return err
}

// Update changes the priority of an application or a set, or pauses or resumes it. Pausing holds work that
// waits, and stops nothing that runs.
func (t Tenant) Update(ctx context.Context, update api.AppUpdated) error {
	update.Tenant, update.Operator = cmp.Or(update.Tenant, t.Name), t.Operator
	_, err := t.send(ctx, &update)
	return err
}

func (t Tenant) send(ctx context.Context, data api.InputData) (*Answer, error) {
	message, err := Encode(t.client.Namespace, api.Envelope{Sender: t.Name, Trace: t.Trace}, data)
	if err != nil {
		return nil, err
	}
	answer, err := t.client.Send(ctx, message)
	if err != nil {
		return nil, err
	}
	return answer, answer.Refusal()
}

// App returns how an application stands, or [ErrUnknown].
func (t Tenant) App(ctx context.Context, app string) (*api.AppStatus, error) {
	return t.appWhile(ctx, app, "")
}

func (t Tenant) appWhile(ctx context.Context, app string, state api.AppState) (*api.AppStatus, error) {
	status, err := t.client.appWhile(ctx, t.Name, app, state)
	if status == nil && err == nil {
		err = fmt.Errorf("application %q of tenant %s is %w", app, t.Name, ErrUnknown)
	}
	return status, err
}

// Set counts the members of a set by state and outcome, or returns [ErrUnknown].
func (t Tenant) Set(ctx context.Context, set string) (*api.SetStatus, error) {
	page, err := t.client.Apps(ctx, api.AppsQuery{Tenant: t.Name, Set: set, All: true, Limit: 1})
	if err != nil {
		return nil, err
	}
	if page.Set == nil {
		return nil, fmt.Errorf("set %q of tenant %s is %w", set, t.Name, ErrUnknown)
	}
	return page.Set, nil
}

// Apps yields the applications that a query selects, oldest first, from all of its pages. An error ends it.
func (t Tenant) Apps(ctx context.Context, q api.AppsQuery) iter.Seq2[api.AppStatus, error] {
	q.Tenant = t.Name
	return func(yield func(api.AppStatus, error) bool) {
		for q, more := q, true; more; {
			page, err := t.client.Apps(ctx, q)
			if err != nil {
				yield(api.AppStatus{}, err)
				return
			}
			for _, app := range page.Apps {
				if !yield(app, nil) {
					return
				}
			}
			q.After, more = page.Next, page.Next != 0
		}
	}
}

// Queues returns the tenant's queues and sets, and the room in the config's entries above those queues.
func (t Tenant) Queues(ctx context.Context) (*api.TenantStatus, error) {
	return tenantQuery[api.TenantStatus](ctx, t, api.Namespace.QueryQueues, struct{}{})
}

// Explain returns an application's story from the record, as `heddle explain --json` prints it. Of a very long
// one it gives the beginning and the end. An unknown name is an [*api.QueryError] with [api.ReasonNotFound].
func (t Tenant) Explain(ctx context.Context, app string) (api.RawJSON, error) {
	story, err := tenantQuery[api.RawJSON](ctx, t, api.Namespace.QueryExplain, map[string]string{"app": app})
	if err != nil {
		return nil, err
	}
	return *story, nil
}

// Watch yields the tenant's events in order, until ctx ends or there is an error. It begins with the decision
// on the input at logSeq, such as an application's SubmitSeq, or when that is 0, with what comes next.
func (t Tenant) Watch(ctx context.Context, logSeq uint64) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		feed, err := t.client.FollowTenant(t.Name, logSeq)
		for err == nil {
			var outputs []Event
			outputs, err = feed.Next(ctx)
			for _, output := range outputs {
				if !yield(output, nil) {
					return
				}
			}
		}
		yield(Event{}, err)
	}
}

// Sync returns once all that was logged before the call is decided. It is needed only before asking about
// events that were sent without waiting for their answers.
func (t Tenant) Sync(ctx context.Context) error {
	end, err := tenantQuery[events.OutputsReply](ctx, t, api.Namespace.QueryOutputs, events.OutputsQuery{})
	if err != nil || end.Decided >= end.Logged {
		return err
	}
	_, err = t.refusals(ctx, end.Logged, end.Logged)
	return err
}

// refusals waits until the input at last is decided, and returns the refusals of the tenant's inputs from first on.
func (t Tenant) refusals(ctx context.Context, first, last uint64) ([]Event, error) {
	return t.client.tenantDecisions(ctx, t.Name, events.OutputsQuery{LogSeq: first, Refusals: true}, last)
}

// tenantQuery asks on one of the tenant's own subjects.
func tenantQuery[Reply any](ctx context.Context, t Tenant, subject func(api.Namespace, string) string, question any) (*Reply, error) {
	if err := events.CheckIdentity("tenant", t.Name); err != nil {
		return nil, err
	}
	return query[Reply](ctx, t.client, subject(t.client.Namespace, t.Name), question)
}
