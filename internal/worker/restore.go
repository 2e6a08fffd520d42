package worker

import (
	"context"
	"time"
)

// noticeRestore tells the router if its log has come from a backup, before a time of day unless that is zero. NATS
// keeps the timestamps of a restored stream's messages, but makes the stream itself anew.
func (w *Worker) noticeRestore(ctx context.Context, s *state, before time.Time) error {
	log, err := w.journal.LogExtent(ctx)
	if err != nil {
		return err
	}
	since := log.Created
	if w.options.StoredSince.After(since) {
		since = w.options.StoredSince
	}
	// A clock that has stepped back makes the last tick look older than the stream, but not the first entry too.
	if log.FirstTime.Before(since) && (before.IsZero() || since.Before(before)) && s.router.StoredSince(since, log.Last) {
		w.log.Warn("the streams were restored from a backup; holding all work until the subclusters have said what they ran since", "restored", since)
	}
	return nil
}

// leads reports whether the worker has led for long enough to have noticed a restore.
func (q *queries) leads() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.purposes&forLeading != 0
}
