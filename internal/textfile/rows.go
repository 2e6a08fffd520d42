package textfile

import (
	"bytes"
	"encoding/csv"
	"errors"
	"io"
	"iter"
	"strings"
	"unicode"
	"unicode/utf8"
)

const commentMark = '#'

// Row is one row of a table. Its cells are trimmed, and it has no empty cells at its end.
type Row struct {
	Line  int
	Cells []string // reused for the next row
	// Err says why the row could not be split into cells. Unless Fatal, the rows after it are sound.
	Err   error
	Fatal bool
}

// Cell returns the i-th cell, or "" where the row has none.
func (r Row) Cell(i int) string {
	if i < 0 || i >= len(r.Cells) {
		return ""
	}
	return r.Cells[i]
}

func (r Row) hasData() bool {
	isSeparatorHint := r.Line == 1 && r.Cell(0) == "sep=" // for Excel
	return len(r.Cells) > 0 && strings.IndexByte(r.Cells[0], commentMark) != 0 && !isSeparatorHint
}

// Rows visits the rows of a table whose cells are separated by commas, semicolons, tabs or bars, and may
// be quoted. It passes over empty rows and those that start with '#'.
func Rows(text []byte) iter.Seq[Row] {
	return func(yield func(Row) bool) {
		if line := firstUnreadableLine(text); line > 0 {
			yield(Row{Line: line, Err: errNotText, Fatal: true})
			return
		}
		if !bytes.ContainsRune(text, '\n') {
			text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
		}
		reader := csv.NewReader(bytes.NewReader(text))
		reader.Comma = separator(text)
		reader.Comment = commentMark
		reader.FieldsPerRecord = -1
		reader.TrimLeadingSpace = reader.Comma != '\t' // or it would swallow empty cells
		reader.ReuseRecord = true
		for {
			cells, err := reader.Read()
			if errors.Is(err, io.EOF) {
				return
			}
			var row Row
			if broken, ok := errors.AsType[*csv.ParseError](err); ok {
				// An open quote takes the lines after it along.
				row = Row{Line: broken.StartLine, Err: broken.Err, Fatal: broken.Line > broken.StartLine}
			} else {
				row.Line, _ = reader.FieldPos(0)
				if row.Cells = trim(cells); !row.hasData() {
					continue
				}
			}
			if !yield(row) || row.Fatal {
				return
			}
		}
	}
}

var errNotText = errors.New("this is not UTF-8 text: save the file as CSV in UTF-8")

// firstUnreadableLine returns the first line, comments aside, that is binary or in another encoding, or 0.
func firstUnreadableLine(text []byte) int {
	number := 0
	for line := range bytes.Lines(text) {
		number++
		if bytes.IndexByte(line, 0) >= 0 || line[0] != commentMark && !utf8.Valid(line) {
			return number
		}
	}
	return 0
}

// separator picks the candidate that most of the first lines have. The comma loses a tie, because files
// with the other separators may use it as a decimal point.
func separator(text []byte) rune {
	const sampleBytes = 16 << 10
	best, most := ',', 0
	for _, candidate := range "\t;|," {
		lines := 0
		for line := range bytes.Lines(text[:min(len(text), sampleBytes)]) {
			if line[0] != commentMark && bytes.ContainsRune(bytes.TrimSpace(line), candidate) {
				lines++
			}
		}
		if lines > most {
			best, most = candidate, lines
		}
	}
	return best
}

func trim(cells []string) []string {
	end := 0
	for i, cell := range cells {
		if cells[i] = strings.TrimFunc(cell, isBlank); cells[i] != "" {
			end = i + 1
		}
	}
	return cells[:end]
}

// isBlank includes the invisible characters that come along when text is pasted or files are joined.
func isBlank(r rune) bool { return unicode.IsSpace(r) || r == '\u200b' || r == '\ufeff' }

// Heading reduces the name of a column to its lower-case letters and digits, so that "Sub-cluster ID"
// and "subcluster_id" are the same.
func Heading(cell string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, cell)
}
