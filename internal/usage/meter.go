package usage

import (
	"cmp"
	"maps"
	"time"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/resources"
)

// meter follows events in the order of the log, and charges what they say is running.
type meter struct {
	by By
	// now only moves forwards, so that a clock that stepped back charges no hour twice.
	since, now time.Time
	// counting is false while the events before the range bring the live work up to date.
	counting bool

	apps     map[appName]*app
	feedback map[string]bool // by subcluster
	units    map[string]resources.Unit
	rows     map[Group]*Row
	assumed  map[string]bool
}

type appName struct{ tenant, app string }

// app is a live application.
type app struct {
	tenant, queue string
	home          string // of its last attempt
	attempt       int32
	waitingSince  time.Time // zero while it is placed
	parts         map[partName]*part
	containers    map[containerName]*part // nil for one that has ended
}

type partName struct {
	subcluster string
	id         int64
}

type containerName struct{ subcluster, name string }

// part is what one subcluster has been asked for under one id.
type part struct {
	subcluster string
	size       resources.Resource
	// assumed says that the subcluster gives no feedback, so what it was asked for is taken to run.
	assumed                     bool
	requested, granted, running int32
	chargedTo                   time.Time
}

func newMeter(by By, since time.Time) *meter {
	return &meter{
		by: by, since: since, apps: map[appName]*app{}, feedback: map[string]bool{}, rows: map[Group]*Row{}, assumed: map[string]bool{},
		units: map[string]resources.Unit{resources.Memory: "Gi", resources.VCores: ""},
	}
}

func (m *meter) advance(to time.Time) {
	if to.After(m.now) {
		m.now = to
	}
}

// row returns the row to which an application's work on a subcluster counts.
func (m *meter) row(a *app, subcluster string) *Row {
	var group Group
	if m.by.Tenant {
		group.Tenant = a.tenant
	}
	if m.by.Queue {
		group.Queue = a.queue
	}
	if m.by.Subcluster {
		group.Subcluster = subcluster
	}
	row := m.rows[group]
	if row == nil {
		row = &Row{Group: group, Hours: map[string]float64{}}
		m.rows[group] = row
	}
	return row
}

// charge brings a part's hours up to now. It comes before any change to the part's counts.
func (m *meter) charge(a *app, p *part) {
	from := p.chargedTo
	if from.Before(m.since) {
		from = m.since
	}
	p.chargedTo = m.now
	containers := p.running
	if p.assumed {
		containers += max(p.requested-p.granted, 0)
	}
	if containers == 0 || !m.now.After(from) {
		return
	}
	if containers > p.running {
		m.assumed[p.subcluster] = true
	}
	row, hours := m.row(a, p.subcluster), float64(containers)*m.now.Sub(from).Hours()
	for _, amount := range p.size {
		if amount.Value != 0 {
			row.Hours[amount.Name] += hours * m.quantity(amount)
		}
	}
}

// quantity expresses an amount in its type's unit. For a custom type that is the first unit seen, since a
// config can change it.
func (m *meter) quantity(amount resources.Amount) float64 {
	unit, known := m.units[amount.Name]
	if !known {
		unit, m.units[amount.Name] = amount.Unit, amount.Unit
	}
	if amount.Name == resources.Memory {
		amount.Unit = cmp.Or(amount.Unit, resources.MemoryUnit)
	}
	return amount.Float() * amount.Unit.Size() / unit.Size()
}

// follow takes one event, as decode gives it.
func (m *meter) follow(event any) {
	switch e := event.(type) {
	case *events.ViewChanged:
		m.feedback[e.Subcluster] = e.Feedback
	case *held:
		m.wait(m.open(e.Tenant, e.App, e.Queue))
	case *placed:
		m.place(m.open(e.Tenant, e.App, e.Queue), e.Subcluster, e.Attempt)
	case *rejected:
		m.close(m.open(e.Tenant, e.App, e.Queue), e.App, func(row *Row) { row.Rejected++ })
	case *events.AppClosed:
		m.with(e.Tenant, e.App, func(a *app) { m.close(a, e.App, func(row *Row) { *row.outcome(e)++ }) })
	case *requested:
		m.with(e.Tenant, e.App, func(a *app) { m.request(a, e) })
	case *events.ContainersMatched:
		m.with(e.Tenant, e.App, func(a *app) { m.start(a, e) })
	case *events.ContainersEnded:
		m.with(e.Tenant, e.App, func(a *app) { m.end(a, e.Subcluster, e.Attempt, e.Containers) })
	case *events.AppRefused:
		if e.ID == nil || *e.ID == 0 { // The refusal of one ask stops nothing that runs.
			m.with(e.Tenant, e.App, func(a *app) { m.stop(a, e.Subcluster, e.Attempt, nil) })
		}
	case *events.ContainersReleased:
		m.with(e.Tenant, e.App, func(a *app) { m.stop(a, e.Subcluster, e.Attempt, e.Containers) })
	case *events.AppPreempted:
		m.with(e.Tenant, e.App, func(a *app) {
			m.stop(a, e.Subcluster, e.Attempt, e.Containers)
			if m.counting {
				m.row(a, e.Subcluster).Preemptions++
			}
		})
	}
}

// with passes over events about an application that is not live, such as a late report.
func (m *meter) with(tenant, name string, use func(*app)) {
	if a := m.apps[appName{tenant, name}]; a != nil {
		use(a)
	}
}

// open finds an application, or begins it: a submission's first decision bears the submission's time.
func (m *meter) open(tenant, name, queue string) *app {
	a := m.apps[appName{tenant, name}]
	if a == nil {
		a = &app{tenant: tenant, queue: queue, waitingSince: m.now}
		m.apps[appName{tenant, name}] = a
	}
	return a
}

// wait ends the application's attempt, if it has one.
func (m *meter) wait(a *app) {
	m.stopAll(a)
	if a.waitingSince.IsZero() {
		a.waitingSince = m.now
	}
}

func (m *meter) place(a *app, home string, attempt int32) {
	m.wait(a)
	if m.counting {
		row, waited := m.row(a, home), m.now.Sub(a.waitingSince).Seconds()
		row.Attempts++
		row.waited += waited
		row.MaxWaitSeconds = max(row.MaxWaitSeconds, waited)
	}
	a.home, a.attempt, a.waitingSince = home, attempt, time.Time{}
}

func (m *meter) close(a *app, name string, count func(*Row)) {
	m.stopAll(a)
	if m.counting {
		count(m.row(a, a.home))
	}
	delete(m.apps, appName{a.tenant, name})
}

// outcome picks the count for a closing. The first release gave only a reason.
func (r *Row) outcome(closed *events.AppClosed) *int {
	switch {
	case closed.Outcome == events.OutcomeSucceeded:
		return &r.Succeeded
	case closed.Outcome == events.OutcomeFailed:
		return &r.Failed
	case closed.Outcome == events.OutcomeTimedOut:
		return &r.TimedOut
	case closed.Outcome == events.OutcomeCancelled, closed.Outcome == "" && closed.Reason == events.ReasonCancelled:
		return &r.Cancelled
	}
	return &r.Unknown
}

func (m *meter) request(a *app, e *requested) {
	for _, ask := range e.Asks {
		if ask.Name != events.Any {
			continue
		}
		name := partName{e.Subcluster, ask.ID}
		p := a.parts[name]
		if p == nil {
			p = &part{subcluster: e.Subcluster}
			if a.parts == nil {
				a.parts, a.containers = map[partName]*part{}, map[containerName]*part{}
			}
			a.parts[name] = p
		}
		m.charge(a, p)
		p.size, p.requested, p.assumed = ask.Resource, ask.Count, !m.feedback[e.Subcluster]
	}
}

func (m *meter) start(a *app, e *events.ContainersMatched) {
	p := a.parts[partName{e.Subcluster, e.ID}]
	if p == nil {
		return
	}
	m.charge(a, p)
	for _, granted := range e.Containers {
		p.granted++
		name := containerName{e.Subcluster, granted.Container}
		if _, endedEarly := a.containers[name]; !endedEarly {
			p.running++
			a.containers[name] = p
		}
	}
}

// end stops the clocks of containers. It remembers them for as long as the attempt lasts, since an end
// may be reported before its grant.
func (m *meter) end(a *app, subcluster string, attempt int32, names []string) {
	if a.containers == nil || attempt != a.attempt {
		return
	}
	for _, name := range names {
		if p := a.containers[containerName{subcluster, name}]; p != nil {
			m.charge(a, p)
			p.running--
		}
		a.containers[containerName{subcluster, name}] = nil
	}
}

// stop ends the containers named, or with none, all that the attempt has on a subcluster.
func (m *meter) stop(a *app, subcluster string, attempt int32, names []string) {
	switch {
	case len(names) > 0:
		m.end(a, subcluster, attempt, names)
	case attempt != a.attempt:
	case subcluster == a.home:
		m.wait(a)
	default:
		for name, p := range a.parts {
			if name.subcluster == subcluster {
				m.charge(a, p)
				delete(a.parts, name)
			}
		}
		maps.DeleteFunc(a.containers, func(name containerName, _ *part) bool { return name.subcluster == subcluster })
	}
}

func (m *meter) stopAll(a *app) {
	for _, p := range a.parts {
		m.charge(a, p)
	}
	a.parts, a.containers = nil, nil
}
