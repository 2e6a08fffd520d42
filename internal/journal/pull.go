package journal

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/heddle-io/heddle/internal/events"
)

// A reader drives its pull consumer itself. The ordered consumer of nats.go starts after a gap
// without a word, and takes a stored message with a Status header and no body for a control message,
// which would let any sender stop it.

const (
	pullMessages  = 8192
	pullBytes     = 4 << 20
	pullExpiry    = 30 * time.Second
	pullHeartbeat = 400 * time.Millisecond
	// pullSilence is how long a consumer may say nothing before it counts as lost with its server.
	pullSilence = 3 * pullHeartbeat
)

// consumer is one ephemeral consumer, with at most one pull request open.
type consumer struct {
	name, inbox string
	sub         *nats.Subscription
	messages    chan *nats.Msg
	delivered   uint64
	batch       int // the most that one request may ask for

	pulls                  int
	reply                  string // of the open request, or empty
	owedMessages, owedSize int
}

// delete does not wait: the server also removes an idle consumer.
func (c *consumer) delete(j *Journal, stream string) {
	_ = c.sub.Unsubscribe()
	_ = j.nc.PublishRequest(j.api+"CONSUMER.DELETE."+stream+"."+c.name, c.inbox+".closed", nil)
}

// awaitPull handles one message from the consumer, of whatever kind.
func (r *Reader) awaitPull(ctx context.Context) error {
	if r.consumer == nil {
		if err := r.checkTail(ctx); err != nil {
			return err
		}
		err := r.connect(ctx)
		if codeOf(err) == jetstream.JSErrCodeMaximumConsumersLimit {
			r.j.log.Warn("there is no room for another consumer, so this reader polls, which is slower", "stream", r.stream)
			r.direct = true
			return nil
		}
		if err != nil {
			return err
		}
	}
	r.pull()
	silence := time.NewTimer(pullSilence)
	defer silence.Stop()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-silence.C:
		r.Close()
		return errors.New("the consumer fell silent")
	case msg := <-r.consumer.messages:
		idle, err := r.receive(msg)
		if idle && r.next <= r.known {
			r.Close() // it may be on a replica that lags
			_, err = r.askLeader(ctx)
		}
		return err
	}
}

func (r *Reader) connect(ctx context.Context) error {
	c := &consumer{name: rand.Text(), inbox: r.j.nc.NewInbox(), messages: make(chan *nats.Msg, pullMessages+256)}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	made, err := r.j.js.CreateConsumer(ctx, r.stream, jetstream.ConsumerConfig{
		Name: c.name, FilterSubject: r.filter,
		DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: r.next,
		AckPolicy: jetstream.AckNonePolicy, MemoryStorage: true, Replicas: 1, InactiveThreshold: pullExpiry,
	})
	if err != nil {
		return err
	}
	// A server with a max_request_batch writes it into every consumer.
	c.batch = min(pullMessages, cmp.Or(made.CachedInfo().Config.MaxRequestBatch, pullMessages))
	if c.sub, err = r.j.nc.ChanSubscribe(c.inbox+".*", c.messages); err != nil {
		return err
	}
	r.consumer = c
	return nil
}

// pull asks for more once the last request is used up, unless enough is waiting in the buffer.
func (r *Reader) pull() {
	c := r.consumer
	if c == nil || c.reply != "" || len(r.buffer) >= pullMessages || r.buffered >= pullBytes {
		return
	}
	c.pulls++
	c.reply = c.inbox + "." + strconv.Itoa(c.pulls)
	c.owedMessages, c.owedSize = c.batch, pullBytes+int(r.j.nc.MaxPayload())
	request := fmt.Appendf(nil, `{"batch":%d,"max_bytes":%d,"expires":%d,"idle_heartbeat":%d}`,
		c.owedMessages, c.owedSize, pullExpiry, pullHeartbeat)
	// A request that is not sent shows as silence.
	_ = r.j.nc.PublishRequest(r.j.api+"CONSUMER.MSG.NEXT."+r.stream+"."+c.name, c.reply, request)
}

func (r *Reader) drain() {
	for r.consumer != nil && r.failure == nil && len(r.consumer.messages) > 0 {
		_, _ = r.receive(<-r.consumer.messages) // awaitPull meets a refusal again if it lasts
	}
}

// receive buffers a stored message or acts on a status. It reports whether the server says that it
// has nothing to send.
func (r *Reader) receive(msg *nats.Msg) (idle bool, err error) {
	c := r.consumer
	if msg.Reply == "" {
		return r.receiveStatus(msg)
	}
	meta, err := msg.Metadata()
	if err != nil || meta.Sequence.Consumer != c.delivered+1 {
		r.Close() // lost on the way: start again from r.next
		return false, nil
	}
	c.delivered++
	c.owedMessages, c.owedSize = c.owedMessages-1, c.owedSize-msg.Size()
	if c.owedMessages <= 0 || c.owedSize <= 0 {
		c.reply = ""
	}
	r.pending = meta.NumPending
	if r.buffer == nil {
		r.buffer = make([]Entry, 0, 1+len(c.messages))
	}
	r.accept(Entry{meta.Sequence.Stream, meta.Timestamp.UTC(), events.Message{Subject: msg.Subject, Header: msg.Header, Data: msg.Data}})
	return false, nil
}

func (r *Reader) receiveStatus(msg *nats.Msg) (idle bool, err error) {
	c := r.consumer
	switch status := msg.Header.Get("Status"); {
	case msg.Subject != c.reply: // about a request that is used up
	case status == "100" && msg.Header.Get("Nats-Last-Consumer") == strconv.FormatUint(c.delivered, 10):
		return true, nil
	case status == "408", status == "409" && msg.Header.Get("Nats-Pending-Messages") != "":
		c.reply = "" // expired, or the next message would not fit
	default:
		r.Close()
		return false, fmt.Errorf("the server answers a pull with %s %s", status, msg.Header.Get("Description"))
	}
	return false, nil
}
