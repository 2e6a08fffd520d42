package worker_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/worker"
)

func (f *federation) decode(event jsontext.Value) *events.OutputEvent {
	return must(f.ns.DecodeOutput(events.Message{Data: event}))
}

func TestAppsQueryIsConfinedToTheSubjectsTenant(t *testing.T) {
	f := newFederation(t)
	w := f.lead(worker.Options{})
	f.submitMany(2)
	f.await(w, f.send(&events.AppSubmitted{Tenant: "other", App: "secret", Resource: cores(1)}))

	for subject, want := range map[string]int{f.ns.QueryApps(tenant): 2, f.ns.QueryApps("nobody"): 0, f.ns.QueryAllApps(): 3} {
		if page := ask[events.AppsPage](f, subject, events.AppsQuery{}); len(page.Apps) != want {
			t.Errorf("%s lists %d applications, want %d", subject, len(page.Apps), want)
		}
	}
}

func TestBadQueriesAreToldWhy(t *testing.T) {
	f := newFederation(t)
	f.lead(worker.Options{})
	cancel := string(f.event(events.Envelope{}, &events.AppCancelled{Tenant: tenant, App: "a"}).Data)
	foreign := string(f.event(events.Envelope{}, submission("a")).Data)
	for _, c := range []struct {
		subject, body string
		reason        events.Reason
		words         string
	}{
		{f.ns.QueryApps(tenant), `{"tenant": "other"}`, events.ReasonWrongSubject, "other"},
		{f.ns.QueryApps(tenant), `{"qeue": "q"}`, events.ReasonUnknownField, "qeue"},
		{f.ns.QueryApps(tenant), `{"limit": "all"}`, events.ReasonInvalidField, "limit"},
		{f.ns.QueryApps(tenant), `{"state": "a\r\nb"}`, events.ReasonInvalidField, "held"},
		{f.ns.QueryDesired("east"), `[`, events.ReasonMalformed, "JSON"},
		{f.ns.QueryConfig(), `{"version": 7}`, events.ReasonNotFound, "7"},
		{f.ns.QueryConfig(), `{"offset": -1}`, events.ReasonInvalidField, "offset"},
		{f.ns.QueryDryRun(tenant), cancel, events.ReasonUnknownType, "app.cancelled"},
		{f.ns.QueryDryRun("other"), foreign, events.ReasonWrongSubject, "other"},
		{f.ns.QueryStatus() + ".more", ``, events.ReasonWrongSubject, "status.more"},
	} {
		_, err := query[struct{}](f, c.subject, []byte(c.body))
		if refusal, ok := errors.AsType[*events.QueryError](err); !ok || refusal.Reason != c.reason || !strings.Contains(refusal.Message, c.words) {
			t.Errorf("%s %s: got %#v, want %s", c.subject, c.body, err, c.reason)
		}
	}
}

func TestDryRunForetellsAndChangesNothing(t *testing.T) {
	f := newFederation(t)
	w := f.lead(worker.Options{})
	f.addSubcluster("east", 1)
	event := f.event(events.Envelope{}, submission("a"))
	for range 2 {
		reply := ask[events.DryRunReply](f, f.ns.QueryDryRun(tenant), event.Data)
		if placed, ok := f.decode(reply.Events[0]).Data.(*events.AppPlaced); !ok || placed.Subcluster != "east" {
			t.Fatalf("the dry run says %s", reply.Events[0])
		}
	}
	f.await(w, f.publish(event))
	if placed := stored[*events.AppPlaced](f); len(placed) != 1 {
		t.Errorf("%d placements", len(placed))
	}
}

func TestDesiredPagesCarryLargePayloads(t *testing.T) {
	f := newFederation(t)
	w := f.lead(worker.Options{})
	f.addSubcluster("east", 100)
	want := map[string]string{}
	for i := range 12 {
		large := submission(fmt.Sprint("large-", i))
		large.Payload = fmt.Appendf(nil, `"%d%s"`, i, strings.Repeat("<", 200<<10))
		want[large.App] = string(large.Payload)
		f.await(w, f.send(large))
	}
	for request := (events.DesiredQuery{}); ; {
		page := ask[events.DesiredPage](f, f.ns.QueryDesired("east"), request)
		for _, app := range page.Apps {
			if string(app.Asks[0].Payload) != want[app.App] {
				t.Errorf("%s has a payload of %d bytes", app.App, len(app.Asks[0].Payload))
			}
			delete(want, app.App)
		}
		if request = (events.DesiredQuery{After: page.Next, AfterID: page.NextID}); page.Next == 0 {
			break
		}
	}
	if len(want) > 0 {
		t.Errorf("%d applications were left out", len(want))
	}
}

func TestOutputsQueryGivesATenantItsOwnInOrder(t *testing.T) {
	f := newFederation(t)
	w := f.lead(worker.Options{})
	f.addSubcluster("east", 10_000)
	f.submitMany(10)
	first := f.publish(events.Message{Subject: f.ns.InApp(tenant), Data: []byte("bad")})
	f.send(&events.AppSubmitted{Tenant: "other", App: "secret", Resource: cores(1)})
	f.submitMany(4000)
	last := f.publish(events.Message{Subject: f.ns.InApp(tenant), Data: []byte("bad")})
	f.await(w, last)

	var inputs []uint64
	pages := 0
	for request := (events.OutputsQuery{LogSeq: first}); ; {
		reply := ask[events.OutputsReply](f, f.ns.QueryOutputs(tenant), request)
		for _, event := range reply.Events {
			inputs = append(inputs, f.decode(event).LogSeq)
		}
		pages++
		if request = (events.OutputsQuery{After: reply.Next}); reply.Decided >= last {
			break
		}
	}
	if len(inputs) != 4002 || inputs[0] != first || inputs[4001] != last || !slices.IsSorted(inputs) || pages < 2 {
		t.Errorf("%d events in %d pages", len(inputs), pages)
	}
}

func TestRepliesCannotBeSteeredIntoAStream(t *testing.T) {
	f := newFederation(t)
	f.lead(worker.Options{})
	overheard := must(f.conn.SubscribeSync(">"))
	targets := []string{f.ns.SysTick(), f.ns.InAdmin("root"), f.ns.OutRequest("east"), "other.sys.tick", "other.commit", "$O.HEDDLE_SNAPSHOTS.M.x"}
	for _, target := range targets {
		// A query that does not exist is refused at once, so its reply would come before the last one.
		f.check(f.conn.PublishRequest(f.ns.QueryStatus()+".nothing", target, nil))
	}
	f.check(f.conn.PublishRequest(f.ns.QueryStatus()+".nothing", "my.inbox", nil))
	for {
		m := must(overheard.NextMsgWithContext(f.ctx))
		if m.Subject == "my.inbox" {
			return
		}
		if m.Header.Get(events.QueryErrorHeader) != "" {
			t.Errorf("the worker replied to %s", m.Subject)
		}
	}
}
