package backlog

import (
	"time"

	"github.com/heddle-io/heddle/internal/config"
	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/resources"
	"github.com/heddle-io/heddle/internal/router/room"
	"github.com/heddle-io/heddle/internal/router/state"
)

// Need is the least that any of some waiting work needs. What cannot give that much can take none of it.
type Need struct {
	Size, Total resources.Vector // of one container, and of those that must fit together
	Where       state.Set        // the subclusters that any of it might use
	Count       int32

	// What has room for MostCount of MostSize can take any of the work, which shuns MostShunned subclusters at most.
	MostCount   int32
	MostSize    resources.Vector
	MostShunned int16
	Particular  bool // some is an ask, keeps to certain nodes, or has not been told that it waits for room
	Regardless  bool // some is routed regardless of room
	unlimited   bool // some has no max_runtime

	Expected time.Duration // the shortest run; 0 for an ask, which ends with its application
	Limit    time.Duration // the shortest max_runtime, or Never
	Due      time.Duration // when the first becomes overdue

	first  turn // the earliest turn
	eldest seniority
}

// Priority returns the highest priority.
func (n *Need) Priority() int32 { return n.first.priority }

// Age returns the service time from which the oldest has waited.
func (n *Need) Age() time.Duration { return n.eldest.age }

func (n *Need) set(to *Need) {
	size, total, most := append(n.Size[:0], to.Size...), append(n.Total[:0], to.Total...), append(n.MostSize[:0], to.MostSize...)
	*n = *to
	n.Size, n.Total, n.MostSize = size, total, most
}

func (n *Need) join(m *Need) {
	n.Size, n.Total, n.Count = room.Lower(n.Size, m.Size), room.Lower(n.Total, m.Total), min(n.Count, m.Count)
	n.MostSize, n.MostCount, n.MostShunned = room.Raise(n.MostSize, m.MostSize), max(n.MostCount, m.MostCount), max(n.MostShunned, m.MostShunned)
	n.Where, n.Particular, n.Regardless, n.unlimited = n.Where.Union(m.Where), n.Particular || m.Particular, n.Regardless || m.Regardless, n.unlimited || m.unlimited
	n.Expected, n.Limit, n.Due = min(n.Expected, m.Expected), min(n.Limit, m.Limit), min(n.Due, m.Due)
	if m.first.compare(&n.first) < 0 {
		n.first = m.first
	}
	if m.eldest.compare(&n.eldest) < 0 {
		n.eldest = m.eldest
	}
}

// complete fills in what a line's classes leave out, since it changes for all of them at once.
func (n *Need) complete(policy *config.Policy, usual state.Usual) *Need {
	n.Expected, n.Due, n.Regardless = state.Never, state.Later(n.Age(), policy.OvertakeLimit), !policy.Fit
	switch n.Limit {
	case 0:
		n.Expected = 0
	case state.Never:
	default:
		n.Expected = usual.Expects(n.Limit)
	}
	if n.unlimited {
		n.Expected = min(n.Expected, usual.Expects(0))
	}
	return n
}

// needOf returns what the first waiter of a class needs.
func needOf(e *entry, key *classKey, where state.Set) Need {
	total := e.size.Vector
	if key.count > 1 {
		total = room.Add(nil, total, int64(key.count))
	}
	need := Need{
		Size: e.size.Vector, Total: total, Count: key.count, Where: where,
		MostSize: e.size.Vector, MostCount: key.count, MostShunned: int16(events.MaxSubclusters - where.Len()),
		Particular: key.ask != nil || key.bound || key.told&state.RoomReasons == 0,
		Limit:      key.limit, first: e.turn, eldest: e.turn.seniority,
	}
	if key.ask != nil {
		need.Limit = 0
	} else if need.Limit == 0 {
		need.Limit, need.unlimited = state.Never, true
	}
	return need
}
