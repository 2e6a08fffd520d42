package session

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
)

// Safe spells out the characters with which a user's text could move the cursor, recolour the
// screen, start a new line or reorder the words around it.
func Safe(text string) string {
	if utf8.ValidString(text) && !strings.ContainsFunc(text, isUnsafe) {
		return text
	}
	var safe strings.Builder
	for _, r := range text {
		if isUnsafe(r) {
			safe.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.String()
}

func isUnsafe(r rune) bool {
	return unicode.IsControl(r) || r > unicode.MaxLatin1 && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// Style is a way to make text stand out. All are of one length, which keeps tables aligned.
type Style string

// The styles.
const (
	Plain  Style = "\x1b[39m"
	Bold   Style = "\x1b[01m"
	Dim    Style = "\x1b[02m"
	Red    Style = "\x1b[31m"
	Green  Style = "\x1b[32m"
	Yellow Style = "\x1b[33m"

	resetStyle = "\x1b[0m"
)

// Styled is a value for Printf or a table, shown in its style when the output is a terminal.
type Styled struct {
	Style Style
	Value any
}

// Of gives a value this style.
func (s Style) Of(value any) Styled { return Styled{s, value} }

// Printf prints to standard output. The format is trusted; the arguments are made Safe.
func (s *Session) Printf(format string, args ...any) {
	fmt.Fprint(s.Stdout, sprintf(s.colour, format, args))
}

// Warnf prints one line to standard error, after the program's name. The arguments are made Safe.
func (s *Session) Warnf(format string, args ...any) {
	fmt.Fprintln(s.Stderr, "heddle: "+sprintf(false, format, args))
}

func sprintf(colour bool, format string, args []any) string {
	guarded := make([]any, len(args))
	for i, arg := range args {
		guarded[i] = argument{arg, colour}
	}
	return fmt.Sprintf(format, guarded...)
}

// argument formats a value as asked, then makes it safe, and only then adds its style.
type argument struct {
	value  any
	colour bool
}

func (a argument) Format(state fmt.State, verb rune) {
	styled, isStyled := a.value.(Styled)
	if isStyled {
		a.value = styled.Value
	}
	text := Safe(fmt.Sprintf(fmt.FormatString(state, verb), a.value))
	if isStyled && a.colour {
		text = string(styled.Style) + text + resetStyle
	}
	_, _ = io.WriteString(state, text)
}

// PrintsToTerminal reports whether a person, not a file or a pipe, gets the standard output.
func (s *Session) PrintsToTerminal() bool { return isTerminal(s.Stdout) }

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

func wantsColour(w io.Writer) bool {
	return isTerminal(w) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
}
