package state

import "github.com/heddle-io/heddle/internal/router/room"

// Keep is room in a pool, or in a quota, that is kept for work which has waited too long.
type Keep struct {
	For *Waiter
	// Short has a bit for each resource that the work has lacked there.
	Short uint64
}

// bars reports whether work must wait because it is smaller, and uses what the kept work is short of.
func (k *Keep) bars(size *Size, count int64) bool {
	if k == nil || size.Uses&k.Short == 0 {
		return false
	}
	kept := k.For.Demand
	return count < kept.Together() || !room.Covers(size.Vector, kept.Size.Vector)
}

// KeepsQuota reports whether its queue's quota is being kept for the waiter.
func (w *Waiter) KeepsQuota() bool {
	keep := w.Demand.App.Queue.Account.Keep
	return keep != nil && keep.For == w
}

// keepRoom sets or, with no resource short, ends the keeping of a subcluster's room for a waiter.
func (s *State) keepRoom(w *Waiter, sub *Subcluster, short uint64) {
	if pool := w.Kept; pool != nil {
		pool.Keep, w.Kept = nil, nil
		s.gain(pool)
	}
	if short != 0 {
		w.Kept = sub.editPool(w.Demand.App.Label())
		w.Kept.Keep = &Keep{For: w, Short: short}
	}
}

// keepQuota does the same for the quota of the waiter's queue.
func (s *State) keepQuota(w *Waiter, short uint64) {
	account := w.Demand.App.Queue.Account
	if w.KeepsQuota() {
		account.Keep = nil
		s.gainQuota(account)
	}
	if short != 0 {
		account.Keep = &Keep{For: w, Short: short}
	}
}

func (s *State) keepNothing(w *Waiter) {
	s.keepRoom(w, nil, 0)
	s.keepQuota(w, 0)
}
