package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/heddle-io/heddle/api"
	"github.com/heddle-io/heddle/client"
	"github.com/heddle-io/heddle/internal/cli/session"
	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/resources"
	"github.com/heddle-io/heddle/internal/textfile"
)

// jobFlags describe a submission, for submit and run.
type jobFlags struct {
	inputFlags
	session.ResourceFlags
	Queue     string   `short:"q" placeholder:"NAME" help:"The queue, which picks the policy (default: default)."`
	Priority  *int32   `placeholder:"N" help:"Higher goes first among a queue's waiting work."`
	Count     *int32   `short:"n" placeholder:"N" help:"How many containers must start together (default: 1)."`
	Label     []string `placeholder:"NAME" help:"Use only nodes with this label. Several are tried in order, and * is any node."`
	Within    string   `enum:",rack" default:"" placeholder:"rack" help:"Keep all its containers in one rack."`
	Blacklist []string `placeholder:"SUBCLUSTER" help:"Subclusters that it must not go to."`
	Node      []string `aliases:"nodes" placeholder:"NAME" help:"Nodes that it prefers."`
	Rack      []string `aliases:"racks" placeholder:"NAME" help:"Racks that it prefers."`
	Strict    bool     `aliases:"no-relax" help:"Wait for the subcluster of --node or --rack instead of going elsewhere."`

	Image   string   `placeholder:"IMAGE" help:"The container image, where the cluster runs images."`
	Env     []string `short:"e" sep:"none" placeholder:"NAME[=VALUE]" help:"A variable for the job. Without a value it gets yours. May be repeated."`
	Workdir string   `placeholder:"DIR" help:"The folder in which the job starts, on its own machine."`
	Payload string   `placeholder:"JSON" help:"What the subcluster needs to launch it. A command, --image, --env and --workdir add to it."`

	MaxRuntime  string  `placeholder:"DURATION" help:"Stop an attempt after this long, such as 90m or 2d."`
	Retries     *int32  `placeholder:"N" help:"Try again up to this many times if it fails (default: 0)."`
	Set         string  `xor:"set" placeholder:"NAME" help:"A set to put it in, so that it is awaited, updated and cancelled with the others."`
	Array       *string `xor:"set" placeholder:"INDEXES" help:"Submit a copy for each index, such as 1-500, 1,4,9 or 0-90:10, as APP.1 and on. They form the set APP."`
	Rerun       bool    `xor:"rerun" help:"If this name has ended, start its next attempt."`
	RerunFailed bool    `xor:"rerun" help:"Rerun only what failed, timed out or was rejected: the application, or members of the set of that name."`
	RerunOf     *int32  `xor:"rerun" placeholder:"N" help:"Start the attempt that follows attempt N. Unlike --rerun, repeating this starts nothing."`
	DryRun      bool    `help:"Show what would be decided now, and change nothing."`

	command []string // what follows "--"
}

var defaultContainer = resources.Resource{{Name: resources.Memory, Value: 1024}, {Name: resources.VCores, Value: 1}}

// submission joins the file, the flags and the command. If none of them gives a name it has madeUp, if that is set.
func (f *jobFlags) submission(s *session.Session, madeUp string) (*events.AppSubmitted, error) {
	size, err := f.Over(nil)
	if err != nil {
		return nil, err
	}
	if size == nil {
		size = defaultContainer
	}
	defaults := map[string]any{"resource": size}
	if madeUp != "" {
		f.unnamed, defaults["app"] = true, madeUp
	}
	app, tenant, name, err := begin[events.AppSubmitted](s, &f.inputFlags, defaults)
	if err != nil {
		return nil, err
	}
	app.Tenant, app.App = tenant, cmp.Or(name, madeUp)
	if f.File == "" {
		app.Resource = size
	} else if app.Resource, err = f.Over(app.Resource); err != nil {
		return nil, err
	}
	app.Queue, app.Set = cmp.Or(f.Queue, app.Queue), cmp.Or(f.Set, app.Set)
	app.Priority, app.Retries, app.Rerun = *cmp.Or(f.Priority, &app.Priority), *cmp.Or(f.Retries, &app.Retries), cmp.Or(f.RerunOf, app.Rerun)
	if f.Count != nil && *f.Count < 1 {
		return nil, errors.New("--count must be at least 1")
	}
	app.Count = *cmp.Or(f.Count, &app.Count)
	if f.MaxRuntime != "" {
		limit, err := textfile.ParseDuration(f.MaxRuntime)
		if err != nil || limit <= 0 {
			return nil, fmt.Errorf("--max-runtime %q: write a duration above zero with its unit, such as 90m or 2d", f.MaxRuntime)
		}
		app.MaxRuntime = events.Duration(limit)
	}
	if err := f.placement(app); err != nil {
		return nil, err
	}
	app.Payload, err = f.payload(app.Payload)
	return app, err
}

// placement sets where the application may go.
func (f *jobFlags) placement(app *events.AppSubmitted) error {
	app.Within = cmp.Or(f.Within, app.Within)
	if strings.Join(f.Label, "") != "" {
		app.Label = f.Label
	}
	if f.Blacklist != nil {
		app.Blacklist = f.Blacklist
	}
	if f.Node != nil || f.Rack != nil {
		app.Requests, app.Locality = nil, &events.Locality{Nodes: f.Node, Racks: f.Rack}
	}
	if f.Strict {
		if app.Locality == nil {
			return errors.New("--strict needs a --node or a --rack to insist on")
		}
		app.Locality.Relax = new(false)
	}
	return nil
}

// payload returns --payload, or else the file's, with the command and its flags laid over it.
func (f *jobFlags) payload(raw api.RawJSON) (_ api.RawJSON, err error) {
	if f.Payload != "" {
		if raw, err = parsePayload(f.Payload); err != nil {
			return nil, err
		}
	}
	if f.command == nil && f.Image == "" && f.Env == nil && f.Workdir == "" {
		return raw, nil // It may be of any form that its subcluster takes.
	}
	var job api.Payload
	if raw != nil {
		job, err = api.ParsePayload(raw)
		if err != nil && !errors.Is(err, api.ErrNoCommand) {
			return nil, err
		}
	}
	if f.command != nil {
		job.Command = f.command
	}
	job.Image, job.Workdir = cmp.Or(f.Image, job.Image), cmp.Or(f.Workdir, job.Workdir)
	for _, variable := range f.Env {
		name, value, given := strings.Cut(variable, "=")
		if !given {
			value, given = os.LookupEnv(name)
		}
		if !given {
			return nil, fmt.Errorf("--env %s: no such variable is set here; write NAME=VALUE", name)
		}
		if job.Env == nil {
			job.Env = map[string]string{}
		}
		job.Env[name] = value
	}
	raw, err = job.Encode()
	if errors.Is(err, api.ErrNoCommand) {
		err = errNoCommand
	}
	return raw, err
}

var errNoCommand = errors.New("give the command to run after --, as in: -- python train.py")

// job is what submit or run is about to send: one application, or members of a set.
type job struct {
	client *client.Client
	owner  client.Tenant
	app    *events.AppSubmitted

	message events.Message // of app, when there are no members
	members []events.AppSubmitted
}

// errNothingToRerun ends a command that has said so, and is no failure.
const errNothingToRerun = session.ExitCode(session.ExitOK)

// plan makes the submission, connects, and looks up what a rerun follows.
func (f *jobFlags) plan(s *session.Session, madeUp string) (*job, error) {
	app, err := f.submission(s, madeUp)
	if err != nil {
		return nil, err
	}
	j := &job{app: app}
	if f.Array != nil {
		indexes, err := parseIndexes(*f.Array)
		if err != nil {
			return nil, fmt.Errorf("--array %q: %w", events.Clip(*f.Array, 80), err)
		}
		j.members = client.Array(*app, indexes)
		// The last has the longest name, so if it is well formed, all are.
		if _, err := client.Encode(events.DefaultNamespace, f.envelope, &j.members[len(indexes)-1]); err != nil {
			return nil, err
		}
	}
	if j.client, j.message, err = f.prepare(s, &app.Tenant, app); err != nil {
		return nil, err
	}
	j.owner = j.client.Tenant(app.Tenant)
	j.owner.Trace = f.envelope.Trace
	if !f.Rerun && !f.RerunFailed {
		return j, nil
	}

	ctx, cancel := s.WithTimeout()
	defer cancel()
	if j.members == nil {
		known, err := j.client.App(ctx, app.Tenant, app.App)
		if err != nil {
			return nil, err
		}
		if known != nil || !f.RerunFailed {
			return j, f.rerunOne(ctx, s, j, known)
		}
	}
	return j, f.rerunMembers(s, j)
}

func (f *jobFlags) rerunOne(ctx context.Context, s *session.Session, j *job, known *events.AppStatus) (err error) {
	switch {
	case known == nil:
		// With --rerun alone, a whole set would be too much to start on a guess, and so would a job of its name.
		_, err := j.owner.Set(ctx, j.app.App)
		if err == nil {
			return fmt.Errorf("%q is a set: give --array with the indexes to rerun, or --rerun-failed", j.app.App)
		}
		if errors.Is(err, client.ErrUnknown) {
			return nil
		}
		return err
	case !api.Ended(known.State):
		return session.Negative(fmt.Errorf("%s/%s is still %s; wait for it or cancel it before a rerun", known.Tenant, known.App, known.State))
	case f.RerunFailed && !failed(known):
		s.Warnf("%s/%s did not fail (%s), so nothing is rerun", known.Tenant, known.App, known.Outcome)
		return errNothingToRerun
	}
	j.app.Rerun, j.app.Set = &known.Attempt, cmp.Or(j.app.Set, known.Set)
	// A file's own id was spent on the first run.
	j.message, err = client.Encode(j.client.Namespace, events.Envelope{Trace: j.owner.Trace}, j.app)
	return err
}

// failed leaves out what was cancelled, which was somebody's wish, and an unknown outcome, which may be a success.
func failed(app *events.AppStatus) bool {
	return app.State == events.StateRejected || app.Outcome == events.OutcomeFailed || app.Outcome == events.OutcomeTimedOut
}

// rerunMembers has members that have ended follow their last attempts. With --rerun-failed it keeps only those
// that failed: of the array's indexes, or without any, of the whole set.
func (f *jobFlags) rerunMembers(s *session.Session, j *job) error {
	ctx, cancel := withPatience(s)
	defer cancel()
	set, chosen := j.app.App, map[string]*events.AppSubmitted{}
	for i := range j.members {
		chosen[j.members[i].App] = &j.members[i]
	}
	var again []events.AppSubmitted
	members := 0
	for known, err := range j.owner.Apps(ctx, events.AppsQuery{Set: set, All: true}) {
		if err != nil {
			return err
		}
		members++
		member := chosen[known.App]
		if member != nil && api.Ended(known.State) {
			member.Rerun = new(known.Attempt)
		}
		if !f.RerunFailed || !failed(&known) || member == nil && f.Array != nil {
			continue
		}
		if _, indexed := api.ArrayIndex(set, known.App); !indexed {
			return fmt.Errorf("%q is in set %q but is no copy in an array, so it may have another command; rerun it by its own name", known.App, set)
		}
		next := *j.app
		next.App, next.Set, next.Rerun = known.App, set, new(known.Attempt)
		again = append(again, next)
	}
	switch {
	case !f.RerunFailed:
		return nil
	case members == 0:
		return session.Negative(fmt.Errorf("tenant %s has no application or set %q to rerun", j.owner.Name, set))
	case again == nil:
		s.Warnf("no member of %s/%s has failed, so nothing is rerun", j.owner.Name, set)
		return errNothingToRerun
	}
	j.members = again
	return nil
}

// withPatience is the time limit for work on a whole set or file, which must not end half done.
func withPatience(s *session.Session) (context.Context, context.CancelFunc) {
	return context.WithTimeout(s.Context(), max(s.Timeout, batchPatience))
}
