// Package webtest gives tests of the status page and the metrics a real worker with something to show.
package webtest

import (
	"fmt"
	"slices"
	"testing"

	"github.com/heddle-io/heddle/client"
	"github.com/heddle-io/heddle/internal/config"
	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/natsd/natstest"
	"github.com/heddle-io/heddle/internal/resources"
	"github.com/heddle-io/heddle/internal/worker"
	"github.com/heddle-io/heddle/internal/worker/workertest"
)

// Federation is a worker on its own NATS server. It ends with the test.
type Federation struct {
	Worker *worker.Worker

	t      testing.TB
	url    string
	client *client.Client
}

// Start runs a worker under which nothing falls silent. more holds further lines of its config.
func Start(t testing.TB, more string) *Federation {
	url := natstest.Start(t).URL()
	f := &Federation{t: t, url: url}
	cfg, err := config.Parse("test.yaml", []byte("subcluster_timeout: 1h\nnode_timeout: 1h\n"+more))
	f.check(err)
	f.Worker = workertest.Start(t, url, worker.Options{Config: cfg, SnapshotEvery: 4})
	f.client, err = client.Connect(client.Options{URL: url}, "test")
	f.check(err)
	t.Cleanup(f.client.Close)
	return f
}

// Restart replaces the worker by one that starts from the snapshot which the first leaves as it stops.
func (f *Federation) Restart(options worker.Options) {
	f.check(f.Worker.Close())
	f.Worker = workertest.Start(f.t, f.url, options)
}

func (f *Federation) check(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *Federation) resource(text string) resources.Resource {
	r, err := resources.Parse(text)
	f.check(err)
	return r
}

func (f *Federation) encode(data events.InputData) events.Message {
	m, err := events.DefaultNamespace.EncodeInput(events.Envelope{}, data)
	f.check(err)
	return m
}

// AddSubcluster returns once the router knows a subcluster of this many equal nodes.
func (f *Federation) AddSubcluster(name string, nodes int, capacity string) {
	beat := &events.Heartbeat{Subcluster: name, Feedback: true}
	for i := range nodes {
		beat.Nodes = append(beat.Nodes, events.NodeBeat{Node: fmt.Sprint(name, "-", i), Capacity: f.resource(capacity)})
	}
	f.check(f.client.Beat(f.encode(beat)))
	natstest.Eventually(f.t, name+" is known", func() bool {
		status, err := f.client.Status(f.t.Context())
		f.check(err)
		return slices.ContainsFunc(status.Subclusters, func(s events.SubclusterStatus) bool { return s.Subcluster == name })
	})
}

// Send returns once the inputs are decided.
func (f *Federation) Send(inputs ...events.InputData) {
	messages := make([]events.Message, len(inputs))
	for i, data := range inputs {
		messages[i] = f.encode(data)
	}
	seq, err := f.client.Publish(f.t.Context(), messages...)
	f.check(err)
	f.check(f.Worker.WaitDecided(f.t.Context(), seq))
}

// Submit sends an application of one container.
func (f *Federation) Submit(tenant, app, queue, resource string) {
	f.Send(f.Submission(tenant, app, queue, resource))
}

// Submission is what Submit sends.
func (f *Federation) Submission(tenant, app, queue, resource string) *events.AppSubmitted {
	return &events.AppSubmitted{Tenant: tenant, App: app, Queue: queue, Resource: f.resource(resource), Payload: []byte(`"` + Secret + `"`)}
}

// Secret is the payload of what Submit sends.
const Secret = "launch-token"
