package state

import (
	"cmp"
	"math"
	"slices"

	"github.com/tidwall/btree"

	"github.com/heddle-io/heddle/internal/config"
	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/resources"
)

// Asks is an application's demands beyond its first.
type Asks struct {
	adapter resources.Adapter
	specs   int

	byID       btree.Map[int64, *Demand]
	byPriority map[int32][]*Demand // each by id
	taken      int32               // every priority up to this is in use
}

// PendingAsk is the entries of one event that share an id, until the router accepts or rejects them.
type PendingAsk struct {
	ID       int64
	Seq      uint64
	Total    *int32 // the Any entry's count
	Places   []Place
	Sized    bool // it gives a resource or a process
	Resource resources.Resource
	Process  *resources.Process
	Priority int32
	Payload  Payload
	Conflict string // the field on which the entries disagree
}

// Asks returns the application's demands beyond its first, or nil.
func (a *App) Asks() *Asks {
	if a.Life == nil {
		return nil
	}
	return a.Life.asks
}

// Len counts the demands.
func (a *Asks) Len() int {
	if a == nil {
		return 0
	}
	return a.byID.Len()
}

// Specs counts the distinct process specs.
func (a *Asks) Specs() int {
	if a == nil {
		return 0
	}
	return a.specs
}

// Demand returns the demand with an id, or nil.
func (a *App) Demand(id int64) *Demand {
	if id == 0 {
		return &a.First
	}
	if a.Asks() == nil {
		return nil
	}
	d, _ := a.Life.asks.byID.Get(id)
	return d
}

// WithPriority returns the demands that are requested with a priority, by id.
func (a *App) WithPriority(priority int32) []*Demand {
	if priority == 0 {
		return []*Demand{&a.First}
	}
	if a.Asks() == nil {
		return nil
	}
	return a.Life.asks.byPriority[priority]
}

// Spec returns the process spec that a priority stands for, or nil.
func (a *App) Spec(priority int32) *resources.Process {
	if a.Asks() == nil {
		return nil
	}
	spec, _ := a.Life.asks.adapter.Spec(priority)
	return spec
}

// FreePriority returns the priority for an ask that leaves it to the router: its spec's, if that has
// one, and otherwise the lowest that nothing uses.
func (a *App) FreePriority(spec *resources.Process) int32 {
	asks := a.Asks()
	if asks == nil {
		return 1
	}
	if spec != nil {
		return asks.adapter.Priority(spec, func(p int32) bool { return p <= asks.taken || asks.byPriority[p] != nil })
	}
	return asks.taken + 1
}

// Blank reports whether nothing has come of a demand, so that its id may be used for another size.
func (d *Demand) Blank() bool { return d.Count == 0 && d.Matched == 0 && len(d.Parts) == 0 }

// recordAsks groups an event's entries by id. Those that name their priority come first, so that the
// priorities which the router chooses avoid them.
func (s *State) recordAsks(app *App, asks []events.Ask) {
	var pending []*PendingAsk
	byID := make(map[int64]*PendingAsk, len(asks))
	for i := range asks {
		ask := byID[asks[i].ID]
		if ask == nil {
			ask = &PendingAsk{ID: asks[i].ID, Seq: s.Seq}
			byID[ask.ID], pending = ask, append(pending, ask)
		}
		ask.merge(&asks[i])
	}
	for _, named := range [...]bool{true, false} {
		for _, ask := range pending {
			if (ask.Priority != 0) == named {
				s.agenda = append(s.agenda, Task{App: app, Ask: ask})
			}
		}
	}
}

func (p *PendingAsk) merge(entry *events.Ask) {
	if entry.Name != events.Any {
		p.Places = append(p.Places, Place{Name: entry.Name, Count: entry.Count})
	} else if p.Total != nil && *p.Total != entry.Count {
		p.Conflict = "count for *"
	} else {
		p.Total = new(entry.Count)
	}
	if entry.Priority != 0 {
		if p.Priority != 0 && p.Priority != entry.Priority {
			p.Conflict = "priority"
		}
		p.Priority = entry.Priority
	}
	if entry.Process != nil {
		if p.Resource != nil || p.Process != nil && p.Process.Key() != entry.Process.Key() {
			p.Conflict = "process"
		}
		p.Process = entry.Process
	}
	if entry.Resource != nil {
		if p.Process != nil || p.Resource != nil && !SameRequest(p.Resource, entry.Resource) {
			p.Conflict = "resource"
		}
		p.Resource = entry.Resource
	}
	p.Sized = p.Resource != nil || p.Process != nil
	if len(entry.Payload) > 0 {
		p.Payload = Payload{Seq: p.Seq, Bytes: int32(len(entry.Payload))}
	}
}

// SameRequest compares two requests as written, apart from the spelling of memory and vcores.
func SameRequest(a, b resources.Resource) bool {
	a, errA := a.Whole(resources.RoundUp)
	b, errB := b.Whole(resources.RoundUp)
	return errA == nil && errB == nil && a.String() == b.String()
}

// Apply returns the node and rack entries and the count that a demand, which may be nil, has after this ask.
func (p *PendingAsk) Apply(d *Demand) (places []Place, count int32, implied bool) {
	implied = true
	if d != nil {
		places, count, implied = slices.Clone(d.Detail.Places), d.Count, d.Detail.Implied
	}
	for _, place := range p.Places {
		at := slices.IndexFunc(places, func(old Place) bool { return old.Name == place.Name })
		if at >= 0 {
			places[at] = place
		} else if len(places) <= 2*events.MaxLocalityNames { // enough for the router to see that there are too many
			places = append(places, place)
		}
	}
	places = slices.DeleteFunc(places, func(place Place) bool { return place.Count == 0 })
	if p.Total != nil {
		return places, *p.Total, false
	}
	if implied {
		var nodes, racks int64
		for _, place := range places {
			if LooksLikeRack(place.Name) {
				racks += int64(place.Count)
			} else {
				nodes += int64(place.Count)
			}
		}
		count = int32(min(max(nodes, racks), math.MaxInt32))
	}
	return places, count, implied
}

// LooksLikeRack tells racks from nodes by name alone: YARN's racks are paths.
func LooksLikeRack(name string) bool { return len(name) > 0 && name[0] == '/' }

func (s *State) acceptAsk(app *App, ask *PendingAsk, priority int32) error {
	d := app.Demand(ask.ID)
	places, count, implied := ask.Apply(d)
	if d == nil {
		d = &Demand{App: app, ID: ask.ID, Detail: &Detail{}}
		s.addDemand(d)
	}
	if d.Blank() && ask.Sized {
		if err := s.define(d, ask, count, priority); err != nil {
			return err
		}
	}
	d.Count, d.Detail.Places, d.Detail.Implied = count, places, implied
	if ask.Payload.Seq != 0 {
		d.Payload = ask.Payload
	}
	s.recount(d)
	s.revisit(d)
	return nil
}

// define gives a blank demand its size and priority.
func (s *State) define(d *Demand, ask *PendingAsk, count, priority int32) error {
	r, err := s.ContainerResource(ask)
	if err != nil {
		return err
	}
	asks := d.App.Asks()
	if old := d.Detail.Priority; old != 0 {
		asks.byPriority[old] = slices.DeleteFunc(asks.byPriority[old], func(other *Demand) bool { return other == d })
		if len(asks.byPriority[old]) == 0 && d.App.Spec(old) == nil {
			delete(asks.byPriority, old)
			asks.taken = min(asks.taken, old-1)
		}
	}
	s.release(d.Size)
	d.Count = count
	*d.Detail = Detail{Seq: ask.Seq, Priority: priority, Process: ask.Process, Broadcast: d.App.Policy().Split == config.SplitBroadcast}
	if err = s.setSize(d, r); ask.Process == nil {
		d.Detail.Written = r
	}
	s.retain(d.Size)
	if ask.Process != nil {
		asks.assign(priority, ask.Process)
	}
	asks.indexPriority(d)
	return err
}

func (s *State) addDemand(d *Demand) {
	life := d.App.life()
	if life.asks == nil {
		life.asks = &Asks{byPriority: map[int32][]*Demand{}}
	}
	life.asks.byID.Set(d.ID, d)
	s.track(d.App, 1)
}

func (a *Asks) assign(priority int32, spec *resources.Process) {
	if _, known := a.adapter.Spec(priority); !known {
		a.specs++
		a.adapter.Assign(priority, spec)
	}
}

func (a *Asks) indexPriority(d *Demand) {
	list := a.byPriority[d.Detail.Priority]
	at, _ := slices.BinarySearchFunc(list, d.ID, func(other *Demand, id int64) int { return cmp.Compare(other.ID, id) })
	a.byPriority[d.Detail.Priority] = slices.Insert(list, at, d)
	for a.byPriority[a.taken+1] != nil || d.App.Spec(a.taken+1) != nil {
		a.taken++
	}
}
