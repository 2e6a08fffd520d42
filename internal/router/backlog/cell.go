package backlog

import "math/bits"

// cell is a class, or two cells whose classes differ first in one bit of one measure. Those of like needs so lie
// together, which makes the least need of a cell close to a real one.
type cell struct {
	need   Need
	class  *class
	halves [2]*cell
	cut    cut
}

// cut is a bit of a measure. A greater one parts classes first.
type cut struct{ bit, measure int16 }

func (c cut) above(other cut) bool {
	return c.bit > other.bit || c.bit == other.bit && c.measure < other.measure
}

// The measures of a class, before the amounts of its size.
const (
	serialMeasure = iota // tells classes of equal needs apart
	limitMeasure
	countMeasure
	sizeMeasures
)

// measure returns one of a class's measures. Needs are on a logarithmic scale, in the highest bits.
func (c *class) measure(i int16) uint64 {
	switch i {
	case serialMeasure:
		return c.serial
	case limitMeasure:
		return scaled(int64(c.key.limit))
	case countMeasure:
		return scaled(int64(c.key.count))
	}
	return scaled(c.need.Size.At(int(i - sizeMeasures)))
}

// scaled is the exponent of an amount, followed by its leading digits.
func scaled(amount int64) uint64 {
	length := bits.Len64(uint64(amount))
	return uint64(length)<<56 | uint64(amount)<<(65-length)>>8
}

func (c *class) side(at cut) uint64 { return c.measure(at.measure) >> (at.bit - 1) & 1 }

// cutFrom returns the first cut that parts two classes.
func (c *class) cutFrom(other *class) (first cut) {
	for i := range int16(sizeMeasures + max(len(c.need.Size), len(other.need.Size))) {
		if at := (cut{int16(bits.Len64(c.measure(i) ^ other.measure(i))), i}); at.above(first) {
			first = at
		}
	}
	return first
}

// with returns a cell, which may be nil, with one more class.
func (c *cell) with(k *class) *cell {
	if c == nil {
		return &k.cell
	}
	near := c
	for near.class == nil {
		near = near.halves[k.side(near.cut)]
	}
	return c.insert(k, k.cutFrom(near.class))
}

func (c *cell) insert(k *class, at cut) *cell {
	if c.cut.above(at) {
		side := k.side(c.cut)
		c.halves[side] = c.halves[side].insert(k, at)
		c.need.join(&k.need)
		return c
	}
	both := &cell{cut: at, halves: [2]*cell{c, c}}
	both.halves[k.side(at)] = &k.cell
	return both.summed()
}

// without returns what is left of a cell without one of its classes.
func (c *cell) without(k *class) *cell {
	if c.class != nil {
		return nil
	}
	side := k.side(c.cut)
	if c.halves[side] = c.halves[side].without(k); c.halves[side] == nil {
		return c.halves[1-side]
	}
	return c.summed()
}

// changed follows a change to a class's need.
func (c *cell) changed(k *class) {
	if c.class == nil {
		c.halves[k.side(c.cut)].changed(k)
		c.summed()
	}
}

func (c *cell) summed() *cell {
	c.need.set(&c.halves[0].need)
	c.need.join(&c.halves[1].need)
	return c
}

// early returns the half that has the cell's first turn, or its oldest work.
func (c *cell) early(oldest bool) int {
	if first := &c.halves[0].need; oldest && first.eldest == c.need.eldest || !oldest && first.first == c.need.first {
		return 0
	}
	return 1
}
