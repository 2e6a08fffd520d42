package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/resources"
	"github.com/heddle-io/heddle/internal/router/room"
	"github.com/heddle-io/heddle/internal/router/state"
	"github.com/heddle-io/heddle/internal/textfile"
)

// filterOf returns the filter for which a subcluster was passed over, or nil.
func (v *Verdict) filterOf(subcluster int) *filter {
	for i := range filters {
		if v.barred[i].Has(subcluster) {
			return &filters[i]
		}
	}
	return nil
}

// blame returns the filter that explains why a subcluster was passed over, and the work as that filter saw it. Where
// the verdict's label is missing and the work would take another, what stands in the way of that one says more.
func (v *Verdict) blame(subcluster int) (*filter, Work) {
	s, own := v.State, v.filterOf(subcluster)
	if own.reason != events.ReasonLabel || !v.homing {
		return own, v.Work
	}
	for _, label := range s.Wished(v.Demand.App) {
		if label == v.Label || s.Subclusters[subcluster].Pool(label) == nil {
			continue
		}
		other := judge(Work{State: s, Demand: v.Demand, Label: label, Standby: v.Standby, homing: true}, state.Only(subcluster))
		if f := other.filterOf(subcluster); f != nil && f.reason != events.ReasonLabel {
			return f, other.Work
		}
	}
	return own, v.Work
}

// passed returns the subclusters that were passed over, and are listed.
func (v *Verdict) passed() (passed state.Set) {
	for i := range filters {
		if filters[i].reason != "" {
			passed = passed.Union(v.barred[i])
		}
	}
	return passed
}

// Excluded says why each subcluster was passed over, or for many, how many were for each reason.
func (v *Verdict) Excluded() (excluded events.Excluded) {
	passed := v.passed()
	if n := passed.Len(); n <= events.MaxExcluded {
		excluded = slices.Grow(excluded, n)
		for i := range passed.All() {
			f, _ := v.blame(i)
			excluded = append(excluded, events.Exclusion{Subcluster: v.State.Subclusters[i].Name, Reason: f.reason})
		}
		return excluded
	}
	for i, f := range filters {
		n := v.barred[i].Len()
		if n == 0 || f.reason == "" {
			continue
		}
		at, found := slices.BinarySearchFunc(excluded, f.reason, func(e events.Exclusion, reason events.Reason) int { return cmp.Compare(e.Reason, reason) })
		if !found {
			excluded = slices.Insert(excluded, at, events.Exclusion{Reason: f.reason})
		}
		excluded[at].Count += n
	}
	return excluded
}

// maxMessageBytes is where a message stops naming subclusters.
const maxMessageBytes = 8 << 10

// Message says in words why the work cannot be placed, and what each subcluster was short of.
func (v *Verdict) Message() string {
	if v.cause != "" {
		return v.cause
	}
	summary, passed := v.summary(), v.passed()
	if v.Reason == events.ReasonQuota || v.Reason == events.ReasonStaleView || passed.Empty() {
		return summary
	}
	var text strings.Builder
	text.Grow(len(summary) + 40*min(passed.Len(), events.MaxExcluded))
	text.WriteString(summary)
	// Those that lack only room come first: they say most about what would help.
	named, separator := 0, ": "
	for _, some := range [...]state.Set{v.full(), passed.Without(v.full())} {
		for i := range some.All() {
			if named == events.MaxExcluded || text.Len() >= maxMessageBytes {
				break
			}
			sub := v.State.Subclusters[i]
			f, work := v.blame(i)
			for _, words := range [...]string{separator, sub.Name, " ", f.words(work, sub)} {
				text.WriteString(words)
			}
			named, separator = named+1, "; "
		}
	}
	if rest := passed.Len() - named; rest > 0 {
		text.WriteString("; and " + strconv.Itoa(rest) + " more")
	}
	return text.String()
}

func (v *Verdict) summary() string {
	s, past := v.State, v.Demand.App.Past()
	switch v.Reason {
	case events.ReasonStaleView:
		if s.Restoring {
			return "Heddle was restored from a backup, and places nothing until each subcluster has said what it ran since, or is silent"
		}
		return "the view of the subclusters is out of date, and a fresh one is awaited"
	case events.ReasonNoActiveSubcluster:
		return "no subcluster is sending heartbeats"
	case events.ReasonQuota:
		return v.quotaWords()
	case events.ReasonTooLarge:
		return v.TooLarge()
	case events.ReasonLocalityWait:
		return "waiting for its own subcluster before going elsewhere"
	case events.ReasonPaused:
		return "it is paused"
	case events.ReasonRetryWait:
		return fmt.Sprintf("%s; retry %d of %d follows in %s", past.Failure, past.Failures, v.Demand.App.Wishes.Retries, textfile.FormatDuration((past.RetryAt - s.Now).Round(time.Second)))
	case events.ReasonPreempting:
		return "it has room on " + v.Demand.Promised().Claim.Pool.Subcluster.Name + " once the work that was preempted for it has stopped"
	case events.ReasonDeadlock:
		return "it was preempted in a deadlock, and waits until the ask of " + past.YieldsTo.App + " is placed"
	}
	lacks := "has room"
	if v.Reason == events.ReasonNoEligibleSubcluster {
		lacks = "is eligible"
	}
	switch {
	case !v.preference.strict:
		return "no subcluster " + lacks
	case v.preference.own().Empty():
		return "its locality is strict, and that subcluster has sent no heartbeat"
	}
	return "its locality is strict, and no subcluster that it allows " + lacks
}

func refusedWords(w Work, sub *state.Subcluster) string {
	for _, refusal := range refusals(w.Demand) {
		if refusal.Subcluster == sub.Name && refusal.Words != "" {
			return "refused it: " + refusal.Words
		}
	}
	return "refused the application or was told to stop it"
}

func refusalWords(d *state.Demand) string {
	var said []string
	all := refusals(d)
	for _, refusal := range all[:min(len(all), events.MaxExcluded)] {
		said = append(said, refusal.Subcluster+": "+cmp.Or(refusal.Words, "it gave no reason"))
	}
	return "every subcluster that could take it has refused it; " + strings.Join(said, "; ")
}

func labelWords(w Work, sub *state.Subcluster) string {
	if w.Label == "" {
		return "has only nodes with a label"
	}
	words := "has no node with the label " + strings.Join(w.Demand.App.Wishes.Labels, " or ")
	for _, pool := range sub.SortedPools() {
		if slices.ContainsFunc(w.Demand.App.Wishes.Labels, func(label string) bool { return label != pool.Label && strings.EqualFold(label, pool.Label) }) {
			return words + ", but has " + pool.Label + ", and letter case matters"
		}
	}
	return words
}

// within words the nodes to which the work keeps, or returns "" if it may use any.
func (w Work) within(pool *state.Pool) string {
	switch {
	case w.areas(pool) == nil:
		return ""
	case w.homing && w.Demand.App.Wishes.OneRack:
		return "in one rack"
	}
	return "on the nodes that it names"
}

func tooSmallWords(w Work, sub *state.Subcluster) string {
	pool, size := sub.Pool(w.Label), w.SizeOn(sub).Vector
	for i, need := range size {
		if largest := pool.Shapes.Largest(i); need > largest {
			return "has at most " + w.State.Catalog.Format(i, largest) + " on a node"
		}
	}
	n := w.holdsWhenEmpty(pool)
	switch within := w.within(pool); {
	case within != "":
		return fmt.Sprintf("holds %d of the %d containers %s when empty", n, w.Count, within)
	case n > 0:
		return fmt.Sprintf("holds only %d of the %d containers when empty", n, w.Count)
	}
	return "has no node with enough of every resource"
}

func fullWords(w Work, sub *state.Subcluster) string {
	pool, size, catalog := sub.Pool(w.Label), w.SizeOn(sub).Vector, w.State.Catalog
	short, lead := "", "is short of "
	for i, need := range size {
		if lack := need*w.Count - max(pool.Room.Free(i), 0); lack > 0 {
			short, lead = short+lead+catalog.Format(i, lack), " and "
		}
	}
	if short != "" {
		return short
	}
	n := pool.Room.Holds(size, w.Count, room.Reach{})
	if areas := w.areas(pool); areas != nil && !slices.ContainsFunc(areas, func(a area) bool { return a.holds(pool, size, room.Reach{}) >= w.Count }) {
		return "has no room " + w.within(pool)
	}
	// A summary shows no more than there is, but may show less.
	has := "has "
	if pool.Summed > 0 {
		has = "shows, in its summary of free room, "
	}
	switch {
	case n == w.Count:
		return "is keeping its room for work that has waited long"
	case n > 0:
		return fmt.Sprintf("%snodes with room for only %d of the %d containers", has, n, w.Count)
	}
	for i, need := range size {
		if largest := min(pool.Room.Largest(i), pool.Room.Free(i)); need > largest {
			return has + "no node with " + catalog.Format(i, need) + " free (the most is " + catalog.Format(i, largest) + ")"
		}
	}
	return has + "no node with enough of every resource free"
}

// TooLarge says why no subcluster could ever hold the work.
func (w Work) TooLarge() string {
	s := w.State
	for i, need := range w.Size.Vector {
		var largest int64
		for _, sub := range s.Subclusters {
			if pool := sub.Pool(w.Label); pool != nil && sub.State != events.SubclusterRemoved {
				largest = max(largest, pool.Shapes.Largest(i))
			}
		}
		if need > largest {
			return fmt.Sprintf("%s is asked for a container, and the largest node has %s", exactly(s, i, need), exactly(s, i, largest))
		}
	}
	return fmt.Sprintf("no subcluster could hold %d of %s together, even when empty", w.Count, w.Size.Resource)
}

// AboveMaximum says in which resource a size exceeds max_container, or returns "".
func AboveMaximum(s *state.State, size *room.Size) string {
	for i, limit := range s.MaxContainer {
		if need := size.Vector.At(i); need > limit {
			return fmt.Sprintf("%s is asked for a container, and max_container allows %s", exactly(s, i, need), exactly(s, i, limit))
		}
	}
	return ""
}

// exactly words an amount, and gives memory also as the number of MiB that events show.
func exactly(s *state.State, resource int, amount int64) string {
	words := s.Catalog.Format(resource, amount)
	if number := strconv.FormatInt(amount, 10); resource == resources.MemoryIndex && !strings.HasPrefix(words, number) {
		words += " (" + number + " MiB)"
	}
	return words
}

// UnknownResource says that a request names a type that is not known.
func UnknownResource(request resources.Resource, name string) string {
	amount, _ := request.Get(name)
	return fmt.Sprintf("%d%s %s is asked, and the limit is 0: no node reports that resource and the config does not declare it",
		amount.Value, amount.Unit, name)
}

// RejectsAsks says that an application's queue takes no asks.
func RejectsAsks(app *state.App) string { return "queue " + app.Account.Queue + " rejects all asks" }

func unknownPlaces(wishes *state.Wishes) string {
	var names []string
	for _, place := range wishes.Places[:min(len(wishes.Places), 8)] {
		if place.Name != events.Any {
			names = append(names, strconv.Quote(place.Name))
		}
	}
	return "its locality is strict, and neither a heartbeat nor the machine list leads from " + strings.Join(names, " or ") + " to a subcluster"
}
