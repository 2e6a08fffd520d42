package fold

import (
	"slices"
	"time"

	"github.com/heddle-io/heddle/internal/events"
)

// deadline is when something last heard at a given moment has been silent for longer than the timeout.
// Only time spent listening counts.
func (f *Fold) deadline(heard moment, timeout time.Duration) moment {
	from := max(heard, f.listeningSince) + time.Millisecond
	if f.options.Steady || timeout > never-from {
		return never
	}
	return from + timeout
}

// nodesDue is when the next node is lost or forgotten.
func (f *Fold) nodesDue() moment {
	due := never
	if n := f.heard.first; n != nil {
		due = f.deadline(n.since, f.nodeTimeout)
	}
	if n := f.lost.first; n != nil {
		due = min(due, n.since+forgetAfter)
	}
	return due
}

func (f *Fold) expireNodes() {
	for n := f.heard.first; n != nil && f.now >= f.deadline(n.since, f.nodeTimeout); n = f.heard.first {
		if n.State == events.NodeGone {
			f.dropNode(n)
		} else {
			f.loseNode(n)
		}
	}
	for n := f.lost.first; n != nil && f.now >= n.since+forgetAfter; n = f.lost.first {
		f.dismiss(n)
		f.dropNode(n)
	}
}

func (f *Fold) expireSubclusters() {
	if f.now < f.silenceDue {
		return
	}
	f.silenceDue = never
	for _, s := range f.ordered {
		if s.silent {
			continue
		}
		if due := f.deadline(s.heard, f.subclusterTimeout); f.now < due {
			f.silenceDue = min(f.silenceDue, due)
			continue
		}
		s.silent = true
		f.standingChanged(s)
		f.reviewFreshness()
	}
}

// forgetEmptySubclusters makes room under the limit. The log already shows these as silent and without
// nodes, which is how a subcluster that was never heard stands too.
func (f *Fold) forgetEmptySubclusters() {
	f.ordered = slices.DeleteFunc(f.ordered, func(s *subcluster) bool {
		empty := s.silent && len(s.nodes) == 0 && !s.pending()
		if empty {
			delete(f.subclusters, s.name)
		}
		return empty
	})
}
