package state

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/heddle-io/heddle/internal/config"
	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/resources"
)

// maxVersions bounds the config's history. The oldest entries are forgotten.
const maxVersions = 2_000

// ConfigVersion returns the version in force, which is 0 for the built-in config.
func (s *State) ConfigVersion() int32 {
	if len(s.Versions) == 0 {
		return 0
	}
	return s.Versions[len(s.Versions)-1].Version
}

// CheckPart says why a piece of a config cannot be taken.
func (s *State) CheckPart(part *events.ConfigPart) error {
	if part.Index == 0 {
		return nil
	}
	if part.Index != len(s.parts) {
		return fmt.Errorf("part %d does not follow part %d; send a config's parts in one atomic batch", part.Index, part.Index-1)
	}
	size := len(part.Text)
	for _, text := range s.parts {
		size += len(text)
	}
	if size > events.MaxConfigBytes {
		return fmt.Errorf("the config is larger than the limit of %d bytes", events.MaxConfigBytes)
	}
	return nil
}

func (s *State) recordPart(part *events.ConfigPart) {
	s.parts = append(s.parts[:min(part.Index, len(s.parts))], part.Text)
}

// ReadConfig decodes the config that an input carries.
func (s *State) ReadConfig(applied *events.ConfigApplied) (*config.Config, error) {
	document := []byte(applied.Config)
	if applied.Parts > 0 {
		if applied.Parts != len(s.parts) {
			return nil, fmt.Errorf("the config has %d parts, but %d came directly before it", applied.Parts, len(s.parts))
		}
		document = []byte(strings.Join(s.parts, ""))
	}
	return config.Decode(document)
}

// CheckTypes says why a config's resource types cannot replace those in force.
func (s *State) CheckTypes(c *config.Config) error {
	catalog := s.Catalog.Clone()
	for _, name := range slices.Sorted(maps.Keys(c.Units)) {
		if _, err := catalog.Declare(name, c.Units[name]); err != nil {
			return fmt.Errorf("resources.%s: %w", name, err)
		}
	}
	changed := s.changedUnits(c)
	if changed == 0 {
		return nil
	}
	for _, app := range s.Apps.Values() {
		for d := range app.Demands() {
			if d.Size == nil || d.Size.Uses&changed == 0 {
				continue
			}
			for i := range d.Size.Vector {
				if d.Size.Uses&changed&(1<<i) != 0 {
					return fmt.Errorf("resources.%s.unit: cannot change while application %s/%s uses the type",
						s.Catalog.Name(i), app.Tenant.Name, app.Name)
				}
			}
		}
	}
	return nil
}

// changedUnits has a bit for each known type to which a config gives another unit.
func (s *State) changedUnits(c *config.Config) (changed uint64) {
	for name, unit := range c.Units {
		if i, known := s.Catalog.Index(name); known && s.Catalog.Unit(i) != unit {
			changed |= 1 << i
		}
	}
	return changed
}

func (s *State) recordConfig(in *events.Input, applied *events.ConfigApplied, c *config.Config) {
	version := events.ConfigVersion{
		Version: s.ConfigVersion() + 1, Hash: c.Hash(), Operator: in.Sender, Time: in.Time.UTC(), Seq: in.Seq, Parts: applied.Parts,
	}
	s.Versions = append(slices.Clone(s.Versions[max(0, len(s.Versions)+1-maxVersions):]), version)
	if s.changedUnits(c) == 0 {
		s.useConfig(c)
	} else {
		s.withoutNodes(func() { s.useConfig(c) })
	}
	s.checkDiscovery()
}

// withoutNodes takes all nodes out of their pools during a change of units, so that what they wrote
// is converted anew.
func (s *State) withoutNodes(change func()) {
	for _, sub := range s.Subclusters {
		for _, node := range sub.nodesInOrder() {
			s.leavePool(sub, node)
		}
	}
	change()
	for _, sub := range s.Subclusters {
		for _, node := range sub.nodesInOrder() {
			sub.nodes[node.Node] = s.enterPool(sub, *node)
		}
		s.reportFree(sub, sub.Free)
	}
}

func (sub *Subcluster) nodesInOrder() []*Node {
	return slices.SortedFunc(maps.Values(sub.nodes), func(a, b *Node) int { return cmp.Compare(a.Ticket, b.Ticket) })
}

func (s *State) useConfig(c *config.Config) {
	machinesChanged := s.Config == nil || !slices.Equal(s.Config.Machines, c.Machines)
	s.Config = c
	for _, name := range slices.Sorted(maps.Keys(c.Units)) {
		_, _ = s.Catalog.Declare(name, c.Units[name]) // CheckTypes has tried this
	}
	s.hashes = false
	for _, policy := range c.Policies {
		s.hashes = s.hashes || policy.Route == config.RouteHash
	}
	s.openAccounts()
	s.typesChanged()
	if machinesChanged {
		s.Resolver.SetMachines(c.Machines)
		s.relocate(true)
	}
	s.review()
}

// ContainerResource returns what an ask's process or resource comes to.
func (s *State) ContainerResource(ask *PendingAsk) (resources.Resource, error) {
	if ask.Process != nil {
		return ask.Process.Resource(s.Config.ExternalResources)
	}
	return ask.Resource, nil
}
