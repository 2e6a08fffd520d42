package events

import (
	"errors"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/heddle-io/heddle/internal/textfile"
)

// Labels are node labels in order of preference, among which Any is any node. One label is written as a
// string, and more as a list. Nil asks for nodes without a label.
type Labels []string

// IsZero reports whether no label is named.
func (l Labels) IsZero() bool { return len(l) == 0 }

// MarshalJSONTo writes a string or a list.
func (l Labels) MarshalJSONTo(enc *jsontext.Encoder) error {
	if len(l) == 1 {
		return json.MarshalEncode(enc, l[0])
	}
	return json.MarshalEncode(enc, []string(l))
}

// UnmarshalJSONFrom reads either form. An empty string or list is no label.
func (l *Labels) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	var err error
	if dec.PeekKind() == '[' {
		err = json.UnmarshalDecode(dec, (*[]string)(l))
	} else {
		*l = Labels{""}
		err = json.UnmarshalDecode(dec, &(*l)[0])
	}
	if len(*l) == 0 || len(*l) == 1 && (*l)[0] == "" {
		*l = nil
	}
	return err
}

// Duration is a length of time that is written as text, such as "90m" or "1.5d".
type Duration time.Duration

// String gives hours, minutes and seconds, and leaves out those at the end that are zero.
func (d Duration) String() string { return textfile.FormatDuration(time.Duration(d)) }

// MarshalText writes what String returns.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText reads any duration that a config can have.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := textfile.ParseDuration(string(text))
	*d = Duration(parsed)
	return err
}

// Plan says where the containers that a request adds should go, so that the subcluster does not break up
// room that Heddle has counted on. It is a hint, which may be partial and may name nodes on standby. It is
// written as one JSON object: node to count.
type Plan []Planned

// Planned is one node's part of a Plan.
type Planned struct {
	Node  string // in lower case
	Count int32
}

// IsZero reports whether the plan names no node.
func (p Plan) IsZero() bool { return len(p) == 0 }

// MarshalJSONTo writes the object form, in the slice's order.
func (p Plan) MarshalJSONTo(enc *jsontext.Encoder) error {
	return enc.WriteValue(p.appendJSON(enc.AvailableBuffer()))
}

func (p Plan) appendJSON(dst []byte) []byte {
	dst = append(dst, '{')
	comma := ""
	for _, part := range p {
		dst, comma = appendInt(appendString(dst, comma, part.Node), ":", part.Count), ","
	}
	return append(dst, '}')
}

// UnmarshalJSONFrom reads the object form, and keeps its order.
func (p *Plan) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	*p = nil
	return readMembers(dec, func(node string) error {
		*p = append(*p, Planned{Node: node})
		return json.UnmarshalDecode(dec, &(*p)[len(*p)-1].Count)
	})
}

// readMembers walks an object in order. It is for readValue to read each member's value.
func readMembers(dec *jsontext.Decoder, readValue func(name string) error) error {
	open, err := dec.ReadToken()
	if err != nil {
		return err
	}
	if open.Kind() != '{' {
		return errors.New("must be an object")
	}
	for dec.PeekKind() != '}' {
		name, err := dec.ReadToken()
		if err != nil {
			return err
		}
		if err := readValue(name.String()); err != nil {
			return err
		}
	}
	_, err = dec.ReadToken()
	return err
}
