package events

import (
	"bytes"
	"encoding"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/zeebo/xxh3"

	"github.com/heddle-io/heddle/internal/resources"
)

// quickDecoder fills in a struct by its json tags as strict decoding would, or gives up like its scanner.
//
// Sizes repeat from event to event, so it remembers recent ones by their text. They then need neither
// parsing nor memory of their own.
type quickDecoder struct {
	scanner
	copiesSizes bool // for results that go to other people's code, which might change them

	sizes [512]struct {
		text     []byte
		resource resources.Resource
	}
}

// maxRemembered bounds the text of a size that is remembered.
const maxRemembered = 256

// quickReadable is a type that reads itself, where its UnmarshalJSONFrom would be too slow.
type quickReadable interface{ readQuickly(*quickDecoder) }

// filler reads one value into a zero v.
type filler func(d *quickDecoder, v reflect.Value)

var fillers sync.Map // by reflect.Type

// decode reads the next value into the zero value that a pointer points to.
func (d *quickDecoder) decode(pointer any) {
	v := reflect.ValueOf(pointer).Elem()
	fill, ok := fillers.Load(v.Type())
	if !ok {
		fill, _ = fillers.LoadOrStore(v.Type(), fillerOf(v.Type()))
	}
	fill.(filler)(d, v)
}

// decodeAll decodes a text that is one value, and reports whether it could.
func (d *quickDecoder) decodeAll(text []byte, pointer any) bool {
	d.reset(text)
	d.decode(pointer)
	return d.finished()
}

func fillerOf(t reflect.Type) filler {
	switch reflect.New(t).Interface().(type) {
	case *resources.Resource:
		return (*quickDecoder).fillResource
	case *jsontext.Value:
		return func(d *quickDecoder, v reflect.Value) { v.SetBytes(bytes.Clone(d.value())) }
	case *time.Time:
		return (*quickDecoder).fillTime
	case quickReadable:
		return func(d *quickDecoder, v reflect.Value) { v.Addr().Interface().(quickReadable).readQuickly(d) }
	case json.UnmarshalerFrom, json.Unmarshaler, encoding.TextUnmarshaler, *[]byte:
		return (*quickDecoder).fillSlowly
	}
	switch t.Kind() {
	case reflect.String:
		return func(d *quickDecoder, v reflect.Value) { v.SetString(string(d.string())) }
	case reflect.Bool:
		return (*quickDecoder).fillBool
	case reflect.Int, reflect.Int32, reflect.Int64:
		return func(d *quickDecoder, v reflect.Value) { v.SetInt(d.integer(t.Bits())) }
	case reflect.Pointer:
		return pointerFiller(t)
	case reflect.Slice:
		return sliceFiller(t)
	case reflect.Struct:
		return structFiller(t)
	default:
		return (*quickDecoder).fillSlowly
	}
}

func pointerTo[T any](v reflect.Value) *T { return v.Addr().Interface().(*T) }

func pointerFiller(t reflect.Type) filler {
	fill := fillerOf(t.Elem())
	return func(d *quickDecoder, v reflect.Value) {
		if !d.literal("null") {
			v.Set(reflect.New(t.Elem()))
			fill(d, v.Elem())
		}
	}
}

func sliceFiller(t reflect.Type) filler {
	fill, empty := fillerOf(t.Elem()), reflect.MakeSlice(t, 0, 0)
	return func(d *quickDecoder, v reflect.Value) {
		v.Set(empty)
		for n, more := 0, d.open('[', ']'); more; n, more = n+1, d.more(']') {
			v.Grow(1)
			v.SetLen(n + 1)
			fill(d, v.Index(n))
		}
	}
}

func structFiller(t reflect.Type) filler {
	type field struct {
		name  string
		index []int
		fill  filler
	}
	var fields []field
	for _, f := range reflect.VisibleFields(t) {
		switch name, options, _ := strings.Cut(f.Tag.Get("json"), ","); {
		case name == "" || name == "-":
		case strings.HasSuffix(options, "string"):
			fields = append(fields, field{name, f.Index, (*quickDecoder).fillQuotedNumber})
		default:
			fields = append(fields, field{name, f.Index, fillerOf(f.Type)})
		}
	}
	return func(d *quickDecoder, v reflect.Value) {
		var filled uint64
		for more := d.open('{', '}'); more; more = d.more('}') {
			name, i := d.name(), 0
			for i < len(fields) && fields[i].name != string(name) {
				i++
			}
			if i == len(fields) || filled&(1<<i) != 0 {
				d.giveUp()
				return
			}
			filled |= 1 << i
			fields[i].fill(d, v.FieldByIndex(fields[i].index))
		}
	}
}

func (d *quickDecoder) fillSlowly(v reflect.Value) {
	if json.Unmarshal(d.value(), v.Addr().Interface(), strict) != nil {
		d.giveUp()
	}
}

// fillTime itself takes only a time in UTC as Go writes it, since package time accepts more than the json package.
func (d *quickDecoder) fillTime(v reflect.Value) {
	before, at := d.scanner, pointerTo[time.Time](v)
	var written [len(time.RFC3339Nano)]byte
	if text := d.string(); at.UnmarshalText(text) != nil || !bytes.Equal(text, at.UTC().AppendFormat(written[:0], time.RFC3339Nano)) {
		d.scanner = before
		d.fillSlowly(v)
	}
}

func (d *quickDecoder) fillBool(v reflect.Value) {
	if d.literal("true") {
		v.SetBool(true)
	} else if !d.literal("false") {
		d.giveUp()
	}
}

func (d *quickDecoder) fillQuotedNumber(v reflect.Value) {
	d.expect('"')
	n, err := strconv.ParseUint(string(d.digits()), 10, v.Type().Bits())
	if err != nil || !bytes.HasPrefix(d.text[d.at:], []byte(`"`)) {
		d.giveUp()
	}
	d.expect('"')
	v.SetUint(n)
}

func (d *quickDecoder) fillResource(v reflect.Value) {
	r := d.resource()
	if d.copiesSizes {
		r = slices.Clone(r)
	}
	*pointerTo[resources.Resource](v) = r
}

func (d *quickDecoder) resource() resources.Resource {
	// Only valid text is remembered, so an object that has been seen before needs no scanning.
	d.peek()
	ahead := d.text[d.at:min(d.at+maxRemembered, len(d.text))]
	object := ahead[:bytes.IndexByte(ahead, '}')+1]
	slot := &d.sizes[xxh3.Hash(object)%uint64(len(d.sizes))]
	if len(object) > 0 && bytes.Equal(slot.text, object) {
		d.at += len(object)
		return slot.resource
	}
	text := d.value()
	if d.gaveUp {
		return nil
	}
	r, err := resources.DecodeJSON(text)
	if err != nil {
		d.giveUp()
	} else if len(text) == len(object) {
		slot.text, slot.resource = append(slot.text[:0], text...), r
	}
	return r
}
