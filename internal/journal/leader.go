package journal

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/heddle-io/heddle/internal/events"
)

// Leader is a worker's right to write, from its claim until another's. Commit and Release belong to
// one goroutine; the other methods may run beside them.
type Leader struct {
	j      *Journal
	worker string
	rules  int
	term   uint64 // tells this claim from any other, even by a worker of the same name

	head      Commit
	committed chan Commit // to KeepIndex, which reads from the stream what did not fit here

	logMutex sync.Mutex
	logClaim uint64 // the sequence of this term's claim in the log, or 0
}

// Head reads the last commit from the stream leader. It is zero when there has never been one.
func (j *Journal) Head(ctx context.Context) (Commit, error) {
	head, _, err := j.headAndFence(ctx)
	return head, err
}

// headAndFence also returns the sequence that the next commit has to expect. That is the head's own,
// unless something that is no record has followed it on its subject.
func (j *Journal) headAndFence(ctx context.Context) (head Commit, fence uint64, err error) {
	last, found, err := j.get(ctx, j.names.decisions, lookup{Last: j.names.commit})
	fence, found = last.Seq, found && j.names.isRecord(&last)
	// Streams are read forwards only, so the search starts further back each time.
	for after, reach := fence, uint64(64); err == nil && !found && after > 0; reach *= 8 {
		after -= min(after, reach)
		err = j.scan(ctx, j.names.decisions, j.names.commit, after, func(e *Entry) error {
			if fence = e.Seq; j.names.isRecord(e) {
				last, found = *e, true
			}
			return nil
		})
	}
	if err != nil {
		return Commit{}, 0, err
	}
	if found {
		head, err = j.names.readCommit(&last)
		return head, fence, err
	}
	extent, err := j.DecisionExtent(ctx)
	if err == nil && extent.First > 1 {
		err = broken(FaultGap, j.names.decisions, 1,
			"%s has been purged of its commit records, so it is unknown what was decided; restore it from a backup", j.names.decisions)
	}
	return Commit{}, fence, err
}

// Claim takes the lead, provided that head, the last commit that the caller has recorded, is still
// the last. Otherwise it returns ErrFenced and the caller goes on following.
func (j *Journal) Claim(ctx context.Context, head Commit, worker string, rules int) (*Leader, error) {
	if head.Seq == 0 {
		if err := j.checkUnused(ctx); err != nil {
			return nil, err
		}
	}
	if err := j.checkEnd(ctx, head); err != nil {
		return nil, err
	}
	limit := BatchLimit(ctx, j.nc, j.names.commit)
	if limit <= events.MaxStepOutputs {
		return nil, fmt.Errorf("%w: the server takes %d messages in an atomic batch; set jetstream.limits.batch.max_msgs to %d or more",
			ErrUnsuitable, limit, DefaultBatchLimit)
	}
	j.batchLimit.Store(int64(limit))

	l := &Leader{j: j, worker: worker, rules: rules, term: rand.Uint64(), head: head, committed: make(chan Commit, 256)}
	claim := j.NewBatch()
	claim.record.Kind = KindClaim
	if _, err := l.Commit(ctx, claim); err != nil {
		return nil, err
	}
	return l, nil
}

// checkUnused refuses to start from nothing when the log shows that a worker has led before: every
// input would be decided a second time.
func (j *Journal) checkUnused(ctx context.Context) error {
	_, used, err := j.get(ctx, j.names.log, lookup{Last: j.names.claim})
	if err != nil {
		return err
	}
	head, err := j.Head(ctx)
	switch {
	case err != nil:
		return err
	case head.Seq != 0:
		return ErrFenced
	case used:
		return broken(FaultGap, j.names.decisions, 1,
			"%s has been decided before, but %s has no commit record; restore it from a backup", j.names.log, j.names.decisions)
	}
	return nil
}

// checkEnd refuses to go on from a commit when the last message after it has been deleted. If that was
// a record, its inputs would be decided a second time.
func (j *Journal) checkEnd(ctx context.Context, head Commit) error {
	extent, err := j.DecisionExtent(ctx)
	if err == nil && extent.Last > head.Seq {
		_, err = j.mustGet(ctx, j.names.decisions, extent.Last)
	}
	return err
}

// Head returns the leader's last acknowledged commit. It belongs to the goroutine that commits.
func (l *Leader) Head() Commit { return l.head }

// Commit stores a batch's outputs and record, all or none. An empty batch only shows that the leader
// lives. It retries through outages and a full stream until the context ends.
//
// Only one commit is ever in flight, and it expects the sequence of the record before, so however
// often it is sent it lands at most once. A failure does not say whether it landed, so the head is
// read again from the stream leader: it is this commit (done), the one before (send again), or another
// worker's (ErrFenced). After any error the caller's state is ahead of the stream: it drops the state
// and the Leader, and recovers.
func (l *Leader) Commit(ctx context.Context, b *Batch) (Commit, error) {
	next, record, err := b.seal(&l.head, l.worker, l.term, l.rules)
	if err != nil {
		return Commit{}, err
	}
	j := l.j
	messages, expected := append(b.outputs, events.Message{Subject: j.names.commit, Data: record}), l.head.Seq
	err = j.retry(ctx, "commit", func() error {
		messages[len(messages)-1].Header = expecting("", expected)
		var failure error
		next.Seq, failure = j.publish(ctx, messages)
		if failure == nil {
			return nil
		}
		head, fence, err := j.headAndFence(ctx)
		switch {
		case err != nil:
			return err
		case head.Hash == next.Hash:
			next.Seq = head.Seq
			return nil
		case head.Hash != l.head.Hash:
			return ErrFenced
		case fence > expected:
			expected = fence
			return fmt.Errorf("something other than a worker has written to %s", j.names.commit)
		case codeOf(failure) == jetstream.JSErrCodeStreamWrongLastSequence && head.Seq == l.head.Seq:
			return errors.New("the fence refused a commit that follows the head") // a new stream leader is catching up
		}
		return failure
	})
	if err != nil {
		return Commit{}, err
	}
	next.Time = time.Now().UTC()
	l.head = next
	select {
	case l.committed <- next:
	default:
	}
	return next, nil
}

// Release steps down, so that a standby claims at once instead of waiting for silence.
func (l *Leader) Release(ctx context.Context) error {
	release := l.j.NewBatch()
	release.record.Kind = KindRelease
	_, err := l.Commit(ctx, release)
	return err
}

// publish is Publish for the two main streams, and notes whether they have room.
func (j *Journal) publish(ctx context.Context, messages []events.Message) (uint64, error) {
	if j.nc.IsReconnecting() { // the client would buffer the batch and send it at some later time
		return 0, nats.ErrConnectionReconnecting
	}
	seq, err := Publish(ctx, j.nc, messages)
	if IsFull(err) {
		j.refusedAt.Store(time.Now().UnixNano())
	}
	return seq, err
}
