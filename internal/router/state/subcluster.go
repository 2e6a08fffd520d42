package state

import (
	"cmp"
	"slices"
	"time"

	"github.com/tidwall/btree"

	"github.com/heddle-io/heddle/internal/events"
)

// Subcluster is one member of the federation.
type Subcluster struct {
	// State is derived from Standing and the work that is left.
	State      events.SubclusterState
	Usable     bool  // State is active
	Unlabelled *Pool // nil when no node and no work is without a label
	Index      int   // its place in State.Subclusters
	NameHash   uint64
	// Version rises whenever State or the room in any pool changes. It is not recorded.
	Version uint64

	Standing
	Pools     map[string]*Pool
	Residents btree.Map[uint64, *App] // the applications whose live attempt has been sent here

	roomy   *roomy
	changes *changes
	work    int // applications whose home it is, and parts with containers that run or are owed
	nodes   map[string]*Node
	loads   map[string]*nodeLoad
}

// Standing is the part of a subcluster that is plain values.
type Standing struct {
	Name     string
	Live     bool          // heard, and not silent since
	Silent   bool          // heard once, and silent now
	SilentAt time.Duration // service time
	Feedback bool
	Free     []events.FreeRoom // as last reported

	Mark     Mark
	Refusals Refusals

	Announced events.SubclusterState
	Cause     events.Reason // of the last change
	Remarked  bool          // the mark has changed since the last announcement
}

// Mark is an operator's word. Its State is empty when there is none.
type Mark struct {
	State    events.SubclusterState
	Operator string
	Reason   string
	Until    time.Time
}

// Refusals is what automatic blacklisting goes by. Its times are service time.
type Refusals struct {
	Count int // applications refused since First, with no grant between
	First time.Duration
	// Until ends the current or the last automatic blacklisting, which lasted Penalty.
	Until       time.Duration
	Penalty     time.Duration
	Blacklisted bool
}

// RefusalWindow is the time within which refusals count together.
const RefusalWindow = time.Minute

// Pool returns the nodes that carry a label, or nil.
func (sub *Subcluster) Pool(label string) *Pool {
	if label == "" {
		return sub.Unlabelled
	}
	return sub.Pools[label]
}

// Subcluster returns a subcluster by name, or nil.
func (s *State) Subcluster(name string) *Subcluster { return s.byName[name] }

// CanAdd reports whether there is a place for a subcluster.
func (s *State) CanAdd(name string) bool {
	return s.byName[name] != nil || len(s.Subclusters) < events.MaxSubclusters || s.forgettable() != nil
}

// forgettable returns a subcluster that can make way for a new one, or nil.
func (s *State) forgettable() *Subcluster {
	var found *Subcluster
	for _, sub := range s.Subclusters {
		switch {
		case sub.Live || len(sub.Pools) > 0 || sub.Residents.Len() > 0:
		case sub.Mark.State == "":
			return sub
		case found == nil:
			found = sub
		}
	}
	return found
}

func (s *State) ensureSubcluster(name string) *Subcluster {
	if sub := s.byName[name]; sub != nil {
		return sub
	}
	if len(s.Subclusters) == events.MaxSubclusters {
		old := s.forgettable()
		s.Subclusters = slices.Delete(s.Subclusters, old.Index, old.Index+1)
		delete(s.byName, old.Name)
	}
	sub := &Subcluster{
		Standing: Standing{Name: name, Announced: events.SubclusterInactive}, State: events.SubclusterInactive,
		NameHash: HashName(name), roomy: &s.roomy, changes: &s.changes,
		Pools: map[string]*Pool{}, nodes: map[string]*Node{}, loads: map[string]*nodeLoad{},
	}
	at, _ := slices.BinarySearchFunc(s.Subclusters, name, func(sub *Subcluster, name string) int { return cmp.Compare(sub.Name, name) })
	s.Subclusters = slices.Insert(s.Subclusters, at, sub)
	s.byName[name] = sub
	for i, sub := range s.Subclusters {
		sub.Index = i
		s.changes.note(i)
	}
	for _, account := range s.accounts {
		account.weights, account.splitWeights = nil, nil
	}
	s.roomy = roomy{}
	s.Waiting.doubtAll = true
	s.relocate(true)
	return sub
}

func (sub *Subcluster) currentState() events.SubclusterState {
	switch {
	case sub.Mark.State == events.SubclusterDraining && sub.work == 0:
		return events.SubclusterDrained
	case sub.Mark.State != "":
		return sub.Mark.State
	case sub.Refusals.Blacklisted:
		return events.SubclusterBlacklisted
	case !sub.Live:
		return events.SubclusterInactive
	}
	return events.SubclusterActive
}

// restate brings a subcluster's State up to date after a change to what it derives from.
func (s *State) restate(sub *Subcluster, cause events.Reason) {
	was := sub.State
	sub.State = sub.currentState()
	sub.Usable = sub.State == events.SubclusterActive
	if sub.State == was {
		return
	}
	sub.Cause = cause
	sub.changed()
	s.Unannounced = true
	if cause != events.ReasonDrained {
		s.review()
	}
	if sub.State == events.SubclusterRemoved || sub.State == events.SubclusterBlacklisted && sub.Feedback {
		s.revisitResidents(sub)
	}
}

func (s *State) addWork(sub *Subcluster, n int) {
	if sub.work += n; sub.work == 0 && sub.State == events.SubclusterDraining {
		s.restate(sub, events.ReasonDrained)
	}
}

// revisitResidents puts the work that may have to leave a subcluster on the agenda.
func (s *State) revisitResidents(sub *Subcluster) {
	sub.Residents.Scan(func(_ uint64, app *App) bool {
		if sub.State == events.SubclusterRemoved {
			s.revisit(&app.First)
			return true
		}
		for d := range app.Demands() {
			if part := d.Part(sub); d.ID != 0 && part != nil && part.Outstanding() > 0 {
				s.revisit(d)
			}
		}
		return true
	})
}

func (s *State) recordMark(in *events.Input, marked *events.SubclusterMarked) {
	sub := s.ensureSubcluster(marked.Subcluster)
	mark := Mark{State: marked.State, Operator: in.Sender, Reason: marked.Reason, Until: marked.Until.UTC()}
	if marked.State == events.SubclusterActive {
		mark.State, mark.Until = "", time.Time{}
		sub.Refusals = Refusals{}
	}
	changed := mark.State != sub.Mark.State ||
		mark.State != "" && (mark.Operator != sub.Mark.Operator || mark.Reason != sub.Mark.Reason || !mark.Until.Equal(sub.Mark.Until))
	sub.Mark = mark
	s.restate(sub, events.ReasonMarked)
	if changed {
		sub.Cause, sub.Remarked, s.Unannounced = events.ReasonMarked, true, true
	}
}

// expireMarks ends the marks and automatic blacklistings whose time has come. An operator names a
// time of day, so a mark goes by the tick's timestamp.
func (s *State) expireMarks() {
	for _, sub := range s.Subclusters {
		if !sub.Mark.Until.IsZero() && !s.LastTick.Before(sub.Mark.Until) {
			sub.Mark = Mark{}
			s.restate(sub, events.ReasonMarkExpired)
		}
		if sub.Refusals.Blacklisted && s.Now >= sub.Refusals.Until {
			sub.Refusals.Blacklisted = false
			s.restate(sub, events.ReasonMarkExpired)
		}
	}
}

func (s *State) countRefusal(sub *Subcluster) {
	if sub.Refusals.Count == 0 || s.Now-sub.Refusals.First > RefusalWindow {
		sub.Refusals.Count, sub.Refusals.First = 0, s.Now
	}
	sub.Refusals.Count++
}

func (s *State) penalise(sub *Subcluster, penalty time.Duration) {
	sub.Refusals = Refusals{Blacklisted: true, Penalty: penalty, Until: s.Now + penalty}
	s.restate(sub, events.ReasonRefusals)
}

// Blacklisted reports whether an operator or its own refusals have blacklisted the subcluster.
func (sub *Subcluster) Blacklisted() bool { return sub.State == events.SubclusterBlacklisted }

// Announced says that every subcluster's state has been published.
func (s *State) Announced() { s.Unannounced = false }
