package cli

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/heddle-io/heddle/client"
	"github.com/heddle-io/heddle/internal/cli/describe"
	"github.com/heddle-io/heddle/internal/cli/session"
	"github.com/heddle-io/heddle/internal/events"
)

// appFilter is appFlags for the commands that show applications, where a missing name matches all.
type appFilter struct {
	Argument string `arg:"" optional:"" name:"app" help:"Only this application, as APP or TENANT/APP."`
	App      string `placeholder:"NAME" help:"Only this application, taken literally even if it has a slash."`
	Tenant   string `short:"t" env:"HEDDLE_TENANT" placeholder:"NAME" help:"Only this tenant's (default: all that you may see)."`
}

func (f *appFilter) names() (tenant, app string, err error) { return (*appFlags)(f).names() }

func isDenied(err error) bool {
	_, denied := errors.AsType[*client.DeniedError](err)
	return denied
}

type appsCommand struct {
	appFilter
	Name       string `placeholder:"PATTERN" help:"Only those whose name matches, where * is any text and ? any character. An argument with either is taken as this."`
	Set        string `placeholder:"NAME" help:"Only the members of this set."`
	Queue      string `short:"q" placeholder:"NAME" help:"Only those of this queue."`
	Subcluster string `placeholder:"NAME" help:"Only those placed on this subcluster."`
	All        bool   `short:"a" help:"Also those that have closed or were rejected."`
	State      string `enum:",held,placed,closed,rejected" default:"" placeholder:"STATE" help:"Only those that are held, placed, closed or rejected."`
	Outcome    string `enum:",succeeded,failed,timed_out,cancelled,unknown" default:"" placeholder:"OUTCOME" help:"Only those that closed as succeeded, failed, timed_out, cancelled or unknown."`
	Limit      uint   `short:"n" placeholder:"N" help:"Stop after this many (default: all)."`
}

func (*appsCommand) Help() string {
	return `Lists held and placed applications, oldest first. --all, --state, --outcome or a whole name also find those that have ended, while the router remembers them. A held one shows the cause that holds now, its place in its tenant's line in that queue and, where known, its expected start. Naming an unknown application or set exits with 1.

Example:

  heddle apps --state held
  heddle apps --set sweep --outcome failed
  heddle apps 'train-*' --all
  heddle apps --tenant ml --subcluster east --json
  heddle apps ml/train-7`
}

func (cmd *appsCommand) query() (events.AppsQuery, error) {
	tenant, app, err := cmd.names()
	query := events.AppsQuery{
		Tenant: tenant, App: app, Name: cmd.Name, Set: cmd.Set, Queue: cmd.Queue, Subcluster: cmd.Subcluster,
		All: cmd.All || cmd.Outcome != "", State: events.AppState(cmd.State), Outcome: events.Outcome(cmd.Outcome),
	}
	if cmd.App == "" && cmd.Name == "" && strings.ContainsAny(app, "*?") {
		query.App, query.Name = "", app
	}
	return query, err
}

func (cmd *appsCommand) Run(s *session.Session) error {
	query, err := cmd.query()
	if err != nil {
		return err
	}
	c, err := s.Connect()
	if err != nil {
		return err
	}
	found, err := cmd.list(s, c, query)
	// A tenant may see only its own. One that has ended, and a set's counts, are found only under their tenant.
	if query.Tenant == "" && (isDenied(err) || err == nil && query.App+query.Set != "" && len(found.Apps) == 0) {
		query.Tenant = c.Tenant("").Name
		found, err = cmd.list(s, c, query)
	}
	if err == nil && query.Set != "" && found.Set == nil && len(found.Apps) > 0 {
		found.Set, err = countSet(s, c, query.Set, found.Apps)
	}
	var missing error
	switch {
	case err != nil:
		return err
	case len(found.Apps) > 0:
	case query.App != "":
		warnIfSet(s, c.Tenant(query.Tenant), query.App, "give it with --set")
		missing = session.Negative(fmt.Errorf("no application %q matches; `heddle explain` also finds another tenant's that has ended, and those of long ago", query.App))
	case query.Set != "" && found.Set == nil:
		missing = session.Negative(fmt.Errorf("tenant %s has no set %q; for another tenant's, give --tenant", query.Tenant, query.Set))
	}
	switch {
	case s.JSON:
		err = s.PrintJSON(found)
	case len(found.Apps) > 0:
		err = printApps(s, found.Apps)
	case missing != nil:
	case query.All || query.State != "":
		s.Printf("No applications.\n")
	default:
		s.Printf("No applications.\n")
		s.Warnf("--all also lists those that have ended")
	}
	if found.Set != nil && !s.JSON {
		s.Printf("\n")
		describe.Set(found.Set).Print(s, "")
	}
	return cmp.Or(err, missing)
}

// countSet counts the set that some applications belong to, unless they are of several tenants' sets of that name.
func countSet(s *session.Session, c *client.Client, set string, members []events.AppStatus) (*events.SetStatus, error) {
	tenant := members[0].Tenant
	if slices.ContainsFunc(members, func(a events.AppStatus) bool { return a.Tenant != tenant }) {
		return nil, nil
	}
	ctx, cancel := s.WithTimeout()
	defer cancel()
	return c.Tenant(tenant).Set(ctx, set)
}

// list joins the pages of a query.
func (cmd *appsCommand) list(s *session.Session, c *client.Client, query events.AppsQuery) (found events.AppsPage, err error) {
	for {
		if cmd.Limit > 0 {
			query.Limit = int(cmd.Limit) - len(found.Apps)
		}
		ctx, cancel := s.WithTimeout()
		page, err := c.Apps(ctx, query)
		cancel()
		if err != nil {
			return found, err
		}
		found.Apps, found.Set, query.After = append(found.Apps, page.Apps...), page.Set, page.Next
		if page.Next == 0 || cmd.Limit > 0 && len(found.Apps) >= int(cmd.Limit) {
			return found, nil
		}
	}
}

// appColumns are the columns of the table of applications. An optional one shows only if some row fills it.
var appColumns = []struct {
	header   string
	optional bool
	cell     func(*events.AppStatus) any
}{
	{"TENANT", false, func(a *events.AppStatus) any { return a.Tenant }},
	{"APP", false, func(a *events.AppStatus) any { return a.App }},
	{"QUEUE", false, func(a *events.AppStatus) any { return a.Queue }},
	{"STATE", false, func(a *events.AppStatus) any { return describe.AppState(a.State) }},
	{"REASON", false, func(a *events.AppStatus) any { return a.Reason }},
	{"SUBCLUSTER", false, func(a *events.AppStatus) any { return a.Subcluster }},
	{"ATTEMPT", false, func(a *events.AppStatus) any { return when(a.Attempt > 0, a.Attempt) }},
	{"RUNNING", false, func(a *events.AppStatus) any { return when(a.Wanted > 0, fmt.Sprintf("%d/%d", a.Running, a.Wanted)) }},
	{"WAITED", false, func(a *events.AppStatus) any {
		return when(a.State == events.StateHeld, describe.Seconds(a.WaitSeconds))
	}},
	{"CONTAINER", false, func(a *events.AppStatus) any { return describe.Resource(a.Resource) }},
	{"OUTCOME", true, func(a *events.AppStatus) any { return when(a.Outcome != "", describe.Outcome(a.Outcome)) }},
	{"EXIT", true, func(a *events.AppStatus) any { return when(a.ExitCode != nil, *cmp.Or(a.ExitCode, new(int32))) }},
	{"PAUSED", true, func(a *events.AppStatus) any { return when(a.Paused, "yes") }},
	{"HELD ASKS", true, func(a *events.AppStatus) any { return when(a.HeldAsks > 0, a.HeldAsks) }},
	{"PLACE", true, func(a *events.AppStatus) any { return when(a.Place > 0, a.Place) }},
	{"EXPECTED START", true, func(a *events.AppStatus) any { return describe.In(a.ExpectedStart) }},
	{"MESSAGE", true, func(a *events.AppStatus) any { return a.Message }},
}

// when is a cell that is empty unless it applies.
func when(applies bool, cell any) any {
	if !applies {
		return ""
	}
	return cell
}

func printApps(s *session.Session, apps []events.AppStatus) error {
	var headers []string
	var cells []func(*events.AppStatus) any
	for _, column := range appColumns {
		if !column.optional || slices.ContainsFunc(apps, func(a events.AppStatus) bool { return column.cell(&a) != "" }) {
			headers, cells = append(headers, column.header), append(cells, column.cell)
		}
	}
	table, row := s.Table(headers...), make([]any, len(cells))
	for i := range apps {
		for j, cell := range cells {
			row[j] = cell(&apps[i])
		}
		table.Row(row...)
	}
	return table.Flush()
}
