// Package textfile reads files as people, Windows and spreadsheets save them: with a byte order mark, in
// UTF-16, with any line ending, and with any of the usual separators. It splits tables into rows and turns
// YAML into JSON. What the text means is left to the caller.
package textfile

import (
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// NewReader returns the text of r in UTF-8. It follows and removes a byte order mark, and passes anything
// else through unchanged.
func NewReader(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// Read returns the text of r as NewReader does, and refuses more than limit bytes of it under that name.
func Read(name string, r io.Reader, limit int64) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(NewReader(r), limit+1))
	if err != nil {
		return nil, err
	}
	if int64(len(text)) > limit {
		return nil, tooLarge(name, limit)
	}
	return text, nil
}

// ReadFile is Read for a path. A file that is too large is refused unread.
func ReadFile(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() && info.Size() > limit {
		return nil, tooLarge(path, limit)
	}
	return Read(path, file, limit)
}

func tooLarge(name string, limit int64) error {
	return fmt.Errorf("%s: the file is larger than the limit of %d bytes", name, limit)
}

// Printable shortens a user's text for a message, and escapes what a terminal would act on.
func Printable(text string) string {
	const limit = 80
	if len(text) > limit {
		text = strings.ToValidUTF8(text[:limit], "") + "..."
	}
	if strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}

// LineError says what is wrong with one line of a file.
type LineError struct {
	File string
	Line int // from 1
	Err  error
}

func (e *LineError) Error() string { return fmt.Sprintf("%s:%d: %v", e.File, e.Line, e.Err) }

func (e *LineError) Unwrap() error { return e.Err }
