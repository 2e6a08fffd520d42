package state

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/fxamacker/cbor/v2"

	"github.com/heddle-io/heddle/internal/config"
	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/resources"
	"github.com/heddle-io/heddle/internal/router/room"
)

// ErrNewerFormat says that a later release wrote a snapshot.
var ErrNewerFormat = errors.New("the snapshot has a newer format than this release reads")

var errInconsistent = errors.New("its records do not agree with each other")

// restorer reads a snapshot into a new state.
type restorer struct {
	*State
	items   *cbor.Decoder
	header  savedHeader
	waiters []restoredWaiter
	reasons map[events.Reason]events.Reason // so that waiters share the strings
}

type restoredWaiter struct {
	ticket uint64
	waiter *Waiter
	reason events.Reason
}

// Restore reads a snapshot.
func Restore(from io.Reader) (*State, error) {
	r := &restorer{State: New(), items: decoding.NewDecoder(from), reasons: map[events.Reason]events.Reason{}}
	for _, read := range []func() error{r.readHeader, r.readSubclusters, r.readNodes, r.readApps, r.readTasks, r.readMemories} {
		if err := read(); err != nil {
			return nil, fmt.Errorf("restore the router's state: %w", err)
		}
	}
	for _, sub := range r.Subclusters {
		sub.State = sub.currentState()
		sub.Usable = sub.State == events.SubclusterActive
	}
	r.Progress, r.Unannounced = r.header.Progress, true
	return r.State, nil
}

func (r *restorer) readHeader() error {
	var format int
	if err := r.items.Decode(&format); err != nil {
		return err
	}
	if format > Format {
		return fmt.Errorf("%w: it is %d, and this release reads up to %d", ErrNewerFormat, format, Format)
	}
	if err := r.items.Decode(&r.header); err != nil {
		return err
	}
	for _, t := range r.header.Types[min(r.Catalog.Len(), len(r.header.Types)):] {
		if _, err := r.Catalog.Declare(t.Name, t.Unit); err != nil {
			return err
		}
	}
	c, err := config.Decode(r.header.Config)
	if err != nil {
		return err
	}
	r.Progress, r.Versions, r.parts = r.header.Progress, r.header.Versions, r.header.Parts
	r.useConfig(c)
	return nil
}

func (r *restorer) readSubclusters() (err error) {
	for i, saved := range r.header.Subclusters {
		if i == events.MaxSubclusters || r.ensureSubcluster(saved.Standing.Name).Index != i {
			return errInconsistent
		}
		sub := r.Subclusters[i]
		sub.Standing = saved.Standing
		for _, pool := range saved.Pools {
			if sub.editPool(pool.Label).Room, err = room.Restore(pool.Room); err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *restorer) subcluster(ref subclusterRef) *Subcluster {
	if ref < 1 || int(ref) > len(r.Subclusters) {
		return nil
	}
	return r.Subclusters[ref-1]
}

func (r *restorer) readNodes() error {
	var capacity resources.Resource // the last node's, which the next often shares
	var saved savedNode
	for range r.header.Nodes {
		if err := r.items.Decode(&saved); err != nil {
			return err
		}
		if !slices.EqualFunc(capacity, saved.Capacity, func(a resources.Amount, b savedAmount) bool { return a == b.amount() }) {
			capacity = make(resources.Resource, len(saved.Capacity))
			for i, amount := range saved.Capacity {
				capacity[i] = amount.amount()
			}
		}
		sub := r.subcluster(saved.Subcluster)
		if sub == nil || sub.nodes[saved.Node] != nil {
			return errInconsistent
		}
		node := &Node{Slot: saved.Slot, Ticket: saved.Ticket, Member: events.Member{
			Node: saved.Node, Rack: saved.Rack, Label: saved.Label, Capacity: capacity, State: saved.State, Reports: saved.Reports,
		}}
		if pool := r.knowNode(sub, node); node.Slot != room.Anywhere && !pool.Room.Has(node.Slot) {
			return errInconsistent
		}
		sub.nodes[node.Node] = node
		r.nodeCount++
		r.Resolver.Learn(node.machine(sub))
	}
	return nil
}

func (a savedAmount) amount() resources.Amount {
	return resources.Amount{Name: a.Name, Value: a.Value, Unit: a.Unit}
}

func (r *restorer) readApps() error {
	var saved savedApp
	for range r.header.Apps {
		saved = savedApp{First: savedDemand{Size: saved.First.Size[:0]}}
		if err := r.items.Decode(&saved); err != nil {
			return err
		}
		if !r.restoreApp(&saved) {
			return fmt.Errorf("application %s/%s: %w", saved.Tenant, saved.Name, errInconsistent)
		}
	}
	slices.SortFunc(r.waiters, func(a, b restoredWaiter) int { return cmp.Compare(a.ticket, b.ticket) })
	for _, w := range r.waiters {
		r.enqueue(w.waiter, w.reason)
	}
	for _, sub := range r.Subclusters {
		for _, load := range sub.loads {
			slices.SortStableFunc(load.unseen, func(a, b *Container) int { return cmp.Compare(a.grantSeq, b.grantSeq) })
		}
	}
	return nil
}

func (r *restorer) restoreApp(saved *savedApp) bool {
	app := &App{
		Tenant: r.tenant(saved.Tenant), Name: saved.Name, Queue: r.queue(saved.Queue), Wishes: saved.Wishes,
		Seq: saved.Seq, DecidedSeq: saved.DecidedSeq, Content: saved.Content, Priority: saved.Priority, Attempt: saved.Attempt,
	}
	if w := app.Wishes; saved.First.ID != 0 || w != nil && (w.Nodes < 0 || int(w.Nodes) > len(w.Places)) {
		return false
	}
	before := r.Apps.Len()
	if r.register(app); r.Apps.Len() == before {
		return false
	}
	if home := r.subcluster(saved.Home); home != nil {
		r.moveIn(app, home, saved.Untracked)
	}
	return r.restoreDemand(app, &app.First, &saved.First) && (saved.Life == nil || r.restoreLife(app, saved.Life))
}

func (r *restorer) restoreDemand(app *App, d *Demand, saved *savedDemand) bool {
	*d = Demand{App: app, ID: saved.ID, Count: saved.Count, Matched: saved.Matched, Payload: saved.Payload, Detail: saved.Detail}
	if saved.Sized && len(saved.Size) <= r.Catalog.Len() {
		d.Size = r.retain(r.size(saved.Size))
	} else if d.Detail == nil || len(saved.Parts) > 0 {
		return false
	}
	for _, part := range saved.Parts {
		sub := r.subcluster(part.Subcluster)
		if sub == nil {
			return false
		}
		d.Parts = append(d.Parts, Part{Subcluster: sub, Tally: part.Tally})
		for _, lapse := range part.Tally.Lapses {
			r.timeLapse(d, sub, lapse.At)
		}
	}
	r.recount(d)
	if saved := saved.Waiter; saved != nil {
		r.reasons[saved.Reason] = cmp.Or(r.reasons[saved.Reason], saved.Reason)
		w := &Waiter{Demand: d, Since: saved.Since, Ticket: saved.Ticket}
		if sub := r.subcluster(saved.KeptOn); sub != nil && d.Size != nil {
			r.keepRoom(w, sub, saved.Short)
		}
		if d.Size != nil {
			r.keepQuota(w, saved.QuotaShort)
		}
		r.waiters = append(r.waiters, restoredWaiter{w.Ticket, w, r.reasons[saved.Reason]})
	}
	return true
}

func (r *restorer) restoreLife(app *App, saved *savedLife) bool {
	app.Life = &Life{Refused: saved.Refused, Stopped: saved.Stopped}
	for _, ref := range saved.Away {
		sub := r.subcluster(ref)
		if sub == nil {
			return false
		}
		r.visit(app, sub)
	}
	for i := range saved.Demands {
		d := &Demand{}
		if saved := &saved.Demands[i]; saved.ID <= 0 || saved.Detail == nil || app.Demand(saved.ID) != nil || !r.restoreDemand(app, d, saved) {
			return false
		}
		if r.addDemand(d); i == 0 {
			for _, spec := range saved.Specs {
				app.Asks().assign(spec.Priority, &spec.Process)
			}
		}
		app.Asks().indexPriority(d)
	}
	for _, saved := range saved.Containers {
		c := &Container{Name: saved.Name, Node: saved.Node, Subcluster: r.subcluster(saved.Subcluster), State: saved.State}
		if r.addContainer(app, c); c.State == Running {
			if c.Demand = app.Demand(saved.Demand); c.Demand == nil || c.Demand.Part(c.Subcluster) == nil {
				return false
			}
			c.grantSeq, c.reserved = saved.GrantSeq, saved.Reserved
			c.Subcluster.addLoad(c)
		}
	}
	return true
}

func (r *restorer) readTasks() error {
	for _, saved := range r.header.Tasks {
		task := Task{Ask: saved.Ask}
		if task.App, _ = r.Apps.Get(saved.App); task.App != nil && task.Ask == nil {
			if task.Demand = task.App.Demand(saved.ID); task.Demand == nil {
				return errInconsistent
			}
		}
		r.agenda = append(r.agenda, task)
	}
	return nil
}

func (r *restorer) readMemories() error {
	if err := readMemory(r.items, &r.seen, r.header.Seen, r.Limits.EventIDs); err != nil {
		return err
	}
	return readMemory(r.items, &r.closed, r.header.Closed, r.Limits.Closed)
}

func readMemory[V any](items *cbor.Decoder, m *memory[V], entries, limit int) error {
	m.index = make(map[uint64]uint32, min(max(entries, 0), limit))
	var raw []byte
	var piece []remembered[V]
	for ; entries > 0; entries -= chunkEntries {
		if err := items.Decode(&raw); err != nil {
			return err
		}
		n := len(raw) / binary.Size(remembered[V]{})
		piece = slices.Grow(piece[:0], n)[:n]
		if _, err := binary.Decode(raw, binary.LittleEndian, piece); err != nil {
			return err
		}
		for _, entry := range piece {
			m.add(entry.Key, entry.Value, limit)
		}
	}
	return nil
}
