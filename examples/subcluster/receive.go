//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/nats-io/nats.go/jetstream"
)

// request is the data of containers.requested, and an entry of the desired query's reply.
type request struct {
	attemptID
	Asks []struct {
		ID       int64          `json:"id"`
		Name     string         `json:"name"`
		Count    int            `json:"count"`
		Priority int32          `json:"priority"`
		Payload  jsontext.Value `json:"payload"`
	} `json:"asks"`
}

// receive applies one event to the state. Any event may come twice, and after a crash, out of order.
func (s *subcluster) receive(message jetstream.Msg) {
	var event struct {
		Type   string `json:"type"`
		LogSeq uint64 `json:"logseq,string"`
		Data   struct {
			request
			Containers []string `json:"containers"`
			Message    string   `json:"message"`
		} `json:"data"`
	}
	metadata, err := message.Metadata()
	if err := errors.Join(err, json.Unmarshal(message.Data(), &event)); err != nil {
		slog.Error("passing over an event that cannot be read", "error", err)
		return
	}
	switch data := event.Data; {
	case event.LogSeq <= s.state.Since: // the desired query has covered it
	case event.Type == "heddle.containers.requested.v1":
		s.state.attempt(data.attemptID).request(data.request, metadata.Sequence.Stream)
	case event.Type == "heddle.containers.released.v1":
		s.state.attempt(data.attemptID).release(data.Containers)
	case event.Type == "heddle.input.refused.v1":
		slog.Warn("Heddle refused a report", "message", data.Message)
	}
}

func (a *attempt) request(r request, seq uint64) {
	for _, entry := range r.Asks {
		if entry.Name != "*" {
			continue // a preference for a node or rack, and there is only one
		}
		if a.Asks[entry.ID] == nil {
			a.Asks[entry.ID] = &ask{}
		}
		ask := a.Asks[entry.ID]
		var payload struct {
			Command []string `json:"command"`
		}
		_ = json.Unmarshal(entry.Payload, &payload) // a request that lowers a total has no payload
		if len(payload.Command) > 0 && (seq >= ask.CountSeq || len(ask.Command) == 0) {
			ask.Command = payload.Command
		}
		if seq >= ask.CountSeq {
			ask.Count, ask.CountSeq, ask.Priority = entry.Count, seq, entry.Priority
		}
		// The total of id 0 only ever rises to replace lost containers.
		if entry.ID == 0 && (a.Needed == 0 || entry.Count < a.Needed) {
			a.Needed = entry.Count
		}
	}
}

// release marks the named containers to be stopped, or with none, the whole attempt.
func (a *attempt) release(names []string) {
	if len(names) == 0 && a.Closed.IsZero() {
		a.Closed = time.Now()
	}
	for _, ask := range a.Asks {
		for _, l := range ask.Launches {
			l.Released = l.Released || slices.Contains(names, l.Name)
		}
	}
}

// join binds to the subcluster's durable consumer. Where permissions are enforced an operator has made
// it; on an open server the subcluster makes it.
func (s *subcluster) join(ctx context.Context) (err error) {
	const stream = "HEDDLE_DECISIONS"
	name := "subcluster-" + s.name
	s.consumer, err = s.js.Consumer(ctx, stream, name)
	if errors.Is(err, jetstream.ErrConsumerNotFound) {
		s.consumer, err = s.js.CreateConsumer(ctx, stream, jetstream.ConsumerConfig{
			Durable:        name,
			FilterSubjects: []string{"heddle.out.request." + s.name, "heddle.out.invalid.subcluster." + s.name},
			AckPolicy:      jetstream.AckExplicitPolicy,
			AckWait:        3 * time.Second,
		})
	}
	if err != nil {
		return fmt.Errorf("bind to consumer %s: %w", name, err)
	}
	if s.state.Joined {
		return nil
	}
	return s.adopt(ctx)
}

// adopt starts an empty state from what Heddle wants now. Replaying old requests instead would run again
// the applications that finished long ago.
func (s *subcluster) adopt(ctx context.Context) error {
	clear(s.state.Attempts)
	for query, first := "{}", true; ; first = false {
		page, err := s.desired(ctx, query)
		if err != nil {
			return fmt.Errorf("ask for the current demand: %w", err)
		}
		if first {
			s.state.Since = page.LogSeq
		}
		for _, app := range page.Apps {
			a := s.state.attempt(app.attemptID)
			needed := a.Needed
			a.request(app.request, 0)
			for _, p := range app.Progress {
				// Their directories are gone, so they will be reported lost. Heddle replaces those that it
				// thinks are running, and passes over the rest.
				for range p.Granted {
					a.addLaunch(p.ID, running)
				}
				if p.ID == 0 {
					needed = a.Asks[0].Count - p.Granted + p.Running
				}
			}
			a.Needed = needed
		}
		if page.Next == 0 {
			s.state.Joined = true
			return nil
		}
		query = fmt.Sprintf(`{"after":%d,"after_id":%d}`, page.Next, page.NextID)
	}
}

type desiredPage struct {
	Error  string `json:"error"`
	LogSeq uint64 `json:"log_seq"`
	Next   uint64 `json:"next"`
	NextID int64  `json:"next_id"`
	Apps   []struct {
		request
		Progress []struct {
			ID      int64 `json:"id"`
			Granted int   `json:"granted"`
			Running int   `json:"running"`
		} `json:"progress"`
	} `json:"apps"`
}

func (s *subcluster) desired(ctx context.Context, query string) (page desiredPage, err error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	reply, err := s.conn.RequestWithContext(ctx, "heddle.query.desired."+s.name, []byte(query))
	if err == nil {
		err = json.Unmarshal(reply.Data, &page)
	}
	if page.Error != "" {
		err = errors.New(page.Error)
	}
	return page, err
}
