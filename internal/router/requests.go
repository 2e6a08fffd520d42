package router

import (
	"math"
	"slices"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/resources"
	"github.com/heddle-io/heddle/internal/router/split"
	"github.com/heddle-io/heddle/internal/router/state"
)

// reconcile brings what subclusters have been asked for in line with what a demand wants.
func (r *Router) reconcile(d *state.Demand) {
	r.tellLosses(d)
	if d.ID != 0 && len(d.Parts) > 0 && (d.Gap() <= 0 || slices.ContainsFunc(d.Parts, func(p state.Part) bool { return r.splitter.Evacuating(d, &p) })) {
		r.send(d, d.Size, r.splitter.Withdraw(d))
		if d.Gap() > 0 {
			r.merging.stop() // what is asked anew must not be recorded before what was withdrawn
		}
	}
	if d.Gap() > 0 {
		r.survey.ChooseSubclusters(d)
		r.act(d)
	}
}

// deal asks the subclusters that the survey found open for as much of a demand as room and quota allow,
// and holds the rest.
func (r *Router) deal(d *state.Demand) {
	v := r.survey
	n := min(d.Gap(), d.App.Queue.Account.QuotaAllows(v.Size))
	r.send(d, v.Size, r.splitter.Deal(d, v, n))
	if d.Gap() > 0 {
		if v.ChooseSubclusters(d); v.Placeable() {
			r.giveUpOnOverflow(d)
		} else {
			r.hold(d)
		}
	}
}

// giveUpOnOverflow ends a demand that has room left but could not use it, which only a running total at
// the limit of its 32 bits can cause.
func (r *Router) giveUpOnOverflow(d *state.Demand) {
	r.reject(d, events.ReasonLimit, "the running total of this id is at its limit; ask with a new id")
}

// send tells each subcluster whose running total or whose node and rack entries change.
func (r *Router) send(d *state.Demand, size *state.Size, claims []split.Claim) {
	var more [events.MaxSubclusters]int32
	concerned := r.splitter.Concerned()
	for _, claim := range claims {
		if more[claim.Subcluster] = int32(claim.More); claim.More != 0 {
			concerned.Add(claim.Subcluster)
		}
	}
	for i := range concerned.All() {
		sub := r.state.Subclusters[i]
		var part state.Part
		if existing := d.Part(sub); existing != nil {
			part = *existing
		}
		total := state.Place{Name: events.Any, Count: part.Total, Strict: part.Strict}
		if more[i] != 0 {
			total.Count = int32(min(int64(max(part.Total, part.Granted))+int64(more[i]), math.MaxInt32))
		}
		if r.places = r.places[:0]; d.ID == 0 {
			r.places = append(r.places, part.Places...)
		} else {
			r.places = r.splitter.Places(r.places, i, total.Count > 0)
		}
		if total.Count == part.Total && slices.Equal(r.places, part.Places) {
			continue
		}
		for _, sent := range part.Places {
			if !slices.ContainsFunc(r.places, func(p state.Place) bool { return p.Name == sent.Name }) {
				r.places = append(r.places, state.Place{Name: sent.Name})
			}
		}
		before := r.bytes
		asks := r.appendAsks(nil, d, size, r.places, total, more[i] > 0)
		r.request(d, sub, asks, r.bytes-before)
	}
}

func request(app *state.App, sub *state.Subcluster) events.ContainersRequested {
	return events.ContainersRequested{
		Tenant: app.Tenant.Name, App: app.Name, Queue: app.Queue.Name, AppPriority: app.Priority,
		Subcluster: sub.Name, Attempt: app.Attempt, Label: app.Label(),
	}
}

// appendAsks appends a demand's entries for one subcluster, the total last.
func (r *Router) appendAsks(asks []events.RequestedAsk, d *state.Demand, size *state.Size, places []state.Place, total state.Place, withPayload bool) []events.RequestedAsk {
	asks = slices.Grow(asks, len(places)+1)
	detail := d.Details()
	each := entryBytes(size, detail.Process)
	entry := func(place state.Place) events.RequestedAsk {
		r.bytes += each + escaped*len(place.Name)
		return events.RequestedAsk{
			ID: d.ID, Name: place.Name, Count: place.Count, Priority: detail.Priority, Resource: size.Resource,
			Relax: !place.Strict, Process: detail.Process,
		}
	}
	for _, place := range places {
		asks = append(asks, entry(place))
	}
	last := entry(total)
	if withPayload && d.Payload.Seq != 0 {
		r.bytes += int(d.Payload.Bytes)
		if r.in != nil && d.Payload.Seq == r.in.Seq {
			last.Payload = r.in.Payload(d.ID)
		} else {
			last.PayloadSeq = d.Payload.Seq
		}
	}
	return append(asks, last)
}

// maxRequestBytes bounds the entries of one request that are merged or that one demand may have. Twice that,
// for entries that are cancelled as others are added, and a payload still fit a message of 1 MB.
const maxRequestBytes = 320 << 10

// escaped is the most bytes that JSON takes for one byte of a name.
const escaped = 6

// entryBytes bounds the encoded size of one entry of a request, without its name and payload.
func entryBytes(size *state.Size, process *resources.Process) int {
	const fixed, amount = 200, 40
	n := fixed
	if size != nil {
		for _, a := range size.Resource {
			n += len(a.Name) + amount
		}
	} else {
		n += resources.MaxTypes * (events.MaxNameBytes + amount)
	}
	if process != nil {
		n += 9 * amount
		for _, a := range process.External {
			n += escaped*len(a.Name) + amount
		}
	}
	return n
}

// placesThatFit counts how many of a demand's nodes and racks one request has room for, and bounds their size.
func placesThatFit(places []state.Place, size *state.Size, process *resources.Process) (n, bytes int) {
	each := entryBytes(size, process)
	for _, place := range places[:min(len(places), events.MaxLocalityNames)] {
		next := bytes + each + escaped*len(place.Name)
		if next > maxRequestBytes {
			break
		}
		n, bytes = n+1, next
	}
	return n, bytes
}

// merging lets the demands of one application that are decided one after another share a request to each
// subcluster. Recording the merged request then gives the same state, because no demand is in it twice and
// nothing came between but other requests and containers.held of that application.
type merging struct {
	app      *state.App
	requests map[*state.Subcluster]*merged
	last     *state.Demand
	demands  map[*state.Demand]bool
}

type merged struct {
	request *events.ContainersRequested
	last    *state.Demand
	bytes   int
}

func (m *merging) stop() { m.app = nil }

// request publishes and records a demand's entries for a subcluster.
func (r *Router) request(d *state.Demand, sub *state.Subcluster, asks []events.RequestedAsk, bytes int) {
	m := &r.merging
	if m.app != d.App || m.last != d && m.demands[d] {
		*m = merging{app: d.App, requests: map[*state.Subcluster]*merged{}, demands: map[*state.Demand]bool{}}
	}
	m.last, m.demands[d] = d, true
	own := request(d.App, sub)
	own.Asks = asks
	if open := m.requests[sub]; open != nil && open.last != d && open.bytes+bytes <= maxRequestBytes {
		open.request.Asks, open.last, open.bytes = append(open.request.Asks, asks...), d, open.bytes+bytes
	} else {
		m.requests[sub] = &merged{request: &own, last: d, bytes: bytes}
		r.publish(d.App, &own)
	}
	r.must(r.state.RecordOutput(&own))
}
