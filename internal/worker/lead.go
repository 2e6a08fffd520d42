package worker

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/heddle-io/heddle/internal/engine"
	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/journal"
)

const (
	// stageDepth is how many chunks may wait between two stages.
	stageDepth = 8
	// foldPatience is how long a new leader waits for its fold before it says that it leads. Only a
	// backlog or a full log takes that long.
	foldPatience = 200 * time.Millisecond
)

// lead joins the stages, and decides until the context ends or one of them fails. It never returns nil.
func (w *Worker) lead(ctx context.Context, s *state, leader *journal.Leader) error {
	if err := w.noticeRestore(ctx, s, time.Time{}); err != nil {
		return err
	}
	w.telemetry.TookOver()
	s.head = leader.Head()
	w.progress.reach(&s.head)
	decided := make(chan *chunk, stageDepth)
	filled, emptied := make(chan *pending), make(chan *pending, 2) // a commit takes all that has come, and goes back
	for range cap(emptied) {
		emptied <- &pending{batch: w.journal.NewBatch()}
	}
	copied, saved := make(chan *snapshot, 1), make(chan time.Duration, 1)
	readers, saver := w.newReaders(s.head.Seq), &saver{journal: w.journal, telemetry: w.telemetry, log: w.log}
	from, decoded, unfinished := s.head, make(chan *chunk, stageDepth), make(chan struct{}, 1)
	stepper := &stepper{
		state: s, engine: engine.New(s.router, time.Now), heartbeats: &w.heartbeats, noteConfig: w.noteConfig,
		questions: w.questions, decoded: decoded, decided: decided, unfinished: unfinished,
		options: &w.options, leader: leader, copied: copied, saved: saved, trimPeriod: w.trimPeriod, snapshotNow: saver.saveNow,
	}
	log := &systemLog{leader: leader, ns: w.ns, logger: w.log, failing: &w.logFailing, complain: rate.Sometimes{Interval: complaintPeriod}}
	folder := &folder{
		log: log, engine: stepper.engine, heartbeats: &w.heartbeats,
		questions: w.questions, waitDecided: w.WaitDecided, started: make(chan struct{}),
	}
	encoder := &encoder{journal: w.journal, decided: decided, filled: filled, emptied: emptied}
	committer := &committer{
		leader: leader, empty: &pending{batch: w.journal.NewBatch()}, filled: filled, emptied: emptied,
		log: w.log, telemetry: w.telemetry, activity: &w.activity, progress: &w.progress, hear: readers.hear, tell: w.queries.committed,
	}
	keeper := &storekeeper{
		journal: w.journal, door: door{conn: w.conn, ns: w.ns}, log: w.log,
		history: &w.history, outlook: &w.outlook, snapshotOwed: w.snapshotOwed, nudge: unfinished,
	}
	consumers := &consumerCheck{js: w.journal.JetStream(), ns: w.ns, federation: w.federation, unread: &w.unread}

	stages, running := errgroup.WithContext(ctx)
	for _, stage := range []func(context.Context) error{
		func(ctx context.Context) error { return readInputs(ctx, w.journal, from, &w.progress, decoded) },
		stepper.run, encoder.run, committer.run, folder.run, keeper.run, readers.run, consumers.run,
		func(ctx context.Context) error { return saver.run(ctx, copied, saved) },
		func(ctx context.Context) error { return log.writeContinues(ctx, unfinished) },
		func(ctx context.Context) error { return w.preside(ctx, folder.started) },
		func(ctx context.Context) error { leader.KeepIndex(ctx); return ctx.Err() },
	} {
		stages.Go(func() error { return stage(running) })
	}
	err := stages.Wait()
	w.heartbeats.unsubscribe()
	w.logFailing.Store(nil)
	if ctx.Err() != nil {
		stepper.snapshotAtExit(context.WithoutCancel(ctx))
	}
	return err
}

// preside shows the worker as the leader for as long as the term lasts.
func (w *Worker) preside(ctx context.Context, folding <-chan struct{}) error {
	w.queries.serveWhile(forLeading, true)
	defer w.queries.serveWhile(forLeading, false)
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-folding:
	case <-time.After(foldPatience):
	}
	// Whoever sees the role may ask at once, so the server must have the subscription by then.
	_ = w.conn.FlushTimeout(foldPatience) // without a connection nobody is answered in any case
	w.log.Info("leading", "worker", w.options.Name, "namespace", w.ns)
	w.setRole(events.RoleLeader)
	<-ctx.Done()
	w.progress.setRole(events.RoleRecovering)
	return ctx.Err()
}
