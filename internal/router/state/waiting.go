package state

import (
	"cmp"
	"container/heap"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/btree"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/router/room"
)

// Waiter is a demand of which some is held.
type Waiter struct {
	Demand *Demand
	Class  *Class
	Kept   *Pool         // where room is kept for it
	Since  time.Duration // service time
	Ticket uint64

	Newer, older *Waiter // in its queue
	gap          int32
	index        int32 // in its class
}

// Reason returns why the waiter was last said to be held.
func (w *Waiter) Reason() events.Reason { return w.Class.key.reason }

// turn orders waiters by priority, then age.
type turn struct {
	priority int32
	seq      uint64
	id       int64
}

func (t turn) compare(u turn) int {
	if t.priority != u.priority {
		return cmp.Compare(u.priority, t.priority)
	}
	if t.seq != u.seq {
		return cmp.Compare(t.seq, u.seq)
	}
	return cmp.Compare(t.id, u.id)
}

// Class is the waiters of one queue that can be placed under exactly the same conditions and were given
// the same reason. Only its first is ever looked at, so the cost of waiting does not grow with their number.
type Class struct {
	key        classKey
	label      string
	preference Preference // zero unless it is strict or patient
	waiters    waiterHeap
	first      turn // the key under which its queue lists it

	group   *group // nil while nothing short of a review can help it
	inGroup int

	Quiet Quiet
}

type classKey struct {
	queue     *Queue
	size      *Size
	home      *Subcluster // nil for an application that needs one
	together  int32
	onlyHome  bool // first containers that were lost
	broadcast bool
	reason    events.Reason
	rest      string // what most work lacks: a label, subclusters that it must avoid, a preference that binds
}

// First returns the waiter whose turn it is, or nil when the last has left.
func (c *Class) First() *Waiter {
	if len(c.waiters) == 0 {
		return nil
	}
	return c.waiters[0].waiter
}

// waiterHeap holds each waiter's turn beside it, so that ordering them touches no other memory.
type waiterHeap []heapEntry

type heapEntry struct {
	turn   turn
	waiter *Waiter
}

func (h waiterHeap) Len() int           { return len(h) }
func (h waiterHeap) Less(i, j int) bool { return h[i].turn.compare(h[j].turn) < 0 }

func (h waiterHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].waiter.index, h[j].waiter.index = int32(i), int32(j)
}

func (h *waiterHeap) Push(waiter any) {
	w := waiter.(*Waiter)
	d := w.Demand
	w.index = int32(len(*h))
	*h = append(*h, heapEntry{turn{priority: d.App.Priority, seq: max(d.App.Seq, d.Details().Seq), id: d.ID}, w})
}

func (h *waiterHeap) Pop() any {
	*h = slices.Delete(*h, len(*h)-1, len(*h))
	return nil
}

// Waiting indexes all held work: by class, by what could wake it (wake.go), and by whose turn it is
// (fairness.go).
type Waiting struct {
	Len     int
	classes map[classKey]*Class
	bound   map[*Class]bool           // the classes with a preference
	unsized map[*Class]bool           // the classes that name a type which is not known
	queues  btree.Map[string, *Queue] // those with waiters
	era     Quiet

	wakeIndex
	fairOrder
}

func (w *Waiting) init() {
	w.classes, w.bound, w.unsized = map[classKey]*Class{}, map[*Class]bool{}, map[*Class]bool{}
	w.era = 1
	w.parties = btree.NewBTreeGOptions((*party).before, unlocked)
}

// Queues yields the queues that have waiters, by name. The caller may not add a queue's first waiter or
// remove its last and go on.
func (w *Waiting) Queues() iter.Seq[*Queue] {
	return func(yield func(*Queue) bool) {
		w.queues.Scan(func(_ string, q *Queue) bool { return yield(q) })
	}
}

// Quiet is the era in which a class, or all those of a queue, last had nothing to be told. A review passes
// over them while that era lasts.
type Quiet uint64

// Era rises with every change that could alter a judgement. Holding work is not one.
func (w *Waiting) Era() Quiet { return w.era }

// Classes appends a queue's classes to dst, in the order of their first waiters.
func (q *Queue) Classes(dst []*Class) []*Class {
	if q.classes != nil {
		q.classes.Scan(func(c *Class) bool {
			dst = append(dst, c)
			return true
		})
	}
	return dst
}

// WithinQuota reports whether the quota would admit any one of the waiters of a queue that has some.
func (q *Queue) WithinQuota() (within bool) {
	q.classes.Scan(func(c *Class) bool {
		within = c.key.size == nil || q.Account.Admits(c.key.size, int64(c.key.together))
		return within
	})
	return within
}

// wait holds a demand, or changes the reason for which it is held.
func (s *State) wait(d *Demand, reason events.Reason) {
	if w := d.Waiter; w != nil {
		s.unlist(w)
		s.list(w, reason)
		return
	}
	w := &Waiter{Demand: d, Since: s.Now, Ticket: s.ticket()}
	s.enqueue(w, reason)
}

func (s *State) enqueue(w *Waiter, reason events.Reason) {
	d := w.Demand
	d.Waiter = w
	q := d.App.Queue
	if w.older = q.newest; w.older != nil {
		w.older.Newer = w
	} else {
		q.Oldest = w
		s.Waiting.queues.Set(q.Name, q)
	}
	q.newest = w
	q.Waiters++
	s.Waiting.Len++
	s.list(w, reason)
	if d.Homeless() && s.Patient(d.App) {
		s.timers.Load(timer{at: d.App.Wishes.PatientUntil, seq: d.App.Seq})
	}
}

func (s *State) unwait(d *Demand) {
	w := d.Waiter
	if w == nil {
		return
	}
	s.keepNothing(w)
	s.unlist(w)
	d.Waiter = nil
	q := d.App.Queue
	if w.older != nil {
		w.older.Newer = w.Newer
	} else {
		q.Oldest = w.Newer
	}
	if w.Newer != nil {
		w.Newer.older = w.older
	} else {
		q.newest = w.older
	}
	s.Waiting.Len--
	if q.Waiters--; q.Waiters == 0 {
		s.Waiting.queues.Delete(q.Name)
		s.Waiting.unrank(q)
	}
}

// binding looks up the preference of a waiter that may not go elsewhere.
func (s *State) binding(d *Demand) (p Preference) {
	if app := d.App; d.Homeless() && app.Wishes != nil && (s.Patient(app) || slices.ContainsFunc(app.Wishes.Places, func(p Place) bool { return p.Strict })) {
		s.Locate(app, &p)
	}
	return p
}

func classKeyOf(w *Waiter, reason events.Reason, preference *Preference) classKey {
	d, app := w.Demand, w.Demand.App
	key := classKey{
		queue: app.Queue, size: d.Size, together: int32(d.Together()), home: app.Home, onlyHome: d.ID == 0,
		broadcast: d.Details().Broadcast, reason: reason,
	}
	// No subcluster's name has a control character. A label may, so it comes last.
	if app.Wishes != nil && len(app.Wishes.Blacklist) > 0 {
		key.rest += "\x01" + strings.Join(app.Wishes.Blacklist, "\x01")
	}
	if app.Life != nil && len(app.Life.Refused)+len(app.Life.Stopped) > 0 {
		key.rest += "\x02" + strings.Join(slices.Concat(app.Life.Refused, app.Life.Stopped), "\x02")
	}
	if preference.Given {
		key.rest += "\x03" + preference.key()
	}
	if label := app.Label(); label != "" {
		key.rest += "\x04" + label
	}
	return key
}

// list puts a waiter in its class.
func (s *State) list(w *Waiter, reason events.Reason) {
	s.learnSize(w.Demand)
	preference := s.binding(w.Demand)
	key, q := classKeyOf(w, reason, &preference), w.Demand.App.Queue
	class := s.Waiting.classes[key]
	if class == nil {
		class = &Class{key: key, label: w.Demand.App.Label(), preference: preference}
		s.Waiting.classes[key] = class
		s.Waiting.join(class, &s.Waiting.doubtful)
		if preference.Given {
			s.Waiting.bound[class] = true
		}
		if key.size == nil {
			s.Waiting.unsized[class] = true
		}
		if q.classes == nil {
			q.classes = btree.NewBTreeGOptions(func(a, b *Class) bool { return a.first.compare(b.first) < 0 }, unlocked)
		}
	}
	w.Class, w.gap = class, int32(w.Demand.Gap())
	if key.size != nil {
		q.Wanted = room.Add(q.Wanted, key.size.Vector, int64(w.gap))
	}
	if class.group != nil {
		class.group.waiters++
	}
	if heap.Push(&class.waiters, w); w.index == 0 {
		s.Waiting.firstChanged(class, len(class.waiters) > 1)
	}
}

func (s *State) unlist(w *Waiter) {
	class, wasFirst := w.Class, w.index == 0
	if q := class.key.queue; class.key.size != nil {
		q.Wanted = room.Add(q.Wanted, class.key.size.Vector, -int64(w.gap))
	}
	if class.group != nil {
		class.group.waiters--
	}
	if heap.Remove(&class.waiters, int(w.index)); wasFirst {
		s.Waiting.firstChanged(class, true)
	}
	if len(class.waiters) == 0 {
		delete(s.Waiting.classes, class.key)
		s.Waiting.join(class, nil)
		delete(s.Waiting.bound, class)
		delete(s.Waiting.unsized, class)
	}
}

// relist follows a change to what a waiter's class derives from.
func (s *State) relist(w *Waiter) {
	s.unlist(w)
	s.list(w, w.Reason())
}

// firstChanged moves a class to its new place in its queue.
func (w *Waiting) firstChanged(class *Class, listed bool) {
	q := class.key.queue
	if listed {
		q.classes.Delete(class)
	}
	if len(class.waiters) > 0 {
		class.first = class.waiters[0].turn
		q.classes.Set(class)
	}
	w.rerankLater(q)
}

// relocate sorts anew the waiters whose nodes or racks now lead elsewhere. Unless a known name has moved,
// only names that led nowhere can have.
func (s *State) relocate(moved bool) {
	var waiters []*Waiter
	for class := range s.Waiting.bound {
		if !moved && !class.preference.Unresolved {
			continue
		}
		for _, entry := range class.waiters {
			if s.binding(entry.waiter.Demand) != class.preference {
				waiters = append(waiters, entry.waiter)
			}
		}
	}
	for _, w := range waiters {
		s.relist(w)
	}
}

// resize sorts anew the waiters whose resource types may have become known.
func (s *State) resize() {
	var waiters []*Waiter
	for class := range s.Waiting.unsized {
		for _, entry := range class.waiters {
			waiters = append(waiters, entry.waiter)
		}
	}
	for _, w := range waiters {
		s.relist(w)
		s.review() // its size may now be known to be too large
	}
}

// reclassify sorts an application's waiters anew.
func (s *State) reclassify(app *App) {
	for d := range app.Demands() {
		if d.Waiter != nil {
			s.relist(d.Waiter)
		}
	}
}
