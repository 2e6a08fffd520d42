package journal_test

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/journal"
	"github.com/heddle-io/heddle/internal/natsd/natstest"
)

func ticks(n int) []events.Message {
	return slices.Repeat([]events.Message{must(ns.EncodeInput(events.Envelope{}, &events.Tick{ElapsedMillis: 1000}))}, n)
}

func TestAClaimFencesTheOldLeaderInBothStreams(t *testing.T) {
	r := start(t)
	must(r.leader.WriteSystem(r.ctx, ticks(2)))
	behind := r.leader.Head()
	r.decide("a")
	if _, err := r.Claim(r.ctx, behind, "late", 1); !errors.Is(err, journal.ErrFenced) {
		t.Fatalf("a claim that missed a commit: %v", err)
	}

	r.submit("b", "c")
	stale, old := r.batch(), r.leader
	r.leader = must(r.Claim(r.ctx, old.Head(), "first", 1)) // even under the same name
	claim := must(r.leader.FenceLog(r.ctx))
	if in := must(r.Inputs(r.ctx, []uint64{claim}))[0].Input(ns); in.Data.Name() != "continue" {
		t.Errorf("the claim decodes as %+v", in.Data)
	}
	if _, err := old.Commit(r.ctx, stale); !errors.Is(err, journal.ErrFenced) {
		t.Errorf("stale commit: %v", err)
	}
	for _, n := range []int{1, 3} {
		if _, err := old.WriteSystem(r.ctx, ticks(n)); !errors.Is(err, journal.ErrFenced) {
			t.Errorf("%d stale ticks: %v", n, err)
		}
	}
	if last := must(r.LogExtent(r.ctx)).Last; last != claim {
		t.Errorf("the log ends at %d, after the claim at %d", last, claim)
	}
	r.decide("d")
	check(r.leader.Release(r.ctx))
	if got := must(r.placed(r.Journal, journal.Commit{})); !slices.Equal(got, []string{"a", "b", "c", "d"}) {
		t.Errorf("placed %v", got)
	}
	if head := must(r.Head(r.ctx)); head.Kind != journal.KindRelease {
		t.Errorf("the head is of kind %d", head.Kind)
	}
}

// deafConn cuts the connection instead of delivering the answer to a batch.
type deafConn struct {
	net.Conn
	deaf *atomic.Bool
}

func (c deafConn) Dial(network, address string) (net.Conn, error) {
	conn, err := net.Dial(network, address)
	return deafConn{conn, c.deaf}, err
}

func (c deafConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if bytes.Contains(p[:n], []byte(`"batch":`)) && c.deaf.Swap(false) {
		return 0, errors.Join(c.Close(), net.ErrClosed)
	}
	return n, err
}

func TestACommitWhoseReplyIsLostLandsOnce(t *testing.T) {
	t.Parallel()
	var deaf atomic.Bool
	r := newRig(t, natstest.Start(t).Conn(nats.SetCustomDialer(deafConn{deaf: &deaf})))
	r.submit("a", "b")
	b := r.batch()
	deaf.Store(true)
	c := must(r.leader.Commit(r.ctx, b))
	if deaf.Load() || c.Seq != must(r.Head(r.ctx)).Seq {
		t.Fatalf("reply lost: %t; commit %d", !deaf.Load(), c.Seq)
	}
	r.decide("c")
	if got := must(r.placed(r.Journal, journal.Commit{})); !slices.Equal(got, []string{"a", "b", "c"}) {
		t.Errorf("placed %v", got)
	}
}

func TestBatchesAreAsLargeAsTheServerAllows(t *testing.T) {
	for _, limit := range []int{1000, 1500} {
		r := newRig(t, natstest.Start(t, func(o *server.Options) { o.JetStreamLimits.MaxBatchSize = limit }).Conn())
		r.submit(names("a", 1000)...)
		if c := r.decide(names("b", 1000)...); c.OutputCount() != limit-1 {
			t.Errorf("%d outputs under a limit of %d", c.OutputCount(), limit)
		}
	}
	small := natstest.Start(t, func(o *server.Options) { o.JetStreamLimits.MaxBatchSize = 100 })
	j := must(journal.Create(t.Context(), small.Conn(), ns, journal.Options{}))
	if _, err := j.Claim(t.Context(), journal.Commit{}, "w", 1); !errors.Is(err, journal.ErrUnsuitable) {
		t.Errorf("a limit under one step: %v", err)
	}
}

func TestRecordsAndBatchesStayWithinTheirByteLimits(t *testing.T) {
	r := start(t)
	r.submit(names("a", 100)...)
	entries := must(r.Inputs(r.ctx, sequence(1, 100)))
	heavy := map[string]*events.Decision{
		"notes":   {Notes: slices.Repeat([]events.Note{{Tenant: "acme", App: strings.Repeat("x", 255)}}, 500)},
		"outputs": {Outputs: slices.Repeat([]events.Output{{Data: &events.AppHeld{Tenant: "acme", App: "a", Message: strings.Repeat("x", 900_000)}}}, 5)},
	}
	for name, d := range heavy {
		b := r.NewBatch()
		for b.Add(&entries[0], entries[0].Input(ns), d) {
			entries = entries[1:]
		}
		b.AddRooms(make([]byte, 1<<20))
		if c := must(r.leader.Commit(r.ctx, b)); c.InputCount() < 2 || c.InputCount() > 10 || len(c.Rooms) > 0 {
			t.Errorf("%s: %d inputs, %d room logs", name, c.InputCount(), len(c.Rooms))
		}
	}
}

func TestTheLargestStepFitsARecord(t *testing.T) {
	r := start(t)
	entry := must(r.Inputs(r.ctx, []uint64{r.submit("a")}))[0]
	name := strings.Repeat("x", events.MaxNameBytes)
	note := events.Note{Kind: math.MaxUint8, Before: events.MaxStepOutputs, Tenant: name, App: name, Subcluster: name, ID: math.MaxInt64, Value: math.MinInt64}
	b := r.NewBatch()
	b.Add(&entry, entry.Input(ns), &events.Decision{Notes: slices.Repeat([]events.Note{note}, events.MaxStepOutputs)})
	for size := 1 << 20; size > 0; size /= 2 {
		b.AddRooms(make([]byte, size))
	}
	must(r.leader.Commit(r.ctx, b))
	if head := must(r.Head(r.ctx)); len(head.Notes[0].Notes) != events.MaxStepOutputs || len(head.Rooms) == 0 {
		t.Errorf("%d notes and %d room logs", len(head.Notes[0].Notes), len(head.Rooms))
	}
}

func sequence(first, last uint64) (seqs []uint64) {
	for seq := first; seq <= last; seq++ {
		seqs = append(seqs, seq)
	}
	return seqs
}

func TestAnIdleCommitIsTiny(t *testing.T) {
	r := start(t)
	r.decide("a")
	before := must(r.DecisionExtent(r.ctx))
	must(r.leader.WriteSystem(r.ctx, ticks(1)))
	must(r.leader.Commit(r.ctx, r.batch()))
	if after := must(r.DecisionExtent(r.ctx)); after.Last != before.Last+1 || after.Bytes-before.Bytes > 256 {
		t.Errorf("%d messages of %d bytes", after.Last-before.Last, after.Bytes-before.Bytes)
	}
}

func TestTheClockGoesOnWhenSendersHoldEveryBatchSlot(t *testing.T) {
	r := newRig(t, natstest.Start(t, func(o *server.Options) { o.JetStreamLimits.MaxBatchInflightPerStream = 1 }).Conn())
	claim := must(r.leader.FenceLog(r.ctx))
	must(r.nc.RequestMsgWithContext(r.ctx, &nats.Msg{Subject: ns.InApp("acme"), Header: nats.Header{"Nats-Batch-Id": {"open"}, "Nats-Batch-Sequence": {"1"}}}))
	if last := must(r.leader.WriteSystem(r.ctx, ticks(3))); last != claim+3 {
		t.Errorf("the ticks end at %d", last)
	}
}

func TestNoStartFromNothingOnAUsedLog(t *testing.T) {
	r := start(t)
	must(r.leader.FenceLog(r.ctx))
	r.decide("a")
	check(r.stream(ns.DecisionStream()).Purge(r.ctx))
	_, err := r.Claim(r.ctx, journal.Commit{}, "w", 1)
	wantFault(t, err, journal.FaultGap, ns.DecisionStream(), 1)

	check(r.js.DeleteStream(r.ctx, ns.DecisionStream()))
	_, err = must(journal.Create(r.ctx, r.nc, ns, journal.Options{})).Claim(r.ctx, journal.Commit{}, "w", 1)
	wantFault(t, err, journal.FaultGap, ns.DecisionStream(), 1)
}

func TestAClusterLosesItsStreamLeaderAndNothingElse(t *testing.T) {
	t.Parallel()
	cluster := natstest.StartCluster(t)
	r := newRig(t, cluster.Conn())
	if replicas := r.stream(ns.LogStream()).CachedInfo().Config.Replicas; replicas != 3 {
		t.Fatalf("%d replicas", replicas)
	}
	for range 2 {
		if must(r.js.Publish(r.ctx, ns.InApp("acme"), nil, jetstream.WithMsgID("same"))).Duplicate {
			t.Fatal("an event was taken for a duplicate")
		}
	}
	must(r.leader.WriteSystem(r.ctx, ticks(3)))
	want := names("a", 600)
	r.decide(want[:300]...)

	f := r.Follow(journal.Commit{})
	defer f.Close()
	must(f.Next(r.ctx))
	r.submit(want[300:]...)
	b := r.batch()
	cluster.StreamLeader(ns.DecisionStream()).Close()
	head := must(r.leader.Commit(r.ctx, b))
	for f.Head().Seq < head.Seq {
		must(f.Next(r.ctx))
	}
	if got := must(r.placed(journal.New(r.js, ns), journal.Commit{})); f.Head().Hash != head.Hash || !slices.Equal(got, want) {
		t.Errorf("%d of %d placed; heads %s and %s", len(got), len(want), f.Head().Hash, head.Hash)
	}
}

func TestWhatWasAcknowledgedIsDecidedThoughTheDecisionsAreFull(t *testing.T) {
	r := start(t)
	base := r.decide(names("a", 100)...)
	size := must(r.DecisionExtent(r.ctx)).Bytes + 100
	must(journal.Create(r.ctx, r.nc, ns, journal.Options{MaxDecisionBytes: size, MayShrink: true}))
	want := names("b", 200)
	r.decide(want...)
	if got := must(r.placed(r.Journal, base)); !slices.Equal(got, want) {
		t.Errorf("placed %v", got)
	}
	if room := must(r.Measure(r.ctx)); room.Full == nil || room.Full.Name != ns.DecisionStream() || room.Full.Size != size {
		t.Errorf("full is %+v", room.Full)
	}
}

// storePart stores the beginning of a batch as a server does that runs out of room in the middle of it.
func (r *rig) storePart(b *journal.Batch, outputs int) {
	must(journal.Publish(r.ctx, r.nc, b.Outputs()[:outputs]))
}

func TestAPartCommitIsFinishedAfterAnyOutput(t *testing.T) {
	eachTransport(t, func(t *testing.T, r *rig, reader *journal.Journal) {
		var want []string
		for stored := 2; stored <= 5; stored++ {
			apps := names(fmt.Sprint("a", stored), 5)
			want = append(want, apps...)
			r.submit(apps...)
			b := r.batch()
			r.storePart(b, stored)
			if stored == 3 { // a stray does not part it from its rest
				must(r.js.Publish(r.ctx, "heddle.commit", []byte("text")))
			}
			if _, err := r.Claim(r.ctx, r.leader.Head(), "second", 1); !errors.Is(err, journal.ErrUnfinished) {
				t.Fatalf("a claim after %d outputs: %v", stored, err)
			}
			must(r.leader.Commit(r.ctx, b))
		}
		outputs := 0
		check(r.ScanDecisions(r.ctx, ns.OutFilter(), 0, func(*journal.Entry) error { outputs++; return nil }))
		if got := must(r.placed(reader, journal.Commit{})); !slices.Equal(got, want) || outputs != len(want) {
			t.Errorf("%d outputs placed %v", outputs, got)
		}
	})
}

func TestAPartCommitIsNotFinishedWithOtherDecisions(t *testing.T) {
	r := start(t)
	r.submit("a", "b", "c")
	r.storePart(r.batch(), 2)
	head := r.leader.Head()
	err := r.Finish(r.ctx, head, "second", func(*journal.Batch, []journal.Entry) error { return nil })
	wantFault(t, err, journal.FaultChain, ns.DecisionStream(), head.Seq+1)
}
