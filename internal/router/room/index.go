package room

import (
	"math"

	"github.com/heddle-io/heddle/internal/resources"
)

// Index finds, among many vectors, those that cover a given one. It is a binary tree in which each
// node holds the largest value of each resource below it. The zero Index is empty and ready.
type Index struct {
	width  int
	leaves int
	cells  []int64 // tree node i, counted from 1, is cells[i*width:][:width]
}

const vacant = math.MinInt64

func (x *Index) node(i int) resources.Vector { return x.cells[i*x.width:][:x.width] }

// Row returns a row's vector, which the caller must not change or keep.
func (x *Index) Row(row int) resources.Vector { return x.node(x.leaves + row) }

// Largest returns the largest value of each resource over all rows, or nil when there are none.
func (x *Index) Largest() resources.Vector {
	if x.leaves == 0 || x.node(1)[0] == vacant {
		return nil
	}
	return x.node(1)
}

// Set stores a row.
func (x *Index) Set(row int, v resources.Vector) {
	x.grow(row+1, max(len(v), 1))
	leaf := x.Row(row)
	clear(leaf[copy(leaf, v):])
	x.raise(x.leaves + row)
}

// Clear removes a row.
func (x *Index) Clear(row int) {
	leaf := x.Row(row)
	for i := range leaf {
		leaf[i] = vacant
	}
	x.raise(x.leaves + row)
}

func (x *Index) raise(i int) {
	for i /= 2; i >= 1 && x.join(i); i /= 2 {
	}
}

// join recomputes a node from its children and reports whether it changed.
func (x *Index) join(i int) (changed bool) {
	parent, left, right := x.node(i), x.node(2*i), x.node(2*i+1)
	for k := range parent {
		if largest := max(left[k], right[k]); largest != parent[k] {
			parent[k], changed = largest, true
		}
	}
	return changed
}

func (x *Index) grow(rows, width int) {
	if rows <= x.leaves && width <= x.width {
		return
	}
	old := *x
	x.width, x.leaves = max(width, x.width), max(x.leaves, 1)
	for x.leaves < rows {
		x.leaves *= 2
	}
	x.cells = make([]int64, 2*x.leaves*x.width)
	for i := range x.cells {
		x.cells[i] = vacant
	}
	for row := range old.leaves {
		if from := old.Row(row); from[0] != vacant {
			leaf := x.Row(row)
			clear(leaf[copy(leaf, from):])
		}
	}
	for i := x.leaves - 1; i >= 1; i-- {
		x.join(i)
	}
}

func (x *Index) covers(i int, need resources.Vector) bool {
	have := x.node(i)
	if have[0] == vacant {
		return false
	}
	for k := range max(len(have), len(need)) {
		if have.At(k) < need.At(k) {
			return false
		}
	}
	return true
}

// Next returns the first row at or after from that covers need, or -1.
func (x *Index) Next(need resources.Vector, from int) int {
	if from >= x.leaves || !x.covers(1, need) {
		return -1
	}
	i := x.leaves + from
	if from == 0 {
		i = 1
	}
	for {
		if x.covers(i, need) {
			if i >= x.leaves {
				return i - x.leaves
			}
			i *= 2
			continue
		}
		for i%2 == 1 {
			i /= 2
		}
		if i == 0 {
			return -1
		}
		i++
	}
}

// Last returns the last row that covers need, or -1.
func (x *Index) Last(need resources.Vector) int {
	if x.leaves == 0 {
		return -1
	}
	return x.lastBelow(1, need)
}

func (x *Index) lastBelow(i int, need resources.Vector) int {
	if !x.covers(i, need) {
		return -1
	}
	if i >= x.leaves {
		return i - x.leaves
	}
	if row := x.lastBelow(2*i+1, need); row >= 0 {
		return row
	}
	return x.lastBelow(2*i, need)
}
