package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cenkalti/backoff/v4"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/journal"
	"github.com/heddle-io/heddle/internal/router/state"
)

// ErrUnknownApp means that the kept history does not mention an application.
var ErrUnknownApp = errors.New("no such application in the history that is kept")

// defaultCommits bounds a story unless a Query says otherwise.
const defaultCommits = 1000

// Query names an application.
type Query struct {
	// Tenant may be empty: it is then the default tenant, or else the only one that has such an application.
	Tenant string
	App    string
	// MaxCommits bounds how many commits are read, the first and the last ones. It defaults to 1,000.
	MaxCommits int
}

// Explain tells an application's story. It looks the application up in the index and reads only the
// messages that concern it, so its cost does not grow with the log.
func Explain(ctx context.Context, j *journal.Journal, q Query) (*Story, error) {
	// Trimming may delete a message between its look-up and its reading. The next look-up leaves it out.
	return backoff.RetryWithData(func() (*Story, error) {
		story, err := explain(ctx, j, q)
		if !errors.Is(err, journal.ErrBroken) {
			err = backoff.Permanent(err)
		}
		return story, err
	}, backoff.WithMaxRetries(&backoff.ZeroBackOff{}, 2))
}

func explain(ctx context.Context, j *journal.Journal, q Query) (*Story, error) {
	topic := journal.AppTopic(q.App)
	found, err := j.Find(ctx, topic, journal.ViewTopic)
	if err != nil {
		return nil, err
	}
	commits, limit := found[0], cmp.Or(q.MaxCommits, defaultCommits)
	omitted := max(len(commits)-limit, 0)
	if omitted > 0 {
		commits = slices.Delete(commits, limit/2, limit/2+omitted)
	}

	steps, err := readSteps(ctx, j, topic, commits)
	if err != nil {
		return nil, err
	}
	story := &Story{App: q.App, OmittedCommits: omitted}
	if story.Tenant, err = chooseTenant(steps, q); err != nil {
		return nil, err
	}
	t := teller{story: story, chooser: newChooser(j, found[1])}
	for i := range steps {
		if err := t.tell(ctx, &steps[i]); err != nil {
			return nil, err
		}
	}
	if len(story.Events) == 0 {
		return nil, fmt.Errorf("%s/%s: %w", story.Tenant, q.App, ErrUnknownApp)
	}
	story.Partial = story.State != "" && !t.submitted
	return story, nil
}

// mentioned is a mention with its messages decoded.
type mentioned struct {
	journal.Mention
	input   *events.Input
	outputs []*events.OutputEvent
}

func readSteps(ctx context.Context, j *journal.Journal, topic journal.Topic, commits []uint64) ([]mentioned, error) {
	mentions, err := j.Mentions(ctx, topic, commits)
	if err != nil {
		return nil, err
	}
	seqs := make([]uint64, len(mentions))
	for i, m := range mentions {
		seqs[i] = m.Input
	}
	inputs, err := j.Inputs(ctx, seqs)
	if err != nil {
		return nil, err
	}
	outputs, err := readOutputs(ctx, j, mentions)
	if err != nil {
		return nil, err
	}
	steps := make([]mentioned, len(mentions))
	for i, m := range mentions {
		steps[i], outputs = mentioned{m, inputs[i].Input(j.Namespace()), outputs[:len(m.Outputs)]}, outputs[len(m.Outputs):]
	}
	return steps, nil
}

// readOutputs returns the outputs of all the mentions, in order.
func readOutputs(ctx context.Context, j *journal.Journal, mentions []journal.Mention) ([]*events.OutputEvent, error) {
	var seqs []uint64
	for _, m := range mentions {
		seqs = append(seqs, m.Outputs...)
	}
	entries, err := j.Outputs(ctx, seqs)
	if err != nil {
		return nil, err
	}
	outputs := make([]*events.OutputEvent, len(entries))
	for i, entry := range entries {
		if outputs[i], err = j.Namespace().DecodeOutput(entry.Message); err != nil {
			return nil, fmt.Errorf("decision %d: %w", entry.Seq, err)
		}
	}
	return outputs, nil
}

func chooseTenant(steps []mentioned, q Query) (string, error) {
	tenants := map[string]bool{}
	see := func(data any) {
		if name := nameOf(data); name.app == q.App {
			tenants[name.tenant] = true
		}
	}
	for _, step := range steps {
		see(step.input.Data)
		for _, output := range step.outputs {
			see(output.Data)
		}
	}
	names := slices.Sorted(maps.Keys(tenants))
	switch {
	case q.Tenant != "":
		return q.Tenant, nil
	case len(names) == 0:
		return "", fmt.Errorf("%s: %w", q.App, ErrUnknownApp)
	case tenants[events.DefaultTenant]:
		return events.DefaultTenant, nil
	case len(names) > 1:
		return "", fmt.Errorf("several tenants have an application %q (%s): name one, as in %s/%s",
			q.App, events.Clip(strings.Join(names, ", "), 200), names[0], q.App)
	}
	return names[0], nil
}

// teller adds steps to a story.
type teller struct {
	story   *Story
	chooser *chooser

	submitted bool
}

func (t *teller) tell(ctx context.Context, step *mentioned) error {
	story, in := t.story, step.input
	ours := appName{story.Tenant, story.App}
	direct := nameOf(in.Data) == ours
	event := func(kind EventKind, name string, data any) Event {
		e := Event{Kind: kind, Type: name, Time: in.Time, LogSeq: in.Seq, Data: withoutPayloads(data)}
		if !direct {
			e.Cause = causeOf(in)
		}
		return e
	}
	if direct {
		e := event(KindInput, in.Data.Name(), in.Data)
		e.Subject, e.ID, e.Sender = in.Subject, in.ID, in.Sender
		story.Events = append(story.Events, e)
		if _, ok := in.Data.(*events.AppSubmitted); ok && story.State == "" {
			t.submitted = true
		}
	}
	for _, output := range step.outputs {
		if _, refusal := output.Data.(*events.InputRefused); nameOf(output.Data) != ours && (!refusal || !direct) {
			continue
		}
		e := event(KindDecision, output.Data.Name(), output.Data)
		e.Subject, e.ID, e.ConfigVersion = t.chooser.journal.Namespace().OutputSubject(output.Data), output.ID, &output.ConfigVersion
		if verdict, ok := story.follow(output.Data); ok {
			var err error
			if e.Choice, err = t.chooser.choice(ctx, step.Commit, output, verdict); err != nil {
				return err
			}
		}
		story.Events = append(story.Events, e)
	}
	for _, note := range step.Notes {
		if name, message := remarkOn(note); name != "" && (appName{note.Tenant, note.App} == ours || direct && note.App == "") {
			story.Events = append(story.Events, event(KindNote, name, &Remark{message}))
		}
	}
	return nil
}

// follow updates the story's state, and returns the verdict of a decision that chose among subclusters.
func (s *Story) follow(data events.OutputData) (v verdict, ok bool) {
	switch data := data.(type) {
	case *events.AppPlaced:
		s.State, s.Subcluster, s.Reason = events.StatePlaced, data.Subcluster, data.Reason
		return verdict{data.Queue, data.Excluded, data}, true
	case *events.AppHeld:
		s.State, s.Subcluster, s.Reason = events.StateHeld, "", data.Reason
		return verdict{data.Queue, data.Excluded, nil}, true
	case *events.AppRejected:
		s.State, s.Subcluster, s.Reason = events.StateRejected, "", data.Reason
		return verdict{data.Queue, data.Excluded, nil}, true
	case *events.AppClosed:
		s.State, s.Reason = events.StateClosed, data.Reason
	}
	return v, false
}

func causeOf(in *events.Input) *Cause {
	cause := &Cause{Type: in.Data.Name(), Sender: in.Sender}
	switch data := in.Data.(type) {
	case *events.ViewChanged:
		cause.Sender, cause.About = "", data.Subcluster
	case *events.Tick, *events.Continue:
		cause.Sender = ""
	case *events.SubclusterMarked:
		cause.About = data.Subcluster
	}
	if tenant, app, ok := events.AppOf(in.Data); ok {
		cause.About = tenant + "/" + app
	}
	return cause
}

// remarkOn words the notes that mean something to an application's owner.
func remarkOn(note events.Note) (name, message string) {
	switch {
	case note.Kind == state.NotePassedOver:
		return "input.repeated", "a repeat, which changed nothing"
	case note.Kind == state.NoteKept && note.Value != 0:
		return "room.kept", "it has waited past overtake_limit, so room is kept for it on " + note.Subcluster
	case note.Kind == state.NoteKept:
		return "room.freed", "room is no longer kept for it"
	}
	return "", ""
}

// withoutPayloads clears the payloads of decoded data, which is the story's own copy.
func withoutPayloads(data any) any {
	switch data := data.(type) {
	case *events.AppSubmitted:
		data.Payload = nil
	case *events.ContainersAsked:
		for i := range data.Asks {
			data.Asks[i].Payload = nil
		}
	case *events.ContainersRequested:
		for i := range data.Asks {
			data.Asks[i].Payload, data.Asks[i].PayloadSeq = nil, 0
		}
	}
	return data
}
