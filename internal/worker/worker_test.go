package worker_test

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/heddle-io/heddle/internal/config"
	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/events/eventstest"
	"github.com/heddle-io/heddle/internal/journal"
	"github.com/heddle-io/heddle/internal/natsd/natstest"
	"github.com/heddle-io/heddle/internal/worker"
)

func TestHeartbeatsAndSubmissionsBecomePlacements(t *testing.T) {
	f := newFederation(t)
	w := f.lead(worker.Options{})
	f.addSubcluster("east", 100)
	f.await(w, f.submitMany(20))
	f.checkPlacedOnce()

	f.check(f.journal.ScanDecisions(f.ctx, f.ns.OutFilter(), 0, func(e *journal.Entry) error {
		eventstest.Validate(t, e.Data)
		return nil
	}))
	for _, line := range []string{
		`heddle_decisions_total{reason="weighted",type="app.placed"} 20`,
		`heddle_placements_total{subcluster="east"} 20`,
		`heddle_subcluster_free{resource="vcores",subcluster="east"} 80`,
		`heddle_role{role="leader"} 1`,
		`heddle_wait_seconds_count 20`,
	} {
		f.awaitMetric(w, line)
	}
	if code, body := get(w, "/readyz"); code != http.StatusOK || !strings.Contains(body, `"role":"leader"`) {
		t.Errorf("/readyz: %d %s", code, body)
	}
	if heard := f.subcluster("east").LastHeartbeat; heard.IsZero() {
		t.Error("the status has no last heartbeat")
	}
}

func TestBadInputIsRefusedAndTheNextDecided(t *testing.T) {
	f := newFederation(t)
	w := f.lead(worker.Options{})
	f.addSubcluster("east", 100)
	good := f.event(events.Envelope{}, submission("good"))
	bad := []events.Message{
		{Subject: good.Subject, Data: []byte("not JSON")},
		{Subject: good.Subject},
		{Subject: good.Subject, Header: map[string][]string{"Status": {"404"}}},
		{Subject: good.Subject, Data: bytes.Repeat([]byte("<"), 900<<10)},
		{Subject: good.Subject, Data: bytes.Replace(good.Data, []byte(`"app":`), []byte(`"blaklist":[],"app":`), 1)},
		{Subject: f.ns.InApp(strings.Repeat("x", 2000)), Data: good.Data},
		{Subject: f.ns.InSubcluster("east"), Data: good.Data},
		{Subject: f.ns.SysTick(), Data: good.Data},
	}
	for _, m := range bad {
		f.publish(m)
	}
	f.await(w, f.submitMany(1))
	if refused := stored[*events.InputRefused](f); len(refused) != len(bad) {
		t.Errorf("%d refusals for %d bad inputs", len(refused), len(bad))
	}
	f.checkPlacedOnce()
	f.awaitMetric(w, `heddle_refused_inputs_total{reason="unknown_field"} 1`)
}

func TestBadHeartbeatsAreCountedAndShown(t *testing.T) {
	f := newFederation(t)
	w := f.lead(worker.Options{})
	const sent = 100
	for i := range sent {
		f.check(f.conn.Publish(f.ns.Heartbeat(fmt.Sprint("s", i)), []byte("{")))
	}
	f.addSubcluster("east", 1)
	bad := f.status().BadHeartbeats
	if bad.Count != sent || len(bad.Recent) >= sent || bad.Recent[0].Subject != f.ns.Heartbeat("s99") || bad.Recent[0].Message == "" {
		t.Errorf("the status shows %+v", bad)
	}
	if lines := strings.Count(f.log.String(), "refused a heartbeat"); lines == 0 || lines > sent/10 {
		t.Errorf("%d log lines for %d bad heartbeats", lines, sent)
	}
	f.awaitMetric(w, "heddle_bad_heartbeats_total 100")
}

func TestRoomForThousandsIsDealtOutInSeveralSteps(t *testing.T) {
	f := newFederation(t)
	w := f.lead(worker.Options{Config: lasting("")})
	f.await(w, f.submitMany(3000))
	if held := f.status().Held; held != 3000 {
		t.Fatalf("%d held", held)
	}
	f.addSubcluster("east", 3000)
	f.eventually("all are placed", func() bool { return f.status().Placed == 3000 })
	f.checkPlacedOnce()
	if _, err := must(f.js.Stream(f.ctx, f.ns.LogStream())).GetLastMsgForSubject(f.ctx, f.ns.SysContinue()); err != nil {
		t.Errorf("no continue entry was logged: %v", err)
	}
}

func TestGrantSettlesAfterTwoHeartbeats(t *testing.T) {
	f := newFederation(t)
	w := f.lead(worker.Options{Config: lasting("")})
	beat := func(free int) {
		f.beat("east", events.NodeBeat{Node: "n1", Capacity: cores(4), Available: cores(free)})
	}
	beat(4)
	f.eventually("east is known", func() bool { return f.subcluster("east").Free.String() == cores(4).String() })
	f.await(w, f.submitMany(1))
	f.await(w, f.send(&events.ContainersGranted{
		Report:     events.Report{Subcluster: "east", Tenant: tenant, App: "app-1", Attempt: 1},
		Containers: []events.Container{{Container: "c1", Node: "N1"}},
	}))
	beat(3)
	beat(3)
	f.eventually("the reservation gives way to the heartbeats", func() bool {
		east := f.subcluster("east")
		return east.Free.String() == cores(3).String() && east.Reserved.String() == cores(0).String()
	})
}

func TestFoldFollowsTheConfig(t *testing.T) {
	f := newFederation(t)
	f.lead(worker.Options{Config: lasting("")})
	f.addSubcluster("east", 1)
	f.send(&events.ConfigApplied{Config: []byte(`{"subcluster_timeout": "1s"}`)})
	f.eventually("east falls silent", func() bool { return f.subcluster("east").State == events.SubclusterInactive })
}

func TestNamespacesShareNothing(t *testing.T) {
	t.Parallel()
	url := natstest.Start(t).URL()
	red, blue := join(t, url, "red"), join(t, url, "blue")
	redWorker, blueWorker := red.lead(worker.Options{}), blue.lead(worker.Options{})
	red.addSubcluster("east", 10)
	red.await(redWorker, red.submitMany(2))
	blue.await(blueWorker, blue.submitMany(3))
	red.checkPlacedOnce()
	if status := blue.status(); status.Held != 3 || len(status.Subclusters) != 0 || len(status.Workers) != 1 {
		t.Errorf("blue has %+v", status)
	}
}

func TestConfigFileIsAppliedOnceAndNeverUndoesAnOperator(t *testing.T) {
	f := newFederation(t)
	file, later := lasting("discovery: 1s"), lasting("discovery: 2s")
	inForce := func() events.ConfigReply { return ask[events.ConfigReply](f, f.ns.QueryConfig(), []byte(nil)) }

	w := f.lead(worker.Options{Config: file})
	f.awaitLog("the config file is in force")
	f.await(w, f.send(&events.ConfigApplied{Config: later.Document()}))
	f.awaitLog("the config file is not in force")
	f.check(w.Close())

	w = f.lead(worker.Options{Config: file})
	f.await(w, f.submitMany(1))
	if got := inForce(); got.Version != 2 || got.Hash != later.Hash() || len(stored[*events.InputRefused](f)) != 0 {
		t.Fatalf("after a restart, version %d is in force", got.Version)
	}

	// A standby's new file is applied when it starts, not when it takes over.
	standby := f.standBy(worker.Options{Config: lasting("discovery: 3s")})
	f.eventually("the standby's file is in force", func() bool { return inForce().Version == 3 })
	f.await(w, f.send(&events.ConfigApplied{Config: later.Document()}))
	f.check(w.Close())
	f.check(standby.WaitFor(f.ctx, events.RoleLeader))
	f.await(standby, f.submitMany(1))
	if got := inForce(); got.Version != 4 || got.Hash != later.Hash() {
		t.Fatalf("after a takeover, version %d is in force", got.Version)
	}
}

func TestConfigFileYieldsToOneStillInTheBacklog(t *testing.T) {
	f := newFederation(t)
	f.check(f.lead(worker.Options{}).Close())
	operators := lasting("discovery: 2s")
	f.send(&events.ConfigApplied{Config: operators.Document()})
	f.lead(worker.Options{Config: lasting("discovery: 1s")})
	f.awaitLog("it was not accepted")
	if got := ask[events.ConfigReply](f, f.ns.QueryConfig(), []byte(nil)); got.Hash != operators.Hash() {
		t.Errorf("version %d is in force", got.Version)
	}
}

func TestConfigLargerThanAMessageGoesInAndComesOut(t *testing.T) {
	f := newFederation(t)
	var queues strings.Builder
	for i := range 6000 {
		fmt.Fprintf(&queues, `,"équipe-%d-%s": {"route": "pack"}`, i, strings.Repeat("é", 100))
	}
	large := must(config.Decode([]byte(`{"queues": {` + queues.String()[1:] + `}}`)))
	w := f.lead(worker.Options{Config: large})
	f.awaitLog("the config file is in force")
	f.await(w, f.send(&events.ConfigApplied{Config: lasting("").Document()}))

	var text strings.Builder
	for request := (events.ConfigQuery{Version: new(int32(1))}); ; {
		piece := ask[events.ConfigReply](f, f.ns.QueryConfig(), request)
		text.WriteString(piece.Text)
		if request.Offset = piece.Next; piece.Next == 0 {
			break
		}
	}
	if int64(text.Len()) < f.conn.MaxPayload() || text.String() != string(large.Document()) {
		t.Errorf("got %d bytes back for %d", text.Len(), len(large.Document()))
	}
}

func TestGapInTheLogHaltsTheWorker(t *testing.T) {
	f := newFederation(t)
	f.check(f.lead(worker.Options{}).Close())
	missing := f.submitMany(3) - 1
	f.check(must(f.js.Stream(f.ctx, f.ns.LogStream())).DeleteMsg(f.ctx, missing))

	w := f.launch(worker.Options{})
	select {
	case <-w.Done():
	case <-time.After(natstest.Patience):
		t.Fatal("the worker goes on")
	}
	if err := w.Close(); !errors.Is(err, journal.ErrBroken) || !strings.Contains(err.Error(), fmt.Sprint("sequence ", missing)) {
		t.Errorf("it stopped with %v", err)
	}
}
