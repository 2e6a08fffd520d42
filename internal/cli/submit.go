package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/heddle-io/heddle/client"
	"github.com/heddle-io/heddle/internal/cli/describe"
	"github.com/heddle-io/heddle/internal/cli/session"
	"github.com/heddle-io/heddle/internal/events"
)

type submitCommand struct {
	jobFlags
	noWaitFlag
	Wait bool `short:"w" help:"If it is held, keep waiting until it is placed or rejected, however long that takes."`
}

func (*submitCommand) Help() string {
	return `All after -- is the command to run. Prints the decision: placed, held or rejected. A rejection exits with 1. Submitting the same application again starts nothing: while it lives you see the earlier decision, and once it has ended its outcome, with exit code 1 unless that was a success. With no resource given, a container is 1Gi of memory and 1 vcore. An argument that ends in .json, .yaml or .yml is taken as --file.

Example:

  heddle submit etl-42 --memory 4Gi --vcores 2 --max-runtime 2h --retries 3 -- ./etl.sh --day 42
  heddle submit ml/train-7 --queue root.ml --gpus 4 --count 2 --label h100,a100 --image trainer:7 --wait -- python train.py
  heddle submit sweep --array 1-500 -- python trial.py
  heddle submit sweep --rerun-failed -- python trial.py
  heddle submit report --node east-n1 --strict --dry-run
  heddle submit job.yaml`
}

func (cmd *submitCommand) Validate() error {
	if cmd.NoWait && (cmd.Wait || cmd.DryRun) || cmd.Wait && cmd.DryRun {
		return errors.New("choose one of --wait, --no-wait and --dry-run")
	}
	return nil
}

func (cmd *submitCommand) Run(s *session.Session) error {
	j, err := cmd.plan(s, "")
	switch {
	case err != nil:
		return err
	case cmd.DryRun:
		return dryRun(s, j)
	case j.members != nil:
		return cmd.submitArray(s, j)
	}
	ctx, cancel := s.WithTimeout()
	defer cancel()
	result, err := cmd.send(ctx, s, j.client, j.message)
	if err != nil || result == nil {
		return err
	}
	decision, err := decisionIn(ctx, s, j, result)
	if err != nil || decision == nil {
		return err
	}
	if cmd.Wait {
		if decision, err = awaitPlacement(s, j, decision); err != nil {
			return err
		}
	}
	return printDecision(s, decision)
}

// dryRun shows what a job would cause. Of an array it shows the first member.
func dryRun(s *session.Session, j *job) (err error) {
	if j.members != nil {
		s.Warnf("this is for the first of %s", describe.Count(len(j.members), "member"))
		j.app = &j.members[0]
		if j.message, err = client.Encode(j.client.Namespace, events.Envelope{Sender: j.owner.Name}, j.app); err != nil {
			return err
		}
		j.app.Tenant = j.owner.Name
	}
	ctx, cancel := s.WithTimeout()
	defer cancel()
	forecast, err := j.client.DryRun(ctx, j.message)
	if err != nil {
		return err
	}
	decision, err := decisionIn(ctx, s, j, &answer{Events: forecast.Events})
	if err != nil || decision == nil {
		return err
	}
	s.Warnf("dry run: nothing was submitted")
	for _, event := range forecast.Events {
		if victim, ok := event.Data.(*events.AppPreempted); ok {
			s.Warnf("it would preempt %s/%s on %s (%s)", victim.Tenant, victim.App, victim.Subcluster, victim.Reason)
		}
	}
	if forecast.OthersPreempted > 0 {
		s.Warnf("it would preempt %s of other tenants", describe.Count(forecast.OthersPreempted, "application"))
	}
	return printDecision(s, decision)
}

// decisionIn finds the decision in the answer to a submission. Where there is none to find, it prints what
// there is to say instead, and returns nil.
func decisionIn(ctx context.Context, s *session.Session, j *job, result *answer) (*client.Event, error) {
	refusal := result.refusal()
	switch {
	case refusedAs(refusal) == events.ReasonAlreadyClosed:
		warnAlreadyClosed(s, j)
		app, err := j.owner.App(ctx, j.app.App)
		if err != nil {
			return nil, err
		}
		return nil, printOutcome(s, app)
	case refusal != nil && s.JSON:
		return nil, cmp.Or(s.PrintJSON(result.Events[0]), refusal)
	case refusal != nil:
		return nil, hintAtRerun(refusal)
	}
	if decision := lastDecision(result.Events, j.app); decision != nil {
		return decision, nil
	}
	return decisionElsewhere(ctx, s, j.client, j.app, result.LogSeq)
}

// hintAtRerun adds the flag to a refusal, which knows only the event's field.
func hintAtRerun(refusal error) error {
	if refusedAs(refusal) != events.ReasonConflict {
		return refusal
	}
	return session.Negative(fmt.Errorf("%w (--rerun starts a name again once it has ended)", refusal))
}

func warnAlreadyClosed(s *session.Session, j *job) {
	s.Warnf("%s/%s was submitted before and has ended, so nothing started; --rerun starts it again", j.owner.Name, j.app.App)
}

// lastDecision finds where some outputs leave an application, or nil.
func lastDecision(outputs []client.Event, app *events.AppSubmitted) (last *client.Event) {
	concerns := about(app.Tenant, app.App)
	for i, output := range outputs {
		switch output.Data.(type) {
		case *events.AppPlaced, *events.AppHeld, *events.AppRejected, *events.AppClosed:
			if concerns(output.Data) {
				last = &outputs[i]
			}
		}
	}
	return last
}

// decisionElsewhere finds the decision on a submission that its own step did not answer: a repeat, or one whose
// step older work had filled. Without one it prints how the application stands, and returns nil.
func decisionElsewhere(ctx context.Context, s *session.Session, c *client.Client, app *events.AppSubmitted, seq uint64) (*client.Event, error) {
	var known *events.AppStatus
	err := client.Await(ctx, func() (decided bool, err error) {
		known, err = c.App(ctx, app.Tenant, app.App)
		return known == nil || known.State != events.StateHeld || known.DecidedSeq != 0, err
	})
	switch {
	case err != nil:
		return nil, err
	case known == nil:
		return nil, fmt.Errorf("%s/%s was submitted before, too long ago for the router to say more; try `heddle explain`", app.Tenant, app.App)
	case known.SubmitSeq == seq:
	case known.State == events.StateClosed:
		s.Warnf("%s/%s was submitted before, and has since closed (%s)", app.Tenant, app.App, known.Reason)
	default:
		s.Warnf("%s/%s was submitted before, so nothing changed", app.Tenant, app.App)
	}
	if known.DecidedSeq != 0 {
		outputs, err := c.TenantDecision(ctx, app.Tenant, known.DecidedSeq)
		if err != nil {
			return nil, err
		}
		decision := lastDecision(outputs, app)
		if decision != nil && (known.State != events.StateClosed || !isHeld(decision)) {
			return decision, nil
		}
	}
	if s.JSON {
		err = s.PrintJSON(known)
	} else {
		err = printApps(s, []events.AppStatus{*known})
	}
	if err == nil && known.State == events.StateRejected {
		err = session.ErrNegative
	}
	return nil, err
}

func isHeld(decision *client.Event) bool {
	_, held := decision.Data.(*events.AppHeld)
	return held
}

// awaitPlacement follows a held application until it no longer is.
func awaitPlacement(s *session.Session, j *job, decision *client.Event) (*client.Event, error) {
	if !isHeld(decision) {
		return decision, nil
	}
	for event, err := range j.owner.Watch(s.Context(), decision.LogSeq) {
		if err != nil {
			return nil, err
		}
		next := lastDecision([]client.Event{event}, j.app)
		if next != nil && !isHeld(next) {
			return next, nil
		}
		if next != nil && !s.JSON {
			describe.Output(next.Data).Print(s, "")
		}
	}
	return nil, s.Context().Err()
}

func printDecision(s *session.Session, decision *client.Event) error {
	if !s.JSON {
		describe.Output(decision.Data).Print(s, "")
	} else if err := s.PrintJSON(decision); err != nil {
		return err
	}
	switch decision.Data.(type) {
	case *events.AppRejected, *events.AppClosed: // Closed here means cancelled while it waited.
		return session.ErrNegative
	}
	return nil
}
