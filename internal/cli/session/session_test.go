package session

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"
)

func capture(t *testing.T, colour bool) (*Session, *strings.Builder) {
	var out strings.Builder
	s := New(t.Context(), Flags{}, nil, &out, &out)
	s.colour = colour
	return s, &out
}

func TestSafe(t *testing.T) {
	for text, want := range map[string]string{
		"plain, 日本語 é":     "plain, 日本語 é",
		"a\x1b[2Jb":        `a\x1b[2Jb`,
		"a\r\n\tb":         `a\r\n\tb`,
		"\u009b\u202e\x7f": `\u009b\u202e\x7f`,
		"a\x9bb":           "a\ufffdb",
	} {
		if got := Safe(text); got != want {
			t.Errorf("Safe(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestPrintfTrustsOnlyItsFormat(t *testing.T) {
	s, out := capture(t, true)
	s.Printf("%-4s|%v|%03d\n", Red.Of("\a"), errors.New("a\nb"), 7)
	if want := "\x1b[31m\\a   \x1b[0m|a\\nb|007\n"; out.String() != want {
		t.Errorf("got %q, want %q", out, want)
	}
}

func TestColourDoesNotMoveColumns(t *testing.T) {
	const want = "NAME   STATE   N\neast   active  1\nno\\tb  -       22\n"
	for _, colour := range []bool{false, true} {
		s, out := capture(t, colour)
		table := s.Table("NAME", "STATE", "N")
		table.Row("east", Green.Of("active"), 1)
		table.Row("no\tb", "", 22)
		if err := table.Flush(); err != nil {
			t.Fatal(err)
		}
		plain := regexp.MustCompile("\x1b\\[\\d+m").ReplaceAllString(out.String(), "")
		if plain != want || (plain != out.String()) != colour {
			t.Errorf("colour %v: got %q", colour, out)
		}
	}
}

func TestJSONEscapesWhatATerminalWouldObey(t *testing.T) {
	s, out := capture(t, false)
	if err := s.PrintJSONLine([]string{"é\x1b\u009b\u202e"}); err != nil {
		t.Fatal(err)
	}
	if want := `["é\u001b\u009b\u202e"]` + "\n"; out.String() != want {
		t.Errorf("got %q, want %q", out, want)
	}
}

func TestExit(t *testing.T) {
	for _, test := range []struct {
		err     error
		code    int
		printed string
	}{
		{nil, ExitOK, ""},
		{ErrNegative, ExitNegative, ""},
		{fmt.Errorf("ask: %w", Negative(errors.New("no"))), ExitNegative, "heddle: ask: no\n"},
		{errors.New("broken"), ExitTrouble, "heddle: broken\n"},
	} {
		s, out := capture(t, false)
		if code := s.Exit(test.err); code != test.code || out.String() != test.printed {
			t.Errorf("%v: exit %d and %q, want %d and %q", test.err, code, out, test.code, test.printed)
		}
	}
}
