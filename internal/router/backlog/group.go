package backlog

import (
	"maps"
	"slices"

	"github.com/heddle-io/heddle/internal/config"
	"github.com/heddle-io/heddle/internal/resources"
	"github.com/heddle-io/heddle/internal/router/shares"
	"github.com/heddle-io/heddle/internal/router/state"
	"github.com/heddle-io/heddle/internal/router/tree"
)

// lane is the work that waits for nodes of one label.
type lane struct {
	label    string
	root     *group
	gained   state.Set
	unranked bool // the label's capacity has changed, and with it every share
}

// group is a share under which work waits: a leaf with the classes of one line, or a tenant or an entry with
// further groups. Its rank and need are brought up to date only when they are asked for.
type group struct {
	tree.Links[*group]
	share  *shares.Share
	lane   *lane
	parent *group

	line     *Line
	classes  *cell
	waiters  int
	children tree.Tree[*group]

	fraction uint64 // of the lane that it uses, over its weight
	own, sum Need
	ranked   bool // it is among its parent's children
	touched  bool
	pending  []*group // its children that are touched
}

// Before is the fair order: who uses least goes first, and then whose first work would.
func (g *group) Before(other *group) bool {
	if g.fraction != other.fraction {
		return g.fraction < other.fraction
	}
	return g.own.first.compare(&other.own.first) < 0
}

func (g *group) Sum() {
	g.sum.set(&g.own)
	for _, below := range [...]*group{g.Left, g.Right} {
		if below != nil {
			g.sum.join(&below.sum)
		}
	}
}

func (b *Backlog) leaf(line *Line, label string) *group {
	for _, leaf := range line.leaves {
		if leaf.share.Label == label && b.groups[leaf.share] == leaf {
			return leaf
		}
	}
	leaf := b.group(b.state.Share(line.Account, label))
	leaf.line = line
	line.leaves = append(slices.DeleteFunc(line.leaves, func(old *group) bool { return old.share == leaf.share }), leaf)
	return leaf
}

func (b *Backlog) group(share *shares.Share) *group {
	g := b.groups[share]
	if g == nil {
		g = &group{share: share}
		b.link(g)
	}
	return g
}

func (b *Backlog) link(g *group) {
	b.groups[g.share] = g
	if g.share.Parent != nil {
		g.parent = b.group(g.share.Parent)
		g.lane = g.parent.lane
		return
	}
	if old := b.lanes[g.share.Label]; old != nil { // it is empty, as its share has gone
		b.refresh(old)
	}
	g.lane = &lane{label: g.share.Label, root: g}
	b.lanes[g.share.Label] = g.lane
}

// touch has a group, which may be nil, ranked and summed anew.
func (b *Backlog) touch(g *group) {
	for ; g != nil && !g.touched; g = g.parent {
		g.touched = true
		if g.parent != nil {
			g.parent.pending = append(g.parent.pending, g)
		}
	}
}

// refresh brings a lane up to date, and drops it if nothing waits there.
func (b *Backlog) refresh(l *lane) {
	var capacity resources.Vector
	if label := b.state.Labels[l.label]; label != nil {
		capacity = label.Capacity
	}
	if l.root.touched && !b.update(l.root, capacity) {
		delete(b.lanes, l.label)
	}
}

// update reports whether anything still waits under a group.
func (b *Backlog) update(g *group, capacity resources.Vector) bool {
	// All leave before any comes back, since a turn may have passed from one to another.
	for _, child := range g.pending {
		if child.ranked {
			g.children.Remove(child)
		}
	}
	for _, child := range g.pending {
		child.ranked = b.update(child, capacity)
		if child.ranked {
			g.children.Insert(child)
		}
	}
	clear(g.pending)
	g.pending, g.touched = g.pending[:0], false
	switch {
	case g.classes != nil:
		g.own.set(g.classes.need.complete(g.share.Entry.Policy, g.line.Account.Estimate.Usual()))
	case g.children.Root != nil:
		g.own.set(&g.children.Root.sum)
	default:
		delete(b.groups, g.share)
		return false
	}
	_, fraction := shares.Dominant(g.share.Used, capacity)
	g.fraction = fraction * config.ShareOne / g.share.Weight()
	return true
}

func (b *Backlog) touchAll(g *group) {
	b.touch(g)
	for child := range g.children.All {
		b.touchAll(child)
	}
}

// regroup hangs the lines in a new share tree, and lists anew those whose order or timers have changed.
func (b *Backlog) regroup() {
	b.lanes, b.groups, b.awake = map[string]*lane{}, make(map[*shares.Share]*group, len(b.groups)), nil
	var changed []*state.Demand
	for _, line := range b.lines {
		line.leaves = slices.DeleteFunc(line.leaves, func(leaf *group) bool { return leaf.classes == nil })
		for _, leaf := range line.leaves {
			leaf.ranked, leaf.touched = false, false
			b.link(leaf)
			b.touch(leaf)
		}
		old, now := line.policy, line.Account.Entry.Policy
		line.policy = now
		switch {
		case old.Order != now.Order || old.DefaultRuntime != now.DefaultRuntime || old.MaxRuntime != now.MaxRuntime:
			for _, e := range line.entries.Items() {
				changed = append(changed, e.demand)
			}
		case old.Hold != now.Hold || old.OvertakeLimit != now.OvertakeLimit || !maps.Equal(old.Overflow, now.Overflow):
			for _, e := range line.entries.Items() {
				b.schedule(e)
			}
		}
	}
	slices.SortFunc(changed, (*state.Demand).Compare)
	for _, d := range changed {
		b.relist(d)
	}
}

// Leaves yields, for each line and label, how many wait and the least that they need, in no order.
func (b *Backlog) Leaves(yield func(account *state.Account, label string, waiters int, need *Need)) {
	for _, line := range b.lines {
		for _, leaf := range line.leaves {
			if root := leaf.classes; root != nil {
				yield(line.Account, leaf.share.Label, leaf.waiters, &root.need)
			}
		}
	}
}

// Leads reports whether work of some priority would come before all of an account's work that takes turns.
func (b *Backlog) Leads(account *state.Account, priority int32) bool {
	line := b.lines[account]
	return line == nil || !slices.ContainsFunc(line.leaves, func(leaf *group) bool {
		return leaf.classes != nil && leaf.classes.need.Priority() >= priority
	})
}

// Outranked reports whether a waiting demand's line has work of a higher priority, or an ask that goes before it.
func (b *Backlog) Outranked(d *state.Demand) bool {
	e := b.entries[d]
	first, _ := e.line.entries.Min()
	return first.turn.priority != e.turn.priority || first.turn.submission != e.turn.submission
}

// Tidy drops the groups in which nothing waits, which a router that only records would otherwise gather.
func (b *Backlog) Tidy() {
	for _, l := range b.lanes {
		b.refresh(l)
	}
}
