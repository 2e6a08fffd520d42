package events

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Error lets a Malformed stand as the error of a decoder.
func (m *Malformed) Error() string { return m.Message }

// malformed words a refusal. Refusals are audited byte for byte, so no library's error text may be
// among the arguments, and the sender's own text must have passed through quoted or Clip.
func malformed(reason Reason, field, format string, args ...any) *Malformed {
	return &Malformed{
		Reason:  reason,
		Field:   Clip(field, MaxNameBytes),
		Message: Clip(fmt.Sprintf(format, args...), MaxTextBytes),
	}
}

// quoted shows a sender's text within a message.
func quoted(text string) string { return strconv.QuoteToASCII(Clip(text, 80)) }

// Clip makes text valid UTF-8 of at most limit bytes, ending in "..." if it had to be cut.
func Clip(text string, limit int) string {
	const more = "..."
	text = strings.ToValidUTF8(text, string(utf8.RuneError))
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit-len(more)], "") + more
}
