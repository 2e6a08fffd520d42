package simulate

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/resources"
	"github.com/heddle-io/heddle/internal/textfile"
)

const (
	maxFileBytes = 2 << 30
	maxSeconds   = 100 * 365 * 24 * 60 * 60
)

// layout names a file's fixed columns. Every other column is a resource type, unless it holds text.
type layout struct{ required, optional []string }

// sheet is a CSV file with a header. It keeps the first error that reading its rows meets.
type sheet struct {
	path       string
	text       []byte
	headerLine int
	header     []string
	columns    map[string]int
	types      []typeColumn
	numerals   numerals
	err        error
}

type typeColumn struct {
	name  string
	index int
}

// openSheet finds the header, which is the first row that has a required column's name in it.
func (t *Trace) openSheet(path string, text []byte, layout layout, spellings []string) (*sheet, error) {
	s := &sheet{path: path, text: text, columns: make(map[string]int)}
	for row := range textfile.Rows(text) {
		if row.Fatal {
			return nil, s.errorAt(row.Line, row.Err)
		}
		if len(row.Cells) > 1 && slices.ContainsFunc(row.Cells, func(cell string) bool { return named(cell, layout.required) != "" }) {
			s.headerLine, s.header = row.Line, slices.Clone(row.Cells)
			s.numerals = numeralsOf(text, row.Line)
			return s, s.readHeader(layout, spellings, t.warn)
		}
	}
	return nil, fmt.Errorf("%s has no header: it needs the columns %s, and one for each resource",
		path, strings.Join(layout.required, ", "))
}

// named returns which of the names a heading is, or "".
func named(heading string, names []string) string {
	for _, name := range names {
		if textfile.Heading(name) == textfile.Heading(heading) {
			return name
		}
	}
	return ""
}

func (s *sheet) readHeader(layout layout, spellings []string, warn func(string, ...any)) error {
	for _, name := range layout.required {
		if !slices.ContainsFunc(s.header, func(heading string) bool { return named(heading, layout.required) == name }) {
			return s.errorAt(s.headerLine, fmt.Errorf("the header has no column %s; it needs %s, and one for each resource",
				name, strings.Join(layout.required, ", ")))
		}
	}
	for i, heading := range s.header {
		if heading == "" {
			continue
		}
		name := named(heading, slices.Concat(layout.required, layout.optional))
		if name == "" {
			var err error
			name, err = typeName(heading, spellings)
			surelyType := name == resources.Memory || name == resources.VCores || slices.Contains(spellings, name) || strings.Contains(name, "/")
			if !surelyType && s.holdsText(i, err != nil) {
				warn("%s: column %d (%s) is passed over, because it does not hold amounts of a resource", s.path, i+1, textfile.Printable(heading))
				continue
			}
			if err != nil {
				return s.errorIn(s.headerLine, i, fmt.Errorf("any other column is a resource type, but %w", err))
			}
			s.types = append(s.types, typeColumn{name, i})
		}
		if first, repeated := s.columns[name]; repeated {
			return s.errorIn(s.headerLine, i, fmt.Errorf("column %d is %s too", first+1, name))
		}
		s.columns[name] = i
	}
	if len(s.types) == 0 {
		return s.errorAt(s.headerLine, errors.New("the header has no column for a resource, such as memory, vcores or yarn.io/gpu"))
	}
	return nil
}

// amountLike matches a number with or without a unit, also one that is spelt wrongly.
var amountLike = regexp.MustCompile(`^[-+]?[.,]?\d[\d., ]*([eE][-+]?\d+)?[a-zA-Z]{0,3}$`)

// holdsText tells whether most of the first cells of a column are unlike amounts. A few such cells are
// mistakes in a resource column, and get an error of their own.
func (s *sheet) holdsText(column int, ifEmpty bool) bool {
	const sample = 1000
	cells, texts := 0, 0
	for row := range textfile.Rows(s.text) {
		if cell := row.Cell(column); row.Line > s.headerLine && cell != "" {
			cells++
			if !amountLike.MatchString(cell) {
				texts++
			}
		}
		if cells == sample {
			break
		}
	}
	return 2*texts > cells || cells == 0 && ifEmpty
}

func typeName(heading string, spellings []string) (string, error) {
	return resources.TypeName(cmp.Or(named(heading, []string{resources.Memory, "memory-mb", resources.VCores}), named(heading, spellings),
		named(heading, []string{"yarn.io/gpu", "yarn.io/fpga"}), heading))
}

func (s *sheet) typeNames() []string {
	names := make([]string, len(s.types))
	for i, column := range s.types {
		names[i] = column.name
	}
	return names
}

// dropType ignores a resource column, and tells whether there was one.
func (s *sheet) dropType(name string) bool {
	before := len(s.types)
	s.types = slices.DeleteFunc(s.types, func(column typeColumn) bool { return column.name == name })
	return len(s.types) < before
}

func (s *sheet) errorAt(line int, err error) error {
	return &textfile.LineError{File: s.path, Line: line, Err: err}
}

func (s *sheet) errorIn(line, column int, err error) error {
	return s.errorAt(line, fmt.Errorf("column %d (%s): %w", column+1, events.Clip(s.header[column], 60), err))
}

// rows visits the rows below the header, until one of them is found wrong.
func (s *sheet) rows(yield func(row) bool) {
	for next := range textfile.Rows(s.text) {
		if next.Line <= s.headerLine {
			continue
		}
		if next.Err != nil {
			s.err = s.errorAt(next.Line, next.Err)
			return
		}
		for i, cell := range next.Cells {
			if cell != "" && (i >= len(s.header) || s.header[i] == "") {
				s.err = s.errorAt(next.Line, fmt.Errorf("column %d has the value %q but no name in the header", i+1, events.Clip(cell, 60)))
				return
			}
		}
		if !yield(row{next, s}) || s.err != nil {
			return
		}
	}
}

// row reads cells by the name of their column.
type row struct {
	textfile.Row
	sheet *sheet
}

// check notes what is wrong with a cell, if anything is.
func (r row) check(column string, err error) {
	if err != nil && r.sheet.err == nil {
		r.sheet.err = r.sheet.errorIn(r.Line, r.sheet.columns[column], err)
	}
}

func (r row) text(column, ifEmpty string) string {
	if i, ok := r.sheet.columns[column]; ok {
		return cmp.Or(r.Cell(i), ifEmpty)
	}
	return ifEmpty
}

// plain writes a cell's number with a decimal point.
func (r row) plain(column, cell string) string {
	text, err := r.sheet.numerals.plain(cell)
	r.check(column, err)
	return text
}

func (r row) number(column, ifEmpty string, least, most float64) float64 {
	text := r.text(column, ifEmpty)
	value, err := strconv.ParseFloat(r.plain(column, text), 64)
	switch {
	case text == "":
		r.check(column, errEmpty)
	case err != nil || math.IsNaN(value):
		r.check(column, fmt.Errorf("%q is not a plain number, such as 1500 or 2.5", events.Clip(text, 60)))
	case value < least || value > most:
		r.check(column, fmt.Errorf("%s is not between %.0f and %.0f", events.Clip(text, 60), least, most))
	default:
		return value
	}
	return 0
}

func (r row) whole(column, ifEmpty string, least, most float64) int64 {
	value := r.number(column, ifEmpty, least, most)
	if value != math.Trunc(value) {
		r.check(column, fmt.Errorf("%v is not a whole number", value))
	}
	return int64(value)
}

func (r row) seconds(column string) time.Duration {
	return duration(r.number(column, "", 0, maxSeconds))
}

// duration rounds seconds to the microsecond, which is all that a float holds of a Unix time.
func duration(seconds float64) time.Duration {
	return time.Duration(math.Round(seconds*1e6)) * time.Microsecond
}

// resource reads the resource columns, in which an empty cell is none.
func (r row) resource() resources.Resource {
	amounts := make([]resources.Amount, 0, len(r.sheet.types))
	for _, column := range r.sheet.types {
		if cell := r.Cell(column.index); cell != "" {
			amount, err := resources.ParseAmount(column.name, r.plain(column.name, cell))
			if field, ok := errors.AsType[*resources.FieldError](err); ok {
				err = fmt.Errorf("%q: %w", events.Clip(cell, 60), field.Err)
			}
			if err != nil && !strings.ContainsAny(cell, "0123456789") {
				err = fmt.Errorf("%w; if this column is not a resource, remove it", err)
			}
			r.check(column.name, err)
			amounts = append(amounts, amount)
		}
	}
	resource, err := resources.New(amounts...)
	if err != nil && r.sheet.err == nil {
		r.sheet.err = r.sheet.errorAt(r.Line, err)
	}
	return resource
}
