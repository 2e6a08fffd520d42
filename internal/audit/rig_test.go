package audit

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/heddle-io/heddle/internal/config"
	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/journal"
	"github.com/heddle-io/heddle/internal/natsd/natstest"
	"github.com/heddle-io/heddle/internal/resources"
	"github.com/heddle-io/heddle/internal/router"
)

const ns = events.DefaultNamespace

// rig is a worker without a clock: the real router and journal, stepped by the test. It can therefore
// crash at a chosen point, or cheat.
type rig struct {
	t       testing.TB
	ctx     context.Context
	server  *natstest.Server
	nc      *nats.Conn
	js      jetstream.JetStream
	journal *journal.Journal
	auditor *journal.Journal

	leader *journal.Leader
	router *router.Router
	rules  int
	// cheat, if set, changes decisions after the router has made them.
	cheat func(*events.Decision)
	stop  func()
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func newRig(t testing.TB) *rig { return newRigOf(t, router.RulesVersion) }

// newRigOf returns a rig that labels its commits with a rules version.
func newRigOf(t testing.TB, rules int) *rig {
	r := &rig{t: t, ctx: t.Context(), server: natstest.Start(t), rules: rules, stop: func() {}}
	r.nc = r.server.Conn()
	r.js = must(jetstream.New(r.nc))
	r.journal = must(journal.Create(r.ctx, r.nc, ns, journal.Options{Logger: slog.New(slog.DiscardHandler)}))
	r.auditor = journal.New(r.js, ns)
	t.Cleanup(func() { r.stop() })
	r.takeOver()
	return r
}

// takeOver drops the router and leads again from what the streams hold.
func (r *rig) takeOver() {
	r.stop()
	r.router = router.New()
	from := must(r.journal.Recover(r.ctx, func(state io.Reader) (err error) {
		r.router, err = router.Restore(state)
		return err
	}))
	f := r.journal.Follow(from)
	defer f.Close()
	for head := must(r.journal.Head(r.ctx)); f.Head().Seq < head.Seq; {
		for _, step := range must(f.Next(r.ctx)).Steps {
			check(r.router.Record(step.Input.Input(ns), must(step.Decision(ns))))
		}
	}
	leader := must(r.journal.Claim(r.ctx, f.Head(), "rig", r.rules))
	ctx, cancel := context.WithCancel(r.ctx)
	var indexer sync.WaitGroup
	indexer.Go(func() { leader.KeepIndex(ctx) })
	r.leader, r.stop = leader, func() { cancel(); indexer.Wait() }
}

func message(sender string, data events.InputData) events.Message {
	return must(ns.EncodeInput(events.Envelope{Sender: sender}, data))
}

// log stores inputs and decides all that is waiting.
func (r *rig) log(messages ...events.Message) {
	last := must(journal.Publish(r.ctx, r.nc, messages))
	reader := r.journal.ReadLog(r.leader.Head().LastInput)
	defer reader.Close()
	fetch := func(seq uint64) (*events.Input, error) {
		return must(r.journal.Inputs(r.ctx, []uint64{seq}))[0].Input(ns), nil
	}
	batch, rooms := r.journal.NewBatch(), new(router.RoomLog)
	r.router.LogRooms(rooms)
	for r.router.LastSeq() < last {
		for _, entry := range must(reader.Next(r.ctx, 1000)) {
			in := entry.Input(ns)
			d := r.router.Step(in)
			check(events.ResolvePayloads(&d, fetch))
			if r.cheat != nil {
				r.cheat(&d)
			}
			if !batch.Add(&entry, in, &d) {
				r.t.Fatal("log fewer messages at a time")
			}
		}
	}
	batch.AddRooms(rooms.Bytes())
	must(r.leader.Commit(r.ctx, batch))
}

func resource(text string) resources.Resource { return must(resources.Parse(text)) }

// join adds subclusters of one node each, named like the subcluster, with room for so many submissions.
func (r *rig) join(slots int, subclusters ...string) {
	var messages []events.Message
	for _, name := range subclusters {
		node := events.Member{Node: name + "-1", State: events.NodeRunning, Capacity: resource(fmt.Sprintf("memory-mb=%d,vcores=%d", slots*1024, slots))}
		messages = append(messages, message("", &events.ViewChanged{Subcluster: name, Feedback: true, Nodes: []events.Member{node}}))
	}
	r.log(messages...)
}

func parseConfig(text string) *config.Config { return must(config.Parse("test.yaml", []byte(text))) }

func (r *rig) configure(text string) {
	r.log(must(ns.ConfigMessages(events.Envelope{Sender: "ops"}, parseConfig(text).Document(), nil, int(r.nc.MaxPayload())))...)
}

func (r *rig) mark(subcluster string, state events.SubclusterState, why string) {
	r.log(message("ops", &events.SubclusterMarked{Subcluster: subcluster, State: state, Reason: why}))
}

var unit = resource("memory-mb=1024,vcores=1")

func submission(app string, nodes ...string) events.Message {
	submitted := &events.AppSubmitted{App: app, Resource: unit, Payload: fmt.Appendf(nil, `{"secret":%q}`, app)}
	if len(nodes) > 0 {
		submitted.Locality = &events.Locality{Nodes: nodes}
	}
	return message("acme", submitted)
}

func (r *rig) submit(prefix string, n int) {
	messages := make([]events.Message, n)
	for i := range messages {
		messages[i] = submission(fmt.Sprintf("%s-%d", prefix, i))
	}
	r.log(messages...)
}

func reportOn(app events.AppStatus) events.Report {
	return events.Report{Tenant: app.Tenant, App: app.App, Attempt: app.Attempt}
}

func (r *rig) finish(name string) {
	app := r.router.Apps(events.AppsQuery{Tenant: "acme", App: name}).Apps[0]
	r.log(message(app.Subcluster, &events.AppFinished{Report: reportOn(app)}))
}

// churn logs a seeded mix of every kind of input, with more work than there is room for.
func (r *rig) churn(seed uint64, rounds int) {
	random := rand.New(rand.NewPCG(seed, 0))
	for round := range rounds {
		name := fmt.Sprintf("churn-%d-%d", seed, round)
		again := submission(name+"-local", "east-1")
		messages := []events.Message{submission(name), again, again, {Subject: ns.InApp("acme"), Data: []byte("rubbish")},
			message("", &events.Tick{ElapsedMillis: 1000, Fresh: true})}
		for _, app := range r.router.Apps(events.AppsQuery{State: events.StatePlaced}).Apps {
			switch random.IntN(12) {
			case 0:
				messages = append(messages, message(app.Subcluster, &events.AppFinished{Report: reportOn(app)}))
			case 1:
				messages = append(messages, message(app.Subcluster, &events.AppRefused{Report: reportOn(app)}))
			case 2:
				messages = append(messages, message("acme", &events.AppCancelled{App: app.App}))
			case 3:
				granted := []events.Container{{Container: name + app.App, Node: app.Subcluster + "-1"}}
				messages = append(messages, message(app.Subcluster, &events.ContainersGranted{Report: reportOn(app), Containers: granted}))
			case 4:
				ask := events.Ask{ID: 1, Count: 1 + random.Int32N(3), Resource: unit, Payload: []byte(`"task"`)}
				messages = append(messages, message("acme", &events.ContainersAsked{App: app.App, Asks: []events.Ask{ask}}))
			}
		}
		r.log(messages...)
	}
}

func (r *rig) snapshot() journal.SnapshotInfo {
	s := r.router.BeginSnapshot()
	for !s.Advance() {
	}
	needed := s.PayloadSeqs()
	for _, version := range r.router.ConfigHistory() {
		for seq := version.Seq - uint64(version.Parts); seq <= version.Seq && seq > 0; seq++ {
			needed = append(needed, seq)
		}
	}
	return must(r.journal.SaveSnapshot(r.ctx, r.leader.Head(), needed, s))
}

// trim deletes all that has been logged so far.
func (r *rig) trim() {
	r.snapshot()
	r.snapshot()
	must(r.journal.Trim(r.ctx, 0, func(io.Reader) error { return nil }))
}

// instant returns a time after every message so far and before every later one.
func (r *rig) instant() time.Time {
	at := time.Now()
	natstest.Eventually(r.t, "the clock moves", func() bool { return time.Now().Round(0).After(at.Round(0)) })
	return at
}

func (r *rig) history(span Range) *History {
	h := must(FromJournal(r.ctx, r.auditor, span))
	r.t.Cleanup(h.Close)
	return h
}

func (r *rig) audit(span Range) *Report {
	h, err := FromJournal(r.ctx, r.auditor, span)
	if err != nil {
		return must(FailedReport(err))
	}
	defer h.Close()
	return must(Run(r.ctx, h, ""))
}

func (r *rig) export(span Range) []byte {
	var archive bytes.Buffer
	must(Export(r.ctx, r.history(span), &archive))
	return archive.Bytes()
}

func auditArchive(archive []byte, span Range) (*Report, error) {
	h, err := FromArchive(bytes.NewReader(archive), span)
	if err != nil {
		return FailedReport(err)
	}
	defer h.Close()
	return Run(context.Background(), h, "")
}

func wantPass(t *testing.T, report *Report) {
	t.Helper()
	if !report.OK {
		t.Fatalf("the audit failed: %s\n%+v\n%+v", report.Failure.Message, report.Failure.Recorded, report.Failure.Recomputed)
	}
}

func wantFailure(t *testing.T, report *Report, fault journal.Fault, stream string, seq uint64) {
	t.Helper()
	if f := report.Failure; report.OK || f.Fault != fault || f.Stream != stream || f.Sequence != seq {
		t.Fatalf("got %#v, want %s at %s %d", f, fault, stream, seq)
	}
}
