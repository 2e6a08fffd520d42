// Package simulate runs a trace of jobs through the real fold and router, against modelled subclusters
// that start what they are sent, and measures what the jobs' owners would have seen.
//
// Messages take no time and nodes never fail. The clock moves from one event to the next.
package simulate

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/heddle-io/heddle/internal/config"
	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/offline"
	"github.com/heddle-io/heddle/internal/resources"
	"github.com/heddle-io/heddle/internal/router/tree"
)

// Scenario is one way to route a trace.
type Scenario struct {
	Name   string
	Config *config.Config
	// With Feedback, subclusters report each start and end, so the router knows every node's room. Without,
	// nodes report what they have available, once in each ReportInterval.
	Feedback       bool
	ReportInterval time.Duration
	Pooled         bool // all nodes are one subcluster
	NoLimits       bool // jobs are submitted without their max_runtime
	// EASY has EASY backfill schedule the jobs in place of the router. Of the Config, only the units count.
	EASY bool

	// exhaustive has every node report and every tick logged, to show that skipping them changes nothing.
	exhaustive bool
}

// phase is how far a job has come.
type phase uint8

const (
	held   phase = iota // in no subcluster, or not yet submitted
	queued              // in a subcluster that has no room for it
	running
	// A job never leaves these.
	completed
	stopped // at its run-time limit
	rejected
)

// run is what becomes of one job.
type run struct {
	job       *Job
	phase     phase
	partition *partition       // where it was last sent
	each      resources.Vector // a container, as the router requested it
	attempt   int32
	waiter    *waiter // in its partition's backlog, while it is queued
	shares    []share

	since       time.Duration // when it last began to wait
	starts      int
	start       time.Duration // the last of them
	ran         bool          // that start was final and the job is over, so it has a wait
	left        time.Duration // when it came to its last phase
	preemptions int
	reason      events.Reason // for which it was rejected
}

// stint is a time for which a job held nodes, with the wait that led up to it.
type stint struct {
	run             *run
	cluster         *cluster
	since, from, to time.Duration
	wasted          bool // the job had to start again
}

// ending is when the given start of a job runs to its end, unless the job is stopped before.
type ending struct {
	run   *run
	start int
	at    time.Duration
}

// simulation is the jobs, the nodes and the clock. A federation or EASY backfill decides what starts.
type simulation struct {
	Scenario
	catalog  *resources.Catalog
	clusters []*cluster
	byName   map[string]*cluster

	runs      []run // in order of submission
	submitted int
	resolved  int // jobs in a last phase
	endings   tree.Heap[ending]
	stints    []stint

	now time.Duration
}

// scheduler decides where and when the jobs of a simulation start.
type scheduler interface {
	// turn moves the clock to the next event and plays it, or says that nothing more can happen.
	turn() (more bool, err error)
}

const never = time.Duration(math.MaxInt64)

var errEndless = fmt.Errorf("jobs are still waiting or running after %d years", offline.MaxYears)

// Run simulates a scenario. It calls progress now and then with the number of jobs done since last time.
func Run(ctx context.Context, trace *Trace, scenario Scenario, progress func(jobs int)) (*Result, error) {
	s, err := newSimulation(trace, scenario)
	if err != nil {
		return nil, err
	}
	var decider scheduler
	if scenario.EASY {
		decider = newEASY(s)
	} else if decider, err = newFederation(s); err != nil {
		return nil, err
	}
	const turnsPerCheck = 1024
	for turn, shown := 0, 0; ; turn++ {
		if s.now >= offline.MaxSpan {
			return nil, errEndless
		}
		more, err := decider.turn()
		if err != nil {
			return nil, err
		}
		more = more && s.resolved < len(s.runs)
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
	s := &simulation{Scenario: scenario, byName: make(map[string]*cluster), runs: make([]run, len(trace.Jobs))}
	s.endings.Before = func(a, b *ending) bool {
		return cmp.Or(cmp.Compare(a.at, b.at), cmp.Compare(a.run.job.line, b.run.job.line)) < 0
	}
	for i := range trace.Jobs {
		s.runs[i] = run{job: &trace.Jobs[i], since: trace.Jobs[i].Submit}
	}

	subclusters := trace.Subclusters
	var err error
	if scenario.Pooled {
		if subclusters, s.Config, err = pool(subclusters, s.Config); err != nil {
			return nil, err
		}
	}
	if s.catalog, err = catalogOf(subclusters, s.Config); err != nil {
		return nil, err
	}
	for _, subcluster := range subclusters {
		c, err := newCluster(subcluster, s.catalog)
		if err != nil {
			return nil, err
		}
		s.clusters, s.byName[c.name] = append(s.clusters, c), c
	}
	return s, nil
}

// catalogOf lists the types that the config declares or the nodes have.
func catalogOf(subclusters []Subcluster, cfg *config.Config) (*resources.Catalog, error) {
	names := slices.Sorted(maps.Keys(cfg.Units))
	for _, subcluster := range subclusters {
		for _, group := range subcluster.Groups {
			for _, amount := range group.Capacity {
				names = append(names, amount.Name)
			}
		}
	}
	catalog := resources.NewCatalog()
	for _, name := range names {
		if _, err := catalog.Declare(name, cfg.Units[name]); err != nil {
			return nil, err
		}
	}
	return catalog, nil
}

// nextJobEvent is when the next job arrives or ends.
func (s *simulation) nextJobEvent() time.Duration {
	next := s.nextEnd()
	if s.submitted < len(s.runs) {
		next = min(next, s.runs[s.submitted].job.Submit)
	}
	return next
}

func (s *simulation) nextEnd() time.Duration {
	for len(s.endings.Items) > 0 {
		if next := s.endings.Items[0]; next.run.phase == running && next.run.starts == next.start {
			return next.at
		}
		s.endings.Pop()
	}
	return never
}

// arrivals visits the jobs that are submitted now.
func (s *simulation) arrivals(yield func(*run) bool) {
	for s.submitted < len(s.runs) && s.runs[s.submitted].job.Submit <= s.now {
		s.submitted++
		if !yield(&s.runs[s.submitted-1]) {
			return
		}
	}
}

// ends visits the running jobs whose time is up. The caller must finish each.
func (s *simulation) ends(yield func(*run) bool) {
	for s.nextEnd() <= s.now {
		if !yield(s.endings.Pop().run) {
			return
		}
	}
}

// start runs a job on some nodes of its partition, for at most the given time.
func (s *simulation) start(r *run, shares []share, length time.Duration) {
	r.phase, r.shares, r.start = running, shares, s.now
	r.starts++
	r.partition.use(r, 1)
	s.endings.Push(ending{r, r.starts, s.now + min(length, offline.MaxSpan+1-s.now)}) // the clock stops before it could overflow
}

// move takes a job that is not yet over out of its subcluster, if it is in one, and into a phase. One that
// is held again has lost what it had done.
func (s *simulation) move(r *run, to phase) {
	switch r.phase {
	case queued:
		r.partition.waiting.remove(r)
	case running:
		r.partition.use(r, -1)
		r.shares = nil
		s.stints = append(s.stints, stint{r, r.partition.cluster, r.since, r.start, s.now, to == held})
		r.since, r.ran = s.now, to != held
	}
	r.phase = to
	if to != held {
		r.left = s.now
		s.resolved++
	}
}
