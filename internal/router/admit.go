package router

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/heddle-io/heddle/internal/config"
	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/router/facts"
	"github.com/heddle-io/heddle/internal/router/rules"
	"github.com/heddle-io/heddle/internal/router/state"
)

// admission is an input that has been accepted, and what it calls for by itself once it is applied.
type admission struct {
	state.Prepared
	answer func()
}

// admit checks an input against the state. One that is not accepted has been answered and changes nothing.
func (t *step) admit() (a admission, accepted bool) {
	s, in := t.state, t.in
	if bad, ok := in.Data.(*events.Malformed); ok {
		return a, t.refuse(bad.Reason, bad.Field, bad.Message)
	}
	if in.Key != (events.Key{}) {
		if content, seen := s.Seen.Get(in.Key); seen {
			return a, t.repeatOrConflict(content, "id", "an event with this source and id was accepted before with other data; give each event its own id")
		}
	}
	if bad := in.Objection; bad != nil {
		return a, t.refuse(bad.Reason, bad.Field, bad.Message)
	}
	switch data := in.Data.(type) {
	case *events.AppSubmitted:
		a.App = t.admitSubmission(data)
		return a, a.App != nil
	case *events.ContainersAsked:
		return t.admitAsks(data)
	case *events.AppCancelled:
		return t.handingOn(t.admitCancel(data))
	case *events.AppUpdated:
		return t.handingOn(t.admitUpdate(data))
	case *events.AppRecalled:
		return t.admitRecall(data)
	case *events.AppFinished:
		if t.isLost(&data.Report) {
			return t.admitRecall(asRecall(data))
		}
	case *events.SubclusterMarked:
		return a, t.admitMark(data)
	case *events.ViewChanged:
		return a, t.admitSubcluster(data.Subcluster)
	case *events.ConfigPart:
		return a, t.admitPart(data)
	case *events.ConfigApplied:
		return t.admitConfig(data)
	}
	if report := state.ReportOf(in.Data); report != nil {
		return t.admitReport(report)
	}
	return a, true
}

// handingOn gives what was kept for work that an input takes out of the line to the next that is overdue, before
// younger work can take it.
func (t *step) handingOn(a admission, accepted bool) (admission, bool) {
	kept, answer := len(t.state.Reservations), a.answer
	a.answer = func() {
		if answer != nil {
			answer()
		}
		if len(t.state.Reservations) < kept && !t.state.Stale {
			t.reserveAnew()
		}
	}
	return a, accepted
}

// refuse answers the input with the reason why it changes nothing. Like passOver, it returns false.
func (t *step) refuse(reason events.Reason, field, message string) bool {
	const maxMessageBytes = 4 << 10
	t.emit(nil, &events.InputRefused{
		Reason: reason, Message: events.Clip(message, maxMessageBytes), Field: events.Clip(field, maxMessageBytes),
		Subject: t.in.Subject, ID: t.in.ID, Sequence: t.in.Seq,
	})
	return false
}

func (t *step) passOver() bool {
	t.fact(&facts.PassedOver{})
	return false
}

func (t *step) repeatOrConflict(content uint64, field, conflict string) bool {
	if content == t.in.Content {
		return t.passOver()
	}
	return t.refuse(events.ReasonConflict, field, conflict)
}

func (t *step) admitSubmission(data *events.AppSubmitted) *state.App {
	s := t.state
	if !t.admitName(data) {
		return nil
	}
	if set := s.Sets[state.SetKey{Tenant: data.Tenant, Set: data.Set}]; set != nil && set.Len() >= events.MaxSetMembers && data.Rerun == nil {
		t.refuse(events.ReasonLimit, "set", fmt.Sprintf("set %q has the limit of %d applications", data.Set, events.MaxSetMembers))
		return nil
	}
	app, err := s.Draft(t.in, data)
	if err != nil {
		t.refuse(events.ReasonInvalidField, "resource", err.Error())
		return nil
	}
	if !t.admitMore(data.Tenant, 1+app.Bulk()) {
		return nil
	}
	return app
}

// admitName accepts a name that is new, or a rerun of the last attempt of one that has closed.
func (t *step) admitName(data *events.AppSubmitted) bool {
	const conflict = "an application of this name was submitted before with other content; choose another name"
	if app := t.state.App(data.Tenant, data.App); app != nil {
		if data.Rerun != nil {
			return t.repeatOrConflict(app.Content, "rerun", "the application has not closed, so it cannot be run again yet")
		}
		return t.repeatOrConflict(app.Content, "app", conflict)
	}
	closed, ok := t.state.ClosedApp(data.Tenant, data.App)
	if !ok {
		return data.Rerun == nil || *data.Rerun == 0 || t.refuseUnknown(data.Tenant, data.App)
	}
	switch ending := closed.Ending(); {
	case ending.Reason == "":
		return t.repeatOrConflict(closed.Content, "app", conflict)
	case data.Rerun != nil && *data.Rerun == ending.Attempt:
		return true
	case data.Rerun != nil && *data.Rerun > ending.Attempt:
		return t.refuse(events.ReasonInvalidField, "rerun", fmt.Sprintf("the application's last attempt is %d, not %d", ending.Attempt, *data.Rerun))
	case data.Rerun == nil && closed.Content != t.in.Content && !ending.Rerun:
		return t.refuse(events.ReasonConflict, "app", fmt.Sprintf("%s, or run it again with rerun: %d", conflict, ending.Attempt))
	default:
		return t.refuse(events.ReasonAlreadyClosed, "app", fmt.Sprintf("application %q is %s, and nothing was started; run it again with rerun: %d", data.App, fate(&ending), ending.Attempt))
	}
}

// fate words how an application ended.
func fate(e *state.Ending) string {
	if e.Outcome == "" || e.Outcome == events.OutcomeUnknown {
		return fmt.Sprintf("%s (%s)", e.State(), e.Reason)
	}
	return fmt.Sprintf("%s (%s)", e.State(), e.Outcome)
}

// pending counts what earlier steps have left over.
func (t *step) pending() int { return len(t.state.Pending) + len(t.agenda.Demands()) }

func (t *step) admitMore(tenant string, n int) bool {
	s := t.state
	switch {
	case !s.HasRoomFor(tenant, n):
		return t.refuse(events.ReasonLimit, "", fmt.Sprintf(
			"tenant %s has its share of the %d applications, asks and containers that can be held or tracked; send this again when some have ended",
			tenant, s.Limits.Tracked))
	case t.pending() >= s.Limits.Pending:
		return t.refuse(events.ReasonLimit, "", fmt.Sprintf("%d earlier asks and applications have yet to be decided; send this again later", s.Limits.Pending))
	}
	return true
}

func (t *step) refuseUnknown(tenant, name string) bool {
	message := fmt.Sprintf("tenant %s has no application %q", tenant, name)
	if ending, ok := t.ending(tenant, name); ok {
		message = fmt.Sprintf("application %q of tenant %s is %s", name, tenant, fate(&ending))
	}
	return t.refuse(events.ReasonUnknownApp, "app", message)
}

// ending returns how an application ended, if it is known to have.
func (t *step) ending(tenant, name string) (state.Ending, bool) {
	closed, ok := t.state.ClosedApp(tenant, name)
	ending := closed.Ending()
	return ending, ok && ending.Reason != ""
}

func (t *step) admitAsks(data *events.ContainersAsked) (a admission, accepted bool) {
	app := t.state.App(data.Tenant, data.App)
	if app == nil {
		return a, t.refuseUnknown(data.Tenant, data.App)
	}
	known := func(name string) bool {
		return slices.ContainsFunc(app.Whereabouts(), func(sub *state.Subcluster) bool {
			return app.Container(sub, name) != nil || t.state.HasEnded(app, sub, name)
		})
	}
	if len(data.Asks) == 0 && len(data.Release) > 0 && !slices.ContainsFunc(data.Release, known) {
		return a, t.refuse(events.ReasonInvalidField, "release", fmt.Sprintf("the live attempt has no container %q", data.Release[0]))
	}
	added := 0
	var names []string
	for i := range data.Asks {
		ask := &data.Asks[i]
		if app.Demand(ask.ID) == nil {
			added++
		}
		if ask.Name != events.Any && ask.Count > 0 {
			names = append(names, ask.Name)
		}
	}
	added += state.Bulk(nil, names)
	a.answer = func() {
		t.release(app, data.Release)
		// The new counts come first, or a demand that has just been lowered would be given the room that it released.
		for len(data.Release) > 0 && t.state.NextAsk() != nil && !t.full() {
			t.vet(t.state.NextAsk())
		}
	}
	// Asks that add nothing are taken past the tenant's share, since they may be what lowers it.
	return a, added == 0 && t.pending() < t.state.Limits.Pending || t.admitMore(data.Tenant, added)
}

func (t *step) refuseSet(tenant, set string) bool {
	return t.refuse(events.ReasonUnknownApp, "set", fmt.Sprintf("tenant %s has no set %q", tenant, set))
}

func (t *step) admitCancel(data *events.AppCancelled) (a admission, accepted bool) {
	if data.Set != "" { // its members are closed one by one, as steps have room
		return a, t.state.Sets[state.SetKey{Tenant: data.Tenant, Set: data.Set}] != nil || t.refuseSet(data.Tenant, data.Set)
	}
	if app := t.state.App(data.Tenant, data.App); app != nil {
		a.answer = func() { t.cancel(app, data.Operator) }
		return a, true
	}
	if _, closed := t.ending(data.Tenant, data.App); closed {
		return a, t.passOver()
	}
	return a, t.refuseUnknown(data.Tenant, data.App)
}

func (t *step) admitUpdate(data *events.AppUpdated) (a admission, accepted bool) {
	s := t.state
	apps := s.Members(data.Tenant, data.App, data.Set)
	switch {
	case data.Set == "" && apps == nil:
		return a, t.refuseUnknown(data.Tenant, data.App)
	case data.Set != "" && s.Sets[state.SetKey{Tenant: data.Tenant, Set: data.Set}] == nil:
		return a, t.refuseSet(data.Tenant, data.Set)
	}
	for i := 0; i < len(apps) && data.Priority != nil; i++ {
		if cause := rules.AbovePriority(apps[i].Policy(), *data.Priority); cause != "" {
			return a, t.refuse(events.ReasonInvalidField, "priority", cause)
		}
	}
	a.answer = func() {
		t.emit(nil, &events.AppChanged{Tenant: data.Tenant, App: data.App, Set: data.Set, Priority: data.Priority, Paused: data.Paused, Operator: data.Operator, Apps: len(apps)})
	}
	return a, true
}

func (t *step) admitMark(data *events.SubclusterMarked) bool {
	if !data.Until.IsZero() && !data.Until.After(t.in.Time) {
		return t.refuse(events.ReasonInvalidField, "until", "until has already passed; the event was logged at "+t.in.Time.UTC().Format(time.RFC3339))
	}
	return t.admitSubcluster(data.Subcluster)
}

func (t *step) admitSubcluster(name string) bool {
	return t.state.CanAdd(name) || t.refuse(events.ReasonLimit, "subcluster", fmt.Sprintf("there are already %d subclusters", events.MaxSubclusters))
}

func (t *step) admitPart(part *events.ConfigPart) bool {
	size := len(part.Text)
	for _, text := range t.state.Parts {
		size += len(text)
	}
	switch {
	case part.Index == 0:
	case part.Index != len(t.state.Parts):
		return t.refuse(events.ReasonBadConfig, "index", fmt.Sprintf("part %d does not follow part %d; send a config's parts in one atomic batch", part.Index, part.Index-1))
	case size > events.MaxConfigBytes:
		return t.refuse(events.ReasonBadConfig, "index", fmt.Sprintf("the config is larger than the limit of %d bytes", events.MaxConfigBytes))
	}
	return true
}

func (t *step) admitConfig(data *events.ConfigApplied) (a admission, accepted bool) {
	s := t.state
	c, err := s.ReadConfig(data)
	if err == nil {
		err = cmp.Or(c.Check(), s.CheckTypes(c))
	}
	switch version := s.ConfigVersion(); {
	case err != nil:
		field := "config"
		if bad, ok := errors.AsType[*config.Error](err); ok && bad.Key != "" {
			field += "." + bad.Key
		}
		return a, t.refuse(events.ReasonBadConfig, field, err.Error())
	case version > 0 && c.Hash() == s.Versions[len(s.Versions)-1].Hash:
		return a, t.passOver()
	case data.ExpectVersion != nil && *data.ExpectVersion != version:
		return a, t.refuse(events.ReasonConflict, "expect_version", fmt.Sprintf("version %d is in force, not %d", version, *data.ExpectVersion))
	}
	a.Config, a.answer = c, func() {
		version := s.Versions[len(s.Versions)-1]
		t.emit(nil, &events.ConfigChanged{Version: version.Version, Hash: version.Hash, Operator: version.Operator})
	}
	return a, true
}
