package rules

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/resources"
	"github.com/heddle-io/heddle/internal/router/shares"
)

// This file is who is preempted first.

// cost orders sets of victims: those of the entries that are furthest above their guarantee, then of the lowest
// priority, then those that lose least work.
type cost struct {
	above    uint64
	priority int64
	lost     uint64
	victims  int
}

var noCost = cost{above: math.MaxUint64, priority: math.MinInt64}

func (c cost) plus(d cost) cost {
	return cost{min(c.above, d.above), max(c.priority, d.priority), c.lost + min(d.lost, math.MaxUint64-c.lost), c.victims + d.victims}
}

func (c cost) compare(d cost) int {
	return cmp.Or(cmp.Compare(d.above, c.above), cmp.Compare(c.priority, d.priority), cmp.Compare(c.lost, d.lost), cmp.Compare(c.victims, d.victims))
}

// above returns how far an entry is above its guarantee, where its branch parts from the claimant's.
func (h *hunt) above(e *shares.Entry) (fraction uint64) {
	if h.reason != events.ReasonGuarantee || h.entry.Under(e) {
		return math.MaxUint64
	}
	for !h.entry.Under(e.Parent) {
		e = e.Parent
	}
	_, fraction = shares.Dominant(e.Borrowed(h.staying(e)), h.State.Capacity)
	return fraction
}

// costOf returns a victim's cost, but for how far its entry is above its guarantee.
func (h *hunt) costOf(v Victim) cost {
	c := cost{above: math.MaxUint64, priority: int64(v.App.Priority), victims: 1}
	if h.reason == events.ReasonDeadlock {
		c.priority = -int64(v.App.Seq)
	}
	var few [8]int64
	used := resources.Vector(few[:0])
	if v.Container != nil {
		used = v.Container.Size.Vector
	} else {
		used = usage(used, v.App)
	}
	_, fraction := shares.Dominant(used, h.State.Capacity)
	c.lost = min(fraction>>8+1, 1<<36) * uint64(min(1+(h.State.Now-began(v.App))/time.Second, 1<<27))
	return c
}

// priced is a victim and its cost.
type priced struct {
	Victim
	cost cost
}

func (a priced) compare(b priced) int {
	name := func(v Victim) string {
		if v.Container == nil {
			return ""
		}
		return v.Container.Name + "." + v.Container.Subcluster.Name
	}
	if order := cmp.Or(a.cost.compare(b.cost), cmp.Compare(b.App.Seq, a.App.Seq)); order != 0 {
		return order
	}
	return cmp.Compare(name(b.Victim), name(a.Victim))
}

// choose books victims from a list, cheapest first, for as long as each is useful and more are wanted. It takes
// turns among their entries by how far each is above its guarantee.
func (h *hunt) choose(list []Victim, useful func(Victim, resources.Vector) bool, chosen func(Victim, resources.Vector) (enough bool)) (total cost, enough bool) {
	var byEntry [][]priced
	for _, v := range list {
		at := slices.IndexFunc(byEntry, func(some []priced) bool { return some[0].App.Account.Entry == v.App.Account.Entry })
		if at < 0 {
			at, byEntry = len(byEntry), append(byEntry, nil)
		}
		byEntry[at] = append(byEntry[at], priced{v, h.costOf(v)})
	}
	*h.budget -= Budget(len(list))
	for _, some := range byEntry {
		slices.SortFunc(some, priced.compare)
	}
	for total = noCost; !enough && len(byEntry) > 0; {
		best := 0
		for i, some := range byEntry {
			some[0].cost.above = h.above(some[0].App.Account.Entry)
			if some[0].compare(byEntry[best][0]) < 0 {
				best = i
			}
		}
		next := byEntry[best][0]
		byEntry[best] = byEntry[best][1:]
		if len(byEntry[best]) == 0 {
			byEntry = slices.Delete(byEntry, best, best+1)
		}
		if charge := h.charge(next.Victim); !h.has(next.Victim) && useful(next.Victim, charge) && !h.spares(next.Victim, charge) {
			total, enough = total.plus(next.cost), chosen(next.Victim, charge)
		}
	}
	return total, enough
}
