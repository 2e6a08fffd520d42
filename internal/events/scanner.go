package events

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

// scanner walks JSON that has nothing wrong with it, in a fraction of the time that jsontext takes. At
// anything faulty or rare it gives up without saying why, and its caller reads the text again with the
// json package. So that package alone defines what is accepted, and fuzz tests hold the two equal.
type scanner struct {
	text   []byte
	at     int
	gaveUp bool
	// names are those of the objects that skip is inside.
	names [][]byte
	depth int
}

// Beyond these, the search for a repeated name and the recursion are left to the json package.
const (
	maxScannedNames = 128
	maxScannedDepth = 32
)

func (s *scanner) reset(text []byte) {
	*s = scanner{text: text, names: s.names[:0]}
}

// giveUp moves to the end, where every further read fails at once.
func (s *scanner) giveUp() { s.at, s.gaveUp = len(s.text), true }

// finished reports whether the whole text has been read.
func (s *scanner) finished() bool {
	s.peek()
	return !s.gaveUp && s.at == len(s.text)
}

// peek passes white space, and returns the next byte, or 0 at the end.
func (s *scanner) peek() byte {
	for ; s.at < len(s.text); s.at++ {
		if c := s.text[s.at]; c > ' ' || c != ' ' && c != '\n' && c != '\r' && c != '\t' {
			return c
		}
	}
	return 0
}

// take passes the next byte if it is c.
func (s *scanner) take(c byte) bool {
	if s.peek() != c {
		return false
	}
	s.at++
	return true
}

func (s *scanner) expect(c byte) {
	if !s.take(c) {
		s.giveUp()
	}
}

// open passes the start of an object or array, and reports whether it has an entry.
func (s *scanner) open(start, end byte) bool {
	s.expect(start)
	return !s.gaveUp && !s.take(end)
}

// more passes what follows an entry, and reports whether there is another.
func (s *scanner) more(end byte) bool {
	if s.take(',') {
		return true
	}
	s.expect(end)
	return false
}

// name reads a member's name and its colon.
func (s *scanner) name() []byte {
	name := s.string()
	s.expect(':')
	return name
}

// string returns the text of a string, which may alias the scanner's.
func (s *scanner) string() []byte {
	s.expect('"')
	start := s.at
	if s.at += plainPrefix(s.text[start:]); s.at < len(s.text) && s.text[s.at] == '"' {
		s.at++
		return s.text[start : s.at-1]
	}
	for ; s.at < len(s.text); s.at++ {
		switch s.text[s.at] {
		case '\\':
			s.at++
		case '"':
			s.at++
			text, err := jsontext.AppendUnquote(nil, s.text[start-1:s.at])
			if err != nil {
				s.giveUp()
			}
			return text
		}
	}
	s.giveUp()
	return nil
}

// plainPrefix counts the bytes before the first quote, backslash, control character or byte beyond ASCII.
func plainPrefix(text []byte) (n int) {
	const ones, highBits = 0x0101010101010101, 0x8080808080808080
	for ; n+8 <= len(text); n += 8 {
		// A subtraction sets the high bit of the first byte that is below what is subtracted.
		word := binary.LittleEndian.Uint64(text[n:])
		if found := (word | (word - ones*' ') | ((word ^ ones*'"') - ones) | ((word ^ ones*'\\') - ones)) & highBits; found != 0 {
			return n + bits.TrailingZeros64(found)/8
		}
	}
	for n < len(text) && text[n] >= ' ' && text[n] < 0x80 && text[n] != '"' && text[n] != '\\' {
		n++
	}
	return n
}

// digits reads the whole part of a number, without its sign.
func (s *scanner) digits() []byte {
	start := s.at
	for s.at < len(s.text) && s.text[s.at]-'0' <= 9 {
		s.at++
	}
	digits := s.text[start:s.at]
	if len(digits) == 0 || len(digits) > 1 && digits[0] == '0' {
		s.giveUp()
	}
	return digits
}

// integer reads a whole number that fits so many bits.
func (s *scanner) integer(size int) int64 {
	s.peek()
	start := s.at
	s.take('-')
	s.digits()
	n, err := strconv.ParseInt(string(s.text[start:s.at]), 10, size)
	if err != nil {
		s.giveUp()
	}
	return n
}

// literal passes a word such as true if it comes next.
func (s *scanner) literal(word string) bool {
	s.peek()
	if !bytes.HasPrefix(s.text[s.at:], []byte(word)) {
		return false
	}
	s.at += len(word)
	return true
}

// value checks a value of any kind, and returns it as it is written.
func (s *scanner) value() jsontext.Value {
	s.peek()
	start := s.at
	s.skip()
	return s.text[start:s.at]
}

func (s *scanner) skip() {
	if s.depth++; s.depth > maxScannedDepth {
		s.giveUp()
	}
	switch s.peek() {
	case '"':
		s.string()
	case '{':
		s.skipObject()
	case '[':
		for more := s.open('[', ']'); more; more = s.more(']') {
			s.skip()
		}
	case 't', 'f', 'n':
		if !s.literal("true") && !s.literal("false") && !s.literal("null") {
			s.giveUp()
		}
	default:
		s.skipNumber()
	}
	s.depth--
}

func (s *scanner) skipObject() {
	outer := len(s.names)
	for more := s.open('{', '}'); more; more = s.more('}') {
		name := s.name()
		for _, earlier := range s.names[outer:] {
			if bytes.Equal(earlier, name) {
				s.giveUp()
			}
		}
		if s.names = append(s.names, name); len(s.names) > maxScannedNames {
			s.giveUp()
		}
		s.skip()
	}
	s.names = s.names[:outer]
}

func (s *scanner) skipNumber() {
	start := s.at
	s.take('-')
	s.digits()
	whole := s.at
	for s.at < len(s.text) && s.text[s.at] > ' ' && s.text[s.at] != ',' && s.text[s.at] != '}' && s.text[s.at] != ']' {
		s.at++
	}
	if s.at > whole && !jsontext.Value(s.text[start:s.at]).IsValid() {
		s.giveUp()
	}
}
