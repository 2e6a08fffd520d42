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
		switch has := free.At(i); {
		case amount <= 0:
		case has < amount:
			return 0
		default:
			n = min(n, has/amount)
		}
	}
	return n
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

// Lower makes each amount of least the smaller of itself and v's, in place.
func Lower(least, v resources.Vector) resources.Vector {
	least = least[:min(len(least), len(v))]
	for i := range least {
		least[i] = min(least[i], v[i])
	}
	return least
}

// Raise makes each amount of most the larger of itself and v's, in place like append.
func Raise(most, v resources.Vector) resources.Vector {
	for len(most) < len(v) {
		most = append(most, 0)
	}
	for i, amount := range v {
		most[i] = max(most[i], amount)
	}
	return most
}

// clip copies v into dst's memory, with what is overdrawn as zero.
func clip(dst, v resources.Vector) resources.Vector {
	dst = dst[:0]
	for _, amount := range v {
		dst = append(dst, max(amount, 0))
	}
	return dst
}

// Run counts nodes that have the same amounts.
type Run struct {
	Each  resources.Vector
	Nodes int64
}

// HowManyOn counts how many containers of a size fit on runs of nodes, up to limit, which is at most
// math.MaxInt32.
func HowManyOn(runs []Run, need resources.Vector, limit int64) (n int64) {
	for _, run := range runs {
		n += min(HowMany(need, run.Each), limit) * run.Nodes
		if n >= limit {
			return limit
		}
	}
	return n
}
