package conformance

import (
	"maps"
	"testing"

	"github.com/heddle-io/heddle/internal/events"
)

// splitDifferences lists single cases in which Heddle departs from Hadoop. Whole kinds are in difference.
var splitDifferences = map[string]struct {
	why   string
	check func(*testing.T, splitCase)
}{
	"split-0039": {"quirk 16: every subcluster's headroom is known, so one that alone has room gets all", loneHeadroom},
	"split-0060": {"rule: without a total, a node's count is the total", sentOnlyTo("sc2")},
	"split-0062": {"quirk 13: a rack alone is not lost", sentOnlyTo("sc2")},
	"split-0063": {"quirk 13: a rack alone is not lost", sentOnlyTo("sc2")},
	"split-0084": {"quirk 14: an id is one demand, so it cannot have two priorities", askRejected},
	"split-0086": {"quirk 12: a cancellation goes to the subclusters that hold the ask", cancelsWhatWasAsked},
	"split-0087": {"quirk 12: a cancellation goes to the subclusters that hold the ask", cancelsWhatWasAsked},
	"split-0088": {"quirk 12: a cancellation goes to the subclusters that hold the ask", cancelsWhatWasAsked},
	"split-0089": {"quirk 12: a cancellation goes to the subclusters that hold the ask", cancelsWhatWasAsked},
	"split-0160": {"quirk 12: a cancellation goes to the subclusters that hold the ask", cancelsWhatWasAsked},
	"split-0092": {"rule: a negative count is refused, and does not vanish", askRefused},
	"split-0096": {"quirk 15: integer arithmetic invents no container", followsTheRules},
	"split-0098": {"quirk 15: integer arithmetic keeps each part within one of its share", followsTheRules},
	"split-0099": {"quirk 15: integer arithmetic keeps each part within one of its share", followsTheRules},
	"split-0135": {"rule: an application without a home has its asks held", asksWaitForAHome},
	"split-0136": {"rule: an application without a home has its asks held", asksWaitForAHome},
	"split-0138": {"rule: an application without a home has its asks held", asksWaitForAHome},
	"split-0162": {"rule: alpha must lie between 0 and 1", func(t *testing.T, c splitCase) { wantConfigRefused(t, c.In.entry()) }},
}

func loneHeadroom(t *testing.T, c splitCase) {
	c.In.Headroom = map[string]int64{"sc1": 0, "sc2": 0, "sc3": 0, "sc4": c.In.Headroom["sc4"]}
	sentOnlyTo("sc4")(t, c)
}

// sentOnlyTo wants a case's one entry, and a total of its count, at one subcluster.
func sentOnlyTo(subcluster string) func(*testing.T, splitCase) {
	return func(t *testing.T, c splitCase) {
		entry := c.In.Asks[0]
		outputs := c.In.federation(t, c.In.entry(), 1).send(askFor("0", entry))
		for _, a := range []ask{entry, {ID: entry.ID, Name: events.Any, Count: entry.Count}} {
			if got := partsOf(outputs, a); !maps.Equal(got, parts{subcluster: a.Count}) {
				t.Errorf("%v: got %v, want all at %s%s", a, got, subcluster, describe(outputs))
			}
		}
	}
}

func askRefused(t *testing.T, c splitCase) {
	outputs := c.In.federation(t, c.In.entry(), 1).send(askFor("0", c.In.Asks...))
	if len(outputs) != 1 || first[*events.InputRefused](outputs) == nil {
		t.Errorf("want only a refusal, got %s", describe(outputs))
	}
}

func askRejected(t *testing.T, c splitCase) {
	outputs := c.In.federation(t, c.In.entry(), 1).send(askFor("0", c.In.Asks...))
	if r := first[*events.ContainersRejected](outputs); len(outputs) != 1 || r == nil || r.Reason != events.ReasonConflict {
		t.Errorf("want only a rejection for a conflict, got %s", describe(outputs))
	}
}

func followsTheRules(t *testing.T, c splitCase) {
	outputs := c.In.federation(t, c.In.entry(), 1).send(askFor("0", c.In.Asks...))
	for _, a := range c.In.Asks {
		c.In.checkRules(t, a, partsOf(outputs, a), outputs)
	}
}

// cancelsWhatWasAsked plays the cancellation before there is anything to cancel, and again after.
func cancelsWhatWasAsked(t *testing.T, c splitCase) {
	f := c.In.federation(t, c.In.entry(), 1)
	if outputs := f.send(askFor("0", c.In.Asks...)); len(outputs) > 0 {
		t.Errorf("nothing was asked for, yet: %s", describe(outputs))
	}
	raised := askFor("0", c.In.Asks...)
	for i := range raised.Asks {
		raised.Asks[i].Count = 2
	}
	outputs := f.send(raised)
	var holders []parts
	for _, a := range c.In.Asks {
		a.Count = 2
		holders = append(holders, partsOf(outputs, a))
	}
	outputs = f.send(askFor("0", c.In.Asks...))
	for i, a := range c.In.Asks {
		got := partsOf(outputs, a)
		if len(got) == 0 || !maps.EqualFunc(got, holders[i], func(now, _ int32) bool { return now == 0 }) {
			t.Errorf("%v: got %v, want zero for each of %v", a, got, holders[i])
		}
	}
}

func asksWaitForAHome(t *testing.T, c splitCase) {
	c.In.Home = "sc9"
	entry := c.In.entry()
	entry["hold"] = "1h"
	f := newFederation(t, map[string]object{"q": entry}, withPlenty(c.In.Active...))
	f.wantVerdict(f.send(submission("0", "q")), "held: no_eligible_subcluster")
	outputs := f.send(askFor("0", c.In.Asks...))
	if held := first[*events.ContainersHeld](outputs); held == nil || held.Reason != events.ReasonAppHeld || first[*events.ContainersRequested](outputs) != nil {
		t.Errorf("want the asks held, got %s", describe(outputs))
	}
}
