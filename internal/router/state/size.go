package state

import (
	"encoding/binary"
	"errors"
	"math"
	"slices"

	"github.com/heddle-io/heddle/internal/resources"
)

// Unlimited stands for no limit in a vector of limits.
const Unlimited = math.MaxInt64

// Size is the size of a container or a node. Equal sizes in use are one value, whose amounts never change.
type Size struct {
	Vector   resources.Vector // without trailing zeros
	Resource resources.Resource
	Uses     uint64 // bit i is set when Vector[i] is positive

	key    string
	users  int
	packed packed
}

// size returns the Size of a vector. It is shared only once something retains it.
func (s *State) size(v resources.Vector) *Size {
	for len(v) > 0 && v[len(v)-1] == 0 {
		v = v[:len(v)-1]
	}
	s.keyScratch = s.keyScratch[:0]
	for _, amount := range v {
		s.keyScratch = binary.AppendVarint(s.keyScratch, amount)
	}
	if size, ok := s.sizes[string(s.keyScratch)]; ok {
		return size
	}
	size := &Size{Vector: slices.Clone(v), Resource: s.Catalog.Resource(v), key: string(s.keyScratch)}
	for i, amount := range v {
		if amount > 0 {
			size.Uses |= 1 << i
		}
	}
	return size
}

func (s *State) retain(size *Size) *Size {
	if size != nil {
		if size.users++; size.users == 1 {
			s.sizes[size.key] = size
		}
	}
	return size
}

func (s *State) release(size *Size) {
	if size != nil {
		if size.users--; size.users == 0 {
			delete(s.sizes, size.key)
		}
	}
}

// RequestSize rounds a request up as the config says, and checks that count of them can be added up.
// A type that nobody has declared or reported gives a *resources.UnknownTypeError.
func (s *State) RequestSize(r resources.Resource, count int32) (*Size, error) {
	v, err := s.Catalog.Vector(s.scratch, r, resources.RoundUp)
	if err != nil {
		return nil, err
	}
	s.scratch = v
	if len(s.Config.MinContainer) > 0 {
		if v, err = v.RoundUpTo(s.minContainer); err != nil {
			return nil, err
		}
	}
	if count > 1 {
		if _, err := v.Times(int64(count)); err != nil {
			return nil, err
		}
	}
	return s.size(v), nil
}

// UnknownType returns the name of the type that made RequestSize fail, if that was the cause.
func UnknownType(err error) (name string, ok bool) {
	if unknown, ok := errors.AsType[*resources.UnknownTypeError](err); ok {
		return unknown.Name, true
	}
	return "", false
}

// learnTypes declares the types that a node reports. The fold keeps their number within the limit.
func (s *State) learnTypes(r resources.Resource) {
	for _, amount := range r {
		if _, known := s.Catalog.Index(amount.Name); !known {
			if _, err := s.Catalog.Declare(amount.Name, ""); err == nil {
				s.typesChanged()
			}
		}
	}
}

// roomVector converts what a node has, rounding down. What cannot be converted counts as nothing.
func (s *State) roomVector(dst resources.Vector, r resources.Resource) resources.Vector {
	v, err := s.Catalog.Vector(dst, r, resources.RoundDown)
	if err != nil {
		return dst[:0]
	}
	return v
}

// limits converts a resource that limits only the types that it names.
func (s *State) limits(r resources.Resource) resources.Vector {
	v := slices.Repeat(resources.Vector{Unlimited}, s.Catalog.Len())
	for i, amount := range r {
		index, known := s.Catalog.Index(amount.Name)
		if converted, err := s.Catalog.Vector(nil, r[i:i+1], resources.RoundDown); known && err == nil {
			v[index] = converted.At(index)
		}
	}
	return v
}

// typesChanged recomputes all that is indexed by resource type.
func (s *State) typesChanged() {
	s.MaxContainer = s.limits(s.Config.MaxContainer)
	s.minContainer = make(resources.Vector, s.Catalog.Len())
	for i := range s.Config.MinContainer {
		if v, err := s.Catalog.Vector(nil, s.Config.MinContainer[i:i+1], resources.RoundUp); err == nil {
			s.minContainer = s.minContainer.AddTimes(v, 1)
		}
	}
	for _, account := range s.accounts {
		account.setQuota(s)
	}
	s.Waiting.doubtAll = true
	s.resize()
}
