// Package textfile reads files as people, Windows and spreadsheets save them: with a byte order mark, in
// UTF-16, with any line ending, and with any of the usual separators. What the text means is left to the
// caller.
package textfile

import (
	"fmt"
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// NewReader returns the text of r in UTF-8. It follows and removes a byte order mark, and passes anything
// else through unchanged.
func NewReader(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// ReadFile returns the text of a file as NewReader does, and refuses one of more than limit bytes
// without reading it. Its errors name the file.
func ReadFile(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	tooLarge := fmt.Errorf("%s: the file is larger than the limit of %d bytes", path, limit)
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() && info.Size() > limit {
		return nil, tooLarge
	}
	// A pipe has no size, so the reading is limited too.
	text, err := io.ReadAll(io.LimitReader(NewReader(file), limit+1))
	if err != nil {
		return nil, err
	}
	if int64(len(text)) > limit {
		return nil, tooLarge
	}
	return text, nil
}

// LineError says what is wrong with one line of a file.
type LineError struct {
	File string
	Line int // from 1
	Err  error
}

func (e *LineError) Error() string { return fmt.Sprintf("%s:%d: %v", e.File, e.Line, e.Err) }

func (e *LineError) Unwrap() error { return e.Err }
