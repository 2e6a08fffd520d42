package auditcmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/heddle-io/heddle/internal/audit"
	"github.com/heddle-io/heddle/internal/cli/describe"
	"github.com/heddle-io/heddle/internal/cli/session"
	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/journal"
)

type explainCommand struct {
	App    string `arg:"" placeholder:"[TENANT/]APP" help:"The application, as APP or TENANT/APP."`
	Tenant string `help:"The tenant; APP is then taken whole, even if it has a slash."`
	All    bool   `help:"Read all of a very long story, not only its beginning and end."`
}

func (explainCommand) Help() string {
	return `Reads the record, so it needs no running worker and also knows applications that closed long ago.
Without a tenant it takes the default tenant's application, or else the only one of that name.

Example:

  heddle explain ml/train-42
  heddle explain train-42 --json`
}

func (c *explainCommand) Run(s *session.Session) error {
	var story *audit.Story
	err := withJournal(s, false, func(ctx context.Context, j *journal.Journal) (err error) {
		whole := audit.Query{Tenant: c.Tenant, App: c.App}
		if c.All {
			whole.MaxCommits = math.MaxInt
		}
		query := whole
		if tenant, app, found := strings.Cut(c.App, "/"); found && c.Tenant == "" && events.ValidIdentity(tenant) {
			query.Tenant, query.App = tenant, app
		}
		if story, err = audit.Explain(ctx, j, query); errors.Is(err, audit.ErrUnknownApp) && query != whole {
			story, err = audit.Explain(ctx, j, whole)
		}
		return err
	})
	switch {
	case errors.Is(err, audit.ErrUnknownApp):
		return session.Negative(err)
	case err != nil:
		return negativeIfBroken(err)
	case s.JSON:
		return s.PrintJSON(story)
	}
	return printStory(s, story)
}

func printStory(s *session.Session, story *audit.Story) error {
	standing := "never accepted"
	if story.State != "" {
		standing = fmt.Sprintf("%s (%s)", story.State, story.Reason)
	}
	if story.Subcluster != "" {
		standing += " on " + story.Subcluster
	}
	s.Printf("%s: %s\n", session.Bold.Of(story.Tenant+"/"+story.App), standing)
	if story.Partial {
		s.Printf("Its submission is older than the history that is kept.\n")
	}
	if story.OmittedCommits > 0 {
		s.Printf("%d commits in the middle of its story are left out; --all shows them.\n", story.OmittedCommits)
	}
	var input uint64
	for _, event := range story.Events {
		if event.LogSeq != input {
			input = event.LogSeq
			s.Printf("\n%s  %s\n", session.Dim.Of(fmt.Sprintf("%s  input %d", event.Time.Format(timeLayout), input)), describeOrigin(&event))
		}
		s.Printf("  %s  %s\n", session.Bold.Of(event.Type), describeEvent(&event))
		if event.Choice != nil {
			if err := printChoice(s, &event); err != nil {
				return err
			}
		}
	}
	return nil
}

func printChoice(s *session.Session, event *audit.Event) error {
	const indent = "    "
	choice := event.Choice
	s.Printf(indent+"config version %d, queue entry %q, route %s\n", *event.ConfigVersion, choice.Entry, choice.Route)
	if draw := choice.Draw; draw != nil && draw.Tickets > 0 {
		s.Printf(indent+"draw %.6f: ticket %d of 0 to %d, dealt to the candidates in name order\n", draw.Fraction, draw.Ticket, draw.Tickets-1)
	} else if draw != nil {
		s.Printf(indent+"draw %.6f\n", draw.Fraction)
	}
	if len(choice.Subclusters) == 0 {
		return nil
	}
	table := s.Table(indent+"SUBCLUSTER", "STATE", "STANDING", "WEIGHT", "FREE", "CAPACITY")
	for _, standing := range choice.Subclusters {
		verdict := session.Yellow.Of(standing.Excluded)
		if standing.Chosen {
			verdict = session.Green.Of("chosen")
		} else if standing.Excluded == "" && choice.Draw != nil && choice.Draw.Tickets > 0 {
			verdict = session.Plain.Of("candidate")
		}
		table.Row(indent+standing.Subcluster, describe.State(standing.State), verdict, standing.Weight, describeRoom(standing.Free), describeRoom(standing.Capacity))
	}
	if err := table.Flush(); err != nil {
		return err
	}
	for _, standing := range choice.Subclusters {
		if change := standing.Change; change != nil {
			by := ""
			if change.Operator != "" {
				by = " by " + change.Operator
			}
			s.Printf(indent+"%s: %s%s since %s: %s\n", standing.Subcluster, standing.State, by,
				change.Time.Format(timeLayout), cmp.Or(change.Message, string(change.Reason)))
		}
	}
	return nil
}
