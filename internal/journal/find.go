package journal

import (
	"context"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/heddle-io/heddle/internal/events"
)

// Mention is an input whose step concerns a topic.
type Mention struct {
	Commit *Commit
	Input  uint64
	// Direct is true when the input itself has the topic. Outputs and Notes then also list those of
	// its own that have no topic, such as its refusal.
	Direct  bool
	Outputs []uint64 // sequences in the decision stream
	Notes   []events.Note
}

// Find returns, for each topic, the sequences of the kept commits that mention it, in order. Its cost
// does not depend on how long ago they were made.
func (j *Journal) Find(ctx context.Context, topics ...Topic) ([][]uint64, error) {
	tail, err := j.nextSegment(ctx)
	if err != nil {
		return nil, err
	}
	found, err := inParallel(ctx, topics, j.findIndexed)
	if err != nil {
		return nil, err
	}
	err = j.scanCommits(ctx, tail.through, func(c *Commit) error {
		for topic := range c.topics() {
			if i := slices.Index(topics, topic); i >= 0 {
				found[i] = append(found[i], c.Seq)
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	extent, err := j.DecisionExtent(ctx)
	if err != nil {
		return nil, err
	}
	for i := range found {
		slices.Sort(found[i])
		// A record at the very start of a trimmed stream has lost its outputs.
		found[i] = slices.DeleteFunc(slices.Compact(found[i]), func(seq uint64) bool { return seq <= extent.First })
	}
	return found, nil
}

func (j *Journal) findIndexed(ctx context.Context, topic Topic) (commits []uint64, err error) {
	err = j.scan(ctx, j.names.index, j.shardSubject(topic), 0, func(e *Entry) error {
		var seq uint64
		for f := (fields{rest: e.Data}); len(f.rest) > 0; {
			listed := Topic(take(&f, protowire.ConsumeFixed32))
			seq += take(&f, protowire.ConsumeVarint)
			if f.short {
				return j.damagedIndex(e)
			}
			if listed == topic {
				commits = append(commits, seq)
			}
		}
		return nil
	})
	return commits, err
}

// Mentions reads commits that Find has named and returns their steps that concern the topic, in order.
func (j *Journal) Mentions(ctx context.Context, topic Topic, commits []uint64) ([]Mention, error) {
	records, err := j.Outputs(ctx, commits)
	if err != nil {
		return nil, err
	}
	var mentions []Mention
	for i := range records {
		c, err := j.names.readCommit(&records[i])
		if err != nil {
			return nil, err
		}
		mentions = c.appendMentions(mentions, topic)
	}
	return mentions, nil
}

func (c *Commit) appendMentions(mentions []Mention, topic Topic) []Mention {
	notes := map[uint64][]events.Note{}
	for _, step := range c.Notes {
		direct := c.row(int(step.Seq-c.FirstInput())).topic == topic
		for i := range step.Notes {
			if about := noteTopic(&step.Notes[i]); about == topic || direct && about == 0 {
				notes[step.Seq] = append(notes[step.Seq], step.Notes[i])
			}
		}
	}
	firstOutput, output := c.Seq-uint64(c.OutputCount()), 0
	for i := range c.InputCount() {
		row, seq := c.row(i), c.FirstInput()+uint64(i)
		m := Mention{Commit: c, Input: seq, Direct: row.topic == topic, Notes: notes[seq]}
		for range row.outputs {
			if about := c.outputTopic(output); about == topic || m.Direct && about == 0 {
				m.Outputs = append(m.Outputs, firstOutput+uint64(output))
			}
			output++
		}
		if m.Direct || len(m.Outputs) > 0 || len(m.Notes) > 0 {
			mentions = append(mentions, m)
		}
	}
	return mentions
}

// CommitOf returns the commit that decided an input: the first one kept if that has been trimmed, and
// the last one if the input is not decided yet.
func (j *Journal) CommitOf(ctx context.Context, input uint64) (Commit, error) {
	best, err := j.Head(ctx)
	if err != nil {
		return Commit{}, err
	}
	// No record before low reaches the input, and best is the first at or after high.
	for low, high := uint64(1), best.Seq; low < high && best.LastInput >= input && best.FirstInput() > input; {
		middle := low + (high-low)/2
		record, found, err := j.get(ctx, j.names.decisions, lookup{Seq: middle, Next: j.names.commit})
		for err == nil && found && !j.names.isRecord(&record) {
			record, found, err = j.get(ctx, j.names.decisions, lookup{Seq: record.Seq + 1, Next: j.names.commit})
		}
		if err != nil {
			return Commit{}, err
		}
		if !found {
			return Commit{}, gap(j.names.decisions, best.Seq, best.Seq)
		}
		c, err := j.names.readCommit(&record)
		if err != nil {
			return Commit{}, err
		}
		if c.LastInput >= input {
			best, high = c, middle
		} else {
			low = c.Seq + 1
		}
	}
	return best, nil
}
