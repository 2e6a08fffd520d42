package fold

import (
	"maps"
	"slices"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/resources"
)

// scratch holds the buffers that spare a heartbeat any allocation. Each result is good until the next
// call of the same method.
type scratch struct {
	capacity, free, total resources.Vector
	known                 resources.Resource
}

func (s *scratch) measureCapacity(catalog *resources.Catalog, capacity resources.Resource) (resources.Vector, *Refusal) {
	vector, err := catalog.Vector(s.capacity, capacity, resources.RoundDown)
	if err != nil {
		return nil, refuse(events.ReasonInvalidField, "capacity", "capacity: %v", err)
	}
	s.capacity = vector
	return vector, nil
}

// measureFree returns what is available, at most the capacity, without trailing zeros: so equal room
// has one spelling however many types the catalog has gained.
func (s *scratch) measureFree(
	catalog *resources.Catalog, available resources.Resource, capacity resources.Vector,
) (resources.Vector, *Refusal) {
	// No node has any capacity of a type that the catalog lacks.
	s.known = s.known[:0]
	for _, amount := range available {
		if _, ok := catalog.Index(amount.Name); ok {
			s.known = append(s.known, amount)
		}
	}
	free, err := catalog.Vector(s.free, s.known, resources.RoundDown)
	if err != nil {
		return nil, refuse(events.ReasonInvalidField, "available", "available: %v", err)
	}
	s.free = free
	length := 0
	for i := range free {
		if free[i] = min(free[i], capacity.At(i)); free[i] > 0 {
			length = i + 1
		}
	}
	return free[:length], nil
}

// withTypesOf returns a catalog that has every type of a capacity: the same one, or a longer copy.
func withTypesOf(catalog *resources.Catalog, capacity resources.Resource) (*resources.Catalog, *Refusal) {
	for _, amount := range capacity {
		if _, ok := catalog.Index(amount.Name); ok {
			continue
		}
		catalog = catalog.Clone()
		if _, err := catalog.Declare(amount.Name, ""); err != nil {
			return nil, refuse(events.ReasonLimit, "capacity", "capacity: %v", err)
		}
	}
	return catalog, nil
}

// adopt takes over a catalog if it only adds to the fold's own, and tells whether it did.
func (f *Fold) adopt(catalog *resources.Catalog) bool {
	for i := range f.catalog.Len() {
		if i >= catalog.Len() || catalog.Name(i) != f.catalog.Name(i) || catalog.Unit(i) != f.catalog.Unit(i) {
			return false
		}
	}
	f.catalog = catalog
	return true
}

// remeasure counts every member again in another catalog's units.
func (f *Fold) remeasure(catalog *resources.Catalog) {
	f.catalog = catalog
	for _, s := range f.ordered {
		var nodes []*node
		var members []events.Member
		for _, name := range slices.Sorted(maps.Keys(s.nodes)) {
			if n := s.nodes[name]; n.State != events.NodeGone {
				nodes, members = append(nodes, n), append(members, n.Member)
				f.withdraw(n)
			}
		}
		for i, n := range nodes {
			f.readmit(n, members[i])
		}
		// A bare number that was logged under the old unit now reads as another amount.
		s.diverged = true
		f.standingChanged(s)
	}
}

// readmit enrols a node that the log already shows as this member. One that the current units put
// beyond a limit is dismissed, and its heartbeats are refused with the cause.
func (f *Fold) readmit(n *node, member events.Member) {
	catalog, refusal := withTypesOf(f.catalog, member.Capacity)
	var capacity resources.Vector
	if refusal == nil {
		capacity, refusal = f.scratch.measureCapacity(catalog, member.Capacity)
	}
	if refusal != nil || f.checkLimits(catalog, n.subcluster, n, member.Label, capacity) != nil {
		n.moveTo(&f.heard, f.now)
		f.dismiss(n)
		return
	}
	f.catalog = catalog
	f.enrol(n, member, capacity)
	if member.State == events.NodeLost && n.list != &f.lost {
		n.moveTo(&f.lost, f.now)
	}
	if free, refusal := f.scratch.measureFree(catalog, n.available, capacity); refusal == nil {
		f.setFree(n, n.available, free)
	} else {
		n.available = n.available[:0]
	}
}
