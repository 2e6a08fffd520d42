package session

import (
	"bytes"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// PrintJSON prints a command's whole result as one indented JSON value.
func (s *Session) PrintJSON(value any) error {
	return s.printJSON(value, jsontext.WithIndent("  "))
}

// PrintJSONLine prints one value of a series, on one line.
func (s *Session) PrintJSONLine(value any) error { return s.printJSON(value) }

func (s *Session) printJSON(value any, options ...json.Options) error {
	text, err := json.Marshal(value, append(options, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))...)
	if err != nil {
		return err
	}
	_, err = s.Stdout.Write(append(escapeUnsafe(text), '\n'))
	return err
}

// escapeUnsafe escapes the characters that JSON lets stand in a string but a terminal would obey.
func escapeUnsafe(text []byte) []byte {
	needsEscape := func(r rune) bool { return r >= 0x7f && isUnsafe(r) }
	if !bytes.ContainsFunc(text, needsEscape) {
		return text
	}
	var escaped []byte
	for _, r := range string(text) {
		if needsEscape(r) {
			escaped = fmt.Appendf(escaped, `\u%04x`, r)
		} else {
			escaped = append(escaped, string(r)...)
		}
	}
	return escaped
}
