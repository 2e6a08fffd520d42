package auditcmd

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/heddle-io/heddle/internal/audit"
	"github.com/heddle-io/heddle/internal/cli/session"
	"github.com/heddle-io/heddle/internal/journal"
	"github.com/heddle-io/heddle/internal/textfile"
)

type rangeFlags struct {
	Since string `placeholder:"TIME" help:"Start here: an RFC 3339 time, a date in UTC, or how long ago, such as 36h or 7d. Default: the oldest input kept."`
	Until string `placeholder:"TIME" help:"End here; a date means the end of that day. Default: the last input decided."`
}

type archiveFlag struct {
	Archive string `placeholder:"FILE" help:"Read this archive from heddle export, or - for standard input, instead of NATS."`
}

func (f rangeFlags) parse(now time.Time) (span audit.Range, err error) {
	if span.Since, err = parseTime(f.Since, now, 0); err != nil {
		return span, fmt.Errorf("--since: %w", err)
	}
	if span.Until, err = parseTime(f.Until, now, 24*time.Hour-time.Nanosecond); err != nil {
		return span, fmt.Errorf("--until: %w", err)
	}
	if !span.Until.IsZero() && span.Until.Before(span.Since) {
		return span, errors.New("--until is before --since")
	}
	return span, nil
}

// parseTime reads a bare date as that far into the day.
func parseTime(text string, now time.Time, intoDay time.Duration) (time.Time, error) {
	if text == "" {
		return time.Time{}, nil
	}
	if at, err := time.Parse(time.RFC3339, strings.ToUpper(text)); err == nil {
		return at, nil
	}
	if day, err := time.Parse(time.DateOnly, text); err == nil {
		return day.Add(intoDay), nil
	}
	if ago, err := textfile.ParseDuration(text); err == nil {
		return now.Add(-ago), nil
	}
	return time.Time{}, fmt.Errorf("%q is none of a time (2030-05-17T09:00:00Z), a date (2030-05-17) or how long ago (90m, 7d)", text)
}

// withJournal calls use with the federation's journal, and a context that ends at a permission denial.
// Bulk says that it will read whole streams.
func withJournal(s *session.Session, bulk bool, use func(context.Context, *journal.Journal) error) error {
	c, err := s.Connect()
	if err != nil {
		return err
	}
	j := journal.New(c.JetStream, c.Namespace)
	if bulk {
		j.PreferConsumers(s.Context())
	}
	ctx, cancel := c.Guard(s.Context())
	defer cancel()
	return use(ctx, j)
}

// withHistory calls use with a range of an archive or of the live record, under a progress bar. It may
// call it again when trimming has overtaken a read from the oldest input.
func withHistory(s *session.Session, flags rangeFlags, archive, doing string, use func(context.Context, *audit.History) error) error {
	span, err := flags.parse(time.Now())
	if err != nil {
		return err
	}
	read := func(ctx context.Context, h *audit.History) error {
		defer h.Close()
		bar := s.Progress(doing, int64(max(h.Total(), 1)))
		defer func() { _ = bar.Finish() }()
		h.Progress = func(inputs int) { _ = bar.Add(inputs) }
		return use(ctx, h)
	}
	if archive != "" {
		return readArchive(s, archive, span, read)
	}
	return withJournal(s, true, func(ctx context.Context, j *journal.Journal) error {
		return backoff.Retry(func() error {
			h, err := audit.FromJournal(ctx, j, span)
			if err == nil {
				err = read(ctx, h)
			}
			if errors.Is(err, audit.ErrOvertaken) {
				return err
			}
			return backoff.Permanent(err)
		}, backoff.WithMaxRetries(&backoff.ZeroBackOff{}, 3))
	})
}

func readArchive(s *session.Session, path string, span audit.Range, read func(context.Context, *audit.History) error) error {
	source, err := s.Open(path)
	if err != nil {
		return err
	}
	defer source.Close()
	h, err := audit.FromArchive(source, span)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return read(s.Context(), h)
}

// negativeIfBroken makes a broken record exit 1 from every command, as it does from audit.
func negativeIfBroken(err error) error {
	if errors.Is(err, journal.ErrBroken) {
		return session.Negative(err)
	}
	return err
}

const timeLayout = "2006-01-02T15:04:05.000Z07:00"

func describeExtent(e audit.Extent) string {
	return fmt.Sprintf("%d to %d (%s to %s)", e.FirstInput, e.LastInput, e.From.Format(timeLayout), e.To.Format(timeLayout))
}
