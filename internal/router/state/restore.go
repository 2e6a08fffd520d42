package state

import (
	"slices"
	"time"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/router/facts"
)

const (
	// rejoinWithin is the least that work is held after a restore, unless `discovery` is shorter. It is for the
	// subclusters that the backup lacks, or has as silent.
	rejoinWithin = 10 * time.Second
	// recallWithin is for how long after a restore a subcluster is believed about attempts that the log does not show.
	recallWithin = 24 * time.Hour
)

// restore holds all work as after an outage, but until every subcluster has been heard or is silent: any of them may
// have run it since the backup, and says so before its first heartbeat.
func (s *State) restore(f *facts.Restored, in *events.Input) {
	s.Restored, s.RestoredSeq, s.RestoredAt, s.Restoring = *f, in.Seq-1, s.Now, true
	s.outage(in.Time)
}

// rejoining reports whether a tick is too early to end the hold. One from the backup knows nothing of the restore.
func (s *State) rejoining() bool {
	if s.Restoring && s.Seq <= s.Restored.Through {
		s.RestoredAt = s.Now
		return true
	}
	return s.Restoring && s.Now < s.rejoinedAt()
}

func (s *State) rejoinedAt() time.Duration {
	if len(s.Subclusters) > 0 && !slices.ContainsFunc(s.Subclusters, func(sub *Subcluster) bool { return sub.Feedback }) {
		return s.RestoredAt // this federation reports nothing
	}
	return Later(s.RestoredAt, min(rejoinWithin, s.Config.Discovery))
}

// Recalling reports whether there has lately been a restore.
func (s *State) Recalling() bool { return s.Restored.Time != 0 && s.Now-s.RestoredAt < recallWithin }

// recall prepares for an attempt to be placed where it has already been.
func (e editor) recall(f *facts.Recalled) bool {
	if !e.CanAdd(f.Subcluster) {
		return false
	}
	e.ensureSubcluster(f.Subcluster).Feedback = true
	if f.Failures > 0 {
		e.life().Failures += f.Failures
	}
	return true
}

// rememberEnd gives the end of an attempt to an application that is closed, or that was submitted after the backup.
func (s *State) rememberEnd(f *facts.EndRecalled) {
	key := events.AppKey(f.Tenant, f.App)
	closed, known := s.Closed.Get(key)
	ending := closed.Ending()
	if !known {
		closed.Seq, ending.Set = s.Seq, f.Set
	}
	ending.Tenant, ending.App, ending.Subcluster, ending.Attempt = f.Tenant, f.App, f.Subcluster, f.Attempt
	ending.Reason, ending.Outcome, ending.ExitCode, ending.Message = events.ReasonFinished, f.Outcome, f.ExitCode, f.Message
	if f.Outcome == events.OutcomeCancelled {
		ending.Reason = events.ReasonCancelled
	}
	ending.Rerun = true // what was submitted is not known, so a repeat cannot be held against it
	closed.DecidedSeq, closed.Packed = s.Seq, ending.Pack()
	s.Remember(key, closed)
}
