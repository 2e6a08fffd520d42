// Package state is what the router knows. It changes only by applying an input, an output or a fact, so a
// router that decided and one that only recorded are the same.
//
// Nothing here chooses, and applying never reads a work list, so no change of rules can make an old log
// unreadable. Other packages read the exported fields and never write them; they learn what to look at again
// from Changes.
package state

import (
	"math"
	"time"

	"github.com/tidwall/btree"

	"github.com/heddle-io/heddle/internal/config"
	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/resolver"
	"github.com/heddle-io/heddle/internal/resources"
	"github.com/heddle-io/heddle/internal/router/facts"
	"github.com/heddle-io/heddle/internal/router/room"
	"github.com/heddle-io/heddle/internal/router/shares"
)

// DefaultLimits are the limits of today's rules. Those in force come from the log.
var DefaultLimits = facts.Limits{
	Tracked: 2_000_000, Untracked: 1_000_000, Closed: 1_000_000, EventIDs: 1_000_000, Pending: 1_000_000,
	AppAsks: 100_000, AppSpecs: 1_000, AppRecords: 1_000_000, Ended: 1_000_000, Estimates: 100_000,
}

// Progress is the part of the state that is plain values.
type Progress struct {
	Rules    int // the version of the rules that made the last decision
	Limits   facts.Limits
	Seq      uint64        // of the last input
	Now      time.Duration // service time
	LastTick time.Time     // the stream's timestamp; zero before the first tick
	LastGap  time.Time     // of the input that showed the last outage

	Heard      bool // some subcluster has sent a heartbeat
	HeardAt    time.Duration
	Discovered bool // `discovery` has passed since then

	Stale      bool // there was an outage, and not every subcluster has been heard or declared silent since
	Gathering  bool // more view entries of the same moment follow
	Unfinished bool // the last step left work over

	Reviewing  bool   // waiting work has yet to hear whether its reason changed
	ReviewFrom uint64 // the submission at which that goes on, or 0

	Tickets uint64 // numbers nodes in the order that the resolver learnt them

	Restored    facts.Restored // the last restore from a backup
	RestoredSeq uint64         // the last input that the backup had decided
	RestoredAt  time.Duration
	Restoring   bool // the view has been stale since
}

// State is all that the router knows. One goroutine owns it.
type State struct {
	Progress

	Config   *config.Config
	Versions []events.ConfigVersion // oldest first
	Parts    []string               // of a config on its way
	Shares   *shares.Tree

	Catalog      *resources.Catalog
	MaxContainer resources.Vector // nil, or Unlimited in the types that the config leaves out
	minContainer resources.Vector
	sizes        room.Sizes
	scratch      resources.Vector

	Resolver    *resolver.Resolver
	Subclusters []*Subcluster // by name
	Standings   Standings
	Labels      map[string]*Label
	Capacity    resources.Vector // of all running nodes
	Standby     int              // nodes
	byName      map[string]*Subcluster
	nodeCount   int
	weights     map[*shares.Entry][2]*Weights
	even        *Weights       // of the entries that have no table
	barred      map[string]Set // by tenant

	Apps         btree.Map[uint64, *App] // by the sequence of their submission
	Stopping     btree.Map[uint64, *App] // those of which something has been preempted and has not yet ended
	Held         int                     // applications without a home
	Accounts     map[AccountKey]*Account
	Estimates    map[AccountKey]Estimate
	Sets         map[SetKey]*AppSet
	Pending      []*PendingAsk  // oldest first
	Claims       []*Claim       // in the order of their demands
	Reservations []*Reservation // likewise
	Quotas       map[*shares.Entry]*Reservation
	tenants      map[string]*Tenant
	untracked    btree.Map[uint64, *App]
	tracked      int
	recent       *App // saves look-ups while one step applies several things about one application
	ranked       bool // accounts keep their live attempts in order

	Closed Memory[Closed]
	Seen   Memory[uint64] // event key to content
	Ended  Memory[uint8]  // the names of containers that are over

	sinceTick time.Duration // how long after the last tick this input came, by which service time is behind
	timers    *btree.BTreeG[timer]
	changes   Changes
	loosened  []*Pool
	yielding  map[*Demand][]*App
	unsized   map[*Demand]bool // those that wait, and name a type which is not known

	save  func(*App)
	epoch uint32
}

// Changes is what has changed since they were last taken. Its lists may have repeats.
type Changes struct {
	// Unsettled are demands that may need a decision, and Waiting those whose waiting has changed.
	Unsettled, Waiting []*Demand
	Shares             []*shares.Share // of queues whose use or expected run time has changed
	Gains              []*Pool         // that may take work which they would not before

	Anything bool // waiting work may have become placeable in some other way
	Config   bool // there is another share tree
	Names    bool // names of nodes, racks, labels or subclusters may lead elsewhere
	Capacity bool
}

// New returns the state before the first input.
func New() *State {
	s := &State{
		Progress:  Progress{Limits: DefaultLimits},
		Catalog:   resources.NewCatalog(),
		Resolver:  resolver.New(),
		Labels:    map[string]*Label{},
		Accounts:  map[AccountKey]*Account{},
		Estimates: map[AccountKey]Estimate{},
		Sets:      map[SetKey]*AppSet{},
		byName:    map[string]*Subcluster{},
		yielding:  map[*Demand][]*App{},
		unsized:   map[*Demand]bool{},
		tenants:   map[string]*Tenant{},
		timers:    btree.NewBTreeGOptions(timer.before, unlocked),
	}
	s.useConfig(config.Default())
	s.Reviewing = false
	return s
}

var unlocked = btree.Options{NoLocks: true}

// TakeChanges shows what has changed since the last call. The function must not keep the lists.
func (s *State) TakeChanges(take func(*Changes)) {
	c := &s.changes
	take(c)
	*c = Changes{Unsettled: emptied(c.Unsettled), Waiting: emptied(c.Waiting), Shares: emptied(c.Shares), Gains: emptied(c.Gains)}
}

func emptied[T any](list []T) []T {
	if cap(list) > 1<<12 {
		return nil
	}
	clear(list)
	return list[:0]
}

// appendNew appends an item unless it is the last already.
func appendNew[T comparable](list []T, item T) []T {
	if len(list) > 0 && list[len(list)-1] == item {
		return list
	}
	return append(list, item)
}

func (s *State) unsettle(d *Demand) { s.changes.Unsettled = appendNew(s.changes.Unsettled, d) }

// review has all waiting work looked at again, and told if its reason has changed.
func (s *State) review() { s.Reviewing, s.ReviewFrom, s.changes.Anything = true, 0, true }

// Later adds a wait to a service time, without overflow.
func Later(at, wait time.Duration) time.Duration { return at + min(wait, Never-at) }

// Never is a service time that does not come.
const Never = time.Duration(math.MaxInt64)
