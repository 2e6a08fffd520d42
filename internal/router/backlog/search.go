package backlog

import (
	"iter"
	"slices"

	"github.com/heddle-io/heddle/internal/router/shares"
	"github.com/heddle-io/heddle/internal/router/state"
	"github.com/heddle-io/heddle/internal/router/tree"
)

// Scope is what some waiting work has in common: the entry that it is under and, within a line, its account.
type Scope struct {
	Entry   *shares.Entry
	Account *state.Account
}

// Admit narrows some subclusters to those on which work with a need might do. It must not rule out a subcluster
// for a need and allow it for a greater one.
type Admit func(scope Scope, need *Need, among state.Set) state.Set

// Search looks for waiting work that passes two tests: Admit, which is quick and is also put to whole subtrees,
// and then Accept.
type Search struct {
	Label  string
	Among  state.Set
	Admit  Admit
	Accept func(d *state.Demand, among state.Set) bool
	// Oldest goes by age alone within a line.
	Oldest bool
}

// Each yields in fair order the first waiter of each class that a search accepts. The caller may not change the
// state and go on.
func (b *Backlog) Each(s Search) iter.Seq[*state.Demand] {
	return func(yield func(*state.Demand) bool) {
		b.walk(s.Label, s.Among, s.Admit, func(leaf *group, among state.Set) bool {
			return b.inTurn(&s, leaf, among, func(c *class) bool { return yield(c.first().demand) })
		})
	}
}

// First returns the first of Each, or nil.
func (b *Backlog) First(s Search) *state.Demand {
	for d := range b.Each(s) {
		return d
	}
	return nil
}

// Eldest returns the oldest work that a search accepts, whoever's turn it is, or nil.
func (b *Backlog) Eldest(s Search) (eldest *state.Demand) {
	admit, found := s.Admit, seniority{age: state.Never}
	s.Oldest, s.Admit = true, func(scope Scope, need *Need, among state.Set) state.Set {
		if need.eldest.compare(&found) > 0 {
			return state.Set{}
		}
		return admit(scope, need, among)
	}
	b.walk(s.Label, s.Among, s.Admit, func(leaf *group, among state.Set) bool {
		b.inTurn(&s, leaf, among, func(c *class) bool {
			eldest, found = c.first().demand, c.need.eldest
			return false
		})
		return true
	})
	return eldest
}

// walk visits the leaves that are admitted in fair order, until visit returns false.
func (b *Backlog) walk(label string, among state.Set, admit Admit, visit func(*group, state.Set) bool) {
	l := b.lanes[label]
	if l == nil {
		return
	}
	b.refresh(l)
	if b.lanes[label] == nil {
		return
	}
	among = admit(Scope{Entry: l.root.share.Entry}, &l.root.own, among)
	if among.Empty() {
		return
	}
	if l.unranked {
		l.unranked = false
		b.touchAll(l.root)
		b.refresh(l)
	}
	walkSiblings(l.root.children.Root, among, admit, visit)
}

func walkSiblings(g *group, among state.Set, admit Admit, visit func(*group, state.Set) bool) bool {
	if g == nil {
		return true
	}
	// One that has no siblings needs what its parent does, which has been admitted.
	if g.Left != nil || g.Right != nil {
		among = admit(Scope{Entry: g.parent.share.Entry}, &g.sum, among)
		if among.Empty() {
			return true
		}
	}
	if !walkSiblings(g.Left, among, admit, visit) {
		return false
	}
	if g.line != nil {
		if !visit(g, among) {
			return false
		}
	} else if own := admit(Scope{Entry: g.share.Entry}, &g.own, among); !own.Empty() && !walkSiblings(g.children.Root, own, admit, visit) {
		return false
	}
	return walkSiblings(g.Right, among, admit, visit)
}

// lead is a cell that a search has yet to look into, and the subclusters that were left for the cell above it.
type lead struct {
	*cell
	among state.Set
}

func byTurn(a, b *lead) bool { return a.need.first.compare(&b.need.first) < 0 }
func byAge(a, b *lead) bool  { return a.need.eldest.compare(&b.need.eldest) < 0 }

// inTurn yields the classes of a leaf that a search accepts, in order, and reports whether it came to their end.
// It looks only into the cells that have work at least as early as the last that it yields.
func (b *Backlog) inTurn(s *Search, leaf *group, among state.Set, yield func(*class) bool) bool {
	account := leaf.line.Account
	scope, usual := Scope{account.Entry, account}, account.Estimate.Usual()
	admit := func(c *cell, among state.Set) state.Set {
		return s.Admit(scope, c.need.complete(account.Entry.Policy, usual), among)
	}
	leads := tree.Heap[lead]{Items: append(b.leads, lead{leaf.classes, among}), Before: byTurn}
	if s.Oldest {
		leads.Before = byAge
	}
	b.leads = nil // a search within this one must not share them
	defer func() { b.leads = slices.Delete(leads.Items, 0, len(leads.Items)) }()
	for len(leads.Items) > 0 {
		next := leads.Pop()
		c, among := next.cell, admit(next.cell, next.among)
		for c.class == nil && !among.Empty() {
			early := c.early(s.Oldest)
			leads.Push(lead{c.halves[1-early], among})
			c, among = c.halves[early], admit(c.halves[early], among)
		}
		if !among.Empty() && s.Accept(c.class.first().demand, among) && !yield(c.class) {
			return false
		}
	}
	return true
}

// UsesLess reports whether, of two demands that wait for a label, the first one's party uses strictly less than
// the other's, at the level of the share tree where they part.
func (b *Backlog) UsesLess(label string, d, e *state.Demand) bool {
	for g := b.leaf(b.entries[d].line, label); g != nil; g = g.parent {
		for h := b.leaf(b.entries[e].line, label); h != nil; h = h.parent {
			if g.parent == h.parent {
				return g.fraction < h.fraction
			}
		}
	}
	return false
}
