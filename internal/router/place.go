package router

import (
	"slices"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/router/policy"
	"github.com/heddle-io/heddle/internal/router/state"
)

// route finds a home for an application, or holds or rejects it.
func (r *Router) route(app *state.App) {
	r.surveyHome(app)
	r.act(&app.First)
}

func (r *Router) surveyHome(app *state.App) {
	if app.DecidedSeq == 0 {
		r.survey.Submission(app)
	} else {
		r.survey.ChooseHome(app)
	}
}

// placement is the two outputs that start an attempt, in one allocation.
type placement struct {
	placed  events.AppPlaced
	request events.ContainersRequested
	asks    [1]events.RequestedAsk
}

// placement words the survey's choice of a home.
func (r *Router) placement(app *state.App) *placement {
	v := r.survey
	p := &placement{placed: events.AppPlaced{
		Tenant: app.Tenant.Name, App: app.Name, Queue: app.Queue.Name, Subcluster: v.Home.Name, Attempt: app.Attempt + 1,
		Policy: string(app.Policy().Route), Reason: v.Reason, Fallback: v.Fallback, Excluded: v.Excluded(),
	}}
	p.request = request(app, v.Home)
	p.request.Attempt++
	total := state.Place{Name: events.Any, Count: app.First.Count}
	r.places = r.places[:0]
	if v.Local {
		r.places, total.Strict = r.localPlaces(r.places, app, v.Home)
	}
	p.request.Asks = r.appendAsks(p.asks[:0], &app.First, v.Size, r.places, total, true)
	return p
}

// localPlaces appends the entries of an application's locality that concern its home, and says whether
// the containers must stay on them.
func (r *Router) localPlaces(dst []state.Place, app *state.App, home *state.Subcluster) (places []state.Place, strict bool) {
	wishes, resolver := app.Wishes, r.state.Resolver
	for i, place := range wishes.Places {
		switch {
		case place.Name == events.Any:
			strict = strict || place.Strict
			continue
		case !wishes.Short || len(wishes.Places) == 1:
		case i < int(wishes.Nodes):
			if subcluster, _ := resolver.Node(place.Name); subcluster != home.Name {
				continue
			}
		case !slices.Contains(resolver.Rack(place.Name), home.Name):
			continue
		}
		place.Count, strict = app.First.Count, strict || wishes.Short && place.Strict
		dst = append(dst, place)
	}
	n, _ := placesThatFit(dst, r.survey.Size, nil)
	return dst[:n], strict
}

func (r *Router) place(app *state.App) {
	p := r.placement(app)
	r.logRooms(app)
	waited := r.waited(&app.First)
	r.emit(app, &p.placed)
	r.decision.Outputs[len(r.decision.Outputs)-1].Waited = waited
	r.emit(app, &p.request)
}

// hold rejects the demand last judged, or holds it and says so if that is news.
func (r *Router) hold(d *state.Demand) {
	v := r.survey
	switch {
	case r.rejects(d):
		r.reject(d, v.Reason, v.Message())
		return
	case !r.news(d):
		return
	case d.Homeless():
		r.logRooms(d.App)
		r.emit(d.App, (*events.AppHeld)(unplaced(d.App, v, v.Reason, v.Message())))
	default:
		held := (*events.ContainersHeld)(unmet(d.App, d.ID, v.Reason, v.Message(), v.Excluded()))
		r.publish(d.App, held) // without ending the merging of requests, which it does not disturb
		r.must(r.state.RecordOutput(held))
	}
	if w := d.Waiter; d.App.Policy().OvertakeLimit == 0 && w == w.Class.First() {
		r.keepFor(w, new(r.keeping()))
	}
}

func (r *Router) reject(d *state.Demand, reason events.Reason, message string) {
	if d.Homeless() {
		r.logRooms(d.App)
		r.emit(d.App, (*events.AppRejected)(unplaced(d.App, r.survey, reason, message)))
		return
	}
	r.noteDemand(state.NoteGivenUp, d, "", 0)
	r.emit(d.App, (*events.ContainersRejected)(unmet(d.App, d.ID, reason, message, r.survey.Excluded())))
}

func unplaced(app *state.App, v *policy.Survey, reason events.Reason, message string) *events.Unplaced {
	return &events.Unplaced{Tenant: app.Tenant.Name, App: app.Name, Queue: app.Queue.Name, Reason: reason, Message: message, Excluded: v.Excluded()}
}

func unmet(app *state.App, id int64, reason events.Reason, message string, excluded events.Excluded) *events.Unmet {
	return &events.Unmet{Tenant: app.Tenant.Name, App: app.Name, ID: id, Reason: reason, Message: message, Excluded: excluded}
}

// DryRun returns what Step would make of a submission that came now, and changes nothing.
func (r *Router) DryRun(in *events.Input) events.Decision {
	s := r.state
	r.in, r.decision = in, events.Decision{ConfigVersion: s.ConfigVersion()}
	defer func() { r.in, r.decision = nil, events.Decision{} }()
	switch in.Data.(type) {
	case *events.AppSubmitted, *events.Malformed:
	default:
		r.refuse(events.ReasonUnknownType, "type", "a dry run takes an app.submitted")
		return r.decision
	}
	prepared, accepted := r.admit() // its refusals and notes have no effect on the state
	if accepted {
		app, v := prepared.App, r.survey
		switch r.surveyHome(app); {
		case v.Placeable():
			p := r.placement(app)
			r.publish(app, &p.placed)
			r.publish(app, &p.request)
		case r.rejects(&app.First):
			r.publish(app, (*events.AppRejected)(unplaced(app, v, v.Reason, v.Message())))
		default:
			r.publish(app, (*events.AppHeld)(unplaced(app, v, v.Reason, v.Message())))
		}
	}
	r.decision.Notes = nil
	return r.decision
}
