package config

import (
	"time"

	"github.com/heddle-io/heddle/internal/textfile"
)

// Never stands for the word "never" where a duration is expected.
const Never = time.Duration(-1)

func (v value) duration() (time.Duration, error) {
	text, err := v.text(textfile.DurationHint)
	if err != nil {
		return 0, err
	}
	d, err := textfile.ParseDuration(text)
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

func (v value) durationOrNever() (time.Duration, error) {
	if v.is(never) {
		return Never, nil
	}
	return v.duration()
}
