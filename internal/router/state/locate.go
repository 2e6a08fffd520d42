package state

import (
	"encoding/binary"

	"github.com/zeebo/xxh3"

	"github.com/heddle-io/heddle/internal/events"
)

// HashName hashes a name for draws. Decisions depend on it.
func HashName(name string) uint64 { return xxh3.HashString(name) }

// Preference is the subclusters that an application's nodes and racks lead to.
type Preference struct {
	Nodes, Racks Set
	// Fault says why the names give no preference, or only part of one.
	Fault  events.Reason
	Given  bool
	Short  bool // the short form
	Strict bool
	// Unheard is true when a name leads to a subcluster that has never sent a heartbeat.
	Unheard bool
	// Unresolved is true when a name leads nowhere yet.
	Unresolved bool
}

// Own returns the subclusters that the preference allows.
func (p *Preference) Own() Set { return p.Nodes.Union(p.Racks) }

// key is equal for two preferences exactly when they are.
func (p *Preference) key() string {
	key, _ := binary.Append(nil, binary.LittleEndian, []bool{p.Short, p.Strict, p.Unheard, p.Unresolved})
	key, _ = binary.Append(key, binary.LittleEndian, p.Nodes[:])
	key, _ = binary.Append(key, binary.LittleEndian, p.Racks[:])
	return string(append(key, p.Fault...))
}

// Locate looks up an application's nodes and racks.
func (s *State) Locate(app *App, p *Preference) {
	*p = Preference{}
	wishes := app.Wishes
	if wishes == nil || len(wishes.Places) == 0 {
		return
	}
	p.Given, p.Short = true, wishes.Short
	if wishes.Short {
		s.locateShort(wishes, p)
	} else {
		s.locateRequests(wishes.Places, p)
	}
}

func (s *State) addTo(set *Set, subcluster string, p *Preference) {
	if sub := s.byName[subcluster]; sub != nil {
		set.Add(sub.Index)
	} else {
		p.Unheard = true
	}
}

func (s *State) locateShort(wishes *Wishes, p *Preference) {
	p.Strict = wishes.Places[0].Strict
	known := false
	for _, node := range wishes.Places[:wishes.Nodes] {
		subcluster, ok := s.Resolver.Node(node.Name)
		if known, p.Unresolved = known || ok, p.Unresolved || !ok; ok {
			s.addTo(&p.Nodes, subcluster, p)
		}
	}
	for _, rack := range wishes.Places[wishes.Nodes:] {
		subclusters := s.Resolver.Rack(rack.Name)
		known, p.Unresolved = known || len(subclusters) > 0, p.Unresolved || len(subclusters) == 0
		for _, subcluster := range subclusters {
			s.addTo(&p.Racks, subcluster, p)
		}
	}
	if !known {
		if p.Fault = events.ReasonUnknownNode; wishes.Nodes == 0 && !p.Strict {
			p.Fault = events.ReasonMissingRack
		}
	}
}

// locateRequests reads YARN's three requests: a known node, a known rack and Any, in any order.
func (s *State) locateRequests(requests []Place, p *Preference) {
	if len(requests) != 3 {
		p.Fault = events.ReasonBadRequestCount
		return
	}
	var home string
	var hasRack, hasAny bool
	for _, request := range requests {
		p.Strict = p.Strict || request.Strict
		if request.Name == events.Any {
			hasAny = true
		} else if LooksLikeRack(request.Name) && !hasRack && len(s.Resolver.Rack(request.Name)) > 0 {
			hasRack = true
		} else if subcluster, ok := s.Resolver.Node(request.Name); ok {
			home = subcluster
		} else if len(s.Resolver.Rack(request.Name)) > 0 {
			hasRack = true
		} else {
			p.Unresolved = true
		}
	}
	switch {
	case home == "":
		p.Fault = events.ReasonUnknownNode
	case !hasRack && !p.Strict:
		p.Fault = events.ReasonMissingRack
	case !hasAny && !p.Strict:
		p.Fault = events.ReasonMissingAny
	default:
		s.addTo(&p.Nodes, home, p)
	}
}
