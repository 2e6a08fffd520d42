package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/resources"
	"github.com/heddle-io/heddle/internal/router/state"
)

// Excluded says why each subcluster was passed over, or for many, how many were for each reason.
func (v *Survey) Excluded() events.Excluded {
	v.Open()
	n := v.passed.Len()
	if n == 0 {
		return nil
	}
	excluded := make(events.Excluded, 0, min(n, events.MaxExcluded))
	if n <= events.MaxExcluded {
		for i := range v.passed.All() {
			excluded = append(excluded, events.Exclusion{Subcluster: v.state.Subclusters[i].Name, Reason: standingReasons[v.standings[i]]})
		}
		return excluded
	}
	var counts [len(standingReasons)]int
	for i := range v.passed.All() {
		counts[v.standings[i]]++
	}
	counts[inactive], counts[noNodes] = counts[inactive]+counts[noNodes], 0
	for standing, count := range counts {
		if count > 0 {
			excluded = append(excluded, events.Exclusion{Reason: standingReasons[standing], Count: count})
		}
	}
	slices.SortFunc(excluded, func(a, b events.Exclusion) int { return cmp.Compare(a.Reason, b.Reason) })
	return excluded
}

// maxMessageBytes is where a message stops naming subclusters.
const maxMessageBytes = 8 << 10

// Message says in words why the work cannot be placed, and what each subcluster was short of.
func (v *Survey) Message() string {
	if v.cause != "" {
		return v.cause
	}
	var text strings.Builder
	text.Grow(64 + 40*min(v.passed.Len(), events.MaxExcluded))
	text.WriteString(v.summary())
	if v.Reason == events.ReasonQuota {
		return text.String()
	}
	// Those that lack only room come first: they say most about what would help.
	named, separator := 0, ": "
	for _, wantFull := range [...]bool{true, false} {
		for i := range v.passed.All() {
			if (v.standings[i] == full) == wantFull && named < events.MaxExcluded && text.Len() < maxMessageBytes {
				sub := v.state.Subclusters[i]
				writeAll(&text, separator, sub.Name, " ")
				v.describe(&text, sub)
				named, separator = named+1, "; "
			}
		}
	}
	if rest := v.passed.Len() - named; rest > 0 {
		writeAll(&text, "; and ", strconv.Itoa(rest), " more")
	}
	return text.String()
}

func writeAll(text *strings.Builder, words ...string) {
	for _, word := range words {
		text.WriteString(word)
	}
}

func (v *Survey) summary() string {
	switch v.Reason {
	case events.ReasonStaleView:
		return "the view of the subclusters is out of date, and a fresh one is awaited"
	case events.ReasonNoActiveSubcluster:
		return "no subcluster is sending heartbeats"
	case events.ReasonQuota:
		return v.quotaShortfall()
	case events.ReasonTooLarge:
		return TooLarge(v.state, v.Size, v.together, v.label)
	case events.ReasonLocalityWait:
		return "waiting for its own subcluster before going elsewhere"
	}
	lacks := "has room"
	if v.Reason == events.ReasonNoEligibleSubcluster {
		lacks = "is eligible"
	}
	switch {
	case !v.preference.Strict:
		return "no subcluster " + lacks
	case v.preference.Own().Empty():
		return "its locality is strict, and that subcluster has sent no heartbeat"
	}
	return "its locality is strict, and no subcluster that it allows " + lacks
}

func (v *Survey) quotaShortfall() string {
	account, catalog := v.demand.App.Queue.Account, v.state.Catalog
	var short []string
	for i, limit := range account.Quota {
		if need := v.Size.Vector.At(i) * v.together; need > 0 && limit != state.Unlimited && need > limit-account.Used.At(i) {
			short = append(short, fmt.Sprintf("%s is asked, and %s of %s is in use",
				catalog.Format(i, need), catalog.Format(i, account.Used.At(i)), catalog.Format(i, limit)))
		}
	}
	if len(short) == 0 {
		return "the quota of " + account.Policy.Entry + " is being kept for larger work that has waited long"
	}
	return "the quota of " + account.Policy.Entry + " does not allow it: " + strings.Join(short, "; ")
}

func (v *Survey) describe(text *strings.Builder, sub *state.Subcluster) {
	switch v.standings[sub.Index] {
	case blacklisted:
		text.WriteString("is blacklisted")
	case draining:
		text.WriteString("is draining")
	case inactive:
		text.WriteString("is not sending heartbeats")
	case appBlacklist:
		text.WriteString("is in the application's blacklist")
	case refused:
		text.WriteString("refused the application or was told to stop it")
	case zeroWeight:
		text.WriteString("has no weight in this queue")
	case noNodes:
		text.WriteString("has no nodes")
	case noLabel:
		if v.label == "" {
			text.WriteString("has only nodes with a label")
		} else {
			writeAll(text, "has no node with the label ", v.label)
		}
	case tooLarge:
		v.describeTooSmall(text, sub.Pool(v.label))
	default:
		v.describeFull(text, sub.Pool(v.label))
	}
}

func (v *Survey) describeTooSmall(text *strings.Builder, pool *state.Pool) {
	for i, need := range v.Size.Vector {
		if largest := pool.LargestNode(i); need > largest {
			writeAll(text, "has at most ", v.state.Catalog.Format(i, largest), " on a node")
			return
		}
	}
	if n := pool.HoldsWhenEmpty(v.Size, v.together); n > 0 {
		fmt.Fprintf(text, "holds only %d of the %d containers when empty", n, v.together)
	} else {
		text.WriteString("has no node with enough of every resource")
	}
}

func (v *Survey) describeFull(text *strings.Builder, pool *state.Pool) {
	catalog := v.state.Catalog
	lead := "is short of "
	for i, need := range v.Size.Vector {
		if short := need*v.together - max(pool.Room.Free().At(i), 0); short > 0 {
			writeAll(text, lead, catalog.Format(i, short))
			lead = " and "
		}
	}
	if lead == " and " {
		return
	}
	n := pool.Room.Holds(v.Size.Vector, v.together)
	switch {
	case n == v.together:
		text.WriteString("is keeping its room for larger work that has waited long")
	case n > 0:
		fmt.Fprintf(text, "has nodes with room for only %d of the %d containers", n, v.together)
	default:
		largest := pool.Room.Largest(nil)
		for i, need := range v.Size.Vector {
			if need > largest.At(i) {
				writeAll(text, "has no node with ", catalog.Format(i, need), " free (the most is ", catalog.Format(i, largest.At(i)), ")")
				return
			}
		}
		text.WriteString("has no node with enough of every resource free")
	}
}

// TooLarge says why no subcluster could ever hold count containers.
func TooLarge(s *state.State, size *state.Size, count int64, label string) string {
	for i, need := range size.Vector {
		var largest int64
		for _, sub := range s.Subclusters {
			if pool := sub.Pool(label); pool != nil && sub.State != events.SubclusterRemoved {
				largest = max(largest, pool.LargestNode(i))
			}
		}
		if need > largest {
			return fmt.Sprintf("%s is asked for a container, and the largest node has %s", exactly(s, i, need), exactly(s, i, largest))
		}
	}
	return fmt.Sprintf("no subcluster could hold %d of %s together, even when empty", count, size.Resource)
}

// AboveMaximum says in which resource a size exceeds max_container, or returns "".
func AboveMaximum(s *state.State, size *state.Size) string {
	for i, need := range size.Vector {
		if limit := s.MaxContainer.At(i); need > limit {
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
func RejectsAsks(app *state.App) string { return "queue " + app.Queue.Name + " rejects all asks" }

func unknownPlaces(wishes *state.Wishes) string {
	var names []string
	for _, place := range wishes.Places[:min(len(wishes.Places), 8)] {
		if place.Name != events.Any {
			names = append(names, strconv.Quote(place.Name))
		}
	}
	return "its locality is strict, and neither a heartbeat nor the machine list leads from " + strings.Join(names, " or ") + " to a subcluster"
}
