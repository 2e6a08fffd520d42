// Package backlog indexes the work that waits, so that the next to go is found without looking at the rest.
//
// A line is the waiting work of one account. Within it, work that can be placed under exactly the same
// conditions forms a class, of which only the first is ever looked at. For each label, the lines hang in a tree
// that follows the share tree, in fair order. Every level knows the least that anything below it needs.
//
// All of it derives from the state, and no decision may depend on when it was built.
package backlog

import (
	"cmp"
	"maps"
	"slices"
	"sort"
	"time"

	"github.com/tidwall/btree"

	"github.com/heddle-io/heddle/internal/config"
	"github.com/heddle-io/heddle/internal/resources"
	"github.com/heddle-io/heddle/internal/router/room"
	"github.com/heddle-io/heddle/internal/router/shares"
	"github.com/heddle-io/heddle/internal/router/state"
)

// Backlog is the waiting work of a state.
type Backlog struct {
	state *state.State
	where func(*state.Demand) state.Set

	entries map[*state.Demand]*entry
	lines   map[*state.Account]*Line
	classes map[classKey]*class
	located map[*class]bool           // those whose labels or subclusters depend on what names lead to
	unsized map[*class]bool           // those that name a type which is not known, and so hang nowhere
	made    btree.Map[uint64, *class] // by serial
	serial  uint64
	sampled int

	lanes  map[string]*lane
	groups map[*shares.Share]*group
	awake  []*lane
	leads  []lead // empty, and kept for its memory
	// stirred says that something has come free since the last Settle, and everywhere that it is not known where.
	stirred, everywhere bool

	alarms, expiring, asks *btree.BTreeG[moment]
	dues                   btree.Set[time.Duration] // when work that has waited, and may still, becomes overdue
}

// entry is a demand that waits.
type entry struct {
	demand *state.Demand
	line   *Line
	class  *class // nil while it is parked
	size   *room.Size
	turn   turn
	gap    int32
	index  int32 // in its class
	times  *times
	paused bool
}

// times is when an entry is listed in alarms, expiring and asks, or Never.
type times [3]time.Duration

// moment is a service time that matters to a demand.
type moment struct {
	at     time.Duration
	demand *state.Demand
}

func newMoments() *btree.BTreeG[moment] {
	return btree.NewBTreeGOptions(func(a, b moment) bool { return cmp.Or(cmp.Compare(a.at, b.at), a.demand.Compare(b.demand)) < 0 }, unlocked)
}

var unlocked = btree.Options{NoLocks: true}

// Line is the waiting work of one account.
type Line struct {
	Account *state.Account
	Wanted  resources.Vector
	Asks    int // how many of its waiters are asks

	policy  *config.Policy // by which its entries were listed
	entries *btree.BTreeG[*entry]
	leaves  []*group
}

// New returns an empty backlog. Where gives the subclusters outside which a demand's own wishes never let it go.
func New(s *state.State, where func(*state.Demand) state.Set) *Backlog {
	return &Backlog{
		state: s, where: where, entries: map[*state.Demand]*entry{}, lines: map[*state.Account]*Line{},
		classes: map[classKey]*class{}, located: map[*class]bool{}, unsized: map[*class]bool{},
		lanes: map[string]*lane{}, groups: map[*shares.Share]*group{},
		alarms: newMoments(), expiring: newMoments(), asks: newMoments(),
	}
}

// Len counts the applications and asks that wait.
func (b *Backlog) Len() int { return len(b.entries) }

// Line returns an account's waiting work, or nil.
func (b *Backlog) Line(account *state.Account) *Line { return b.lines[account] }

// Len counts the line's applications and asks.
func (l *Line) Len() int { return l.entries.Len() }

// Place returns a waiting demand's place in its line, from 1.
func (b *Backlog) Place(d *state.Demand) int {
	e := b.entries[d]
	return 1 + sort.Search(e.line.Len(), func(i int) bool {
		other, _ := e.line.entries.GetAt(i)
		return !other.before(e)
	})
}

// before orders a line. Paused work is in nobody's way, so it comes last.
func (e *entry) before(other *entry) bool {
	if e.paused != other.paused {
		return other.paused
	}
	return e.turn.compare(&other.turn) < 0
}

// Take follows the state's changes. It returns the demands whose conditions have changed with time.
func (b *Backlog) Take(c *state.Changes) (due []*state.Demand) {
	if c.Config {
		b.regroup()
	}
	for _, d := range c.Waiting {
		b.relist(d)
	}
	if c.Names {
		b.relocate()
	}
	for alarm, ok := b.alarms.Min(); ok && alarm.at <= b.state.Now; alarm, ok = b.alarms.Min() {
		due = append(due, alarm.demand)
		b.relist(alarm.demand)
	}
	for due, ok := b.dues.Min(); ok && due <= b.state.Now; due, ok = b.dues.Min() {
		b.dues.PopMin()
	}
	if len(b.entries) == 0 {
		return due
	}
	for _, share := range c.Shares {
		for ; share != nil; share = share.Parent {
			b.touch(b.groups[share])
		}
	}
	for _, pool := range c.Gains {
		b.stirred = true
		if l := b.lanes[pool.Label]; l != nil && b.state.Subcluster(pool.Subcluster.Name) == pool.Subcluster {
			if l.gained.Empty() {
				b.awake = append(b.awake, l)
			}
			l.gained.Add(pool.Subcluster.Index)
		}
	}
	if c.Capacity {
		for _, l := range b.lanes {
			l.unranked = true
		}
	}
	if c.Anything || c.Capacity || c.Names || len(due) > 0 {
		b.Stir()
	}
	return due
}

// Stir has all waiting work looked at again.
func (b *Backlog) Stir() { b.stirred, b.everywhere = true, true }

// Stirred reports whether any waiting work may have become placeable since the last Settle.
func (b *Backlog) Stirred() bool { return b.stirred }

// Gains yields each label under which that may be so, and the subclusters on which.
func (b *Backlog) Gains(yield func(string, state.Set) bool) {
	if b.everywhere {
		for label := range b.lanes {
			if !yield(label, b.state.Standings.All) {
				return
			}
		}
		return
	}
	for _, l := range b.awake {
		if !yield(l.label, l.gained) {
			return
		}
	}
}

// Settle says that no waiting work can be placed.
func (b *Backlog) Settle() {
	for _, l := range b.awake {
		l.gained = state.Set{}
	}
	b.awake, b.stirred, b.everywhere = b.awake[:0], false, false
}

// Labels returns the labels for which work waits, in order.
func (b *Backlog) Labels() []string {
	b.Tidy()
	return slices.Sorted(maps.Keys(b.lanes))
}

// relist puts a demand where it belongs now, which is nowhere unless it waits.
func (b *Backlog) relist(d *state.Demand) {
	e := b.entries[d]
	if e != nil {
		b.unlist(e)
	}
	if d.Waiter == nil {
		delete(b.entries, d)
		return
	}
	if e == nil {
		e = &entry{demand: d}
		b.entries[d] = e
	}
	account := d.App.Account
	line := b.lines[account]
	if line == nil {
		line = &Line{Account: account, policy: account.Entry.Policy}
		line.entries = btree.NewBTreeGOptions((*entry).before, unlocked)
		b.lines[account] = line
	}
	e.line, e.size, e.gap, e.turn, e.paused = line, d.Size, int32(d.Gap()), turnOf(b.state, d), d.App.Paused
	line.entries.Load(e)
	line.count(e, 1)
	b.schedule(e)
	if b.state.Parked(d) == "" {
		b.classify(e)
	}
}

func (b *Backlog) unlist(e *entry) {
	if e.class != nil {
		b.declassify(e)
	}
	b.setTimes(e, noTimes)
	e.line.entries.Delete(e)
	e.line.count(e, -1)
	if e.line.Len() == 0 {
		delete(b.lines, e.line.Account)
	}
}

func (l *Line) count(e *entry, n int) {
	if e.size != nil {
		l.Wanted = room.Add(l.Wanted, e.size.Vector, int64(n)*int64(e.gap))
	}
	if e.demand.ID != 0 {
		l.Asks += n
	}
}
