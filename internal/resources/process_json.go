package resources

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const (
	mebibyte = 1 << 20
	// byteSuffix is how Flink writes the exact sizes that it derives, such as 402653174b.
	byteSuffix = "b"
)

// AppendJSON appends the spec in its one canonical spelling.
func (p *Process) AppendJSON(dst []byte) []byte {
	dst = p.CPU.appendJSON(append(dst, `{"cpu":`...))
	dst = strconv.AppendInt(append(dst, `,"slots":`...), int64(p.Slots), 10)
	if len(p.External) > 0 {
		dst = append(dst, `,"external":{`...)
		for _, a := range p.External {
			dst, _ = jsontext.AppendQuote(dst, a.Name) // fails only for invalid UTF-8, which decoding refuses
			dst = append(a.appendJSON(append(dst, ':')), ',')
		}
		dst[len(dst)-1] = '}'
	}
	dst = append(dst, `,"memory":`...)
	if len(p.Parts) == 0 {
		return append(appendSize(dst, p.MemoryBytes), '}')
	}
	dst = append(dst, '{')
	for i, bytes := range p.Parts {
		dst = append(append(append(dst, '"'), MemoryParts[i]...), '"', ':')
		dst = append(appendSize(dst, bytes), ',')
	}
	dst[len(dst)-1] = '}'
	return append(dst, '}')
}

func appendSize(dst []byte, bytes int64) []byte {
	if bytes%mebibyte == 0 {
		return strconv.AppendInt(dst, bytes/mebibyte, 10)
	}
	return append(strconv.AppendInt(append(dst, '"'), bytes, 10), byteSuffix+`"`...)
}

// MarshalJSONTo writes what AppendJSON appends.
func (p *Process) MarshalJSONTo(enc *jsontext.Encoder) error {
	return enc.WriteValue(p.AppendJSON(enc.AvailableBuffer()))
}

// UnmarshalJSONFrom reads a spec, and refuses an unknown member by name. Only memory is required: as in
// Flink, slots default to one and CPU to the number of slots.
func (p *Process) UnmarshalJSONFrom(dec *jsontext.Decoder) error {
	value, err := dec.ReadValue()
	if err != nil {
		return err
	}
	members, err := readMembers("", value, []string{"cpu", "slots", "external", "memory"})
	if err != nil {
		return err
	}
	spec := Process{Slots: 1}
	if value, ok := members["slots"]; ok {
		slots, err := readNumber("slots", value)
		if err != nil || slots.Decimals != 0 || slots.Value < 1 || slots.Value > math.MaxInt32 {
			return &FieldError{Field: "slots", Err: errors.New("write a whole number from 1")}
		}
		spec.Slots = int32(slots.Value)
	}
	spec.CPU = Amount{Value: int64(spec.Slots)}
	if value, ok := members["cpu"]; ok {
		if spec.CPU, err = readNumber("cpu", value); err != nil {
			return err
		}
	}
	spec.CPU.Name = VCores
	if value, ok := members["external"]; ok {
		if spec.External, err = readExternal(value); err != nil {
			return err
		}
	}
	if spec.MemoryBytes, spec.Parts, err = readMemory(members["memory"]); err != nil {
		return err
	}
	*p = spec
	return nil
}

// readMembers splits the object at path, and leaves out its nulls. If known is not nil, it lists the
// members that exist.
func readMembers(path string, value jsontext.Value, known []string) (map[string]jsontext.Value, error) {
	var members map[string]jsontext.Value
	if json.Unmarshal(value, &members) != nil {
		if path == "" {
			return nil, errors.New("a process is an object with cpu, slots, external and memory")
		}
		return nil, &FieldError{Field: path, Err: errors.New("write an object")}
	}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		switch {
		case len(name) > maxNameBytes:
			return nil, &FieldError{Field: cmp.Or(path, "process"), Err: fmt.Errorf("the name %s is too long", quote(name))}
		case known != nil && !slices.Contains(known, name):
			return nil, &FieldError{
				Field:   strings.TrimPrefix(path+"."+name, "."),
				Unknown: true,
				Err:     fmt.Errorf("unknown field; the fields are %s", strings.Join(known, ", ")),
			}
		case members[name].Kind() == 'n':
			delete(members, name)
		}
	}
	return members, nil
}

// readNumber reads a number without a unit.
func readNumber(path string, value jsontext.Value) (Amount, error) {
	text, _ := (&scanner{rest: value}).scalar()
	number, decimals, suffix, err := parseNumber(text)
	if errors.Is(err, errNotNumber) || len(suffix) > 0 {
		err = errors.New("write a bare number such as 2 or 0.5")
	}
	if err != nil {
		return Amount{}, &FieldError{Field: path, Err: err}
	}
	return Amount{Value: number, Decimals: decimals}, nil
}

func readExternal(value jsontext.Value) ([]Amount, error) {
	members, err := readMembers("external", value, nil)
	if err != nil {
		return nil, err
	}
	if len(members) > MaxTypes {
		return nil, &FieldError{Field: "external", Err: errTooManyTypes}
	}
	var external []Amount
	for _, name := range slices.Sorted(maps.Keys(members)) {
		a, err := readNumber("external."+name, members[name])
		if err != nil {
			return nil, err
		}
		if a.Name = name; a.Value > 0 {
			external = append(external, a)
		}
	}
	return external, nil
}

// readMemory reads a total, or an object of parts in which a missing part is zero.
func readMemory(value jsontext.Value) (total int64, parts []int64, err error) {
	if len(value) == 0 {
		return 0, nil, &FieldError{Field: Memory, Err: errors.New("is required, as a total or as Flink's eight parts")}
	}
	if value.Kind() != '{' {
		total, err = readSize(Memory, value)
		return total, nil, err
	}
	members, err := readMembers(Memory, value, MemoryParts[:])
	if err != nil {
		return 0, nil, err
	}
	parts = make([]int64, len(MemoryParts))
	for i, name := range MemoryParts {
		if part, ok := members[name]; ok {
			if parts[i], err = readSize(Memory+"."+name, part); err != nil {
				return 0, nil, err
			}
		}
		var fits bool
		if total, fits = multiplyAdd(parts[i], 1, total); !fits {
			return 0, nil, &FieldError{Field: Memory, Err: &OverflowError{}}
		}
	}
	return total, parts, nil
}

// readSize reads an amount of memory, or a count with byteSuffix, as bytes.
func readSize(path string, value jsontext.Value) (int64, error) {
	text, _ := (&scanner{rest: value}).scalar()
	if bytes, decimals, suffix, err := parseNumber(text); err == nil && decimals == 0 && strings.EqualFold(string(suffix), byteSuffix) {
		return bytes, nil
	}
	a, err := parseAmount(Memory, text)
	if err != nil {
		return 0, &FieldError{Field: path, Err: errors.Unwrap(err)}
	}
	bytes, _, err := convert(a.Value, a.Decimals, cmp.Or(a.Unit, MemoryUnit), "", RoundUp)
	if err != nil {
		return 0, &FieldError{Field: path, Err: err}
	}
	return bytes, nil
}
