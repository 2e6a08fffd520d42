package rm

import (
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// member tells a null member of an object from a missing one. Hadoop writes an empty list as null or as
// {}, by release, but never leaves it out.
type member[T any] struct {
	Present bool
	Value   T
}

func (m *member[T]) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	*m = member[T]{Present: true}
	return json.UnmarshalDecode(decoder, &m.Value)
}
