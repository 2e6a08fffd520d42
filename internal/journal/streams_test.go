package journal_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/journal"
	"github.com/heddle-io/heddle/internal/natsd/natstest"
)

func TestOneSendersMessageIDNeverMasksAnothers(t *testing.T) {
	s := natstest.Start(t)
	r := newRig(t, s.Conn())
	publishTwice := func() {
		for _, tenant := range []string{"a", "b"} {
			if ack := must(r.js.Publish(r.ctx, ns.InApp(tenant), nil, jetstream.WithMsgID("same"))); ack.Duplicate {
				t.Fatalf("tenant %s's event was taken for a duplicate", tenant)
			}
		}
	}
	publishTwice()
	s.Restart()
	r = newRig(t, s.Conn())
	publishTwice()
	if _, err := r.js.Publish(r.ctx, "heddle.empty", []byte("x")); err == nil {
		t.Error("the log's source took a message")
	}
}

func TestCreateRefusesStreamsThatCouldLoseInput(t *testing.T) {
	r := start(t)
	sound := r.stream(ns.LogStream()).CachedInfo().Config
	for want, spoil := range map[string]func(*jetstream.StreamConfig){
		"max_age":          func(c *jetstream.StreamConfig) { c.MaxAge = time.Hour },
		"discards old":     func(c *jetstream.StreamConfig) { c.Discard = jetstream.DiscardOld },
		"rollups":          func(c *jetstream.StreamConfig) { c.AllowRollup = true },
		"duplicate window": func(c *jetstream.StreamConfig) { c.Sources = nil },
		"atomic":           func(c *jetstream.StreamConfig) { c.AllowAtomicPublish = false },
		"subjects":         func(c *jetstream.StreamConfig) { c.Subjects = c.Subjects[:1] },
	} {
		spoilt := sound
		spoil(&spoilt)
		must(r.js.UpdateStream(r.ctx, spoilt))
		_, err := journal.Create(r.ctx, r.nc, ns, journal.Options{})
		if !errors.Is(err, journal.ErrUnsuitable) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a refusal that names %q", err, want)
		}
	}
}

func TestCreateKeepsASizeThatWasAskedFor(t *testing.T) {
	r := start(t)
	for _, limit := range []int64{5 << 20, 0} {
		must(journal.Create(r.ctx, r.nc, ns, journal.Options{MaxLogBytes: limit, MayShrink: true}))
		if got := must(r.LogExtent(r.ctx)).MaxBytes; got != 5<<20 {
			t.Fatalf("limit is %d", got)
		}
	}
}

func TestCreateRefusesAnUnsuitableServer(t *testing.T) {
	for version, ok := range map[string]bool{"2.14.10": false, "2.9.1": false, "2.15.0-beta": true, "3.0.0": true, "dev": false} {
		if err := journal.CheckVersion(version); (err == nil) != ok {
			t.Errorf("%s: %v", version, err)
		}
	}
	small := natstest.Start(t, func(o *server.Options) { o.MaxPayload = 64 << 10 })
	if _, err := journal.Create(t.Context(), small.Conn(), ns, journal.Options{}); !errors.Is(err, journal.ErrUnsuitable) {
		t.Errorf("small payloads: %v", err)
	}
	if _, err := journal.Create(t.Context(), natstest.Start(t).Conn(), ns, journal.Options{Replicas: 3}); !errors.Is(err, journal.ErrUnsuitable) {
		t.Errorf("three replicas on one server: %v", err)
	}
}

func TestCreateDoesNotPaperOverARestoreThatStoppedHalfWay(t *testing.T) {
	r := start(t)
	r.decide("a")
	check(r.js.DeleteStream(r.ctx, ns.LogStream()))
	_, err := journal.Create(r.ctx, r.nc, ns, journal.Options{})
	wantFault(t, err, journal.FaultGap, ns.LogStream(), 1)
	if _, err := r.js.Stream(r.ctx, ns.LogStream()); !errors.Is(err, jetstream.ErrStreamNotFound) {
		t.Errorf("looking for the log: %v", err)
	}
}

func TestNamespacesShareAServer(t *testing.T) {
	r := start(t)
	r.decide("a")
	other := must(journal.Create(r.ctx, r.nc, events.Namespace("other"), journal.Options{}))
	if head := must(other.Head(r.ctx)); head.Seq != 0 {
		t.Fatalf("a new namespace has commit %d", head.Seq)
	}
	_, err := journal.New(r.js, "unused").Head(r.ctx)
	if !errors.Is(err, jetstream.ErrStreamNotFound) || !strings.Contains(err.Error(), "no worker has run") {
		t.Fatal(err)
	}
}
