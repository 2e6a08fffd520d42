package router

import (
	"fmt"
	"slices"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/router/state"
)

// admitReport accepts a report about the live attempt from a subcluster to which that was sent. Any other
// is answered: with an order to stop if it shows that containers run, and else with a refusal, because a
// subcluster may well answer an order to stop by reporting the end.
func (r *Router) admitReport(report *events.Report) bool {
	s := r.state
	if app, _ := s.Reported(report); app != nil {
		r.wereAway = append(r.wereAway[:0], app.Away()...)
		return true
	}
	_, granted := r.in.Data.(*events.ContainersGranted)
	_, ended := r.in.Data.(*events.ContainersEnded)
	app := s.App(report.Tenant, report.App)
	if app == nil {
		closed, ok := s.ClosedApp(report.Tenant, report.App)
		switch {
		case !ok || granted && closed.Reason() == "":
			return r.refuseUnknown(report.Tenant, report.App)
		case granted && closed.State() == events.StateClosed:
			return r.orderStop(report, closed.Reason())
		case granted:
			return r.orderStop(report, events.ReasonOldAttempt)
		}
		return r.passOver()
	}
	stopped := app.Life != nil && slices.Contains(app.Life.Stopped, report.Subcluster)
	switch {
	case report.Attempt > app.Attempt:
		return r.refuse(events.ReasonUnknownApp, "attempt", fmt.Sprintf("application %q has had no attempt %d", app.Name, report.Attempt))
	case report.Attempt == app.Attempt && app.Home != nil && !stopped:
		return r.refuse(events.ReasonWrongSubcluster, "subcluster", fmt.Sprintf("attempt %d of application %q was not sent to %s", report.Attempt, app.Name, report.Subcluster))
	case granted || ended:
		return r.orderStop(report, events.ReasonOldAttempt)
	}
	return r.refuse(events.ReasonOldAttempt, "attempt", fmt.Sprintf("attempt %d of application %q is over on %s", report.Attempt, app.Name, report.Subcluster))
}

func (r *Router) orderStop(report *events.Report, reason events.Reason) bool {
	r.passOver()
	r.emit(nil, &events.ContainersReleased{Tenant: report.Tenant, App: report.App, Subcluster: report.Subcluster, Attempt: report.Attempt, Reason: reason})
	return false
}

func (r *Router) admitFinish(data *events.AppFinished) bool {
	app, sub := r.state.Reported(&data.Report)
	return sub == app.Home || r.refuse(events.ReasonWrongSubcluster, "subcluster",
		fmt.Sprintf("only the home of application %q can finish it; report containers.ended for the containers on %s", app.Name, sub.Name))
}

func (r *Router) admitEnds(data *events.ContainersEnded) bool {
	app, sub := r.state.Reported(&data.Report)
	return !slices.ContainsFunc(data.Containers, func(name string) bool { return app.Container(sub, name) == nil }) || r.admitRecords(app)
}

func (r *Router) admitRecords(app *state.App) bool {
	limit := r.state.Limits.AppRecords
	return app.Records() < limit || r.refuse(events.ReasonLimit, "containers", fmt.Sprintf("the attempt has had the limit of %d containers", limit))
}

// match is the containers of a grant that meet one demand, or that are beyond what it wants.
type match struct {
	demand     *state.Demand // may be nil for a surplus
	containers []events.Container
	surplus    bool
}

// maxGrantDemands bounds the outputs that answer one grant.
const maxGrantDemands = 400

// admitGrant works out which demands a grant meets: the one that it names, or else those of its priority
// in the order of their ids.
func (r *Router) admitGrant(data *events.ContainersGranted) bool {
	app, sub := r.state.Reported(&data.Report)
	fresh := freshContainers(app, sub, data.Containers)
	demands := app.WithPriority(data.Priority)
	if data.ID != nil {
		if demands = nil; app.Demand(*data.ID) != nil {
			demands = []*state.Demand{app.Demand(*data.ID)}
		}
	}
	r.grants = r.grants[:0]
	var last *state.Demand
	for _, d := range demands {
		part := d.Part(sub)
		if len(fresh) == 0 {
			break
		} else if part == nil {
			continue
		}
		last = d
		if n := min(len(fresh), int(part.Outstanding()), int(d.Count-d.Matched)); n > 0 {
			r.grants, fresh = append(r.grants, match{demand: d, containers: fresh[:n:n]}), fresh[n:]
		}
	}
	if len(fresh) > 0 {
		r.grants = append(r.grants, match{demand: last, containers: fresh, surplus: true})
	}
	if len(r.grants) > maxGrantDemands {
		return r.refuse(events.ReasonLimit, "containers", fmt.Sprintf("one grant may meet at most %d ids; report it in parts", maxGrantDemands))
	}
	return len(r.grants) == 0 || r.admitRecords(app)
}

// freshContainers leaves out those whose grant has been reported before.
func freshContainers(app *state.App, sub *state.Subcluster, granted []events.Container) []events.Container {
	fresh := make([]events.Container, 0, len(granted))
	named := make(map[string]bool, len(granted))
	for _, grant := range granted {
		c := app.Container(sub, grant.Container)
		if !named[grant.Container] && (c == nil || c.State == state.EndedBeforeGrant || c.State == state.LostBeforeGrant) {
			fresh = append(fresh, grant)
		}
		named[grant.Container] = true
	}
	return fresh
}

func (r *Router) matchGrant(data *events.ContainersGranted) {
	app, sub := r.state.Reported(&data.Report)
	for _, m := range r.grants {
		if !m.surplus {
			r.emit(app, (*events.ContainersMatched)(demandContainers(m.demand, sub.Name, m.containers)))
			continue
		}
		if m.demand != nil {
			r.noteDemand(state.NoteSurplus, m.demand, sub.Name, int64(len(m.containers)))
		}
		names := make([]string, len(m.containers))
		for i, c := range m.containers {
			names[i] = c.Container
		}
		r.emit(app, released(app, sub, events.ReasonSurplus, names))
	}
	clear(r.grants)
}

func demandContainers(d *state.Demand, subcluster string, containers []events.Container) *events.DemandContainers {
	return &events.DemandContainers{
		Tenant: d.App.Tenant.Name, App: d.App.Name, Subcluster: subcluster, ID: d.ID, Process: d.Details().Process, Containers: containers,
	}
}

// maxLossesTold bounds one containers.lost. Recording it puts the rest back on the agenda.
const maxLossesTold = 250

// tellLosses tells the tenant of a demand's lost containers, for one subcluster.
func (r *Router) tellLosses(d *state.Demand) {
	lost := d.Details().Lost
	if len(lost) == 0 {
		return
	}
	var containers []events.Container
	for _, loss := range lost[:min(len(lost), maxLossesTold)] {
		if loss.Subcluster != lost[0].Subcluster {
			break
		}
		containers = append(containers, loss.Container)
	}
	r.emit(d.App, (*events.ContainersLost)(demandContainers(d, lost[0].Subcluster, containers)))
}

// release stops the running containers that a tenant names. Other names have nothing left to stop.
func (r *Router) release(app *state.App, names []string) {
	if len(names) == 0 {
		return
	}
	running := make([][]string, len(r.state.Subclusters))
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		for _, c := range app.Named(name) {
			if c.State == state.Running {
				running[c.Subcluster.Index] = append(running[c.Subcluster.Index], name)
			}
		}
	}
	for i, names := range running {
		if len(names) > 0 {
			r.emit(app, released(app, r.state.Subclusters[i], events.ReasonReleased, names))
		}
	}
}
