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

// Payload returns the payload that an input gives an ask id, or nil. It takes time in proportion to the
// number of asks.
func (in *Input) Payload(askID int64) (payload jsontext.Value) {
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
	var fetched map[uint64]map[int64]jsontext.Value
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
					fetched = make(map[uint64]map[int64]jsontext.Value)
				}
				fetched[ask.PayloadSeq] = maps.Collect(in.Payloads())
			}
			if ask.Payload = fetched[ask.PayloadSeq][ask.ID]; ask.Payload == nil {
				return fmt.Errorf("input %d has no payload for id %d of %s/%s", ask.PayloadSeq, ask.ID, request.Tenant, request.App)
			}
		}
	}
	return nil
}
