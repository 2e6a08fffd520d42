package worker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/journal"
	"github.com/heddle-io/heddle/internal/replay"
	"github.com/heddle-io/heddle/internal/router"
)

// claim takes the lead. After journal.ErrFenced the state is as it was; after any other error it must be dropped.
func (w *Worker) claim(ctx context.Context, s *state) (*journal.Leader, error) {
	w.lastStatus.Store(new(s.router.Status())) // on a full store the claim waits, and no question is answered
	leader, err := w.journal.Claim(ctx, s.head, w.options.Name, router.RulesVersion)
	if !errors.Is(err, journal.ErrUnfinished) {
		return leader, err
	}
	if w.afterOutage {
		s.router.Resume(time.Now().AddDate(100, 0, 0))
	}
	err = w.journal.Finish(ctx, s.head, w.options.Name, func(b *journal.Batch, stored []journal.Entry) error {
		w.log.Warn("finishing a commit that its leader left stored in part", "sequence", stored[0].Seq, "outputs_stored", len(stored))
		if err := w.noticeRestore(ctx, s, stored[0].Time); err != nil {
			return err
		}
		return decideAgain(ctx, w.journal, s, b, stored)
	})
	// Whether its leader had just resumed after an outage was lost with the record, so the next try takes it that it had.
	w.afterOutage = !w.afterOutage && errors.Is(err, journal.ErrBroken)
	if err == nil || errors.Is(err, journal.ErrFenced) {
		err = errors.New("an unfinished commit has been finished")
	}
	return nil, err
}

// decideAgain fills a batch with the decisions of an unfinished commit, up to the input of its last stored output.
func decideAgain(ctx context.Context, j *journal.Journal, s *state, b *journal.Batch, stored []journal.Entry) error {
	ns, last := j.Namespace(), uint64(0)
	published := map[uint64][]events.Output{}
	for i := range stored {
		event, err := ns.DecodeOutput(stored[i].Message)
		if err != nil {
			return fmt.Errorf("%w: decision %d cannot be read: %w", journal.ErrBroken, stored[i].Seq, err)
		}
		last = event.LogSeq
		published[last] = append(published[last], event.Output)
	}
	extent, err := j.LogExtent(ctx)
	if err != nil {
		return err
	}
	if extent.Last < last {
		return fmt.Errorf("%w: %s ends before input %d, which has been decided", journal.ErrBroken, ns.LogStream(), last)
	}
	decide := func(in *events.Input) (events.Decision, error) { return s.router.Step(in), nil }
	if s.head.Rules < router.RulesVersion {
		decide = func(in *events.Input) (events.Decision, error) {
			return s.router.Adopt(in, published[in.Seq], in.Seq == last)
		}
	}

	reader, payloads, rooms := j.ReadUndecided(s.head), replay.NewPayloads(j), new(router.RoomLog)
	defer reader.Close()
	s.router.LogRooms(rooms)
	for seq := s.head.LastInput + 1; seq <= last; seq++ {
		entries, err := reader.Next(ctx, 1)
		if err != nil {
			return err
		}
		in := entries[0].Input(ns)
		decision := make([]events.Decision, 1)
		if decision[0], err = decide(in); err != nil {
			return fmt.Errorf("%w: %w", journal.ErrBroken, err)
		}
		if err := payloads.Resolve(ctx, decision); err != nil {
			return err
		}
		if !b.Add(&entries[0], in, &decision[0]) {
			break // the journal then finds outputs missing
		}
	}
	b.AddRooms(rooms.Bytes())
	return nil
}
