package events_test

import (
	"strings"
	"testing"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/events/eventstest"
)

func TestEncodeInputFindsTheSubject(t *testing.T) {
	report := events.Report{Subcluster: "east", Tenant: "ml", App: "a", Attempt: 1}
	for _, c := range []struct {
		sender string
		data   events.InputData
		want   string // empty for an error
	}{
		{"", &events.AppCancelled{App: "a"}, "heddle.in.app.default"},
		{"", &events.AppCancelled{Tenant: "ml", App: "a"}, fromTenant},
		{"ml", &events.AppCancelled{App: "a"}, fromTenant},
		{"", &events.AppFinished{Report: report}, fromSubcluster},
		{"", &events.SubclusterMarked{Subcluster: "east", State: "active"}, "heddle.in.admin.operator"},
		{"ignored", &events.Tick{}, "heddle.sys.tick"},
		{"", &events.Heartbeat{Subcluster: "east"}, fromNodes},
		{"", &events.AppFinished{Report: events.Report{Tenant: "ml"}}, ""},
		{"", &events.AppCancelled{Tenant: "a b"}, ""},
		{"", &events.Malformed{}, ""},
	} {
		m, err := ns.EncodeInput(events.Envelope{Sender: c.sender}, c.data)
		if m.Subject != c.want || (err != nil) != (c.want == "") || err == nil && ns.Check(m) != nil {
			t.Errorf("%+v went to %q: %v, %v", c.data, m.Subject, err, ns.Check(m))
		}
	}
}

func TestEncodeInputMakesUpAnIDOnlyWhenItHasNone(t *testing.T) {
	encode := func(e events.Envelope) *events.Input {
		m, err := ns.EncodeInput(e, &events.AppCancelled{App: "a"})
		if err != nil {
			t.Fatal(err)
		}
		return accepted(t, m)
	}
	if a, b := encode(events.Envelope{}), encode(events.Envelope{}); a.Key == b.Key {
		t.Errorf("two events have the id %s", a.ID)
	}
	trace := events.Trace{Parent: traceParent, State: "a=b"}
	if in := encode(events.Envelope{ID: "mine", Trace: trace}); in.ID != "mine" || in.Trace != trace {
		t.Errorf("got %+v", in)
	}
}

func TestConfigMessagesFitTheServer(t *testing.T) {
	const maxPayload = 16 << 10
	for _, repeats := range []int{1, 1500, 1600, 50_000} {
		document := `{"machines":"` + strings.Repeat(`\"\\😀`, repeats) + `"}`
		messages, err := ns.ConfigMessages(events.Envelope{Sender: "ops"}, []byte(document), new(int32(4)), maxPayload)
		if err != nil {
			t.Fatal(err)
		}
		var joined strings.Builder
		for i, m := range messages {
			eventstest.Validate(t, m.Data)
			if len(m.Data) > maxPayload-1024 || m.Subject != fromOperator {
				t.Errorf("%d bytes on %s", len(m.Data), m.Subject)
			}
			switch d := accepted(t, m).Data.(type) {
			case *events.ConfigPart:
				if joined.WriteString(d.Text); d.Index != i {
					t.Errorf("part %d has index %d", i, d.Index)
				}
			case *events.ConfigApplied:
				if d.Parts == 0 {
					joined.Write(d.Config)
				}
				if i != len(messages)-1 || d.Parts != i || *d.ExpectVersion != 4 {
					t.Errorf("message %d is %+v", i, d)
				}
			}
		}
		if joined.String() != document || repeats <= 1500 && len(messages) != 1 {
			t.Errorf("%d bytes became %d in %d messages", len(document), joined.Len(), len(messages))
		}
	}
}
