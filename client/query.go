package client

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/heddle-io/heddle/api"
	"github.com/heddle-io/heddle/internal/events"
)

// queryTimeout ends one try. A worker that dies with a query in hand never answers it.
const queryTimeout = 3 * time.Second

// query asks the leading worker. A refusal is an *api.QueryError.
func query[Reply any](ctx context.Context, c *Client, subject string, question any) (*Reply, error) {
	body, err := json.Marshal(question, jsontext.PreserveRawStrings(true))
	if err != nil {
		return nil, err
	}
	var answer Reply
	err = c.retry(ctx, &c.workerSeen, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, queryTimeout)
		defer cancel()
		reply, err := c.Conn.RequestWithContext(ctx, subject, body)
		if err != nil {
			return err
		}
		if reply.Header.Get(events.QueryErrorHeader) == "" {
			return backoff.Permanent(json.Unmarshal(reply.Data, &answer))
		}
		refusal := &api.QueryError{Message: reply.Header.Get(events.QueryErrorHeader)}
		if json.Unmarshal(reply.Data, refusal) == nil && refusal.Reason == api.ReasonUnavailable {
			return refusal
		}
		return backoff.Permanent(refusal)
	})
	if err != nil {
		return nil, err
	}
	return &answer, nil
}

// Status returns the view, the queues and the workers. It is for operators and auditors.
func (c *Client) Status(ctx context.Context) (*api.StatusReply, error) {
	return query[api.StatusReply](ctx, c, c.Namespace.QueryStatus(), struct{}{})
}

// Apps returns one page of applications. Without a tenant it is for operators and auditors.
func (c *Client) Apps(ctx context.Context, q api.AppsQuery) (*api.AppsPage, error) {
	subject := c.Namespace.QueryAllApps()
	if q.Tenant != "" {
		if err := events.CheckIdentity("tenant", q.Tenant); err != nil {
			return nil, err
		}
		subject = c.Namespace.QueryApps(q.Tenant)
	}
	return query[api.AppsPage](ctx, c, subject, q)
}

// App returns one application, or nil if the router does not know it.
func (c *Client) App(ctx context.Context, tenant, app string) (*api.AppStatus, error) {
	return c.appWhile(ctx, tenant, app, "")
}

// appWhile is App, but the worker takes a moment to answer if the application is in the given state.
func (c *Client) appWhile(ctx context.Context, tenant, app string, state api.AppState) (*api.AppStatus, error) {
	if app == "" { // a query for no name is one for all
		return nil, errors.New("the application has no name")
	}
	page, err := c.Apps(ctx, api.AppsQuery{Tenant: tenant, App: app, While: state})
	if err != nil || len(page.Apps) == 0 {
		return nil, err
	}
	return &page.Apps[0], nil
}

// Desired returns one page of what a subcluster should be running.
func (c *Client) Desired(ctx context.Context, subcluster string, q api.DesiredQuery) (*api.DesiredPage, error) {
	if err := events.CheckIdentity("subcluster", subcluster); err != nil {
		return nil, err
	}
	return query[api.DesiredPage](ctx, c, c.Namespace.QueryDesired(subcluster), q)
}

// Forecast is what a submission would cause now.
type Forecast struct {
	// Events are about the tenant's own work. A repeat causes none.
	Events []Event
	// OthersPreempted is how many applications of other tenants it would stop.
	OthersPreempted int
}

// DryRun asks what a submission would cause, and changes nothing.
func (c *Client) DryRun(ctx context.Context, submission api.Message) (*Forecast, error) {
	_, tenant, ok := c.Namespace.ParseInput(submission.Subject)
	if !ok {
		return nil, fmt.Errorf("%q is not a tenant's subject", submission.Subject)
	}
	reply, err := query[events.DryRunReply](ctx, c, c.Namespace.QueryDryRun(tenant), jsontext.Value(submission.Data))
	if err != nil {
		return nil, err
	}
	decoded, err := c.decodeAll(reply.Events)
	return &Forecast{Events: decoded, OthersPreempted: reply.OthersPreempted}, err
}

// Config returns a version of the config, whole; nil means the one in force.
func (c *Client) Config(ctx context.Context, version *int32) (*api.ConfigReply, error) {
	first, err := c.configPiece(ctx, events.ConfigQuery{Version: version})
	if err != nil {
		return nil, err
	}
	text := []byte(first.Text)
	for next := first.Next; next != 0; {
		piece, err := c.configPiece(ctx, events.ConfigQuery{Version: &first.Version, Offset: next})
		if err != nil {
			return nil, err
		}
		text, next = append(text, piece.Text...), piece.Next
	}
	first.Text, first.Next = string(text), 0
	return first, nil
}

// ConfigHistory describes the config in force and those before it. The reply's Text may be cut short.
func (c *Client) ConfigHistory(ctx context.Context) (*api.ConfigReply, error) {
	return c.configPiece(ctx, events.ConfigQuery{})
}

func (c *Client) configPiece(ctx context.Context, q events.ConfigQuery) (*api.ConfigReply, error) {
	return query[api.ConfigReply](ctx, c, c.Namespace.QueryConfig(), q)
}
