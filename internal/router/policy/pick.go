package policy

import (
	"math/bits"
	"slices"
	"unicode/utf16"

	"github.com/zeebo/xxh3"

	"github.com/heddle-io/heddle/internal/config"
	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/resources"
	"github.com/heddle-io/heddle/internal/router/state"
)

// Draw is the number that stands in for chance in an attempt's decisions.
func Draw(tenant, app string, attempt int32) uint64 {
	return xxh3.HashStringSeed(app, Mix(state.HashName(tenant), uint64(attempt)))
}

// Mix hashes two numbers into one.
func Mix(a, b uint64) uint64 {
	x := a + 0x9e3779b97f4a7c15*(b+1)
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// Below scales a draw to a number from 0 to n-1.
func Below(draw, n uint64) uint64 {
	scaled, _ := bits.Mul64(draw, n)
	return scaled
}

// pick chooses among the candidates, of which there is at least one. Ties go to the first name.
func (v *Survey) pick() {
	var chosen int
	switch v.policy.Route {
	case config.RouteUniformRandom:
		chosen, v.Reason = v.candidates.Nth(int(Below(v.draw(), uint64(v.candidates.Len())))), events.ReasonUniform
	case config.RoutePriority:
		chosen, v.Reason = v.heaviest(), events.ReasonPriority
	case config.RouteLoad:
		chosen, v.Reason = v.emptiest(), events.ReasonLoad
	case config.RoutePack:
		chosen, v.Reason = v.tightest(), events.ReasonPack
	case config.RouteHash:
		chosen, v.Reason = v.candidates.Nth(0), events.ReasonHash
	case config.RouteSticky:
		chosen, v.Reason = v.rendezvous(), events.ReasonSticky
	default:
		chosen, v.Reason = v.weighted(), events.ReasonWeighted
	}
	v.Home = v.state.Subclusters[chosen]
}

func (v *Survey) draw() uint64 {
	app := v.demand.App
	return Draw(app.Tenant.Name, app.Name, app.Attempt+1)
}

// wheel is the running sums of the weights of some candidates, kept because the next choice usually has the same.
type wheel struct {
	weights    *state.Weights
	candidates state.Set
	sums       []uint64
	members    []int
}

func (v *Survey) weighted() int {
	w := &v.wheel
	if w.weights != v.weights || w.candidates != v.candidates {
		w.weights, w.candidates, w.sums, w.members = v.weights, v.candidates, w.sums[:0], w.members[:0]
		var sum uint64
		for i := range v.candidates.All() {
			sum += v.weights.Of[i]
			w.sums, w.members = append(w.sums, sum), append(w.members, i)
		}
	}
	at, _ := slices.BinarySearch(w.sums, 1+Below(v.draw(), w.sums[len(w.sums)-1]))
	return w.members[at]
}

func (v *Survey) heaviest() int {
	best := v.candidates.Nth(0)
	for i := range v.candidates.All() {
		if v.weights.Of[i] > v.weights.Of[best] {
			best = i
		}
	}
	return best
}

// free returns what a subcluster has free for the work, after reservations.
func (v *Survey) free(i, resource int) int64 {
	if pool := v.state.Subclusters[i].Pool(v.label); pool != nil {
		return pool.Room.Free().At(resource)
	}
	return 0
}

// emptiest goes by memory, and between equals by the work's dominant resource.
func (v *Survey) emptiest() int {
	dominant, _ := v.state.Dominant(v.Size.Vector)
	best := v.candidates.Nth(0)
	most := v.free(best, resources.MemoryIndex)
	for i := range v.candidates.All() {
		if memory := v.free(i, resources.MemoryIndex); memory > most || memory == most && v.free(i, dominant) > v.free(best, dominant) {
			best, most = i, memory
		}
	}
	return best
}

// tightest leaves least over. Without fit some may be overfull, and the least overfull of those comes last.
func (v *Survey) tightest() int {
	dominant, _ := v.state.Dominant(v.Size.Vector)
	need := v.Size.Vector.At(dominant) * v.together
	best := v.candidates.Nth(0)
	least := v.free(best, dominant) - need
	for i := range v.candidates.All() {
		if over := v.free(i, dominant) - need; least < 0 && over > least || over >= 0 && over < least {
			best, least = i, over
		}
	}
	return best
}

// narrowByHash leaves the one subcluster that the queue's name hashes to. A full one stays in the
// running, so that a queue does not move with the load.
func (v *Survey) narrowByHash() {
	running := v.candidates.Union(v.Full)
	if running.Empty() {
		return
	}
	var chosen state.Set
	chosen.Add(running.Nth(int(javaHash(v.demand.App.Queue.Name) % int64(running.Len()))))
	v.candidates, v.Full, v.Block.Room = v.candidates.Intersect(chosen), v.Full.Intersect(chosen), chosen
}

// javaHash is the absolute value of Java's String.hashCode, which YARN routes by.
func javaHash(name string) int64 {
	var hash int32
	for _, r := range name {
		if high, low := utf16.EncodeRune(r); r > 0xffff {
			hash, r = 31*hash+high, low
		}
		hash = 31*hash + r
	}
	return max(int64(hash), -int64(hash))
}

// rendezvous gives each subcluster the score weight / -log(u), where u comes from its name and the queue's.
// The highest wins in proportion to weight, and no subcluster's score depends on another.
func (v *Survey) rendezvous() int {
	queue := state.HashName(v.demand.App.Queue.Name)
	best, bestLog := -1, uint64(0)
	for i := range v.candidates.All() {
		log := negativeLog(Mix(queue, v.state.Subclusters[i].NameHash))
		if best < 0 || v.weights.Of[i]*bestLog > v.weights.Of[best]*log {
			best, bestLog = i, log
		}
	}
	return best
}

// logBits is the binary places of a logarithm. With six more for its whole part, one times a weight fits 64 bits.
const logBits = 24

// negativeLog returns -log2(u / 2^64), interpolating in logTable.
func negativeLog(u uint64) uint64 {
	zeros := bits.LeadingZeros64(u | 1)
	mantissa := (u | 1) << zeros << 1
	row, within := mantissa>>56, mantissa>>40&0xffff
	fraction := logTable[row] + (logTable[row+1]-logTable[row])*within>>16
	return uint64(zeros+1)<<logBits - fraction
}

// logTable holds log2(1 + i/256), found by repeated squaring so that it is the same on every machine.
var logTable = func() (table [257]uint64) {
	for i := range 256 {
		x := uint64(256+i) << 23 // 31 binary places
		for range logBits {
			x = x * x >> 31
			table[i] <<= 1
			if x >= 1<<32 {
				x >>= 1
				table[i] |= 1
			}
		}
	}
	table[256] = 1 << logBits
	return table
}()
