package state

import (
	"cmp"
	"encoding/binary"
	"slices"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/resolver"
)

// Container is a container of the live attempt that runs, or whose end came before its grant.
type Container struct {
	Name       string
	Subcluster *Subcluster
	// Spot is its room on its node. That has no Part while only its end has been reported.
	Spot
	NodeName string // as the grant spelt it
	GrantSeq uint64

	// While no node's figures are known to include it, it is also counted as Guessed, or on the StandIn node
	// for which it was planned.
	Guessed bool
	StandIn *Spot

	Lost    bool // its end, which came early, said so
	Leaving bool // it has been preempted
	StopBy  time.Duration

	namesake *Container // of the same name, on a subcluster later by name
}

// Container returns a container on a subcluster, or nil.
func (a *App) Container(sub *Subcluster, name string) *Container {
	c, _ := a.Past().containers.Get(name)
	for c != nil && c.Subcluster != sub {
		c = c.namesake
	}
	return c
}

// Containers lists the application's containers by name.
func (a *App) Containers() (all []*Container) {
	if a.Life != nil {
		a.Life.containers.Scan(func(_ string, c *Container) bool {
			for ; c != nil; c = c.namesake {
				all = append(all, c)
			}
			return true
		})
	}
	return all
}

// Spots yields the room that the application has on nodes.
func (a *App) Spots(yield func(*Spot) bool) {
	for d := range a.Demands() {
		for _, part := range d.Parts {
			if slices.ContainsFunc(part.Spots, func(spot *Spot) bool { return !yield(spot) }) {
				return
			}
		}
	}
	a.Past().containers.Scan(func(_ string, c *Container) bool {
		for c != nil && c.Spots(yield) {
			c = c.namesake
		}
		return c == nil
	})
}

// Spots yields the room that the container has on nodes, and reports whether it came to the end.
func (c *Container) Spots(yield func(*Spot) bool) bool {
	return c.Part == nil || yield(&c.Spot) && (c.StandIn == nil || yield(c.StandIn))
}

// Records counts the application's containers.
func (a *App) Records() int { return a.Past().records }

// EndedKey identifies a container of an application's live attempt.
func EndedKey(app *App, sub *Subcluster, name string) events.Key {
	text := make([]byte, 0, 128)
	text = binary.AppendVarint(binary.AppendUvarint(text, app.Seq), int64(app.Attempt))
	return xxh3.Hash128(append(append(append(text, sub.Name...), '.'), name...)).Bytes()
}

// HasEnded reports whether a container of the live attempt is remembered to be over.
func (s *State) HasEnded(app *App, sub *Subcluster, name string) bool {
	_, ended := s.Ended.Get(EndedKey(app, sub, name))
	return ended
}

func (e editor) addContainer(c *Container) *Container {
	life := e.life()
	first, _ := life.containers.Get(c.Name)
	at := &first
	for *at != nil && (*at).Subcluster.Name < c.Subcluster.Name {
		at = &(*at).namesake
	}
	c.namesake, *at = *at, c
	life.containers.Set(c.Name, first)
	life.records++
	e.track(1)
	return c
}

func (e editor) unlink(c *Container) {
	life := e.app.Life
	first, _ := life.containers.Get(c.Name)
	at := &first
	for *at != c {
		at = &(*at).namesake
	}
	*at = c.namesake
	if first == nil {
		life.containers.Delete(c.Name)
	} else {
		life.containers.Set(c.Name, first)
	}
	life.records--
	e.track(-1)
}

// match starts the containers of a grant.
func (e editor) match(part *Part, granted []events.Container) {
	app, d, sub := e.app, part.Demand, part.Subcluster()
	delete(sub.Refusing, app.Tenant())
	if app.Phase == Placed {
		e.enter(Running)
		app.Run.Granted = e.Now
		e.startClock()
	}
	for _, grant := range granted {
		c := app.Container(sub, grant.Container)
		early := c != nil
		if !early {
			c = e.addContainer(&Container{Name: grant.Container, Subcluster: sub})
		} else if c.Part != nil {
			continue
		}
		part.Granted, part.Matched, part.Running, d.Matched = part.Granted+1, part.Matched+1, part.Running+1, d.Matched+1
		c.NodeName, c.GrantSeq = grant.Node, e.Seq
		e.settleOn(c, part)
		if part.reserved() > part.Outstanding() {
			e.takeOver(c)
		}
		e.evict(c.Node, false)
		if early {
			e.endContainer(c, c.Lost)
		}
	}
	e.recount(d)
	if d.Details().Broadcast {
		e.unsettle(d)
	}
	if app.Phase == Stopping {
		e.unsettle(&app.First)
	}
}

func (e editor) settleOn(c *Container, part *Part) {
	c.Spot = Spot{Node: c.Subcluster.node(resolver.Fold(c.NodeName)), Part: part, Container: c, Size: part.Size}
	e.occupy(&c.Spot, 1)
}

// takeOver ends the reservation of one owed container, now that it has a node. If that node's figures will not
// show it at once, the container carries the reservation on.
func (e editor) takeOver(c *Container) {
	part, node := c.Part, c.Node
	if _, planned := part.spotOn(node); planned {
		e.plan(part, node, -1)
		return
	}
	switch {
	case !node.unseen():
		e.unreserve(part, 1)
		return
	case part.Guessed == 0 && node.Pool == nil:
		planned := part.Spots[len(part.Spots)-1].Node
		e.addStandIn(c, planned)
		e.plan(part, planned, -1)
	default:
		e.addGuess(c)
		e.unreserve(part, 1)
	}
}

func (e editor) addStandIn(c *Container, node *Node) {
	c.StandIn = &Spot{Node: node, Part: c.Part, Container: c, Size: c.Size}
	e.occupy(c.StandIn, 1)
	c.Node.awaited++
}

func (e editor) addGuess(c *Container) {
	c.Guessed = true
	e.sumUp(c.Part.Pool, c.Size, 1)
	c.Node.awaited++
}

// dropStandIn ends whatever stands in for a container until its node's figures include it.
func (e editor) dropStandIn(c *Container) {
	switch {
	case c.Guessed:
		e.sumUp(c.Part.Pool, c.Size, -1)
	case c.StandIn != nil:
		e.occupy(c.StandIn, -1)
	default:
		return
	}
	c.Guessed, c.StandIn = false, nil
	c.Node.awaited--
}

// dropContainer frees what a container took, and forgets it.
func (e editor) dropContainer(c *Container, lost bool) {
	e.unlink(c)
	part := c.Part
	if part == nil {
		return
	}
	d := part.Demand
	e.dropStandIn(c)
	e.occupy(&c.Spot, -1)
	part.Running--
	if c.Leaving {
		part.Leaving--
	}
	if lost {
		part.Matched--
		d.Matched--
	}
	if lost && e.app.Home != nil && e.app.Phase != Stopping {
		d.detail().Lost = append(d.detail().Lost, Loss{c.Subcluster.Name, events.Container{Container: c.Name, Node: c.NodeName}})
		e.unsettle(d)
	}
}

// endContainer is dropContainer for one whose attempt goes on, so that a report about it may come again.
func (e editor) endContainer(c *Container, lost bool) {
	e.dropContainer(c, lost)
	e.Ended.Add(EndedKey(e.app, c.Subcluster, c.Name), 0, e.Limits.Ended)
	if c.Part != nil {
		e.recount(c.Part.Demand)
	}
}

// end takes a subcluster's word that containers ended.
func (e editor) end(sub *Subcluster, ended *events.ContainersEnded) {
	app := e.app
	succeeded := !ended.Lost && ended.ExitCode != nil && *ended.ExitCode == 0
	for _, name := range ended.Containers {
		switch c := app.Container(sub, name); {
		case c == nil && !e.HasEnded(app, sub, name):
			e.addContainer(&Container{Name: name, Subcluster: sub, Lost: ended.Lost})
		case c != nil && c.Part != nil:
			if succeeded && c.Part.Demand.ID == 0 {
				app.Run.Succeeded++
			}
			preempted := c.Leaving || app.Phase == Stopping && c.Part.Demand.ID != 0
			e.endContainer(c, ended.Lost || preempted && !succeeded)
		}
	}
	if app.Phase == Stopping {
		e.unsettle(&app.First)
	}
}

// release ends containers that a subcluster was told to stop, matched or surplus.
func (e editor) release(sub *Subcluster, names []string) {
	for _, name := range names {
		if c := e.app.Container(sub, name); c != nil {
			e.endContainer(c, false)
		} else {
			e.Ended.Add(EndedKey(e.app, sub, name), 0, e.Limits.Ended)
		}
	}
}

// settleGrants ends what stands in for a node's containers granted up to seq. On a node that has never beaten
// that stays unless their pool reports what is free, since nothing else would count them.
func (s *State) settleGrants(node *Node, seq uint64) {
	if node == nil || node.awaited == 0 {
		return
	}
	spots := slices.DeleteFunc(slices.Clone(node.Spots), func(spot *Spot) bool { return spot.Container == nil || spot.Container.GrantSeq > seq })
	slices.SortFunc(spots, (*Spot).Compare)
	for _, spot := range spots {
		if spot.Container.Node == node && (node.Pool != nil || spot.Part.Pool.reporting > 0) {
			s.edit(spot.Part.Demand.App).dropStandIn(spot.Container)
		}
	}
}

// Unsettled lists the nodes with grants that their figures are not known to include, by name.
func (sub *Subcluster) Unsettled() (nodes []events.Settled) {
	for name, node := range sub.nodes {
		if node.awaited == 0 {
			continue
		}
		last := events.Settled{Node: name}
		for _, spot := range node.Spots {
			if c := spot.Container; c != nil && c.Node == node && (c.Guessed || c.StandIn != nil) {
				last.Seq = max(last.Seq, c.GrantSeq)
			}
		}
		nodes = append(nodes, last)
	}
	slices.SortFunc(nodes, func(a, b events.Settled) int { return cmp.Compare(a.Node, b.Node) })
	return nodes
}

// Gone reports whether an end has been reported for each container that the live attempt has or is owed.
func (a *App) Gone() bool {
	var left int64
	for d := range a.Demands() {
		if d.Running() > 0 {
			return false
		}
		left += d.Outstanding()
	}
	return left <= int64(a.Records()) // with none running, all records are of early ends
}
