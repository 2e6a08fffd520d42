// Package room answers whether containers fit on a set of nodes, in total and node by node, and packs them
// onto the nodes that they fit best.
//
// A tracked node has a name, and what it has free is whatever the caller says. Other nodes are known only
// from a Summary. No answer depends on the order in which nodes were added.
package room

import (
	"cmp"
	"slices"

	"github.com/heddle-io/heddle/internal/resources"
)

// Node is a tracked node.
type Node struct {
	Name    string
	Standby bool

	in, stale bool             // it is in a Room, and its bins are behind
	free      resources.Vector // may be overdrawn
	keep      resources.Vector
	now       bin
	spare     *bin // of a kept node: what work that ends too late may have

	number int64 // of a Summary's node
}

// Free returns what the node has free, in which an amount can be negative. The caller must not change it.
func (n *Node) Free() resources.Vector { return n.free }

// Overdrawn reports whether the node has too little of a resource that a size uses.
func (n *Node) Overdrawn(size resources.Vector) bool {
	for i, amount := range size {
		if amount > 0 && n.free.At(i) < 0 {
			return true
		}
	}
	return false
}

// Reach says which room a piece of work may use.
type Reach struct {
	// Late work would still run when a reservation is due, so it gets only what that leaves over.
	Late bool
	// Standby allows nodes that would have to be started first.
	Standby bool
}

// Fit is some containers on a node.
type Fit struct {
	Node       *Node
	Containers int64
}

// Room is the free space of a set of nodes. The zero Room has none.
type Room struct {
	Summary Summary

	open, kept, spare, standby bins
	running, asleep            resources.Vector // free on the tracked nodes, in total
	// The bins follow only when they are next read, since a node often changes many times over, or changes back.
	stale []*Node
}

// maxStale bounds what one reading may have to catch up on.
const maxStale = 256

// Put adds a node, or sets what it has free. A node that is kept for a reservation has keep, the part of
// its free room that the reservation counts on; that may be negative.
func (r *Room) Put(n *Node, free, keep resources.Vector) {
	if n.in {
		r.count(n, -1)
	}
	n.in, n.free, n.keep = true, append(n.free[:0], free...), slices.Clone(keep)
	r.count(n, 1)
	if !n.stale {
		n.stale, r.stale = true, append(r.stale, n)
	}
	if len(r.stale) > maxStale {
		r.rebin()
	}
}

// Remove takes a node out, if it is in.
func (r *Room) Remove(n *Node) {
	if n.in {
		r.catchUp()
		r.count(n, -1)
		n.now.leave()
		n.spare.leave()
		n.in = false
	}
}

func (r *Room) count(n *Node, times int64) {
	total := &r.running
	if n.Standby {
		total = &r.asleep
	}
	var few [8]int64
	*total = Add(*total, clip(few[:0], n.free), times)
}

func (r *Room) catchUp() {
	if len(r.stale) > 0 {
		r.rebin()
	}
}

func (r *Room) rebin() {
	for _, n := range r.stale {
		var few [8]int64
		free := clip(few[:0], n.free)
		n.stale = false
		n.now.move(n, r.binsOf(n), free)
		if n.keep == nil {
			n.spare.leave()
			continue
		}
		if n.spare == nil {
			n.spare = &bin{}
		}
		for i := range free {
			free[i] = max(free[i]-max(n.keep.At(i), 0), 0)
		}
		n.spare.move(n, &r.spare, free)
	}
	r.stale = slices.Delete(r.stale, 0, len(r.stale))
}

func (r *Room) binsOf(n *Node) *bins {
	switch {
	case n.Standby:
		return &r.standby
	case n.keep != nil:
		return &r.kept
	}
	return &r.open
}

// Within returns what some work may use of a node.
func (r *Room) Within(n *Node, reach Reach) resources.Vector {
	switch r.catchUp(); {
	case n.Standby && !reach.Standby:
		return nil
	case n.keep != nil && reach.Late:
		return n.spare.free
	}
	return n.now.free
}

// Free returns how much of a resource the running nodes have free in all. It can be negative.
func (r *Room) Free(resource int) int64 { return r.running.At(resource) + r.Summary.free.At(resource) }

// Total appends Free for each of so many resources to dst.
func (r *Room) Total(dst resources.Vector, types int) resources.Vector {
	for i := range types {
		dst = append(dst, r.Free(i))
	}
	return dst
}

// HasTotal reports whether the nodes have so much free in all.
func (r *Room) HasTotal(need resources.Vector, count int64, reach Reach) bool {
	for i, amount := range need {
		if amount > 0 && amount*count > r.total(i, reach) {
			return false
		}
	}
	return true
}

func (r *Room) total(resource int, reach Reach) int64 {
	if reach.Standby {
		return r.Free(resource) + r.asleep.At(resource)
	}
	return r.Free(resource)
}

// trees lists where work may go, in the order of use. Work that ends in time takes kept nodes first, which
// leaves the open ones to work that has no other choice.
func (r *Room) trees(reach Reach) (trees [3]*bin) {
	r.catchUp()
	trees = [3]*bin{r.kept.Root, r.open.Root}
	if reach.Late {
		trees[0] = r.spare.Root
	}
	if reach.Standby {
		trees[2] = r.standby.Root
	}
	return trees
}

// Fits reports whether count containers fit together.
func (r *Room) Fits(need resources.Vector, count int64, reach Reach) bool {
	return r.HasTotal(need, count, reach) && r.onNodes(need, count, reach) == count
}

// Holds counts how many containers of a size fit, up to limit.
func (r *Room) Holds(need resources.Vector, limit int64, reach Reach) int64 {
	for i, amount := range need {
		if amount > 0 {
			limit = min(limit, max(r.total(i, reach), 0)/amount)
		}
	}
	return r.onNodes(need, limit, reach)
}

func (r *Room) onNodes(need resources.Vector, limit int64, reach Reach) (n int64) {
	for _, root := range r.trees(reach) {
		if root != nil {
			n += root.holds(need, limit-n)
		}
	}
	return n + r.Summary.Holds(need, limit-n)
}

// Tracked is Holds for the running tracked nodes alone, whatever is kept.
func (r *Room) Tracked(need resources.Vector, limit int64) int64 {
	r.catchUp()
	n := r.open.Root.holds(need, limit)
	return n + r.kept.Root.holds(need, limit-n)
}

// Pack appends the best fits for n containers to plan. What the summary's nodes can take is left out of it
// before any standby node is used, and so is what fits nowhere.
func (r *Room) Pack(plan []Fit, need resources.Vector, n int64, reach Reach) []Fit {
	trees := r.trees(reach)
	plan, n = trees[0].pack(plan, need, n)
	plan, n = trees[1].pack(plan, need, n)
	plan, _ = trees[2].pack(plan, need, n-r.Summary.Holds(need, n))
	return plan
}

// PackOpen is Pack for the running nodes on which nothing is kept.
func (r *Room) PackOpen(plan []Fit, need resources.Vector, n int64) []Fit {
	r.catchUp()
	plan, _ = r.open.Root.pack(plan, need, n)
	return plan
}

// PackOn is Pack for some nodes only, which it reorders.
func (r *Room) PackOn(nodes []*Node, need resources.Vector, n int64, reach Reach) (plan []Fit) {
	slices.SortFunc(nodes, func(a, b *Node) int {
		switch {
		case a.Standby && !b.Standby:
			return 1
		case b.Standby && !a.Standby:
			return -1
		}
		return cmp.Or(CompareSizes(r.Within(a, reach), r.Within(b, reach)), cmp.Compare(a.Name, b.Name))
	})
	for _, node := range nodes {
		if taken := min(HowMany(need, r.Within(node, reach)), n); taken > 0 && (reach.Standby || !node.Standby) {
			plan, n = append(plan, Fit{node, taken}), n-taken
		}
	}
	return plan
}

// Largest returns the most of a resource that any one running node is known to have free.
func (r *Room) Largest(resource int) int64 {
	r.catchUp()
	return max(r.open.Root.largest().At(resource), r.kept.Root.largest().At(resource), r.Summary.Largest(resource))
}
