package state

import (
	"slices"
	"time"

	"github.com/heddle-io/heddle/internal/config"
	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/resources"
	"github.com/heddle-io/heddle/internal/router/room"
)

// Policy is the config entry that governs a queue.
type Policy = config.Policy

// Demand is the containers that an application wants under one id.
type Demand struct {
	App     *App
	ID      int64
	Size    *Size // nil while it names a type that is not known
	Count   int32 // wanted in all
	Matched int32 // granted and not lost, whether they still run or not
	Payload Payload
	Parts   []Part  // by subcluster
	Waiter  *Waiter // nil unless some of it is held
	Detail  *Detail // nil for most first containers
	charged int64   // containers counted against the queue
	bulk    int32   // counted against the tenant, beyond one for the demand itself
}

// Payload refers to a payload in the log. Its Seq is 0 when there is none.
type Payload struct {
	_     struct{} `cbor:",toarray"`
	Seq   uint64
	Bytes int32
}

// Detail is the part of a demand that first containers seldom need.
type Detail struct {
	Seq       uint64             `cbor:"1,keyasint,omitempty"` // of the input that first asked
	Priority  int32              `cbor:"2,keyasint,omitempty"`
	Process   *resources.Process `cbor:"3,keyasint,omitempty"`
	Written   resources.Resource `cbor:"4,keyasint,omitempty"` // as asked; first containers have it only if Size began as nil
	Places    []Place            `cbor:"5,keyasint,omitempty"` // its node and rack entries
	Implied   bool               `cbor:"6,keyasint,omitempty"` // Count follows Places, as no Any entry has come
	Broadcast bool               `cbor:"7,keyasint,omitempty"`
	Lost      []Loss             `cbor:"8,keyasint,omitempty"` // that the tenant has yet to hear of
}

// Loss is a container that ended lost.
type Loss struct {
	Subcluster string
	Container  events.Container
}

// Place is a node or rack entry of a request.
type Place struct {
	_      struct{} `cbor:",toarray"`
	Name   string
	Count  int32
	Strict bool
}

// Part is what one subcluster has been asked for under one id, in the live attempt.
type Part struct {
	Subcluster *Subcluster
	Tally
	busy bool // it counts among what a draining subcluster waits for
}

// Tally is the part of a Part that is plain values.
type Tally struct {
	_        struct{} `cbor:",toarray"`
	Places   []Place
	Lapses   []Lapse // oldest first
	Total    int32   // the running total that was last sent
	Granted  int32   // all that the subcluster has reported, surplus included
	Matched  int32
	Running  int32
	Reserved int32 // ungranted containers that still count against the subcluster's room
	Strict   bool  // the Any entry does not relax
}

// Lapse is a raise of a running total whose reservation ends by time.
type Lapse struct {
	_          struct{}      `cbor:",toarray"`
	At         time.Duration // service time
	Containers int32
}

// Outstanding counts the containers that the subcluster still owes.
func (p *Part) Outstanding() int32 { return max(p.Total-p.Granted, 0) }

// Lists reports whether the subcluster has been sent an entry for a node or rack.
func (p *Part) Lists(name string) bool {
	return slices.ContainsFunc(p.Places, func(place Place) bool { return place.Name == name })
}

// Part returns a subcluster's part, or nil.
func (d *Demand) Part(sub *Subcluster) *Part {
	for i := range d.Parts {
		if d.Parts[i].Subcluster == sub {
			return &d.Parts[i]
		}
	}
	return nil
}

var noDetail Detail

// Details returns the demand's Detail, or an empty one. It is only for reading.
func (d *Demand) Details() *Detail {
	if d.Detail == nil {
		return &noDetail
	}
	return d.Detail
}

func (d *Demand) detail() *Detail {
	if d.Detail == nil {
		d.Detail = &Detail{}
	}
	return d.Detail
}

// Homeless reports whether this is the first demand of an application that needs a home.
func (d *Demand) Homeless() bool { return d.ID == 0 && d.App.Home == nil }

// Outstanding counts the containers that are on their way. Broadcast copies count once.
func (d *Demand) Outstanding() (n int64) {
	for i := range d.Parts {
		if owed := int64(d.Parts[i].Outstanding()); d.Details().Broadcast {
			n = max(n, owed)
		} else {
			n += owed
		}
	}
	return n
}

// Gap counts the containers that nobody has been asked for. It is negative when too many are on their way.
func (d *Demand) Gap() int64 { return int64(max(d.Count-d.Matched, 0)) - d.Outstanding() }

// Running counts the containers that run now.
func (d *Demand) Running() (n int64) {
	for i := range d.Parts {
		n += int64(d.Parts[i].Running)
	}
	return n
}

// Together returns how many containers must fit on one subcluster for any to be requested.
func (d *Demand) Together() int64 {
	if d.Homeless() {
		return max(d.Gap(), 1)
	}
	return 1
}

// setSize gives a demand that has no size the size of a request, which it does not yet retain.
func (s *State) setSize(d *Demand, r resources.Resource) (err error) {
	d.Size, err = s.RequestSize(r, d.Count)
	if _, unknown := UnknownType(err); unknown {
		d.detail().Written = r
		return nil
	}
	return err
}

// SizeNow returns a demand's size, also when its types have only become known since it was asked.
func (s *State) SizeNow(d *Demand) (*Size, error) {
	if d.Size != nil {
		return d.Size, nil
	}
	return s.RequestSize(d.Detail.Written, d.Count)
}

// learnSize fixes a demand's size once its types are known.
func (s *State) learnSize(d *Demand) {
	if d.Size != nil {
		return
	}
	if size, err := s.SizeNow(d); err == nil {
		s.edit(d.App)
		d.Size = s.retain(size)
	}
}

// recount follows every change to a demand's counts, and updates all that derives from them.
func (s *State) recount(d *Demand) {
	if charged := d.Running() + d.Outstanding(); charged != d.charged {
		s.charge(d.App.Queue, d.Size, charged-d.charged)
		d.charged = charged
	}
	bulk := Bulk(d.Details().Places, nil) + max(len(d.Parts)-1, 0)
	for i := range d.Parts {
		part := &d.Parts[i]
		s.setBusy(part, part.Running+part.Outstanding() > 0)
		bulk += len(part.Places) / placesPerUnit
	}
	if bulk != int(d.bulk) {
		s.track(d.App, bulk-int(d.bulk))
		d.bulk = int32(bulk)
	}
	if w := d.Waiter; w != nil {
		if gap := d.Gap(); gap <= 0 {
			s.unwait(d)
		} else if gap != int64(w.gap) {
			s.relist(w)
		}
	}
}

func (s *State) setBusy(part *Part, busy bool) {
	if busy && !part.busy {
		s.addWork(part.Subcluster, 1)
	} else if !busy && part.busy {
		s.addWork(part.Subcluster, -1)
	}
	part.busy = busy
}

// recordRequest sets a subcluster's running totals. A demand's node and rack entries come before its Any entry.
func (s *State) recordRequest(app *App, sub *Subcluster, asks []events.RequestedAsk) bool {
	if !app.LivesOn(sub) {
		s.visit(app, sub)
	}
	first := 0
	for i := range asks {
		if asks[i].Name != events.Any {
			continue
		}
		d := app.Demand(asks[i].ID)
		if d == nil {
			return false
		}
		if s.learnSize(d); d.Size == nil {
			return false
		}
		s.setTotal(d, sub, &asks[i], asks[first:i])
		first = i + 1
	}
	return true
}

func (s *State) setTotal(d *Demand, sub *Subcluster, total *events.RequestedAsk, located []events.RequestedAsk) {
	part := d.Part(sub)
	if part == nil {
		at, _ := slices.BinarySearchFunc(d.Parts, sub.Index, func(p Part, index int) int { return p.Subcluster.Index - index })
		d.Parts = slices.Insert(d.Parts, at, Part{Subcluster: sub})
		part = &d.Parts[at]
	}
	part.Places, part.Strict = nil, !total.Relax
	for i := range located {
		if located[i].Count > 0 {
			part.Places = append(slices.Grow(part.Places, len(located)-i), Place{Name: located[i].Name, Count: located[i].Count, Strict: !located[i].Relax})
		}
	}
	before := part.Outstanding()
	part.Total = total.Count
	if more := part.Outstanding() - before; more > 0 {
		s.setReserved(d, part, part.Reserved+more)
		s.startLapse(d, part, more)
		if d.Waiter != nil {
			s.keepNothing(d.Waiter)
		}
	} else {
		s.setReserved(d, part, min(part.Reserved, part.Outstanding()))
	}
	s.recount(d)
}

func (s *State) setReserved(d *Demand, part *Part, n int32) {
	if n > part.Reserved {
		part.Subcluster.editPool(d.App.Label()).Room.Reserve(d.Size.Vector, int64(n-part.Reserved))
	} else {
		s.unreserve(part.Subcluster, d, part.Reserved-n, room.Anywhere)
	}
	part.Reserved = n
}

// giveUp stops wanting what nobody has been asked for. First containers are only counted as done, since a
// new attempt wants them all again.
func (s *State) giveUp(d *Demand) {
	if gap := int32(max(d.Gap(), 0)); d.ID == 0 {
		d.Matched += gap
	} else {
		d.Count -= gap
	}
	s.recount(d)
}
