package policy

import (
	"github.com/heddle-io/heddle/internal/config"
	"github.com/heddle-io/heddle/internal/resources"
	"github.com/heddle-io/heddle/internal/router/state"
)

// JudgeWithin is Judge for a caller that only wants to know which of some subclusters are Full. The hash
// route depends on all of them, so it is never narrowed.
func (v *Survey) JudgeWithin(d *state.Demand, subclusters state.Set) {
	v.narrowed, v.within = d.App.Policy().Route != config.RouteHash, subclusters
	v.Judge(d)
	v.narrowed = false
}

// WhereToKeep returns the pool on which to keep room for the work last judged: of those that lack only room
// and keep none for other work, the one that lacks least. It returns nil when there is none.
func (v *Survey) WhereToKeep() (best *state.Pool) {
	var least uint64
	for i := range v.Full.All() {
		pool := v.state.Subclusters[i].Pool(v.label)
		if pool.Keep != nil || !v.RunningCouldHold(pool) {
			continue
		}
		if _, lack := v.state.Dominant(v.lack(pool)); best == nil || lack < least {
			best, least = pool, lack
		}
	}
	return best
}

// RunningCouldHold reports whether a pool's running nodes add up to the work last judged. Keeping room on
// one that has lost the nodes which it needs would stop other work for nothing.
func (v *Survey) RunningCouldHold(pool *state.Pool) bool {
	for i, need := range v.Size.Vector {
		if need*v.together > pool.Capacity.At(i) {
			return false
		}
	}
	return true
}

// lack is how much of each resource must come free, at the least.
func (v *Survey) lack(pool *state.Pool) resources.Vector {
	largest := pool.Room.Largest(nil)
	lack := make(resources.Vector, len(v.Size.Vector))
	for i, need := range v.Size.Vector {
		lack[i] = max(need*v.together-max(pool.Room.Free().At(i), 0), need-largest.At(i), 0)
	}
	return lack
}

// Short has a bit for each resource that alone keeps the work last judged out of a pool. When only their
// combination does, it has all that the work uses.
func (v *Survey) Short(pool *state.Pool) (short uint64) {
	for i, need := range v.Size.Vector {
		alone := make(resources.Vector, i+1)
		if alone[i] = need; need > 0 && !pool.Room.Fits(alone, v.together) {
			short |= 1 << i
		}
	}
	if short == 0 {
		return v.Size.Uses
	}
	return short
}

// ShortOfQuota has a bit for each resource in which the quota lacks room for the work last judged. It is 0
// if the work is larger than the whole quota, as nothing is gained by keeping that.
func (v *Survey) ShortOfQuota() (short uint64) {
	account := v.demand.App.Queue.Account
	for i, limit := range account.Quota {
		if need := v.Size.Vector.At(i) * v.together; need > limit {
			return 0
		} else if need > 0 && limit != state.Unlimited && need > limit-account.Used.At(i) {
			short |= 1 << i
		}
	}
	return short
}
