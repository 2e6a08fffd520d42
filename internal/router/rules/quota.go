package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/heddle-io/heddle/internal/resources"
	"github.com/heddle-io/heddle/internal/router/room"
	"github.com/heddle-io/heddle/internal/router/shares"
	"github.com/heddle-io/heddle/internal/router/state"
)

// QuotaAllows counts how many more containers of a size the quotas above the work have room for.
func (w Work) QuotaAllows(size *room.Size) int64 {
	n := int64(shares.Unlimited)
	for e := w.Demand.App.Account.Entry; e != nil && e.Limited; e = e.Parent {
		n = min(n, w.entryAllows(e, size))
	}
	return n
}

func (w Work) entryAllows(e *shares.Entry, size *room.Size) int64 {
	if e.Quota == nil {
		return shares.Unlimited
	}
	used := e.Used
	if app := w.Demand.App; w.homing && app.Home != nil { // it would leave its home first
		used = room.Add(slices.Clone(used), usage(nil, app), -1)
	}
	if r := w.State.Quotas[e]; r != nil && !w.passes(r) {
		used = room.Add(slices.Clone(used), r.For.Size.Vector, r.For.Together())
	}
	return shares.Within(e.Quota, used, size.Vector)
}

// usage adds what an application counts for against quotas to used.
func usage(used resources.Vector, app *state.App) resources.Vector {
	for d := range app.Demands() {
		for _, part := range d.Parts {
			used = room.Add(used, part.Size.Vector, part.Charged())
		}
	}
	return used
}

// withinQuota returns those of some subclusters on which the work, as each would round it, is within quota.
func (w Work) withinQuota(among state.Set) state.Set {
	if !w.Demand.App.Account.Entry.Limited {
		return among
	}
	var last *room.Size
	within := false
	for i := range among.All() {
		if size := w.SizeOn(w.State.Subclusters[i]); size != last {
			last, within = size, w.QuotaAllows(size) >= w.Count
		}
		if !within {
			among.Remove(i)
		}
	}
	return among
}

// leastSize returns a size as the subcluster that rounds it least would have it.
func leastSize(s *state.State, size *room.Size, among state.Set) (least *room.Size) {
	for i := range among.All() {
		if rounded := s.Round(size, s.Subclusters[i]); least == nil || room.CompareSizes(rounded.Vector, least.Vector) < 0 {
			least = rounded
		}
	}
	return cmp.Or(least, size)
}

// AboveQuota says which whole quota count containers of an application would exceed, or returns "".
func AboveQuota(s *state.State, app *state.App, size *room.Size, count int64) string {
	for e := app.Account.Entry; e != nil && e.Limited; e = e.Parent {
		for i, limit := range e.Quota {
			// Rounding matters only near the limit.
			need := size.Vector.At(i)
			if need > 0 && limit != shares.Unlimited && need+resources.VCore > limit/count {
				need = leastSize(s, size, s.Standings.All).Vector.At(i)
			}
			if need > limit/count {
				return fmt.Sprintf("%s is asked, and the whole quota of %s is %s", s.Catalog.Format(i, need*count), e.Policy.Entry, s.Catalog.Format(i, limit))
			}
		}
	}
	return ""
}

// lackingEntry returns the nearest entry whose quota has no room for the work, or nil.
func (v *Verdict) lackingEntry() (*shares.Entry, *room.Size) {
	size := leastSize(v.State, v.Size, v.Wanting)
	e := v.Demand.App.Account.Entry
	for e != nil && v.entryAllows(e, size) >= v.Count {
		e = e.Parent
	}
	return e, size
}

func (v *Verdict) quotaWords() string {
	e, size := v.lackingEntry()
	if e == nil {
		return "the quota does not allow it"
	}
	catalog := v.State.Catalog
	var short []string
	for i, limit := range e.Quota {
		if need := size.Vector.At(i) * v.Count; need > 0 && limit != shares.Unlimited && need > limit-e.Used.At(i) {
			short = append(short, fmt.Sprintf("%s is asked, and %s of %s is in use", catalog.Format(i, need), catalog.Format(i, e.Used.At(i)), catalog.Format(i, limit)))
		}
	}
	if len(short) == 0 {
		return "the quota of " + e.Policy.Entry + " is being kept for work that has waited long"
	}
	words := "the quota of " + e.Policy.Entry + " does not allow it: " + strings.Join(short, "; ")
	if name := unreported(v.State, e); name != "" {
		words += "; work on " + name + " counts until its end is reported or its max_runtime is over, since that subcluster gives no feedback"
	}
	return words
}

// unreported names a subcluster without feedback whose recent work counts against an entry, or returns "".
func unreported(s *state.State, e *shares.Entry) string {
	const recent = 64
	for _, sub := range s.Subclusters {
		found, seen := false, 0
		if !sub.Feedback {
			sub.Residents.Reverse(func(_ uint64, app *state.App) bool {
				found, seen = app.Account.Entry.Under(e), seen+1
				return !found && seen < recent
			})
		}
		if found {
			return sub.Name
		}
	}
	return ""
}
