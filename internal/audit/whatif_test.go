package audit

import (
	"reflect"
	"testing"

	"github.com/heddle-io/heddle/internal/events"
)

func (r *rig) whatIf(span Range, config string) *Comparison {
	return must(WhatIf(r.ctx, r.history(span), parseConfig(config), 5))
}

func wantSame(t *testing.T, c *Comparison) {
	t.Helper()
	if !c.Same || c.Applications == 0 || !reflect.DeepEqual(c.Recorded, c.Proposed) {
		t.Errorf("%+v", c)
	}
}

func TestWhatIfWithTheConfigInForceShowsNoDifference(t *testing.T) {
	t.Parallel()
	const first, second = `queues: {"*": {weights: {east: 3, west: 1}, hold: 8s}}`, `queues: {"*": {route: load}}`
	r := newRig(t)
	r.join(4, "east", "west")
	r.configure(first)
	r.churn(1, 20)
	r.takeOver()
	r.churn(2, 20)
	wantSame(t, r.whatIf(Range{}, first))

	r.snapshot()
	until := r.instant()
	r.configure(second)
	since := r.instant()
	r.churn(3, 20)
	wantSame(t, r.whatIf(Range{Until: until}, first))
	wantSame(t, r.whatIf(Range{Since: since}, second))
	if r.whatIf(Range{}, first).Same {
		t.Error("the first config would have made no difference after the second")
	}
}

func TestWhatIfShowsMovesSharesAndLocality(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.join(100, "east", "west")
	r.configure(`queues: {"*": {weights: {east: 1}}}`)
	r.submit("a", 18)
	r.log(submission("near-east", "east-1"), submission("near-west", "west-1"))

	c := r.whatIf(Range{}, `queues: {"*": {route: weighted-random, weights: {west: 1}}}`)
	if c.Same || c.Applications != 20 || c.Moved != c.Recorded.Subclusters["east"].Applications || c.Moved < 19 || len(c.Changes) != 5 {
		t.Errorf("%+v", c)
	}
	if west := c.Proposed.Subclusters["west"]; *west != (Share{20, 1, 20}) || c.Recorded.LocalityRate < 0.5 || c.Proposed.LocalityRate != 0 {
		t.Errorf("west %+v; locality %v and %v", west, c.Recorded.LocalityRate, c.Proposed.LocalityRate)
	}
	if c := r.whatIf(Range{}, `queues: {"*": {route: reject}}`); c.Proposed.Rejected != 20 || c.Shifts[0].Proposed.Reason != events.ReasonPolicyRejects {
		t.Errorf("%+v", c)
	}
}

func TestWhatIfEndsAMovedApplicationWhenItReallyEnded(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.join(10, "east")
	r.join(1, "west")
	r.configure(`queues: {"*": {weights: {east: 1}}}`)
	r.submit("a", 4)
	r.finish("a-2") // would still be waiting
	r.finish("a-0") // would make room on west for a-1

	got := r.whatIf(Range{}, `queues: {"*": {weights: {west: 1}}}`).Proposed
	if got.Placed != 2 || got.Withdrawn != 1 || got.Held != 1 || got.Waited != 3 || got.MaxWaitSeconds <= 0 {
		t.Errorf("%+v", got)
	}
}

func TestWhatIfSeesAChangeOfSplitAlone(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.join(100, "east", "west")
	r.configure(`queues: {"*": {weights: {east: 1}, split: home}}`)
	r.submit("a", 1)
	for _, count := range []int32{4, 10} {
		r.log(message("acme", &events.ContainersAsked{App: "a-0", Asks: []events.Ask{{ID: 1, Count: count, Resource: unit}}}))
	}
	c := r.whatIf(Range{}, `queues: {"*": {weights: {east: 1}, split_weights: {west: 1}}}`)
	if c.Same || c.Changed != 0 || c.DifferingInputs != 2 || c.Recorded.Subclusters["east"].Containers != 11 || c.Proposed.Subclusters["west"].Containers != 10 {
		t.Errorf("%+v", c)
	}
}
