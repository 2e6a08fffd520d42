package client

import (
	"context"
	"errors"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/heddle-io/heddle/api"
	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/journal"
)

// Event is a committed output, decoded and as it was stored.
type Event struct {
	*api.OutputEvent
	JSON jsontext.Value
}

// MarshalJSON gives the event as it was stored.
func (e Event) MarshalJSON() ([]byte, error) { return e.JSON, nil }

func (c *Client) decode(body []byte) (Event, error) {
	output, err := c.Namespace.DecodeOutput(api.Message{Data: body})
	return Event{output, body}, err
}

func (c *Client) decodeAll(bodies []jsontext.Value) ([]Event, error) {
	decoded := make([]Event, len(bodies))
	for i, body := range bodies {
		var err error
		if decoded[i], err = c.decode(body); err != nil {
			return nil, err
		}
	}
	return decoded, nil
}

// TenantFeed yields a tenant's placements and refusals. It asks the leading worker for them, since a
// tenant may not read the stream.
type TenantFeed struct {
	client   *Client
	subject  string
	position events.OutputsQuery
	decided  uint64
}

// FollowTenant begins with the decision on the input at logSeq, or when that is 0, with what comes next.
func (c *Client) FollowTenant(tenant string, logSeq uint64) (*TenantFeed, error) {
	if err := events.CheckIdentity("tenant", tenant); err != nil {
		return nil, err
	}
	return &TenantFeed{client: c, subject: c.Namespace.QueryOutputs(tenant), position: events.OutputsQuery{LogSeq: logSeq}}, nil
}

// Next waits up to about a second.
func (f *TenantFeed) Next(ctx context.Context) ([]Event, error) {
	reply, err := query[events.OutputsReply](ctx, f.client, f.subject, f.position)
	if err != nil {
		return nil, err
	}
	first := f.position.LogSeq
	f.position.After, f.decided = reply.Next, max(f.decided, reply.Decided)
	decoded, err := f.client.decodeAll(reply.Events)
	return slices.DeleteFunc(decoded, func(e Event) bool { return e.LogSeq < first }), err
}

// CaughtUp reports whether the feed has once reached the end of what was committed.
func (f *TenantFeed) CaughtUp() bool { return f.decided > 0 }

// TenantDecision waits until the input at logSeq is decided, and returns what it caused for a tenant.
func (c *Client) TenantDecision(ctx context.Context, tenant string, logSeq uint64) ([]Event, error) {
	return c.tenantDecisions(ctx, tenant, events.OutputsQuery{LogSeq: logSeq, Only: true}, logSeq)
}

// tenantDecisions waits until the input at last is decided, and returns what a query selects up to there.
func (c *Client) tenantDecisions(ctx context.Context, tenant string, q events.OutputsQuery, last uint64) (caused []Event, err error) {
	feed, err := c.FollowTenant(tenant, q.LogSeq)
	if err != nil {
		return nil, err
	}
	for feed.position = q; feed.decided < last; {
		outputs, err := feed.Next(ctx)
		if err != nil {
			return nil, err
		}
		for _, output := range outputs {
			if output.LogSeq > last {
				return caused, nil
			}
			caused = append(caused, output)
		}
	}
	return caused, nil
}

// StreamFeed yields the outputs on some subjects, from the stream. It is for operators and auditors.
type StreamFeed struct {
	client *Client
	reader *journal.Reader
}

// feedBatch bounds what one call of StreamFeed.Next returns.
const feedBatch = 1000

// FollowStream begins after a sequence of the decision stream, such as StreamEnd's.
func (c *Client) FollowStream(filter string, after uint64) (*StreamFeed, error) {
	j := journal.New(c.JetStream, c.Namespace)
	return &StreamFeed{client: c, reader: j.ReadDecisions(filter, after)}, nil
}

// Next waits until there is an output, through any outage.
func (f *StreamFeed) Next(ctx context.Context) ([]Event, error) {
	var bodies []jsontext.Value
	err := f.client.retry(ctx, &f.client.logSeen, func(ctx context.Context) error {
		entries, err := f.reader.Next(ctx, feedBatch)
		for _, entry := range entries {
			bodies = append(bodies, entry.Data)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return f.client.decodeAll(bodies)
}

// StreamEnd is the last sequence of the decision stream.
func (c *Client) StreamEnd(ctx context.Context) (uint64, error) {
	var extent journal.Extent
	err := c.withJournal(ctx, func(ctx context.Context, j *journal.Journal) (err error) {
		extent, err = j.DecisionExtent(ctx)
		return err
	})
	return extent.Last, err
}

// ScanStream visits the outputs that the stream now holds on some subjects, after a sequence, until
// visit returns false.
func (c *Client) ScanStream(ctx context.Context, filter string, after uint64, visit func(Event) bool) error {
	enough := errors.New("enough")
	err := c.withJournal(ctx, func(ctx context.Context, j *journal.Journal) error {
		return j.ScanDecisions(ctx, filter, after, func(entry *journal.Entry) error {
			output, err := c.decode(entry.Data)
			if err == nil && !visit(output) {
				return enough
			}
			return err
		})
	})
	if errors.Is(err, enough) {
		return nil
	}
	return err
}

// Decide publishes inputs, waits until the last is decided, and returns all that it caused. It needs an
// operator's right to read. If the wait fails, the sequence still says that the inputs are logged.
func (c *Client) Decide(ctx context.Context, messages ...api.Message) (logSeq uint64, caused []Event, err error) {
	before, err := c.StreamEnd(ctx)
	if err != nil {
		return 0, nil, err
	}
	if logSeq, err = c.Publish(ctx, messages...); err != nil {
		return 0, nil, err
	}
	if err := c.AwaitDecided(ctx, logSeq); err != nil {
		return logSeq, nil, undecided(logSeq, err)
	}
	err = c.ScanStream(ctx, c.Namespace.OutFilter(), before, func(output Event) bool {
		if output.LogSeq == logSeq {
			caused = append(caused, output)
		}
		return output.LogSeq <= logSeq
	})
	return logSeq, caused, undecided(logSeq, err)
}

// AwaitDecided returns once the decision on the input at logSeq is committed. It is for operators and auditors.
func (c *Client) AwaitDecided(ctx context.Context, logSeq uint64) error {
	return Await(ctx, func() (bool, error) {
		status, err := c.Status(ctx)
		return err == nil && len(status.Workers) > 0 && status.Workers[0].LogSeq >= logSeq, err
	})
}

func (c *Client) withJournal(ctx context.Context, use func(context.Context, *journal.Journal) error) error {
	j := journal.New(c.JetStream, c.Namespace)
	err := c.guarded(ctx, func(ctx context.Context) error { return use(ctx, j) })
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return c.noWorker()
	}
	if err == nil {
		c.logSeen.Store(true)
	}
	return err
}
