// Package state owns the router's data, and the mutators that change it.
//
// Every change is the recording of an input, an output or a note, so a state that decided and a state
// that only recorded are the same. Nothing here chooses: that is for the policy and split packages,
// which read the exported fields and never write them.
//
// Besides recorded data a State keeps indexes, such as the order of waiting work. Those are rebuilt on
// restore, and no decision may depend on whether they were.
package state

import (
	"time"

	"github.com/tidwall/btree"

	"github.com/heddle-io/heddle/internal/config"
	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/resolver"
	"github.com/heddle-io/heddle/internal/resources"
)

// Limits bounds what grows with use. Decisions depend on it, so only tests change it.
type Limits struct {
	Tracked    int // held applications, those on subclusters with feedback, and their asks and containers
	Untracked  int // applications on subclusters without feedback; the oldest is forgotten
	Closed     int // records of closed applications; the oldest is forgotten
	EventIDs   int // remembered events; the oldest is forgotten
	Agenda     int // tasks left over from earlier steps
	AppAsks    int // ids of one application
	AppSpecs   int // process specs of one application
	AppRecords int // containers of one attempt, running or not
}

// DefaultLimits are the limits of this rules version.
var DefaultLimits = Limits{
	Tracked: 2_000_000, Untracked: 1_000_000, Closed: 1_000_000, EventIDs: 1_000_000,
	Agenda: 1_000_000, AppAsks: 100_000, AppSpecs: 1_000, AppRecords: 1_000_000,
}

// Progress is the part of the state that is plain values.
type Progress struct {
	Seq      uint64        // of the last input
	Now      time.Duration // service time
	LastTick time.Time     // the stream's timestamp; zero before the first tick

	Heard      bool // some subcluster has sent a heartbeat
	HeardAt    time.Duration
	Discovered bool // `discovery` has passed since then

	Stale      bool // an input came long after the last tick, and no fresh tick has since
	Gathering  bool // more view entries of the same moment follow
	Unfinished bool // the last step left work over
	Reviewing  bool // waiting work has yet to hear whether its reason changed

	FirstTask uint64 // the number of the agenda's first task
	Tickets   uint64 // numbers waiters and nodes in the order that they came
}

// State is all that the router knows. One goroutine owns it.
type State struct {
	Progress
	Limits Limits

	Config   *config.Config
	Versions []events.ConfigVersion // oldest first
	parts    []string               // of a config on its way

	Catalog      *resources.Catalog
	MaxContainer resources.Vector // Unlimited where the config sets none
	minContainer resources.Vector
	sizes        map[string]*Size
	scratch      resources.Vector
	keyScratch   []byte

	Resolver    *resolver.Resolver
	Subclusters []*Subcluster // by name
	byName      map[string]*Subcluster
	Capacity    resources.Vector // of all running nodes
	roomy       roomy
	changes     changes
	nodeCount   int
	// Unannounced is true when some subcluster's state may differ from what was last published.
	Unannounced bool

	Queues   map[string]*Queue
	accounts map[*config.Policy]*Account
	hashes   bool // some policy routes by hash

	tenants   map[string]*Tenant
	Apps      btree.Map[uint64, *App] // by the sequence of their submission
	untracked btree.Map[uint64, *App]
	tracked   int
	Held      int  // applications without a home
	recent    *App // saves look-ups while one step records several things about one application

	closed memory[Closed]
	seen   memory[uint64] // event key to content

	agenda []Task
	timers *btree.BTreeG[timer]

	Waiting Waiting

	saving *Snapshot
	epoch  uint32
}

// New returns the state before the first input.
func New() *State {
	s := &State{
		Limits:   DefaultLimits,
		Catalog:  resources.NewCatalog(),
		Resolver: resolver.New(),
		sizes:    map[string]*Size{},
		byName:   map[string]*Subcluster{},
		Queues:   map[string]*Queue{},
		tenants:  map[string]*Tenant{},
		timers:   btree.NewBTreeGOptions(timer.before, unlocked),
	}
	s.Waiting.init()
	s.useConfig(config.Default())
	s.Reviewing = false
	return s
}

var unlocked = btree.Options{NoLocks: true}

func (s *State) ticket() uint64 {
	s.Tickets++
	return s.Tickets
}

// review has all waiting work looked at again, and told if its reason has changed.
func (s *State) review() {
	s.Reviewing = true
	s.Waiting.doubtAll = true
	s.Waiting.era++
}
