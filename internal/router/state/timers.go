package state

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/heddle-io/heddle/internal/events"
)

// timer is a moment at which a reservation lapses or, with no subcluster, an application stops waiting
// for its own. One whose cause has gone does nothing.
type timer struct {
	at         time.Duration
	seq        uint64 // the application's
	id         int64
	subcluster string
}

func (t timer) before(u timer) bool {
	if t.at != u.at {
		return t.at < u.at
	}
	if t.seq != u.seq {
		return t.seq < u.seq
	}
	return cmp.Or(cmp.Compare(t.id, u.id), cmp.Compare(t.subcluster, u.subcluster)) < 0
}

// Later adds a wait to a service time, without overflow.
func Later(at, wait time.Duration) time.Duration { return at + min(wait, math.MaxInt64-at) }

// NextTimer returns the service time of the first lapse or end of patience.
func (s *State) NextTimer() (time.Duration, bool) {
	first, ok := s.timers.Min()
	return first.at, ok
}

// watchForGap notices an input that was logged while no worker was watching the subclusters.
func (s *State) watchForGap(at time.Time) {
	if !s.Stale && !s.LastTick.IsZero() && at.Sub(s.LastTick) > s.Config.SubclusterTimeout {
		s.Stale = true
	}
}

func (s *State) recordTick(at time.Time, tick *events.Tick) {
	s.LastTick = at.UTC()
	s.roomy = roomy{} // or one very large request would leave it useless
	s.Now = Later(s.Now, time.Duration(min(max(tick.ElapsedMillis, 0), math.MaxInt64/int64(time.Millisecond)))*time.Millisecond)
	s.checkDiscovery()
	s.expireMarks()
	for {
		due, ok := s.timers.Min()
		if !ok || due.at > s.Now {
			break
		}
		s.timers.PopMin()
		if app, ok := s.Apps.Get(due.seq); ok {
			s.fire(due, app)
		}
	}
}

func (s *State) checkDiscovery() {
	if discovered := s.Heard && s.Now-s.HeardAt >= s.Config.Discovery; discovered != s.Discovered {
		s.Discovered = discovered
		s.review()
	}
}

func (s *State) fire(due timer, app *App) {
	d := app.Demand(due.id)
	if due.subcluster != "" {
		if part := d.Part(s.byName[due.subcluster]); part != nil && slices.ContainsFunc(part.Lapses, s.lapsed) {
			s.edit(app)
			s.lapse(d, part)
		}
	} else if d.Homeless() && d.Waiter != nil {
		s.relist(d.Waiter)
		s.revisit(d)
	}
}

// Patient reports whether an application still waits for its own subcluster.
func (s *State) Patient(app *App) bool { return app.Wishes != nil && s.Now < app.Wishes.PatientUntil }

// startLapse times the reservation of n containers, if no feedback will end it.
func (s *State) startLapse(d *Demand, part *Part, n int32) {
	if !part.Subcluster.Pool(d.App.Label()).Lapses() {
		return
	}
	if s.Config.ReservationTimeout == 0 {
		s.lapse(d, part)
		return
	}
	at := Later(s.Now, s.Config.ReservationTimeout)
	if last := len(part.Lapses) - 1; last >= 0 && part.Lapses[last].At == at {
		part.Lapses[last].Containers = int32(min(int64(part.Lapses[last].Containers)+int64(n), math.MaxInt32))
		return
	}
	part.Lapses = append(part.Lapses, Lapse{At: at, Containers: n})
	s.timeLapse(d, part.Subcluster, at)
}

func (s *State) timeLapse(d *Demand, sub *Subcluster, at time.Duration) {
	s.timers.Load(timer{at: at, seq: d.App.Seq, id: d.ID, subcluster: sub.Name})
}

func (s *State) lapsed(lapse Lapse) bool { return lapse.At <= s.Now }

// lapse ends a part's reservations but for those whose time has yet to come.
func (s *State) lapse(d *Demand, part *Part) {
	if part.Lapses = slices.DeleteFunc(part.Lapses, s.lapsed); len(part.Lapses) == 0 {
		part.Lapses = nil
	}
	n := int64(part.Reserved)
	for _, later := range part.Lapses {
		n -= int64(later.Containers)
	}
	if n > 0 {
		pool := part.Subcluster.editPool(d.App.Label())
		part.Reserved -= int32(pool.Room.Lapse(d.Size.Vector, n))
		s.gain(pool)
	}
}

// restartLapses times the reservations on a subcluster that has begun to report `available` or has
// stopped giving feedback.
func (s *State) restartLapses(sub *Subcluster) {
	sub.Residents.Scan(func(_ uint64, app *App) bool {
		for d := range app.Demands() {
			if part := d.Part(sub); part != nil && part.Reserved > 0 && len(part.Lapses) == 0 {
				s.edit(app)
				s.startLapse(d, part, part.Reserved)
			}
		}
		return true
	})
}
