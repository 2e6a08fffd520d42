package events

import (
	"errors"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// IsZero reports whether no subcluster was passed over.
func (x Excluded) IsZero() bool { return len(x) == 0 }

// MarshalJSONTo writes the object form, in the slice's order.
func (x Excluded) MarshalJSONTo(enc *jsontext.Encoder) error {
	return enc.WriteValue(x.appendJSON(enc.AvailableBuffer()))
}

func (x Excluded) appendJSON(dst []byte) []byte {
	dst = append(dst, '{')
	comma := ""
	for _, e := range x {
		if e.Subcluster != "" {
			dst = appendString(appendString(dst, comma, e.Subcluster), ":", string(e.Reason))
		} else {
			dst = appendInt(appendString(dst, comma, string(e.Reason)), ":", e.Count)
		}
		comma = ","
	}
	return append(dst, '}')
}

// UnmarshalJSONFrom reads the object form, and keeps its order.
func (x *Excluded) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	*x = nil
	if open, err := dec.ReadToken(); err != nil {
		return err
	} else if open.Kind() != '{' {
		return errors.New("excluded must be an object")
	}
	var name, reason string
	for dec.PeekKind() != '}' {
		if err := json.UnmarshalDecode(dec, &name); err != nil {
			return err
		}
		var err error
		if dec.PeekKind() == '"' {
			err = json.UnmarshalDecode(dec, &reason)
			*x = append(*x, Exclusion{Subcluster: name, Reason: Reason(reason)})
		} else {
			*x = append(*x, Exclusion{Reason: Reason(name)})
			err = json.UnmarshalDecode(dec, &(*x)[len(*x)-1].Count)
		}
		if err != nil {
			return err
		}
	}
	_, err := dec.ReadToken()
	return err
}
