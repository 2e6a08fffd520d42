package room

import (
	"slices"

	"github.com/heddle-io/heddle/internal/resources"
	"github.com/heddle-io/heddle/internal/router/tree"
)

// bin is an amount of free room on one node. Bins are ordered from the fullest, so the first that takes a
// container is the best fit.
type bin struct {
	tree.Links[*bin]
	in   *bins
	node *Node
	free resources.Vector // never negative

	// Over the bin and those below it:
	least, most resources.Vector
	count       int64
}

type bins = tree.Tree[*bin]

// move puts a bin in a tree with an amount, which it does not keep, unless it is so already.
func (b *bin) move(node *Node, to *bins, free resources.Vector) {
	if b.in != to || !slices.Equal(b.free, free) {
		b.leave()
		b.in, b.node, b.free = to, node, append(b.free[:0], free...)
		to.Insert(b)
	}
}

// leave takes a bin, which may be nil, out of any tree that it is in.
func (b *bin) leave() {
	if b != nil && b.in != nil {
		b.in.Remove(b)
		b.in = nil
	}
}

func (b *bin) Before(other *bin) bool {
	if order := CompareSizes(b.free, other.free); order != 0 {
		return order < 0
	}
	return b.node.Name < other.node.Name
}

func (b *bin) Sum() {
	b.least, b.most, b.count = append(b.least[:0], b.free...), append(b.most[:0], b.free...), 1
	for _, below := range [...]*bin{b.Left, b.Right} {
		if below != nil {
			b.least, b.most, b.count = Lower(b.least, below.least), Raise(b.most, below.most), b.count+below.count
		}
	}
}

// holds counts how many containers of a size fit in a subtree, up to limit.
func (b *bin) holds(need resources.Vector, limit int64) int64 {
	if b == nil || limit <= 0 || !need.Fits(b.most) {
		return 0
	}
	if b.count > 1 && need.Fits(b.least) {
		if limit <= b.count {
			return limit
		}
		each := min(HowMany(need, b.least), limit)
		if each*b.count >= limit || each == HowMany(need, b.most) {
			return min(each*b.count, limit)
		}
	}
	n := min(HowMany(need, b.free), limit)
	n += b.Right.holds(need, limit-n)
	return n + b.Left.holds(need, limit-n)
}

// pack appends the best fits for n containers in a subtree, and returns how many are left over.
func (b *bin) pack(plan []Fit, need resources.Vector, n int64) ([]Fit, int64) {
	if b == nil || n == 0 || !need.Fits(b.most) {
		return plan, n
	}
	plan, n = b.Left.pack(plan, need, n)
	if n > 0 && need.Fits(b.free) {
		taken := min(HowMany(need, b.free), n)
		plan, n = append(plan, Fit{b.node, taken}), n-taken
	}
	return b.Right.pack(plan, need, n)
}

func (b *bin) largest() resources.Vector {
	if b == nil {
		return nil
	}
	return b.most
}
