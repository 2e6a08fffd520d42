package router

import (
	"slices"
	"time"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/router/facts"
	"github.com/heddle-io/heddle/internal/router/room"
	"github.com/heddle-io/heddle/internal/router/rules"
	"github.com/heddle-io/heddle/internal/router/state"
)

// decide places a demand, or holds or rejects it.
func (t *step) decide(d *state.Demand) {
	var v rules.Verdict
	if d.Homeless() && d.App.DecidedSeq == 0 {
		v = rules.Submission(t.state, d.App)
	} else {
		v = rules.Evaluate(t.state, d)
	}
	switch {
	case v.Home != nil:
		var near []state.Place
		if v.Local {
			near = d.App.Wishes.Places
		}
		plan, rack := v.Pack(v.Home, v.Count, near)
		t.place(&v, plan, rack)
	case v.Placeable():
		t.deal(&v)
	default:
		t.hold(&v)
	}
}

// placement is the two outputs that start an attempt, in one allocation.
type placement struct {
	placed  events.AppPlaced
	request events.ContainersRequested
	asks    [1]events.RequestedAsk
}

// place starts an attempt at a verdict's home, on the nodes of a plan and in the rack that `within` chose.
func (t *step) place(v *rules.Verdict, plan events.Plan, rack string) {
	d, app := v.Demand, v.Demand.App
	p := &placement{placed: events.AppPlaced{
		Tenant: app.Tenant(), App: app.Name, Queue: app.Account.Queue, Subcluster: v.Home.Name, Attempt: app.Attempt + 1, Label: v.Label,
		Policy: string(app.Policy().Route), Reason: v.Reason, Fallback: v.Fallback, Excluded: v.Excluded(), Draw: v.Draw,
	}}
	p.request = request(app, v.Home, app.Attempt+1, v.Label, app.MaxRuntime())
	size, total := v.SizeOn(v.Home), state.Place{Name: events.Any, Count: d.Count}
	var places []state.Place
	switch {
	case rack != "":
		places, total.Strict = []state.Place{{Name: rack, Count: d.Count, Strict: true}}, true
	case v.Local:
		places, total.Strict = localPlaces(t.state, app, v.Home, size)
	}
	p.request.Asks = t.appendAsks(p.asks[:0], d, size, places, total, plan, true)

	t.logRooms(v.Label)
	waited := waited(t.state, d)
	t.emit(app, &p.placed)
	t.decision.Outputs[len(t.decision.Outputs)-1].Waited = waited
	t.emit(app, &p.request)
	t.idle.lastStart = t.state.Now
}

// localPlaces returns the entries of an application's locality that concern its home, and says whether the
// containers must stay on them.
func localPlaces(s *state.State, app *state.App, home *state.Subcluster, size *room.Size) (places []state.Place, strict bool) {
	wishes := app.Wishes
	for i, place := range wishes.Places {
		switch {
		case place.Name == events.Any:
			strict = strict || place.Strict
			continue
		case !wishes.Short || len(wishes.Places) == 1:
		case i < int(wishes.Nodes):
			if subcluster, _ := s.Resolver.Node(place.Name); subcluster != home.Name {
				continue
			}
		case !slices.Contains(s.Resolver.Rack(place.Name), home.Name):
			continue
		}
		place.Count, strict = app.First.Count, strict || wishes.Short && place.Strict
		places = append(places, place)
	}
	n, _ := rules.PlacesThatFit(places, size, nil)
	return places[:n], strict
}

// waited returns how long a demand has been held, in service time.
func waited(s *state.State, d *state.Demand) time.Duration {
	if d.Waiter == nil {
		return 0
	}
	return s.Now - d.Waiter.Since
}

// hold preempts for work that cannot be placed, rejects it, or holds it and says so if that is news.
func (t *step) hold(v *rules.Verdict) {
	s, d := t.state, v.Demand
	// Work that others of its line wait before has its turn to preempt at the next tick, if it may wait until then.
	if d.Waiter == nil && s.Shares.Preempts && !s.Stale && rules.AwaitsRoom(v.Reason) && !v.Final &&
		(t.dry || rejects(v) || t.backlog.Leads(d.App.Account, d.App.Priority)) {
		if p := rules.Preempt(s, d, new(rules.StepBudget/16)); p != nil {
			t.claim(d, p)
			return
		}
	}
	if rejects(v) {
		t.reject(v, v.Reason, v.Message())
		return
	}
	if !isNews(v) {
		return
	}
	t.tellHeld(v, v.Reason, v.Message())
	if d.App.Policy().OvertakeLimit == 0 && !t.dry && !s.Stale {
		t.reserveAnew()
	}
}

func (t *step) tellHeld(v *rules.Verdict, reason events.Reason, message string) {
	d := v.Demand
	if d.Homeless() {
		t.logRooms(v.Label)
		t.emit(d.App, (*events.AppHeld)(unplaced(v, reason, message)))
		return
	}
	held := (*events.ContainersHeld)(unmet(d.App, d.ID, reason, message, v.Excluded()))
	t.publish(d.App, held) // without ending the merging of requests, which it does not disturb
	t.must(t.state.ApplyOutput(held))
}

// rejects reports whether a verdict ends the wait of work that cannot be placed.
func rejects(v *rules.Verdict) bool {
	app := v.Demand.App
	patient := v.Reason == events.ReasonStaleView || v.Reason == events.ReasonLocalityWait || v.State.Parked(v.Demand) != ""
	return v.Final || app.Policy().Hold == 0 && !patient && (app.Attempt == 0 || app.Past().Retired != app.Attempt)
}

// isNews reports whether a demand's tenant has yet to be given a verdict's reason. Each is given once in a wait,
// so a subcluster that comes and goes does not repeat it for all that waits.
func isNews(v *rules.Verdict) bool {
	w := v.Demand.Waiter
	switch {
	case w == nil:
		return true
	case rules.AwaitsRoom(v.Reason):
		return w.Told&state.RoomReasons == 0
	}
	return w.Told&state.ReasonsOf(v.Reason) == 0 && v.Reason != events.ReasonStaleView && v.State.Parked(v.Demand) == ""
}

func (t *step) reject(v *rules.Verdict, reason events.Reason, message string) {
	d := v.Demand
	if d.Homeless() {
		t.logRooms(v.Label)
		t.emit(d.App, (*events.AppRejected)(unplaced(v, reason, message)))
		return
	}
	t.fact(&facts.GivenUp{Demand: d.Name()})
	t.emit(d.App, (*events.ContainersRejected)(unmet(d.App, d.ID, reason, message, v.Excluded())))
}

func unplaced(v *rules.Verdict, reason events.Reason, message string) *events.Unplaced {
	app := v.Demand.App
	return &events.Unplaced{Tenant: app.Tenant(), App: app.Name, Queue: app.Account.Queue, Reason: reason, Message: message, Excluded: v.Excluded()}
}

func unmet(app *state.App, id int64, reason events.Reason, message string, excluded events.Excluded) *events.Unmet {
	return &events.Unmet{Tenant: app.Tenant(), App: app.Name, ID: id, Reason: reason, Message: message, Excluded: excluded}
}

// DryRun returns what Step would make of a submission that came now, and changes nothing.
func (r *Router) DryRun(in *events.Input) events.Decision {
	t := &step{Router: r, in: in, dry: true, decision: events.Decision{ConfigVersion: r.state.ConfigVersion()}}
	switch in.Data.(type) {
	case *events.AppSubmitted, *events.Malformed:
		if admitted, ok := t.admit(); ok {
			t.decide(&admitted.App.First)
		}
	default:
		t.refuse(events.ReasonUnknownType, "type", "a dry run takes an app.submitted")
	}
	return t.decision
}
