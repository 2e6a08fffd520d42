package state

import (
	"iter"
	"slices"

	"github.com/heddle-io/heddle/internal/config"
	"github.com/heddle-io/heddle/internal/resources"
	"github.com/heddle-io/heddle/internal/router/room"
)

// Block is what keeps a class waiting, as far as a change short of a review can lift it.
type Block struct {
	Quota bool
	Room  Set // the subclusters on which more room would do
}

// wakeIndex finds the classes that a gain of room or quota may help. Each class is doubtful, ready, in
// the group of what blocks it, or in no group. Only those in a group that is awake can be placeable.
type wakeIndex struct {
	doubtful group // not yet judged
	ready    group // placeable when last judged
	capacity shelf
	awake    []*group // besides ready

	doubtAll       bool
	doubtHashed    bool // only the classes of queues that route by hash
	gainedPools    []*Pool
	gainedAccounts []*Account
	failures       int // since the groups that are awake were last judged one by one
	largest        resources.Vector
}

// group is the classes, of any queue, that the same gain would help.
type group struct {
	key     groupKey
	classes []*Class
	waiters int // in its classes
	shelf   *shelf
	row     int
	awake   bool
	maybe   Set // while awake: the subclusters that may have room
}

type groupKey struct {
	size     *Size
	together int64
	label    string
	room     Set
	account  *Account // set when it waits for quota
}

// shelf indexes groups by size. It stores sizes negated, so that "covers" finds those that are small enough.
type shelf struct {
	groups map[groupKey]*group
	rows   []*group
	vacant []int
	sizes  room.Index
}

func (sh *shelf) group(key groupKey) *group {
	if g := sh.groups[key]; g != nil {
		return g
	}
	g := &group{key: key, shelf: sh, row: len(sh.rows)}
	if n := len(sh.vacant); n > 0 {
		g.row, sh.vacant = sh.vacant[n-1], sh.vacant[:n-1]
		sh.rows[g.row] = g
	} else {
		sh.rows = append(sh.rows, g)
	}
	if sh.groups == nil {
		sh.groups = map[groupKey]*group{}
	}
	sh.groups[key] = g
	sh.sizes.Set(g.row, room.Add(nil, key.size.Vector, -1))
	return g
}

func (sh *shelf) remove(g *group) {
	delete(sh.groups, g.key)
	sh.rows[g.row], sh.vacant = nil, append(sh.vacant, g.row)
	sh.sizes.Clear(g.row)
}

// within yields the groups whose size is at most a bound, which it overwrites.
func (sh *shelf) within(bound resources.Vector) iter.Seq[*group] {
	for i := range bound {
		bound[i] = -bound[i]
	}
	return func(yield func(*group) bool) {
		for row := sh.sizes.Next(bound, 0); row >= 0 && yield(sh.rows[row]); row = sh.sizes.Next(bound, row+1) {
		}
	}
}

// join moves a class to a group, or with nil out of any.
func (x *wakeIndex) join(class *Class, to *group) {
	from := class.group
	if from == to {
		return
	}
	if from != nil {
		from.waiters -= len(class.waiters)
		last := len(from.classes) - 1
		from.classes[class.inGroup] = from.classes[last]
		from.classes[class.inGroup].inGroup = class.inGroup
		if from.classes = slices.Delete(from.classes, last, last+1); last == 0 && from.shelf != nil {
			from.shelf.remove(from)
			from.maybe = Set{}
		}
	}
	if class.group = to; to != nil {
		to.waiters += len(class.waiters)
		class.inGroup, to.classes = len(to.classes), append(to.classes, class)
	}
}

// Judge says whether a class's first waiter can be placed now and, if not, what blocks it.
type Judge func(*Class) (placeable bool, block Block)

// file puts a class where a judgement says that it belongs.
func (x *wakeIndex) file(class *Class, judge Judge) (placeable bool) {
	placeable, block := judge(class)
	key := groupKey{size: class.key.size, together: int64(class.key.together)}
	var to *group
	switch {
	case placeable:
		to, x.ready.awake = &x.ready, true
	case block.Quota:
		key.account = class.key.queue.Account
		to = key.account.shelf.group(key)
	case !block.Room.Empty():
		key.label, key.room = class.label, block.Room
		to = x.capacity.group(key)
	}
	x.join(class, to)
	return placeable
}

// NextPlaceable returns the class whose first waiter is to be placed next, or nil when none can be.
// The last call of judge was about that class.
func (s *State) NextPlaceable(judge Judge) *Class {
	x := &s.Waiting.wakeIndex
	if !x.doubtAll && !x.doubtHashed && len(x.doubtful.classes)+len(x.ready.classes)+len(x.awake)+len(x.gainedPools)+len(x.gainedAccounts) == 0 {
		return nil
	}
	if class := s.firstForOnePool(); class != nil {
		if placeable, _ := judge(class); placeable {
			return class
		}
	}
	s.takeInChanges(judge)
	for {
		class := s.bestAwake()
		if class == nil {
			x.failures = 0
			return nil
		}
		if placeable, _ := judge(class); placeable {
			return class
		}
		x.file(class, judge)
		if x.failures++; x.failures >= sweepAfter {
			x.sweep(judge)
		}
	}
}

// manyGroups is the number from which it is quicker to walk the fair order than to look at each group.
const manyGroups = 64

// firstForOnePool is the short way in the usual case, that one pool has gained room and nothing else has
// changed. Where very many sizes would fit, the first in turn is near, and none need be woken.
func (s *State) firstForOnePool() *Class {
	const allowance = 256
	x := &s.Waiting.wakeIndex
	if len(x.gainedPools) != 1 || len(x.capacity.groups) < manyGroups ||
		x.doubtAll || x.doubtHashed || len(x.doubtful.classes)+len(x.ready.classes)+len(x.awake)+len(x.gainedAccounts) > 0 {
		return nil
	}
	pool, fitting := x.gainedPools[0], 0
	x.largest = pool.Room.Largest(x.largest[:0])
	for range x.capacity.within(x.largest) {
		if fitting++; fitting == manyGroups {
			return s.firstIn(func(g *group) bool { return g.waitsFor(pool) && pool.Admits(g.key.size, g.key.together) }, allowance)
		}
	}
	return nil
}

func (g *group) waitsFor(pool *Pool) bool {
	return g.key.label == pool.Label && g.key.room.Has(pool.Subcluster.Index)
}

// sweepAfter is how many classes may be picked in vain before all that are awake are judged in one pass.
const sweepAfter = 8

func (x *wakeIndex) sweep(judge Judge) {
	x.failures = 0
	classes := slices.Clone(x.ready.classes)
	for _, g := range x.awake {
		classes = append(classes, g.classes...)
	}
	for _, class := range classes {
		x.file(class, judge)
	}
}

func (s *State) takeInChanges(judge Judge) {
	x := &s.Waiting.wakeIndex
	if x.doubtAll {
		x.forgetGains()
	}
	if x.doubtAll || x.doubtHashed {
		for q := range s.Waiting.Queues() {
			if x.doubtAll || q.Account.Policy.Route == config.RouteHash {
				q.classes.Scan(func(class *Class) bool {
					x.file(class, judge)
					return true
				})
			}
		}
		x.doubtAll, x.doubtHashed = false, false
	}
	for _, pool := range x.gainedPools {
		pool.gained = false
		if len(x.capacity.groups) == 0 {
			continue
		}
		x.largest = pool.Room.Largest(x.largest[:0])
		for g := range x.capacity.within(x.largest) {
			if g.waitsFor(pool) {
				g.maybe.Add(pool.Subcluster.Index)
				x.wake(g)
			}
		}
	}
	for _, account := range x.gainedAccounts {
		account.gained = false
		x.largest = x.largest[:0]
		for i, limit := range account.Quota {
			x.largest = append(x.largest, max(limit-max(account.Used.At(i), 0), 0))
		}
		for g := range account.shelf.within(x.largest) {
			x.wake(g)
		}
	}
	clear(x.gainedPools)
	clear(x.gainedAccounts)
	x.gainedPools, x.gainedAccounts = x.gainedPools[:0], x.gainedAccounts[:0]
	for len(x.doubtful.classes) > 0 {
		x.file(x.doubtful.classes[len(x.doubtful.classes)-1], judge)
	}
}

func (x *wakeIndex) wake(g *group) {
	if !g.awake {
		g.awake = true
		x.awake = append(x.awake, g)
	}
}

// stillHelped reports whether the gain that woke a group has not been used up.
func (s *State) stillHelped(g *group) bool {
	if len(g.classes) == 0 {
		return false
	}
	if g.key.account != nil {
		return g.key.account.Admits(g.key.size, g.key.together)
	}
	for i := range g.maybe.All() {
		if pool := s.Subclusters[i].Pool(g.key.label); pool != nil && pool.Admits(g.key.size, g.key.together) {
			return true
		}
		g.maybe.Remove(i)
	}
	return false
}

// bestAwake returns the first in fair order of the classes that may be placeable, or nil.
func (s *State) bestAwake() *Class {
	x := &s.Waiting.wakeIndex
	// Going through very many groups for each placement would make draining them quadratic.
	if len(x.awake) >= manyGroups {
		if best := s.firstIn(func(g *group) bool { return g == &x.ready || g.awake && s.stillHelped(g) }, len(x.awake)/8); best != nil {
			return best
		}
	}
	classes := len(x.ready.classes)
	x.awake = slices.DeleteFunc(x.awake, func(g *group) bool {
		if g.awake = s.stillHelped(g); g.awake {
			classes += len(g.classes)
		}
		return !g.awake
	})
	if classes == 0 {
		return nil
	}
	best := s.firstIn(func(g *group) bool { return g.awake }, classes/2)
	if best != nil {
		return best
	}
	compare := func(g *group) {
		for _, class := range g.classes {
			if best == nil || class.before(best) {
				best = class
			}
		}
	}
	compare(&x.ready)
	for _, g := range x.awake {
		compare(g)
	}
	return best
}

// WaitingOn counts, by subcluster index, the waiters that more room there would help.
func (s *State) WaitingOn(judge Judge) []int {
	s.takeInChanges(judge)
	counts := make([]int, len(s.Subclusters))
	byRoom := map[Set]int{}
	for _, g := range s.Waiting.capacity.rows {
		if g != nil {
			byRoom[g.key.room] += g.waiters
		}
	}
	for subclusters, waiters := range byRoom {
		for i := range subclusters.All() {
			counts[i] += waiters
		}
	}
	return counts
}
