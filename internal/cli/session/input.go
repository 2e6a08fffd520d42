package session

import (
	"io"
	"os"

	"github.com/heddle-io/heddle/internal/textfile"
)

// stdinPath is the file name that stands for standard input.
const stdinPath = "-"

// Open opens a file, or standard input for "-".
func (s *Session) Open(path string) (io.ReadCloser, error) {
	if path == stdinPath {
		return io.NopCloser(s.Stdin), nil
	}
	return os.Open(path)
}

// ReadText returns the text of a file, or of standard input for "-", if it has at most limit bytes.
func (s *Session) ReadText(path string, limit int64) ([]byte, error) {
	if path == stdinPath {
		return textfile.Read("standard input", s.Stdin, limit)
	}
	return textfile.ReadFile(path, limit)
}
