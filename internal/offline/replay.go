package offline

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/heddle-io/heddle/internal/config"
	"github.com/heddle-io/heddle/internal/events"
)

// Replay says how to play an event file.
type Replay struct {
	Config *config.Config // in force from the start; nil for none
	// After the last event the clock runs on to Until, if that is set, and then for Longer.
	Until  time.Time
	Longer time.Duration
}

// Replayed sums up a replay.
type Replayed struct {
	Events int
	// Late counts the events, heartbeats aside, whose time the clock had already passed.
	Late, FirstLateLine int
	LastEvent           time.Time // what the clock showed
}

// Run plays an event file and writes each output as a line. A bad event is no error: it is refused.
func (r Replay) Run(ctx context.Context, file io.Reader, out io.Writer) (Replayed, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	p := &player{Replay: r, out: bufio.NewWriterSize(out, 64<<10)}
	err := p.playAll(ctx, readAhead(ctx, file))
	return p.summary, errors.Join(err, p.out.Flush())
}

// entry is an event of the file, or the error that ends it.
type entry struct {
	decoded
	line int
	time time.Time
	err  error
}

// readAhead reads and decodes on a goroutine of its own, so that a file that blocks can be interrupted.
func readAhead(ctx context.Context, file io.Reader) <-chan entry {
	entries := make(chan entry, 256)
	go func() {
		reader := namespace.NewFileReader(file)
		for {
			event, err := reader.Next()
			next := entry{line: event.Line, time: event.Time, err: err}
			if err == nil {
				next.decoded = decode(event.Message)
			}
			select {
			case entries <- next:
			case <-ctx.Done():
				return
			}
			if err != nil {
				return
			}
		}
	}()
	return entries
}

type player struct {
	Replay
	driver  *Driver
	first   time.Time // the first time that the file gave
	out     *bufio.Writer
	outErr  error
	line    []byte
	summary Replayed
}

func (p *player) playAll(ctx context.Context, entries <-chan entry) error {
	// Whoever feeds a pipe by hand sees the answers without closing it.
	flush := time.NewTicker(100 * time.Millisecond)
	defer flush.Stop()
	for p.outErr == nil {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-flush.C:
			p.outErr = p.out.Flush()
		case next := <-entries:
			if errors.Is(next.err, io.EOF) {
				return p.finish(ctx)
			}
			if next.err != nil {
				return next.err
			}
			if err := p.play(ctx, next); err != nil {
				return err
			}
		}
	}
	return nil // the last Flush gives the error
}

func (p *player) play(ctx context.Context, event entry) error {
	p.summary.Events++
	if p.driver == nil {
		if err := p.begin(event.time); err != nil {
			return err
		}
	}
	switch {
	case event.time.IsZero():
	case p.first.IsZero():
		p.setClock(event.time)
	case event.time.Sub(p.first) > MaxSpan:
		p.driver.refuse(event.message, &events.Malformed{
			Reason: events.ReasonInvalidField, Field: "time", Message: p.tooFar(event.time).Error(),
		})
		return nil
	case event.time.After(p.driver.Now()):
		if err := p.advanceTo(ctx, event.time); err != nil {
			return err
		}
	case event.time.Before(p.driver.Now()) && event.heartbeat == nil:
		if p.summary.Late++; p.summary.Late == 1 {
			p.summary.FirstLateLine = event.line
		}
	}
	p.driver.play(event.decoded)
	return nil
}

// begin starts the clock at the first event's time, or if it has none, at the Unix epoch.
func (p *player) begin(first time.Time) error {
	start := first
	if p.first = first; first.IsZero() {
		start = time.Unix(0, 0)
	}
	p.driver = New(start, Options{})
	if p.Config != nil {
		if err := p.driver.Configure(p.Config); err != nil {
			return err
		}
	}
	p.driver.options.Observe = p.write // the given config is a setting, so its announcement is not printed
	return nil
}

// setClock takes the events so far, which had no time, to have happened just now.
func (p *player) setClock(first time.Time) {
	p.first = first
	p.driver.StepClock(first)
	p.driver.Log(&events.Input{Subject: tickSubject, Data: &events.Tick{Fresh: true}}) // or the jump makes the view stale
}

func (p *player) finish(ctx context.Context) error {
	if p.driver == nil {
		return nil
	}
	p.driver.Flush()
	p.summary.LastEvent = p.driver.Now()
	end := p.driver.Now()
	if p.Until.After(end) {
		end = p.Until
	}
	if p.first.IsZero() {
		p.first = p.driver.Now()
	}
	if end = end.Add(p.Longer); end.Sub(p.first) > MaxSpan {
		return p.tooFar(end)
	}
	return p.advanceTo(ctx, end)
}

func (p *player) tooFar(t time.Time) error {
	return fmt.Errorf("%s is more than %d years after the first event, at %s",
		t.UTC().Format(time.RFC3339), MaxYears, p.first.UTC().Format(time.RFC3339))
}

func (p *player) advanceTo(ctx context.Context, to time.Time) error {
	for !p.driver.Hop(to) && ctx.Err() == nil {
	}
	return ctx.Err()
}

func (p *player) write(in *events.Input, decision *events.Decision) {
	for i := range decision.Outputs {
		_, p.line = namespace.AppendOutput(p.line[:0], in, decision, i)
		p.line = append(p.line, '\n')
		_, p.outErr = p.out.Write(p.line)
	}
}
