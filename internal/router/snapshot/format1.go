package snapshot

import (
	"encoding/binary"
	"math"
	"slices"
	"time"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/resources"
	"github.com/heddle-io/heddle/internal/router/room"
	"github.com/heddle-io/heddle/internal/router/state"
)

// Format 1 is a header, the nodes, the applications, and then the remembered events and the closed applications
// in byte strings. Most of its records are positional, so the types here can never change. It counted whole
// vcores, and guessed at the nodes of containers that were owed; those are packed anew.

type header1 struct {
	Progress struct {
		Seq, Tickets                                               uint64
		Now, HeardAt                                               time.Duration
		LastTick                                                   time.Time
		Heard, Discovered, Stale, Gathering, Unfinished, Reviewing bool
	}
	Config      []byte
	Versions    []events.ConfigVersion
	Parts       []string
	Types       []resources.Amount
	Subclusters []struct {
		Standing standing1
		Pools    []pool1
	}
	Tasks []struct {
		_   struct{} `cbor:",toarray"`
		App uint64
		ID  int64
		Ask *ask1
	}
	Nodes, Apps, Seen, Closed int
}

type standing1 struct {
	Name                             string
	Live, Silent, Feedback, Remarked bool
	SilentAt                         time.Duration
	Free                             []events.FreeRoom
	Mark                             struct {
		State            events.SubclusterState
		Operator, Reason string
		Until            time.Time
	}
	Refusals struct {
		Until       time.Duration
		Blacklisted bool
	}
	Announced events.SubclusterState
	Cause     events.Reason
}

type pool1 struct {
	Label string
	Room  struct {
		Tracked []resources.Vector // what is free, by slot
		Holds   []struct {
			Size  resources.Vector
			Spots []struct {
				_          struct{} `cbor:",toarray"`
				Slot       int
				Containers int64
			}
		}
	}
}

type ask1 struct {
	ID       int64
	Seq      uint64
	Total    *int32
	Places   []place1
	Sized    bool
	Resource resources.Resource
	Process  *resources.Process
	Priority int32
	Payload  payload1
	Conflict string
}

type place1 struct {
	_      struct{} `cbor:",toarray"`
	Name   string
	Count  int32
	Strict bool
}

type payload1 struct {
	_     struct{} `cbor:",toarray"`
	Seq   uint64
	Bytes int32
}

type node1 struct {
	_                 struct{} `cbor:",toarray"`
	Subcluster        ref
	Name, Rack, Label string
	Capacity          []struct {
		_     struct{} `cbor:",toarray"`
		Name  string
		Value int64
		Unit  resources.Unit
	}
	State   events.NodeState
	Reports bool
	Slot    int
	Ticket  uint64
}

type app1 struct {
	_                        struct{} `cbor:",toarray"`
	Tenant, Name, Queue      string
	Home                     ref
	Untracked                bool
	Seq, DecidedSeq, Content uint64
	Priority, Attempt        int32
	First                    demand1
	Wishes                   *struct {
		_                       struct{} `cbor:",toarray"`
		Label                   string
		Blacklist               []string
		Places                  []place1
		Nodes                   int32
		Short                   bool
		PatientUntil            time.Duration
		TraceParent, TraceState string
	}
	Life *life1
}

type life1 struct {
	_                struct{} `cbor:",toarray"`
	Away             []ref
	Refused, Stopped []string
	Specs            []struct {
		_        struct{} `cbor:",toarray"`
		Priority int32
		Process  *resources.Process
	}
	Demands    []demand1
	Containers []struct {
		_          struct{} `cbor:",toarray"`
		Name, Node string
		Subcluster ref
		Demand     int64
		State      uint8 // running, ended, ended before its grant, lost before it
		GrantSeq   uint64
		Reserved   bool
	}
}

type demand1 struct {
	_              struct{} `cbor:",toarray"`
	ID             int64
	Sized          bool
	Size           resources.Vector
	Count, Matched int32
	Payload        payload1
	Parts          []struct {
		_          struct{} `cbor:",toarray"`
		Subcluster ref
		Tally      struct {
			_      struct{} `cbor:",toarray"`
			Places []place1
			Lapses []struct {
				_          struct{} `cbor:",toarray"`
				At         time.Duration
				Containers int32
			}
			Total, Granted, Matched, Running, Reserved int32
			Strict                                     bool
		}
	}
	Waiter *struct {
		_                 struct{} `cbor:",toarray"`
		Since             time.Duration
		Ticket            uint64
		Reason            events.Reason
		KeptOn            ref
		Short, QuotaShort uint64
	}
	Detail *struct {
		Seq       uint64             `cbor:"1,keyasint"`
		Priority  int32              `cbor:"2,keyasint"`
		Process   *resources.Process `cbor:"3,keyasint"`
		Written   resources.Resource `cbor:"4,keyasint"`
		Places    []place1           `cbor:"5,keyasint"`
		Implied   bool               `cbor:"6,keyasint"`
		Broadcast bool               `cbor:"7,keyasint"`
		Lost      []struct {
			Subcluster string
			Container  struct{ Container, Node string }
		} `cbor:"8,keyasint"`
	}
}

// endings1 numbers the ways in which an application ended. The first is one that was forgotten, and the next
// three are those of one that closed.
var endings1 = []events.Reason{
	"", events.ReasonFinished, events.ReasonCancelled, events.ReasonRemoved,
	events.ReasonHoldExpired, events.ReasonBadRequestCount, events.ReasonQueueForbidden, events.ReasonPolicyRejects,
	events.ReasonTooLarge, events.ReasonUnknownResource, events.ReasonUnknownNode, events.ReasonNoActiveSubcluster,
	events.ReasonNoEligibleSubcluster, events.ReasonNoCapacity, events.ReasonQuota,
}

func (r *reader) readFormat1() error {
	var old header1
	if err := r.items.Decode(&old); err != nil {
		return err
	}
	r.header = old.upgrade()
	if err := r.begin(); err != nil {
		return err
	}
	slots := old.slots()
	unused := map[*state.Node]resources.Vector{}
	err := each(r.items, old.Nodes, func(n *node1) error {
		saved := node{Subcluster: n.Subcluster, Name: n.Name, Rack: n.Rack, Label: n.Label, State: n.State, Reports: n.Reports, Ticket: n.Ticket}
		for _, a := range n.Capacity {
			saved.Capacity = append(saved.Capacity, amount{Name: a.Name, Value: a.Value, Unit: a.Unit})
		}
		err := r.addNode(&saved)
		if free := slots[slot1{n.Subcluster, n.Label, n.Slot}]; err == nil && free != nil {
			unused[r.subcluster(n.Subcluster).Node(n.Name)] = free
		}
		return err
	})
	if err == nil {
		err = each(r.items, old.Apps, func(a *app1) error { return r.addApp(a.upgrade(r.Now)) })
	}
	if err == nil {
		err = r.readSeen()
	}
	if err != nil {
		return err
	}
	for node, free := range unused {
		r.restoreDecimals(node, free)
	}
	return r.eachRaw(old.Closed, keyBytes+4*8, func(raw []byte) {
		number := func(i int) uint64 { return binary.LittleEndian.Uint64(raw[keyBytes+8*i:]) }
		kind := min(number(3), uint64(len(endings1)-1))
		ending := state.Ending{Reason: endings1[kind]}
		if 1 <= kind && kind <= 3 {
			ending.Outcome = state.OutcomeOf(ending.Reason)
		}
		ending.Attempt = ending.Attempts1()
		r.Remember(events.Key(raw), state.Closed{Content: number(0), Seq: number(1), DecidedSeq: number(2), Packed: ending.Pack()})
	})
}

type slot1 struct {
	subcluster ref
	label      string
	slot       int
}

// slots returns what each tracked node had free but for guesses.
func (h *header1) slots() map[slot1]resources.Vector {
	slots := map[slot1]resources.Vector{}
	for i, sub := range h.Subclusters {
		for _, pool := range sub.Pools {
			for slot, free := range pool.Room.Tracked {
				slots[slot1{ref(i + 1), pool.Label, slot}] = free
			}
			for _, hold := range pool.Room.Holds {
				for _, spot := range hold.Spots {
					key := slot1{ref(i + 1), pool.Label, spot.Slot}
					slots[key] = room.Add(slots[key], hold.Size, spot.Containers)
				}
			}
		}
	}
	return slots
}

// restoreDecimals finds the decimal point of a node's capacity, which format 1 left out: it stored 8.5 as 85. What
// the node had unused shows where the point was.
func (r *reader) restoreDecimals(node *state.Node, unused resources.Vector) {
	used := room.Add(slices.Clone(node.Idle.Vector), node.Unused(), -1)
	capacity := slices.Clone(node.Capacity)
	for at := range capacity {
		i, _ := r.Catalog.Index(capacity[at].Name)
		whole := unused.At(i) + used.At(i)
		if i == resources.VCoresIndex {
			whole = unused.At(i) + used.At(i)/resources.VCore
		}
		for a := capacity[at]; a.Decimals <= 19; a.Decimals++ {
			if amount, err := a.In(r.Catalog.Unit(i), resources.RoundDown); err == nil && amount == whole {
				capacity[at] = a
				break
			}
		}
	}
	if !slices.Equal(capacity, node.Capacity) {
		r.Correct(node, capacity)
	}
}

func (h *header1) upgrade() header {
	p := h.Progress
	upgraded := header{
		Config: h.Config, Versions: h.Versions, Parts: h.Parts, Types: h.Types, Seen: h.Seen,
		Progress: progress{
			Rules: 1, Limits: state.DefaultLimits, Seq: p.Seq, Now: p.Now, LastTick: p.LastTick, Heard: p.Heard, HeardAt: p.HeardAt, Discovered: p.Discovered,
			Stale: p.Stale, Gathering: p.Gathering, Unfinished: p.Unfinished, Reviewing: p.Reviewing, Tickets: p.Tickets,
		},
	}
	for _, saved := range h.Subclusters {
		s := saved.Standing
		sub := subcluster{
			Name: s.Name, Live: s.Live, Silent: s.Silent, Unheard: p.Stale && s.Live, SilentAt: s.SilentAt, Feedback: s.Feedback, Free: s.Free,
			Mark: mark(s.Mark), QuietSince: p.Now, Announced: s.Announced, Cause: s.Cause, Remarked: s.Remarked,
		}
		if s.Refusals.Blacklisted && sub.Mark.State == "" {
			sub.Mark = mark(state.Penalty(p.LastTick.Add(s.Refusals.Until - p.Now)))
		}
		upgraded.Subclusters = append(upgraded.Subclusters, sub)
	}
	for _, task := range h.Tasks {
		if a := task.Ask; a != nil {
			upgraded.Pending = append(upgraded.Pending, pendingAsk{
				task.App, a.ID, a.Seq, a.Total, places1(a.Places), a.Sized, a.Resource, a.Process, a.Priority, payload{a.Payload.Seq, a.Payload.Bytes}, a.Conflict,
			})
		}
	}
	return upgraded
}

func places1(places []place1) []place {
	return convert(places, func(p place1) place { return place{p.Name, p.Count, p.Strict} })
}

// upgrade takes attempts to have started now, since their start was not kept.
func (a *app1) upgrade(now time.Duration) *app {
	upgraded := &app{
		Tenant: a.Tenant, Name: a.Name, Queue: a.Queue, Seq: a.Seq, DecidedSeq: a.DecidedSeq, Content: a.Content,
		Age: now, Priority: a.Priority, Attempt: a.Attempt, Home: a.Home, First: a.First.upgrade(),
	}
	label := ""
	if w := a.Wishes; w != nil {
		upgraded.Wishes = &wishes{
			Blacklist: w.Blacklist, Places: places1(w.Places), Nodes: w.Nodes, Short: w.Short, PatientUntil: w.PatientUntil, TraceParent: w.TraceParent, TraceState: w.TraceState,
		}
		if w.Label != "" {
			label, upgraded.Wishes.Labels = w.Label, []string{w.Label}
		}
	}
	switch {
	case a.Home != 0:
		upgraded.Phase, upgraded.Run = state.Placed, &attempt{Label: label, Started: now, Expected: state.Usual{}.Expects(0), Untracked: a.Untracked}
	case a.First.Waiter != nil:
		upgraded.Age = a.First.Waiter.Since
	}
	if a.Life == nil {
		return upgraded
	}
	l := &life{Away: a.Life.Away, Stopped: a.Life.Stopped, Refused: convert(a.Life.Refused, func(name string) refusal { return refusal{Subcluster: name} })}
	for _, s := range a.Life.Specs {
		l.Specs = append(l.Specs, spec{s.Priority, s.Process})
	}
	for i := range a.Life.Demands {
		l.Demands = append(l.Demands, a.Life.Demands[i].upgrade())
	}
	for _, c := range a.Life.Containers {
		l.Containers = append(l.Containers, container{
			Name: c.Name, Subcluster: c.Subcluster, Over: c.State == 1 || c.State > 1 && c.Subcluster != a.Home && !slices.Contains(l.Away, c.Subcluster),
			Early: c.State > 1, Lost: c.State == 3, Demand: c.Demand, Node: c.Node, GrantSeq: c.GrantSeq, Guessed: c.Reserved,
		})
		if c.State == 0 && a.Home != 0 {
			upgraded.Phase, upgraded.Run.Granted = state.Running, now
		}
	}
	upgraded.Life = l
	return upgraded
}

func (d *demand1) upgrade() demand {
	upgraded := demand{ID: d.ID, Unsized: !d.Sized, Size: d.Size, Count: d.Count, Matched: d.Matched, Payload: payload{d.Payload.Seq, d.Payload.Bytes}}
	if len(d.Size) > resources.VCoresIndex {
		d.Size[resources.VCoresIndex] = min(d.Size[resources.VCoresIndex], math.MaxInt64/resources.VCore) * resources.VCore
	}
	for _, p := range d.Parts {
		t := p.Tally
		kept := part{Subcluster: p.Subcluster, Places: places1(t.Places), Unplanned: t.Reserved, Total: t.Total, Granted: t.Granted, Matched: t.Matched, Strict: t.Strict}
		for _, l := range t.Lapses {
			kept.Lapses = append(kept.Lapses, lapse{l.At, l.Containers})
		}
		upgraded.Parts = append(upgraded.Parts, kept)
	}
	if w := d.Waiter; w != nil {
		upgraded.Waiter = &waiter{Since: w.Since, Reason: w.Reason}
	}
	if t := d.Detail; t != nil {
		upgraded.Detail = &detail{Seq: t.Seq, Priority: t.Priority, Process: t.Process, Written: t.Written, Places: places1(t.Places), Implied: t.Implied, Broadcast: t.Broadcast}
		for _, l := range t.Lost {
			upgraded.Detail.Lost = append(upgraded.Detail.Lost, loss{l.Subcluster, l.Container.Container, l.Container.Node})
		}
	}
	return upgraded
}
