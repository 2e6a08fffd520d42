package backlog

import (
	"time"

	"github.com/tidwall/btree"

	"github.com/heddle-io/heddle/internal/router/state"
)

var noTimes = times{state.Never, state.Never, state.Never}

// schedule lists the times that matter to an entry.
func (b *Backlog) schedule(e *entry) {
	d := e.demand
	parked := b.state.Parked(d) != ""
	b.dues.Load(b.state.Due(d))
	b.setTimes(e, times{b.nextAlarm(d), expiry(d, parked), askedAt(d, parked)})
}

func (b *Backlog) setTimes(e *entry, now times) {
	if e.times == nil && now == noTimes {
		return
	}
	for i, list := range [...]*btree.BTreeG[moment]{b.alarms, b.expiring, b.asks} {
		if e.times != nil && e.times[i] != state.Never {
			list.Delete(moment{e.times[i], e.demand})
		}
		if now[i] != state.Never {
			list.Load(moment{now[i], e.demand})
		}
	}
	e.times = new(now)
}

// nextAlarm returns when time alone next changes where a demand may go.
func (b *Backlog) nextAlarm(d *state.Demand) time.Duration {
	next := state.Never
	at := func(moment time.Duration) {
		if moment > b.state.Now {
			next = min(next, moment)
		}
	}
	if d.Homeless() {
		at(d.App.Wishes.PatientUntil)
		at(d.App.Past().RetryAt)
	}
	for _, wait := range d.App.Policy().Overflow {
		at(state.Later(b.state.Age(d), wait))
	}
	return next
}

func expiry(d *state.Demand, parked bool) time.Duration {
	if hold := d.App.Policy().Hold; hold > 0 && !parked {
		return state.Later(max(d.Waiter.Since, d.App.Past().RetryAt), hold)
	}
	return state.Never
}

func askedAt(d *state.Demand, parked bool) time.Duration {
	if d.ID == 0 || parked {
		return state.Never
	}
	return d.Waiter.Since
}

// Expired returns a demand that has waited for all of its `hold`, or nil.
func (b *Backlog) Expired() *state.Demand {
	if first, ok := b.expiring.Min(); ok && first.at <= b.state.Now {
		return first.demand
	}
	return nil
}

// Asks yields the asks that wait, the longest first.
func (b *Backlog) Asks(yield func(*state.Demand) bool) {
	b.asks.Scan(func(m moment) bool { return yield(m.demand) })
}

// NextTimes calls at with the service times at which waiting work may need a decision without any input. An
// ask does when it has waited askPatience.
func (b *Backlog) NextTimes(askPatience time.Duration, at func(time.Duration)) {
	for _, list := range [...]*btree.BTreeG[moment]{b.alarms, b.expiring} {
		if first, ok := list.Min(); ok {
			at(first.at)
		}
	}
	b.asks.Scan(func(m moment) bool {
		at(state.Later(m.at, askPatience))
		return state.Later(m.at, askPatience) <= b.state.Now
	})
	if due, ok := b.dues.Min(); ok {
		at(due)
	}
}

// Oldest returns the service time from which the oldest work of a line that takes turns has waited, or Never.
func (l *Line) Oldest() time.Duration {
	oldest := state.Never
	for _, leaf := range l.leaves {
		if root := leaf.classes; root != nil {
			oldest = min(oldest, root.need.Age())
		}
	}
	if first, ok := l.entries.Min(); ok {
		oldest = min(oldest, first.turn.age)
	}
	return oldest
}
