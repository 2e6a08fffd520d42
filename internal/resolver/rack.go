package resolver

import "slices"

// rackIndex maps folded rack names to the subclusters that have nodes in them.
type rackIndex map[string]rack

type rack struct {
	subclusters []string // sorted; replaced rather than changed, because callers hold it
	nodes       []int    // how many nodes each of them has here
}

// count adds nodes to a place, or takes away ones that were added.
func (index rackIndex) count(p place, delta int) {
	if p.rack == "" {
		return
	}
	r := index[p.rack]
	i, found := slices.BinarySearch(r.subclusters, p.subcluster)
	switch {
	case !found:
		index[p.rack] = rack{slices.Insert(slices.Clone(r.subclusters), i, p.subcluster), slices.Insert(r.nodes, i, delta)}
	case r.nodes[i]+delta > 0:
		r.nodes[i] += delta
	case len(r.nodes) == 1:
		delete(index, p.rack)
	default:
		index[p.rack] = rack{slices.Delete(slices.Clone(r.subclusters), i, i+1), slices.Delete(r.nodes, i, i+1)}
	}
}
