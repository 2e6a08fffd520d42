package cli

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/heddle-io/heddle/client"
	"github.com/heddle-io/heddle/internal/cli/describe"
	"github.com/heddle-io/heddle/internal/cli/session"
	"github.com/heddle-io/heddle/internal/events"
)

// The codes of a job that has none of its own, as timeout(1) and the shells have them.
const (
	exitTimedOut    = session.ExitCode(124)
	exitInterrupted = session.ExitCode(130)
)

type runCommand struct {
	jobFlags
}

func (*runCommand) Help() string {
	return `Submits the command after --, prints its output as it comes, and exits with its exit code. A job that timed out exits with 124, one that was cancelled with 130, and one that was rejected or has no code with 1. Ctrl-C cancels the job. The name is made up unless you give one. With --array it shows progress instead of output.

Example:

  heddle run -- echo hello
  heddle run --gpus 1 --max-runtime 10m --image trainer:7 -- nvidia-smi
  heddle run --app nightly --rerun -- ./nightly.sh`
}

func (cmd *runCommand) Run(s *session.Session) error {
	if cmd.File == "" && cmd.Payload == "" && cmd.command == nil && !slices.Contains(eventFileEndings, filepath.Ext(cmd.Argument)) {
		return errNoCommand
	}
	var madeUp string
	if !cmd.Rerun && !cmd.RerunFailed && cmd.RerunOf == nil {
		madeUp = "run-" + strings.ToLower(rand.Text()[:12])
	}
	j, err := cmd.plan(s, madeUp)
	switch {
	case err != nil:
		return err
	case cmd.DryRun:
		return dryRun(s, j)
	case j.members != nil:
		err = runMembers(s, j)
	default:
		err = runOne(s, j, j.app.App == madeUp)
	}
	if s.Context().Err() != nil && errors.Is(err, context.Canceled) {
		return cancelJob(s, j)
	}
	return err
}

func runMembers(s *session.Session, j *job) error {
	report, err := submitMembers(s, j)
	if err != nil {
		return err
	}
	if err := waitForSet(s.Context(), s, j.owner, j.members[0].Set); err != nil || !report.unwell {
		return err
	}
	return session.ErrNegative
}

func runOne(s *session.Session, j *job, unnamed bool) error {
	ctx, cancel := s.WithTimeout()
	defer cancel()
	result, err := j.client.Send(ctx, j.message)
	if err != nil && result != nil && unnamed && s.Context().Err() == nil {
		return abandon(s, j, err)
	}
	if err != nil {
		return err
	}
	follower := client.Follower{Changed: tellChanges(s), Output: printOutput(s), Missed: func(err error) { s.Warnf("output is missing: %v", err) }}
	switch refusal := result.Refusal(); {
	case refusedAs(refusal) == events.ReasonAlreadyClosed:
		warnAlreadyClosed(s, j)
		follower.Output = nil
	case refusal != nil:
		return hintAtRerun(graded(refusal))
	case lastDecision(result.Events, j.app) == nil:
		if known, err := j.owner.App(ctx, j.app.App); err == nil && known.SubmitSeq != result.LogSeq {
			s.Warnf("%s/%s was submitted before; following it", j.owner.Name, j.app.App)
		}
	default:
		follower.Attempt = *cmp.Or(j.app.Rerun, new(int32)) + 1
	}
	app, err := j.owner.Follow(s.Context(), j.app.App, follower)
	if err != nil {
		return err
	}
	if s.JSON {
		err = s.PrintJSONLine(app)
	} else if app.Outcome != events.OutcomeSucceeded {
		s.Warnf("%v", describe.App(app))
	}
	return cmp.Or(err, error(exitCodeOf(app)))
}

// abandon cancels a job that is logged but has had no answer. Its name is made up, so a second try would be a second job.
func abandon(s *session.Session, j *job, cause error) error {
	ctx, cancel := s.WithTimeout()
	defer cancel()
	message, err := client.Encode(j.client.Namespace, events.Envelope{}, &events.AppCancelled{Tenant: j.owner.Name, App: j.app.App})
	if err == nil {
		_, err = j.client.Publish(ctx, message)
	}
	if err != nil {
		return fmt.Errorf("%w; %s/%s may still run", cause, j.owner.Name, j.app.App)
	}
	return fmt.Errorf("%w; the cancellation of %s/%s is logged behind it", cause, j.owner.Name, j.app.App)
}

// exitCodeOf is 0 only for a success.
func exitCodeOf(app *events.AppStatus) session.ExitCode {
	switch {
	case app.Outcome == events.OutcomeSucceeded:
		return session.ExitOK
	case app.Outcome == events.OutcomeTimedOut:
		return exitTimedOut
	case app.Outcome == events.OutcomeCancelled:
		return exitInterrupted
	case app.ExitCode != nil && *app.ExitCode > 0 && *app.ExitCode <= 255:
		return session.ExitCode(*app.ExitCode)
	}
	return session.ExitNegative
}

// cancelJob withdraws a job whose run was interrupted.
func cancelJob(s *session.Session, j *job) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(s.Context()), s.Timeout)
	defer cancel()
	name, withdraw, flag := j.app.App, j.owner.Cancel, "--app"
	if j.members != nil {
		withdraw, flag = j.owner.CancelSet, "--set"
	}
	if err := withdraw(ctx, name); err != nil && refusedAs(err) != events.ReasonUnknownApp {
		return fmt.Errorf("%s/%s may still run; try `heddle cancel %s %s`: %w", j.owner.Name, name, flag, name, err)
	}
	s.Warnf("cancelled %s/%s", j.owner.Name, name)
	return exitInterrupted
}
