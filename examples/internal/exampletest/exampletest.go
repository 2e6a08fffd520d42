// Package exampletest runs the examples, as programs, against a real worker.
package exampletest

import (
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/events/eventstest"
	"github.com/heddle-io/heddle/internal/natsd/natstest"
	"github.com/heddle-io/heddle/internal/resources"
	"github.com/heddle-io/heddle/internal/worker"
	"github.com/heddle-io/heddle/internal/worker/workertest"
)

const ns = events.DefaultNamespace

// Federation is a NATS server and a worker, and all that the worker has decided.
type Federation struct {
	JetStream jetstream.JetStream

	t       *testing.T
	url     string
	mu      sync.Mutex
	outputs []*events.OutputEvent
}

// Start returns a federation without subclusters. Every output is checked against its schema.
func Start(t *testing.T) *Federation {
	t.Helper()
	server := natstest.Start(t)
	f := &Federation{t: t, url: server.URL()}
	workertest.Start(t, server.URL(), worker.Options{})
	var err error
	f.JetStream, err = jetstream.New(server.Conn())
	f.Must(err)
	consumer, err := f.JetStream.OrderedConsumer(t.Context(), ns.DecisionStream(), jetstream.OrderedConsumerConfig{FilterSubjects: []string{ns.OutFilter()}})
	f.Must(err)
	consuming, err := consumer.Consume(func(m jetstream.Msg) {
		eventstest.Validate(t, m.Data())
		if out, err := ns.DecodeOutput(events.Message{Data: m.Data()}); err == nil {
			f.mu.Lock()
			defer f.mu.Unlock()
			f.outputs = append(f.outputs, out)
		}
	})
	f.Must(err)
	t.Cleanup(func() {
		closed := consuming.Closed()
		consuming.Stop()
		<-closed
	})
	return f
}

// Must ends the test on an error.
func (f *Federation) Must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

// Send publishes an input or a heartbeat.
func (f *Federation) Send(data events.InputData) {
	f.t.Helper()
	m, err := ns.EncodeInput(events.Envelope{}, data)
	f.Must(err)
	if events.KindOf(data) == events.KindHeartbeat {
		f.Must(f.JetStream.Conn().Publish(m.Subject, m.Data))
		return
	}
	_, err = f.JetStream.Publish(f.t.Context(), m.Subject, m.Data)
	f.Must(err)
}

// AddSubcluster announces a subcluster of one large node, and waits until it is active.
func (f *Federation) AddSubcluster(name string) {
	f.t.Helper()
	capacity := resources.Resource{{Name: resources.Memory, Value: 1 << 16}, {Name: resources.VCores, Value: 64}}
	f.Send(&events.Heartbeat{Subcluster: name, Nodes: []events.NodeBeat{{Node: name + "-1", Capacity: capacity}}})
	f.Await(1, "subcluster.changed", "")
}

// Outputs returns the outputs so far of one type and about one application, which is "" for none.
func (f *Federation) Outputs(name, app string) (found []*events.OutputEvent) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, out := range f.outputs {
		if _, about, _ := events.AppOf(out.Data); out.Data.Name() == name && about == app {
			found = append(found, out)
		}
	}
	return found
}

// Await waits until there are at least n Outputs, and returns them.
func (f *Federation) Await(n int, name, app string) []*events.OutputEvent {
	f.t.Helper()
	natstest.Eventually(f.t, name+" of "+app, func() bool { return len(f.Outputs(name, app)) >= n })
	return f.Outputs(name, app)
}

// Command prepares a program that is pointed at the federation, and is killed when the test ends.
func (f *Federation) Command(program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(f.t.Context(), program, args...)
	cmd.Env = append(os.Environ(), "NATS_URL="+f.url, "NATS_USER=", "NATS_PASSWORD=", "NATS_CA=", "TRACEPARENT=")
	cmd.Stderr = f.t.Output()
	return cmd
}

// AsProgram lets a test binary stand in for the example that it tests, which saves building that. Call it
// from TestMain, and run the example from the path that Program returns.
func AsProgram(m *testing.M, main func()) {
	const marker = "HEDDLE_EXAMPLE_MAIN"
	if os.Getenv(marker) != "" {
		main()
		os.Exit(0)
	}
	_ = os.Setenv(marker, "1") // only a bad name fails
	m.Run()
}

// Program is the path of the test binary.
func Program() string {
	path, _ := filepath.Abs(os.Args[0])
	return path
}
