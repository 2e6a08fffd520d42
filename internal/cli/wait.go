package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/heddle-io/heddle/api"
	"github.com/heddle-io/heddle/client"
	"github.com/heddle-io/heddle/internal/cli/describe"
	"github.com/heddle-io/heddle/internal/cli/session"
	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/textfile"
)

type waitCommand struct {
	appFlags
	setFlag
}

// setFlag names a set instead of an application.
type setFlag struct {
	Set string `placeholder:"NAME" help:"All members of this set, instead of one application."`
}

// checkTarget wants an application or a set, but not both.
func checkTarget(app, set string) error {
	if (app == "") == (set == "") {
		return errors.New("name the application, as APP or TENANT/APP, or else a set with --set")
	}
	return nil
}

func (*waitCommand) Help() string {
	return `Returns when the application has closed or been rejected, or when no member of the set is held or placed. Exits with 0 only if all succeeded. With --timeout it gives up after that long, and exits with 2. Neither that nor Ctrl-C stops the work.

Example:

  heddle wait etl-42
  heddle wait --set sweep --timeout 2h`
}

func (cmd *waitCommand) Run(s *session.Session) error {
	tenant, name, err := cmd.names()
	if err := cmp.Or(err, checkTarget(name, cmd.Set)); err != nil {
		return err
	}
	ctx, cancel := s.WithGivenTimeout()
	defer cancel()
	owner, err := syncedTenant(s, tenant)
	if err != nil {
		return err
	}
	if cmd.Set != "" {
		err = waitForSet(ctx, s, owner, cmd.Set)
	} else {
		err = waitForApp(ctx, s, owner, name)
	}
	if err != nil && !errors.Is(err, session.ErrNegative) && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return fmt.Errorf("gave up on %s/%s after %s; the work goes on", owner.Name, name+cmd.Set, textfile.FormatDuration(s.Timeout))
	}
	return err
}

func waitForApp(ctx context.Context, s *session.Session, owner client.Tenant, name string) error {
	app, err := owner.Follow(ctx, name, client.Follower{Changed: tellChanges(s)})
	if err != nil {
		return hintAtSet(s, owner, name, err)
	}
	return printOutcome(s, app)
}

// syncedTenant connects, and lets the router catch up with what an earlier command sent with --no-wait.
func syncedTenant(s *session.Session, name string) (client.Tenant, error) {
	c, err := s.Connect()
	if err != nil {
		return client.Tenant{}, err
	}
	ctx, cancel := s.WithTimeout()
	defer cancel()
	owner := c.Tenant(name)
	return owner, owner.Sync(ctx)
}

// hintAtSet grades an error, and if it is about an unknown application whose name is that of a set, says so.
func hintAtSet(s *session.Session, owner client.Tenant, name string, err error) error {
	if name != "" && (errors.Is(err, client.ErrUnknown) || refusedAs(err) == events.ReasonUnknownApp) {
		warnIfSet(s, owner, name, "give it with --set")
	}
	return graded(err)
}

func warnIfSet(s *session.Session, owner client.Tenant, name, advice string) {
	ctx, cancel := s.WithTimeout()
	defer cancel()
	if _, err := owner.Set(ctx, name); err == nil {
		s.Warnf("%q is a set: %s", name, advice)
	}
}

// tellChanges says on standard error why work waits, and where it went then. Work that is placed at once goes unremarked.
func tellChanges(s *session.Session) func(*events.AppStatus) {
	waited := false
	return func(app *events.AppStatus) {
		waited = waited || app.State == events.StateHeld
		if waited && !api.Ended(app.State) {
			s.Warnf("%v", describe.App(app))
		}
	}
}

// printOutcome prints an application that has ended. Anything but a success is a negative answer.
func printOutcome(s *session.Session, app *events.AppStatus) error {
	return printVerdict(s, app, describe.App(app), app.Outcome == events.OutcomeSucceeded)
}

func printVerdict(s *session.Session, value any, line describe.Line, positive bool) error {
	if !s.JSON {
		line.Print(s, "")
	} else if err := s.PrintJSON(value); err != nil {
		return err
	}
	if !positive {
		return session.ErrNegative
	}
	return nil
}

func waitForSet(ctx context.Context, s *session.Session, owner client.Tenant, name string) error {
	bar := s.Progress(name, 1)
	set, err := owner.WaitSet(ctx, name, func(set *events.SetStatus) {
		if live := set.Held + set.Placed; live > 0 {
			bar.Describe(describe.Members(set))
			bar.ChangeMax(api.Members(set))
			_ = bar.Set(api.Members(set) - live)
		}
	})
	_ = bar.Finish()
	if err != nil {
		return graded(err)
	}
	return printVerdict(s, set, describe.Set(set), set.Succeeded == api.Members(set))
}
