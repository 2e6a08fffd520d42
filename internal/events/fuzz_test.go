package events_test

import (
	"bytes"
	"reflect"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/events/eventstest"
)

// checkInput holds any message to what the router and the audit rely on: it decodes the same way twice,
// a refusal of it can be published, and what is accepted means the same when it is sent again.
func checkInput(t *testing.T, m events.Message) {
	in := ns.DecodeInput(1, logged, m)
	if again := ns.DecodeInput(1, logged, m); !reflect.DeepEqual(in, again) {
		t.Fatalf("got %+v, then %+v", in.Data, again.Data)
	}
	if bad, ok := in.Data.(*events.Malformed); ok {
		checkRefusal(t, in)
		eventstest.ValidateDecision(t, in, &events.Decision{Outputs: []events.Output{{Trace: in.Trace, Data: &events.InputRefused{
			Reason: bad.Reason, Message: bad.Message, Field: bad.Field, Subject: in.Subject, ID: in.ID, Sequence: in.Seq,
		}}}})
		return
	}
	encoded, err := ns.EncodeInput(events.Envelope{Sender: in.Sender, ID: in.ID, Trace: in.Trace}, in.Data)
	if err != nil {
		t.Fatal(err)
	}
	if again := accepted(t, encoded); again.ID != in.ID || again.Content != in.Content {
		t.Fatalf("%+v became %+v", in.Data, again.Data)
	}
	if _, ok := in.Data.(*events.AppSubmitted); ok {
		_, body := ns.AppendOutput(nil, in, placement(in), 1)
		if _, err := ns.DecodeOutput(events.Message{Data: body}); err != nil || bytes.ContainsAny(body, "\r\n") {
			t.Fatalf("%s: %v", body, err)
		}
	}
}

func FuzzStructuredInput(f *testing.F) {
	for _, s := range samples {
		f.Add(s.subject, []byte(eventText(s.name, s.data)))
	}
	f.Add(fromTenant, withAttributes(`"time":"2030-01-02T15:04:05Z","datacontenttype":"application/json","dataschema":"a:b","traceparent":"x","n":1`).Data)
	f.Add(fromTenant, edited(`"data":`+smallApp, `"datacontenttype":"application/json","data_base64":"e30="`).Data)
	f.Fuzz(func(t *testing.T, subject string, body []byte) {
		checkInput(t, events.Message{Subject: subject, Data: body})
	})
}

func FuzzBinaryInput(f *testing.F) {
	for i, s := range samples {
		f.Add(uint(i), s.data, "Ce-Subject", `"a%20\"b"`)
		f.Add(uint(i), s.data, "content-type", "application/json")
	}
	f.Fuzz(func(t *testing.T, sample uint, data, header, value string) {
		s := samples[sample%uint(len(samples))]
		checkInput(t, binary(s.subject, s.name, data, header, value))
	})
}

func FuzzHeartbeat(f *testing.F) {
	f.Add(eventText(heartbeat, oneNode))
	f.Add(eventText(heartbeat, `{"feedback":true,"nodes":[{"node":"n","rack":"/r","capacity":"<memory:1, vCores:1>","available":{"x":"1k"},"state":"gone"}]}`))
	f.Fuzz(func(t *testing.T, body string) {
		beat, err := ns.DecodeHeartbeat(events.Message{Subject: fromNodes, Data: []byte(body)})
		if err != nil {
			return
		}
		for _, node := range beat.Nodes {
			if node.Node == "" || node.State == "" || node.Capacity == nil && node.State != events.NodeGone {
				t.Fatalf("accepted %+v", node)
			}
		}
	})
}

func FuzzOutput(f *testing.F) {
	for _, all := range outputSamples(f) {
		for _, data := range all {
			_, body := ns.AppendOutputEvent(nil, &events.OutputEvent{Output: events.Output{Data: data}, LogSeq: 1, Time: logged})
			f.Add(body)
		}
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		if out, err := ns.DecodeOutput(events.Message{Data: body}); err == nil {
			if _, again := ns.AppendOutputEvent(nil, out); !jsontext.Value(again).IsValid(jsontext.AllowDuplicateNames(true)) {
				t.Fatalf("wrote %s", again)
			}
		}
	})
}

func FuzzEventFile(f *testing.F) {
	f.Add([]byte(cancel("a") + "\r\n{nope\n" + pretty(cancel("b"))))
	f.Add([]byte(pretty("[" + cancel("a") + ",7," + eventText(heartbeat, oneNode) + "]")))
	f.Add([]byte("\xff\xfe[\x00{\x00"))
	f.Fuzz(func(t *testing.T, file []byte) {
		line := 1
		for _, event := range readAll(t, bytes.NewReader(file)) {
			if kind, _, _ := ns.ParseInput(event.Subject); kind == events.KindUnknown || kind == events.KindSys || event.Line < line {
				t.Fatalf("line %d, after line %d, went to %q", event.Line, line, event.Subject)
			}
			line = event.Line
		}
	})
}
