package router

import (
	"cmp"
	"slices"
	"time"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/router/facts"
	"github.com/heddle-io/heddle/internal/router/rules"
	"github.com/heddle-io/heddle/internal/router/state"
)

// StoredSince tells a router that is about to decide when its log came to be where it is, and the log's last sequence.
// If the log has older ticks it was restored from a backup. StoredSince reports whether that is news.
func (r *Router) StoredSince(since time.Time, last uint64) (restored bool) {
	s := r.state
	if s.LastTick.IsZero() || !s.LastTick.Before(since) || s.Restored.Time == since.UnixNano() {
		return false
	}
	r.restored = &facts.Restored{Time: since.UnixNano(), Through: last}
	return true
}

// lastRestore returns the restore about which subclusters are to recall their attempts, if any.
func (r *Router) lastRestore() *events.Restored {
	switch s := r.state; {
	case r.restored != nil:
		return &events.Restored{Time: time.Unix(0, r.restored.Time).UTC(), LogSeq: s.Seq}
	case s.Recalling():
		return &events.Restored{Time: time.Unix(0, s.Restored.Time).UTC(), LogSeq: s.RestoredSeq}
	}
	return nil
}

// admitRecall accepts word of an attempt that a restore has taken from the log. Of several, the latest stands.
func (t *step) admitRecall(data *events.AppRecalled) (a admission, accepted bool) {
	s := t.state
	app := s.App(data.Tenant, data.App)
	switch {
	case t.isLost(&data.Report) && app == nil && data.Outcome != "":
		a.answer = func() {
			t.fact(&facts.EndRecalled{
				Demand: facts.Demand{Tenant: data.Tenant, App: data.App}, Subcluster: data.Subcluster, Set: data.Set,
				Attempt: data.Attempt, Outcome: data.Outcome, ExitCode: data.ExitCode, Message: events.Clip(data.Message, 256),
			})
		}
	case app == nil:
	case t.isLost(&data.Report):
		if _, err := s.SizeNow(&app.First); err == nil || !data.Running {
			a.answer = func() {
				t.placeAsRecalled(app, data)
				t.endAsRecalled(app, data)
			}
		}
	case s.Recalling() && app.Attempt == data.Attempt && app.Home != nil && app.Home.Name == data.Subcluster:
		a.answer = func() { t.endAsRecalled(app, data) }
	}
	return a, a.answer != nil || t.passOver()
}

// isLost reports whether a report is about a later attempt than the log shows, and a restore can explain that.
func (t *step) isLost(report *events.Report) bool {
	s := t.state
	if !s.Recalling() || !s.CanAdd(report.Subcluster) {
		return false
	}
	if names, bounded := s.Config.Boundaries[report.Tenant]; bounded && !slices.Contains(names, report.Subcluster) {
		return false
	}
	if app := s.App(report.Tenant, report.App); app != nil {
		return report.Attempt > app.Attempt
	}
	ending, _ := t.ending(report.Tenant, report.App)
	return report.Attempt > ending.Attempt
}

// asRecall lets an end that waited for Heddle to come back count too.
func asRecall(data *events.AppFinished) *events.AppRecalled {
	return &events.AppRecalled{Report: data.Report, Outcome: cmp.Or(data.Outcome, events.OutcomeUnknown), ExitCode: data.ExitCode, Message: data.Reason}
}

// placeAsRecalled makes a recalled attempt the live one, whatever room there is. The attempts that it passes over
// count as failed, so that an application never gets more retries than it asked for.
func (t *step) placeAsRecalled(app *state.App, data *events.AppRecalled) {
	s, d := t.state, &app.First
	failures := min(data.Attempt-app.Attempt-1, app.Wishes.Retries)
	if app.Home != nil {
		failures++
		t.stop(app, app.Home, events.ReasonOldAttempt)
	}
	t.fact(&facts.Recalled{Demand: d.Name(), Subcluster: data.Subcluster, Failures: failures})
	home, labels := s.Subcluster(data.Subcluster), s.LabelsOf(d)
	label := labels[max(slices.IndexFunc(labels, func(label string) bool { return home.Pool(label) != nil }), 0)]
	t.emit(app, &events.AppPlaced{
		Tenant: data.Tenant, App: data.App, Queue: app.Account.Queue, Subcluster: home.Name, Attempt: data.Attempt, Label: label,
		Policy: string(app.Policy().Route), Reason: events.ReasonRecalled,
	})
	if data.Running {
		size, _ := s.SizeNow(d)
		request := liveRequest(app, home)
		request.Asks = t.appendAsks(nil, d, rules.Work{State: s, Demand: d, Size: size}.SizeOn(home), nil, state.Place{Name: events.Any, Count: d.Count}, nil, true)
		t.emit(app, &request)
	}
}

// endAsRecalled ends the live attempt, unless it still runs.
func (t *step) endAsRecalled(app *state.App, data *events.AppRecalled) {
	switch {
	case data.Running:
	case data.Outcome == "":
		t.stop(app, app.Home, events.ReasonOldAttempt)
	case data.Outcome == events.OutcomeCancelled:
		t.cancel(app, "")
	default:
		t.finish(app, &events.AppFinished{Outcome: data.Outcome, ExitCode: data.ExitCode, Reason: data.Message})
	}
}
