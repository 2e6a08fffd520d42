package state

import (
	"maps"
	"slices"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/resolver"
	"github.com/heddle-io/heddle/internal/resources"
	"github.com/heddle-io/heddle/internal/router/room"
)

// Node is a known node. A change replaces the value, so snapshots can share it.
type Node struct {
	events.Member
	Slot   int    // in its pool's room; room.Anywhere unless it runs and gives no `available`
	Ticket uint64 // orders what the resolver learnt
	size   *Size
}

func (n *Node) machine(sub *Subcluster) resolver.Machine {
	return resolver.Machine{Node: n.Node, Subcluster: sub.Name, Rack: n.Rack}
}

// unseen reports whether containers on a node are missing from what its subcluster has free until
// the node beats again. A node that has never beaten is nil.
func (n *Node) unseen() bool { return n == nil || n.Reports && n.State == events.NodeRunning }

func (s *State) recordView(view *events.ViewChanged) {
	sub := s.ensureSubcluster(view.Subcluster)
	s.Gathering = view.More
	s.recordLiveness(sub, view)
	lapsesAnew := sub.Feedback && !view.Feedback
	sub.Feedback = view.Feedback

	moved := false
	for _, member := range view.Nodes {
		old := sub.nodes[member.Node]
		lapsesAnew = lapsesAnew || old != nil && !old.Reports && member.Reports && sub.Pool(old.Label).lastTracked()
		moved = s.recordMember(sub, old, member) || moved
	}
	if len(view.Nodes) > 0 {
		s.membersChanged(moved)
	}
	s.reportFree(sub, view.Free)
	for _, settled := range view.Settled {
		s.settleGrants(sub, settled.Node, settled.Seq)
	}
	if lapsesAnew {
		s.restartLapses(sub)
	}
}

func (p *Pool) lastTracked() bool { return p.Known-p.reporting == 1 }

func (s *State) recordLiveness(sub *Subcluster, view *events.ViewChanged) {
	if !view.Silent && !s.Heard {
		s.Heard, s.HeardAt = true, s.Now
		s.checkDiscovery()
	}
	if sub.Live == !view.Silent && sub.Silent == view.Silent {
		return
	}
	sub.Live, sub.Silent, sub.SilentAt = !view.Silent, view.Silent, s.Now
	cause := events.ReasonHeartbeat
	if view.Silent {
		cause = events.ReasonSilent
	}
	s.restate(sub, cause)
	s.review() // also under a mark, since a draining home still takes its applications' asks
}

func (s *State) membersChanged(moved bool) {
	s.Waiting.rerankAll = true
	if s.hashes {
		s.Waiting.doubtHashed = true // the hash goes by the subclusters that could hold the work
	}
	s.relocate(moved)
}

// recordMember reports whether a name that was already known now leads elsewhere.
func (s *State) recordMember(sub *Subcluster, old *Node, member events.Member) (moved bool) {
	gone := member.State == events.NodeGone
	if old == nil && (gone || s.nodeCount >= events.MaxNodes) {
		return false
	}
	node := Node{Member: member}
	if old != nil {
		s.leavePool(sub, old)
		if node.Ticket = old.Ticket; gone || old.Rack != member.Rack {
			node.Ticket, moved = 0, s.Resolver.Forget(old.machine(sub))
		}
		if node.Capacity == nil {
			node.Capacity = old.Capacity
		}
		delete(sub.nodes, member.Node)
		s.nodeCount--
	}
	if !gone {
		if node.Ticket == 0 {
			node.Ticket = s.ticket()
			moved = s.Resolver.Learn(node.machine(sub)) || moved
		}
		s.learnTypes(node.Capacity)
		sub.nodes[member.Node] = s.enterPool(sub, node)
		s.nodeCount++
	}
	if old != nil && (gone || old.Label != node.Label || old.size.key != sub.nodes[member.Node].size.key) {
		if pool := sub.Pool(old.Label); pool == nil || !pool.CouldHold(old.size, 1) {
			s.review() // work that waits for a node like this one may have become impossible
		}
	}
	if !node.unseen() {
		s.releaseUnseen(sub, member.Node, s.Seq, true)
	}
	return moved
}

func (s *State) enterPool(sub *Subcluster, node Node) *Node {
	pool := s.knowNode(sub, &node)
	node.Slot = room.Anywhere
	if node.State == events.NodeRunning && !node.Reports {
		free := room.Add(nil, node.size.Vector, 1)
		if load := sub.loads[node.Node]; load != nil {
			free = room.Add(free, load.used, -1)
		}
		node.Slot = pool.Room.AddNode(free)
	}
	s.gain(pool)
	return &node
}

func (s *State) knowNode(sub *Subcluster, node *Node) *Pool {
	s.scratch = s.roomVector(s.scratch, node.Capacity)
	node.size = s.retain(s.size(s.scratch))
	return s.countNode(sub, node, 1)
}

func (s *State) leavePool(sub *Subcluster, node *Node) {
	pool := s.countNode(sub, node, -1)
	if node.Slot != room.Anywhere {
		pool.Room.RemoveNode(node.Slot)
	}
	s.release(node.size)
	s.gain(pool)
}

func (s *State) countNode(sub *Subcluster, node *Node, n int) *Pool {
	pool := sub.editPool(node.Label)
	pool.countKind(node.size, int64(n))
	if node.Reports {
		pool.reporting += n
	}
	if node.State == events.NodeRunning {
		pool.Running += n
		pool.Capacity = room.Add(pool.Capacity, node.size.Vector, int64(n))
		s.Capacity = room.Add(s.Capacity, node.size.Vector, int64(n))
		if !node.Reports {
			pool.tracked = room.Add(pool.tracked, node.size.Vector, int64(n))
		}
	}
	return pool
}

// reportFree replaces what a subcluster's reporting nodes have free.
func (s *State) reportFree(sub *Subcluster, free []events.FreeRoom) {
	for _, old := range sub.Free {
		if !slices.ContainsFunc(free, func(f events.FreeRoom) bool { return f.Label == old.Label }) {
			pool := sub.editPool(old.Label)
			pool.Room.Report(nil, nil)
			s.gain(pool)
		}
	}
	sub.Free = free
	for _, f := range free {
		s.learnTypes(f.Total)
		runs := make([]room.Run, len(f.Shapes))
		for i, shape := range f.Shapes {
			runs[i] = room.Run{Free: s.roomVector(nil, shape.Free), Nodes: int64(shape.Nodes)}
		}
		pool := sub.editPool(f.Label)
		pool.Room.Report(s.roomVector(make(resources.Vector, 0, s.Catalog.Len()), f.Total), runs)
		s.gain(pool)
	}
}

// Members returns a subcluster's known nodes, by name.
func (sub *Subcluster) Members() []events.Member {
	members := make([]events.Member, 0, len(sub.nodes))
	for _, name := range slices.Sorted(maps.Keys(sub.nodes)) {
		members = append(members, sub.nodes[name].Member)
	}
	return members
}
