package worker_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/heddle-io/heddle/internal/audit"
	"github.com/heddle-io/heddle/internal/config"
	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/journal"
	"github.com/heddle-io/heddle/internal/natsd/natstest"
	"github.com/heddle-io/heddle/internal/resources"
	"github.com/heddle-io/heddle/internal/worker"
	"github.com/heddle-io/heddle/internal/worker/workertest"
)

const tenant = "ml"

// federation is a test's view of one namespace: it plays the nodes, the tenant and the operator.
type federation struct {
	*testing.T
	ctx     context.Context
	url     string
	ns      events.Namespace
	conn    *nats.Conn
	js      jetstream.JetStream
	journal *journal.Journal
	log     *logbook
	apps    int // submitted by submitMany
}

func newFederation(t *testing.T) *federation {
	t.Parallel()
	return join(t, natstest.Start(t).URL(), events.DefaultNamespace)
}

func join(t *testing.T, url string, ns events.Namespace) *federation {
	ctx, cancel := context.WithTimeout(t.Context(), 2*natstest.Patience)
	t.Cleanup(cancel)
	f := &federation{T: t, ctx: ctx, url: url, ns: ns, conn: natstest.Connect(t, url), log: new(logbook)}
	f.js = must(jetstream.New(f.conn))
	f.journal = journal.New(f.js, ns)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log("the workers' log:\n" + f.log.String())
		}
	})
	return f
}

// must is for calls that fail only when the test itself is wrong.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (f *federation) check(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *federation) eventually(what string, holds func() bool) {
	f.Helper()
	natstest.Eventually(f.T, what, holds)
}

// logbook collects what workers log.
type logbook struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *logbook) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

func (l *logbook) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func (f *federation) awaitLog(words string) {
	f.Helper()
	f.eventually("a worker logs "+words, func() bool { return strings.Contains(f.log.String(), words) })
}

func (f *federation) options(o worker.Options) worker.Options {
	o.Namespace, o.Logger = f.ns, slog.New(slog.NewTextHandler(f.log, nil))
	return o
}

func (f *federation) lead(o worker.Options, dial ...nats.Option) *worker.Worker {
	f.Helper()
	return workertest.Start(f.T, f.url, f.options(o), dial...)
}

func (f *federation) standBy(o worker.Options) *worker.Worker {
	f.Helper()
	return workertest.Standby(f.T, f.url, f.options(o))
}

// launch starts a worker that may never get a role.
func (f *federation) launch(o worker.Options) *worker.Worker {
	f.Helper()
	w, err := worker.Start(f.ctx, natstest.Connect(f.T, f.url), f.options(o))
	f.check(err)
	f.Cleanup(func() { _ = w.Close() })
	return w
}

// lasting is a config under which nothing falls silent during a test, with some more lines.
func lasting(more string) *config.Config {
	return must(config.Parse("test.yaml", []byte("subcluster_timeout: 1h\nnode_timeout: 1h\n"+more)))
}

func cores(n int) resources.Resource {
	return must(resources.Parse(fmt.Sprintf(`{"memory": %d, "vcores": %d}`, n, n)))
}

func (f *federation) event(e events.Envelope, data events.InputData) events.Message {
	return must(f.ns.EncodeInput(e, data))
}

func natsMsg(m events.Message) *nats.Msg {
	return &nats.Msg{Subject: m.Subject, Header: m.Header, Data: m.Data}
}

func (f *federation) beat(subcluster string, node events.NodeBeat) {
	f.Helper()
	f.check(f.conn.PublishMsg(natsMsg(f.event(events.Envelope{}, &events.Heartbeat{Subcluster: subcluster, Feedback: true, Nodes: []events.NodeBeat{node}}))))
}

// addSubcluster beats until the router knows a subcluster of one node with this many cores.
func (f *federation) addSubcluster(name string, size int) {
	f.Helper()
	f.eventually(name+" is active", func() bool {
		f.beat(name, events.NodeBeat{Node: name + "-1", Capacity: cores(size)})
		s := f.subcluster(name)
		return s.State == events.SubclusterActive && s.Capacity.String() == cores(size).String()
	})
}

func (f *federation) subcluster(name string) events.SubclusterStatus {
	f.Helper()
	for _, s := range f.status().Subclusters {
		if s.Subcluster == name {
			return s
		}
	}
	return events.SubclusterStatus{}
}

// publish returns the sequence of the last message.
func (f *federation) publish(messages ...events.Message) (seq uint64) {
	f.Helper()
	var err error
	for len(messages) > 0 {
		batch := messages[:min(len(messages), 500)]
		messages = messages[len(batch):]
		f.eventually("the log takes the events", func() bool {
			seq, err = journal.Publish(f.ctx, f.conn, batch)
			return err == nil
		})
	}
	return seq
}

func (f *federation) send(data events.InputData) uint64 {
	f.Helper()
	return f.publish(f.event(events.Envelope{}, data))
}

func payloadOf(app string) string { return `{"run":"<` + app + `>"}` }

func submission(app string) *events.AppSubmitted {
	return &events.AppSubmitted{Tenant: tenant, App: app, Resource: cores(1), Payload: []byte(payloadOf(app))}
}

// submitMany submits n more applications of one core, each with a payload of its own.
func (f *federation) submitMany(n int) uint64 {
	f.Helper()
	messages := make([]events.Message, n)
	for i := range messages {
		f.apps++
		messages[i] = f.event(events.Envelope{}, submission(fmt.Sprintf("app-%d", f.apps)))
	}
	return f.publish(messages...)
}

func (f *federation) await(w *worker.Worker, seq uint64) {
	f.Helper()
	f.check(w.WaitDecided(f.ctx, seq))
}

// stored returns the outputs of one type that the decision stream holds.
func stored[T events.OutputData](f *federation) (found []T) {
	f.Helper()
	f.check(f.journal.ScanDecisions(f.ctx, f.ns.OutFilter(), 0, func(e *journal.Entry) error {
		if data, ok := must(f.ns.DecodeOutput(e.Message)).Data.(T); ok {
			found = append(found, data)
		}
		return nil
	}))
	return found
}

// checkPlacedOnce wants one placement, and one request with its payload, for each application of submitMany.
func (f *federation) checkPlacedOnce() {
	f.Helper()
	placements, requests := map[string]int{}, map[string]int{}
	for _, placed := range stored[*events.AppPlaced](f) {
		placements[placed.App]++
	}
	for _, request := range stored[*events.ContainersRequested](f) {
		requests[request.App]++
		if got := string(request.Asks[0].Payload); got != payloadOf(request.App) {
			f.Fatalf("%s has the payload %s", request.App, got)
		}
	}
	for i := 1; i <= f.apps; i++ {
		if app := fmt.Sprintf("app-%d", i); placements[app] != 1 || requests[app] != 1 {
			f.Fatalf("%s has %d placements and %d requests", app, placements[app], requests[app])
		}
	}
	f.checkAudit()
}

func (f *federation) checkAudit() {
	f.Helper()
	history, err := audit.FromJournal(f.ctx, f.journal, audit.Range{})
	f.check(err)
	report, err := audit.Run(f.ctx, history, "")
	f.check(err)
	if report.Failure != nil {
		f.Fatalf("the audit fails: %+v", report.Failure)
	}
}

// query asks once. A refusal is a *events.QueryError.
func query[T any](f *federation, subject string, body []byte) (reply T, err error) {
	m, err := f.conn.Request(subject, body, 5*time.Second)
	if err != nil {
		return reply, err
	}
	if m.Header.Get(events.QueryErrorHeader) != "" {
		refusal := new(events.QueryError)
		f.check(json.Unmarshal(m.Data, refusal))
		return reply, refusal
	}
	return reply, json.Unmarshal(m.Data, &reply)
}

// ask asks until a worker is there to answer.
func ask[T any](f *federation, subject string, request any) (reply T) {
	f.Helper()
	body, ok := request.([]byte)
	if !ok {
		body = must(json.Marshal(request))
	}
	f.eventually(subject+" is answered", func() bool {
		var err error
		reply, err = query[T](f, subject, body)
		if refusal, ok := err.(*events.QueryError); ok && refusal.Reason != events.ReasonUnavailable { //nolint:errorlint // query does not wrap
			f.Fatalf("%s: %v", subject, err)
		}
		return err == nil
	})
	return reply
}

func (f *federation) status() events.StatusReply {
	f.Helper()
	return ask[events.StatusReply](f, f.ns.QueryStatus(), []byte(nil))
}

func get(w *worker.Worker, path string) (int, string) {
	recorder := httptest.NewRecorder()
	w.Handler().ServeHTTP(recorder, httptest.NewRequest(http.MethodGet, path, nil))
	return recorder.Code, string(must(io.ReadAll(recorder.Body)))
}

func (f *federation) awaitMetric(w *worker.Worker, line string) {
	f.Helper()
	f.eventually("/metrics shows "+line, func() bool {
		_, metrics := get(w, "/metrics")
		return strings.Contains(metrics, "\n"+line+"\n")
	})
}
