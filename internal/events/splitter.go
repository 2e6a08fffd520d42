package events

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/heddle-io/heddle/internal/textfile"
)

const (
	// maxEntryBytes bounds one entry of a file. No NATS server takes a larger message.
	maxEntryBytes = 64 << 20
	// overlongHead is what is kept of a longer one: enough to be refused for its size.
	overlongHead = 2 << 20
)

// splitter cuts a file into JSON values. Unlike a jsontext.Decoder alone, it goes on after a broken one.
type splitter struct {
	source io.Reader
	err    error  // why the source gives no more
	window []byte // what has been read and not yet passed
	line   int    // of the window's start
	indent int    // of that line, while only blanks have been passed on it
	inLine bool   // more than blanks has been passed on that line

	decoder jsontext.Decoder
	offset  int // how much of the window the decoder has been given

	begun     bool // the first object or array has been reached
	arrays    bool // it was an array, so brackets and commas between values are punctuation
	arrayOpen bool
}

func newSplitter(r io.Reader) *splitter {
	return &splitter{source: textfile.NewReader(r), line: 1}
}

// next returns a JSON value, or the text of a broken one, which is valid until the next call.
func (s *splitter) next() (entry []byte, line int, err error) {
	s.skipPunctuation()
	line = s.line
	if !s.has(0) {
		if s.arrayOpen && errors.Is(s.err, io.EOF) {
			s.arrayOpen = false
			return []byte("{"), line, nil // the file was cut short, and this is refused in those words
		}
		return nil, line, s.err
	}
	s.offset = 0
	s.decoder.Reset(s, lenient...)
	if value, err := s.decoder.ReadValue(); err == nil && (value.Kind() == '{' || s.endsEntry(len(value))) {
		return s.pass(len(value)), line, nil
	}
	if s.err != nil && !errors.Is(s.err, io.EOF) {
		return nil, line, s.err
	}
	entry = s.passBroken()
	s.arrayOpen = s.arrayOpen && s.has(0) // one refusal is enough for a file that ends in mid-event
	return entry, line, nil
}

// endsEntry tells a stray value from the start of a line of prose, such as "2030 export".
func (s *splitter) endsEntry(i int) bool {
	for s.has(i) && (s.window[i] == ' ' || s.window[i] == '\t') {
		i++
	}
	return !s.has(i) || s.window[i] == '\r' || s.window[i] == '\n' || s.arrayOpen && (s.window[i] == ',' || s.window[i] == ']')
}

func (s *splitter) skipPunctuation() {
	for s.has(0) {
		switch c := s.window[0]; {
		case c == ' ' || c == '\t' || c == '\r' || c == '\n':
		case c == '[' && !s.arrayOpen && (s.arrays || !s.begun):
			s.begun, s.arrays, s.arrayOpen = true, true, true
		case c == ']' && s.arrayOpen:
			s.arrayOpen = false
		case c == ',' && s.begun:
		case c == "\ufeff"[0] && s.has(2) && bytes.HasPrefix(s.window, []byte("\ufeff")): // files that were joined
			s.window = s.window[3:]
			continue
		default:
			s.begun = s.begun || c == '{'
			return
		}
		s.pass(1)
	}
}

// passBroken passes the rest of the line and, if that starts a pretty-printed value, the lines that
// belong to it: those indented further, up to the one that closes it.
func (s *splitter) passBroken() []byte {
	end := s.lineEnd(0)
	first := bytes.TrimRight(s.window[:end], " \t\r\n")
	if n := objectLength(first); s.arrayOpen && n > 0 {
		return s.pass(n) // the rest of the line holds the array's other events
	}
	for indent := s.indent; first[0] == '{' && s.has(end); {
		next := s.lineEnd(end)
		line := s.window[end:next]
		text := bytes.TrimLeft(line, " \t\r\n")
		deeper := len(line)-len(text) > indent
		if len(text) > 0 && !deeper && text[0] != '"' && text[0] != '}' || isWholeObject(text) && len(first) > 1 {
			break
		}
		if end = next; len(text) > 0 && !deeper && text[0] == '}' {
			break
		}
	}
	entry := bytes.TrimRight(s.pass(end), " \t\r\n")
	if end < maxEntryBytes {
		return entry
	}
	// Let go of the large buffers, and pass the rest of the line a read at a time.
	entry, s.window, s.decoder = bytes.Clone(entry[:min(len(entry), overlongHead)]), bytes.Clone(s.window), jsontext.Decoder{}
	for s.inLine && s.has(0) {
		s.pass(cmp.Or(bytes.IndexByte(s.window, '\n')+1, len(s.window)))
	}
	return entry
}

// objectLength measures the object at the start of text by its braces alone, or returns 0.
func objectLength(text []byte) int {
	depth, inString := 0, false
	for i := 0; i < len(text) && text[0] == '{'; i++ {
		switch c := text[i]; {
		case c == '\\' && inString:
			i++
		case c == '"':
			inString = !inString
		case c == '{' && !inString:
			depth++
		case c == '}' && !inString:
			if depth--; depth == 0 {
				return i + 1
			}
		}
	}
	return 0
}

// isWholeObject reports whether a line is an event of its own, whatever its indentation.
func isWholeObject(line []byte) bool {
	return bytes.HasPrefix(line, []byte("{")) && bytes.Contains(line, []byte(`"specversion"`))
}

// lineEnd returns the offset just past the line that includes offset i, or past all that can be held.
func (s *splitter) lineEnd(i int) int {
	for ; s.has(i); i = len(s.window) {
		if n := bytes.IndexByte(s.window[i:], '\n'); n >= 0 {
			return i + n + 1
		}
	}
	return i
}

// pass moves the window on by n bytes, and returns them.
func (s *splitter) pass(n int) []byte {
	passed := s.window[:n]
	s.window = s.window[n:]
	lastLine := passed
	if i := bytes.LastIndexByte(passed, '\n'); i >= 0 {
		s.line += bytes.Count(passed, []byte("\n"))
		lastLine, s.indent, s.inLine = passed[i+1:], 0, false
	}
	if !s.inLine {
		text := bytes.TrimLeft(lastLine, " \t")
		s.indent, s.inLine = s.indent+len(lastLine)-len(text), len(text) > 0
	}
	return passed
}

// has reports whether the window has a byte at offset i, reading on if need be.
func (s *splitter) has(i int) bool {
	for i >= len(s.window) && i < maxEntryBytes && s.err == nil {
		if len(s.window) == cap(s.window) {
			s.window = slices.Grow(s.window, max(min(len(s.window), maxEntryBytes-len(s.window)), 64<<10))
		}
		var n int
		n, s.err = s.source.Read(s.window[len(s.window):cap(s.window)])
		s.window = s.window[:len(s.window)+n]
	}
	return i < len(s.window)
}

// Read gives the decoder the window in small pieces, since what it takes past one value is wasted.
func (s *splitter) Read(p []byte) (int, error) {
	if !s.has(s.offset) {
		return 0, io.EOF
	}
	n := copy(p[:min(len(p), max(s.offset, 512))], s.window[s.offset:])
	s.offset += n
	return n, nil
}
