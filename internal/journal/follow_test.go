package journal_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/journal"
	"github.com/heddle-io/heddle/internal/natsd/natstest"
)

func TestFollowerJoinsInputsToTheirDecisions(t *testing.T) {
	eachTransport(t, func(t *testing.T, r *rig, j *journal.Journal) {
		f := j.Follow(journal.Commit{})
		defer f.Close()
		if c := must(f.Next(r.ctx)); c.Kind != journal.KindClaim || c.Worker != "first" {
			t.Fatalf("first commit: %+v", c.Commit)
		}
		brief, cancel := context.WithTimeout(r.ctx, 10*time.Millisecond)
		defer cancel()
		if _, err := f.Next(brief); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("with nothing to read: %v", err)
		}

		r.submit("a", "noted")
		b := r.batch()
		b.AddRooms([]byte("rooms"))
		want := must(r.leader.Commit(r.ctx, b))
		c := must(f.Next(r.ctx))
		if c.Hash != want.Hash || len(c.Steps) != 2 || string(c.RoomsAt(2)) != "rooms" {
			t.Fatalf("second commit: %+v", c.Commit)
		}
		for _, step := range c.Steps {
			got, want := must(step.Decision(ns)), decision(step.Input.Input(ns))
			if got.Outputs[0].Data.(*events.AppPlaced).App != want.Outputs[0].Data.(*events.AppPlaced).App || !slices.Equal(got.Notes, want.Notes) {
				t.Errorf("input %d: %+v", step.Input.Seq, got)
			}
		}
	})
}

func TestReaderCrossesItsRequestLimits(t *testing.T) {
	eachTransport(t, func(t *testing.T, r *rig, j *journal.Journal) {
		small := slices.Repeat([]events.Message{{Subject: ns.InApp("acme")}}, 9000)
		large := slices.Repeat([]events.Message{{Subject: ns.InApp("acme"), Data: make([]byte, 1000_000)}}, 12)
		must(journal.Publish(r.ctx, r.nc, small))
		last := must(journal.Publish(r.ctx, r.nc, large))
		reader := j.ReadLog(0)
		defer reader.Close()
		for next := uint64(1); next <= last; {
			for _, e := range must(reader.Next(r.ctx, 700)) {
				if e.Seq != next {
					t.Fatalf("got %d, want %d", e.Seq, next)
				}
				next++
			}
		}
		if reader.Lag() != 0 {
			t.Errorf("lag %d at the end", reader.Lag())
		}
	})
}

func TestReaderGoesOnAfterAServerRestart(t *testing.T) {
	t.Parallel()
	s := natstest.Start(t)
	r := newRig(t, s.Conn())
	reader := r.ReadLog(0)
	defer reader.Close()
	r.submit("a")
	must(reader.Next(r.ctx, 10))
	s.Restart()
	must(journal.Publish(r.ctx, s.Conn(), []events.Message{submission("b")}))
	if got := must(reader.Next(r.ctx, 10)); len(got) != 1 || got[0].Seq != 2 {
		t.Fatalf("got %+v", got)
	}
}

func TestNoHeaderStopsOrMisleadsAReader(t *testing.T) {
	const forged = "Nats-Subject: heddle.in.admin.root\r\nNats-Sequence: %d\r\nNats-Time-Stamp: 2001-01-01T00:00:00Z\r\n"
	headers := []string{
		"NATS/1.0\r\nStatus: 100\r\n\r\n",
		"NATS/1.0\r\nStatus: 204\r\n\r\n",
		"NATS/1.0 404 No Messages\r\n\r\n",
		"NATS/1.0\r\nno colon\r\n\r\n",
		"not a header",
		"NATS/1.0\r\n" + fmt.Sprintf(forged, 99) + "\r\n",
		"NATS/1.0\r\n" + fmt.Sprintf(forged, 7) + "\r\nhidden\r\n\r\n",
		"NATS/1.0\r\n" + fmt.Sprintf(forged, 99) + "\r\nhidden\r\n\r\n",
	}
	eachTransport(t, func(t *testing.T, r *rig, j *journal.Journal) {
		// nats.go would not send these, so the test speaks the protocol to its own server.
		conn := must(net.Dial("tcp", r.nc.ConnectedAddr()))
		defer conn.Close()
		script := `CONNECT {"headers":true,"verbose":false}` + "\r\n"
		for _, header := range headers {
			script += fmt.Sprintf("HPUB %s %d %[2]d\r\n%s\r\n", ns.InApp("acme"), len(header), header)
		}
		must(io.WriteString(conn, script))
		natstest.Eventually(t, "all are stored", func() bool { return must(r.LogExtent(r.ctx)).Last == uint64(len(headers)) })
		r.decide("after")
		if got, err := r.placed(j, journal.Commit{}); err != nil || !slices.Equal(got, []string{"after"}) {
			t.Fatalf("placed %v: %v", got, err)
		}
		must(j.Inputs(r.ctx, sequence(1, uint64(len(headers)))))
	})
}

func TestAGapIsNeverSkipped(t *testing.T) {
	for name, hole := range map[string]struct {
		stream string
		seq    uint64
	}{
		"first input": {ns.LogStream(), 1}, "middle input": {ns.LogStream(), 2}, "last input": {ns.LogStream(), 3},
		"decision": {ns.DecisionStream(), 3},
	} {
		t.Run(name, func(t *testing.T) {
			eachTransport(t, func(t *testing.T, r *rig, j *journal.Journal) {
				r.decide("a", "b", "c")
				check(r.stream(hole.stream).DeleteMsg(r.ctx, hole.seq))
				_, err := r.placed(j, journal.Commit{})
				wantFault(t, err, journal.FaultGap, hole.stream, hole.seq)
			})
		})
	}
}

func TestALogThatLostItsTailAndReusedSequencesIsRefused(t *testing.T) {
	r := start(t)
	r.decide("a")
	r.snapshot("state")
	log := r.stream(ns.LogStream()).CachedInfo().Config
	check(r.js.DeleteStream(r.ctx, log.Name))
	must(r.js.CreateStream(r.ctx, log))
	r.submit("a")
	_, at, err := r.recover()
	if err != nil || at.Seq != 0 {
		t.Fatalf("recovered at %d: %v", at.Seq, err)
	}
	_, err = r.placed(r.Journal, at)
	wantFault(t, err, journal.FaultInput, ns.LogStream(), 1)
}

func TestAStrayDecisionIsReportedAndLeftOut(t *testing.T) {
	r := start(t)
	before := r.leader.Head()
	stray := must(r.js.Publish(r.ctx, ns.OutPlacement("acme"), []byte("forged"))).Sequence
	r.decide("a")
	f := r.Follow(before)
	defer f.Close()
	if c := must(f.Next(r.ctx)); c.Stray != stray || len(c.Steps[0].Outputs) != 1 {
		t.Fatalf("stray %d, %d outputs", c.Stray, len(c.Steps[0].Outputs))
	}
}

func TestANewerRecordIsRefused(t *testing.T) {
	r := start(t)
	record := must(r.stream(ns.DecisionStream()).GetMsg(r.ctx, 1))
	record.Data[0] = journal.Format + 1
	must(r.js.Publish(r.ctx, record.Subject, record.Data, jetstream.WithExpectLastSequence(1)))
	if _, err := r.Head(r.ctx); !errors.Is(err, journal.ErrNewerFormat) || !strings.Contains(err.Error(), "upgrade") {
		t.Fatal(err)
	}
}

func TestConsumersAreUsedOnlyWhereAnybodyMayMakeThem(t *testing.T) {
	t.Parallel()
	readOnly := &server.Permissions{Publish: &server.SubjectPermission{
		Allow: []string{"$JS.API.STREAM.INFO.*", "$JS.API.STREAM.MSG.GET.*", "$JS.API.DIRECT.GET.*"},
	}}
	users := []*server.User{{Username: "worker", Password: "w"}, {Username: "auditor", Password: "a", Permissions: readOnly}}
	for name, test := range map[string]struct {
		setUp     func(*server.Options)
		login     nats.Option
		consumers int
	}{
		"open":      {func(*server.Options) {}, nats.Name("auditor"), 1},
		"login":     {func(o *server.Options) { o.Users = users }, nats.UserInfo("auditor", "a"), 0},
		"anonymous": {func(o *server.Options) { o.Users, o.NoAuthUser = users, "auditor" }, nats.Name("auditor"), 0},
	} {
		s := natstest.Start(t, test.setUp)
		r := newRig(t, s.Conn(nats.UserInfo("worker", "w")))
		j := journal.New(must(jetstream.New(s.Conn(test.login, nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {})))), ns)
		j.PreferConsumers(r.ctx)
		reader := j.ReadDecisions("", 0)
		must(reader.Next(r.ctx, 1))
		if got := r.stream(ns.DecisionStream()).CachedInfo().State.Consumers; got != test.consumers {
			t.Errorf("%s: %d consumers", name, got)
		}
		reader.Close()
	}
}
