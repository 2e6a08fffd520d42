package web

import (
	"sync"
	"time"
)

// The charts have a point for every two seconds of the last ten minutes.
const (
	slotSeconds = 2
	slotCount   = 300
)

// Activity counts committed work.
type Activity struct {
	Inputs      uint64  `json:"inputs,omitzero"`
	Placed      uint64  `json:"placed,omitzero"`
	Held        uint64  `json:"held,omitzero"`
	Rejected    uint64  `json:"rejected,omitzero"`
	Refused     uint64  `json:"refused,omitzero"`
	Waits       uint64  `json:"waits,omitzero"`  // placements whose wait is known
	WaitSeconds float64 `json:"wait_s,omitzero"` // their sum, from submission to placement
}

// History remembers the activity of the last few minutes in a fixed amount of memory. The zero value is
// ready, and it is safe for concurrent use.
type History struct {
	mu    sync.Mutex
	slots [slotCount]slot
}

type slot struct {
	number int64 // of slotSeconds since 1970
	Activity
}

// Add counts the work of one commit. Times may come in any order.
func (h *History) Add(at time.Time, a Activity) {
	number := max(at.Unix(), 0) / slotSeconds
	h.mu.Lock()
	defer h.mu.Unlock()
	s := &h.slots[number%slotCount]
	if s.number != number {
		*s = slot{number: number}
	}
	s.Inputs += a.Inputs
	s.Placed += a.Placed
	s.Held += a.Held
	s.Rejected += a.Rejected
	s.Refused += a.Refused
	s.Waits += a.Waits
	s.WaitSeconds += a.WaitSeconds
}

// before returns the slots that are complete at a time, oldest first, from the first that had a commit.
func (h *History) before(now time.Time) []Activity {
	current := now.Unix() / slotSeconds
	h.mu.Lock()
	defer h.mu.Unlock()
	var series []Activity
	for number := max(current-slotCount+1, 0); number < current; number++ {
		if s := h.slots[number%slotCount]; s.number == number {
			series = append(series, s.Activity)
		} else if series != nil {
			series = append(series, Activity{})
		}
	}
	return series
}
