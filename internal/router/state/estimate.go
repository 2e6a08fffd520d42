package state

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// Estimate is how long an account's last few applications ran, the latest first. Zero is unknown.
type Estimate struct {
	Runs [5]time.Duration
	Seq  uint64 // of the input that last changed it
}

// firstGuess is what is expected of work with no limit and no history.
const firstGuess = time.Hour

// Usual is how long an account's work runs, or zeros if that is not known. The median keeps one job that fails at
// once from misleading.
type Usual struct{ median, longest time.Duration }

// Usual sums up the known runs.
func (e Estimate) Usual() Usual {
	known := e.Runs[:]
	if i := slices.Index(known, 0); i >= 0 {
		known = known[:max(i, 1)]
	}
	slices.Sort(known)
	return Usual{known[len(known)/2], known[len(known)-1]}
}

// A limit says more about one job than the history does, unless it is far too generous: so many times the median.
// Backfill believes more than the order of turns does, since there too short a guess leaves nodes idle.
const generousToPass, generousInTurn = 100, 10

// Expects returns how long work with a limit, which may be 0 for none, should run. It never falls as the limit rises.
func (u Usual) Expects(limit time.Duration) time.Duration {
	return u.believing(limit, max(times(u.median, generousToPass), times(u.longest, 2)))
}

// likely is Expects for the order of turns.
func (u Usual) likely(limit time.Duration) time.Duration {
	return u.believing(limit, times(u.median, generousInTurn))
}

func (u Usual) believing(limit, most time.Duration) time.Duration {
	switch {
	case u.median == 0:
		return cmp.Or(limit, firstGuess)
	case limit == 0:
		return u.median
	}
	return min(limit, most)
}

func times(d, n time.Duration) time.Duration { return n * min(d, Never/n) }

// Expected returns how long an attempt that starts now should run.
func (a *App) Expected() time.Duration { return a.Account.Estimate.Usual().Expects(a.MaxRuntime()) }

// learn takes in how long an attempt that ran to its end took.
func (e editor) learn() {
	a, run := e.app.Account, e.app.Run
	before := a.Estimate.Usual()
	ran := max(e.Now-max(run.Started, run.Granted), time.Second)
	copy(a.Estimate.Runs[1:], a.Estimate.Runs[:])
	a.Estimate.Runs[0], a.Estimate.Seq = ran, e.Seq
	e.Estimates[a.Key()] = a.Estimate
	e.changes.Shares = append(e.changes.Shares, a.Shares...)
	e.reconsiderReserved(before, a.Estimate.Usual())
	if len(e.Estimates) > e.Limits.Estimates+len(e.Accounts) {
		e.forgetEstimates()
	}
}

// forgetEstimates drops the older half of the estimates of accounts that have no application.
func (s *State) forgetEstimates() {
	idle := slices.DeleteFunc(slices.Collect(maps.Keys(s.Estimates)), func(key AccountKey) bool { return s.Accounts[key] != nil })
	slices.SortFunc(idle, func(a, b AccountKey) int {
		return cmp.Or(cmp.Compare(s.Estimates[a].Seq, s.Estimates[b].Seq), a.Compare(b))
	})
	for _, key := range idle[:(len(idle)+1)/2] {
		delete(s.Estimates, key)
	}
}

// Compare orders accounts by tenant and then by queue.
func (k AccountKey) Compare(other AccountKey) int {
	return cmp.Or(cmp.Compare(k.Tenant, other.Tenant), cmp.Compare(k.Queue, other.Queue))
}

// End returns when an attempt is expected to end, as seen at some moment. One that has outlived its estimate
// is expected to run as long again, up to its limit.
func (r *Run) End(seenAt time.Duration) time.Duration {
	lasts := max(r.Expected, time.Second)
	for lasts <= seenAt-r.Started && lasts < Never/2 {
		lasts *= 2
	}
	if r.Limit > 0 {
		return min(Later(r.Started, lasts), max(Later(r.Started, r.Limit), Later(seenAt, time.Second)))
	}
	return Later(r.Started, lasts)
}
