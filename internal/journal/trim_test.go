package journal_test

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/journal"
)

// damage adds a chunk to a snapshot, or deletes all of its chunks.
func (r *rig) damage(info journal.SnapshotInfo, add bool) {
	object := must(must(r.js.ObjectStore(r.ctx, "HEDDLE_SNAPSHOTS")).GetInfo(r.ctx, info.Name))
	chunks := "$O.HEDDLE_SNAPSHOTS.C." + object.NUID
	if add {
		must(r.js.Publish(r.ctx, chunks, []byte("noise")))
	} else {
		check(r.stream("OBJ_HEDDLE_SNAPSHOTS").Purge(r.ctx, jetstream.WithPurgeSubject(chunks)))
	}
}

func TestRecoveryFallsBackPastDamagedSnapshots(t *testing.T) {
	r := start(t)
	var saved []journal.SnapshotInfo
	for _, state := range []string{"one", "two", "three"} {
		r.decide(state)
		saved = append(saved, r.snapshot(state))
	}
	for i, want := range []string{"three", "two", "one", ""} {
		if state, _, err := r.recover(); err != nil || state != want {
			t.Fatalf("recovered %q, want %q: %v", state, want, err)
		}
		if want != "" {
			r.damage(saved[2-i], i%2 == 0)
		}
	}
}

func TestRecoveryStopsAtANewerFormat(t *testing.T) {
	r := start(t)
	r.snapshot("state")
	_, err := r.Recover(r.ctx, func(io.Reader) error { return fmt.Errorf("state: %w", journal.ErrNewerFormat) })
	if !errors.Is(err, journal.ErrNewerFormat) {
		t.Fatal(err)
	}
}

func TestOnlyAnAcknowledgedCommitCanBeSnapshotted(t *testing.T) {
	r := start(t)
	unknown := r.leader.Head()
	unknown.Hash[0]++
	if _, err := r.SaveSnapshot(r.ctx, unknown, nil, strings.NewReader("state")); err == nil {
		t.Fatal("saved")
	}
}

func TestTrimKeepsHistoryPayloadsAndAWayBack(t *testing.T) {
	r := start(t)
	must(r.leader.FenceLog(r.ctx))
	large := events.Message{Subject: ns.InApp("acme"), Data: []byte(strings.Repeat("x", int(r.nc.MaxPayload())))}
	long, short := must(journal.Publish(r.ctx, r.nc, []events.Message{large})), r.submit("short")
	r.decide("a")
	want := must(r.Inputs(r.ctx, []uint64{long, short}))
	base := r.decide("b")
	r.snapshot("base", long, short)
	r.decide("c")
	newest := r.snapshot("newest", long)

	if done := must(r.Trim(r.ctx, time.Hour, readAll)); done.Base.Seq != 0 {
		t.Fatalf("trimmed to commit %d within the history", done.Base.Seq)
	}
	if done := must(r.Trim(r.ctx, 0, func(io.Reader) error { return errors.New("bad state") })); done.Base.Seq != 0 {
		t.Fatalf("trimmed to commit %d, which does not restore", done.Base.Seq)
	}
	must(r.Trim(r.ctx, 0, readAll))
	if log, decisions := must(r.LogExtent(r.ctx)), must(r.DecisionExtent(r.ctx)); log.First != base.LastInput || decisions.First != base.Seq {
		t.Fatalf("the streams begin at %d and %d", log.First, decisions.First)
	}
	for i, got := range must(r.Inputs(r.ctx, []uint64{long, short})) {
		if !slices.Equal(journal.AppendEntry(nil, &got), journal.AppendEntry(nil, &want[i])) {
			t.Errorf("input %d changed when it was set aside", got.Seq)
		}
	}
	must(r.leader.WriteSystem(r.ctx, ticks(1))) // its claim in the log is gone

	r.damage(newest, true)
	state, at, err := r.recover()
	if err != nil || state != "base" || !slices.Equal(must(r.placed(r.Journal, at)), []string{"c"}) {
		t.Fatalf("recovered %q: %v", state, err)
	}

	r.decide("d")
	kept := []journal.SnapshotInfo{r.snapshot("later", long), r.snapshot("later", long)}
	if done := must(r.Trim(r.ctx, 0, readAll)); done.DeletedSnapshots != 2 {
		t.Errorf("deleted %d snapshots", done.DeletedSnapshots)
	}
	must(r.Inputs(r.ctx, []uint64{long}))
	_, err = r.Inputs(r.ctx, []uint64{short})
	wantFault(t, err, journal.FaultGap, ns.LogStream(), short)

	for _, info := range kept {
		r.damage(info, false)
	}
	if _, _, err := r.recover(); !errors.Is(err, journal.ErrBroken) || !strings.Contains(err.Error(), "no sound snapshot") {
		t.Fatalf("with trimmed streams and no snapshot: %v", err)
	}
}

func TestSnapshotsAreThinnedToABoundedNumber(t *testing.T) {
	const history = 90 * 24 * time.Hour
	var list []journal.SnapshotInfo
	for hour := range 90 * 24 {
		list = append(list, journal.SnapshotInfo{CommitSeq: uint64(hour), Time: time.Unix(int64(hour)*3600, 0)})
		needless := journal.Crowded(list, history)
		list = slices.DeleteFunc(list, func(s journal.SnapshotInfo) bool { return slices.Contains(needless, s) })
	}
	if len(list) != 19 || list[0].CommitSeq != 0 {
		t.Fatalf("%d snapshots from commit %d", len(list), list[0].CommitSeq)
	}
}
