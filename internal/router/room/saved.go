package room

import (
	"errors"
	"slices"

	"github.com/heddle-io/heddle/internal/resources"
)

// Saved is a Room in the form that snapshots store. It shares nothing that the Room changes.
type Saved struct {
	Free     resources.Vector
	Reported resources.Vector
	Tracked  []resources.Vector
	Vacant   []int
	Opened   []resources.Vector
	Runs     []Run
	Holds    []hold
}

// Save copies the Room.
func (r *Room) Save() Saved {
	saved := Saved{
		Free: slices.Clone(r.free), Reported: r.reported, Runs: slices.Clone(r.runs),
		Tracked: r.tracked.save(), Vacant: slices.Clone(r.vacant), Opened: r.opened.save(),
	}
	for _, h := range r.holds {
		saved.Holds = append(saved.Holds, hold{Size: h.Size, Spots: slices.Clone(h.Spots), Loose: h.Loose})
	}
	return saved
}

func (b *bins) save() []resources.Vector {
	saved := make([]resources.Vector, len(b.free))
	cells := make([]int64, 0, len(b.free)*b.index.width)
	for slot, free := range b.free {
		cells = append(cells, free...)
		saved[slot] = cells[len(cells)-len(free) : len(cells) : len(cells)]
	}
	return saved
}

func (b *bins) restore(saved []resources.Vector) {
	for slot, free := range saved {
		if b.set(slot, free); len(free) == 0 {
			b.vacate(slot)
		}
	}
}

// Has reports whether a tracked slot is in use.
func (r *Room) Has(slot int) bool { return r.tracked.has(slot) }

func (b *bins) has(slot int) bool { return slot >= 0 && slot < len(b.free) && b.free[slot] != nil }

// Restore makes the Room that was saved. It keeps its argument.
func Restore(saved Saved) (Room, error) {
	r := Room{free: saved.Free, reported: saved.Reported, vacant: saved.Vacant, runs: saved.Runs}
	r.tracked.restore(saved.Tracked)
	r.opened.restore(saved.Opened)
	for _, h := range saved.Holds {
		for _, s := range h.Spots {
			if b, slot := r.bin(s.Bin); !b.has(slot) {
				return Room{}, errors.New("a reservation is on a node that does not exist")
			}
		}
		r.holds = append(r.holds, &h)
		r.loose += h.Loose
	}
	return r, nil
}
