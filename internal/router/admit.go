package router

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/heddle-io/heddle/internal/config"
	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/router/state"
)

// admit checks an input against the state. One that is not accepted has been answered and changes nothing.
func (r *Router) admit() (prepared state.Prepared, accepted bool) {
	s, in := r.state, r.in
	if bad, ok := in.Data.(*events.Malformed); ok {
		return prepared, r.refuse(bad.Reason, bad.Field, bad.Message)
	}
	if in.Key != (events.Key{}) {
		if content, seen := s.Seen(in.Key); seen {
			return prepared, r.repeatOrConflict(content, "id", "an event with this source and id was accepted before with other data; give each event its own id")
		}
	}
	switch data := in.Data.(type) {
	case *events.AppSubmitted:
		prepared.App = r.admitSubmission(data)
		return prepared, prepared.App != nil
	case *events.ContainersAsked:
		return prepared, r.admitAsks(data)
	case *events.AppCancelled:
		return prepared, r.admitCancel(data)
	case *events.ContainersGranted:
		return prepared, r.admitReport(&data.Report) && r.admitGrant(data)
	case *events.ContainersEnded:
		return prepared, r.admitReport(&data.Report) && r.admitEnds(data)
	case *events.AppRefused:
		return prepared, r.admitReport(&data.Report)
	case *events.AppFinished:
		return prepared, r.admitReport(&data.Report) && r.admitFinish(data)
	case *events.SubclusterMarked:
		return prepared, r.admitMark(data)
	case *events.ViewChanged:
		return prepared, r.admitSubcluster(data.Subcluster)
	case *events.ConfigPart:
		if err := s.CheckPart(data); err != nil {
			return prepared, r.refuse(events.ReasonBadConfig, "index", err.Error())
		}
	case *events.ConfigApplied:
		return r.admitConfig(data)
	}
	return prepared, true
}

// refuse answers the input with the reason why it changes nothing. Like passOver, it returns false.
func (r *Router) refuse(reason events.Reason, field, message string) bool {
	const maxMessageBytes = 4 << 10
	r.emit(nil, &events.InputRefused{
		Reason: reason, Message: events.Clip(message, maxMessageBytes), Field: events.Clip(field, maxMessageBytes),
		Subject: r.in.Subject, ID: r.in.ID, Sequence: r.in.Seq,
	})
	return false
}

func (r *Router) passOver() bool {
	r.note(events.Note{Kind: state.NotePassedOver})
	return false
}

func (r *Router) repeatOrConflict(content uint64, field, conflict string) bool {
	if content == r.in.Content {
		return r.passOver()
	}
	return r.refuse(events.ReasonConflict, field, conflict)
}

func (r *Router) admitSubmission(data *events.AppSubmitted) *state.App {
	const conflict = "an application of this name was submitted before with other content; choose another name"
	s := r.state
	if app := s.App(data.Tenant, data.App); app != nil {
		r.repeatOrConflict(app.Content, "app", conflict)
		return nil
	}
	if closed, ok := s.ClosedApp(data.Tenant, data.App); ok {
		r.repeatOrConflict(closed.Content, "app", conflict)
		return nil
	}
	app, err := s.Draft(r.in, data)
	if err != nil {
		r.refuse(events.ReasonInvalidField, "resource", err.Error())
		return nil
	}
	if !r.admitMore(data.Tenant, 1+app.Bulk()) {
		return nil
	}
	return app
}

func (r *Router) admitMore(tenant string, n int) bool {
	s := r.state
	switch {
	case !s.HasRoomFor(tenant, n):
		return r.refuse(events.ReasonLimit, "", fmt.Sprintf(
			"tenant %s has its share of the %d applications, asks and containers that can be held or tracked; send this again when some have ended",
			tenant, s.Limits.Tracked))
	case s.Tasks() >= s.Limits.Agenda:
		return r.refuse(events.ReasonLimit, "", fmt.Sprintf("%d earlier asks and applications have yet to be decided; send this again later", s.Tasks()))
	}
	return true
}

func (r *Router) refuseUnknown(tenant, name string) bool {
	message := fmt.Sprintf("tenant %s has no application %q", tenant, name)
	if closed, ok := r.state.ClosedApp(tenant, name); ok && closed.Reason() != "" {
		message = fmt.Sprintf("application %q of tenant %s is %s (%s)", name, tenant, closed.State(), closed.Reason())
	}
	return r.refuse(events.ReasonUnknownApp, "app", message)
}

func (r *Router) admitAsks(data *events.ContainersAsked) bool {
	app := r.state.App(data.Tenant, data.App)
	if app == nil {
		return r.refuseUnknown(data.Tenant, data.App)
	}
	if len(data.Asks) == 0 && len(data.Release) > 0 && !slices.ContainsFunc(data.Release, func(name string) bool { return app.Named(name) != nil }) {
		return r.refuse(events.ReasonInvalidField, "release", fmt.Sprintf("the live attempt has no container %q", data.Release[0]))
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
	// Asks that add nothing are taken past the tenant's share, since they may be what lowers it.
	return added == 0 && r.state.Tasks() < r.state.Limits.Agenda || r.admitMore(data.Tenant, added)
}

func (r *Router) admitCancel(data *events.AppCancelled) bool {
	if r.state.App(data.Tenant, data.App) != nil {
		return true
	}
	if closed, ok := r.state.ClosedApp(data.Tenant, data.App); ok && closed.Reason() != "" {
		return r.passOver()
	}
	return r.refuseUnknown(data.Tenant, data.App)
}

func (r *Router) admitMark(data *events.SubclusterMarked) bool {
	if !data.Until.IsZero() && !data.Until.After(r.in.Time) {
		return r.refuse(events.ReasonInvalidField, "until", "until has already passed; the event was logged at "+r.in.Time.UTC().Format(time.RFC3339))
	}
	return r.admitSubcluster(data.Subcluster)
}

func (r *Router) admitSubcluster(name string) bool {
	return r.state.CanAdd(name) || r.refuse(events.ReasonLimit, "subcluster", fmt.Sprintf("there are already %d subclusters", events.MaxSubclusters))
}

func (r *Router) admitConfig(data *events.ConfigApplied) (prepared state.Prepared, accepted bool) {
	s := r.state
	c, err := s.ReadConfig(data)
	if err == nil {
		err = s.CheckTypes(c)
	}
	switch version := s.ConfigVersion(); {
	case err != nil:
		field := "config"
		if bad, ok := errors.AsType[*config.Error](err); ok && bad.Key != "" {
			field += "." + bad.Key
		}
		return prepared, r.refuse(events.ReasonBadConfig, field, err.Error())
	case version > 0 && c.Hash() == s.Versions[len(s.Versions)-1].Hash:
		return prepared, r.passOver()
	case data.ExpectVersion != nil && *data.ExpectVersion != version:
		return prepared, r.refuse(events.ReasonConflict, "expect_version", fmt.Sprintf("version %d is in force, not %d", version, *data.ExpectVersion))
	}
	return state.Prepared{Config: c}, true
}

// answer makes the outputs that an accepted input calls for by itself.
func (r *Router) answer() {
	s := r.state
	switch data := r.in.Data.(type) {
	case *events.ContainersAsked:
		r.release(s.App(data.Tenant, data.App), data.Release)
	case *events.AppCancelled:
		r.close(s.App(data.Tenant, data.App), events.ReasonCancelled, nil)
	case *events.ContainersGranted:
		r.matchGrant(data)
	case *events.AppRefused:
		r.followRefusal(data)
	case *events.AppFinished:
		app, home := s.Reported(&data.Report)
		r.close(app, events.ReasonFinished, home)
	case *events.ConfigApplied:
		version := s.Versions[len(s.Versions)-1]
		r.emit(nil, &events.ConfigChanged{Version: version.Version, Hash: version.Hash, Operator: version.Operator})
	}
}
