package events

import (
	"fmt"
	"iter"
	"maps"

	"github.com/go-json-experiment/json/jsontext"
)

// Payloads yields an input's payloads by ask id; id 0 is a submission's. Where several entries of one id
// have a payload, the last counts.
func (in *Input) Payloads() iter.Seq2[int64, jsontext.Value] {
	return func(yield func(int64, jsontext.Value) bool) {
		switch d := in.Data.(type) {
		case *AppSubmitted:
			if len(d.Payload) > 0 {
				yield(0, d.Payload)
			}
		case *ContainersAsked:
			for i := range d.Asks {
				if ask := &d.Asks[i]; len(ask.Payload) > 0 && !yield(ask.ID, ask.Payload) {
					return
				}
			}
		}
	}
}

// fewAsks is the most asks that Payload searches, where an index would cost more than it saves.
const fewAsks = 16

func (in *Input) indexPayloads() {
	if asked, ok := in.Data.(*ContainersAsked); ok && len(asked.Asks) > fewAsks {
		in.payloads = maps.Collect(in.Payloads())
	}
}

// Payload returns the payload that an input gives an ask id, or nil.
func (in *Input) Payload(askID int64) (payload jsontext.Value) {
	if in.payloads != nil {
		return in.payloads[askID]
	}
	for id, value := range in.Payloads() {
		if id == askID {
			payload = value
		}
	}
	return payload
}

// ResolvePayloads sets the Payload of each ask in d that has only a PayloadSeq. It fetches each earlier
// input once.
func ResolvePayloads(d *Decision, fetch func(seq uint64) (*Input, error)) error {
	var fetched map[uint64]*Input
	for _, out := range d.Outputs {
		request, ok := out.Data.(*ContainersRequested)
		if !ok {
			continue
		}
		for i := range request.Asks {
			ask := &request.Asks[i]
			if ask.PayloadSeq == 0 || len(ask.Payload) > 0 {
				continue
			}
			if fetched[ask.PayloadSeq] == nil {
				in, err := fetch(ask.PayloadSeq)
				if err != nil {
					return fmt.Errorf("fetch payload from input %d: %w", ask.PayloadSeq, err)
				}
				if fetched == nil {
					fetched = make(map[uint64]*Input)
				}
				fetched[ask.PayloadSeq] = in
			}
			if ask.Payload = fetched[ask.PayloadSeq].Payload(ask.ID); ask.Payload == nil {
				return fmt.Errorf("input %d has no payload for id %d of %s/%s", ask.PayloadSeq, ask.ID, request.Tenant, request.App)
			}
		}
	}
	return nil
}
