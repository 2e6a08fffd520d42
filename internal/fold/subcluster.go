package fold

import (
	"slices"
	"strings"
	"time"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/resources"
)

// subcluster is what the fold knows of one subcluster, and what of that the log does not yet show.
type subcluster struct {
	name      string
	nodes     map[string]*node // by name in lower case
	spellings map[string]*node // by name as last written, where that differs
	capacity  resources.Vector // of all members, lost ones too
	labels    map[string]int   // members by label
	pools     []*pool          // by label

	silent   bool
	feedback bool
	promises int // live nodes whose latest heartbeat promised feedback

	heard         moment
	lastHeartbeat time.Time
	spell         uint32 // in which it was last heard
	unheard       int    // nodes in pools that have not been heard in this spell
	gatherUntil   moment
	// restored says that the log holds an earlier fold's figures, which are better than this one's until
	// the nodes have been heard.
	restored bool

	changed  []*node
	settled  []*node
	standing bool // silent, feedback or the members changed
	due      moment
	rest     moment // no view before this, unless the standing changes
	written  []events.FreeRoom
	// diverged says that the log's free figures may differ from written.
	diverged bool
}

func (f *Fold) addSubcluster(name string) *subcluster {
	s := &subcluster{
		name:      strings.Clone(name),
		nodes:     make(map[string]*node),
		spellings: make(map[string]*node),
		labels:    make(map[string]int),
		silent:    true,
		due:       never,
		diverged:  true,
	}
	f.subclusters[s.name] = s
	at, _ := slices.BinarySearchFunc(f.ordered, name, func(s *subcluster, name string) int {
		return strings.Compare(s.name, name)
	})
	f.ordered = slices.Insert(f.ordered, at, s)
	return s
}

func (s *subcluster) pending() bool { return s.standing || s.due != never }

func (s *subcluster) setPromise(n *node, promises bool) {
	switch {
	case promises && !n.promises:
		s.promises++
	case !promises && n.promises:
		s.promises--
	}
	n.promises = promises
}

// pool returns the pool of a label, which it adds if need be. Empty pools go when a view is written.
func (s *subcluster) pool(label string) *pool {
	at, found := slices.BinarySearchFunc(s.pools, label, func(p *pool, label string) int {
		return strings.Compare(p.label, label)
	})
	if !found {
		s.pools = slices.Insert(s.pools, at, newPool(label))
	}
	return s.pools[at]
}

// standingChanged has a subcluster's next view written within milliseconds.
func (f *Fold) standingChanged(s *subcluster) {
	s.standing = true
	f.membersDue = min(f.membersDue, max(f.soon(), f.membersRest))
}

// figuresChanged has a subcluster's next view written once its turn comes.
func (f *Fold) figuresChanged(s *subcluster) {
	if s.due == never {
		s.due = max(f.soon(), s.rest)
		f.viewsDue = min(f.viewsDue, s.due)
	}
}
