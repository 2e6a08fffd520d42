package resources

import (
	"fmt"
	"slices"
	"strconv"
)

// Catalog is the table of known resource types. It only grows, so an index keeps its meaning.
type Catalog struct {
	names  []string
	units  []Unit
	byName []int // the indexes of the custom types, in the order that a Resource lists them
}

// NewCatalog returns a catalog of memory and vcores.
func NewCatalog() *Catalog {
	return &Catalog{names: []string{Memory, VCores}, units: []Unit{MemoryUnit, ""}}
}

// Declare adds a custom type or changes its unit. Memory and vcores keep theirs.
func (c *Catalog) Declare(name string, unit Unit) (index int, err error) {
	if name, err = TypeName(name); err != nil {
		return 0, err
	}
	if unit, err = ParseUnit(string(unit)); err != nil {
		return 0, err
	}
	if i, ok := c.Index(name); ok {
		if i > VCoresIndex {
			c.units[i] = unit
		}
		return i, nil
	}
	if index = c.Len(); index == MaxTypes {
		return 0, fmt.Errorf("%s would make %w", name, errTooManyTypes)
	}
	c.names, c.units, c.byName = append(c.names, name), append(c.units, unit), append(c.byName, index)
	slices.SortFunc(c.byName, func(i, j int) int { return compareNames(c.names[i], c.names[j]) })
	return index, nil
}

// Index returns a type's place in a Vector.
func (c *Catalog) Index(name string) (int, bool) {
	i := slices.Index(c.names, name)
	return max(i, 0), i >= 0
}

// Len returns the number of types.
func (c *Catalog) Len() int { return len(c.names) }

// Name returns the name of the i-th type.
func (c *Catalog) Name(i int) string { return c.names[i] }

// Unit returns the unit that a Vector counts the i-th type in.
func (c *Catalog) Unit(i int) Unit { return c.units[i] }

// Clone returns a copy that shares nothing with c.
func (c *Catalog) Clone() *Catalog {
	return &Catalog{names: slices.Clone(c.names), units: slices.Clone(c.units), byName: slices.Clone(c.byName)}
}

// Vector converts r into a vector of Len amounts, in dst's memory if that is large enough. It fails with
// an *OverflowError, or with an *UnknownTypeError for a type outside the catalog whose amount is not zero.
func (c *Catalog) Vector(dst Vector, r Resource, round Rounding) (Vector, error) {
	dst = slices.Grow(dst[:0], c.Len())[:c.Len()]
	clear(dst)
	for _, a := range r {
		if a.Value == 0 {
			continue
		}
		i, ok := c.Index(a.Name)
		if !ok {
			return nil, &UnknownTypeError{Name: a.Name}
		}
		var err error
		if dst[i], err = a.In(c.units[i], round); err != nil {
			return nil, err
		}
	}
	return dst, nil
}

// Resource names the amounts of v: memory and vcores always, and the custom types that are positive, each
// with its declared unit. An overdrawn amount shows as zero, since a Resource is never negative.
func (c *Catalog) Resource(v Vector) Resource {
	size := 2
	for _, i := range c.byName {
		if v.At(i) > 0 {
			size++
		}
	}
	r := append(make(Resource, 0, size),
		Amount{Name: Memory, Value: max(v.At(MemoryIndex), 0)},
		Amount{Name: VCores, Value: max(v.At(VCoresIndex), 0)})
	for _, i := range c.byName {
		if v.At(i) > 0 {
			r = append(r, Amount{Name: c.names[i], Value: v[i], Unit: c.units[i]})
		}
	}
	return r
}

// Format words an amount of the i-th type for a message: "128Gi memory", "2 vcores", "2 yarn.io/gpu".
func (c *Catalog) Format(i int, value int64) string {
	unit := c.units[i]
	binary := []Unit{"Ki", "Mi", "Gi", "Ti", "Pi"}
	for at := slices.Index(binary, unit); at >= 0 && at+1 < len(binary) && value != 0 && value%1024 == 0; at++ {
		value, unit = value/1024, binary[at+1]
	}
	return strconv.FormatInt(value, 10) + string(unit) + " " + c.names[i]
}
