package events

import (
	"fmt"
	"strconv"
	"strings"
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
	ID            string         `json:"id"`
	Type          string         `json:"type"`
	Time          time.Time      `json:"time"`
	LogSeq        uint64         `json:"logseq,string"`
	ConfigVersion int32          `json:"configversion"`
	CausationID   string         `json:"causationid"`
	TraceParent   string         `json:"traceparent"`
	TraceState    string         `json:"tracestate"`
	Data          wireOutputData `json:"data"`
}

// wireOutputData decodes the data in the same pass as the envelope when the type comes first, as it does
// in what AppendOutput writes.
type wireOutputData struct {
	eventType *string
	decoded   OutputData
	raw       jsontext.Value
}

func (w *wireOutputData) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	if newData := outputTypes[*w.eventType]; newData != nil {
		w.decoded = newData()
		return json.UnmarshalDecode(dec, w.decoded)
	}
	return json.UnmarshalDecode(dec, &w.raw)
}

// DecodeOutput reads what AppendOutput wrote. It passes over fields that it does not know, which a later
// release may have added. The result shares no memory with m.Data.
func (Namespace) DecodeOutput(m Message) (*OutputEvent, error) {
	var w wireOutput
	w.Data.eventType = &w.Type
	if err := json.Unmarshal(m.Data, &w); err != nil {
		return nil, fmt.Errorf("decode output: %w", err)
	}
	if w.Data.decoded == nil {
		newData := outputTypes[w.Type]
		if newData == nil {
			return nil, fmt.Errorf("decode output: unknown type %s", quoted(w.Type))
		}
		w.Data.decoded = newData()
		if err := json.Unmarshal(w.Data.raw, w.Data.decoded); err != nil {
			return nil, fmt.Errorf("decode data of output %s: %w", quoted(w.ID), err)
		}
	}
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
