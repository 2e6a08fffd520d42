package state

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/tidwall/btree"
	"github.com/zeebo/xxh3"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/resources"
)

// Subcluster is one member of the federation.
type Subcluster struct {
	// State is derived from Standing and the work that is left.
	State      events.SubclusterState
	unlabelled *Pool
	step       resources.Vector
	Index      int // its place in State.Subclusters
	NameHash   uint64
	// Version rises whenever State or the room in any pool changes. It is not stored.
	Version uint64
	Standing

	Pools     map[string]*Pool
	Residents btree.Map[uint64, *App] // the applications whose live attempt has been sent here
	Owed      int                     // submissions with containers that it has yet to grant
	Refusing  map[string]Refusing     // by tenant
	Bars      map[string]Bar          // by tenant

	work  int // applications whose home it is, and parts with containers that run or are owed
	nodes map[string]*Node
}

// Standing is the part of a subcluster that is plain values. Its times are service time.
type Standing struct {
	Name     string
	Live     bool // heard, and not silent since
	Silent   bool // heard once, and silent now
	Unheard  bool // not heard since an outage
	SilentAt time.Duration
	Feedback bool
	Step     resources.Resource // as last reported, like Free
	Free     []events.FreeRoom
	Mark     Mark

	QuietSince time.Duration // its last report, or when it last owed nothing
	Stalled    bool
	StalledAt  time.Duration
	// OutgrownUntil is ShapeMemory after work last went elsewhere that was too large for it, or 0.
	OutgrownUntil time.Duration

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

// Refusing counts a tenant's applications that a subcluster has refused since First, with no grant between.
type Refusing struct {
	Count int
	First time.Duration
}

// Bar keeps a tenant's work off a subcluster until a service time. It is remembered for LongestBar after that.
type Bar struct{ Until, For time.Duration }

// RefusalWindow is the time within which refusals count together, and LongestBar the most that they lead to.
const (
	RefusalWindow = time.Minute
	LongestBar    = time.Hour
)

// Standings sorts the subclusters by how they stand.
type Standings struct {
	All, Removed, Blacklisted, Draining, Inactive, Stalled, Unheard, Outgrown Set
	Unannounced                                                               bool // some state differs from what was last published
}

// Usable reports whether the subcluster takes new work.
func (sub *Subcluster) Usable() bool { return sub.State == events.SubclusterActive && !sub.Unheard }

// Subcluster returns a subcluster by name, or nil.
func (s *State) Subcluster(name string) *Subcluster { return s.byName[name] }

// Named returns those of some subclusters that exist.
func (s *State) Named(names []string) (set Set) {
	for _, name := range names {
		if sub := s.byName[name]; sub != nil {
			set.Add(sub.Index)
		}
	}
	return set
}

// Barred returns the subclusters that are barred to a tenant for their refusals.
func (s *State) Barred(tenant string) Set { return s.barred[tenant] }

// CanAdd reports whether there is a place for a subcluster.
func (s *State) CanAdd(name string) bool {
	return s.byName[name] != nil || len(s.Subclusters) < events.MaxSubclusters || s.forgettable() != nil
}

// forgettable returns a subcluster that can make way for a new one, or nil.
func (s *State) forgettable() (found *Subcluster) {
	for _, sub := range s.Subclusters {
		switch {
		case sub.Live || len(sub.nodes) > 0 || sub.Residents.Len() > 0:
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
		s.reportFree(old, nil)
		for _, pool := range old.Pools {
			for len(pool.Past) > 0 {
				pool.forget(0)
			}
			s.prune(pool)
		}
		s.Subclusters = slices.Delete(s.Subclusters, old.Index, old.Index+1)
		delete(s.byName, old.Name)
	}
	sub := &Subcluster{
		Standing: Standing{Name: name, Announced: events.SubclusterInactive}, State: events.SubclusterInactive, NameHash: xxh3.HashString(name),
		Pools: map[string]*Pool{}, Refusing: map[string]Refusing{}, Bars: map[string]Bar{}, nodes: map[string]*Node{},
	}
	s.measureStep(sub)
	at, _ := slices.BinarySearchFunc(s.Subclusters, name, func(sub *Subcluster, name string) int { return cmp.Compare(sub.Name, name) })
	s.Subclusters = slices.Insert(s.Subclusters, at, sub)
	s.byName[name] = sub
	for i, sub := range s.Subclusters {
		sub.Index = i
	}
	s.governAll()
	s.sortSubclusters()
	s.changes.Names = true
	return sub
}

func (sub *Subcluster) currentState() events.SubclusterState {
	switch {
	case sub.Mark.State == events.SubclusterDraining && sub.work == 0:
		return events.SubclusterDrained
	case sub.Mark.State != "":
		return sub.Mark.State
	case !sub.Live:
		return events.SubclusterInactive
	case sub.Stalled:
		return events.SubclusterStalled
	}
	return events.SubclusterActive
}

// sortSubclusters works out the Standings, and who is barred where.
func (s *State) sortSubclusters() {
	t := &s.Standings
	*t, s.barred = Standings{All: FirstN(len(s.Subclusters))}, nil
	for i, sub := range s.Subclusters {
		switch sub.State {
		case events.SubclusterRemoved:
			t.Removed.Add(i)
		case events.SubclusterBlacklisted:
			t.Blacklisted.Add(i)
		case events.SubclusterDraining, events.SubclusterDrained:
			t.Draining.Add(i)
		case events.SubclusterInactive:
			t.Inactive.Add(i)
		case events.SubclusterStalled:
			t.Stalled.Add(i)
		}
		if sub.Unheard || s.Restoring {
			t.Unheard.Add(i)
		}
		if sub.OutgrownUntil != 0 {
			t.Outgrown.Add(i)
		}
		t.Unannounced = t.Unannounced || sub.State != sub.Announced || sub.Remarked
		for tenant, bar := range sub.Bars {
			if bar.Until > s.Now {
				if s.barred == nil {
					s.barred = map[string]Set{}
				}
				set := s.barred[tenant]
				set.Add(i)
				s.barred[tenant] = set
			}
		}
	}
}

// restate brings a subcluster's State up to date after a change to what it derives from.
func (s *State) restate(sub *Subcluster, cause events.Reason) {
	was := sub.State
	sub.State = sub.currentState()
	s.sortSubclusters()
	if sub.State == was {
		return
	}
	sub.Cause = cause
	sub.Version++
	if cause != events.ReasonDrained {
		s.review()
	}
	if sub.State == events.SubclusterRemoved || sub.State == events.SubclusterBlacklisted && sub.Feedback {
		s.unsettleResidents(sub)
	}
}

func (s *State) addWork(sub *Subcluster, n int) {
	sub.work += n
	if sub.work == 0 && sub.State == events.SubclusterDraining {
		s.restate(sub, events.ReasonDrained)
	}
}

func (s *State) addOwed(sub *Subcluster, n int) {
	if sub.Owed == 0 || sub.Owed+n == 0 {
		s.hearFrom(sub)
	}
	sub.Owed += n
}

// hearFrom follows any sign that a subcluster is not stalled.
func (s *State) hearFrom(sub *Subcluster) {
	sub.QuietSince = s.Now
	if sub.Stalled {
		sub.Stalled = false
		s.restate(sub, events.ReasonReported)
	}
}

// unsettleResidents has the work looked at that may have to leave a subcluster.
func (s *State) unsettleResidents(sub *Subcluster) {
	for _, app := range sub.Residents.Values() {
		if sub.State == events.SubclusterRemoved {
			s.unsettle(&app.First)
			continue
		}
		for d := range app.DemandsFrom(1) {
			if part := d.Part(sub); part != nil && part.Outstanding() > 0 {
				s.unsettle(d)
			}
		}
	}
}

func (s *State) mark(sub *Subcluster, mark Mark, cause events.Reason) {
	if mark.State == events.SubclusterActive {
		mark.State, mark.Until = "", time.Time{}
		clear(sub.Refusing)
		clear(sub.Bars)
		s.review()
	}
	changed := mark.State != sub.Mark.State ||
		mark.State != "" && (mark.Operator != sub.Mark.Operator || mark.Reason != sub.Mark.Reason || !mark.Until.Equal(sub.Mark.Until))
	sub.Mark = mark
	if changed {
		sub.Cause, sub.Remarked = cause, true
	}
	s.restate(sub, cause)
}

// expireMarks ends the marks and bars whose time has come. An operator names a time of day, so a mark goes by
// the tick's timestamp.
func (s *State) expireMarks(since time.Duration) {
	for _, sub := range s.Subclusters {
		if !sub.Mark.Until.IsZero() && !sub.Mark.isPenalty() && !s.LastTick.Before(sub.Mark.Until) {
			sub.Mark = Mark{}
			s.restate(sub, events.ReasonMarkExpired)
		}
		if sub.OutgrownUntil != 0 && sub.OutgrownUntil <= s.Now {
			sub.OutgrownUntil = 0
			s.sortSubclusters()
		}
		maps.DeleteFunc(sub.Refusing, func(_ string, r Refusing) bool { return s.Now-r.First > RefusalWindow })
		for tenant, bar := range sub.Bars {
			if since < bar.Until && bar.Until <= s.Now {
				s.sortSubclusters()
				s.review()
			}
			if s.Now-bar.Until >= LongestBar {
				delete(sub.Bars, tenant)
			}
		}
	}
}

func (s *State) countRefusal(sub *Subcluster, tenant string) {
	refusing, ok := sub.Refusing[tenant]
	if !ok {
		refusing.First = s.Now
	}
	refusing.Count++
	sub.Refusing[tenant] = refusing
}

func (s *State) bar(sub *Subcluster, tenant string, length time.Duration) {
	delete(sub.Refusing, tenant)
	sub.Bars[tenant] = Bar{Until: Later(s.Now, length), For: length}
	s.sortSubclusters()
	s.review()
}

func (s *State) applyView(view *events.ViewChanged) {
	sub := s.ensureSubcluster(view.Subcluster)
	s.Gathering = view.More
	s.applyLiveness(sub, view)
	if !slices.Equal(sub.Step, view.Step) {
		s.remeasure([]*Subcluster{sub}, func() {
			sub.Step = view.Step
			s.measureStep(sub)
		})
		s.review()
	}
	lapsesAnew := sub.Feedback && !view.Feedback
	s.changes.Anything = s.changes.Anything || sub.Feedback != view.Feedback
	sub.Feedback = view.Feedback
	if !sub.Feedback {
		s.hearFrom(sub)
	}
	s.reportFree(sub, view.Free)
	for _, member := range view.Nodes {
		pool := sub.Pool(member.Label)
		lapsesAnew = lapsesAnew || member.Reports && pool != nil && pool.reporting == 0
		s.applyMember(sub, member)
	}
	for _, settled := range view.Settled {
		s.settleGrants(sub.nodes[settled.Node], settled.Seq)
	}
	if lapsesAnew {
		s.restartLapses(sub)
	}
}

func (s *State) applyLiveness(sub *Subcluster, view *events.ViewChanged) {
	if !view.Silent && !s.Heard {
		s.Heard, s.HeardAt = true, s.Now
		s.checkDiscovery()
	}
	if sub.Unheard && (view.Heard || view.Silent) {
		sub.Unheard = false
		s.sortSubclusters()
		s.review()
	}
	if sub.Live == !view.Silent && sub.Silent == view.Silent {
		return
	}
	sub.Live, sub.Silent, sub.SilentAt, sub.QuietSince = !view.Silent, view.Silent, s.Now, s.Now
	cause := events.ReasonHeartbeat
	if view.Silent {
		cause = events.ReasonSilent
	}
	s.restate(sub, cause)
	s.review() // also under a mark, since a draining home still takes its applications' asks
}
