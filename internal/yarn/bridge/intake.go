package bridge

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/heddle-io/heddle/internal/events"
)

const (
	fetchBatch = 256
	fetchWait  = 2 * time.Second
	// masterID is the ask for an application's first containers, which only its home gets.
	masterID = 0
)

// intake reads Heddle's requests into the ledger. It never waits for the ResourceManager.
type intake struct {
	*bridge
	onDemand func()

	// consumer is nil at the start and after any failure, when the demand must be read afresh.
	consumer jetstream.Consumer
	// demandSeq is the log sequence as of which the demand was read. A request up to it is either in
	// that demand or no longer wanted.
	demandSeq uint64
}

// fetch takes one batch of messages.
func (in *intake) fetch(ctx context.Context) (err error) {
	defer func() {
		if err != nil {
			in.consumer = nil
		}
	}()
	if in.consumer == nil {
		if in.consumer, err = in.bind(ctx); err != nil {
			return err
		}
		if err := in.readDemand(ctx); err != nil {
			return err
		}
	}
	wait, cancel := context.WithTimeout(ctx, fetchWait)
	defer cancel()
	batch, err := in.consumer.Fetch(fetchBatch, jetstream.FetchContext(wait))
	if err != nil {
		return err
	}
	for message := range batch.Messages() {
		if err := in.take(ctx, message); err != nil {
			return err
		}
		if err := message.Ack(); err != nil {
			return err
		}
	}
	if err := batch.Error(); !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return nil
}

// bind finds the subcluster's durable consumer, and makes it if the server has none.
func (in *intake) bind(ctx context.Context) (jetstream.Consumer, error) {
	ctx, cancel := context.WithTimeout(ctx, in.Timeout)
	defer cancel()
	ns, name := in.heddle.Namespace, "subcluster-"+in.Subcluster
	consumer, err := in.heddle.JetStream.Consumer(ctx, ns.DecisionStream(), name)
	if errors.Is(err, jetstream.ErrConsumerNotFound) {
		consumer, err = in.heddle.JetStream.CreateConsumer(ctx, ns.DecisionStream(), jetstream.ConsumerConfig{
			Durable:        name,
			FilterSubjects: []string{ns.OutRequest(in.Subcluster), ns.OutInvalid(events.KindSubcluster, in.Subcluster)},
			AckPolicy:      jetstream.AckExplicitPolicy,
			AckWait:        5 * time.Second,
		})
	}
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, fmt.Errorf("there is no stream %s: start a worker", ns.DecisionStream())
	}
	if err != nil {
		return nil, fmt.Errorf("consumer %s: %w", name, err)
	}
	return consumer, nil
}

// readDemand admits all that Heddle wants of the subcluster. It stops nothing that is missing: only a
// release does that, so a Heddle that has lost its streams cannot kill running work.
func (in *intake) readDemand(ctx context.Context) error {
	in.demand.Lock()
	defer in.demand.Unlock()
	for query := (events.DesiredQuery{}); ; {
		page, err := in.desired(ctx, query)
		if err != nil {
			return err
		}
		if query == (events.DesiredQuery{}) {
			in.demandSeq = page.LogSeq
		}
		for _, app := range page.Apps {
			granted := slices.ContainsFunc(app.Progress, func(p events.DemandProgress) bool { return p.ID == masterID && p.Granted > 0 })
			if err := in.admit(&app.ContainersRequested, true, func(a *attempt) { a.granted = a.granted || granted }); err != nil {
				return err
			}
		}
		if page.Next == 0 {
			in.onDemand()
			return nil
		}
		query = events.DesiredQuery{After: page.Next, AfterID: page.NextID}
	}
}

func (b *bridge) desired(ctx context.Context, query events.DesiredQuery) (*events.DesiredPage, error) {
	ctx, cancel := context.WithTimeout(ctx, b.Timeout)
	defer cancel()
	return b.heddle.Desired(ctx, b.Subcluster, query)
}

func (in *intake) take(ctx context.Context, message jetstream.Msg) error {
	event, err := in.heddle.Namespace.DecodeOutput(events.Message{Subject: message.Subject(), Header: message.Headers(), Data: message.Data()})
	if err != nil {
		in.Logger.Warn("passing over a message that is not one of Heddle's events", "error", err)
		return nil
	}
	switch data := event.Data.(type) {
	case *events.ContainersRequested:
		if event.LogSeq <= in.demandSeq {
			return nil
		}
		// A redelivery may have been overtaken by the attempt's end or its release.
		if metadata, err := message.Metadata(); err != nil || metadata.NumDelivered > 1 {
			return in.readDemand(ctx)
		}
		return in.admit(data, false, func(a *attempt) { a.trace = event.Trace })
	case *events.ContainersReleased:
		// The master is the only container that the bridge grants, so any release is the master's.
		return in.release(attemptID{data.Tenant, data.App, data.Attempt}, data.Reason)
	case *events.InputRefused:
		in.Logger.Warn("Heddle refused a report", "reason", data.Reason, "message", data.Message, "id", data.ID)
	}
	return nil
}

// admit enters a request for a master in the ledger, and tells of the asks that REST cannot meet.
func (in *intake) admit(request *events.ContainersRequested, search bool, change func(*attempt)) error {
	id := attemptID{request.Tenant, request.App, request.Attempt}
	if slices.ContainsFunc(request.Asks, func(ask events.RequestedAsk) bool { return ask.ID != masterID && ask.Count > 0 }) {
		in.log(id).Warn("YARN's REST API cannot start containers besides a master, so these asks wait for ever: leave this subcluster out of the queue's split_weights")
	}
	if masterAsk(request) == nil {
		return nil
	}
	_, err := in.ledger.admit(id, search, func(a *attempt) {
		if !a.Stored {
			a.request = request
		}
		change(a)
	})
	in.wakeRound()
	return err
}

func (in *intake) release(id attemptID, reason events.Reason) error {
	// Only the home's own report finishes an application, so then there is nothing left to stop.
	if reason == events.ReasonFinished {
		return nil
	}
	_, err := in.ledger.admit(id, true, func(a *attempt) { a.Released, a.retryAt = reason, time.Time{} })
	in.wakeRound()
	return err
}

func (b *bridge) wakeRound() {
	select {
	case b.wake <- struct{}{}:
	default:
	}
}

// masterAsk is the entry of a request that holds the total of the first containers, or nil.
func masterAsk(request *events.ContainersRequested) *events.RequestedAsk {
	for i, ask := range request.Asks {
		if ask.ID == masterID && ask.Name == events.Any && ask.Count > 0 {
			return &request.Asks[i]
		}
	}
	return nil
}
