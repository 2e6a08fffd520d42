package state

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/heddle-io/heddle/internal/events"
)

type timerKind uint8

const (
	lapseTimer   timerKind = iota // guesses on a subcluster end
	runtimeTimer                  // an attempt has used up its max_runtime
	graceTimer                    // preempted work has had its stop_grace
)

// timer is a moment at which something about a demand falls due. One whose cause has gone does nothing.
type timer struct {
	at         time.Duration
	seq        uint64 // the application's
	id         int64
	kind       timerKind
	subcluster string
}

func (t timer) before(u timer) bool {
	if t.at != u.at {
		return t.at < u.at
	}
	if t.seq != u.seq {
		return t.seq < u.seq
	}
	return cmp.Or(cmp.Compare(t.id, u.id), cmp.Compare(t.kind, u.kind), cmp.Compare(t.subcluster, u.subcluster)) < 0
}

// NextTimer returns the service time at which a tick next changes the state by itself, or Never.
func (s *State) NextTimer() time.Duration {
	next := Never
	if first, ok := s.timers.Min(); ok {
		next = first.at
	}
	if s.Restoring && s.rejoinedAt() > s.Now {
		next = min(next, s.rejoinedAt())
	}
	if s.Heard && !s.Discovered {
		next = min(next, Later(s.HeardAt, s.Config.Discovery))
	}
	for _, sub := range s.Subclusters {
		if !sub.Mark.Until.IsZero() {
			next = min(next, Later(s.Now, max(sub.Mark.Until.Sub(s.LastTick), 0)))
		}
		for _, bar := range sub.Bars {
			if bar.Until > s.Now {
				next = min(next, bar.Until)
			}
		}
		for _, pool := range sub.Pools {
			if len(pool.Past) > 0 {
				next = min(next, pool.Past[0].Until)
			}
		}
	}
	return next
}

func (e editor) runtimeTimer() timer {
	return timer{at: e.app.Run.Deadline, seq: e.app.Seq, kind: runtimeTimer}
}

func (s *State) timeLapse(part *Part, at time.Duration) {
	s.timers.Load(timer{at: at, seq: part.Demand.App.Seq, id: part.Demand.ID, kind: lapseTimer, subcluster: part.Subcluster().Name})
}

func (s *State) timeGrace(d *Demand, at time.Duration) {
	if at > s.Now {
		s.timers.Set(timer{at: at, seq: d.App.Seq, id: d.ID, kind: graceTimer})
	}
	s.unsettle(d)
}

// TimedOut reports whether an application's live attempt has used up its max_runtime.
func (s *State) TimedOut(app *App) bool {
	return app.Run != nil && app.Run.Deadline != 0 && app.Run.Deadline <= s.Now
}

// GraceOver reports whether preempted work of a demand has had its time to stop.
func (s *State) GraceOver(d *Demand) bool {
	app := d.App
	if d.ID == 0 {
		return app.Phase == Stopping && app.Run.StopBy <= s.Now
	}
	return slices.ContainsFunc(d.Parts, func(p *Part) bool { return p.Leaving > 0 }) &&
		slices.ContainsFunc(app.Containers(), func(c *Container) bool { return c.Leaving && c.StopBy <= s.Now && c.Part.Demand == d })
}

// watchForGap notices an input that was logged while no worker was watching the subclusters.
func (s *State) watchForGap(at time.Time) {
	timeout := s.Config.SubclusterTimeout
	if !s.LastTick.IsZero() && at.Sub(s.LastTick) > timeout && (!s.Stale || s.LastTick.After(s.LastGap)) {
		s.outage(at)
	}
}

// outage has each subcluster wait to be heard again.
func (s *State) outage(at time.Time) {
	s.Stale, s.LastGap = true, at.UTC()
	for _, sub := range s.Subclusters {
		sub.Unheard = sub.Live
	}
	s.sortSubclusters()
}

func (s *State) tick(at time.Time, tick *events.Tick) {
	since := s.Now
	s.LastTick, s.sinceTick = at.UTC(), 0
	s.Now = Later(s.Now, time.Duration(min(max(tick.ElapsedMillis, 0), math.MaxInt64/int64(time.Millisecond)))*time.Millisecond)
	if !s.rejoining() && tick.Fresh && s.Stale {
		s.Stale, s.Restoring = false, false
		for _, sub := range s.Subclusters {
			sub.Unheard = false
		}
		s.sortSubclusters()
		s.review()
	}
	s.checkDiscovery()
	s.expireMarks(since)
	s.forgetShapes(func(past PastShape) bool { return past.Until <= s.Now })
	for {
		due, ok := s.timers.Min()
		if !ok || due.at > s.Now {
			return
		}
		s.timers.PopMin()
		if app, ok := s.Apps.Get(due.seq); ok {
			s.fire(due, app.Demand(due.id))
		}
	}
}

func (s *State) checkDiscovery() {
	if discovered := s.Heard && s.Now-s.HeardAt >= s.Config.Discovery; discovered != s.Discovered {
		s.Discovered = discovered
		s.review()
	}
}

func (s *State) fire(due timer, d *Demand) {
	switch due.kind {
	case lapseTimer:
		if part := d.Part(s.byName[due.subcluster]); part != nil && slices.ContainsFunc(part.Lapses, s.lapsed) {
			s.edit(d.App).lapse(part)
		}
	case runtimeTimer:
		s.unsettle(d)
	case graceTimer:
		if s.GraceOver(d) {
			s.unsettle(d)
		}
	}
}
