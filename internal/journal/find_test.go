package journal_test

import (
	"context"
	"slices"
	"sync"
	"testing"

	"github.com/heddle-io/heddle/internal/journal"
	"github.com/heddle-io/heddle/internal/natsd/natstest"
)

func TestFindGivesTheSameAnswerWithAndWithoutTheIndex(t *testing.T) {
	r := start(t)
	r.SetSegmentInputs(10)
	topics := []journal.Topic{journal.AppTopic("wanted"), journal.AppTopic("other"), journal.AppTopic("absent")}
	want := make([][]uint64, len(topics))
	grow := func() {
		for range 3 {
			r.decide(names("filler", 8)...)
			want[0] = append(want[0], r.decide("x", "wanted", "y").Seq)
			want[1] = append(want[1], r.decide("noted").Seq)
		}
	}
	expect := func(when string) {
		t.Helper()
		if got := must(r.Find(r.ctx, topics...)); !slices.EqualFunc(got, want, slices.Equal) {
			t.Fatalf("%s: found %v, want %v", when, got, want)
		}
	}
	grow()
	expect("without an index")

	r.leader = must(r.Claim(r.ctx, r.leader.Head(), "second", 1))
	ctx, stop := context.WithCancel(r.ctx)
	var indexer sync.WaitGroup
	defer indexer.Wait()
	defer stop()
	indexer.Go(func() { r.leader.KeepIndex(ctx) })
	base := r.leader.Head()
	r.snapshot("base")
	grow()
	r.snapshot("newest")
	natstest.Eventually(t, "segments are written", func() bool {
		return must(r.js.Stream(r.ctx, "HEDDLE_INDEX")).CachedInfo().State.Msgs > 60
	})
	expect("with an index")

	must(r.Trim(r.ctx, 0, readAll))
	want[0], want[1] = want[0][3:], want[1][3:]
	expect("after trimming")
	if c := must(r.CommitOf(r.ctx, 1)); c.Seq != base.Seq {
		t.Errorf("a trimmed input leads to commit %d, not the first kept", c.Seq)
	}

	for _, m := range must(r.Mentions(r.ctx, topics[0], want[0])) {
		output := must(r.Outputs(r.ctx, m.Outputs))[0]
		event := must(ns.DecodeOutput(output.Message))
		if !m.Direct || len(m.Outputs) != 1 || event.LogSeq != m.Input || m.Input != m.Commit.FirstInput()+1 {
			t.Errorf("mention %+v has output %s", m, output.Data)
		}
		for input := m.Commit.FirstInput(); input <= m.Commit.LastInput; input++ {
			if c := must(r.CommitOf(r.ctx, input)); c.Seq != m.Commit.Seq {
				t.Errorf("input %d leads to commit %d, not %d", input, c.Seq, m.Commit.Seq)
			}
		}
	}
	if m := must(r.Mentions(r.ctx, topics[1], want[1][:1])); len(m) != 1 || m[0].Direct || len(m[0].Notes) != 1 {
		t.Errorf("a note's mentions: %+v", m)
	}
}
