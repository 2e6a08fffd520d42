package room

import (
	"slices"

	"github.com/heddle-io/heddle/internal/resources"
)

// bins holds what is free on each of a set of nodes. A node can be overfull in one resource and still
// serve work that needs none of it, so the index sees negative amounts as zero.
type bins struct {
	free    []resources.Vector // nil for a vacant slot
	index   Index
	scratch resources.Vector
}

func (b *bins) set(slot int, free resources.Vector) {
	if slot == len(b.free) {
		b.free = append(b.free, nil)
	}
	b.free[slot] = free
	b.scratch = b.scratch[:0]
	for _, amount := range free {
		b.scratch = append(b.scratch, max(amount, 0))
	}
	b.index.Set(slot, b.scratch)
}

func (b *bins) add(slot int, v resources.Vector, n int64) {
	b.set(slot, Add(b.free[slot], v, n))
}

func (b *bins) vacate(slot int) {
	b.free[slot] = nil
	b.index.Clear(slot)
}

func (b *bins) overfull(slot int) bool { return slices.Min(b.free[slot]) < 0 }

// holds counts how many containers of a size fit, up to limit.
func (b *bins) holds(need resources.Vector, limit int64) (n int64) {
	for slot := b.index.Next(need, 0); slot >= 0; slot = b.index.Next(need, slot+1) {
		if n += min(HowMany(need, b.free[slot]), limit-n); n == limit {
			break
		}
	}
	return n
}
