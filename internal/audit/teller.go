package audit

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/router/facts"
)

// teller adds steps to a story, in the order of the log.
type teller struct {
	story     *Story
	forTenant bool
	ns        events.Namespace
	chooser   *chooser

	submitted bool
	// Where room and quota were last said to be kept for it.
	roomOn, quotaIn string
}

func (t *teller) tell(ctx context.Context, step *mentioned) error {
	story, in := t.story, step.input
	ours := appName{story.Tenant, story.App}
	direct := nameOf(in.Data) == ours || t.updatesSet(in.Data)
	event := func(kind EventKind, name string, data any) Event {
		e := Event{Kind: kind, Type: name, Time: in.Time, LogSeq: in.Seq, Data: withoutPayloads(data)}
		if !direct {
			e.Cause = t.cause(in)
		}
		return e
	}
	if direct {
		e := event(KindInput, in.Data.Name(), in.Data)
		e.Subject, e.ID, e.Sender, e.ByOperator = in.Subject, in.ID, in.Sender, t.senderKind(in) == events.KindAdmin
		story.Events = append(story.Events, e)
	}
	submission, submitting := in.Data.(*events.AppSubmitted)
	for _, output := range step.outputs {
		switch output.Data.(type) {
		case *events.InputRefused, *events.AppChanged:
			if !direct {
				continue
			}
		default:
			if nameOf(output.Data) != ours {
				continue
			}
		}
		e := event(KindDecision, output.Data.Name(), output.Data)
		e.Subject, e.ID, e.ConfigVersion = t.ns.OutputSubject(output.Data), output.ID, &output.ConfigVersion
		if _, placed := output.Data.(*events.AppPlaced); placed {
			t.roomOn, t.quotaIn = "", ""
		}
		first := story.State == ""
		if verdict, chose := story.follow(output.Data); chose {
			var err error
			if e.Choice, err = t.chooser.choice(ctx, step.Commit, output, verdict, !t.forTenant); err != nil {
				return err
			}
			if direct && submitting {
				story.Set, t.submitted = submission.Set, t.submitted || first
			}
		}
		story.Events = append(story.Events, e)
	}
	for _, note := range step.Notes {
		if (appName{note.Tenant, note.App}) != ours && (!direct || note.App != "") {
			continue
		}
		if name, message := t.remarkOn(&note); name != "" {
			story.Events = append(story.Events, event(KindNote, name, &Remark{message}))
		}
	}
	return nil
}

// updatesSet reports whether an input updates a set while the application is a live member of it.
func (t *teller) updatesSet(data events.InputData) bool {
	updated, ok := data.(*events.AppUpdated)
	return ok && updated.Set != "" && updated.Set == t.story.Set && updated.Tenant == t.story.Tenant && t.story.Live()
}

// follow updates the story's state, and returns the verdict of a decision that chose among subclusters.
func (s *Story) follow(data events.OutputData) (v verdict, chose bool) {
	switch data := data.(type) {
	case *events.AppPlaced:
		s.Ending, s.State, s.Subcluster, s.Reason, s.Attempt = Ending{}, events.StatePlaced, data.Subcluster, data.Reason, data.Attempt
		return verdict{data.Queue, data.Excluded, data}, true
	case *events.AppHeld:
		s.Ending, s.State, s.Subcluster, s.Reason = Ending{}, events.StateHeld, "", data.Reason
		return verdict{data.Queue, data.Excluded, nil}, true
	case *events.AppRejected:
		s.Ending, s.State, s.Subcluster, s.Reason = Ending{Message: data.Message}, events.StateRejected, "", data.Reason
		return verdict{data.Queue, data.Excluded, nil}, true
	case *events.AppClosed:
		s.Ending, s.State, s.Reason = Ending{data.Outcome, data.ExitCode, data.Message}, events.StateClosed, data.Reason
	case *events.AppPreempted:
		s.Preemptions++
	}
	return v, false
}

func (t *teller) senderKind(in *events.Input) events.Kind {
	kind, _, _ := t.ns.ParseInput(in.Subject)
	return kind
}

// cause describes an input that is about something else.
func (t *teller) cause(in *events.Input) *Cause {
	kind := t.senderKind(in)
	cause := &Cause{Type: in.Data.Name(), Sender: in.Sender, ByOperator: kind == events.KindAdmin}
	tenant, app, named := events.AppOf(in.Data)
	if named {
		cause.About = tenant + "/" + app
	}
	switch data := in.Data.(type) {
	case *events.ViewChanged:
		cause.Sender, cause.About = "", data.Subcluster
	case *events.Tick, *events.Continue:
		cause.Sender = ""
	case *events.SubclusterMarked:
		cause.About = data.Subcluster
	case *events.AppCancelled:
		cause.About = cmp.Or(cause.About, "set "+tenant+"/"+data.Set)
	case *events.AppUpdated:
		cause.About = cmp.Or(cause.About, "set "+tenant+"/"+data.Set)
	}
	if kind == events.KindApp { // even a malformed event has a sender
		tenant = in.Sender
	}
	if t.forTenant && tenant != "" && tenant != t.story.Tenant {
		return &Cause{Type: cause.Type, About: "another tenant's work"}
	}
	return cause
}

// remarkOn words the notes that mean something to an application's owner. Room is kept anew whenever
// the plan for it changes, which is told only if the place has changed too.
func (t *teller) remarkOn(note *events.Note) (name, message string) {
	kept := func(last *string, what, where, preposition string) (name, message string) {
		before := *last
		*last = where
		switch where {
		case before:
			return "", ""
		case "":
			return what + ".freed", what + " is no longer kept for it"
		}
		return what + ".kept", fmt.Sprintf("it has waited past overtake_limit, so %s is kept for it %s %s", what, preposition, where)
	}
	fact, _ := facts.Decode(note) // one that cannot be read gets no remark
	switch f := fact.(type) {
	case *facts.PassedOver:
		return "input.repeated", "a repeat, which changed nothing"
	case *facts.RoomKept:
		return kept(&t.roomOn, "room", f.Subcluster, "on")
	case *facts.RoomReserved:
		return kept(&t.roomOn, "room", f.Subcluster, "on")
	case *facts.QuotaReserved:
		return kept(&t.quotaIn, "quota", f.Entry, "in")
	case *facts.Claimed:
		if len(f.Victims) > 0 {
			return "room.claimed", fmt.Sprintf("it preempts %s on %s (%s)", t.victims(f.Victims), f.Subcluster, f.Reason)
		}
	}
	return "", ""
}

// victims names the first few applications that a claim stops.
func (t *teller) victims(victims []facts.Victim) string {
	const shown = 10
	if t.forTenant {
		return "other work"
	}
	var names []string
	for _, victim := range victims {
		names = append(names, victim.Tenant+"/"+victim.App)
	}
	slices.Sort(names)
	names = slices.Compact(names)
	if len(names) > shown {
		names = append(names[:shown], fmt.Sprintf("and %d more", len(names)-shown))
	}
	return strings.Join(names, ", ")
}

// withoutPayloads clears the payloads of decoded data, which must be the caller's own copy.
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
