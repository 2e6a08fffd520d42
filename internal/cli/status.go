package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/heddle-io/heddle/internal/cli/describe"
	"github.com/heddle-io/heddle/internal/cli/session"
	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/resources"
)

type statusCommand struct {
	Tenant string `short:"t" placeholder:"NAME" help:"Show only this tenant's queues and sets, which is what that tenant sees."`
}

func (*statusCommand) Help() string {
	return `Free is what is left after reservations. Waiting counts held applications and asks. Borrowed is what an entry uses beyond its guarantee. Lag is how many logged inputs a worker has yet to get through. A tenant sees its own queues and sets, and the entries above those queues.

Example:

  heddle status
  heddle status --tenant ml
  heddle status --json`
}

func (cmd *statusCommand) Run(s *session.Session) error {
	c, err := s.Connect()
	if err != nil {
		return err
	}
	ctx, cancel := s.WithTimeout()
	defer cancel()
	var denial error
	if cmd.Tenant == "" {
		status, err := c.Status(ctx)
		if err == nil {
			return printFederation(s, status)
		}
		if !isDenied(err) {
			return err
		}
		denial = err
	}
	tenant := c.Tenant(cmd.Tenant)
	own, err := tenant.Queues(ctx)
	switch {
	case isDenied(err):
		return cmp.Or(denial, err)
	case err != nil:
		return err
	case s.JSON:
		return s.PrintJSON(own)
	}
	s.Printf("Tenant %s has work in %s.\n", session.Bold.Of(tenant.Name), describe.Count(len(own.Queues), "queue"))
	return errors.Join(printQueues(s, own.Queues, 0), printEntries(s, own.Entries), printSets(s, own.Sets))
}

func printFederation(s *session.Session, status *events.StatusReply) error {
	if s.JSON {
		return s.PrintJSON(status)
	}
	s.Printf("%s placed, %d held. Config version %d.\n", describe.Count(status.Placed, "application"), status.Held, status.ConfigVersion)
	// Workers share their storage, so the first one's words stand for all.
	if len(status.Workers) > 0 && status.Workers[0].Problem != "" {
		s.Printf("%s\n", session.Red.Of("Problem: "+status.Workers[0].Problem))
	}
	if len(status.Workers) > 0 && status.Workers[0].Warning != "" {
		s.Printf("%s\n", session.Yellow.Of("Warning: "+status.Workers[0].Warning))
	}
	if status.Restoring {
		s.Printf("%s\n", session.Yellow.Of("Restored from a backup: all work waits until every subcluster has said what it ran since, or is silent."))
	} else if status.StaleView {
		s.Printf("%s\n", session.Yellow.Of("The view is stale: new work waits until every subcluster has been heard again."))
	}
	return errors.Join(
		printSubclusters(s, status), printQueues(s, status.Queues, status.QueueCount-len(status.Queues)),
		printEntries(s, status.Entries), printSets(s, status.Sets), printWorkers(s, status), printBadHeartbeats(s, status),
	)
}

// printSubclusters gives each subcluster a row for each type of resource that it has.
func printSubclusters(s *session.Session, status *events.StatusReply) error {
	s.Printf("\n")
	if len(status.Subclusters) == 0 {
		s.Printf("No subcluster has sent a heartbeat. `heddle bridge local` makes this machine one.\n")
		return nil
	}
	table := s.Table("SUBCLUSTER", "STATE", "NODES", "APPS", "WAITING", "HEARD", "RESOURCE", "FREE", "RESERVED", "CAPACITY")
	for _, sub := range status.Subclusters {
		nodes := fmt.Sprint(sub.Nodes)
		if sub.NodesDown > 0 {
			nodes += fmt.Sprintf(" (%d down)", sub.NodesDown)
		}
		if sub.NodesStandby > 0 {
			nodes += fmt.Sprintf(" (%d standby)", sub.NodesStandby)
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
	if len(sub.BarredFor) > 0 {
		notes = append(notes, "after its refusals it gets no work of "+strings.Join(sub.BarredFor, ", "))
	}
	return notes
}

func amountOf(r resources.Resource, name string) string {
	amount, _ := r.Get(name)
	return describe.Amount(amount)
}

// printQueues lists queues, and says how many more there are.
func printQueues(s *session.Session, queues []events.QueueStatus, more int) error {
	if len(queues) == 0 {
		return nil
	}
	s.Printf("\n")
	table := s.Table("QUEUE", "ROUTE", "PLACED", "WAITING", "OLDEST", "USED", "WANTED", "QUOTA USED")
	for _, queue := range queues {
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
	if more > 0 {
		s.Printf("and %s with less waiting work\n", describe.Count(more, "more queue"))
	}
	return err
}

// printEntries gives each entry a row for each type of resource that its guarantee or its quota names.
func printEntries(s *session.Session, entries []events.EntryStatus) error {
	var table *session.Table
	for _, entry := range entries {
		name, shown := entry.Entry, map[string]bool{}
		for _, limit := range slices.Concat(entry.Guarantee, entry.Quota) {
			if shown[limit.Name] {
				continue
			}
			if table == nil {
				s.Printf("\n")
				table = s.Table("ENTRY", "RESOURCE", "GUARANTEE", "USED", "BORROWED", "QUOTA")
			}
			table.Row(name, limit.Name, namedAmount(entry.Guarantee, limit.Name), amountOf(entry.Used, limit.Name),
				namedAmount(entry.Borrowed, limit.Name), namedAmount(entry.Quota, limit.Name))
			name, shown[limit.Name] = " ", true
		}
	}
	if table == nil {
		return nil
	}
	return table.Flush()
}

// namedAmount is amountOf, but empty for a type that is not named.
func namedAmount(r resources.Resource, name string) string {
	if _, named := r.Get(name); !named {
		return ""
	}
	return amountOf(r, name)
}

func printSets(s *session.Session, sets []events.SetStatus) error {
	if len(sets) == 0 {
		return nil
	}
	s.Printf("\n")
	table := s.Table("SET", "MEMBERS")
	for i := range sets {
		table.Row(sets[i].Tenant+"/"+sets[i].Set, describe.Members(&sets[i]))
	}
	return table.Flush()
}

func printWorkers(s *session.Session, status *events.StatusReply) error {
	s.Printf("\n")
	table := s.Table("WORKER", "ROLE", "LAG", "LAST INPUT", "STARTED", "VERSION", "PROBLEM")
	for _, w := range status.Workers {
		table.Row(w.Worker, w.Role, w.Lag, w.LogSeq, describe.Ago(w.Started), w.Version, session.Red.Of(w.Problem))
	}
	err := table.Flush()
	if len(status.Workers) > 0 && status.Workers[0].Storage.MaxBytes > 0 {
		storage := status.Workers[0].Storage
		s.Printf("Storage: %s holds %s of %s.\n", storage.Name, humanize.IBytes(uint64(storage.Bytes)), humanize.IBytes(uint64(storage.MaxBytes)))
	}
	return err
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
