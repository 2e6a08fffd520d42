package journal

import (
	"cmp"
	"context"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/heddle-io/heddle/internal/events"
)

const (
	// directMessages is small because the server holds up writes to a stream while it serves a batch.
	directMessages = 1000
	// directPoll is how often a reader at the end of a stream looks for more.
	directPoll = 50 * time.Millisecond
)

// awaitDirect fetches the next batch from any replica. Only the stream leader is trusted with bad
// news: a replica may lag, and a sender's headers may pass for the end of a batch or for a gap.
func (r *Reader) awaitDirect(ctx context.Context) error {
	if err := r.fetchDirect(ctx); err != nil && len(r.buffer) == 0 {
		return err
	}
	if len(r.buffer) > 0 {
		return nil
	}
	if idle, err := r.askLeader(ctx); !idle {
		return err
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(directPoll):
		return nil
	}
}

// directRequest is a batch that has been asked for.
type directRequest struct {
	sub     *nats.Subscription
	replies chan *nats.Msg
}

func (r *Reader) requestDirect() error {
	batch := directMessages
	if r.last != 0 {
		batch = int(min(r.last+1-r.next, directMessages))
	}
	body, err := json.Marshal(struct {
		lookup
		Batch    int `json:"batch"`
		MaxBytes int `json:"max_bytes"`
	}{lookup{Seq: r.next, Next: r.filter}, batch, pullBytes})
	if err != nil {
		return err
	}
	request := &directRequest{replies: make(chan *nats.Msg, directMessages+1)}
	if request.sub, err = r.j.nc.ChanSubscribe(r.j.nc.NewInbox(), request.replies); err != nil {
		return err
	}
	r.request = request
	return r.j.nc.PublishRequest(r.j.api+"DIRECT.GET."+r.stream, request.sub.Subject, body)
}

// fetchDirect buffers one batch, and asks for the next so that the server works while the caller does.
func (r *Reader) fetchDirect(ctx context.Context) (err error) {
	if r.request == nil {
		err = r.requestDirect()
	}
	if err == nil {
		err = r.receiveDirect(ctx)
	}
	r.Close()
	if err == nil && len(r.buffer) > 0 && r.pending > 0 && (r.last == 0 || r.next <= r.last) {
		err = r.requestDirect()
	}
	return err
}

func (r *Reader) receiveDirect(ctx context.Context) error {
	timeout := time.NewTimer(2 * requestTimeout)
	defer timeout.Stop()
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-timeout.C:
			return nats.ErrTimeout
		case msg := <-r.request.replies:
			entry, pending, ok := directEntry(msg)
			if !ok || entry.Seq != r.next && r.filter == "" {
				return nil
			}
			if r.buffer == nil {
				r.buffer = make([]Entry, 0, min(pending+1, directMessages))
			}
			r.pending = pending
			r.accept(entry)
		}
	}
}

// directEntry undoes what a direct get does to a message: the server adds its own headers after the
// sender's, so the last value of each is the server's. It is not ok for a status.
func directEntry(msg *nats.Msg) (e Entry, pending uint64, ok bool) {
	pop := func(key string) string {
		values := msg.Header[key]
		if len(values) == 0 {
			return ""
		}
		if len(values) == 1 {
			delete(msg.Header, key)
		} else {
			msg.Header[key] = values[:len(values)-1]
		}
		return values[len(values)-1]
	}
	pop(jetstream.StreamHeader)
	pop(jetstream.LastSequenceHeader)
	pending, _ = strconv.ParseUint(pop("Nats-Num-Pending"), 10, 63)
	seq, seqErr := strconv.ParseUint(pop(jetstream.SequenceHeader), 10, 64)
	at, timeErr := time.Parse(time.RFC3339Nano, pop(jetstream.TimeStampHeaer))
	e = Entry{seq, at.UTC(), events.Message{Subject: pop(jetstream.SubjectHeader), Data: msg.Data}}
	if len(msg.Header) > 0 {
		e.Header = msg.Header
	}
	return e, pending, cmp.Or(seqErr, timeErr) == nil
}

// reread replaces entries with what the stream leader holds at their sequences.
func (r *Reader) reread(ctx context.Context, entries []Entry) error {
	fresh, err := inParallel(ctx, entries, func(ctx context.Context, e Entry) (Entry, error) {
		return r.j.mustGet(ctx, r.stream, e.Seq)
	})
	copy(entries, fresh)
	return err
}
