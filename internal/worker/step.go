package worker

import (
	"context"
	"fmt"
	"time"

	"github.com/heddle-io/heddle/internal/engine"
	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/journal"
	"github.com/heddle-io/heddle/internal/router"
)

const (
	// chunkInputs is large enough that channels cost nothing per input, and small enough that the
	// stages overlap and a question never waits long.
	chunkInputs = 512
	// chunkOutputs ends a chunk early, since every step may bring MaxStepOutputs.
	chunkOutputs = 4 * chunkInputs
	// backlogInputs is how many inputs must be waiting for throughput to matter more than latency.
	backlogInputs = chunkInputs
)

// chunk is consecutive inputs on their way through the stages. Each stage owns it in turn.
type chunk struct {
	entries []journal.Entry
	inputs  []*events.Input
	backlog bool // many more inputs follow at once

	began     time.Time
	decisions []events.Decision
	rooms     []byte
	// snapshot, when set, has the state after the last input. A commit must end there.
	snapshot *snapshot
}

// readInputs is the first stage. It reads and decodes the inputs after a commit's.
func readInputs(ctx context.Context, j *journal.Journal, after journal.Commit, progress *progress, decoded chan<- *chunk) error {
	reader := j.ReadUndecided(after)
	defer reader.Close()
	for {
		entries, err := reader.Next(ctx, chunkInputs)
		if err != nil {
			return err
		}
		progress.hearOf(entries[len(entries)-1].Seq + reader.Lag())
		c := &chunk{entries: entries, inputs: make([]*events.Input, len(entries)), backlog: reader.Lag() >= backlogInputs}
		for i := range entries {
			c.inputs[i] = entries[i].Input(j.Namespace())
		}
		if err := send(ctx, decoded, c); err != nil {
			return err
		}
	}
}

// stepper is the second stage, which owns the router.
type stepper struct {
	*state
	engine     *engine.Engine
	heartbeats *heartbeats
	noteConfig func(*router.Router)

	questions  <-chan question
	decoded    <-chan *chunk
	decided    chan<- *chunk
	unfinished chan<- struct{}

	snapshots   snapshotter
	options     *Options
	leader      *journal.Leader
	copied      chan<- *snapshot
	saved       <-chan time.Duration
	trimPeriod  func() time.Duration
	snapshotNow func(context.Context, *router.Router, journal.Commit)
}

func (s *stepper) run(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case ask := <-s.questions:
			ask(s.router, ctx)
		case <-s.snapshots.resume:
			s.advanceSnapshot(0)
		case cost := <-s.saved:
			s.snapshotEnded(cost)
		case c := <-s.decoded:
			for c != nil {
				rest := s.decide(c)
				backlog := c.backlog // the chunk is the next stage's once it is sent
				if err := send(ctx, s.decided, c); err != nil {
					return err
				}
				if backlog {
					s.advanceSnapshot(backlogCopy)
				}
				c = rest
			}
		}
	}
}

// decide steps through a chunk. If the outputs pile up it cuts the chunk short and returns the rest.
func (s *stepper) decide(c *chunk) (rest *chunk) {
	c.began = time.Now()
	c.decisions = make([]events.Decision, len(c.inputs))
	rooms := new(router.RoomLog)
	s.router.LogRooms(rooms)

	n, outputs := 0, 0
	defer func() {
		if cause := recover(); cause != nil {
			panic(fmt.Sprintf("deciding input %d: %v", c.entries[min(n, len(c.entries)-1)].Seq, cause))
		}
	}()
	for ; n < len(c.inputs) && outputs < chunkOutputs; n++ {
		c.decisions[n] = s.engine.Step(c.inputs[n])
		outputs += len(c.decisions[n].Outputs)
		s.tail.add(&c.entries[n], &c.decisions[n])
	}
	if n < len(c.inputs) {
		rest = &chunk{entries: c.entries[n:], inputs: c.inputs[n:], backlog: c.backlog}
		c.entries, c.inputs, c.decisions, c.backlog = c.entries[:n], c.inputs[:n], c.decisions[:n], true
	}
	c.rooms = rooms.Bytes()

	s.heartbeats.reschedule()
	s.noteConfig(s.router)
	if s.router.Unfinished() && !c.backlog {
		select {
		case s.unfinished <- struct{}{}:
		default:
		}
	}
	s.considerSnapshot(c)
	return rest
}
