package state

import (
	"slices"
	"time"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/router/facts"
	"github.com/heddle-io/heddle/internal/router/shares"
)

// Waiter is the waiting of a demand of which some is held. Its times are service time.
type Waiter struct {
	Since time.Duration
	// Work is the resource-time that it was expected to take when it began to wait.
	Work uint64
	// Told is the reasons that its tenant has been given, and Reason the last of them.
	Told   Reasons
	reason uint8
	// Promises is nil until something has been reserved or claimed for it.
	Promises *Promises
}

// Promises is what has been set aside for a waiter.
type Promises struct {
	First       time.Duration // the first start that it was promised, or 0
	Room, Quota *Reservation
	Claim       *Claim
}

// Reasons is a set of the reasons for which work is held.
type Reasons uint32

// heldReasons numbers them. Snapshots store the numbers, so the list only grows.
var heldReasons = []events.Reason{
	events.ReasonNoEligibleSubcluster, events.ReasonNoActiveSubcluster, events.ReasonNoCapacity, events.ReasonQuota,
	events.ReasonStaleView, events.ReasonLocalityWait, events.ReasonTooLarge, events.ReasonUnknownResource,
	events.ReasonUnknownNode, events.ReasonPaused, events.ReasonRetryWait, events.ReasonPreempting, events.ReasonDeadlock,
}

func numberOf(reason events.Reason) uint8 { return uint8(max(slices.Index(heldReasons, reason), 0)) }

// ReasonsOf returns a set of reasons.
func ReasonsOf(reasons ...events.Reason) (set Reasons) {
	for _, reason := range reasons {
		set |= 1 << numberOf(reason)
	}
	return set
}

// RoomReasons take turns with every placement, so they count as one.
var RoomReasons = ReasonsOf(events.ReasonNoCapacity, events.ReasonQuota)

// Reason returns why the waiter was last said to be held.
func (w *Waiter) Reason() events.Reason { return heldReasons[w.reason] }

// Tell adds a reason to those that have been given.
func (w *Waiter) Tell(reason events.Reason) {
	w.reason = numberOf(reason)
	w.Told |= 1 << w.reason
}

var noPromises Promises

// Promised returns what has been set aside for a demand, which may be nothing. It is only for reading.
func (d *Demand) Promised() *Promises {
	if d.Waiter == nil || d.Waiter.Promises == nil {
		return &noPromises
	}
	return d.Waiter.Promises
}

func (w *Waiter) promises() *Promises {
	if w.Promises == nil {
		w.Promises = &Promises{}
	}
	return w.Promises
}

// Age returns the service time from which a demand's waiting counts. A submission keeps its age through
// preemptions and refusals.
func (s *State) Age(d *Demand) time.Duration {
	switch {
	case d.Homeless():
		return d.App.Age
	case d.Waiter != nil:
		return d.Waiter.Since
	}
	return s.Now
}

// Due returns the service time from which a demand is overdue.
func (s *State) Due(d *Demand) time.Duration { return Later(s.Age(d), d.App.Policy().OvertakeLimit) }

// Overdue reports whether a demand has waited for its overtake_limit.
func (s *State) Overdue(d *Demand) bool { return s.Due(d) <= s.Now }

// Parked returns why a demand takes no turn whatever room there is, or "".
func (s *State) Parked(d *Demand) events.Reason {
	app := d.App
	switch past := app.Past(); {
	case app.Paused || past.Cancelled:
		return events.ReasonPaused
	case d.Promised().Claim != nil:
		return events.ReasonPreempting
	case !d.Homeless():
	case past.RetryAt > s.Now:
		return events.ReasonRetryWait
	case past.YieldsTo != nil:
		return events.ReasonDeadlock
	}
	return ""
}

// wait holds a demand, or gives it a further reason.
func (e editor) wait(d *Demand, reason events.Reason) {
	if d.Waiter == nil {
		d.Waiter = &Waiter{Since: e.Now}
		if e.learnSize(d) {
			_, fraction := shares.Dominant(d.Size.Vector, e.Capacity)
			seconds := uint64(e.app.Account.Estimate.Usual().likely(e.app.MaxRuntime()) / time.Second)
			// In parts of 2^24, which tells a core from its neighbour in a million and leaves room for the rest.
			d.Waiter.Work = min(max(fraction>>16, 1)*uint64(d.Gap()), 1<<36) * min(max(seconds, 1), 1<<27)
		} else {
			e.unsized[d] = true
		}
	}
	d.Waiter.Tell(reason)
	e.relist(d)
}

func (e editor) unwait(d *Demand) {
	if d.Waiter == nil {
		return
	}
	e.letGo(d)
	d.Waiter = nil
	delete(e.unsized, d)
	e.relist(d)
	if d.ID != 0 {
		e.resume(d)
	}
}

// resume lets the applications that yielded to an ask take their turn again.
func (s *State) resume(d *Demand) {
	for _, app := range s.yielding[d] {
		if to := app.Past().YieldsTo; app.Phase != Over && to != nil && *to == d.Name() {
			e := s.edit(app)
			e.life().YieldsTo = nil
			e.relistAll()
		}
	}
	delete(s.yielding, d)
}

func (e editor) yieldTo(d *Demand) {
	e.life().YieldsTo = new(d.Name())
	e.yielding[d] = append(e.yielding[d], e.app)
}

func (s *State) relist(d *Demand) { s.changes.Waiting = appendNew(s.changes.Waiting, d) }

// relistAll follows a change to the conditions under which the application's work can be placed.
func (e editor) relistAll() {
	for d := range e.app.Demands() {
		if d.Waiter == nil {
			continue
		}
		if e.app.Paused || e.app.Past().Cancelled {
			e.letGo(d)
			e.resume(d)
		}
		e.relist(d)
		e.changes.Anything = true
	}
}

// letGo ends all that is set aside for a demand.
func (e editor) letGo(d *Demand) {
	if d.Waiter != nil && d.Waiter.Promises != nil {
		e.reserveRoom(d, nil, nil)
		e.reserveQuota(d, nil, facts.Promise{})
		e.claim(d, nil, nil)
		d.Waiter.Promises = nil
	}
}
