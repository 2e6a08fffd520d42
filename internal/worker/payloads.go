package worker

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/journal"
)

// payloadWindow is how many inputs are fetched ahead: enough to hide the round trips, few enough to
// hold when each is as large as an input can be.
const payloadWindow = 128

// payloads fetches the payloads of work that waited. The router keeps only their place in the log.
type payloads struct {
	journal *journal.Journal
	fetched map[uint64]*events.Input
}

// referring yields the asks whose payload is in an earlier input.
func referring(d *events.Decision) iter.Seq[*events.RequestedAsk] {
	return func(yield func(*events.RequestedAsk) bool) {
		for _, out := range d.Outputs {
			request, ok := out.Data.(*events.ContainersRequested)
			if !ok {
				continue
			}
			for i := range request.Asks {
				if request.Asks[i].PayloadSeq != 0 && !yield(&request.Asks[i]) {
					return
				}
			}
		}
	}
}

// resolve fills in the payloads of the first decision. When it has to fetch, it also fetches for the
// decisions that follow.
func (p *payloads) resolve(ctx context.Context, decisions []events.Decision) error {
	return events.ResolvePayloads(&decisions[0], func(seq uint64) (*events.Input, error) {
		if p.fetched[seq] == nil {
			if err := p.fetch(ctx, seq, decisions); err != nil {
				return nil, fmt.Errorf("fetch the payload in input %d: %w", seq, err)
			}
		}
		return p.fetched[seq], nil
	})
}

func (p *payloads) fetch(ctx context.Context, first uint64, decisions []events.Decision) error {
	seqs := []uint64{first}
	for i := 0; i < len(decisions) && len(seqs) < payloadWindow; i++ {
		for ask := range referring(&decisions[i]) {
			if ask.Payload == nil && len(seqs) < payloadWindow && !slices.Contains(seqs, ask.PayloadSeq) {
				seqs = append(seqs, ask.PayloadSeq)
			}
		}
	}
	entries, err := p.journal.Inputs(ctx, seqs)
	if err != nil {
		return err
	}
	p.fetched = make(map[uint64]*events.Input, len(entries))
	for i := range entries {
		p.fetched[entries[i].Seq] = entries[i].Input(p.journal.Namespace())
	}
	return nil
}

// release lets go of an encoded decision's payloads, which its chunk would otherwise keep in memory.
func (p *payloads) release(d *events.Decision) {
	if p.fetched == nil {
		return
	}
	for ask := range referring(d) {
		ask.Payload = nil
	}
}
