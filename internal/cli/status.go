package cli

import (
	"fmt"
	"strings"

	"github.com/heddle-io/heddle/internal/cli/describe"
	"github.com/heddle-io/heddle/internal/cli/session"
	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/resources"
)

type statusCommand struct{}

func (*statusCommand) Help() string {
	return `Free is what is left after reservations. Waiting counts held applications and asks. Lag is how many logged inputs a worker has yet to get through.

Example:

  heddle status
  heddle status --json`
}

func (*statusCommand) Run(s *session.Session) error {
	c, err := s.Connect()
	if err != nil {
		return err
	}
	ctx, cancel := s.WithTimeout()
	defer cancel()
	status, err := c.Status(ctx)
	if err != nil {
		return err
	}
	if s.JSON {
		return s.PrintJSON(status)
	}

	s.Printf("%s placed, %d held. Config version %d.\n", describe.Count(status.Placed, "application"), status.Held, status.ConfigVersion)
	if status.StaleView {
		s.Printf("%s\n", session.Yellow.Of("The view is stale: new work waits until every subcluster has been heard again."))
	}
	for _, section := range []func(*session.Session, *events.StatusReply) error{printSubclusters, printQueues, printWorkers, printBadHeartbeats} {
		if err := section(s, status); err != nil {
			return err
		}
	}
	return nil
}

// printSubclusters gives each subcluster a row for each type of resource that it has.
func printSubclusters(s *session.Session, status *events.StatusReply) error {
	s.Printf("\n")
	if len(status.Subclusters) == 0 {
		s.Printf("No subcluster has sent a heartbeat. `heddle agent` makes this machine one.\n")
		return nil
	}
	table := s.Table("SUBCLUSTER", "STATE", "NODES", "APPS", "WAITING", "HEARD", "RESOURCE", "FREE", "RESERVED", "CAPACITY")
	for _, sub := range status.Subclusters {
		nodes := fmt.Sprint(sub.Nodes)
		if sub.NodesDown > 0 {
			nodes += fmt.Sprintf(" (%d down)", sub.NodesDown)
		}
		lead := []any{sub.Subcluster, describe.State(sub.State), nodes, sub.Apps, sub.Waiting, describe.Ago(sub.LastHeartbeat)}
		if len(sub.Capacity) == 0 {
			table.Row(append(lead, "", "", "", "")...)
		}
		for _, capacity := range sub.Capacity {
			table.Row(append(lead, capacity.Name, amountOf(sub.Free, capacity.Name), amountOf(sub.Reserved, capacity.Name), describe.Amount(capacity))...)
			lead = []any{" ", " ", " ", " ", " ", " "}
		}
	}
	if err := table.Flush(); err != nil {
		return err
	}
	for _, sub := range status.Subclusters {
		if notes := subclusterNotes(&sub); notes != nil {
			s.Printf("%s: %s\n", sub.Subcluster, strings.Join(notes, "; "))
		}
	}
	return nil
}

func subclusterNotes(sub *events.SubclusterStatus) (notes []string) {
	if sub.MarkedBy != "" {
		notes = append(notes, "marked by "+sub.MarkedBy)
	}
	if sub.MarkReason != "" {
		notes = append(notes, sub.MarkReason)
	}
	if !sub.Until.IsZero() {
		notes = append(notes, "until "+describe.Time(sub.Until))
	}
	if sub.Silent && sub.State != events.SubclusterInactive {
		notes = append(notes, "silent")
	}
	if len(sub.KeptFor) > 0 {
		notes = append(notes, "room is kept for "+strings.Join(sub.KeptFor, ", "))
	}
	return notes
}

func amountOf(r resources.Resource, name string) string {
	amount, _ := r.Get(name)
	return describe.Amount(amount)
}

func printQueues(s *session.Session, status *events.StatusReply) error {
	if len(status.Queues) == 0 {
		return nil
	}
	s.Printf("\n")
	table := s.Table("QUEUE", "ROUTE", "PLACED", "WAITING", "OLDEST", "USED", "WANTED", "QUOTA USED")
	for _, queue := range status.Queues {
		var oldest string
		if queue.Waiting > 0 {
			oldest = describe.Seconds(queue.OldestWaitSeconds)
		}
		var quota []string
		for _, limit := range queue.Quota {
			quota = append(quota, fmt.Sprintf("%s of %s %s", amountOf(queue.QuotaUsed, limit.Name), describe.Amount(limit), limit.Name))
		}
		table.Row(queue.Queue, queue.Route, queue.Placed, queue.Waiting, oldest,
			describe.Resource(queue.Used), describe.Resource(queue.Wanted), strings.Join(quota, ", "))
	}
	err := table.Flush()
	if more := status.QueueCount - len(status.Queues); more > 0 {
		s.Printf("and %s with less waiting work\n", describe.Count(more, "more queue"))
	}
	return err
}

func printWorkers(s *session.Session, status *events.StatusReply) error {
	s.Printf("\n")
	table := s.Table("WORKER", "ROLE", "LAG", "LAST INPUT", "STARTED", "VERSION", "PROBLEM")
	for _, w := range status.Workers {
		table.Row(w.Worker, w.Role, w.Lag, w.LogSeq, describe.Ago(w.Started), w.Version, session.Red.Of(w.Problem))
	}
	return table.Flush()
}

func printBadHeartbeats(s *session.Session, status *events.StatusReply) error {
	bad := status.BadHeartbeats
	if bad.Count == 0 {
		return nil
	}
	s.Printf("\n%s since the leading worker started:\n", session.Yellow.Of(describe.Count(bad.Count, "bad heartbeat")))
	table := s.Table("SUBJECT", "COUNT", "LAST", "CAUSE")
	for _, beat := range bad.Recent {
		table.Row(beat.Subject, beat.Count, describe.Ago(beat.Time), beat.Message)
	}
	return table.Flush()
}
