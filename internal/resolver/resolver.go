// Package resolver says which subcluster a node or a rack belongs to. It learns that from a machine list
// and from heartbeats, and reads the machine list's file. Whether a subcluster is alive is not its concern.
package resolver

import (
	"slices"
	"unique"
)

// Resolver maps nodes and racks to subclusters, in any letter case. Its answers depend only on the machine
// list and on the Learns still in force, in their order. It is not safe for concurrent change.
type Resolver struct {
	nodes map[string]node
	// shadowed holds, oldest first, the earlier Learns of a name that lives in several subclusters.
	shadowed map[string][]location
	racks    rackIndex
}

// place is where a node stands. Many nodes share one, so a node holds only a handle to it.
type place struct{ subcluster, rack string }

type location = unique.Handle[place]

var nowhere location

func locate(m Machine) location { return unique.Make(place{m.Subcluster, Fold(m.Rack)}) }

func placeOf(l location) place {
	if l == nowhere {
		return place{}
	}
	return l.Value()
}

type node struct{ listed, learnt location }

func (n node) subcluster() string {
	if n.learnt != nowhere {
		return n.learnt.Value().subcluster
	}
	return placeOf(n.listed).subcluster
}

// listedPlace is what the machine list still says about the node's rack: nothing, once a heartbeat has
// named a rack or another subcluster.
func (n node) listedPlace() place {
	listed, learnt := placeOf(n.listed), placeOf(n.learnt)
	if learnt.rack != "" || n.subcluster() != listed.subcluster {
		return place{}
	}
	return listed
}

// New returns a resolver that knows nothing.
func New() *Resolver {
	return &Resolver{nodes: map[string]node{}, shadowed: map[string][]location{}, racks: rackIndex{}}
}

// SetMachines replaces the machine list and keeps what heartbeats have taught. As in YARN, a repeated node
// takes its last subcluster, while a rack belongs to the subcluster of every line that names it.
func (r *Resolver) SetMachines(machines []Machine) {
	before := r.nodes
	r.nodes, r.racks = make(map[string]node, len(machines)), rackIndex{}
	for _, m := range machines {
		name := Fold(m.Node)
		r.racks.count(placeOf(r.nodes[name].listed), +1)
		r.nodes[name] = node{listed: locate(m)}
	}
	for name, n := range before {
		if n.learnt != nowhere {
			r.nodes[name] = node{listed: r.nodes[name].listed, learnt: n.learnt}
		}
	}
	for _, n := range r.nodes {
		r.racks.count(n.listedPlace(), +1)
		r.racks.count(placeOf(n.learnt), +1)
	}
	for _, earlier := range r.shadowed {
		for _, l := range earlier {
			r.racks.count(l.Value(), +1)
		}
	}
}

// Learn records a node's own word, which wins over the machine list and over earlier Learns. It reports
// whether the answer for a node or rack that was already known is now different or gone.
func (r *Resolver) Learn(m Machine) (changed bool) {
	return r.replace(Fold(m.Node), m.Subcluster, locate(m))
}

// Forget undoes the Learn of that node in that subcluster, so that an earlier one or the machine list
// answers again. It reports a change as Learn does.
func (r *Resolver) Forget(m Machine) (changed bool) {
	return r.replace(Fold(m.Node), m.Subcluster, nowhere)
}

// replace drops what was learnt of a node in one subcluster, and then makes added its latest location.
func (r *Resolver) replace(name, subcluster string, added location) (changed bool) {
	before := r.nodes[name]
	var learnt []location
	var dropped place
	for _, l := range append(r.shadowed[name], before.learnt) {
		if placeOf(l).subcluster == subcluster {
			dropped = placeOf(l)
		} else if l != nowhere {
			learnt = append(learnt, l)
		}
	}
	after := node{listed: before.listed, learnt: added}
	if last := len(learnt) - 1; added == nowhere && last >= 0 {
		after.learnt, learnt = learnt[last], learnt[:last]
	}
	if r.nodes[name] = after; after == (node{}) {
		delete(r.nodes, name)
	}
	if delete(r.shadowed, name); len(learnt) > 0 {
		r.shadowed[name] = learnt
	}

	racks := [...]string{dropped.rack, placeOf(added).rack, placeOf(before.listed).rack}
	var answers [len(racks)][]string
	for i, rack := range racks {
		answers[i] = r.Rack(rack)
	}
	r.racks.count(placeOf(added), +1)
	r.racks.count(after.listedPlace(), +1)
	r.racks.count(dropped, -1)
	r.racks.count(before.listedPlace(), -1)
	for i, rack := range racks {
		changed = changed || answers[i] != nil && !slices.Equal(answers[i], r.Rack(rack))
	}
	return changed || before != (node{}) && before.subcluster() != after.subcluster()
}

// Node returns the subcluster of a node. It does not allocate for an ASCII name.
func (r *Resolver) Node(name string) (subcluster string, ok bool) {
	n, ok := lookUp(r.nodes, name)
	return n.subcluster(), ok
}

// Rack returns the sorted subclusters that have nodes in a rack, or nil. The caller must not change them.
// It does not allocate for an ASCII name.
func (r *Resolver) Rack(name string) []string {
	found, _ := lookUp(r.racks, name)
	return found.subclusters
}
