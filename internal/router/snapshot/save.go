package snapshot

import (
	"bytes"
	"cmp"
	"maps"
	"slices"

	"github.com/klauspost/compress/s2"

	"github.com/heddle-io/heddle/internal/router/facts"
	"github.com/heddle-io/heddle/internal/router/room"
	"github.com/heddle-io/heddle/internal/router/state"
)

// Snapshot is a state as it was at one moment, gathered while the state moves on. Applications are encoded a slice
// at a time, and any that is about to change is encoded first. All else is small or never changes in place, and is
// taken at the start.
type Snapshot struct {
	state  *state.State // nil once it is done
	onDone func()
	header header
	refs   map[*state.Subcluster]ref
	nodes  []located
	closed [][]state.Remembered[state.Closed]
	seen   [][]state.Remembered[uint64]
	ended  [][]state.Remembered[uint8]

	next     uint64 // the sequence from which applications have yet to be visited
	open     bytes.Buffer
	blocks   [][]byte // of encoded applications, compressed so that a snapshot adds little to the heap
	packed   []byte
	scratch  app
	payloads []uint64
	err      error
}

type located struct {
	*state.Known
	subcluster ref
}

const (
	appsPerAdvance = 500
	blockBytes     = 256 << 10
)

// Begin starts a snapshot of a state, of which no other may be under way, and of the demands on its agenda.
func Begin(s *state.State, agenda []*state.Demand, onDone func()) *Snapshot {
	snap := &Snapshot{state: s, onDone: onDone, refs: map[*state.Subcluster]ref{}, closed: s.Closed.Entries(), seen: s.Seen.Entries(), ended: s.Ended.Entries()}
	h := &snap.header
	*h = header{
		Progress: progress(s.Progress), Config: s.Config.Document(), Versions: s.Versions, Parts: slices.Clone(s.Parts), Types: s.Catalog.Types(),
		Closed: s.Closed.Len(), Apps: s.Apps.Len(), Seen: s.Seen.Len(), Ended: s.Ended.Len(),
	}
	for i, sub := range s.Subclusters {
		h.Subclusters, snap.refs[sub] = append(h.Subclusters, saveSubcluster(sub)), ref(i+1)
		for node := range sub.Nodes {
			snap.nodes = append(snap.nodes, located{node.Known, ref(i + 1)})
		}
	}
	h.Nodes = len(snap.nodes)
	for key, e := range s.Estimates {
		h.Estimates = append(h.Estimates, estimate{key.Tenant, key.Queue, e.Runs, e.Seq})
	}
	for _, ask := range s.Pending {
		if ask.App.Phase != state.Over {
			h.Pending = append(h.Pending, pendingAsk{
				ask.App.Seq, ask.ID, ask.Seq, ask.Total, savePlaces(ask.Places), ask.Sized, ask.Resource, ask.Process, ask.Priority, snap.savePayload(ask.Payload), ask.Conflict,
			})
		}
	}
	for _, d := range agenda {
		if d.App.Phase != state.Over {
			h.Agenda = append(h.Agenda, demandRef{d.App.Seq, d.ID})
		}
	}
	s.BeginSaving(snap.add)
	return snap
}

func saveSubcluster(sub *state.Subcluster) subcluster {
	saved := subcluster{
		Name: sub.Name, Live: sub.Live, Silent: sub.Silent, Unheard: sub.Unheard, SilentAt: sub.SilentAt, Feedback: sub.Feedback,
		Step: sub.Step, Free: sub.Free, Mark: mark(sub.Mark), QuietSince: sub.QuietSince, Stalled: sub.Stalled, StalledAt: sub.StalledAt, Outgrown: sub.OutgrownUntil,
		Announced: sub.Announced, Cause: sub.Cause, Remarked: sub.Remarked,
	}
	tenants := slices.AppendSeq(slices.Collect(maps.Keys(sub.Refusing)), maps.Keys(sub.Bars))
	slices.Sort(tenants)
	for _, tenant := range slices.Compact(tenants) {
		refusing, bar := sub.Refusing[tenant], sub.Bars[tenant]
		saved.Tenants = append(saved.Tenants, refusals{tenant, refusing.Count, refusing.First, bar.Until, bar.For})
	}
	for _, p := range sub.SortedPools() {
		packing := p.Room.Summary.Packing()
		saved.Pools = append(saved.Pools, pool{
			Label: p.Label, Peaks: [2]peak{peak(p.Peaks[0]), peak(p.Peaks[1])}, Opened: packing.Opened,
			Past: convert(p.Past, func(past state.PastShape) pastShape { return pastShape{past.Size.Vector, past.Nodes, past.Until} }),
			Runs: convert(packing.Runs, func(r room.Run) run { return run(r) }),
			Guesses: convert(packing.Guesses, func(g room.Guess) guess {
				return guess{g.Size, convert(g.On, func(on room.Guessed) guessed { return guessed(on) }), g.Loose}
			}),
		})
	}
	return saved
}

func savePlaces(places []state.Place) []place {
	return convert(places, func(p state.Place) place { return place(p) })
}

func saveRefusals(all []state.Refusal) []refusal {
	return convert(all, func(r state.Refusal) refusal { return refusal(r) })
}

func (snap *Snapshot) savePayload(p state.Payload) payload {
	if p.Seq != 0 {
		snap.payloads = append(snap.payloads, p.Seq)
	}
	return payload(p)
}

// Advance does a few milliseconds of the work, on the goroutine that owns the state.
func (snap *Snapshot) Advance() (done bool) {
	s := snap.state
	if s == nil {
		return true
	}
	done = true
	left := appsPerAdvance
	s.Apps.Ascend(snap.next, func(seq uint64, app *state.App) bool {
		if seq > snap.header.Progress.Seq {
			return false
		}
		if left <= 0 {
			snap.next, done = seq, false
			return false
		}
		s.Save(app)
		left -= 1 + app.Asks().Len() + app.Records()
		return true
	})
	if done {
		snap.closeBlock()
		s.BeginSaving(nil)
		snap.state = nil
		snap.onDone()
	}
	return done
}

func (snap *Snapshot) add(a *state.App) {
	snap.scratch = app{
		Tenant: a.Tenant(), Name: a.Name, Queue: a.Account.Queue, Seq: a.Seq, DecidedSeq: a.DecidedSeq, Content: a.Content,
		Age: a.Age, Priority: a.Priority, Attempt: a.Attempt, Phase: a.Phase, Paused: a.Paused,
		Home: snap.refs[a.Home], Run: (*attempt)(a.Run), First: snap.saveDemand(&a.First, snap.scratch.First.Parts[:0]), Life: snap.saveLife(a),
	}
	if w := a.Wishes; w != state.NoWishes {
		snap.scratch.Wishes = &wishes{
			w.Labels, w.Blacklist, savePlaces(w.Places), w.Nodes, w.Short, w.OneRack, w.PatientUntil, w.MaxRuntime, w.Retries, w.Rerun, w.Set, w.Trace.Parent, w.Trace.State,
		}
	}
	snap.err = cmp.Or(snap.err, encoding.MarshalToBuffer(&snap.scratch, &snap.open))
	if snap.open.Len() >= blockBytes {
		snap.closeBlock()
	}
}

func (snap *Snapshot) closeBlock() {
	snap.packed = s2.Encode(snap.packed[:cap(snap.packed)], snap.open.Bytes())
	snap.blocks = append(snap.blocks, bytes.Clone(snap.packed))
	snap.open.Reset()
}

func (snap *Snapshot) saveDemand(d *state.Demand, parts []part) demand {
	saved := demand{Parts: parts, ID: d.ID, Unsized: d.Size == nil, Count: d.Count, Matched: d.Matched, Payload: snap.savePayload(d.Payload), Waiter: saveWaiter(d)}
	if d.Size != nil {
		saved.Size = d.Size.Vector
	}
	for _, p := range d.Parts {
		kept := part{
			Subcluster: snap.refs[p.Subcluster()], Places: savePlaces(p.Places), Guessed: p.Guessed, Total: p.Total, Granted: p.Granted, Matched: p.Matched, Strict: p.Strict,
			Lapses: convert(p.Lapses, func(l state.Lapse) lapse { return lapse(l) }),
			Spots:  convert(p.Spots, func(spot *state.Spot) facts.Spot { return facts.Spot{Node: spot.Node.Node, Containers: spot.Count} }),
		}
		if p.Size.Key != d.Size.Key {
			kept.Size = p.Size.Vector
		}
		saved.Parts = append(saved.Parts, kept)
	}
	if t := d.Detail; t != nil {
		lost := convert(t.Lost, func(l state.Loss) loss { return loss{l.Subcluster, l.Container.Container, l.Container.Node} })
		saved.Detail = &detail{t.Seq, t.Priority, t.Process, t.Written, savePlaces(t.Places), t.Implied, t.Broadcast, saveRefusals(t.Refused), lost}
	}
	return saved
}

func saveWaiter(d *state.Demand) *waiter {
	w, promised := d.Waiter, d.Promised()
	if w == nil {
		return nil
	}
	saved := &waiter{Since: w.Since, Work: w.Work, Told: w.Told, Reason: w.Reason(), First: promised.First}
	if r := promised.Room; r != nil {
		saved.Room, saved.RoomMade = &facts.RoomReserved{Subcluster: r.Pool.Subcluster.Name, Label: r.Pool.Label, Promise: r.Promise, Nodes: r.Nodes, Short: r.Short}, r.Made
	}
	if r := promised.Quota; r != nil {
		saved.Quota, saved.QuotaMade = &facts.QuotaReserved{Entry: r.Entry.Policy.Entry, Promise: r.Promise}, r.Made
	}
	if promised.Claim != nil {
		saved.Claim = promised.Claim.Fact
	}
	return saved
}

func (snap *Snapshot) saveLife(a *state.App) *life {
	l := a.Life
	if l == nil {
		return nil
	}
	saved := &life{
		Away: convert(l.Away, func(sub *state.Subcluster) ref { return snap.refs[sub] }), Refused: saveRefusals(l.Refused), Stopped: l.Stopped,
		Failures: l.Failures, Failure: l.Failure, FailedOn: l.FailedOn, RetryAt: l.RetryAt, Retired: l.Retired,
		YieldsTo: l.YieldsTo, Cancelled: l.Cancelled, CancelledBy: l.CancelledBy,
	}
	if a.Asks() != nil {
		for priority, process := range a.Specs() {
			saved.Specs = append(saved.Specs, spec{priority, process})
		}
	}
	for d := range a.DemandsFrom(1) {
		saved.Demands = append(saved.Demands, snap.saveDemand(d, nil))
	}
	for _, c := range a.Containers() {
		kept := container{
			Name: c.Name, Subcluster: snap.refs[c.Subcluster], Early: c.Part == nil, Node: c.NodeName, GrantSeq: c.GrantSeq,
			Guessed: c.Guessed, Lost: c.Lost, Leaving: c.Leaving, StopBy: c.StopBy,
		}
		if c.Part != nil {
			kept.Demand = c.Part.Demand.ID
		}
		if c.StandIn != nil {
			kept.StandIn = c.StandIn.Node.Node
		}
		saved.Containers = append(saved.Containers, kept)
	}
	return saved
}

// PayloadSeqs returns, in order, the inputs whose payloads may still be needed. The snapshot must be done.
func (snap *Snapshot) PayloadSeqs() []uint64 {
	slices.Sort(snap.payloads)
	snap.payloads = slices.Compact(snap.payloads)
	return snap.payloads
}
