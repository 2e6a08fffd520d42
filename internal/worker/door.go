package worker

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/journal"
)

// door answers tenants and subclusters while the log is closed to them, as a full stream would. Only a
// cancellation gets through. No worker may write as a tenant, so it is logged as that of an operator
// who is named after the tenant.
type door struct {
	conn *nats.Conn
	ns   events.Namespace

	subs  []*nats.Subscription
	spare atomic.Int64 // bytes that cancellations may still take
}

func (d *door) attend(spare int64) error {
	d.spare.Store(spare)
	for _, subject := range []string{d.ns.InApp(">"), d.ns.InSubcluster(">")}[len(d.subs):] {
		sub, err := d.conn.QueueSubscribe(subject, "workers", d.answer)
		if err != nil {
			return err
		}
		d.subs = append(d.subs, sub)
	}
	return nil
}

func (d *door) leave() {
	for _, sub := range d.subs {
		_ = sub.Unsubscribe() // fails only on a closed connection
	}
	d.subs = nil
}

func (d *door) answer(m *nats.Msg) {
	if !mayReplyTo(d.ns, m.Reply) {
		return
	}
	ack := struct {
		Error  *jetstream.APIError `json:"error,omitzero"`
		Stream string              `json:"stream"`
		Seq    uint64              `json:"seq"`
	}{Stream: d.ns.LogStream()}
	var err error
	if ack.Seq, err = d.letIn(m); journal.IsFull(err) {
		ack.Error = journal.ErrLogFull
	} else if err != nil {
		return // it may have landed, so the sender should time out and send it again
	}
	if body, err := json.Marshal(ack); err == nil {
		_ = m.Respond(body) // likewise
	}
}

func (d *door) letIn(m *nats.Msg) (seq uint64, err error) {
	entry := journal.Entry{Message: message(m)}
	in := entry.Input(d.ns)
	cancelled, ok := in.Data.(*events.AppCancelled)
	if !ok || cancelled.Operator != "" || entry.InBatch() { // the rest of a batch is lost
		return 0, journal.ErrLogFull
	}
	cancelled.Operator = "tenant-" + cancelled.Tenant
	// The source stands for the tenant's own, so that a repeat is still known as one.
	relayed, err := d.ns.EncodeInput(events.Envelope{ID: in.ID, Source: fmt.Sprintf("/full-log/%x", in.Key), Trace: in.Trace}, cancelled)
	const overhead = 100
	if err != nil || d.spare.Add(-int64(len(relayed.Data)+overhead)) < 0 {
		return 0, journal.ErrLogFull
	}
	return journal.Publish(context.Background(), d.conn, []events.Message{relayed})
}
