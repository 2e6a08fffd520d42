package simulate

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"
)

// numerals is how a file writes fractions.
type numerals int

const (
	decimalPoint numerals = iota
	// decimalComma goes with semicolons: spreadsheets use those where the comma marks a fraction, and there
	// a point may group thousands.
	decimalComma
)

var (
	grouped = regexp.MustCompile(`^[1-9]\d{0,2}\.\d{3}(\D|$)`)
	// A point in any of these cells cannot be grouping thousands.
	pointedFraction = regexp.MustCompile(`(?m)(^|;)((0|\d{4,})\.\d+|\d+\.(\d{1,2}|\d{4,}))(;|\r?$)`)
)

func numeralsOf(text []byte, headerLine int) numerals {
	lines := bytes.SplitN(text, []byte("\n"), headerLine+1)
	if header := lines[min(headerLine, len(lines))-1]; bytes.ContainsRune(header, ';') && !pointedFraction.Match(text) {
		return decimalComma
	}
	return decimalPoint
}

// plain rewrites a cell with a decimal point, and refuses one that could be read two ways.
func (n numerals) plain(cell string) (string, error) {
	if n == decimalPoint {
		return cell, nil
	}
	if strings.Contains(cell, ".") && grouped.MatchString(cell) {
		return cell, fmt.Errorf("%q could be a fraction or thousands: in a file with semicolons, write 2760 or 2,76", cell)
	}
	return strings.Replace(cell, ",", ".", 1), nil
}
