package cli

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/heddle-io/heddle/client"
	"github.com/heddle-io/heddle/internal/cli/describe"
	"github.com/heddle-io/heddle/internal/cli/session"
	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/textfile"
)

// markFlags is what the four commands that mark a subcluster share.
type markFlags struct {
	Argument   string `arg:"" optional:"" name:"subcluster" help:"The subcluster."`
	Subcluster string `hidden:""`
	Reason     string `placeholder:"TEXT" help:"Why, for the record."`
	operatorFlag
}

// expiryFlags lets a mark end by itself.
type expiryFlags struct {
	Until string `xor:"expiry" placeholder:"TIME" help:"Lift the mark at this time, in RFC 3339."`
	For   string `xor:"expiry" placeholder:"DURATION" help:"Lift the mark after this long, such as 30m or 2d."`
}

type blacklistCommand struct {
	markFlags
	expiryFlags
}

func (*blacklistCommand) Help() string {
	return `Nothing new goes to the subcluster, and where it gives feedback, its ungranted asks move elsewhere. What runs there stays.

Example:

  heddle blacklist east --reason "bad switch" --for 2h`
}

func (cmd *blacklistCommand) Run(s *session.Session) error {
	return cmd.mark(s, events.SubclusterBlacklisted, cmd.expiryFlags)
}

type drainCommand struct {
	markFlags
	expiryFlags
}

func (*drainCommand) Help() string {
	return `The subcluster takes no new applications, and becomes drained when its last one ends.

Example:

  heddle drain east --reason "kernel upgrade" --until 2040-03-01T06:00:00Z`
}

func (cmd *drainCommand) Run(s *session.Session) error {
	return cmd.mark(s, events.SubclusterDraining, cmd.expiryFlags)
}

type activateCommand struct{ markFlags }

func (*activateCommand) Help() string {
	return `Lifts any mark. A subcluster that is silent stays inactive until it is heard again.

Example:

  heddle activate east`
}

func (cmd *activateCommand) Run(s *session.Session) error {
	return cmd.mark(s, events.SubclusterActive, expiryFlags{})
}

type removeCommand struct {
	markFlags
	expiryFlags
}

func (*removeCommand) Help() string {
	return `The subcluster leaves the federation, whatever its heartbeats say, until it is activated. Its applications start again elsewhere, or are closed if it gives no feedback. Drain it first to let its applications finish.

Example:

  heddle remove east --reason decommissioned`
}

func (cmd *removeCommand) Run(s *session.Session) error {
	return cmd.mark(s, events.SubclusterRemoved, cmd.expiryFlags)
}

// end returns when the mark ends, or the zero time.
func (f expiryFlags) end(now time.Time) (time.Time, error) {
	flag, text := "--for", f.For
	if f.Until != "" {
		flag, text = "--until", f.Until
	} else if f.For == "" {
		return time.Time{}, nil
	}
	// Either flag takes either spelling, since neither can be mistaken for the other.
	end, err := time.Parse(time.RFC3339, text)
	if err != nil {
		duration, err := textfile.ParseDuration(text)
		if err != nil {
			return time.Time{}, fmt.Errorf("%s %q: write a time such as %s, or a duration such as 90m or 2d",
				flag, text, now.Add(time.Hour).Format(time.RFC3339))
		}
		end = now.Add(duration)
	}
	if !end.After(now) {
		return time.Time{}, fmt.Errorf("%s %q is not in the future", flag, text)
	}
	return end.UTC(), nil
}

func (f *markFlags) mark(s *session.Session, state events.SubclusterState, expiry expiryFlags) error {
	if (f.Argument == "") == (f.Subcluster == "") {
		return errors.New("name one subcluster; `heddle status` lists them")
	}
	mark := &events.SubclusterMarked{Subcluster: f.Argument + f.Subcluster, State: state, Reason: f.Reason}
	err := events.CheckIdentity("subcluster", mark.Subcluster)
	if err != nil {
		return err
	}
	if mark.Until, err = expiry.end(time.Now()); err != nil {
		return err
	}
	c, err := s.Connect()
	if err != nil {
		return err
	}
	operator, err := f.name(c)
	if err != nil {
		return err
	}
	message, err := client.Encode(c.Namespace, events.Envelope{Sender: operator}, mark)
	if err != nil {
		return err
	}

	ctx, cancel := s.WithTimeout()
	defer cancel()
	if _, err := decide(ctx, c, message); err != nil {
		return err
	}
	status, err := c.Status(ctx)
	if err != nil {
		return fmt.Errorf("the mark is made, but the state that resulted is not known: %w", err)
	}
	now := events.SubclusterStatus{Subcluster: mark.Subcluster, State: state}
	if i := slices.IndexFunc(status.Subclusters, func(sub events.SubclusterStatus) bool { return sub.Subcluster == mark.Subcluster }); i >= 0 {
		now = status.Subclusters[i]
	}
	if now.Nodes+now.NodesDown == 0 && state != events.SubclusterRemoved {
		s.Warnf("no node of %s is known; if the name is misspelt, `heddle status` lists the right ones", now.Subcluster)
	}
	if s.JSON {
		return s.PrintJSON(now)
	}
	printMark(s, &now)
	return nil
}

func printMark(s *session.Session, sub *events.SubclusterStatus) {
	s.Printf("%s is %s", session.Bold.Of(sub.Subcluster), describe.State(sub.State))
	if !sub.Until.IsZero() {
		s.Printf(" until %s", describe.Time(sub.Until))
	}
	if sub.State == events.SubclusterInactive {
		s.Printf(" until it sends heartbeats")
	}
	if sub.Apps > 0 {
		s.Printf(", with %s on it", describe.Count(sub.Apps, "application"))
	}
	s.Printf("\n")
}
