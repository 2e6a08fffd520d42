package cli

import (
	"errors"

	"github.com/heddle-io/heddle/api"
	"github.com/heddle-io/heddle/client"
	"github.com/heddle-io/heddle/internal/cli/session"
	"github.com/heddle-io/heddle/internal/events"
)

type logsCommand struct {
	appFlags
	Follow    bool   `short:"f" help:"Go on as it writes, through later attempts, until it has ended."`
	Attempt   uint16 `placeholder:"N" help:"The attempt (default: the latest)."`
	Container string `placeholder:"NAME" help:"Only this container's output."`
}

func (*logsCommand) Help() string {
	return `Prints standard output and standard error together, from the bridge that ran the job, for as long as that keeps them. With several containers, each line begins with the container's index. An application that is unknown or has no output to be had exits with 1.

Example:

  heddle logs sweep.17
  heddle logs ml/train-7 --follow
  heddle logs etl-42 --attempt 1`
}

func (cmd *logsCommand) Run(s *session.Session) error {
	tenant, name, err := cmd.names()
	if err != nil {
		return err
	}
	if name == "" {
		return errUnnamed
	}
	owner, err := syncedTenant(s, tenant)
	if err != nil {
		return err
	}
	if cmd.Follow {
		var missed error
		app, err := owner.Follow(s.Context(), name, client.Follower{
			Attempt: int32(cmd.Attempt), Container: cmd.Container,
			Changed: tellChanges(s), Output: printOutput(s), Missed: func(err error) { missed = err },
		})
		switch {
		case s.Context().Err() != nil:
			return nil
		case err == nil && app.Attempt >= max(int32(cmd.Attempt), 1):
			return graded(missed)
		case err != nil && !errors.Is(err, client.ErrUnknown):
			return err
		}
		// The router has no such attempt. The record may, or else says why not.
	}
	err = graded(owner.Logs(s.Context(), events.LogsQuery{App: name, Attempt: int32(cmd.Attempt), Container: cmd.Container}, printOutput(s)))
	if errors.Is(err, session.ErrNegative) {
		warnIfSet(s, owner, name, "name one of its members, which `heddle apps --all --set` lists")
	}
	return err
}

// printOutput prints what a job wrote: as it is, or with --json, each piece as an object on one line.
func printOutput(s *session.Session) client.Output {
	if s.JSON {
		return func(piece *api.LogsReply) error { return s.PrintJSONLine(piece) }
	}
	return client.WriteTo(s.TextStream())
}
