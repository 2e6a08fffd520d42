package state

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"io"
	"maps"
	"slices"

	"github.com/klauspost/compress/s2"

	"github.com/heddle-io/heddle/internal/resources"
)

// Snapshot is the state as it was at one moment, gathered while the state moves on. Applications are
// encoded a slice at a time, and any that is about to change is encoded first (see edit). All else is
// small or never changes in place, and is taken at the start.
type Snapshot struct {
	state  *State
	header savedHeader
	refs   map[*Subcluster]subclusterRef
	nodes  [][]*Node // by subcluster
	seen   [][]remembered[uint64]
	closed [][]remembered[Closed]

	next     uint64 // the sequence from which applications have yet to be visited
	open     bytes.Buffer
	blocks   [][]byte // of encoded applications, compressed so that a snapshot adds little to the heap
	scratch  savedApp
	payloads []uint64
	err      error
}

const (
	appsPerAdvance = 2_000
	blockBytes     = 256 << 10
)

// BeginSnapshot starts a snapshot of the state as it is now. One that is under way is completed first.
func (s *State) BeginSnapshot() *Snapshot {
	for s.saving != nil {
		s.saving.Advance()
	}
	snap := &Snapshot{state: s, refs: map[*Subcluster]subclusterRef{}, seen: s.seen.entries(), closed: s.closed.entries()}
	snap.header = savedHeader{
		Progress: s.Progress, Config: s.Config.Document(), Versions: s.Versions, Parts: slices.Clone(s.parts),
		Nodes: s.nodeCount, Apps: s.Apps.Len(), Seen: s.seen.len(), Closed: s.closed.len(),
	}
	for i := range s.Catalog.Len() {
		snap.header.Types = append(snap.header.Types, resources.Amount{Name: s.Catalog.Name(i), Unit: s.Catalog.Unit(i)})
	}
	for i, sub := range s.Subclusters {
		saved := savedSubcluster{Standing: sub.Standing}
		for _, label := range slices.Sorted(maps.Keys(sub.Pools)) {
			saved.Pools = append(saved.Pools, savedPool{Label: label, Room: sub.Pools[label].Room.Save()})
		}
		snap.header.Subclusters = append(snap.header.Subclusters, saved)
		snap.nodes = append(snap.nodes, slices.AppendSeq(make([]*Node, 0, len(sub.nodes)), maps.Values(sub.nodes)))
		snap.refs[sub] = subclusterRef(i + 1)
	}
	for _, task := range s.agenda {
		snap.header.Tasks = append(snap.header.Tasks, snap.saveTask(task))
	}
	s.epoch++
	s.saving = snap
	return snap
}

func (snap *Snapshot) saveTask(task Task) savedTask {
	switch {
	case task.App == nil || task.App.Closed:
		return savedTask{}
	case task.Ask != nil:
		snap.keepPayload(task.Ask.Payload)
		return savedTask{App: task.App.Seq, Ask: task.Ask}
	}
	return savedTask{App: task.App.Seq, ID: task.Demand.ID}
}

func (snap *Snapshot) keepPayload(payload Payload) {
	if payload.Seq != 0 {
		snap.payloads = append(snap.payloads, payload.Seq)
	}
}

// edit must come before any change to an application that a snapshot would show.
func (s *State) edit(app *App) *App {
	if s.saving != nil && app.epoch != s.epoch {
		s.saving.add(app)
	}
	return app
}

// Advance does a few milliseconds of the work, on the goroutine that owns the state.
func (snap *Snapshot) Advance() (done bool) {
	s := snap.state
	if s.saving != snap {
		return true
	}
	done = true
	left := appsPerAdvance
	s.Apps.Ascend(snap.next, func(seq uint64, app *App) bool {
		if seq > snap.header.Progress.Seq {
			return false
		}
		if left <= 0 {
			snap.next, done = seq, false
			return false
		}
		s.edit(app)
		left -= 1 + app.Asks().Len() + app.Records()
		return true
	})
	if done {
		snap.closeBlock()
		s.saving = nil
	}
	return done
}

func (snap *Snapshot) add(app *App) {
	app.epoch = snap.state.epoch
	saved := &snap.scratch
	*saved = savedApp{
		Tenant: app.Tenant.Name, Name: app.Name, Queue: app.Queue.Name, Home: snap.refs[app.Home], Untracked: app.untracked,
		Seq: app.Seq, DecidedSeq: app.DecidedSeq, Content: app.Content, Priority: app.Priority, Attempt: app.Attempt,
		First: snap.saveDemand(&app.First, saved.First.Parts[:0]), Wishes: app.Wishes, Life: snap.saveLife(app),
	}
	snap.err = cmp.Or(snap.err, encoding.MarshalToBuffer(saved, &snap.open))
	if snap.open.Len() >= blockBytes {
		snap.closeBlock()
	}
}

func (snap *Snapshot) closeBlock() {
	snap.blocks = append(snap.blocks, bytes.Clone(s2.Encode(nil, snap.open.Bytes())))
	snap.open.Reset()
}

func (snap *Snapshot) saveDemand(d *Demand, parts []savedPart) savedDemand {
	saved := savedDemand{ID: d.ID, Sized: d.Size != nil, Count: d.Count, Matched: d.Matched, Payload: d.Payload, Parts: parts, Detail: d.Detail}
	if d.Size != nil {
		saved.Size = d.Size.Vector
	}
	for _, part := range d.Parts {
		saved.Parts = append(saved.Parts, savedPart{Subcluster: snap.refs[part.Subcluster], Tally: part.Tally})
	}
	if w := d.Waiter; w != nil {
		saved.Waiter = &savedWaiter{Since: w.Since, Ticket: w.Ticket, Reason: w.Reason()}
		if w.Kept != nil {
			saved.Waiter.KeptOn, saved.Waiter.Short = snap.refs[w.Kept.Subcluster], w.Kept.Keep.Short
		}
		if w.KeepsQuota() {
			saved.Waiter.QuotaShort = d.App.Queue.Account.Keep.Short
		}
	}
	snap.keepPayload(d.Payload)
	return saved
}

func (snap *Snapshot) saveLife(app *App) *savedLife {
	life := app.Life
	if life == nil {
		return nil
	}
	saved := &savedLife{Refused: life.Refused, Stopped: life.Stopped}
	for _, sub := range life.Away {
		saved.Away = append(saved.Away, snap.refs[sub])
	}
	if life.asks != nil {
		for priority, spec := range life.asks.adapter.All() {
			saved.Specs = append(saved.Specs, savedSpec{Priority: priority, Process: *spec})
		}
		for d := range app.DemandsFrom(1) {
			saved.Demands = append(saved.Demands, snap.saveDemand(d, nil))
		}
	}
	for _, c := range life.containers {
		container := savedContainer{Name: c.Name, Subcluster: snap.refs[c.Subcluster], State: c.State}
		if c.State == Running {
			container.Node, container.Demand, container.GrantSeq, container.Reserved = c.Node, c.Demand.ID, c.grantSeq, c.reserved
		}
		saved.Containers = append(saved.Containers, container)
	}
	return saved
}

// PayloadSeqs returns, in order, the inputs whose payloads may still be needed. The snapshot must be done.
func (snap *Snapshot) PayloadSeqs() []uint64 {
	slices.Sort(snap.payloads)
	snap.payloads = slices.Compact(snap.payloads)
	return snap.payloads
}

// WriteTo writes a snapshot that is done. Any goroutine may call it.
func (snap *Snapshot) WriteTo(w io.Writer) (int64, error) {
	out := &itemWriter{to: w, err: snap.err}
	out.item(Format)
	out.item(&snap.header)
	snap.writeNodes(out)
	var block []byte
	for _, compressed := range snap.blocks {
		var err error
		if block, err = s2.Decode(block[:cap(block)], compressed); err != nil {
			return out.written, err
		}
		out.buffer.Write(block)
		out.flush()
	}
	writeMemory(out, snap.seen)
	writeMemory(out, snap.closed)
	out.flush()
	return out.written, out.err
}

// writeNodes writes the nodes in the order in which the resolver learnt them.
func (snap *Snapshot) writeNodes(out *itemWriter) {
	type located struct {
		*Node
		subcluster subclusterRef
	}
	all := make([]located, 0, snap.header.Nodes)
	for i, nodes := range snap.nodes {
		for _, node := range nodes {
			all = append(all, located{node, subclusterRef(i + 1)})
		}
	}
	slices.SortFunc(all, func(a, b located) int { return cmp.Compare(a.Ticket, b.Ticket) })
	var saved savedNode
	for _, n := range all {
		saved = savedNode{
			Subcluster: n.subcluster, Node: n.Member.Node, Rack: n.Rack, Label: n.Label, Capacity: saved.Capacity[:0],
			State: n.State, Reports: n.Reports, Slot: n.Slot, Ticket: n.Ticket,
		}
		for _, amount := range n.Capacity {
			saved.Capacity = append(saved.Capacity, savedAmount{Name: amount.Name, Value: amount.Value, Unit: amount.Unit})
		}
		out.item(&saved)
	}
}

// writeMemory writes entries in byte strings of chunkEntries each, wherever the pieces happen to end.
func writeMemory[V any](out *itemWriter, pieces [][]remembered[V]) {
	full := chunkEntries * binary.Size(remembered[V]{})
	var raw []byte
	for _, piece := range pieces {
		var err error
		raw, err = binary.Append(raw, binary.LittleEndian, piece)
		if out.err = cmp.Or(out.err, err); len(raw) >= full {
			out.item(raw[:full])
			raw = append(raw[:0], raw[full:]...)
		}
	}
	if len(raw) > 0 {
		out.item(raw)
	}
}

// itemWriter writes CBOR items in large pieces, and keeps the first error.
type itemWriter struct {
	to      io.Writer
	buffer  bytes.Buffer
	written int64
	err     error
}

func (w *itemWriter) item(value any) {
	w.err = cmp.Or(w.err, encoding.MarshalToBuffer(value, &w.buffer))
	if w.buffer.Len() >= blockBytes {
		w.flush()
	}
}

func (w *itemWriter) flush() {
	if w.err == nil {
		var n int64
		n, w.err = w.buffer.WriteTo(w.to)
		w.written += n
	}
	w.buffer.Reset()
}
