package bridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/heddle-io/heddle/client"
	"github.com/heddle-io/heddle/internal/events"
)

const (
	// rereadDemand is the longest that a difference between Heddle and the ledger can last unnoticed.
	rereadDemand = 5 * time.Minute
	// recallCheck is how often the intake looks whether Heddle has decided what it was told after a restore.
	recallCheck = 50 * time.Millisecond
	pullBatch   = 500
)

// errNoConsumer lets heartbeats go out, since it takes one to end it.
var errNoConsumer = errors.New("the subcluster has no consumer yet, and this user may not make one: the leading worker does, at the first heartbeat")

// intake hands Heddle's requests to the loop. It never waits for the cluster.
type intake struct {
	*bridge
	// demandSeq is the log sequence as of which demand was read. A request up to it is either in that demand or no
	// longer wanted.
	demandSeq uint64
	readAt    time.Time
}

// connection tells one unbroken connection to NATS from the next. It is never 0.
func (b *bridge) connection() uint64 { return b.heddle.Conn.Stats().Reconnects + 1 }

// follow returns only with an error. After each break in the connection it begins anew, since Heddle may be another.
func (in *intake) follow(ctx context.Context) error {
	for {
		connection := in.connection()
		err := in.followConnection(ctx, connection)
		if errors.Is(err, errNoConsumer) {
			in.inStep.Store(connection)
			signal(in.beatNow)
			return err
		}
		in.inStep.Store(0)
		if err != nil {
			return err
		}
	}
}

func (in *intake) followConnection(ctx context.Context, connection uint64) error {
	reconnected := in.heddle.Conn.StatusChanged(nats.CONNECTED)
	defer in.heddle.Conn.RemoveStatusListener(reconnected)
	consumer, err := in.readDemand(ctx)
	if err != nil {
		return err
	}
	batch := min(pullBatch, cmp.Or(consumer.CachedInfo().Config.MaxRequestBatch, pullBatch)) // a server may set a limit
	messages, err := consumer.Messages(jetstream.PullExpiry(10*time.Second), jetstream.PullMaxMessages(batch))
	if err != nil {
		return err
	}
	defer messages.Stop()
	unbroken, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		defer stop()
		select {
		case <-reconnected:
		case <-unbroken.Done():
		}
	}()
	in.inStep.Store(connection)
	signal(in.beatNow)

	delivered := consumer.CachedInfo().Delivered.Consumer
	for in.connection() == connection {
		// Only within one long wait does the client notice that the server has lost the pull.
		waiting, cancel := context.WithDeadline(unbroken, in.readAt.Add(rereadDemand))
		message, err := messages.Next(jetstream.NextContext(waiting))
		cancel()
		if unbroken.Err() != nil || in.connection() != connection {
			return ctx.Err()
		}
		missed := false
		if err == nil {
			metadata, err := message.Metadata()
			if err != nil {
				return err
			}
			missed, delivered = metadata.Sequence.Consumer != delivered+1, metadata.Sequence.Consumer
		} else if !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
		if missed || time.Since(in.readAt) >= rereadDemand {
			if _, err := in.readDemand(ctx); err != nil {
				return err
			}
		}
		if message != nil {
			in.take(message)
		}
	}
	return nil
}

// bind finds the subcluster's durable consumer, and makes it if the server has none.
func (in *intake) bind(ctx context.Context) (jetstream.Consumer, error) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	ns, name := in.heddle.Namespace, "subcluster-"+in.Subcluster
	consumer, err := in.heddle.JetStream.Consumer(ctx, ns.DecisionStream(), name)
	if errors.Is(err, jetstream.ErrConsumerNotFound) {
		guarded, release := in.heddle.Guard(ctx)
		defer release()
		consumer, err = in.heddle.JetStream.CreateConsumer(guarded, ns.DecisionStream(), jetstream.ConsumerConfig{
			Durable:        name,
			FilterSubjects: []string{ns.OutRequest(in.Subcluster), ns.OutInvalid(events.KindSubcluster, in.Subcluster)},
			AckPolicy:      jetstream.AckExplicitPolicy,
			AckWait:        5 * time.Second,
		})
		_, denied := errors.AsType[*client.DeniedError](context.Cause(guarded))
		if denied && err != nil || errors.Is(err, nats.ErrNoResponders) { // a leaf node drops what it may not pass on
			return nil, errNoConsumer
		}
	}
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, fmt.Errorf("there is no stream %s: start a worker", ns.DecisionStream())
	}
	if err != nil {
		return nil, fmt.Errorf("consumer %s: %w", name, err)
	}
	return consumer, nil
}

// readDemand has the ledger reconciled with all that Heddle wants of the subcluster, and returns the consumer.
func (in *intake) readDemand(ctx context.Context) (jetstream.Consumer, error) {
	d := demand{unused: true}
	consumer, unbound := in.bind(ctx)
	if unbound == nil {
		info := consumer.CachedInfo()
		d.consumer, d.unused = info.Created, info.Delivered.Consumer == 0 && info.NumPending == 0
	} else if !errors.Is(unbound, errNoConsumer) {
		return nil, unbound
	}
	if err := in.readPages(ctx, &d); err != nil {
		return nil, err
	}
	recalled, err := in.recall(ctx, d.restored)
	for ; err == nil && d.seq < recalled; err = in.readPages(ctx, &d) {
		time.Sleep(recallCheck)
	}
	if err != nil {
		return nil, err
	}
	in.demandSeq, in.readAt = d.seq, time.Now()
	return consumer, cmp.Or(in.inLoop(ctx, func() { in.reconcile(d) }), unbound)
}

func (in *intake) readPages(ctx context.Context, d *demand) error {
	for query := (events.DesiredQuery{}); ; {
		asking, cancel := context.WithTimeout(ctx, callTimeout)
		page, err := in.heddle.Desired(asking, in.Subcluster, query)
		cancel()
		if err != nil {
			return err
		}
		if query == (events.DesiredQuery{}) {
			d.seq, d.restored, d.apps = page.LogSeq, page.Restored, nil
		}
		if d.apps = append(d.apps, page.Apps...); page.Next == 0 {
			return nil
		}
		query = events.DesiredQuery{After: page.Next, AfterID: page.NextID}
	}
}

func (in *intake) take(message jetstream.Msg) {
	// An acknowledgement that is lost only brings the event again.
	ack := func() { _ = message.Ack() }
	event, err := in.heddle.Namespace.DecodeOutput(events.Message{Subject: message.Subject(), Header: message.Headers(), Data: message.Data()})
	if err != nil {
		in.Logger.Warn("passing over a message that is not one of Heddle's events", "error", err)
		ack()
		return
	}
	old := event.LogSeq <= in.demandSeq
	in.inbox.push(func() {
		in.then(ack)
		switch data := event.Data.(type) {
		case *events.ContainersRequested:
			if !old {
				in.requested(data, event)
			}
		case *events.ContainersReleased:
			in.released(data, event.LogSeq, old)
		case *events.InputRefused:
			// A report may cross with the end of its attempt, or be about one that a restored Heddle never had.
			if data.Reason != events.ReasonOldAttempt && data.Reason != events.ReasonUnknownApp {
				in.Logger.Warn("Heddle refused a report", "reason", data.Reason, "message", data.Message, "id", data.ID)
			}
		}
	})
}
