package room

import (
	"math"

	"github.com/heddle-io/heddle/internal/resources"
)

// Add adds v to a running sum n times, in place like append. It wraps where a sum overflows, which
// work routed regardless of room can cause: unlike saturation, that is undone exactly when the work ends.
func Add(sum, v resources.Vector, n int64) resources.Vector {
	for len(sum) < len(v) {
		sum = append(sum, 0)
	}
	for i, amount := range v {
		sum[i] += amount * n
	}
	return sum
}

// HowMany returns how many times need fits in free. A need of nothing fits math.MaxInt64 times.
func HowMany(need, free resources.Vector) int64 {
	n := int64(math.MaxInt64)
	for i, amount := range need {
		if amount > 0 {
			n = min(n, max(free.At(i), 0)/amount)
		}
	}
	return n
}

// Covers reports whether free has enough of each resource that need uses.
func Covers(free, need resources.Vector) bool {
	for i, amount := range need {
		if amount > 0 && (i >= len(free) || free[i] < amount) {
			return false
		}
	}
	return true
}

// CompareSizes orders vectors by custom types first, since those are usually the scarce ones, then by
// vcores, then by memory.
func CompareSizes(a, b resources.Vector) int {
	for i := max(len(a), len(b)) - 1; i >= 0; i-- {
		if x, y := a.At(i), b.At(i); x < y {
			return -1
		} else if x > y {
			return 1
		}
	}
	return 0
}

// own copies a vector into one that is never empty.
func own(v resources.Vector) resources.Vector {
	owned := make(resources.Vector, max(len(v), 1))
	copy(owned, v)
	return owned
}
