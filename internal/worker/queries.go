package worker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/nats-io/nats.go"

	"github.com/heddle-io/heddle/internal/events"
)

const (
	// maxQueries is how many are answered at once, and maxSenderQueries how many of those may come
	// from one tenant or subcluster. More are refused.
	maxQueries       = 512
	maxSenderQueries = 128
	queryPatience    = 10 * time.Second
	// replyOverhead is kept free under the server's payload limit.
	replyOverhead = 4096
)

// purpose is a reason to be subscribed to queries.
type purpose uint8

const (
	forLeading purpose = 1 << iota
	forTrouble
)

// queries receives requests and sends their replies.
type queries struct {
	w         *Worker
	ctx       context.Context
	cancel    context.CancelFunc
	answering sync.WaitGroup
	document  lastDocument

	mu       sync.Mutex
	purposes purpose
	sub      *nats.Subscription
	open     map[string]int // by subject
	total    int
}

func (q *queries) init(w *Worker) {
	q.w, q.open = w, map[string]int{}
	q.ctx, q.cancel = context.WithCancel(context.Background())
}

// serveWhile subscribes for as long as any purpose holds. Without a subscriber a client learns at once
// that no worker leads.
func (q *queries) serveWhile(why purpose, holds bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.purposes &^= why; holds {
		q.purposes |= why
	}
	switch wanted := q.purposes != 0; {
	case wanted && q.sub == nil:
		var err error
		if q.sub, err = q.w.conn.QueueSubscribe(q.w.ns.QueryFilter(), "workers", q.receive); err != nil {
			q.w.log.Error("cannot subscribe to queries", "error", err)
		}
	case !wanted && q.sub != nil:
		_ = q.sub.Unsubscribe() // fails only on a closed connection
		q.sub = nil
	}
}

func (q *queries) close() {
	q.serveWhile(forLeading|forTrouble, false)
	q.cancel()
	q.answering.Wait()
}

func (q *queries) receive(m *nats.Msg) {
	// A message delivered here through somebody's reply subject keeps its own subject, and is no query.
	if !strings.HasPrefix(m.Subject, strings.TrimSuffix(q.w.ns.QueryFilter(), ">")) || !mayReplyTo(q.w.ns, m.Reply) {
		return
	}
	name, identity, known := q.w.ns.ParseQuery(m.Subject)
	if !known {
		q.reply(m, "unknown", nil, refusal(events.ReasonWrongSubject, "there is no query %q", events.Clip(m.Subject, events.MaxNameBytes)))
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.sub != m.Sub || q.total >= maxQueries || q.open[m.Subject] >= maxSenderQueries {
		q.reply(m, name, nil, refusal(events.ReasonUnavailable, "the worker is too busy to answer"))
		return
	}
	q.total++
	q.open[m.Subject]++
	q.answering.Go(func() {
		defer q.finished(m.Subject)
		ctx, cancel := context.WithTimeout(q.ctx, queryPatience)
		defer cancel()
		body, err := q.answer(ctx, name, identity, m)
		q.reply(m, name, body, err)
	})
}

func (q *queries) finished(subject string) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.total--
	if q.open[subject]--; q.open[subject] == 0 {
		delete(q.open, subject)
	}
}

// mayReplyTo guards the worker's permissions. A requester chooses the reply subject, and could otherwise
// have the worker write into a federation's streams, its own or another's, or call the server's API.
func mayReplyTo(ns events.Namespace, subject string) bool {
	first, rest, _ := strings.Cut(subject, ".")
	second, _, _ := strings.Cut(rest, ".")
	switch {
	case first == "" || first == string(ns) || first[0] == '$':
		return false
	case strings.HasPrefix(first, "_INBOX"): // no namespace has capitals
		return true
	}
	return !slices.Contains([]string{"in", "sys", "out", "commit", "index", "payload", "empty", "heartbeat", "query", "worker"}, second)
}

func (q *queries) reply(m *nats.Msg, name events.QueryName, body []byte, err error) {
	reply, result := &nats.Msg{Subject: m.Reply, Data: body}, "answered"
	if err != nil {
		failure, ok := errors.AsType[*events.QueryError](err)
		if !ok {
			failure = refusal(events.ReasonUnavailable, "%v", err)
		}
		result = string(failure.Reason)
		reply.Header = nats.Header{events.QueryErrorHeader: {strings.Join(strings.Fields(failure.Message), " ")}}
		reply.Data, _ = json.Marshal(failure) // refusal makes the text valid
	}
	q.w.telemetry.Queried(string(name), result)
	_ = q.w.conn.PublishMsg(reply) // the requester times out and asks again
}

func refusal(reason events.Reason, format string, args ...any) *events.QueryError {
	return &events.QueryError{Reason: reason, Message: events.Clip(fmt.Sprintf(format, args...), 1000)}
}

// request reads a query's body as strictly as an event's data. An empty body asks for the defaults.
func request[T any](m *nats.Msg) (query T, err error) {
	if strings.TrimSpace(string(m.Data)) == "" {
		return query, nil
	}
	err = json.Unmarshal(m.Data, &query, json.RejectUnknownMembers(true))
	semantic, _ := errors.AsType[*json.SemanticError](err)
	switch {
	case err == nil:
		return query, nil
	case errors.Is(err, json.ErrUnknownName):
		return query, refusal(events.ReasonUnknownField, "the query has no field %q", semantic.JSONPointer.LastToken())
	case semantic != nil && semantic.JSONPointer != "":
		return query, refusal(events.ReasonInvalidField, "the query's field %q has a value of the wrong kind", semantic.JSONPointer.LastToken())
	}
	return query, refusal(events.ReasonMalformed, "the query is not a JSON object")
}

// errTooLarge is for a reply that could not be sent.
var errTooLarge = refusal(events.ReasonLimit, "the answer is larger than the NATS server's max_payload")

func (q *queries) maxReply() int { return int(q.w.conn.MaxPayload()) - replyOverhead }

func (q *queries) encode(reply any) ([]byte, error) {
	// Events and payloads go out as they were stored.
	body, err := json.Marshal(reply, jsontext.PreserveRawStrings(true), jsontext.AllowDuplicateNames(true))
	if err == nil && len(body) > q.maxReply() {
		return nil, errTooLarge
	}
	return body, err
}
