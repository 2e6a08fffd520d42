package rules

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/tidwall/btree"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/resources"
	"github.com/heddle-io/heddle/internal/router/facts"
	"github.com/heddle-io/heddle/internal/router/room"
	"github.com/heddle-io/heddle/internal/router/shares"
	"github.com/heddle-io/heddle/internal/router/state"
)

// hunt looks for the cheapest victims that make room for one claimant.
type hunt struct {
	Work
	right
	budget *Budget

	seeds      map[*state.Pool][]*state.Node // where the cheapest work runs
	candidates []Victim

	// The attempt on one area of a pool:
	pool    *state.Pool
	size    resources.Vector
	inArea  map[*state.Node]bool             // nil for the whole pool
	free    map[*state.Node]resources.Vector // of the nodes looked at, once the victims have gone
	fits    int64
	victims []Victim
	taken   map[Victim]bool
	gone    map[*shares.Entry]resources.Vector // what the victims use
	ofApp   map[*state.App]resources.Vector
}

// gather finds the cheapest work of each account, to a depth in containers. It reports whether that was all.
func (h *hunt) gather(depth int) (all bool) {
	h.seeds, h.candidates, all = map[*state.Pool][]*state.Node{}, nil, true
	var accounts []*state.Account
	for _, account := range h.State.Accounts {
		if account.Held < account.Apps && h.reaches(account) {
			accounts = append(accounts, account)
		}
	}
	*h.budget -= Budget(len(h.State.Accounts)/8 + 64)
	seeded, listed := map[*state.Node]bool{}, map[Victim]bool{}
	for _, account := range accounts {
		left := max(depth/len(accounts), depth/64)
		for app := range account.Running {
			if h.reason == events.ReasonPriority && app.Priority >= h.Demand.App.Priority {
				break
			}
			if left <= 0 {
				all = false
				break
			}
			*h.budget--
			if !h.mayStop(app) {
				continue
			}
			if whole, ok := h.victimOf(&state.Spot{Part: &state.Part{Demand: &app.First}}); ok {
				h.candidates, listed[whole] = append(h.candidates, whole), true
			}
			left--
			for spot := range app.Spots {
				victim, ok := h.victimOf(spot)
				if ok && !listed[victim] {
					h.candidates, listed[victim] = append(h.candidates, victim), true
				}
				if node := spot.Node; ok && !seeded[node] && node.Pool != nil {
					seeded[node], h.seeds[node.Pool] = true, append(h.seeds[node.Pool], node)
				}
				*h.budget--
			}
		}
	}
	return all
}

// cheapest returns the best preemption on any of some subclusters, or nil.
func (h *hunt) cheapest(among state.Set) (best *Preemption) {
	want := h.want
	defer func() { h.want = want }()
	for i := range among.All() {
		pool := h.State.Subclusters[i].Pool(h.Label)
		if pool == nil {
			continue
		}
		if h.reason == events.ReasonGuarantee { // it covers fewer containers where they are rounded up
			h.want = min(want, guaranteed(h.entry, h.SizeOn(pool.Subcluster).Vector))
		}
		areas := h.areas(pool)
		for a := 0; a < max(len(areas), 1) && h.want >= h.Count; a++ {
			h.pool, h.size, h.inArea = pool, h.SizeOn(pool.Subcluster).Vector, nil
			if areas != nil {
				h.inArea = map[*state.Node]bool{}
			}
			if len(areas) > 0 {
				for _, node := range areas[a].nodes {
					h.inArea[node] = true
				}
			}
			p := h.try()
			if p != nil && (best == nil || cmp.Or(cmp.Compare(best.Claim.Containers, p.Claim.Containers), p.cost.compare(best.cost)) < 0) {
				best = p
			}
		}
	}
	return best
}

// reset begins an attempt with no victim: with the room that is free, and that preempted work is leaving.
func (h *hunt) reset() {
	h.free, h.taken, h.victims = map[*state.Node]resources.Vector{}, map[Victim]bool{}, nil
	h.gone, h.ofApp, h.fits = map[*shares.Entry]resources.Vector{}, map[*state.App]resources.Vector{}, 0
	if h.inArea == nil {
		h.fits = h.pool.Room.Summary.Holds(h.size, h.want)
		fits := h.pool.Room.Pack(nil, h.size, h.want, room.Reach{})
		if h.pool.Reservation != nil { // those may all be nodes that are promised
			fits = h.pool.Room.PackOpen(fits, h.size, h.want)
		}
		for _, fit := range fits {
			h.look(h.pool.Subcluster.Node(fit.Node.Name))
		}
	}
	for node := range h.inArea {
		h.look(node)
	}
	for _, node := range h.seeds[h.pool] {
		h.look(node)
	}
	h.State.Stopping.Scan(func(_ uint64, app *state.App) bool {
		if app.LivesOn(h.pool.Subcluster) {
			for spot := range app.Spots {
				h.look(spot.Node)
			}
		}
		return true
	})
}

// look returns what a node has free in this attempt, and false if the claimant may not use it.
func (h *hunt) look(node *state.Node) (resources.Vector, bool) {
	if free, ok := h.free[node]; ok {
		return free, true
	}
	if node.Pool != h.pool || node.State != events.NodeRunning || h.inArea != nil && !h.inArea[node] || !h.size.Fits(node.Idle.Vector) || h.promised(node) {
		return nil, false
	}
	// Of a node that gives `available`, only what comes free is known.
	var free resources.Vector
	if !node.Summed() {
		free = slices.Clone(node.Room.Free())
	}
	for _, spot := range node.Spots {
		if spot.Leaving() {
			free = room.Add(free, spot.Size.Vector, int64(spot.Count))
		} else if spot.Part == nil && node.Summed() {
			free = room.Add(free, spot.Size.Vector, -int64(spot.Count))
		}
	}
	h.free[node], h.fits = free, h.fits+howMany(h.size, free)
	return free, true
}

// promised reports whether a node is kept for work that the claimant has no right to go before.
func (h *hunt) promised(node *state.Node) bool {
	r := h.pool.Reservation
	return h.respects(r) && (node.Kept() || r.Short&h.Size.Uses != 0)
}

// respects reports whether the claimant must leave alone what a reservation, which may be nil, keeps.
func (h *hunt) respects(r *state.Reservation) bool {
	if r == nil || h.reason != events.ReasonPriority || h.passes(r) {
		return false
	}
	return r.For.App.Account.Entry != h.entry || r.For.App.Priority >= h.Demand.App.Priority
}

// spokenFor returns how much of an entry's quota the claimant cannot have once the victims have gone.
func (h *hunt) spokenFor(e *shares.Entry) resources.Vector {
	if r := h.State.Quotas[e]; h.respects(r) {
		return room.Add(h.staying(e), r.For.Size.Vector, r.For.Together())
	}
	return h.staying(e)
}

// charge returns what a victim still counts for.
func (h *hunt) charge(v Victim) resources.Vector {
	if v.Container != nil {
		return v.Container.Size.Vector
	}
	used := room.Add(usage(nil, v.App), h.ofApp[v.App], -1)
	for d := range v.App.DemandsFrom(1) {
		for _, part := range d.Parts {
			used = room.Add(used, part.Size.Vector, -int64(part.Leaving))
		}
	}
	return used
}

// book counts a victim's charge as gone n times.
func (h *hunt) book(v Victim, charge resources.Vector, n int64) {
	h.ofApp[v.App], h.taken[v] = room.Add(h.ofApp[v.App], charge, n), n > 0
	for e := v.App.Account.Entry; e != nil; e = e.Parent {
		h.gone[e] = room.Add(h.gone[e], charge, n)
	}
}

func (h *hunt) has(v Victim) bool { return h.taken[v] || h.taken[Victim{App: v.App}] }

// vacate frees a victim's room n times, but for containers that are victims by themselves.
func (h *hunt) vacate(v Victim, n int64) {
	for spot := range v.spots {
		if spot.Leaving() || v.Container == nil && spot.Container != nil && h.taken[Victim{v.App, spot.Container}] {
			continue
		}
		if free, ok := h.look(spot.Node); ok {
			h.fits -= howMany(h.size, free)
			free = room.Add(free, spot.Size.Vector, n*int64(spot.Count))
			h.free[spot.Node], h.fits = free, h.fits+howMany(h.size, free)
		}
	}
}

func (h *hunt) take(v Victim) {
	h.book(v, h.charge(v), 1)
	h.vacate(v, 1)
	h.victims = append(h.victims, v)
}

// staying returns what an entry will use once all preempted work has gone.
func (h *hunt) staying(e *shares.Entry) resources.Vector {
	return room.Add(room.Add(slices.Clone(e.Used), e.Leaving, -1), h.gone[e], -1)
}

// option is the victims that make room for one more container on a node.
type option struct {
	node    *state.Node
	victims []Victim
	cost    cost
}

func (a option) before(b option) bool {
	return cmp.Or(a.cost.compare(b.cost), cmp.Compare(a.node.Node, b.node.Node)) < 0
}

func (h *hunt) optionOn(node *state.Node) (o option, ok bool) {
	free, ok := h.look(node)
	if !ok {
		return o, false
	}
	goal := room.Add(nil, h.size, howMany(h.size, free)+1)
	free, o.node = slices.Clone(free), node
	var list []Victim
	here := map[Victim]resources.Vector{}
	add := func(v Victim, spot *state.Spot) { here[v] = room.Add(here[v], spot.Size.Vector, int64(spot.Count)) }
	for _, spot := range node.Spots {
		v, ok := h.victimOf(spot)
		if !ok || h.has(v) {
			continue
		}
		if _, listed := here[v]; !listed {
			list = append(list, v)
		}
		add(v, spot)
	}
	var charges []resources.Vector
	o.cost, ok = h.choose(list, func(v Victim, _ resources.Vector) bool {
		for i, amount := range here[v] {
			if amount > 0 && free.At(i) < goal.At(i) && goal.At(i) > 0 {
				return true
			}
		}
		return false
	}, func(v Victim, charge resources.Vector) bool {
		free = room.Add(free, here[v], 1)
		for _, other := range list { // its ask's containers go with an application
			if v.Container == nil && other.App == v.App && other != v && !h.has(other) {
				free = room.Add(free, here[other], 1)
			}
		}
		h.book(v, charge, 1)
		o.victims, charges = append(o.victims, v), append(charges, charge)
		return goal.Fits(free)
	})
	for i, v := range o.victims {
		h.book(v, charges[i], -1)
	}
	return o, ok
}

// quotaAllows counts the claimant's containers that its quotas have room for once the victims have gone, and
// returns the nearest entry that has room for fewer than n.
func (h *hunt) quotaAllows(n int64) (allows int64, lacking *shares.Entry) {
	allows = n
	for e := h.Demand.App.Account.Entry; e != nil && e.Limited; e = e.Parent {
		if own := shares.Within(e.Quota, h.spokenFor(e), h.size); own < n {
			allows, lacking = min(allows, own), cmp.Or(lacking, e)
		}
	}
	return allows, lacking
}

// try finds victims in the current area: for room, node by node, and then for quota.
func (h *hunt) try() *Preemption {
	h.reset()
	options := btree.NewBTreeGOptions(option.before, btree.Options{NoLocks: true})
	offer := func(node *state.Node) {
		if o, ok := h.optionOn(node); ok {
			options.Set(o)
		}
	}
	for _, node := range h.seeds[h.pool] {
		if h.fits < h.want {
			offer(node)
		}
	}
	for h.fits < h.want && options.Len() > 0 {
		stale, _ := options.PopMin()
		o, ok := h.optionOn(stale.node)
		if next, more := options.Min(); ok && more && stale.cost != o.cost && next.before(o) {
			options.Set(o)
		} else if ok {
			for _, v := range o.victims {
				h.take(v)
			}
			offer(o.node)
		}
	}
	n := min(h.fits, h.want)
	if _, lacking := h.quotaAllows(n); lacking != nil && n >= h.Count {
		h.choose(h.candidates, func(v Victim, charge resources.Vector) bool { return h.frees(v, charge, n) }, func(v Victim, _ resources.Vector) bool {
			h.take(v)
			_, lacking := h.quotaAllows(n)
			return lacking == nil
		})
	}
	n, _ = h.quotaAllows(n)
	if n < h.Count {
		return nil
	}
	return h.conclude(n)
}

// frees reports whether a victim uses some of a quota that has too little for n containers.
func (h *hunt) frees(v Victim, charge resources.Vector, n int64) bool {
	for e := h.Demand.App.Account.Entry; e != nil && e.Limited; e = e.Parent {
		taken := h.spokenFor(e)
		for i, most := range e.Quota {
			if v.App.Account.Entry.Under(e) && charge.At(i) > 0 && h.size.At(i) > 0 && most != shares.Unlimited && (most-taken.At(i))/h.size[i] < n {
				return true
			}
		}
	}
	return false
}

// viewLag is how long after a container has ended its node's `others` may still include it.
const viewLag = 10 * time.Second

// conclude spares every victim that n containers can do without, the dearest first, and makes the claim.
func (h *hunt) conclude(n int64) *Preemption {
	var victims []priced
	for _, v := range h.victims {
		if v.Container == nil || !h.taken[Victim{App: v.App}] {
			victims = append(victims, priced{v, h.costOf(v)})
		}
	}
	h.reset()
	charges := map[Victim]resources.Vector{}
	for i, v := range victims {
		victims[i].cost.above, charges[v.Victim] = h.above(v.App.Account.Entry), h.charge(v.Victim)
		h.take(v.Victim)
	}
	slices.SortFunc(victims, func(a, b priced) int { return b.compare(a) })
	p := &Preemption{cost: noCost, Claim: &facts.Claimed{
		Demand: h.Demand.Name(), Subcluster: h.pool.Subcluster.Name, Label: h.Label, Containers: int32(n), Reason: h.reason,
		Until: state.Later(h.State.Now, viewLag),
	}}
	bytes := 0
	for _, v := range victims {
		h.book(v.Victim, charges[v.Victim], -1)
		h.vacate(v.Victim, -1)
		if _, lacking := h.quotaAllows(n); h.fits < n || lacking != nil {
			h.take(v.Victim)
			named := v.name()
			p.Claim.Until = max(p.Claim.Until, state.Later(h.State.Now, v.App.Policy().StopGrace+viewLag))
			p.Claim.Victims, p.cost = append(p.Claim.Victims, named), p.cost.plus(v.cost)
			bytes += 16 + len(named.Tenant) + len(named.App) + len(named.Subcluster) + len(named.Container)
		}
	}
	slices.Reverse(p.Claim.Victims)
	if len(p.Claim.Victims) == 0 && h.reason != events.ReasonGuarantee && h.State.Stopping.Len() == 0 && h.pool.Reservation == nil {
		return nil // only a quota that is kept for other work stands in its way
	}

	nodes := slices.SortedFunc(maps.Keys(h.free), func(a, b *state.Node) int {
		return cmp.Or(room.CompareSizes(h.free[a], h.free[b]), cmp.Compare(a.Node, b.Node))
	})
	for _, node := range nodes {
		count := min(howMany(h.size, h.free[node]), n)
		if count > 0 {
			p.Claim.Nodes, n = append(p.Claim.Nodes, facts.Spot{Node: node.Node, Containers: int32(count)}), n-count
		}
		if node.Summed() {
			p.Claim.Summed += int32(count)
		}
	}
	p.Claim.Summed += int32(n)
	if bytes+listedBytes(p.Claim.Nodes) > 4*maxListedBytes { // a commit record has no room for it
		return nil
	}
	return p
}
