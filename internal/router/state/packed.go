package state

import "github.com/heddle-io/heddle/internal/events"

// changes numbers the changes to subclusters, so that a cache can tell which it has missed.
type changes struct {
	count uint64
	last  [events.MaxSubclusters]uint64 // by subcluster index
}

func (c *changes) note(subcluster int) {
	c.count++
	c.last[subcluster] = c.count
}

// packed remembers where a size found no room, so that judging work on a full federation looks only at the
// subclusters that have changed since the last work of that size.
type packed struct {
	asOf uint64 // in changes
	full Set
	open Set // looked at, and not found full
}

// Packed returns those of some subclusters that are usable and have no room for one container of a size
// without a label, though they would if they were empty.
func (s *State) Packed(size *Size, among Set) Set {
	p := &size.packed
	if among.Empty() {
		return among
	}
	if p.asOf != s.changes.count {
		for i, last := range s.changes.last[:len(s.Subclusters)] {
			if last > p.asOf {
				p.full.Remove(i)
				p.open.Remove(i)
			}
		}
		p.asOf = s.changes.count
	}
	for i := range among.Without(p.full).Without(p.open).All() {
		sub := s.Subclusters[i]
		if pool := sub.Unlabelled; sub.Usable && pool != nil && !pool.Room.Fits(size.Vector, 1) && pool.CouldHold(size, 1) {
			p.full.Add(i)
		} else {
			p.open.Add(i)
		}
	}
	return p.full.Intersect(among)
}
