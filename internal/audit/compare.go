package audit

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/journal"
)

// comparer encodes recomputed decisions and holds them against the recorded bytes.
type comparer struct {
	history *History
	buffer  []byte
}

// compare returns a *Failure for the first step of the commit that differs.
func (m *comparer) compare(ctx context.Context, c *commit) error {
	for i, in := range c.inputs {
		for range in.Payloads() {
			if err := m.history.store.keep(&c.Steps[i].Input); err != nil {
				return err
			}
			break
		}
	}
	if c.decisions == nil {
		return nil
	}
	if err := m.resolvePayloads(ctx, c); err != nil {
		return err
	}
	next := c.Seq - uint64(c.OutputCount())
	for i := range c.to {
		if i >= c.from {
			if failure := m.compareStep(&c.Steps[i], c.inputs[i], &c.decisions[i], next); failure != nil {
				return failure
			}
		}
		next += uint64(len(c.Steps[i].Outputs))
	}
	return nil
}

// resolvePayloads fetches, in one go, the earlier inputs whose payloads the commit's decisions carry.
func (m *comparer) resolvePayloads(ctx context.Context, c *commit) error {
	var seqs []uint64
	for _, d := range c.decisions {
		for _, output := range d.Outputs {
			if request, ok := output.Data.(*events.ContainersRequested); ok {
				for i := range request.Asks {
					if seq := request.Asks[i].PayloadSeq; seq != 0 && seq < c.FirstInput() {
						seqs = append(seqs, seq)
					}
				}
			}
		}
	}
	slices.Sort(seqs)
	seqs = slices.Compact(seqs)
	entries, err := m.history.store.inputs(ctx, seqs)
	if err != nil {
		return err
	}
	fetch := func(seq uint64) (*events.Input, error) {
		if at, earlier := slices.BinarySearch(seqs, seq); earlier {
			return entries[at].Input(m.history.ns), nil
		}
		return c.inputs[seq-c.FirstInput()], nil
	}
	for i := range c.decisions {
		if err := events.ResolvePayloads(&c.decisions[i], fetch); err != nil {
			return err
		}
	}
	return nil
}

// compareStep compares one input's decision, whose recorded outputs begin at sequence first.
func (m *comparer) compareStep(step *journal.Step, in *events.Input, d *events.Decision, first uint64) *Failure {
	ns := m.history.ns
	for i := range max(len(step.Outputs), len(d.Outputs)) {
		var subject string
		if i < len(d.Outputs) {
			subject, m.buffer = ns.AppendOutput(m.buffer[:0], in, d, i)
		}
		failure := Failure{Fault: FaultDiffers, Stream: ns.DecisionStream(), Sequence: first + uint64(i), Input: in.Seq}
		switch {
		case i >= len(step.Outputs):
			failure.Message = fmt.Sprintf("input %d should have had one more decision, at sequence %d", in.Seq, failure.Sequence)
		case i >= len(d.Outputs):
			failure.Message = fmt.Sprintf("decision %d should not have been made for input %d", failure.Sequence, in.Seq)
		case subject != step.Outputs[i].Subject || !bytes.Equal(m.buffer, step.Outputs[i].Data):
			failure.Message = fmt.Sprintf("decision %d, for input %d, differs from what the rules give", failure.Sequence, in.Seq)
		case foreignHeader(&step.Outputs[i]) != "":
			failure.Message = fmt.Sprintf("decision %d has a header %q, which no worker writes", failure.Sequence, foreignHeader(&step.Outputs[i]))
		default:
			continue
		}
		found := failure
		if i < len(step.Outputs) {
			found.Recorded = &Version{step.Outputs[i].Subject, string(step.Outputs[i].Data)}
		}
		if i < len(d.Outputs) {
			found.Recomputed = &Version{subject, string(m.buffer)}
		}
		return &found
	}
	if !slices.Equal(step.Notes, d.Notes) {
		return &Failure{
			Fault: FaultDiffers, Stream: ns.LogStream(), Sequence: in.Seq, Input: in.Seq,
			Message:  fmt.Sprintf("the notes for input %d differ from what the rules give", in.Seq),
			Recorded: &Version{Body: fmt.Sprintf("%+v", step.Notes)}, Recomputed: &Version{Body: fmt.Sprintf("%+v", d.Notes)},
		}
	}
	return nil
}

// foreignHeader names a header that is not the server's. The chain does not cover an output's headers,
// but one such as ce-type would change how consumers read it.
func foreignHeader(output *journal.Entry) string {
	for name := range output.Header {
		if !strings.HasPrefix(name, "Nats-") {
			return name
		}
	}
	return ""
}
