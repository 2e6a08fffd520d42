package worker

import (
	"context"
	"errors"
	"slices"
	"sync"
	"unicode/utf8"

	"github.com/nats-io/nats.go"

	"github.com/heddle-io/heddle/internal/config"
	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/replay"
	"github.com/heddle-io/heddle/internal/router"
)

// maxHistoryReply is how many of the latest config versions a reply lists.
const maxHistoryReply = 1000

// answer returns a reply's body. The identity comes from the subject, which NATS permissions vouch for.
func (q *queries) answer(ctx context.Context, name events.QueryName, identity string, m *nats.Msg) ([]byte, error) {
	switch name {
	case events.QueryNameStatus:
		return q.status(ctx)
	case events.QueryNameConfig:
		return q.config(ctx, m)
	case events.QueryNameApps:
		return q.apps(ctx, identity, m)
	case events.QueryNameDryRun:
		return q.dryRun(ctx, identity, m)
	case events.QueryNameDesired:
		return q.desired(ctx, identity, m)
	case events.QueryNameQueues:
		return q.queues(ctx, identity, m)
	case events.QueryNameExplain:
		return q.explain(ctx, identity, m)
	case events.QueryNameLogs:
		return q.logs(ctx, identity, m)
	default:
		return q.outputs(ctx, identity, m)
	}
}

func (q *queries) status(ctx context.Context) ([]byte, error) {
	reply, err := q.w.federation(ctx)
	if err != nil {
		return nil, err
	}
	return q.encodeQueues(&reply, &reply.Queues, &reply.Entries)
}

// encodeQueues encodes a reply, and shortens its two lists until it fits.
func (q *queries) encodeQueues(reply any, queues *[]events.QueueStatus, entries *[]events.EntryStatus) ([]byte, error) {
	for {
		body, err := q.encode(reply)
		if !errors.Is(err, errTooLarge) || len(*queues)+len(*entries) == 0 {
			return body, err
		}
		*queues, *entries = (*queues)[:len(*queues)/2], (*entries)[:len(*entries)/2]
	}
}

func (q *queries) desired(ctx context.Context, subcluster string, m *nats.Msg) ([]byte, error) {
	query, err := request[events.DesiredQuery](m)
	if err != nil {
		return nil, err
	}
	if !q.leads() { // the subcluster would take it that there has been no restore
		return nil, q.w.unavailable()
	}
	page, err := inspect(ctx, q.w, func(r *router.Router) events.DesiredPage { return r.Desired(subcluster, query) })
	if err != nil {
		return nil, err
	}
	requests := events.Decision{Outputs: make([]events.Output, len(page.Apps))}
	for i := range page.Apps {
		requests.Outputs[i].Data = &page.Apps[i].ContainersRequested
	}
	if err := replay.NewPayloads(q.w.journal).Resolve(ctx, []events.Decision{requests}); err != nil {
		return nil, err
	}
	return q.encode(page)
}

func (q *queries) config(ctx context.Context, m *nats.Msg) ([]byte, error) {
	query, err := request[events.ConfigQuery](m)
	if err != nil {
		return nil, err
	}
	var reply events.ConfigReply
	current, err := inspect(ctx, q.w, func(r *router.Router) *config.Config {
		reply.InForce, reply.History = r.ConfigVersion(), r.ConfigHistory()
		return r.Config()
	})
	if err != nil {
		return nil, err
	}
	reply.Version = reply.InForce
	if query.Version != nil {
		reply.Version = *query.Version
	}

	var document []byte
	switch at := slices.IndexFunc(reply.History, func(v events.ConfigVersion) bool { return v.Version == reply.Version }); {
	case reply.Version == reply.InForce:
		reply.Hash, document = current.Hash(), current.Document()
	case reply.Version == 0:
		reply.Hash, document = config.Default().Hash(), config.Default().Document()
	case at < 0:
		return nil, refusal(events.ReasonNotFound, "there is no config version %d; the latest is %d", reply.Version, reply.InForce)
	default:
		reply.Hash = reply.History[at].Hash
		if document, err = q.document.load(ctx, q.w, reply.History[at].Seq); err != nil {
			return nil, err
		}
	}

	if query.Offset < 0 || query.Offset >= len(document) || !utf8.RuneStart(document[query.Offset]) {
		return nil, refusal(events.ReasonInvalidField, "offset %d is not the `next` of a reply about version %d", query.Offset, reply.Version)
	}
	// Quoting can double the text, and the history needs room too.
	end := min(len(document), query.Offset+q.maxReply()/4)
	for ; end < len(document); end++ {
		if utf8.RuneStart(document[end]) {
			reply.Next = end
			break
		}
	}
	reply.Text = string(document[query.Offset:end])
	if reply.History = reply.History[max(0, len(reply.History)-maxHistoryReply):]; query.Offset > 0 {
		reply.History = nil
	}
	return q.encode(reply)
}

// lastDocument keeps an earlier config between the queries that fetch its pieces.
type lastDocument struct {
	mu   sync.Mutex
	seq  uint64
	text []byte
}

func (d *lastDocument) load(ctx context.Context, w *Worker, seq uint64) ([]byte, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.seq != seq {
		text, err := w.journal.ConfigDocument(ctx, seq)
		if err != nil {
			return nil, err
		}
		d.seq, d.text = seq, text
	}
	return d.text, nil
}
