package state

import (
	"slices"

	"github.com/heddle-io/heddle/internal/resources"
	"github.com/heddle-io/heddle/internal/router/room"
)

// Pool is the nodes of one subcluster that carry one label.
type Pool struct {
	Keep *Keep
	Room room.Room

	Subcluster *Subcluster
	Label      string
	Capacity   resources.Vector // of the running nodes
	Running    int
	Known      int // nodes, running or not

	tracked   resources.Vector // capacity of the running nodes that give no `available`
	reporting int              // known nodes that give it
	// kinds counts the known nodes by capacity, in no order; kindSizes runs parallel to it.
	kinds     []room.Run
	kindSizes []*Size
	kindIndex map[*Size]int

	gained bool
}

// Admits reports whether count containers may be placed here now.
func (p *Pool) Admits(size *Size, count int64) bool {
	return p.Room.Fits(size.Vector, count) && !p.Keep.bars(size, count)
}

// Lapses reports whether reservations here end by time, as neither feedback nor our own count can end them.
func (p *Pool) Lapses() bool { return p.reporting > 0 && !p.Subcluster.Feedback }

// CouldHold reports whether count containers would fit if all known nodes were running and empty.
func (p *Pool) CouldHold(size *Size, count int64) bool {
	if count == 1 {
		return slices.ContainsFunc(p.kinds, func(kind room.Run) bool { return room.Covers(kind.Free, size.Vector) })
	}
	return p.HoldsWhenEmpty(size, count) == count
}

// LargestNode returns the most of a resource that any known node has.
func (p *Pool) LargestNode(resource int) (largest int64) {
	for _, kind := range p.kinds {
		largest = max(largest, kind.Free.At(resource))
	}
	return largest
}

// HoldsWhenEmpty counts the containers that would fit if all known nodes were empty, up to limit.
func (p *Pool) HoldsWhenEmpty(size *Size, limit int64) int64 {
	return room.HowManyOn(p.kinds, size.Vector, limit)
}

// Reserved adds to sum what the router has set aside here.
func (p *Pool) Reserved(sum resources.Vector) resources.Vector {
	return room.Add(room.Add(room.Add(sum, p.tracked, 1), p.Room.Reported(), 1), p.Room.Free(), -1)
}

func (p *Pool) countKind(size *Size, n int64) {
	i, ok := p.kindIndex[size]
	if !ok {
		i = len(p.kinds)
		p.kindIndex[size] = i
		p.kinds, p.kindSizes = append(p.kinds, room.Run{Free: size.Vector}), append(p.kindSizes, size)
	}
	p.Known += int(n)
	if p.kinds[i].Nodes += n; p.kinds[i].Nodes == 0 {
		last := len(p.kinds) - 1
		p.kinds[i], p.kindSizes[i] = p.kinds[last], p.kindSizes[last]
		p.kindIndex[p.kindSizes[i]] = i
		p.kinds, p.kindSizes = p.kinds[:last], p.kindSizes[:last]
		delete(p.kindIndex, size)
	}
}

// editPool returns a pool that is about to change, making it if need be.
func (sub *Subcluster) editPool(label string) *Pool {
	sub.changed()
	pool := sub.Pool(label)
	if pool == nil {
		pool = &Pool{Subcluster: sub, Label: label, kindIndex: map[*Size]int{}}
		sub.Pools[label] = pool
		if label == "" {
			sub.Unlabelled = pool
		}
	}
	return pool
}

// gain follows any change that may have left a pool with more room, or with nothing in it at all.
func (s *State) gain(pool *Pool) {
	if pool.Known == 0 && pool.Keep == nil && pool.Room.Idle() && len(pool.Room.Reported()) == 0 {
		delete(pool.Subcluster.Pools, pool.Label)
		pool.Subcluster.Unlabelled = pool.Subcluster.Pools[""]
	} else if !pool.gained && s.Waiting.Len > 0 {
		pool.gained = true
		s.Waiting.gainedPools = append(s.Waiting.gainedPools, pool)
	}
}

func (s *State) unreserve(sub *Subcluster, d *Demand, n int32, near int) {
	if n > 0 {
		pool := sub.editPool(d.App.Label())
		pool.Room.Release(d.Size.Vector, int64(n), near)
		s.gain(pool)
	}
}
