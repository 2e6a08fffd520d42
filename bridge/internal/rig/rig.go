// Package rig runs a bridge against a real NATS server and a real worker, for tests.
package rig

import (
	"context"
	"crypto/rand"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/heddle-io/heddle/bridge"
	"github.com/heddle-io/heddle/client"
	"github.com/heddle-io/heddle/internal/config"
	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/natsd/natstest"
	"github.com/heddle-io/heddle/internal/resources"
	"github.com/heddle-io/heddle/internal/worker"
	"github.com/heddle-io/heddle/internal/worker/workertest"
)

// Tenant submits all applications.
const Tenant = "ml"

// Rig is a federation of one subcluster. Its name is random, so rigs that share a cluster leave each other alone.
type Rig struct {
	testing.TB
	NATS    *natstest.Server
	Heddle  *client.Client
	Options bridge.Options
	// Backend is called at each start of the bridge.
	Backend func() bridge.Backend
	// BridgeDialer, if set, makes the bridge's connection.
	BridgeDialer nats.CustomDialer

	worker   *worker.Worker
	config   *config.Config
	storeDir string
	done     chan error

	mu     sync.Mutex
	cancel context.CancelFunc
	log    []string
	onLog  func(line string)
}

// New starts the server and the worker, with more lines for the config. Start starts the bridge.
func New(t testing.TB, settings string, backend func() bridge.Backend) *Rig {
	r := &Rig{TB: t, Backend: backend}
	r.NATS = natstest.Start(t, func(o *server.Options) { r.storeDir = o.StoreDir })
	r.Options = bridge.Options{
		Subcluster: "s" + strings.ToLower(rand.Text()[:8]), StateDir: t.TempDir(), Poll: 50 * time.Millisecond, Logger: slog.New(slog.NewTextHandler(r, nil)),
	}
	var err error
	r.config, err = config.Parse("the rig's config", []byte("discovery: 0s\n"+settings))
	r.Must(err)
	r.startWorker()
	r.Heddle = r.Connect()
	t.Cleanup(r.Heddle.Close)
	t.Cleanup(func() {
		r.Stop()
		if t.Failed() {
			t.Log("the end of the bridge's log:\n", strings.Join(r.log[max(0, len(r.log)-200):], ""))
		}
	})
	return r
}

func (r *Rig) startWorker() {
	r.worker = workertest.Start(r, r.NATS.URL(), worker.Options{Config: r.config, StoredSince: r.NATS.StoredSince()})
}

// Must fails the test on an error.
func (r *Rig) Must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// Connect returns a new connection, for the caller to close.
func (r *Rig) Connect(options ...nats.Option) *client.Client {
	options = append(options, nats.ReconnectWait(20*time.Millisecond), nats.Timeout(natstest.Patience))
	c, err := client.Connect(client.Options{URL: r.NATS.URL()}, "test", options...)
	r.Must(err)
	return c
}

// Start starts the bridge.
func (r *Rig) Start() {
	ctx, cancel := context.WithCancel(context.Background())
	heddle, backend, options, done := r.Connect(nats.SetCustomDialer(r.BridgeDialer)), r.Backend(), r.Options, make(chan error, 1)
	r.mu.Lock()
	r.cancel, r.done = cancel, done
	r.mu.Unlock()
	go func() {
		defer heddle.Close()
		done <- bridge.Run(ctx, heddle, backend, options)
	}()
}

// Crash ends the bridge where it stands, from any goroutine. A bridge does nothing on its way out, so this leaves
// what a kill would.
func (r *Rig) Crash() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cancel()
}

// Stop crashes the bridge, if it runs, and waits for that.
func (r *Rig) Stop() {
	if r.done != nil {
		r.Crash()
		err := <-r.done
		r.done = nil
		r.Must(err)
	}
}

// LoseState deletes the state of a bridge that is stopped.
func (r *Rig) LoseState() { r.Must(os.RemoveAll(r.Options.StateDir)) }

// Outage stops the worker and the server, runs a function, and starts them again.
func (r *Rig) Outage(meanwhile func()) {
	r.Must(r.worker.Close())
	r.NATS.Close()
	meanwhile()
	r.NATS.Restart()
	r.startWorker()
}

// Backup copies the streams, and returns the function that puts the copy back.
func (r *Rig) Backup() (restore func()) {
	copied := filepath.Join(r.TempDir(), "backup")
	r.Outage(func() { r.Must(os.CopyFS(copied, os.DirFS(r.storeDir))) })
	return func() {
		r.Outage(func() {
			r.Must(os.RemoveAll(r.storeDir))
			r.Must(os.CopyFS(r.storeDir, os.DirFS(copied)))
		})
	}
}

// Wipe deletes the streams, which begins a new federation.
func (r *Rig) Wipe() { r.Outage(func() { r.Must(os.RemoveAll(r.storeDir)) }) }

// Write takes one line of the bridge's log.
func (r *Rig) Write(line []byte) (int, error) {
	r.mu.Lock()
	r.log = append(r.log, string(line))
	onLog := r.onLog
	r.mu.Unlock()
	if onLog != nil {
		onLog(string(line))
	}
	return len(line), nil
}

// OnLog has a function called with each line that the bridge logs.
func (r *Rig) OnLog(do func(line string)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.onLog = do
}

// Logged reports whether a line of the bridge's log has a text.
func (r *Rig) Logged(part string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.ContainsFunc(r.log, func(line string) bool { return strings.Contains(line, part) })
}

// Eventually waits for a condition.
func (r *Rig) Eventually(what string, holds func() bool) {
	r.Helper()
	natstest.Eventually(r, what, holds)
}

// AwaitLog waits until a line of the bridge's log has a text.
func (r *Rig) AwaitLog(part string) {
	r.Helper()
	r.Eventually("the log says "+part, func() bool { return r.Logged(part) })
}

// Send logs inputs and waits for their decisions.
func (r *Rig) Send(inputs ...events.InputData) {
	r.Helper()
	messages := make([]events.Message, len(inputs))
	for i, data := range inputs {
		var err error
		messages[i], err = r.Heddle.Namespace.EncodeInput(events.Envelope{}, data)
		r.Must(err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), natstest.Patience)
	defer cancel()
	seq, err := r.Heddle.Publish(ctx, messages...)
	r.Must(err)
	r.Must(r.Heddle.AwaitDecided(ctx, seq))
}

// Resource parses amounts.
func (r *Rig) Resource(text string) resources.Resource {
	resource, err := resources.Parse(text)
	r.Must(err)
	return resource
}

// Submission is one of a core and 64 MiB. The payload is anything that encodes as JSON.
func (r *Rig) Submission(app string, payload any, change ...func(*events.AppSubmitted)) *events.AppSubmitted {
	raw, err := json.Marshal(payload)
	r.Must(err)
	data := &events.AppSubmitted{Tenant: Tenant, App: app, Resource: r.Resource("memory=64,vcores=1"), Payload: raw}
	for _, apply := range change {
		apply(data)
	}
	return data
}

// Submit sends a Submission.
func (r *Rig) Submit(app string, payload any, change ...func(*events.AppSubmitted)) {
	r.Helper()
	r.Send(r.Submission(app, payload, change...))
}

// Cancel cancels an application.
func (r *Rig) Cancel(app string) { r.Send(&events.AppCancelled{Tenant: Tenant, App: app}) }

// Await waits until Heddle has an application as wanted.
func (r *Rig) Await(app, what string, holds func(*events.AppStatus) bool) (status *events.AppStatus) {
	r.Helper()
	found := false
	defer func() {
		if !found {
			r.Logf("%s is %+v", app, status)
		}
	}()
	r.Eventually(app+" is "+what, func() bool {
		status, _ = r.Heddle.App(r.Context(), Tenant, app) // after an error it is asked again
		found = status != nil && holds(status)
		return found
	})
	return status
}

// AwaitRunning waits until Heddle counts so many of an application's containers as running.
func (r *Rig) AwaitRunning(app string, containers int64) {
	r.Helper()
	r.Await(app, "running", func(s *events.AppStatus) bool { return s.State == events.StatePlaced && s.Running == containers })
}

// AwaitOutcome waits until an application has closed, and checks how.
func (r *Rig) AwaitOutcome(app string, want events.Outcome) *events.AppStatus {
	r.Helper()
	status := r.Await(app, "closed", func(s *events.AppStatus) bool {
		return s.State == events.StateClosed || s.State == events.StateRejected
	})
	if status.Outcome != want {
		r.Errorf("%s is %s with the outcome %q (%s), want %s", app, status.State, status.Outcome, status.Message, want)
	}
	return status
}

// AwaitRefusal waits until the bridge has refused an application, and returns its words.
func (r *Rig) AwaitRefusal(app string) (words string) {
	r.Helper()
	r.Eventually(app+" is refused", func() bool {
		for _, report := range r.Reports(app) {
			if refusal, ok := report.(*events.AppRefused); ok {
				words = refusal.Reason
				return true
			}
		}
		return false
	})
	return words
}

// AwaitView waits until Heddle has the subcluster as wanted.
func (r *Rig) AwaitView(what string, holds func(events.SubclusterStatus) bool) {
	r.Helper()
	var view events.SubclusterStatus
	found := false
	defer func() {
		if !found {
			r.Logf("the subcluster is %+v", view)
		}
	}()
	r.Eventually("the subcluster "+what, func() bool {
		if status, err := r.Heddle.Status(r.Context()); err == nil && len(status.Subclusters) == 1 {
			view = status.Subclusters[0]
			found = holds(view)
		}
		return found
	})
}

// Reports lists what the bridge has logged about an application, with any repeats.
func (r *Rig) Reports(app string) (reports []events.InputData) {
	ns := r.Heddle.Namespace
	stream, err := r.Heddle.JetStream.Stream(r.Context(), ns.LogStream())
	r.Must(err)
	for seq := uint64(1); seq <= stream.CachedInfo().State.LastSeq; seq++ {
		m, err := stream.GetMsg(r.Context(), seq)
		r.Must(err)
		if m.Subject != ns.Input(events.KindSubcluster, r.Options.Subcluster) {
			continue
		}
		data := ns.DecodeInput(seq, m.Time, events.Message{Subject: m.Subject, Header: m.Header, Data: m.Data}).Data
		if _, about, ok := events.AppOf(data); !ok {
			r.Errorf("the bridge sent %s, which decodes as %+v", m.Data, data)
		} else if about == app {
			reports = append(reports, data)
		}
	}
	return reports
}

// Logs puts one query to the bridge, as the leading worker does.
func (r *Rig) Logs(query events.LogsQuery) (reply events.LogsReply, err error) {
	query.Tenant = Tenant
	body, err := json.Marshal(query)
	r.Must(err)
	answer, err := r.Heddle.Conn.Request(r.Heddle.Namespace.BridgeLogs(r.Options.Subcluster), body, natstest.Patience)
	if err != nil {
		return reply, err
	}
	if answer.Header.Get(events.QueryErrorHeader) != "" {
		failure := &events.QueryError{}
		r.Must(json.Unmarshal(answer.Data, failure))
		return reply, failure
	}
	r.Must(json.Unmarshal(answer.Data, &reply))
	return reply, nil
}

// ReadOutput follows a container of an application's first attempt until it has ended. Without a name, that is its first.
func (r *Rig) ReadOutput(app, container string) (output string, containers []string) {
	r.Helper()
	r.Eventually("all output of "+app+" is read", func() bool {
		reply, err := r.Logs(events.LogsQuery{App: app, Attempt: 1, Container: container, Offset: int64(len(output))})
		output, containers = output+string(reply.Data), reply.Containers
		return err == nil && reply.Done
	})
	return output, containers
}
