// Package simulate runs a trace of jobs through the real fold and router, against modelled subclusters
// that start what they are sent, and measures what the jobs' owners would have seen.
//
// Messages take no time and nodes never fail. The clock moves from one event to the next.
package simulate

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"time"

	"github.com/heddle-io/heddle/internal/config"
	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/offline"
	"github.com/heddle-io/heddle/internal/resources"
)

// Scenario is one way to route a trace.
type Scenario struct {
	Name           string
	Config         *config.Config
	ReportInterval time.Duration // between a node's reports of what it has available
	Feedback       bool          // subclusters report each start and end
	Pooled         bool          // all nodes are one subcluster

	// exhaustive has every node report and every tick logged, to show that skipping them changes nothing.
	exhaustive bool
}

// run is what becomes of one job.
type run struct {
	job      *Job
	cluster  *cluster         // where it was sent
	each     resources.Vector // a container, as the router requested it
	attempt  int32
	arrival  int // its place in the subcluster's queue
	shares   []share
	started  bool
	start    time.Duration
	rejected events.Reason
	left     time.Duration // when it was rejected
}

func (r *run) end() time.Duration { return r.start + r.job.Duration }

type appName struct{ tenant, app string }

type simulation struct {
	Scenario
	driver   *offline.Driver
	catalog  *resources.Catalog
	clusters []*cluster
	byName   map[string]*cluster

	runs      []run // in order of submission
	byApp     map[appName]*run
	submitted int
	running   queue[*run]
	resolved  int // jobs that have ended or been rejected

	now        time.Duration
	lastReport time.Duration
	reportOwed bool

	// The driver must not be called from within a step, so both directions are queued.
	decided  []events.OutputData
	feedback []*events.Input

	heartbeat events.Heartbeat
}

const never = time.Duration(math.MaxInt64)

// epoch is time zero of a trace.
var epoch = time.Unix(0, 0).UTC()

// Run simulates a scenario. It calls progress now and then with the number of jobs done since last time.
func Run(ctx context.Context, trace *Trace, scenario Scenario, progress func(jobs int)) (*Result, error) {
	s, err := newSimulation(trace, scenario)
	if err != nil {
		return nil, err
	}
	const turnsPerCheck = 1024
	for turn, shown := 0, 0; ; turn++ {
		more, err := s.turn()
		if err != nil {
			return nil, err
		}
		if !more || turn%turnsPerCheck == 0 {
			if err := ctx.Err(); err != nil {
				return nil, err
			}
			progress(s.resolved - shown)
			shown = s.resolved
		}
		if !more {
			return s.measure(), nil
		}
	}
}

func newSimulation(trace *Trace, scenario Scenario) (*simulation, error) {
	s := &simulation{
		Scenario: scenario,
		byName:   make(map[string]*cluster),
		runs:     make([]run, len(trace.Jobs)),
		byApp:    make(map[appName]*run, len(trace.Jobs)),
	}
	s.running.before = func(a, b *run) bool {
		return cmp.Or(cmp.Compare(a.end(), b.end()), cmp.Compare(a.job.line, b.job.line)) < 0
	}
	for i := range trace.Jobs {
		job := &trace.Jobs[i]
		s.runs[i].job, s.byApp[appName{job.Tenant, job.App}] = job, &s.runs[i]
	}

	subclusters, cfg := trace.Subclusters, scenario.Config
	if scenario.Pooled {
		var err error
		if subclusters, cfg, err = pool(subclusters, cfg); err != nil {
			return nil, err
		}
	}
	s.driver = offline.New(epoch, offline.Options{Observe: s.observe, Steady: true, EveryTick: scenario.exhaustive})
	if err := s.driver.Configure(cfg); err != nil {
		return nil, err
	}
	return s, s.join(subclusters)
}

// turn moves the clock to the next event and plays it. Within one moment, jobs end first, then nodes
// report, and then jobs arrive.
func (s *simulation) turn() (more bool, err error) {
	next := s.nextEvent()
	if next == never {
		// Only a timer can still place or reject anything.
		if _, timer := s.driver.Router().NextTimer(); !timer || s.driver.Router().Waiting() == 0 {
			return false, nil
		}
	}
	if s.now >= offline.MaxSpan {
		return false, fmt.Errorf("jobs are still waiting or running after %d years", offline.MaxYears)
	}
	s.driver.Hop(epoch.Add(min(next, offline.MaxSpan)))
	s.now = s.driver.Now().Sub(epoch)

	s.endJobs()
	if err := s.exchange(); err != nil {
		return false, err
	}
	if s.nextReport() == s.now {
		if err := s.report(); err != nil {
			return false, err
		}
	}
	s.lastReport = s.now // this moment's turn to report is over, whether or not there was news
	for s.submitted < len(s.runs) && s.runs[s.submitted].job.Submit <= s.now {
		s.submit(s.runs[s.submitted].job)
		s.submitted++
		if err := s.exchange(); err != nil {
			return false, err
		}
	}
	return s.resolved < len(s.runs), nil
}

func (s *simulation) nextEvent() time.Duration {
	next := s.nextReport()
	if s.submitted < len(s.runs) {
		next = min(next, s.runs[s.submitted].job.Submit)
	}
	if s.running.Len() > 0 {
		next = min(next, s.running.items[0].end())
	}
	return next
}

func (s *simulation) submit(job *Job) {
	submission := &events.AppSubmitted{
		Tenant: job.Tenant, App: job.App, Queue: job.Queue,
		Priority: job.Priority, Count: job.Count, Resource: job.Resource,
	}
	if home := s.byName[job.Home]; home != nil && !s.Pooled {
		submission.Locality = home.locality
	}
	s.driver.Log(&events.Input{Sender: job.Tenant, Data: submission})
}

// endJobs frees all that ends now before it starts anything, so that the oldest job sees all the room.
func (s *simulation) endJobs() {
	var relieved []*cluster
	for s.running.Len() > 0 && s.running.items[0].end() <= s.now {
		r := s.running.pop()
		if len(r.cluster.freed) == 0 {
			relieved = append(relieved, r.cluster)
		}
		r.cluster.release(r)
		r.shares = nil
		s.resolved++
		s.reportOwed = true
		s.tellFinished(r)
	}
	for _, c := range relieved {
		c.startWaiting(s.start)
	}
}

func (s *simulation) start(r *run) {
	r.started, r.start = true, s.now
	s.running.push(r)
	s.reportOwed = true
	s.tellGranted(r)
}

func (s *simulation) observe(_ *events.Input, decision *events.Decision) {
	for _, output := range decision.Outputs {
		s.decided = append(s.decided, output.Data)
	}
}

// exchange passes messages between the router and the subclusters until neither has more to say.
func (s *simulation) exchange() error {
	for sent := 0; ; sent++ {
		for _, output := range s.decided {
			if err := s.obey(output); err != nil {
				return err
			}
		}
		s.decided = s.decided[:0]
		if sent == len(s.feedback) {
			s.feedback = s.feedback[:0]
			return nil
		}
		s.driver.Log(s.feedback[sent])
	}
}

func (s *simulation) obey(output events.OutputData) error {
	switch output := output.(type) {
	case *events.ContainersRequested:
		r := s.byApp[appName{output.Tenant, output.App}]
		if r.cluster != nil {
			return fmt.Errorf("job %s was requested twice, which the model has no cause for", output.App)
		}
		each, err := s.catalog.Vector(nil, output.Asks[0].Resource, resources.RoundUp)
		if err != nil {
			// With `fit: false` a job can be sent where no node has its type. It never starts.
			r.cluster = s.byName[output.Subcluster]
			return nil
		}
		r.each, r.attempt = each, output.Attempt
		if s.byName[output.Subcluster].admit(r) {
			s.start(r)
		}
	case *events.AppRejected:
		r := s.byApp[appName{output.Tenant, output.App}]
		r.rejected, r.left = output.Reason, s.now
		s.resolved++
	case *events.ContainersReleased:
		return fmt.Errorf("job %s was stopped (%s), which the model has no cause for", output.App, output.Reason)
	case *events.InputRefused:
		return fmt.Errorf("at %v of the trace the router refused an event: %s", s.now, output.Message)
	}
	return nil
}
