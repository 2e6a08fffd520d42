package state

import (
	"cmp"
	"slices"
	"time"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/resources"
	"github.com/heddle-io/heddle/internal/router/facts"
	"github.com/heddle-io/heddle/internal/router/room"
	"github.com/heddle-io/heddle/internal/router/shares"
)

// Reservation is room in a pool, or in an entry's quota, that is kept for overdue work.
type Reservation struct {
	For *Demand
	facts.Promise
	// Made is the service time as of which running work was expected to end.
	Made time.Duration

	Entry *shares.Entry // of a quota

	Pool  *Pool
	Nodes []facts.Spot
	Short uint64 // the resources that are kept on all nodes, in place of Nodes
}

// CountsOn reports whether an attempt should have ended when the reservation is due.
func (r *Reservation) CountsOn(run *Run) bool {
	if r.Strict && run.Started >= r.Made {
		return run.Limit > 0 && Later(run.Started, run.Limit) <= r.At
	}
	return run.End(r.Made) <= r.At
}

// listReservation keeps Reservations in the order of their demands, with a demand's quota before its room.
func (s *State) listReservation(r *Reservation) {
	at, _ := slices.BinarySearchFunc(s.Reservations, r, func(a, b *Reservation) int {
		return cmp.Or(a.For.Compare(b.For), step(b.Pool == nil))
	})
	s.Reservations = slices.Insert(s.Reservations, at, r)
}

func (s *State) unlistReservation(r *Reservation) {
	s.Reservations = slices.DeleteFunc(s.Reservations, func(other *Reservation) bool { return other == r })
}

// reconsiderReserved has waiting work looked at again wherever a new estimate may let it pass a reservation.
func (s *State) reconsiderReserved(before, now Usual) {
	for _, r := range s.Reservations {
		passesAnew := func(limit time.Duration) bool {
			return now.Expects(limit) <= r.At-s.Now && r.At-s.Now < before.Expects(limit)
		}
		switch {
		case !passesAnew(0) && !passesAnew(Never):
		case r.Pool == nil:
			s.changes.Anything = true
		default:
			s.changes.Gains = appendNew(s.changes.Gains, r.Pool)
		}
	}
}

func (w *Waiter) promise(p facts.Promise) { w.promises().First = cmp.Or(w.promises().First, p.At) }

// reserveRoom replaces the room that is kept for a waiting demand. A nil pool leaves none.
func (e editor) reserveRoom(d *Demand, pool *Pool, reserved *facts.RoomReserved) {
	made := e.Now
	if old := d.Promised().Room; old != nil {
		for _, spot := range old.Nodes {
			if node := old.Pool.Subcluster.nodes[spot.Node]; node != nil && node.keep != nil {
				node.keep = nil
				e.refresh(node, false)
			}
		}
		// Once strict, it goes on waiting for the same work, so that no later start can be made to look as good.
		if old.Strict && old.Pool == pool {
			made = old.Made
		}
		old.Pool.Reservation, d.Waiter.Promises.Room = nil, nil
		e.unlistReservation(old)
		e.gain(old.Pool)
		if old.Pool != pool {
			e.prune(old.Pool)
		}
	}
	if pool != nil {
		e.keepRoom(&Reservation{For: d, Promise: reserved.Promise, Made: made, Pool: pool, Nodes: reserved.Nodes, Short: reserved.Short})
	}
}

func (e editor) keepRoom(r *Reservation) {
	d, pool := r.For, r.Pool
	d.Waiter.promise(r.Promise)
	pool.Reservation, d.Waiter.Promises.Room = r, r
	e.listReservation(r)
	size := e.SizeOn(d, d.Size, pool.Subcluster)
	for _, kept := range r.Nodes {
		node := pool.Subcluster.Node(kept.Node)
		if node == nil || node.Pool != pool || node.State != events.NodeRunning || node.Reports {
			continue
		}
		node.keep = room.Add(resources.Vector{}, size.Vector, int64(kept.Containers))
		for _, spot := range node.Spots {
			if spot.Part != nil && r.CountsOn(spot.Part.Demand.App.Run) {
				node.keep = room.Add(node.keep, spot.Size.Vector, -int64(spot.Count))
			}
		}
		e.refresh(node, false)
	}
}

// reserveQuota replaces the quota that is kept for a waiting demand. A nil entry leaves none.
func (e editor) reserveQuota(d *Demand, entry *shares.Entry, promise facts.Promise) {
	if old := d.Promised().Quota; old != nil {
		delete(e.Quotas, old.Entry)
		d.Waiter.Promises.Quota, e.changes.Anything = nil, true
		e.unlistReservation(old)
	}
	if entry != nil {
		e.keepQuota(&Reservation{For: d, Promise: promise, Made: e.Now, Entry: entry})
	}
}

func (e editor) keepQuota(r *Reservation) {
	r.For.Waiter.promise(r.Promise)
	e.Quotas[r.Entry], r.For.Waiter.Promises.Quota = r, r
	e.listReservation(r)
}

// Claim is room and quota that a waiting demand has taken while preempted work still has them too.
type Claim struct {
	Fact   *facts.Claimed
	For    *Demand
	Pool   *Pool
	Size   *room.Size
	Spots  []*Spot
	Count  int64
	Summed int64 // those of them that count against the pool's summary
}

// claim replaces a waiting demand's claim. A nil pool leaves none.
func (e editor) claim(d *Demand, pool *Pool, claimed *facts.Claimed) {
	account := e.app.Account
	at, _ := slices.BinarySearchFunc(e.Claims, d, func(c *Claim, d *Demand) int { return c.For.Compare(d) })
	if old := d.Promised().Claim; old != nil {
		for _, spot := range old.Spots {
			e.occupy(spot, -spot.Count)
		}
		e.sumUp(old.Pool, old.Size, -old.Summed)
		e.charge(account, old.Pool.Label, old.Size, -old.Count)
		e.Claims, d.Waiter.Promises.Claim, e.changes.Anything = slices.Delete(e.Claims, at, at+1), nil, true
		old.Pool.claims--
		e.prune(old.Pool)
		e.relist(d)
	}
	if pool == nil {
		return
	}
	e.reserveRoom(d, nil, nil)
	e.reserveQuota(d, nil, facts.Promise{})
	c := &Claim{Fact: claimed, For: d, Pool: pool, Size: e.SizeOn(d, d.Size, pool.Subcluster), Count: int64(claimed.Containers), Summed: int64(claimed.Summed)}
	for _, on := range claimed.Nodes {
		spot := &Spot{Node: pool.Subcluster.node(on.Node), Size: c.Size}
		e.occupy(spot, on.Containers)
		c.Spots = append(c.Spots, spot)
	}
	e.sumUp(pool, c.Size, c.Summed)
	e.charge(account, pool.Label, c.Size, c.Count)
	e.Claims, d.Waiter.promises().Claim = slices.Insert(e.Claims, at, c), c
	pool.claims++
	e.changes.Anything = true // it may need no wait at all
	e.relist(d)
}

// Unclaimed returns what an entry uses, less what is only claimed.
func (s *State) Unclaimed(e *shares.Entry) resources.Vector {
	used := slices.Clone(e.Used)
	for _, c := range s.Claims {
		if c.For.App.Account.Entry.Under(e) {
			used = room.Add(used, c.Size.Vector, -c.Count)
		}
	}
	return used
}
