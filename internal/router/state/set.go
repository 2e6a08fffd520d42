package state

import (
	"iter"
	"math/bits"

	"github.com/heddle-io/heddle/internal/events"
)

// Set is a set of subclusters, by index. It is a struct since the compiler keeps one in registers, and not an array.
type Set struct{ a, b, c, d uint64 }

func (s Set) words() [events.MaxSubclusters / 64]uint64 { return [4]uint64{s.a, s.b, s.c, s.d} }

// Only returns the set of one subcluster.
func Only(i int) Set { return Set{1 << uint(i), 1 << uint(i-64), 1 << uint(i-128), 1 << uint(i-192)} }

// FirstN returns the set of the subclusters from 0 to n-1.
func FirstN(n int) Set {
	return Set{1<<n - 1, 1<<max(n-64, 0) - 1, 1<<max(n-128, 0) - 1, 1<<max(n-192, 0) - 1}
}

// Add puts a subcluster in the set.
func (s *Set) Add(i int) { *s = s.Union(Only(i)) }

// Remove takes a subcluster out of the set.
func (s *Set) Remove(i int) { *s = s.Without(Only(i)) }

// Has reports whether a subcluster is in the set.
func (s Set) Has(i int) bool { return !s.Intersect(Only(i)).Empty() }

// Empty reports whether the set has no member.
func (s Set) Empty() bool { return s.a|s.b|s.c|s.d == 0 }

// Len counts the members.
func (s Set) Len() int {
	return bits.OnesCount64(s.a) + bits.OnesCount64(s.b) + bits.OnesCount64(s.c) + bits.OnesCount64(s.d)
}

// Union returns the members of either set.
func (s Set) Union(t Set) Set { return Set{s.a | t.a, s.b | t.b, s.c | t.c, s.d | t.d} }

// Intersect returns the members of both sets.
func (s Set) Intersect(t Set) Set { return Set{s.a & t.a, s.b & t.b, s.c & t.c, s.d & t.d} }

// Without returns the members that are not in another set.
func (s Set) Without(t Set) Set { return Set{s.a &^ t.a, s.b &^ t.b, s.c &^ t.c, s.d &^ t.d} }

// All yields the members in order, which is the order of their names.
func (s Set) All() iter.Seq[int] {
	return func(yield func(int) bool) {
		for rest, base := s, 0; !rest.Empty(); rest, base = (Set{rest.b, rest.c, rest.d, 0}), base+64 {
			for ; rest.a != 0; rest.a &= rest.a - 1 {
				if !yield(base + bits.TrailingZeros64(rest.a)) {
					return
				}
			}
		}
	}
}

// Nth returns the member at a position, counted from 0, or -1.
func (s Set) Nth(n int) int {
	for i, word := range s.words() {
		if members := bits.OnesCount64(word); n >= members {
			n -= members
			continue
		}
		for range n {
			word &= word - 1
		}
		return i<<6 + bits.TrailingZeros64(word)
	}
	return -1
}
