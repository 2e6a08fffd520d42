package events

import (
	"bytes"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/zeebo/xxh3"

	"github.com/heddle-io/heddle/internal/resources"
)

// recentSizes remembers the resources of recent events by their text. A federation has few shapes of node and container,
// so most have been seen before, and need neither parsing nor memory of their own.
type recentSizes [256]struct {
	text     []byte
	resource resources.Resource
}

// options are those of strict decoding, with every Resource read through s.
func (s *recentSizes) options() json.Options {
	return json.JoinOptions(strict, json.WithUnmarshalers(json.UnmarshalFromFunc(s.decode)))
}

func (s *recentSizes) decode(dec *jsontext.Decoder, r *resources.Resource) error {
	const longest = 256 // bounds what is kept
	text, err := dec.ReadValue()
	if err != nil {
		return err
	}
	slot := &s[xxh3.Hash(text)%uint64(len(s))]
	if bytes.Equal(slot.text, text) {
		*r = slot.resource
		return nil
	}
	*r, err = resources.DecodeJSON(text)
	if err == nil && len(text) <= longest {
		slot.text, slot.resource = append(slot.text[:0], text...), *r
	}
	return err
}
