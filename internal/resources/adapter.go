package resources

import (
	"iter"
	"maps"
	"slices"
)

// Adapter gives each distinct process spec of one application its own priority number. A cluster may
// round a container's size, so the size of a grant cannot say which spec it is for; its priority can. The
// zero value is ready to use.
type Adapter struct {
	specs      map[int32]*Process
	priorities map[string]int32 // by Process.Key
	dense      int32            // every number from 1 to dense is assigned
}

// Priority returns the number that p has, or else the lowest from 1 that is neither assigned nor taken by
// some other ask. It changes nothing, so a spec that is then refused uses no number. taken may be nil.
func (a *Adapter) Priority(p *Process, taken func(int32) bool) int32 {
	if priority, ok := a.priorities[p.Key()]; ok {
		return priority
	}
	priority := a.dense + 1
	for a.specs[priority] != nil || taken != nil && taken(priority) {
		priority++
	}
	return priority
}

// Assign records that p has the number that Priority gave.
func (a *Adapter) Assign(priority int32, p *Process) {
	if a.specs == nil {
		a.specs, a.priorities = map[int32]*Process{}, map[string]int32{}
	}
	a.specs[priority], a.priorities[p.Key()] = p, priority
	for a.specs[a.dense+1] != nil {
		a.dense++
	}
}

// Spec leads from the priority of a grant back to its spec.
func (a *Adapter) Spec(priority int32) (*Process, bool) {
	p, ok := a.specs[priority]
	return p, ok
}

// All visits the assignments in order of priority. Assigning them to a new Adapter rebuilds this one.
func (a *Adapter) All() iter.Seq2[int32, *Process] {
	return func(yield func(int32, *Process) bool) {
		for _, priority := range slices.Sorted(maps.Keys(a.specs)) {
			if !yield(priority, a.specs[priority]) {
				return
			}
		}
	}
}
