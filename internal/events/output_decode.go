package events

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// outputTypes makes the data of each output, by its CloudEvents type.
var outputTypes = func() map[string]func() OutputData {
	types := make(map[string]func() OutputData)
	for _, newData := range []func() OutputData{
		func() OutputData { return new(AppPlaced) },
		func() OutputData { return new(AppHeld) },
		func() OutputData { return new(AppRejected) },
		func() OutputData { return new(AppClosed) },
		func() OutputData { return new(AppPreempted) },
		func() OutputData { return new(AppChanged) },
		func() OutputData { return new(ContainersMatched) },
		func() OutputData { return new(ContainersLost) },
		func() OutputData { return new(ContainersHeld) },
		func() OutputData { return new(ContainersRejected) },
		func() OutputData { return new(ContainersRequested) },
		func() OutputData { return new(ContainersReleased) },
		func() OutputData { return new(SubclusterChanged) },
		func() OutputData { return new(ConfigChanged) },
		func() OutputData { return new(InputRefused) },
	} {
		types[Type(newData().Name())] = newData
	}
	return types
}()

// wireOutput is an output's JSON form.
type wireOutput struct {
	SpecVersion   string         `json:"specversion"`
	ID            string         `json:"id"`
	Source        string         `json:"source"`
	Type          string         `json:"type"`
	Time          time.Time      `json:"time"`
	LogSeq        uint64         `json:"logseq,string"`
	ConfigVersion int32          `json:"configversion"`
	CausationID   string         `json:"causationid"`
	TraceParent   string         `json:"traceparent"`
	TraceState    string         `json:"tracestate"`
	Data          wireOutputData `json:"data"`
}

// wireOutputData is an output's data. The json package leaves it raw, and the quick decoder decodes it on the way.
type wireOutputData struct {
	jsontext.Value
	eventType *string
	decoded   OutputData
}

// readQuickly needs the type to come first, as it does in what AppendOutput writes.
func (w *wireOutputData) readQuickly(d *quickDecoder) {
	newData := outputTypes[*w.eventType]
	if newData == nil {
		d.giveUp()
		return
	}
	w.decoded = newData()
	d.decode(w.decoded)
}

// outputDecoder is the space that is reused from one output to the next.
type outputDecoder struct {
	quick quickDecoder
	wire  wireOutput
}

var outputDecoders = sync.Pool{New: func() any { return &outputDecoder{quick: quickDecoder{copiesSizes: true}} }}

func (d *outputDecoder) decodeQuickly(text []byte) bool {
	d.wire = wireOutput{Data: wireOutputData{eventType: &d.wire.Type}}
	return d.quick.decodeAll(text, &d.wire) && d.wire.Data.decoded != nil
}

// DecodeOutput reads what AppendOutput wrote. It passes over fields that it does not know, which a later
// release may have added. The result shares no memory with m.Data.
func (Namespace) DecodeOutput(m Message) (*OutputEvent, error) {
	d := outputDecoders.Get().(*outputDecoder)
	defer outputDecoders.Put(d)
	if d.decodeQuickly(m.Data) {
		return d.wire.event()
	}
	return decodeOutputSlowly(m.Data)
}

func decodeOutputSlowly(text []byte) (*OutputEvent, error) {
	var w wireOutput
	if err := json.Unmarshal(text, &w); err != nil {
		return nil, fmt.Errorf("decode output: %w", err)
	}
	newData := outputTypes[w.Type]
	if newData == nil {
		return nil, fmt.Errorf("decode output: unknown type %s", quoted(w.Type))
	}
	w.Data.decoded = newData()
	if err := json.Unmarshal(w.Data.Value, w.Data.decoded); err != nil {
		return nil, fmt.Errorf("decode data of output %s: %w", quoted(w.ID), err)
	}
	return w.event()
}

func (w *wireOutput) event() (*OutputEvent, error) {
	_, position, _ := strings.Cut(w.ID, "-")
	index, err := strconv.Atoi(position)
	if err != nil {
		return nil, fmt.Errorf("decode output: id %s is not a sequence and an index", quoted(w.ID))
	}
	return &OutputEvent{
		Output: Output{Data: w.Data.decoded, Trace: Trace{Parent: w.TraceParent, State: w.TraceState}},
		ID:     w.ID, LogSeq: w.LogSeq, Index: index, Time: w.Time, ConfigVersion: w.ConfigVersion, CausationID: w.CausationID,
	}, nil
}
