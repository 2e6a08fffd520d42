package resolver

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// Fold returns the one lower-case spelling that stands for a node or rack name in any letter case.
func Fold(name string) string {
	// Going through upper case joins letters with two lower-case forms, such as the Greek sigma.
	return strings.Map(func(r rune) rune { return unicode.ToLower(unicode.ToUpper(r)) }, name)
}

// lookUp finds a name in a table of folded names. It folds an ASCII name on the stack.
func lookUp[V any](table map[string]V, name string) (V, bool) {
	if value, ok := table[name]; ok {
		return value, true
	}
	var buffer [maxNameBytes]byte
	folded := append(buffer[:0], name...)
	for i, c := range folded {
		if c >= utf8.RuneSelf {
			value, ok := table[Fold(name)]
			return value, ok
		}
		if 'A' <= c && c <= 'Z' {
			folded[i] = c - 'A' + 'a'
		}
	}
	value, ok := table[string(folded)]
	return value, ok
}
