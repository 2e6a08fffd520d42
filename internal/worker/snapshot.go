package worker

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"slices"
	"time"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/journal"
	"github.com/heddle-io/heddle/internal/router"
	"github.com/heddle-io/heddle/internal/telemetry"
)

const (
	// tailWork is about as much as a recovery records in a second.
	tailWork = 200_000
	// backlogTails is how much longer the tail may grow while there is a backlog to decide.
	backlogTails = 4
	// copyPause comes between two pieces of a copy. Without it, the copy and the collector could keep a small
	// machine's cores from the other stages for many milliseconds at each of their turns.
	copyPause = 2 * time.Millisecond
	// backlogCopy is how long a copy goes on after each chunk of a backlog. The cost is the same at any
	// pace, but all that is decided meanwhile lengthens the tail.
	backlogCopy = 15 * time.Millisecond
	untilDone   = time.Duration(math.MaxInt64)
	// restFactor keeps snapshots to a third of a busy worker's time. What it decides meanwhile takes a
	// recovery longer to record than the same work in a snapshot takes to load.
	restFactor = 2
	// quietWork is the most that is decided in quietPeriod by a worker that has time to spare.
	quietWork   = 1000
	quietPeriod = 250 * time.Millisecond
	// maxSnapshotAge gives trimming and audits places to start from, however quiet the log.
	maxSnapshotAge = time.Hour
	// retrySnapshotAfter is the pause after a snapshot that could not be stored.
	retrySnapshotAfter = 10 * time.Second
	// exitSnapshotPatience bounds the snapshot of a worker that is stopping.
	exitSnapshotPatience = 25 * time.Second
)

// tail measures what has been decided since a snapshot.
type tail struct {
	since  time.Time
	inputs int
	work   int // messages, with a large input counting as several
}

func (t *tail) add(input *journal.Entry, d *events.Decision) {
	t.inputs++
	t.work += 1 + len(input.Data)>>10 + len(d.Outputs)
}

// snapshot is a copy of the router's state on its way to the object store.
type snapshot struct {
	state   *router.Snapshot
	configs []events.ConfigVersion
	cost    time.Duration // of copying, so far
	// committed delivers the commit that ends with the state's last input.
	committed chan journal.Commit
}

func beginSnapshot(r *router.Router) *snapshot {
	return &snapshot{state: r.BeginSnapshot(), configs: r.ConfigHistory(), committed: make(chan journal.Commit, 1)}
}

// advance copies on the router's goroutine, until it is done or the period has passed.
func (s *snapshot) advance(period time.Duration) (done bool) {
	began := time.Now()
	for done = s.state.Advance(); !done && time.Since(began) < period; {
		done = s.state.Advance()
	}
	s.cost += time.Since(began)
	return done
}

// needed lists the inputs that trimming must keep: payloads not yet delivered, and every config.
func (s *snapshot) needed() []uint64 {
	seqs := slices.Clip(s.state.PayloadSeqs())
	for _, version := range s.configs {
		for part := range version.Parts + 1 {
			seqs = append(seqs, version.Seq-uint64(part))
		}
	}
	return seqs
}

// openConfigParts lists the parts of a config that stand unfinished at an input. A snapshot there needs
// them too, or trimming would cut the config in two.
func openConfigParts(ctx context.Context, j *journal.Journal, last uint64) (seqs []uint64, err error) {
	for seq := last; seq > 0; seq-- {
		entries, err := j.Inputs(ctx, []uint64{seq})
		if errors.Is(err, journal.ErrBroken) { // trimmed, so no config in the making begins there
			break
		}
		if err != nil {
			return nil, err
		}
		part, ok := entries[0].Input(j.Namespace()).Data.(*events.ConfigPart)
		if !ok {
			break
		}
		if seqs = append(seqs, seq); part.Index == 0 {
			break
		}
	}
	return seqs, nil
}

// snapshotter is the step stage's part in snapshots. There is one under way at most.
type snapshotter struct {
	copying   *snapshot
	resume    <-chan time.Time // when to go on copying
	underWay  bool
	covers    tail      // the tail that the one under way will replace
	restUntil time.Time // a busy worker takes none before
	notBefore time.Time // and after a failure, no worker does

	// The tail's work at a recent moment, to tell a busy worker from a quiet one.
	sampled     time.Time
	sampledWork int
	backlogAt   time.Time
}

// considerSnapshot begins a snapshot after the chunk, if one is due.
func (s *stepper) considerSnapshot(c *chunk) {
	if s.snapshots.underWay || c.began.Before(s.snapshots.notBefore) || !s.snapshotDue(c) {
		return
	}
	c.snapshot = beginSnapshot(s.router)
	s.snapshots = snapshotter{copying: c.snapshot, resume: time.After(copyPause), underWay: true, covers: s.tail}
	s.tail = tail{since: c.began}
}

// snapshotDue weighs the time that a recovery would spend on the tail against the time that snapshots
// take from deciding.
func (s *stepper) snapshotDue(c *chunk) bool {
	if every := s.options.SnapshotEvery; every > 0 && s.tail.inputs >= every {
		return true
	}
	p, now := &s.snapshots, c.began
	if c.backlog {
		p.backlogAt = now
	}
	backlog, quiet := now.Sub(p.backlogAt) < quietPeriod, false // its last inputs are still part of it
	if passed := now.Sub(p.sampled); passed >= quietPeriod {
		quiet = !backlog && s.tail.work-p.sampledWork <= quietWork*int(passed/quietPeriod) && !p.sampled.IsZero()
		p.sampled, p.sampledWork = now, s.tail.work
	}
	switch {
	case quiet && s.tail.work >= tailWork/2:
		return true
	case now.Before(p.restUntil):
		return false
	case backlog:
		return s.tail.work >= backlogTails*tailWork
	}
	return s.tail.work >= 2*tailWork || now.Sub(s.tail.since) >= min(maxSnapshotAge, s.trimPeriod())
}

// advanceSnapshot copies a little more, if there is a copy to make, and for about so long. Steps go on between calls.
func (s *stepper) advanceSnapshot(period time.Duration) {
	p := &s.snapshots
	switch {
	case p.copying == nil:
	case p.copying.advance(period):
		s.copied <- p.copying
		p.copying, p.resume = nil, nil
	default:
		p.resume = time.After(copyPause)
	}
}

func (s *stepper) snapshotEnded(cost time.Duration) {
	p := &s.snapshots
	p.underWay, p.restUntil = false, time.Now().Add(restFactor*cost)
	if cost == 0 {
		p.notBefore = time.Now().Add(retrySnapshotAfter)
		s.tail = tail{p.covers.since, p.covers.inputs + s.tail.inputs, p.covers.work + s.tail.work}
	}
}

// saver is the stage that stores snapshots.
type saver struct {
	journal   *journal.Journal
	telemetry *telemetry.Telemetry
	log       *slog.Logger
}

// run stores each copy once its last input is committed, and reports what save returns.
func (s *saver) run(ctx context.Context, copies <-chan *snapshot, saved chan<- time.Duration) error {
	for {
		var copied *snapshot
		select {
		case <-ctx.Done():
			return ctx.Err()
		case copied = <-copies:
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case commit := <-copied.committed:
			saved <- s.save(ctx, commit, copied)
		}
	}
}

// save returns what the snapshot cost in all, or zero if it was not stored. Routing goes on either way.
func (s *saver) save(ctx context.Context, at journal.Commit, copied *snapshot) time.Duration {
	began := time.Now()
	var info journal.SnapshotInfo
	parts, err := openConfigParts(ctx, s.journal, at.LastInput)
	if err == nil {
		info, err = s.journal.SaveSnapshot(ctx, at, append(copied.needed(), parts...), copied.state)
	}
	if err != nil {
		if ctx.Err() == nil {
			s.telemetry.SnapshotLost(telemetry.SnapshotFailed)
			s.log.Error("a snapshot was not stored; until one is, recovery gets slower and nothing newer is trimmed", "error", err)
		}
		return 0
	}
	cost := copied.cost + time.Since(began)
	s.telemetry.SnapshotSaved(cost, int64(info.Bytes))
	s.log.Info("stored a snapshot", "log_seq", at.LastInput, "bytes", info.Bytes, "took", cost.Round(time.Millisecond))
	return cost
}

// saveNow stores the state of a router that has nothing else to do, and stands at this commit.
func (s *saver) saveNow(ctx context.Context, r *router.Router, at journal.Commit) {
	copying := beginSnapshot(r)
	copying.advance(untilDone)
	s.save(ctx, at, copying)
}

// snapshotAtExit spares the next start a long tail. It comes after the release, so no standby waits for it.
func (s *stepper) snapshotAtExit(ctx context.Context) {
	work := s.tail.work
	if s.snapshots.underWay && (len(s.saved) == 0 || <-s.saved == 0) {
		work += s.snapshots.covers.work
	}
	head := s.leader.Head()
	if work < tailWork/2 || head.Kind != journal.KindRelease || head.LastInput != s.router.LastSeq() {
		return
	}
	s.advanceSnapshot(untilDone) // the router makes one copy at a time
	ctx, cancel := context.WithTimeout(ctx, exitSnapshotPatience)
	defer cancel()
	s.snapshotNow(ctx, s.router, head)
}
