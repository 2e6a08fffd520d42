package simulate

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/heddle-io/heddle/internal/resources"
	"github.com/heddle-io/heddle/internal/router/tree"
)

// demand is what a job needs, or the least that any of several jobs needs of each thing.
type demand struct {
	each, total resources.Vector
	count       int32
	limit       time.Duration
}

func demandOf(r *run) demand {
	count := r.job.Count
	return demand{r.each, resources.Vector{}.AddTimes(r.each, int64(count)), count, r.job.expected()}
}

// expected is the longest that a job can run, as far as EASY knows: its limit, or else the truth.
func (j *Job) expected() time.Duration { return cmp.Or(j.Limit, j.Duration) }

// compare orders demands by size. Memory, which takes the most values, comes last.
func (d *demand) compare(other *demand) int {
	order := cmp.Compare(d.count, other.count)
	for t := range slices.Backward(d.each) {
		order = cmp.Or(order, cmp.Compare(d.each[t], other.each[t]))
	}
	return order
}

// lowerTo makes the demand no more than another, in each respect.
func (d *demand) lowerTo(other *demand) {
	for t := range d.each {
		d.each[t], d.total[t] = min(d.each[t], other.each[t]), min(d.total[t], other.total[t])
	}
	d.count, d.limit = min(d.count, other.count), min(d.limit, other.limit)
}

// backlog is waiting jobs, ordered by size. Each branch knows the least demand and the first arrival below it, so a
// search for the oldest job that fits passes over nearly all that do not.
type backlog struct {
	tree.Tree[*waiter]
	arrivals int
}

type waiter struct {
	tree.Links[*waiter]
	run     *run
	demand  demand
	arrival int

	least demand
	first int
}

func (b *backlog) add(r *run) {
	b.arrivals++
	r.waiter = &waiter{run: r, demand: demandOf(r), arrival: b.arrivals}
	b.Insert(r.waiter)
}

func (b *backlog) remove(r *run) {
	b.Remove(r.waiter)
	r.waiter = nil
}

// fitting visits, again and again, the oldest job whose demand passes a test; the caller removes it or stops.
// The test must pass any demand that is less than one that it passes.
func (b *backlog) fitting(fits func(*demand) bool) iter.Seq[*run] {
	return func(yield func(*run) bool) {
		for {
			oldest := b.Root.search(fits, nil)
			if oldest == nil || !yield(oldest.run) {
				return
			}
		}
	}
}

func (w *waiter) search(fits func(*demand) bool, best *waiter) *waiter {
	if w == nil || best != nil && best.arrival < w.first || !fits(&w.least) {
		return best
	}
	if (best == nil || w.arrival < best.arrival) && fits(&w.demand) {
		best = w
	}
	older, younger := w.Left, w.Right
	if older != nil && younger != nil && younger.first < older.first {
		older, younger = younger, older
	}
	return younger.search(fits, older.search(fits, best))
}

func (w *waiter) Before(other *waiter) bool {
	return cmp.Or(w.demand.compare(&other.demand), w.arrival-other.arrival) < 0
}

func (w *waiter) Sum() {
	own := &w.demand
	w.least = demand{append(w.least.each[:0], own.each...), append(w.least.total[:0], own.total...), own.count, own.limit}
	w.first = w.arrival
	for _, child := range [...]*waiter{w.Left, w.Right} {
		if child != nil {
			w.least.lowerTo(&child.least)
			w.first = min(w.first, child.first)
		}
	}
}
