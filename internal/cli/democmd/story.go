package democmd

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/heddle-io/heddle/client"
	"github.com/heddle-io/heddle/internal/audit"
	"github.com/heddle-io/heddle/internal/cli/auditcmd"
	"github.com/heddle-io/heddle/internal/cli/describe"
	"github.com/heddle-io/heddle/internal/cli/session"
	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/journal"
)

// story sends inputs and prints what the worker makes of them. It waits for events, never for a time.
type story struct {
	session     *session.Session
	client      *client.Client
	subclusters []*subcluster
	east        *subcluster

	feed    *client.StreamFeed
	unshown []client.Event
	active  map[string]bool   // by subcluster
	homes   map[string]string // by application, while it is placed
}

func newStory(ctx context.Context, s *session.Session, c *client.Client) (*story, error) {
	end, err := c.StreamEnd(ctx)
	if err != nil {
		return nil, err
	}
	feed, err := c.FollowStream(c.Namespace.OutFilter(), end)
	if err != nil {
		return nil, err
	}
	east := newSubcluster("east", 6, size(64, 16, 0))
	return &story{
		session: s, client: c, east: east, feed: feed, active: map[string]bool{}, homes: map[string]string{},
		subclusters: []*subcluster{east, newSubcluster("west", 4, size(128, 32, 0)), newSubcluster("north", 2, size(256, 48, 8))},
	}, nil
}

func (st *story) tell(ctx context.Context) error {
	for _, chapter := range []func(context.Context) error{st.join, st.route, st.wait, st.split, st.lose, st.audit} {
		if err := chapter(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (st *story) join(ctx context.Context) error {
	st.say("1. Three subclusters send heartbeats.")
	for _, sub := range st.subclusters {
		if !st.session.JSON {
			st.session.Printf("   %-5s  %d nodes, each with %s\n", sub.name, len(sub.nodes), describe.Resource(sub.nodeSize))
		}
	}
	return st.showUntil(ctx, func(events.OutputData) bool { return len(st.active) == len(st.subclusters) })
}

func (st *story) route(ctx context.Context) error {
	st.say("2. Applications go to their data, or else by weight. One that no node could hold is told so.")
	return st.submit(ctx,
		job("web", "search-index", "root.web", size(8, 2, 0), time.Minute, "west-n2"),
		job("web", "checkout", "root.web", size(16, 4, 0), time.Minute, "east-n1"),
		job("web", "thumbnails", "root.web", size(4, 1, 0), time.Minute),
		job("data", "nightly-etl", "root.batch", size(8, 2, 0), time.Minute),
		job("data", "in-memory-join", "root.batch", size(512, 8, 0), time.Minute))
}

func (st *story) wait(ctx context.Context) error {
	st.say("3. What does not fit waits here, and is placed by the event that makes room.")
	first, second := job("ml", "pretrain", "root.ml.llm", size(128, 16, 6), time.Second), job("ml", "finetune", "root.ml.llm", size(64, 8, 4), time.Minute)
	first.Count = 2
	replaced := func(events.OutputData) bool { return st.homes[first.App] == "" && st.homes[second.App] != "" }
	if err := st.submit(ctx, first, second); err != nil || replaced(nil) {
		return err
	}
	return st.showUntil(ctx, replaced)
}

func (st *story) split(ctx context.Context) error {
	const containers = 12
	st.say("4. nightly-etl asks for %d more containers, which are split among the subclusters.", containers)
	ask := events.Ask{ID: 1, Count: containers, Resource: size(8, 2, 0)}
	if err := publish(ctx, st.client, &events.ContainersAsked{Tenant: "data", App: "nightly-etl", Asks: []events.Ask{ask}}); err != nil {
		return err
	}
	matched := 0
	return st.showUntil(ctx, func(data events.OutputData) bool {
		if grant, ok := data.(*events.ContainersMatched); ok && grant.ID == ask.ID {
			matched += len(grant.Containers)
		}
		return matched >= containers
	})
}

func (st *story) lose(ctx context.Context) error {
	st.say("5. east falls silent. After the timeout (2s here), its applications get a new attempt elsewhere.")
	st.east.silent.Store(true)
	err := st.showUntil(ctx, func(events.OutputData) bool {
		for _, home := range st.homes {
			if home == st.east.name {
				return false
			}
		}
		return !st.active[st.east.name]
	})
	if err == nil {
		err = st.submit(ctx, job("web", "reports", "root.web", size(4, 1, 0), time.Minute, "east-n3"))
	}
	if err != nil {
		return err
	}
	st.say("6. east comes back.")
	st.east.silent.Store(false)
	return st.showUntil(ctx, func(events.OutputData) bool { return st.active[st.east.name] })
}

func (st *story) audit(ctx context.Context) error {
	st.say("7. An audit decides everything again from the log, and compares.")
	j := journal.New(st.client.JetStream, st.client.Namespace)
	history, err := audit.FromJournal(ctx, j, audit.Range{})
	if err != nil {
		return err
	}
	defer history.Close()
	report, err := audit.Run(ctx, history, "")
	if err != nil {
		return err
	}
	if !st.session.JSON {
		auditcmd.PrintReport(st.session, report)
	} else if err := st.session.PrintJSONLine(map[string]any{"audit": report}); err != nil {
		return err
	}
	if !report.OK {
		return session.ErrNegative
	}
	return nil
}

// submit sends applications together, and shows events until each has had a decision.
func (st *story) submit(ctx context.Context, apps ...*events.AppSubmitted) error {
	inputs := make([]events.InputData, len(apps))
	for i, app := range apps {
		inputs[i] = app
	}
	if err := publish(ctx, st.client, inputs...); err != nil {
		return err
	}
	return st.showUntil(ctx, func(data events.OutputData) bool {
		_, name, _ := events.AppOf(data)
		apps = slices.DeleteFunc(apps, func(app *events.AppSubmitted) bool { return app.App == name })
		return len(apps) == 0
	})
}

// showUntil prints events until done is true of one, and then the rest that its input caused.
func (st *story) showUntil(ctx context.Context, done func(events.OutputData) bool) error {
	var last uint64 // the input that made done true
	for {
		for ; len(st.unshown) > 0 && (last == 0 || st.unshown[0].LogSeq == last); st.unshown = st.unshown[1:] {
			event := st.unshown[0]
			if err := st.show(event); err != nil {
				return err
			}
			if last == 0 && done(event.Data) {
				last = event.LogSeq
			}
		}
		if last != 0 {
			return nil
		}
		var err error
		if st.unshown, err = st.feed.Next(ctx); err != nil {
			return fmt.Errorf("wait for the next decision: %w", err)
		}
	}
}

// show notes an event and prints it. In text it leaves out the routine traffic with subclusters.
func (st *story) show(event client.Event) error {
	routine := false
	switch d := event.Data.(type) {
	case *events.SubclusterChanged:
		st.active[d.Subcluster] = d.State == events.SubclusterActive
	case *events.AppPlaced:
		st.homes[d.App] = d.Subcluster
	case *events.AppHeld:
		delete(st.homes, d.App)
	case *events.AppClosed:
		delete(st.homes, d.App)
	case *events.ContainersRequested:
		routine = !slices.ContainsFunc(d.Asks, func(ask events.RequestedAsk) bool { return ask.ID != 0 })
	case *events.ContainersReleased:
		routine = d.Reason == events.ReasonOldAttempt // the answer to a late report; the order to stop was shown
	case *events.ContainersMatched, *events.ConfigChanged:
		routine = true
	}
	if st.session.JSON {
		return st.session.PrintJSONLine(event)
	}
	if !routine {
		st.session.Printf("   ")
		describe.Output(event.Data).Print(st.session, "")
	}
	return nil
}

func (st *story) say(format string, args ...any) {
	if !st.session.JSON {
		st.session.Printf("\n%s\n", session.Bold.Of(fmt.Sprintf(format, args...)))
	}
}
