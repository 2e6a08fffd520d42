package cli

import (
	"context"
	"time"

	"github.com/heddle-io/heddle/internal/cli/describe"
	"github.com/heddle-io/heddle/internal/cli/session"
	"github.com/heddle-io/heddle/internal/client"
	"github.com/heddle-io/heddle/internal/events"
)

type watchCommand struct {
	appFilter
	Subcluster string `placeholder:"NAME" help:"Only events about this subcluster."`
	FromStart  bool   `aliases:"all,from-beginning" help:"Begin with the oldest decision that is kept."`
	Count      uint   `short:"n" aliases:"limit" placeholder:"N" help:"Exit after this many events."`
}

func (*watchCommand) Help() string {
	return `Prints each committed event until it is interrupted; with --json, the CloudEvent itself, one on a line. With a tenant it shows what that tenant may see, which leaves out requests to subclusters and changes of the view.

Example:

  heddle watch
  heddle watch --tenant ml --from-start --count 20 --json`
}

func (cmd *watchCommand) Run(s *session.Session) error {
	tenant, app, err := cmd.names()
	if err != nil {
		return err
	}
	c, err := s.Connect()
	if err != nil {
		return err
	}
	feed, err := cmd.follow(s, c, tenant)
	if err != nil {
		return err
	}
	for printed := uint(0); ; {
		outputs, err := feed.Next(s.Context())
		if s.Context().Err() != nil {
			return nil
		}
		if err != nil {
			return err
		}
		for _, output := range outputs {
			if !cmd.matches(output.Data, app) {
				continue
			}
			if !s.JSON {
				describe.Output(output.Data).Print(s, output.Time.Local().Format(time.DateTime))
			} else if err := s.PrintJSONLine(output); err != nil {
				return err
			}
			if printed++; printed == cmd.Count {
				return nil
			}
		}
	}
}

// follow finds its place in the stream, and only then says that it is watching.
func (cmd *watchCommand) follow(s *session.Session, c *client.Client, tenant string) (feed client.Feed, err error) {
	ctx, cancel := s.WithTimeout()
	defer cancel()
	if tenant != "" {
		feed, err = cmd.followTenant(ctx, c, tenant)
	} else {
		feed, err = cmd.followAll(ctx, c)
	}
	if err == nil {
		s.Warnf("watching; Ctrl-C stops")
	}
	return feed, err
}

func (cmd *watchCommand) followTenant(ctx context.Context, c *client.Client, tenant string) (client.Feed, error) {
	if cmd.FromStart {
		return c.FollowTenant(tenant, 1)
	}
	feed, err := c.FollowTenant(tenant, 0)
	if err == nil {
		_, err = feed.Next(ctx) // The first answer only says where the stream ends.
	}
	return feed, err
}

func (cmd *watchCommand) followAll(ctx context.Context, c *client.Client) (client.Feed, error) {
	after, err := c.StreamEnd(ctx)
	if err != nil {
		return nil, err
	}
	if cmd.FromStart {
		after = 0
	}
	return c.FollowStream(c.Namespace.OutFilter(), after)
}

func (cmd *watchCommand) matches(data events.OutputData, app string) bool {
	_, itsApp, _ := events.AppOf(data)
	return (app == "" || app == itsApp) && (cmd.Subcluster == "" || cmd.Subcluster == subclusterOf(data))
}

func subclusterOf(data events.OutputData) string {
	switch d := data.(type) {
	case *events.AppPlaced:
		return d.Subcluster
	case *events.ContainersRequested:
		return d.Subcluster
	case *events.ContainersReleased:
		return d.Subcluster
	case *events.ContainersMatched:
		return d.Subcluster
	case *events.ContainersLost:
		return d.Subcluster
	case *events.SubclusterChanged:
		return d.Subcluster
	}
	return ""
}
