package config

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// YAML returns the document for people to read and edit. Loading it gives the same Hash.
func (c *Config) YAML() []byte {
	if string(c.document) == "{}" {
		return []byte("{}\n")
	}
	return appendBlock(nil, value{raw: c.document}, 0)
}

// appendBlock writes a table with one key a line. What lies under a key stays on that key's line, except
// for the few tables that can be long.
func appendBlock(dst []byte, table value, depth int) []byte {
	for _, v := range orderedMembers(table) {
		dst = append(appendText(append(dst, strings.Repeat("  ", depth)...), v.key), ':')
		isEmpty := !v.given() || len(v.raw) == len("{}")
		switch {
		case !isEmpty && depth == 0 && v.key == "machines":
			dst = append(dst, '\n')
			_ = v.items(math.MaxInt, func(machine value) error {
				if line, err := machine.text(""); err == nil && plainLine.MatchString(line) {
					dst = append(append(append(dst, "  - "...), line...), '\n')
				} else {
					dst = append(appendFlow(append(dst, "  - "...), machine), '\n')
				}
				return nil
			})
		case !isEmpty && (depth == 0 && (v.key == "resources" || v.key == "queues") || depth == 1 && table.key == "queues"):
			dst = appendBlock(append(dst, '\n'), v, depth+1)
		default:
			dst = append(appendFlow(append(dst, ' '), v), '\n')
		}
	}
	return dst
}

func appendFlow(dst []byte, v value) []byte {
	separator := ""
	switch v.raw.Kind() {
	case '{':
		dst = append(dst, '{')
		for _, member := range orderedMembers(v) {
			dst = appendText(append(dst, separator...), member.key)
			dst, separator = appendFlow(append(dst, ": "...), member), ", "
		}
		return append(dst, '}')
	case '[':
		dst = append(dst, '[')
		_ = v.items(math.MaxInt, func(item value) error {
			dst, separator = appendFlow(append(dst, separator...), item), ", "
			return nil
		})
		return append(dst, ']')
	case '"':
		text, _ := v.text("")
		return appendText(dst, text)
	}
	return append(dst, v.raw...)
}

var (
	// plainText matches names, and numbers with a unit, which YAML reads back as text without quotes.
	plainText = regexp.MustCompile(`^([A-Za-z/][\w./*-]*|([0-9][0-9.]*(ms|[smhdk]|[KMGTP]i?))+)$`)
	plainLine = regexp.MustCompile(`^\w[\w.-]*,[\w./,-]+$`)
	keywords  = []string{"null", "true", "false", "yes", "no", "on", "off", "y", "n"}
)

func appendText(dst []byte, text string) []byte {
	if plainText.MatchString(text) && !slices.Contains(keywords, strings.ToLower(text)) {
		return append(dst, text...)
	}
	return strconv.AppendQuote(dst, text) // YAML knows all of Go's escapes
}

// orderedMembers lists a checked table: fixed keys in their documented order, and names as they are sorted.
func orderedMembers(table value) []value {
	var members []value
	_ = table.members(math.MaxInt, func(v value) error {
		members = append(members, v)
		return nil
	})
	var order []string
	switch {
	case table.parent == nil:
		order = topKeys
	case table.parent.parent != nil && table.parent.parent.parent == nil:
		order = map[string][]string{"queues": policyKeys, "resources": typeKeys, "machines": machineKeys}[table.parent.key]
	}
	slices.SortStableFunc(members, func(a, b value) int {
		return cmp.Compare(slices.Index(order, a.key), slices.Index(order, b.key))
	})
	return members
}
