package state

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"math/bits"
	"slices"

	"github.com/heddle-io/heddle/internal/config"
	"github.com/heddle-io/heddle/internal/resources"
	"github.com/heddle-io/heddle/internal/router/room"
	"github.com/heddle-io/heddle/internal/router/shares"
)

// RequestSize rounds a request up as the config says, and checks that count of them can be added up.
// A type that nobody has declared or reported gives a *resources.UnknownTypeError.
func (s *State) RequestSize(r resources.Resource, count int32) (*room.Size, error) {
	var few [8]int64
	v, err := s.Catalog.Vector(few[:0], r, resources.RoundUp)
	if s.Rules == 1 {
		v = wholeCores(v)
	}
	if err == nil && len(s.Config.MinContainer) > 0 {
		v, err = v.RoundUpTo(s.minContainer)
	}
	if err == nil && count > 1 {
		_, err = v.Times(int64(count))
	}
	if err != nil {
		return nil, err
	}
	return s.sizes.Of(s.Catalog, v), nil
}

// Size returns the Size of a vector.
func (s *State) Size(v resources.Vector) *room.Size { return s.sizes.Of(s.Catalog, v) }

// sizeLike returns the size of a resource in an output, which is usually one that is at hand.
func (s *State) sizeLike(usual *room.Size, r resources.Resource) (*room.Size, error) {
	if slices.Equal(usual.Resource, r) {
		return usual, nil
	}
	v, err := s.Catalog.Vector(nil, r, resources.RoundUp)
	return s.Size(v), err
}

// UnknownType returns the name of the type that made RequestSize fail, if that was the cause.
func UnknownType(err error) (name string, ok bool) {
	if unknown, ok := errors.AsType[*resources.UnknownTypeError](err); ok {
		return unknown.Name, true
	}
	return "", false
}

// measureStep converts what a subcluster hands out at the least, which is one vcore unless it says otherwise.
func (s *State) measureStep(sub *Subcluster) {
	sub.step = s.roomVector(nil, sub.Step, resources.RoundUp)
	sub.step[resources.VCoresIndex] = cmp.Or(sub.step[resources.VCoresIndex], resources.VCore)
}

// Round returns a size rounded up to what a subcluster hands out.
func (s *State) Round(size *room.Size, sub *Subcluster) *room.Size {
	var rounded resources.Vector
	for i, amount := range size.Vector {
		if step := sub.step.At(i); step > 1 && amount%step != 0 {
			if rounded == nil {
				rounded = slices.Clone(size.Vector)
			}
			rounded[i] += min(step-amount%step, math.MaxInt64-amount)
		}
	}
	if rounded == nil {
		return size
	}
	return s.Size(rounded)
}

// MostRounding returns no less than any subcluster adds to a size in rounding it up.
func (s *State) MostRounding() (most resources.Vector) {
	for _, sub := range s.Subclusters {
		most = room.Raise(most, sub.step)
	}
	for i, step := range most {
		most[i] = max(step-1, 0)
	}
	return most
}

// roundDown takes off, in place, what is too little for the subcluster to hand out.
func (sub *Subcluster) roundDown(v resources.Vector) resources.Vector {
	for i := range v {
		v[i] -= v[i] % max(sub.step.At(i), 1)
	}
	return v
}

// roomVector converts what a node has. An amount that cannot be converted counts as nothing.
func (s *State) roomVector(dst resources.Vector, r resources.Resource, round resources.Rounding) resources.Vector {
	if v, err := s.Catalog.Vector(dst, r, round); err == nil {
		return v
	}
	sum := make(resources.Vector, s.Catalog.Len())
	for i := range r {
		v, _ := s.Catalog.Vector(nil, r[i:i+1], round)
		sum = room.Add(sum, v, 1)
	}
	return sum
}

// learnTypes declares the types that a node reports, as far as there is room for them.
func (s *State) learnTypes(r resources.Resource) {
	for _, amount := range r {
		if _, known := s.Catalog.Index(amount.Name); known {
			continue
		}
		if _, err := s.Catalog.Clone().Declare(amount.Name, ""); err != nil {
			s.retire(s.unusedTypes(s.Config) &^ s.typesOf(r))
		}
		if _, err := s.Catalog.Declare(amount.Name, ""); err == nil {
			s.typesChanged()
		}
	}
}

func (s *State) typesOf(r resources.Resource) (types uint64) {
	for _, amount := range r {
		if i, known := s.Catalog.Index(amount.Name); known {
			types |= 1 << i
		}
	}
	return types
}

// unusedTypes has a bit for each custom type that no node has, no application wants and a config does not declare.
func (s *State) unusedTypes(c *config.Config) uint64 {
	used := uint64(1<<resources.MemoryIndex | 1<<resources.VCoresIndex)
	for name := range c.Units {
		used |= s.typesOf(resources.Resource{{Name: name}})
	}
	for _, sub := range s.Subclusters {
		for node := range sub.Nodes {
			used |= s.typesOf(node.Capacity)
		}
		for _, free := range sub.Free {
			used |= s.typesOf(free.Total)
		}
	}
	for d := range s.demands {
		if d.Size != nil {
			used |= d.Size.Uses
		}
	}
	return ^used & (1<<s.Catalog.Len() - 1)
}

func (s *State) demands(yield func(*Demand) bool) {
	s.Apps.Scan(func(_ uint64, app *App) bool {
		for d := range app.Demands() {
			if !yield(d) {
				return false
			}
		}
		return true
	})
}

func retireFrom(catalog *resources.Catalog, types uint64) {
	for ; types != 0; types &= types - 1 {
		catalog.Retire(bits.TrailingZeros64(types))
	}
}

// retire forgets types, to make way for others.
func (s *State) retire(types uint64) {
	retireFrom(s.Catalog, types)
	s.forgetShapes(func(past PastShape) bool { return past.Size.Uses&types != 0 })
	s.typesChanged()
}

// typesChanged recomputes all that is indexed by resource type.
func (s *State) typesChanged() {
	s.sizes = room.Sizes{}
	s.MaxContainer = shares.Limits(s.Catalog, s.Config.MaxContainer)
	s.minContainer = s.roomVector(nil, s.Config.MinContainer, resources.RoundUp)
	if s.Rules <= 1 {
		wholeCores(s.minContainer)
	}
	s.Shares.Measure(s.Catalog)
	for _, sub := range s.Subclusters {
		s.measureStep(sub)
	}
	for _, d := range slices.SortedFunc(maps.Keys(s.unsized), (*Demand).Compare) {
		if e := s.edit(d.App); e.learnSize(d) {
			delete(s.unsized, d)
			e.relist(d)
		}
	}
	s.review()
}
