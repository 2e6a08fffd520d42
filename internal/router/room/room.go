// Package room answers whether containers fit on a set of nodes, in total and node by node.
//
// Nodes come in two kinds. A tracked node has a slot, and what it has free is whatever the caller
// says. Reported nodes are known only from a summary, which each report replaces. Until a container
// is granted nobody knows its node, so a Room packs reservations onto nodes first-fit, as a guess, and
// moves them when facts disagree. Containers of one size are interchangeable.
//
// The same calls always leave the same Room; questions change only caches.
package room

import (
	"slices"

	"github.com/heddle-io/heddle/internal/resources"
)

// Run counts reported nodes that have the same amount free.
type Run struct {
	Free  resources.Vector
	Nodes int64
}

// Room is the free space of a set of nodes. The zero Room has no nodes and is ready.
type Room struct {
	// sure is known to fit on one node and in total; empty when nothing is known.
	sure resources.Vector
	// misses are sizes known to fit on no node.
	misses []resources.Vector

	free     resources.Vector // in total, after reservations; may be negative
	reported resources.Vector // the last report's total

	tracked bins
	vacant  []int // tracked slots to use again
	opened  bins  // reported nodes that hold a reservation
	runs    []Run // the other reported nodes, smallest first

	holds []*hold // largest size first
	loose int64   // reserved containers that fit on no node
}

const maxMisses = 8

// Free returns the total after reservations. The caller must not change or keep it.
func (r *Room) Free() resources.Vector { return r.free }

// Reported returns the total of the last report. The caller must not change or keep it.
func (r *Room) Reported() resources.Vector { return r.reported }

// Idle reports whether nothing is reserved.
func (r *Room) Idle() bool { return len(r.holds) == 0 }

// Fits reports whether count containers fit together.
func (r *Room) Fits(need resources.Vector, count int64) bool {
	if count != 1 {
		return r.Holds(need, count) == count
	}
	return r.SurelyFits(need) || r.search(need)
}

// SurelyFits is a quick test that one container fits. It may say no when Fits would say yes.
func (r *Room) SurelyFits(need resources.Vector) bool {
	sure := r.sure
	if len(sure) == 0 || len(sure) < len(need) {
		return false
	}
	for i, amount := range need {
		if amount > sure[i] {
			return false
		}
	}
	return true
}

// search looks for a node for one container, from the emptiest end, and remembers the answer.
func (r *Room) search(need resources.Vector) bool {
	if !Covers(r.free, need) || slices.ContainsFunc(r.misses, func(miss resources.Vector) bool { return Covers(need, miss) }) {
		return false
	}
	node := r.roomyNode(need)
	if node == nil {
		if len(r.misses) == maxMisses {
			r.misses = slices.Delete(r.misses, 0, 1)
		}
		r.misses = append(r.misses, need)
		return false
	}
	r.sure = r.sure[:0]
	for i, amount := range node {
		r.sure = append(r.sure, max(min(amount, r.free.At(i)), 0))
	}
	return true
}

func (r *Room) roomyNode(need resources.Vector) resources.Vector {
	for _, run := range slices.Backward(r.runs) {
		if run.Nodes > 0 && Covers(run.Free, need) {
			return run.Free
		}
	}
	for _, b := range [...]*bins{&r.tracked, &r.opened} {
		if slot := b.index.Last(need); slot >= 0 {
			return b.free[slot]
		}
	}
	return nil
}

// Holds counts how many containers of a size fit, up to limit. The Room may keep need, which must
// therefore never change.
func (r *Room) Holds(need resources.Vector, limit int64) int64 {
	if limit <= 0 || !r.Fits(need, 1) {
		return 0
	}
	if limit <= HowMany(need, r.sure) {
		return limit
	}
	limit = min(limit, HowMany(need, r.free))
	n := HowManyOn(r.runs, need, limit)
	for _, b := range [...]*bins{&r.opened, &r.tracked} {
		if n < limit {
			n += b.holds(need, limit-n)
		}
	}
	return n
}

// HowManyOn counts how many containers of a size fit on runs of nodes, up to limit, which is at most
// math.MaxInt32.
func HowManyOn(runs []Run, need resources.Vector, limit int64) (n int64) {
	for _, run := range runs {
		if n += min(HowMany(need, run.Free), limit) * run.Nodes; n >= limit {
			return limit
		}
	}
	return n
}

// Largest appends to dst the most of each resource that any one node has free.
func (r *Room) Largest(dst resources.Vector) resources.Vector {
	for i, total := range r.free {
		largest := max(r.tracked.index.Largest().At(i), r.opened.index.Largest().At(i))
		for _, run := range r.runs {
			if run.Nodes > 0 {
				largest = max(largest, run.Free.At(i))
			}
		}
		dst = append(dst, max(min(largest, total), 0))
	}
	return dst
}

// AddNode tracks a node that has this much free, and returns its slot.
func (r *Room) AddNode(free resources.Vector) int {
	slot := len(r.tracked.free)
	if n := len(r.vacant); n > 0 {
		slot, r.vacant = r.vacant[n-1], r.vacant[:n-1]
	}
	r.tracked.set(slot, own(free))
	r.addUsable(slot, 1)
	r.gained(r.tracked.free[slot])
	r.placeLoose()
	return slot
}

// RemoveNode forgets a tracked node. The reservations guessed to be on it move.
func (r *Room) RemoveNode(slot int) {
	r.evict(slot)
	r.addUsable(slot, -1)
	r.tracked.vacate(slot)
	r.vacant = append(r.vacant, slot)
	r.placeLoose()
}

// addUsable adds a tracked node's free amounts to the total, n times.
func (r *Room) addUsable(slot int, n int64) {
	r.free = Add(r.free, r.tracked.free[slot], n)
	r.sure = r.sure[:0]
}

// Occupy takes n containers from what a tracked node has free; a negative n gives them back.
func (r *Room) Occupy(slot int, size resources.Vector, n int64) {
	r.free = Add(r.free, size, -n)
	r.sure = r.sure[:0]
	r.tracked.add(slot, size, -n)
	if n < 0 {
		r.gained(r.tracked.free[slot])
	} else if r.tracked.overfull(slot) {
		r.evict(slot)
	}
	r.placeLoose()
}

// Report replaces all reported nodes, and packs their reservations anew. The Room keeps its arguments.
func (r *Room) Report(total resources.Vector, runs []Run) {
	r.free = Add(Add(r.free, r.reported, -1), total, 1)
	r.reported, r.runs = total, runs
	for i := range runs {
		runs[i].Free = own(runs[i].Free)
	}
	slices.SortStableFunc(runs, func(a, b Run) int { return CompareSizes(a.Free, b.Free) })
	r.opened = bins{}
	for _, h := range r.holds {
		first := h.search(openedBase)
		for _, s := range h.Spots[first:] {
			r.loosen(h, s.Containers)
		}
		h.Spots = h.Spots[:first]
	}
	r.sure, r.misses = r.sure[:0], r.misses[:0]
	r.placeLoose()
}

// gained drops the misses that a node with this much free disproves.
func (r *Room) gained(free resources.Vector) {
	r.misses = slices.DeleteFunc(r.misses, func(miss resources.Vector) bool { return Covers(free, miss) })
}
