package journal_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/journal"
	"github.com/heddle-io/heddle/internal/natsd/natstest"
	"github.com/heddle-io/heddle/internal/resources"
)

const ns = events.DefaultNamespace

// rig is a journal with a leader that places every submission on east.
type rig struct {
	*journal.Journal
	t      testing.TB
	ctx    context.Context
	nc     *nats.Conn
	js     jetstream.JetStream
	leader *journal.Leader
}

func newRig(t testing.TB, nc *nats.Conn) *rig {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), natstest.Patience)
	t.Cleanup(cancel)
	r := &rig{t: t, ctx: ctx, nc: nc, js: must(jetstream.New(nc))}
	r.Journal = must(journal.Create(ctx, nc, ns, journal.Options{Logger: slog.New(slog.DiscardHandler)}))
	r.leader = must(r.Claim(ctx, must(r.Head(ctx)), "first", 1))
	return r
}

func start(t testing.TB) *rig { return newRig(t, natstest.Start(t).Conn()) }

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// eachTransport runs a test with a worker's journal, which reads through consumers, and an auditor's.
func eachTransport(t *testing.T, test func(t *testing.T, r *rig, reader *journal.Journal)) {
	t.Run("consumer", func(t *testing.T) {
		t.Parallel()
		r := start(t)
		test(t, r, r.Journal)
	})
	t.Run("direct", func(t *testing.T) {
		t.Parallel()
		r := start(t)
		test(t, r, journal.New(r.js, ns))
	})
}

func submission(app string) events.Message {
	return must(ns.EncodeInput(events.Envelope{Sender: "acme", ID: app},
		&events.AppSubmitted{App: app, Resource: must(resources.Parse("memory-mb=1024,vcores=1"))}))
}

func (r *rig) submit(apps ...string) (last uint64) {
	messages := make([]events.Message, len(apps))
	for i, app := range apps {
		messages[i] = submission(app)
	}
	return must(journal.Publish(r.ctx, r.nc, messages))
}

func names(prefix string, n int) []string {
	apps := make([]string, n)
	for i := range apps {
		apps[i] = fmt.Sprintf("%s-%d", prefix, i)
	}
	return apps
}

func decision(in *events.Input) *events.Decision {
	submitted, ok := in.Data.(*events.AppSubmitted)
	if !ok {
		return &events.Decision{}
	}
	placed := &events.AppPlaced{Tenant: "acme", App: submitted.App, Queue: "default", Subcluster: "east", Attempt: 1, Policy: "load", Reason: events.ReasonLoad}
	d := &events.Decision{Outputs: []events.Output{{Data: placed}}}
	if strings.HasPrefix(submitted.App, "noted") {
		d.Notes = []events.Note{{Kind: 1, Tenant: "acme", App: "other", Value: -1}}
	}
	return d
}

// batch returns as many of the undecided inputs as one batch takes.
func (r *rig) batch() *journal.Batch {
	after, last := r.leader.Head().LastInput, must(r.LogExtent(r.ctx)).Last
	reader := r.ReadLog(after)
	defer reader.Close()
	b := r.NewBatch()
	for after < last {
		for _, entry := range must(reader.Next(r.ctx, int(last-after))) {
			in := entry.Input(ns)
			if !b.Add(&entry, in, decision(in)) {
				return b
			}
			after++
		}
	}
	return b
}

// decide submits applications and commits their placements.
func (r *rig) decide(apps ...string) journal.Commit {
	r.submit(apps...)
	return must(r.leader.Commit(r.ctx, r.batch()))
}

// placed follows from a commit to the head and returns the applications placed.
func (r *rig) placed(j *journal.Journal, from journal.Commit) (apps []string, err error) {
	head := must(r.Head(r.ctx))
	f := j.Follow(from)
	defer f.Close()
	for f.Head().Seq < head.Seq {
		c, err := f.Next(r.ctx)
		if err != nil {
			return apps, err
		}
		for _, step := range c.Steps {
			for _, output := range must(step.Decision(ns)).Outputs {
				apps = append(apps, output.Data.(*events.AppPlaced).App)
			}
		}
	}
	return apps, nil
}

func (r *rig) stream(name string) jetstream.Stream { return must(r.js.Stream(r.ctx, name)) }

func (r *rig) snapshot(state string, needed ...uint64) journal.SnapshotInfo {
	return must(r.SaveSnapshot(r.ctx, r.leader.Head(), needed, strings.NewReader(state)))
}

func (r *rig) recover() (state string, at journal.Commit, err error) {
	at, err = r.Recover(r.ctx, func(stored io.Reader) error {
		data, err := io.ReadAll(stored)
		state = string(data)
		return err
	})
	return state, at, err
}

func readAll(stored io.Reader) error {
	_, err := io.Copy(io.Discard, stored)
	return err
}

func wantFault(t *testing.T, err error, fault journal.Fault, stream string, seq uint64) {
	t.Helper()
	broken, ok := errors.AsType[*journal.BrokenError](err)
	if !ok || broken.Fault != fault || broken.Stream != stream || broken.Seq != seq {
		t.Fatalf("got %v (%#v), want %s at %s %d", err, broken, fault, stream, seq)
	}
}
