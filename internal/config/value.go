package config

import (
	"bytes"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/heddle-io/heddle/internal/textfile"
)

const maxNameBytes = 255

// value is a part of a document that is known to be valid JSON. It is split only when asked, and never
// copied, so a document costs little more memory than its text. The zero value is an absent key.
type value struct {
	parent *value
	key    string
	raw    jsontext.Value
}

// given reports whether the key is there and has a value. YAML's `key:` with nothing after it has none.
func (v value) given() bool { return len(v.raw) > 0 && v.raw.Kind() != 'n' }

func (v value) errorf(format string, args ...any) error {
	var path, shown []string
	for at := &v; at.parent != nil; at = at.parent {
		path, shown = append(path, at.key), append(shown, textfile.Printable(at.key))
	}
	slices.Reverse(path)
	slices.Reverse(shown)
	return &Error{Key: strings.Join(shown, "."), Message: fmt.Sprintf(format, args...), path: path}
}

// expected is the error for a value of the wrong kind.
func (v value) expected(what string) error {
	return v.errorf("expected %s, found %s", what, textfile.Printable(string(v.raw)))
}

// members visits the members of a table in order. A key without a value is an empty table.
func (v value) members(limit int, visit func(value) error) error {
	return v.children('{', "a table of keys and values", limit, visit)
}

// items visits the items of a list in order.
func (v value) items(limit int, visit func(value) error) error {
	return v.children('[', "a list", limit, visit)
}

func (v value) children(kind jsontext.Kind, what string, limit int, visit func(value) error) error {
	if !v.given() {
		return nil
	}
	if v.raw.Kind() != kind {
		return v.expected(what)
	}
	// The decoder reads a bytes.Buffer in place, and cannot fail on valid JSON.
	dec := jsontext.NewDecoder(bytes.NewBuffer(v.raw), jsontext.AllowDuplicateNames(true))
	_, _ = dec.ReadToken()
	for i := 0; dec.PeekKind() != '}' && dec.PeekKind() != ']'; i++ {
		if i == limit {
			return v.errorf("more than %d entries", limit)
		}
		child := value{parent: &v}
		if kind == '{' {
			name, _ := dec.ReadToken()
			child.key = name.String()
		} else {
			child.key = strconv.Itoa(i)
		}
		raw, _ := dec.ReadValue()
		end := int(dec.InputOffset())
		child.raw = v.raw[end-len(raw) : end]
		if err := visit(child); err != nil {
			return err
		}
	}
	return nil
}

// fields splits a table whose keys are fixed, and refuses any other key by name.
func (v value) fields(known []string) (map[string]value, error) {
	fields := map[string]value{}
	return fields, v.members(len(known)+1, func(member value) error {
		if !slices.Contains(known, member.key) {
			return member.errorf("unknown key; the keys here are %s", strings.Join(known, ", "))
		}
		fields[member.key] = member
		return nil
	})
}

// text reads a string. A number counts as one, since YAML makes a number of a name such as 42.
func (v value) text(what string) (string, error) {
	switch v.raw.Kind() {
	case '0':
		return string(v.raw), nil
	case '"':
		text, err := jsontext.AppendUnquote(nil, v.raw)
		return string(text), err
	}
	return "", v.expected(what)
}

// is reports whether the value is this word.
func (v value) is(word string) bool { return string(v.raw) == strconv.Quote(word) }

func (v value) boolean() (bool, error) {
	if kind := v.raw.Kind(); kind != 't' && kind != 'f' {
		return false, v.expected("true or false")
	}
	return v.raw.Kind() == 't', nil
}

// number reads a decimal exactly.
func (v value) number() (*big.Rat, error) {
	const maxDigits, maxExponent = 64, 400
	if v.raw.Kind() != '0' {
		return nil, v.expected("a number such as 3 or 0.25")
	}
	_, written, _ := strings.Cut(strings.ToLower(string(v.raw)), "e")
	// Atoi gives 0 for no exponent, and the nearest int for a huge one.
	if exponent, _ := strconv.Atoi(written); len(v.raw) > maxDigits || exponent > maxExponent || exponent < -maxExponent {
		return nil, v.errorf("the number %s is too long", textfile.Printable(string(v.raw)))
	}
	number, _ := new(big.Rat).SetString(string(v.raw))
	return number, nil
}

// choice reads one of a fixed set of words.
func choice[T ~string](v value, words []T) (T, error) {
	names := make([]string, len(words))
	for i, word := range words {
		if names[i] = string(word); v.is(names[i]) {
			return word, nil
		}
	}
	return "", v.expected("one of " + strings.Join(names, ", "))
}

// set stores what read makes of a key, unless the key is absent.
func set[T any](target *T, v value, read func(value) (T, error)) (err error) {
	if v.raw != nil {
		*target, err = read(v)
	}
	return err
}
