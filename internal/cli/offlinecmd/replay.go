package offlinecmd

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/heddle-io/heddle/internal/cli/session"
	"github.com/heddle-io/heddle/internal/config"
	"github.com/heddle-io/heddle/internal/offline"
	"github.com/heddle-io/heddle/internal/textfile"
)

type replayCommand struct {
	File   string `arg:"" help:"Structured CloudEvents, as JSON Lines or an array; - reads standard input."`
	Config string `placeholder:"FILE" help:"The config in force from the start."`
	Until  string `placeholder:"TIME" help:"Run the clock on after the last event: to an RFC 3339 time, or for a duration such as 90s or 2d."`
}

func (*replayCommand) Help() string {
	return `Each event's time is the clock. Ticks, silence and timers run as they would in a worker, and
decisions are printed as JSON Lines. A bad event becomes an input.refused line.

Example:

  heddle replay events.jsonl --config heddle.yaml --until 10m`
}

func (c *replayCommand) Run(s *session.Session) error {
	replay, err := c.replay()
	if err != nil {
		return err
	}
	file, err := s.Open(c.File)
	if err != nil {
		return err
	}
	defer file.Close()
	var input io.Reader = file
	// A bar would be torn by the decisions on a terminal, which show progress themselves.
	if info, err := os.Stat(c.File); err == nil && info.Mode().IsRegular() && !s.PrintsToTerminal() {
		bar := s.Progress("replaying", info.Size())
		defer func() { _ = bar.Finish() }()
		input = io.TeeReader(file, bar)
	}

	summary, err := replay.Run(s.Context(), input, s.JSONStream())
	if err != nil {
		return err
	}
	if summary.Events == 0 {
		s.Warnf("%s has no events", c.File)
	}
	if summary.Late > 0 {
		s.Warnf("the clock does not run backwards, so %d event(s) were played later than their time, the first on line %d",
			summary.Late, summary.FirstLateLine)
	}
	if !replay.Until.IsZero() && replay.Until.Before(summary.LastEvent) {
		s.Warnf("--until changed nothing: the events go on to %s", summary.LastEvent.Format(time.RFC3339))
	}
	return nil
}

func (c *replayCommand) replay() (replay offline.Replay, err error) {
	if c.Config != "" {
		if replay.Config, err = config.Load(c.Config); err != nil {
			return replay, err
		}
	}
	if c.Until == "" {
		return replay, nil
	}
	if replay.Until, err = time.Parse(time.RFC3339, strings.ToUpper(c.Until)); err == nil {
		return replay, nil
	}
	if replay.Longer, err = textfile.ParseDuration(strings.TrimPrefix(c.Until, "+")); err != nil {
		return replay, fmt.Errorf("--until %q must be a time such as 2026-01-31T12:00:00Z, or a duration such as 90s or 2d", c.Until)
	}
	return replay, nil
}
