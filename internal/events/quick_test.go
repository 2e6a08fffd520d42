package events_test

import (
	"fmt"
	"iter"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/heddle-io/heddle/internal/events"
)

// slips yields a text with each of its bytes left out, replaced, or put after another.
func slips(text []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for i := range text {
			for _, slip := range []string{"", " ", `"`, `\`, ",", "}", "0", "-", ".", "\x00", "\xff"} {
				if !yield(slices.Concat(text[:i], []byte(slip), text[i+1:])) || !yield(slices.Concat(text[:i], []byte(slip), text[i:])) {
					return
				}
			}
		}
	}
}

func sameByEitherDecoder(t *testing.T, m events.Message) {
	t.Helper()
	if quick, slow := ns.DecodeInput(1, logged, m), ns.DecodeInputSlowly(1, logged, m); !reflect.DeepEqual(quick, slow) {
		t.Fatalf("%s: got %+v, but slowly %+v", m.Data, quick.Data, slow.Data)
	}
}

func TestQuickDecoderAgreesOnInputs(t *testing.T) {
	for _, s := range samples {
		m := events.Message{Subject: s.subject, Data: []byte(eventText(s.name, s.data))}
		if !events.ReadsQuickly(m) {
			t.Errorf("it gives up on %s", m.Data)
		}
		for m.Data = range slips(m.Data) {
			sameByEitherDecoder(t, m)
		}
	}
}

func TestQuickDecoderAgreesOnOddValues(t *testing.T) {
	var wide []string
	for i := range 200 {
		wide = append(wide, fmt.Sprintf(`"%d":0`, i))
	}
	values := []string{
		`null`, `true`, `nul`, `-0`, `- 1`, `01`, `1.0`, `1e2`, `1e`, `1"a"`, `2147483648`, `-2147483648`, `""`, `"1"`, `"1h"`, `"é\u00e9\n"`, `"\ud800"`, `"\x"`,
		`[]`, `[null]`, `["a",]`, `{}`, `{"a":1,"\u0061":2}`, `{"a":{"a":1},"b":{"a":1}}`, `{"memory":1,"memory":1}`, `{"memory":"}"}`, `{"relax":null}`,
		"{" + strings.Join(wide, ",") + "}", "{" + strings.Join(wide, ",") + `,"7":0}`, strings.Repeat("[", 40) + strings.Repeat("]", 40),
	}
	for _, field := range []string{"app", "queue", "priority", "count", "label", "blacklist", "locality", "requests", "payload", "max_runtime", "Queue"} {
		for _, value := range values {
			for _, data := range []string{fmt.Sprintf(`{"app":"a","resource":{},%q:%s}`, field, value), `{"app":"a","resource":` + value + `}`} {
				sameByEitherDecoder(t, events.Message{Subject: fromTenant, Data: []byte(eventText("app.submitted", data))})
				sameByEitherDecoder(t, binary(fromTenant, "app.submitted", data))
			}
		}
	}
}

func TestQuickDecoderAgreesOnOutputs(t *testing.T) {
	for _, all := range outputSamples(t) {
		for _, data := range all {
			_, body := ns.AppendOutputEvent(nil, &events.OutputEvent{Output: events.Output{Data: data}, LogSeq: 1, Time: logged})
			if !events.ReadsOutputQuickly(body) {
				t.Errorf("it gives up on %s", body)
			}
			for slipped := range slips(body) {
				checkOutput(t, slipped)
			}
		}
	}
}

func TestChangingADecodedOutputLeavesTheNextAlone(t *testing.T) {
	in := ns.DecodeInput(1, logged, benchSubmission)
	_, body := ns.AppendOutput(nil, in, placement(in), 1)
	for range 3 {
		checkOutput(t, body).Data.(*events.ContainersRequested).Asks[0].Resource[0].Value++
	}
}
