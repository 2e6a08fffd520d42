package worker_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/heddle-io/heddle/internal/config"
	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/natsd/natstest"
	"github.com/heddle-io/heddle/internal/worker"
)

func TestOneTenantsQueriesLeaveRoomForAnothers(t *testing.T) {
	f := newFederation(t)
	f.lead(worker.Options{})
	replies := must(f.conn.SubscribeSync(f.conn.NewInbox()))
	// Each of these waits for a commit that is far off.
	slow := must(json.Marshal(events.OutputsQuery{After: 1 << 40}))
	const sent = 1000
	for range sent {
		f.check(f.conn.PublishRequest(f.ns.QueryOutputs(tenant), replies.Subject, slow))
	}
	if _, err := query[events.OutputsReply](f, f.ns.QueryOutputs("other"), slow); err != nil {
		t.Errorf("the other tenant got %v", err)
	}
	busy := 0
	for range sent {
		if strings.Contains(must(replies.NextMsg(natstest.Patience)).Header.Get(events.QueryErrorHeader), "too busy") {
			busy++
		}
	}
	if busy == 0 || busy == sent {
		t.Errorf("%d of %d were refused", busy, sent)
	}
	ask[events.OutputsReply](f, f.ns.QueryOutputs(tenant), slow)
}

func TestDroppedHeartbeatsDeclareNobodySilent(t *testing.T) {
	f := newFederation(t)
	const timeout = 2 * time.Second
	w := f.lead(worker.Options{Config: must(config.Parse("test.yaml", []byte("subcluster_timeout: "+timeout.String())))})
	f.addSubcluster("east", 1)
	const room = 1000
	f.check(w.LimitWaitingHeartbeats(room))

	began := time.Now()
	f.eventually("heartbeats have been dropped for twice the timeout", func() bool {
		f.check(f.conn.Publish(f.ns.Heartbeat("east"), make([]byte, 2*room)))
		return time.Since(began) > 2*timeout
	})
	if east := f.subcluster("east"); east.State != events.SubclusterActive {
		t.Errorf("east is %s", east.State)
	}
	f.eventually("true silence counts", func() bool { return f.subcluster("east").State == events.SubclusterInactive })
}

func TestStoppingWorkerSnapshotsALongTail(t *testing.T) {
	f := newFederation(t)
	w := f.lead(worker.Options{})
	f.await(w, f.submitLongTail())
	f.check(w.Close())
	if len(must(f.journal.Snapshots(f.ctx))) == 0 {
		t.Fatal("there is no snapshot")
	}
	f.lead(worker.Options{})
	if held := f.status().Held; held != 420 || strings.Count(f.log.String(), "snapshot_at=0 ") != 1 {
		t.Errorf("%d are held, or the second start did not use the snapshot", held)
	}
}

func TestSnapshotWithinAConfigKeepsItsFirstParts(t *testing.T) {
	f := newFederation(t)
	w := f.lead(worker.Options{SnapshotEvery: 1})
	parts := []events.Message{
		f.event(events.Envelope{Sender: "ops"}, &events.ConfigPart{Index: 0, Text: "{"}),
		f.event(events.Envelope{Sender: "ops"}, &events.ConfigPart{Index: 1, Text: "}"}),
	}
	f.eventually("a snapshot ends at the second part", func() bool {
		last := f.publish(parts...)
		f.await(w, last)
		snapshot := f.awaitSnapshot(last)
		if snapshot.Commit.LastInput != last {
			return false
		}
		if !slices.Contains(snapshot.Needed, last-1) {
			t.Errorf("the snapshot at input %d keeps only %v", last, snapshot.Needed)
		}
		return true
	})
}
