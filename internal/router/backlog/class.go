package backlog

import (
	"cmp"
	"container/heap"
	"fmt"
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/heddle-io/heddle/internal/config"
	"github.com/heddle-io/heddle/internal/router/state"
)

// turn orders the work of one line: by priority, asks before submissions, then by work under `order: shortest`,
// and by age.
type turn struct {
	priority   int32
	submission bool
	work       uint64
	seniority
}

// seniority orders work by age.
type seniority struct {
	age time.Duration
	seq uint64
	id  int64
}

func turnOf(s *state.State, d *state.Demand) turn {
	t := turn{priority: d.App.Priority, submission: d.Homeless(), seniority: seniority{s.Age(d), d.App.Seq, d.ID}}
	if d.App.Policy().Order == config.OrderShortest {
		t.work = d.Waiter.Work
	}
	return t
}

func (t *turn) compare(u *turn) int {
	switch {
	case t.priority != u.priority:
		return cmp.Compare(u.priority, t.priority)
	case t.submission != u.submission && t.submission:
		return 1
	case t.submission != u.submission:
		return -1
	case t.work != u.work:
		return cmp.Compare(t.work, u.work)
	}
	return t.seniority.compare(&u.seniority)
}

func (t *seniority) compare(u *seniority) int {
	switch {
	case t.age != u.age:
		return cmp.Compare(t.age, u.age)
	case t.seq != u.seq:
		return cmp.Compare(t.seq, u.seq)
	}
	return cmp.Compare(t.id, u.id)
}

// Before reports whether one waiting demand's turn would come before another's in one line.
func (b *Backlog) Before(d, e *state.Demand) bool {
	return b.entries[d].turn.compare(&b.entries[e].turn) < 0
}

// class is the waiters of one line that can be placed under exactly the same conditions, differ in turn only by
// age, and have been told the same.
type class struct {
	cell
	key     classKey
	serial  uint64
	waiters waiters
	leaves  []*group // one for each label that it can use
}

type classKey struct {
	line     *Line
	ask      *state.Demand // one that has a home is a class by itself
	size     string
	rest     string // what most work lacks
	limit    time.Duration
	work     uint64
	count    int32
	priority int32
	told     state.Reasons
	bound    bool // it keeps to certain nodes or racks
}

func (b *Backlog) keyOf(e *entry) classKey {
	d, app := e.demand, e.demand.App
	key := classKey{line: e.line, count: int32(d.Together()), limit: app.MaxRuntime(), priority: e.turn.priority, work: e.turn.work, told: d.Waiter.Told}
	if d.Size != nil {
		key.size = d.Size.Key
	}
	if !d.Homeless() {
		key.ask = d
		return key
	}
	w := app.Wishes
	var places []state.Place
	if patient := b.state.Patient(app); patient || w.Strict() {
		places, key.rest = w.Places, fmt.Sprint(patient, w.Short, w.Nodes)
	}
	key.bound = places != nil || w.OneRack
	if len(places)+len(w.Labels)+len(w.Blacklist) > 0 || w.OneRack || app.Life != nil || app.Attempt > 0 || d.Detail != nil {
		var refused []string
		for _, refusal := range app.Past().Refused {
			refused = append(refused, refusal.Subcluster)
		}
		key.rest += fmt.Sprintf("%#v %q %q %q %t %t %s", places, w.Labels, w.Blacklist, refused, w.OneRack, app.Attempt > max(w.Rerun-1, 0), d.Details().Written)
	}
	return key
}

func (b *Backlog) classify(e *entry) {
	key := b.keyOf(e)
	c := b.classes[key]
	if c == nil {
		b.serial++
		c = &class{key: key, serial: b.serial}
		b.classes[key] = c
		b.made.Load(c.serial, c)
	}
	e.class = c
	heap.Push(&c.waiters, e)
	switch {
	case len(c.waiters) == 1:
		b.hang(c)
	case e.index == 0:
		b.firstChanged(c)
	}
	c.count(1)
}

func (b *Backlog) declassify(e *entry) {
	c, wasFirst := e.class, e.index == 0
	c.count(-1)
	heap.Remove(&c.waiters, int(e.index))
	e.class = nil
	switch {
	case len(c.waiters) == 0:
		b.unhang(c)
		delete(b.classes, c.key)
		b.made.Delete(c.serial)
	case wasFirst:
		b.firstChanged(c)
	}
}

func (c *class) first() *entry { return c.waiters[0] }

func (c *class) count(n int) {
	for _, leaf := range c.leaves {
		leaf.waiters += n
	}
}

// hang lists a class under each label that it can use.
func (b *Backlog) hang(c *class) {
	first := c.first()
	if first.size == nil {
		b.unsized[c] = true
		return
	}
	c.cell = cell{need: needOf(first, &c.key, b.where(first.demand)), class: c}
	if c.key.rest != "" || c.key.ask != nil {
		b.located[c] = true
	}
	for _, label := range b.state.LabelsOf(first.demand) {
		leaf := b.leaf(c.key.line, label)
		c.leaves, leaf.classes = append(c.leaves, leaf), leaf.classes.with(c)
		b.touch(leaf)
	}
}

func (b *Backlog) unhang(c *class) {
	for _, leaf := range c.leaves {
		leaf.classes = leaf.classes.without(c)
		b.touch(leaf)
	}
	c.leaves = nil
	delete(b.located, c)
	delete(b.unsized, c)
}

func (b *Backlog) firstChanged(c *class) {
	c.need.first, c.need.eldest = c.first().turn, c.first().turn.seniority
	for _, leaf := range c.leaves {
		leaf.classes.changed(c)
		b.touch(leaf)
	}
}

// relocate lists anew the classes whose names lead elsewhere now.
func (b *Backlog) relocate() {
	for _, c := range slices.Collect(maps.Keys(b.located)) {
		d := c.first().demand
		if c.need.Where != b.where(d) || !slices.EqualFunc(c.leaves, b.state.LabelsOf(d), func(leaf *group, label string) bool { return leaf.lane.label == label }) {
			c.count(-len(c.waiters))
			b.unhang(c)
			b.hang(c)
			c.count(len(c.waiters))
		}
	}
}

// Classes yields the first waiter of each class, and the class's size, in no order. It leaves out the work of any
// need that passes a test.
func (b *Backlog) Classes(leaveOut func(account *state.Account, label string, need *Need) bool) iter.Seq2[*state.Demand, int] {
	return func(yield func(*state.Demand, int) bool) {
		var visit func(*group, *cell) bool
		visit = func(leaf *group, c *cell) bool {
			switch {
			case c == nil || leaveOut(leaf.line.Account, leaf.lane.label, &c.need):
				return true
			case c.class != nil:
				return c.class.leaves[0] != leaf || yield(c.class.first().demand, len(c.class.waiters))
			}
			return visit(leaf, c.halves[0]) && visit(leaf, c.halves[1])
		}
		for c := range b.unsized {
			if !yield(c.first().demand, len(c.waiters)) {
				return
			}
		}
		for _, line := range b.lines {
			if slices.ContainsFunc(line.leaves, func(leaf *group) bool { return !visit(leaf, leaf.classes) }) {
				return
			}
		}
	}
}

// Sample returns the first waiters of the n newest classes, and of n others that differ from call to call.
func (b *Backlog) Sample(n int) (sample []*state.Demand) {
	all := b.made.Len()
	for i := range min(all, 2*n) {
		at := all - 1 - i
		if i >= n {
			b.sampled++
			at = b.sampled % (all - n)
		}
		_, c, _ := b.made.GetAt(at)
		sample = append(sample, c.first().demand)
	}
	return sample
}

// Classmates appends the waiters of a demand's class to dst, or if they are more than n, some of them.
func (b *Backlog) Classmates(dst []*state.Demand, d *state.Demand, n int) []*state.Demand {
	all := b.entries[d].class.waiters
	for _, e := range all[:min(len(all), n)] {
		dst = append(dst, e.demand)
	}
	return dst
}

// waiters is a heap by age.
type waiters []*entry

func (h waiters) Len() int           { return len(h) }
func (h waiters) Less(i, j int) bool { return h[i].turn.seniority.compare(&h[j].turn.seniority) < 0 }

func (h waiters) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = int32(i), int32(j)
}

func (h *waiters) Push(e any) {
	e.(*entry).index = int32(len(*h))
	*h = append(*h, e.(*entry))
}

func (h *waiters) Pop() any {
	*h = slices.Delete(*h, len(*h)-1, len(*h))
	return nil
}
