package state

import (
	"github.com/heddle-io/heddle/internal/resources"
	"github.com/heddle-io/heddle/internal/router/room"
)

// roomy remembers which subclusters surely take one container without a label, so that a choice looks only
// at those that have changed since the last. Work that uses other resource types has another entry.
type roomy struct {
	entries [4]roomyEntry
	next    int
}

type roomyEntry struct {
	uses    uint64
	largest resources.Vector // of the sizes asked about since the last tick
	sure    Set              // usable subclusters that keep no room, and have a node with that much free
}

// changed must follow any change to a subcluster's state or room.
func (sub *Subcluster) changed() {
	sub.Version++
	sub.changes.note(sub.Index)
	for i := range sub.roomy.entries {
		sub.roomy.entries[i].sure.Remove(sub.Index)
	}
}

func (r *roomy) entry(size *Size) *roomyEntry {
	for i := range r.entries {
		if r.entries[i].uses == size.Uses {
			return &r.entries[i]
		}
	}
	r.next = (r.next + 1) % len(r.entries)
	r.entries[r.next] = roomyEntry{uses: size.Uses}
	return &r.entries[r.next]
}

// Roomy returns some of the usable subclusters that admit one container of a size without a label.
func (s *State) Roomy(size *Size) Set {
	entry := s.roomy.entry(size)
	if !room.Covers(entry.largest, size.Vector) {
		largest := make(resources.Vector, len(size.Vector))
		for i, amount := range size.Vector {
			largest[i] = max(amount, entry.largest.At(i))
		}
		entry.largest, entry.sure = largest, Set{}
	}
	// Leaving out a subcluster is always safe, and one that was last seen full is seldom worth a look.
	for i := range FirstN(len(s.Subclusters)).Without(entry.sure).Without(size.packed.full).All() {
		sub := s.Subclusters[i]
		if pool := sub.Unlabelled; sub.Usable && pool != nil && pool.Keep == nil && pool.Room.SurelyFits(entry.largest) {
			entry.sure.Add(i)
		}
	}
	return entry.sure
}
