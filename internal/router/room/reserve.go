package room

import (
	"cmp"
	"slices"

	"github.com/heddle-io/heddle/internal/resources"
)

// hold is all the reservations of one size.
type hold struct {
	Size  resources.Vector
	Spots []spot // by bin
	Loose int64
}

// spot counts reservations on one bin: a tracked slot, or openedBase plus an opened one.
type spot struct {
	_          struct{} `cbor:",toarray"`
	Bin        int
	Containers int64
}

const openedBase = 1 << 30

// Anywhere stands for no slot in particular.
const Anywhere = -1

func (h *hold) search(bin int) int {
	i, _ := slices.BinarySearchFunc(h.Spots, bin, func(s spot, bin int) int { return cmp.Compare(s.Bin, bin) })
	return i
}

func (r *Room) findHold(size resources.Vector) (int, bool) {
	return slices.BinarySearchFunc(r.holds, size, func(h *hold, size resources.Vector) int { return CompareSizes(size, h.Size) })
}

func (r *Room) bin(bin int) (*bins, int) {
	if bin >= openedBase {
		return &r.opened, bin - openedBase
	}
	return &r.tracked, bin
}

func (r *Room) loosen(h *hold, n int64) {
	h.Loose += n
	r.loose += n
}

// Reserve sets room aside for n containers, whether they fit or not. The Room keeps size.
func (r *Room) Reserve(size resources.Vector, n int64) {
	i, found := r.findHold(size)
	if !found {
		r.holds = slices.Insert(r.holds, i, &hold{Size: size})
	}
	r.free = Add(r.free, size, -n)
	r.loosen(r.holds[i], n)
	r.place(r.holds[i])
}

// place puts a hold's loose containers on the first nodes that take them.
func (r *Room) place(h *hold) {
	r.sure = r.sure[:0]
	for _, base := range [...]int{0, openedBase} {
		b, _ := r.bin(base)
		for slot := 0; h.Loose > 0; slot++ {
			if slot = b.index.Next(h.Size, slot); slot < 0 {
				break
			}
			r.fill(h, base+slot)
		}
	}
	for i := 0; i < len(r.runs) && h.Loose > 0; i++ {
		for run := &r.runs[i]; run.Nodes > 0 && h.Loose > 0 && Covers(run.Free, h.Size); run.Nodes-- {
			slot := len(r.opened.free)
			r.opened.set(slot, own(run.Free))
			r.fill(h, openedBase+slot)
		}
	}
}

func (r *Room) fill(h *hold, bin int) {
	b, slot := r.bin(bin)
	n := min(h.Loose, HowMany(h.Size, b.free[slot]))
	b.add(slot, h.Size, -n)
	r.loosen(h, -n)
	i := h.search(bin)
	if i == len(h.Spots) || h.Spots[i].Bin != bin {
		h.Spots = slices.Insert(h.Spots, i, spot{Bin: bin})
	}
	h.Spots[i].Containers += n
}

func (r *Room) placeLoose() {
	for i := 0; i < len(r.holds) && r.loose > 0; i++ {
		if r.holds[i].Loose > 0 {
			r.place(r.holds[i])
		}
	}
}

// lift takes up to n containers off a spot, and returns how many.
func (r *Room) lift(h *hold, i int, n int64) int64 {
	n = min(n, h.Spots[i].Containers)
	b, slot := r.bin(h.Spots[i].Bin)
	b.add(slot, h.Size, n)
	r.gained(b.free[slot])
	if h.Spots[i].Containers -= n; h.Spots[i].Containers == 0 {
		h.Spots = slices.Delete(h.Spots, i, i+1)
	}
	return n
}

// evict turns the reservations on a tracked slot loose.
func (r *Room) evict(slot int) {
	for _, h := range r.holds {
		if i := h.search(slot); i < len(h.Spots) && h.Spots[i].Bin == slot {
			r.loosen(h, r.lift(h, i, h.Spots[i].Containers))
		}
	}
}

// Release gives back n reservations, starting with those guessed to be on the tracked slot near.
func (r *Room) Release(size resources.Vector, n int64, near int) { r.release(size, n, near, 0) }

// Lapse gives back up to n reservations that count against reported nodes, and returns how many.
// Those on tracked nodes stay, since no report will ever show their containers.
func (r *Room) Lapse(size resources.Vector, n int64) int64 {
	return r.release(size, n, Anywhere, openedBase)
}

func (r *Room) release(size resources.Vector, n int64, near, lowestBin int) (released int64) {
	at, found := r.findHold(size)
	if !found {
		return 0
	}
	h := r.holds[at]
	if i := h.search(near); i < len(h.Spots) && h.Spots[i].Bin == near {
		released = r.lift(h, i, n)
	}
	loose := min(n-released, h.Loose)
	r.loosen(h, -loose)
	released += loose
	for released < n && len(h.Spots) > 0 && h.Spots[len(h.Spots)-1].Bin >= lowestBin {
		released += r.lift(h, len(h.Spots)-1, n-released)
	}
	r.free = Add(r.free, size, released)
	if h.Loose == 0 && len(h.Spots) == 0 {
		r.holds = slices.Delete(r.holds, at, at+1)
	}
	if released > loose {
		r.placeLoose()
	}
	return released
}
