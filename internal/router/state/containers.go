package state

import (
	"maps"
	"math"
	"slices"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/resolver"
	"github.com/heddle-io/heddle/internal/resources"
	"github.com/heddle-io/heddle/internal/router/room"
)

// Container is a container that a subcluster has reported in the live attempt. Its record outlasts
// it, which makes repeated reports harmless.
type Container struct {
	Name       string
	Node       string
	Subcluster *Subcluster
	Demand     *Demand // nil unless it was matched
	State      ContainerState

	grantSeq uint64
	reserved bool       // it still counts as a reservation, since no node's figures are known to include it
	namesake *Container // of the same name on another subcluster
}

// ContainerState is where a container stands. Snapshots store the numbers.
type ContainerState uint8

// The states of a container. An end can be reported before its grant.
const (
	Running ContainerState = iota
	Ended
	EndedBeforeGrant
	LostBeforeGrant
)

// nodeLoad is the containers that run on one node, known or not.
type nodeLoad struct {
	used    resources.Vector
	running int
	unseen  []*Container // in the order of their grants; may still list some that are no longer reserved
}

const fewContainers = 8

// Named returns the application's containers of one name, on any subcluster.
func (a *App) Named(name string) (found []*Container) {
	for c := a.firstNamed(name); c != nil; c = c.namesake {
		found = append(found, c)
	}
	return found
}

// Container returns a container on a subcluster, or nil.
func (a *App) Container(sub *Subcluster, name string) *Container {
	c := a.firstNamed(name)
	for c != nil && c.Subcluster != sub {
		c = c.namesake
	}
	return c
}

// Records counts the containers that the live attempt has had.
func (a *App) Records() int {
	if a.Life == nil {
		return 0
	}
	return len(a.Life.containers)
}

func (a *App) firstNamed(name string) *Container {
	if a.Life == nil {
		return nil
	}
	if a.Life.byName != nil {
		return a.Life.byName[name]
	}
	for _, c := range slices.Backward(a.Life.containers) {
		if c.Name == name {
			return c
		}
	}
	return nil
}

func (s *State) addContainer(app *App, c *Container) *Container {
	life := app.life()
	c.namesake = app.firstNamed(c.Name)
	life.containers = append(life.containers, c)
	s.track(app, 1)
	if life.byName != nil {
		life.byName[c.Name] = c
	} else if len(life.containers) > fewContainers {
		life.byName = map[string]*Container{}
		for _, c := range life.containers {
			life.byName[c.Name] = c
		}
	}
	return c
}

func (s *State) recordMatch(d *Demand, part *Part, granted []events.Container) {
	sub := part.Subcluster
	sub.Refusals.Count = 0
	for _, grant := range granted {
		c := d.App.Container(sub, grant.Container)
		if c == nil {
			c = s.addContainer(d.App, &Container{Name: grant.Container, Subcluster: sub})
		}
		reported := c.State
		c.Node, c.Demand, c.State, c.grantSeq = grant.Node, d, Running, s.Seq
		part.Granted++
		part.Matched++
		part.Running++
		d.Matched++
		if c.reserved = part.Reserved > part.Outstanding(); c.reserved {
			part.Reserved--
		}
		s.startContainer(c)
		if reported != Running {
			s.endContainer(c, reported == LostBeforeGrant)
		}
	}
	s.recount(d)
	if d.Details().Broadcast || len(d.Details().Lost) > 0 {
		s.revisit(d)
	}
}

// startContainer moves a container's reservation from a guess to its node.
func (s *State) startContainer(c *Container) {
	sub, size := c.Subcluster, c.Demand.Size
	node := sub.nodes[resolver.Fold(c.Node)]
	if c.reserved && !node.unseen() {
		near := room.Anywhere
		if node.Label == c.Demand.App.Label() {
			near = node.Slot
		}
		c.reserved = false
		s.unreserve(sub, c.Demand, 1, near)
	}
	sub.addLoad(c)
	if node != nil && node.Slot != room.Anywhere {
		pool := sub.editPool(node.Label)
		pool.Room.Occupy(node.Slot, size.Vector, 1)
		s.gain(pool) // guesses may have moved off the node
	}
}

func (sub *Subcluster) addLoad(c *Container) {
	name := resolver.Fold(c.Node)
	load := sub.loads[name]
	if load == nil {
		load = &nodeLoad{}
		sub.loads[name] = load
	}
	load.used = room.Add(load.used, c.Demand.Size.Vector, 1)
	load.running++
	if c.reserved {
		load.unseen = append(load.unseen, c)
	}
}

// endContainer frees what a running container took. The caller recounts its demand.
func (s *State) endContainer(c *Container, lost bool) {
	d, sub, name := c.Demand, c.Subcluster, resolver.Fold(c.Node)
	c.State = Ended
	if c.reserved {
		c.reserved = false
		s.unreserve(sub, d, 1, room.Anywhere)
	}
	load := sub.loads[name]
	load.used = room.Add(load.used, d.Size.Vector, -1)
	if load.running--; load.running == 0 {
		delete(sub.loads, name)
	}
	if node := sub.nodes[name]; node != nil && node.Slot != room.Anywhere {
		pool := sub.editPool(node.Label)
		pool.Room.Occupy(node.Slot, d.Size.Vector, -1)
		s.gain(pool)
	}
	part := d.Part(sub)
	part.Running--
	if lost {
		part.Matched--
		d.Matched--
		if d.App.Home != nil {
			d.detail().Lost = append(d.detail().Lost, Loss{Subcluster: sub.Name, Container: events.Container{Container: c.Name, Node: c.Node}})
		}
	}
}

// recordEnds takes a subcluster's word that containers ended.
func (s *State) recordEnds(app *App, sub *Subcluster, names []string, lost bool) {
	early := EndedBeforeGrant
	if lost {
		early = LostBeforeGrant
	}
	for _, name := range names {
		if c := app.Container(sub, name); c == nil {
			s.addContainer(app, &Container{Name: name, Subcluster: sub, State: early})
		} else if c.State == Running {
			untold := len(c.Demand.Details().Lost)
			s.endContainer(c, lost)
			s.recount(c.Demand)
			if lost && untold == 0 {
				s.revisit(c.Demand)
			}
		}
	}
}

// recordReleases ends containers that a subcluster was told to stop, matched or surplus.
func (s *State) recordReleases(app *App, sub *Subcluster, names []string) {
	for _, name := range names {
		switch c := app.Container(sub, name); {
		case c == nil:
			s.addContainer(app, &Container{Name: name, Subcluster: sub, State: Ended})
		case c.State == Running:
			s.endContainer(c, false)
			s.recount(c.Demand)
		default:
			c.State = Ended
		}
	}
}

// recordSurplus counts grants beyond a running total, so that the next total starts above them.
func (s *State) recordSurplus(d *Demand, part *Part, n int64) {
	part.Granted = int32(min(int64(part.Granted)+n, math.MaxInt32))
	s.setReserved(d, part, min(part.Reserved, part.Outstanding()))
	s.recount(d)
}

// settleGrants ends the reservations of the containers that a node's figures now include.
func (s *State) settleGrants(sub *Subcluster, node string, seq uint64) {
	s.releaseUnseen(sub, node, seq, sub.nodes[node] != nil)
}

// releaseUnseen ends the reservations of a node's containers granted up to seq. On a node that has never
// beaten they stay unless their pool reports what is free, since nothing else would count them.
func (s *State) releaseUnseen(sub *Subcluster, node string, seq uint64, known bool) {
	load := sub.loads[node]
	if load == nil {
		return
	}
	load.unseen = slices.DeleteFunc(load.unseen, func(c *Container) bool {
		if c.reserved && c.grantSeq <= seq && (known || sub.Pool(c.Demand.App.Label()).reporting > 0) {
			s.edit(c.Demand.App)
			c.reserved = false
			s.unreserve(sub, c.Demand, 1, room.Anywhere)
		}
		return !c.reserved
	})
}

// Unsettled lists the nodes with grants that still count as reservations, by name.
func (sub *Subcluster) Unsettled() (nodes []events.Settled) {
	for _, name := range slices.Sorted(maps.Keys(sub.loads)) {
		for _, c := range slices.Backward(sub.loads[name].unseen) {
			if c.reserved {
				nodes = append(nodes, events.Settled{Node: name, Seq: c.grantSeq})
				break
			}
		}
	}
	return nodes
}
