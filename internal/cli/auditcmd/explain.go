package auditcmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/heddle-io/heddle/client"
	"github.com/heddle-io/heddle/internal/audit"
	"github.com/heddle-io/heddle/internal/cli/describe"
	"github.com/heddle-io/heddle/internal/cli/session"
	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/journal"
)

// workerPatience is how long a story waits for a worker's word on how the application stands now.
const workerPatience = 2 * time.Second

type explainCommand struct {
	App    string      `arg:"" placeholder:"[TENANT/]APP" help:"The application, as APP or TENANT/APP."`
	Tenant string      `short:"t" help:"The tenant; APP is then taken whole, even if it has a slash."`
	All    bool        `help:"Read all of a very long story, not only its beginning and end."`
	Source archiveFlag `embed:""`
}

func (explainCommand) Help() string {
	return `Reads the record, so it needs no running worker and also knows applications that closed long ago.
Without a tenant it takes HEDDLE_TENANT's application, else the default tenant's, or else the only one of that name.
A tenant may not read the record, so with its login the leading worker tells the story.

Example:

  heddle explain ml/train-42
  heddle explain train-42 --json
  heddle explain ml/train-42 --archive may.heddle`
}

func (c *explainCommand) Run(s *session.Session) error {
	story, err := c.find(s)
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

// readings lists what the argument may mean, the likelier first.
func (c *explainCommand) readings() []audit.Query {
	whole := audit.Query{Tenant: c.Tenant, App: c.App}
	if c.All {
		whole.MaxCommits = math.MaxInt
	}
	tenant, app, found := strings.Cut(c.App, "/")
	if !found || !events.ValidIdentity(tenant) {
		tenant, app = os.Getenv("HEDDLE_TENANT"), c.App
	}
	if c.Tenant != "" || !events.ValidIdentity(tenant) {
		return []audit.Query{whole}
	}
	return []audit.Query{{Tenant: tenant, App: app, MaxCommits: whole.MaxCommits}, whole}
}

func (c *explainCommand) find(s *session.Session) (story *audit.Story, err error) {
	if c.Source.Archive != "" {
		err = withHistory(s, rangeFlags{}, c.Source.Archive, "reading", func(ctx context.Context, h *audit.History) (err error) {
			story, err = audit.ExplainHistory(ctx, h, c.readings()...)
			return err
		})
		return story, err
	}
	conn, err := s.Connect()
	if err != nil {
		return nil, err
	}
	err = withJournal(s, false, func(ctx context.Context, j *journal.Journal) (err error) {
		for _, query := range c.readings() {
			story, err = audit.Explain(ctx, j, query)
			if !errors.Is(err, audit.ErrUnknownApp) {
				break
			}
		}
		return err
	})
	if err != nil && conn.Denial() != nil {
		story, err = c.askWorker(s, conn)
	}
	if err == nil && story.Live() && story.Now == nil {
		ctx, cancel := context.WithTimeout(s.Context(), min(workerPatience, s.Timeout))
		defer cancel()
		story.Now, _ = conn.App(ctx, story.Tenant, story.App) // the story stands without it
	}
	return story, err
}

// askWorker gets a tenant its own story.
func (c *explainCommand) askWorker(s *session.Session, conn *client.Client) (*audit.Story, error) {
	ctx, cancel := s.WithTimeout()
	defer cancel()
	query := c.readings()[0]
	text, err := conn.Tenant(query.Tenant).Explain(ctx, query.App)
	if refusal, ok := errors.AsType[*events.QueryError](err); ok && refusal.Reason == events.ReasonNotFound {
		return nil, fmt.Errorf("%s: %w", c.App, audit.ErrUnknownApp)
	}
	if err != nil {
		return nil, err
	}
	story := new(audit.Story)
	return story, json.Unmarshal(text, story)
}

func printStory(s *session.Session, story *audit.Story) error {
	s.Printf("%s: %s\n", session.Bold.Of(story.Tenant+"/"+story.App), describeStanding(story))
	switch now := story.Now; {
	case now == nil:
	case now.State == events.StateHeld:
		s.Printf("Now held %s\n", describe.App(now).Detail)
	case now.HeldAsks > 0:
		s.Printf("Now with %s held: %s\n", describe.Count(now.HeldAsks, "ask"), cmp.Or(now.Message, string(now.Reason)))
	}
	if story.Partial {
		s.Printf("Its submission is older than the history that is kept.\n")
	}
	switch {
	case story.OmittedCommits > 0:
		s.Printf("%d commits in the middle of its story are left out; --all shows them.\n", story.OmittedCommits)
	case story.Shortened:
		s.Printf("The middle of its story is left out; an auditor can read all of it.\n")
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
	if len(choice.PassedOver) > 0 {
		s.Printf(indent + "too many subclusters were passed over for the decision to say which\n")
	}
	if len(choice.Subclusters) == 0 {
		return nil
	}
	table := s.Table(indent+"SUBCLUSTER", "STATE", "STANDING", "WEIGHT", "FREE", "CAPACITY")
	for _, standing := range choice.Subclusters {
		verdict := session.Yellow.Of(standing.Excluded)
		if standing.Chosen {
			verdict = session.Green.Of("chosen")
		} else if standing.Candidate {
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
