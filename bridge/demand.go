package bridge

import (
	"slices"
	"time"

	"github.com/heddle-io/heddle/bridge/internal/naming"
	"github.com/heddle-io/heddle/internal/events"
)

// nameReuse is how many log entries after an attempt's last report a request for it is taken for a new application.
// Heddle remembers a name until a million others have closed, so before that it can only be the old one.
const nameReuse = 900_000

func keyOf(tenant, app string, attempt int32) string {
	return naming.Attempt(events.AppKey(tenant, app), attempt)
}

// demand is all that Heddle wants of the subcluster, as of a log sequence.
type demand struct {
	seq  uint64
	apps []events.DesiredApp
	// consumer is when the subcluster's consumer was made, if it has one, and unused says that it has never had an event.
	consumer time.Time
	unused   bool
	// restored is the last restore from a backup, if it was lately.
	restored *events.Restored
}

// reconcile brings the ledger in line with Heddle's demand. Either may be behind the other: the ledger after it was
// lost, Heddle after an outage, and each after a restore from a backup.
func (b *bridge) reconcile(d demand) {
	b.readings++
	b.logSeq.Store(d.seq)
	isNew := d.consumer.IsZero() || !d.consumer.Equal(b.consumer)
	if isNew {
		b.consumer = d.consumer
		b.save(entry{Consumer: d.consumer})
	}
	if d.restored != nil && !d.restored.Time.Equal(b.restored) {
		b.restored = d.restored.Time
		b.save(entry{Restored: b.restored})
	}
	for a := range b.allAttempts {
		a.request = nil
		// A federation that has never asked anything of this subcluster knows none of these names.
		if isNew && d.unused && len(d.apps) == 0 && d.restored == nil && !a.Former {
			a.Former = true
			b.closeAttempt(a)
		}
		if a.Settled.IsZero() {
			b.touch(a)
		}
	}
	for i := range d.apps {
		app := &d.apps[i]
		begun := slices.ContainsFunc(app.Progress, func(p events.DemandProgress) bool { return p.Granted > 0 })
		a := b.admit(&app.ContainersRequested, d.seq, begun)
		for _, progress := range app.Progress {
			if !a.Cleared || !a.Home {
				b.compare(a, a.ask(progress.ID), progress)
			}
		}
	}
	for c := range b.live {
		b.schedule(c)
	}
}

// requested takes in a request from the consumer.
func (b *bridge) requested(request *events.ContainersRequested, event *events.OutputEvent) {
	a := b.latest(keyOf(request.Tenant, request.App, request.Attempt))
	if a != nil && a.abandoned() && a.reading == b.readings && event.LogSeq <= a.seq {
		return // its release has overtaken it
	}
	b.admit(request, event.LogSeq, false).trace = event.Trace
}

// admit notes what Heddle wants of an attempt. With begun, Heddle has had a grant for it.
func (b *bridge) admit(request *events.ContainersRequested, seq uint64, begun bool) *attempt {
	id := attemptID{Key: keyOf(request.Tenant, request.App, request.Attempt)}
	if last := b.latest(id.Key); last != nil {
		id.Life = last.Life
		// Work that was stopped because a restored Heddle did not know it has yet to be done.
		cutShort := last.Unwanted && last.Verdict == nil
		forgotten := last.closed() && !last.Settled.IsZero() && seq > last.SettledSeq+nameReuse
		if !begun && (last.Former || cutShort || forgotten) {
			id.Life++
		}
	}
	a := b.attempt(id)
	b.identify(a, request.Tenant, request.App, request.Attempt, seq)
	if !a.Home && slices.ContainsFunc(request.Asks, func(entry events.RequestedAsk) bool { return entry.ID == 0 }) {
		a.Home, a.Set = true, request.Set
		b.saveAttempt(a)
		for _, c := range a.ask(0).containers {
			b.blameGang(c)
		}
	}
	if a.closed() {
		b.repeatVerdict(a)
		return a
	}
	if a.settling || !a.Settled.IsZero() {
		a.settling, a.Settled, a.Cleared = false, time.Time{}, false
		b.saveAttempt(a)
	}
	header := *request
	header.Asks = nil
	a.request = &header
	for _, entry := range request.Asks {
		k := a.ask(entry.ID)
		if k.take(entry, seq, b.readings) {
			a.raised = append(a.raised, k)
		}
	}
	return a
}

// identify gives an attempt its names, and notes when Heddle spoke of it.
func (b *bridge) identify(a *attempt, tenant, app string, number int32, seq uint64) {
	if a.reading != b.readings || seq > a.seq {
		a.seq, a.reading = seq, b.readings
	}
	if a.Tenant == "" {
		a.Tenant, a.App, a.Number = tenant, app, number
		b.saveAttempt(a)
	}
	b.touch(a)
}

// take applies one entry of a request, unless a later one has overtaken it. It reports whether that set the total.
func (k *ask) take(entry events.RequestedAsk, seq uint64, reading int) bool {
	if k.reading != reading {
		k.reading, k.seq, k.places = reading, 0, nil
	}
	if seq < k.seq {
		return false
	}
	k.seq = seq
	switch {
	case entry.Name == events.Any:
		if entry.Payload == nil {
			entry.Payload = k.total.Payload
		}
		k.total = entry
		return true
	case entry.Count == 0:
		delete(k.places, entry.Name)
	case k.places == nil:
		k.places = map[string]events.RequestedAsk{entry.Name: entry}
	default:
		k.places[entry.Name] = entry
	}
	return false
}

// repeatVerdict answers a request for an attempt that is over here. Either the verdict is still on its way, or Heddle
// was restored from a backup and has lost it.
func (b *bridge) repeatVerdict(a *attempt) {
	if a.Former { // its federation is back after all
		a.Former, a.Unwanted = false, true
		b.saveAttempt(a)
	}
	if a.Verdict == nil && a.Home {
		a.Verdict = &verdict{Message: "it was stopped, and Heddle was then restored from an earlier backup"}
		b.saveAttempt(a)
	}
	a.verdictSent = false
}

// compare holds Heddle's count of an ask's containers against the ledger's. Where they differ, Heddle is told
// everything again, which is harmless.
func (b *bridge) compare(a *attempt, k *ask, heddle events.DemandProgress) {
	var granted, running int32
	hasReplacement := false
	for _, c := range k.containers {
		if c.Granted {
			granted++
		}
		if c.Granted && !c.State.Ended() {
			running++
		}
		if c.Resources.isZero() {
			c.Resources = ResourcesOf(k.total.Resource)
		}
		hasReplacement = hasReplacement || c.index != c.serial
	}
	agreed := granted == heddle.Granted && running == heddle.Running
	for _, c := range k.containers {
		if c.Granted {
			c.grantSent, c.endSent = agreed, agreed && c.State.Ended()
			a.unreported = append(a.unreported, c)
		}
	}
	k.unsure, k.granted = b.readings == 1, int(heddle.Granted)

	// Without the ledger there may be no trace of a lost member of a gang. Heddle shows that there was one by
	// wanting more than it has had, while it counts none as running that is not here.
	if k.id != 0 || a.closed() || heddle.Running > granted || !hasReplacement && (heddle.Running > 0 || k.total.Count <= heddle.Granted) {
		return
	}
	for serial := range k.granted {
		if !k.serials[serial] {
			c := b.container(naming.Name{Owner: b.owner, Attempt: a.Key, Life: a.Life, Serial: serial, Index: serial})
			c.State, c.Removed = replaced, true
			b.count(c)
			b.saveContainer(c)
		}
	}
}

// released takes in a release from the consumer. An old one is from before demand was last read.
func (b *bridge) released(release *events.ContainersReleased, seq uint64, old bool) {
	key := keyOf(release.Tenant, release.App, release.Attempt)
	a := b.latest(key)
	if a == nil && old || a != nil && a.Former {
		return
	}
	if a == nil {
		a = b.attempt(attemptID{Key: key})
	}
	b.identify(a, release.Tenant, release.App, release.Attempt, seq)
	if len(release.Containers) == 0 {
		if a.Released == "" && a.Verdict == nil && (!old || a.request == nil) {
			a.Released = release.Reason
			b.closeAttempt(a)
			b.log(a).Info("released", "reason", release.Reason)
		}
		return
	}
	for _, name := range release.Containers {
		if c := b.named(a, name); c != nil {
			c.Preempted = c.Preempted || release.Reason == events.ReasonPreempted
			b.stop(c)
		}
	}
}

// named finds a container of an attempt by the name that Heddle knows, or returns nil.
func (b *bridge) named(a *attempt, name string) *container {
	if c := b.containers[name]; c != nil && c.attempt == a {
		return c
	}
	for c := range a.containers {
		if c.Alias == name {
			return c
		}
	}
	return nil
}
