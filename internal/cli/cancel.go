package cli

import (
	"github.com/heddle-io/heddle/internal/cli/describe"
	"github.com/heddle-io/heddle/internal/cli/session"
	"github.com/heddle-io/heddle/internal/events"
)

type cancelCommand struct {
	inputFlags
}

func (*cancelCommand) Help() string {
	return `Withdraws a held application, or has a placed one stopped. An unknown application exits with 1.

Example:

  heddle cancel etl-42
  heddle cancel ml/train-7`
}

func (cmd *cancelCommand) Run(s *session.Session) error {
	cancelled, tenant, app, err := begin[events.AppCancelled](s, &cmd.inputFlags, nil)
	if err != nil {
		return err
	}
	cancelled.Tenant, cancelled.App = tenant, app
	c, message, err := cmd.prepare(s, &cancelled.Tenant, cancelled)
	if err != nil {
		return err
	}
	ctx, cancel := s.WithTimeout()
	defer cancel()
	result, err := cmd.send(ctx, s, c, cancelled.Tenant, message)
	if err != nil || result == nil {
		return err
	}
	unchanged := describe.Line{Verb: session.Plain.Of("unchanged"), About: cancelled.Tenant + "/" + cancelled.App, Detail: "had already ended"}
	return result.print(s, about(cancelled.Tenant, cancelled.App), unchanged)
}
