package rules

import (
	"math/bits"
	"unicode/utf16"

	"github.com/zeebo/xxh3"

	"github.com/heddle-io/heddle/internal/config"
	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/resources"
	"github.com/heddle-io/heddle/internal/router/shares"
	"github.com/heddle-io/heddle/internal/router/state"
)

// Draw is the number that stands in for chance in an attempt's decisions.
func Draw(tenant, app string, attempt int32) uint64 {
	return xxh3.HashStringSeed(app, Mix(xxh3.HashString(tenant), uint64(attempt)))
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
func (v *Verdict) pick() {
	app := v.Demand.App
	for i := fullFilter + 1; i < len(filters); i++ {
		if barred := filters[i].bars(v.Work, v.Open).Intersect(v.Open); barred != v.Open {
			v.barred[i], v.Open = barred, v.Open.Without(barred)
		}
	}
	var chosen int
	switch app.Policy().Route {
	case config.RouteUniformRandom:
		chosen, v.Reason = v.Open.Nth(int(Below(v.draw(), uint64(v.Open.Len())))), events.ReasonUniform
	case config.RoutePriority:
		chosen, v.Reason = v.heaviest(), events.ReasonPriority
	case config.RouteLoad:
		chosen, v.Reason = v.emptiest(), events.ReasonLoad
	case config.RoutePack:
		chosen, v.Reason = v.tightest(), events.ReasonPack
	case config.RouteHash:
		chosen, v.Reason = v.Open.Nth(0), events.ReasonHash
	case config.RouteSticky:
		chosen, v.Reason = v.rendezvous(), events.ReasonSticky
	default:
		chosen, v.Reason = v.weighted(), events.ReasonWeighted
	}
	v.Home = v.State.Subclusters[chosen]
}

// draw returns the attempt's number, and records that it was used.
func (v *Verdict) draw() uint64 {
	app := v.Demand.App
	v.Draw = Draw(app.Tenant(), app.Name, app.Attempt+1)
	return v.Draw
}

// weighted deals tickets to the candidates by weight, in the order of their names, and draws one.
func (v *Verdict) weighted() (chosen int) {
	var sum uint64
	for i := range v.Open.All() {
		sum += v.weights.Of[i]
	}
	ticket := Below(v.draw(), sum)
	for chosen = range v.Open.All() {
		if ticket < v.weights.Of[chosen] {
			break
		}
		ticket -= v.weights.Of[chosen]
	}
	return chosen
}

func (v *Verdict) heaviest() int {
	best := v.Open.Nth(0)
	for i := range v.Open.All() {
		if v.weights.Of[i] > v.weights.Of[best] {
			best = i
		}
	}
	return best
}

// free returns what a subcluster has free for the work, after reservations.
func (v *Verdict) free(i, resource int) int64 {
	if pool := v.State.Subclusters[i].Pool(v.Label); pool != nil {
		return pool.Room.Free(resource)
	}
	return 0
}

// emptiest goes by memory, and between equals by the work's dominant resource.
func (v *Verdict) emptiest() int {
	dominant, _ := shares.Dominant(v.Size.Vector, v.State.Capacity)
	best := v.Open.Nth(0)
	most := v.free(best, resources.MemoryIndex)
	for i := range v.Open.All() {
		if memory := v.free(i, resources.MemoryIndex); memory > most || memory == most && v.free(i, dominant) > v.free(best, dominant) {
			best, most = i, memory
		}
	}
	return best
}

// tightest leaves least over. Without fit some may be overfull, and the least overfull of those comes last.
func (v *Verdict) tightest() int {
	dominant, _ := shares.Dominant(v.Size.Vector, v.State.Capacity)
	need := v.Size.Vector.At(dominant) * v.Count
	best := v.Open.Nth(0)
	least := v.free(best, dominant) - need
	for i := range v.Open.All() {
		if over := v.free(i, dominant) - need; least < 0 && over > least || over >= 0 && over < least {
			best, least = i, over
		}
	}
	return best
}

// narrowByHash leaves the one subcluster that the queue's name hashes to. A full one stays in the
// running, so that a queue does not move with the load.
func (v *Verdict) narrowByHash() {
	running := v.Open.Union(v.full())
	if running.Empty() {
		return
	}
	chosen := state.Only(running.Nth(int(javaHash(v.Demand.App.Account.Queue) % int64(running.Len()))))
	v.Open, v.hashed = v.Open.Intersect(chosen), running.Without(chosen)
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
func (v *Verdict) rendezvous() int {
	queue := xxh3.HashString(v.Demand.App.Account.Queue)
	best, bestLog := -1, uint64(0)
	for i := range v.Open.All() {
		log := negativeLog(Mix(queue, v.State.Subclusters[i].NameHash))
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
