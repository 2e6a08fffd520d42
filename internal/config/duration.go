package config

import (
	"fmt"
	"strings"
	"time"

	"github.com/heddle-io/heddle/internal/textfile"
)

const (
	day = 24 * time.Hour
	// maxDuration leaves room to add timers to one another and to service time without overflow.
	maxDuration = 25_000 * day

	durationHint = "a duration such as 30s, 15m, 1h30m or 90d"
)

// ParseDuration reads what time.ParseDuration does, and also days, as in "90d" or "1d12h". It refuses a
// negative duration.
func ParseDuration(text string) (time.Duration, error) {
	days, rest, hasDays := strings.Cut(text, "d")
	switch {
	case !hasDays:
		days, rest = "0", text
	case rest == "":
		rest = "0"
	}
	// A day is 24 hours, so the days are read as hours, which allows decimals.
	dayHours, daysErr := time.ParseDuration(days + "h")
	remainder, restErr := time.ParseDuration(rest)
	switch {
	case strings.Contains(text, "-"):
		return 0, fmt.Errorf("%q is negative, and should be %s", textfile.Printable(text), durationHint)
	case daysErr != nil || restErr != nil || strings.Trim(days, "0123456789.") != "":
		return 0, fmt.Errorf("%q is not %s", textfile.Printable(text), durationHint)
	case dayHours > maxDuration/24 || remainder > maxDuration-dayHours*24:
		return 0, fmt.Errorf("%q is longer than the limit of %dd", textfile.Printable(text), maxDuration/day)
	}
	return dayHours*24 + remainder, nil
}

func (v value) duration() (time.Duration, error) {
	text, err := v.text(durationHint)
	if err != nil {
		return 0, err
	}
	d, err := ParseDuration(text)
	if err != nil {
		return 0, v.errorf("%v", err)
	}
	return d, nil
}

// timeout reads a duration of silence, which cannot be zero because everything would always be silent.
func (v value) timeout() (time.Duration, error) {
	d, err := v.duration()
	if err == nil && d < time.Millisecond {
		return 0, v.errorf("must be at least 1ms")
	}
	return d, err
}
