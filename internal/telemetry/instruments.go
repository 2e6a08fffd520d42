package telemetry

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/resources"
)

// maxQueueSeries is how many queues get series of their own: those with most waiting work.
const maxQueueSeries = 50

// maxEntrySeries is how many of the config's entries with a guarantee or a quota get series.
const maxEntrySeries = 200

// instrument is a metric and the keys of its labels.
type instrument struct {
	observable metric.Int64Observable
	keys       []string
}

func (i instrument) observe(o metric.Observer, value int64, labels ...string) {
	attributes := make([]attribute.KeyValue, len(i.keys))
	for n, key := range i.keys {
		attributes[n] = attribute.String(key, labels[n])
	}
	o.ObserveInt64(i.observable, value, metric.WithAttributes(attributes...))
}

func (i instrument) observeEach(o metric.Observer, c counter) {
	for series, total := range c {
		i.observe(o, total, series[:]...)
	}
}

// amounts is a metric of resources, which may be fractions. Its labels are an owner and the type.
type amounts struct {
	observable metric.Float64Observable
	ownerKey   string
}

// observe gives a series to each type of `types`. A resource leaves out a custom type that it has none of,
// and "none free" is worth a series.
func (a amounts) observe(o metric.Observer, owner string, types, values resources.Resource) {
	for _, kind := range types {
		amount, _ := values.Get(kind.Name)
		a.observeOne(o, owner, kind.Name, amount.Float())
	}
}

func (a amounts) observeOne(o metric.Observer, owner, resource string, value float64) {
	o.ObserveFloat64(a.observable, value, metric.WithAttributes(attribute.String(a.ownerKey, owner), attribute.String("resource", resource)))
}

// instruments lists every metric but the histograms. Prometheus sees underscores for dots, the unit
// as a suffix, and _total on a counter.
type instruments struct {
	inputs, decisions, placements, refused, heartbeats, badHeartbeats, queries instrument
	commitFailures, takeovers, snapshots, snapshotSize, snapshotAge            instrument
	role, lag, logSeq, streamFull                                              instrument
	applications, configVersion, staleView                                     instrument
	state, nodes, queueWaiting, queueOldest                                    instrument
	outcomes, preemptions                                                      instrument
	storageUsed, storageLimit, storageLeft, storageLow, missingConsumers       instrument
	capacity, free, reserved, guarantee, quota, used, wanted                   amounts
}

func register(meter metric.Meter, t *totals, observe func(context.Context) Observation) error {
	var all []metric.Observable
	var failed error
	keep := func(observable metric.Int64Observable, err error, keys []string) instrument {
		all, failed = append(all, observable), errors.Join(failed, err)
		return instrument{observable, keys}
	}
	count := func(name, description string, keys ...string) instrument {
		observable, err := meter.Int64ObservableCounter("heddle."+name, metric.WithDescription(description))
		return keep(observable, err, keys)
	}
	gauge := func(name, unit, description string, keys ...string) instrument {
		observable, err := meter.Int64ObservableGauge("heddle."+name, metric.WithUnit(unit), metric.WithDescription(description))
		return keep(observable, err, keys)
	}
	amountsOf := func(owner, name, description string) amounts {
		observable, err := meter.Float64ObservableGauge("heddle."+owner+"."+name, metric.WithDescription(description+"; memory in MiB."))
		all, failed = append(all, observable), errors.Join(failed, err)
		return amounts{observable, owner}
	}
	i := instruments{
		inputs:         count("inputs", "Inputs that this worker decided.", "type"),
		decisions:      count("decisions", "Events that this worker committed.", "type", "reason"),
		placements:     count("placements", "Applications placed.", "subcluster"),
		outcomes:       count("outcomes", "Applications closed.", "outcome"),
		preemptions:    count("preemptions", "Times that an application, or some of its containers, was preempted.", "reason"),
		refused:        count("refused_inputs", "Inputs answered with input.refused.", "reason"),
		heartbeats:     count("heartbeats", "Heartbeat events received while leading."),
		badHeartbeats:  count("bad_heartbeats", "Heartbeat events refused."),
		queries:        count("queries", "Queries received.", "query", "result"),
		commitFailures: count("commit.failures", "Commits given up, as when another worker had taken the lead."),
		takeovers:      count("takeovers", "Times that this worker took the lead."),
		snapshots:      count("snapshots", "Snapshots stored, not stored, and found corrupt.", "result"),
		snapshotSize:   gauge("snapshot.size", "By", "Size of the last snapshot that this worker stored."),
		snapshotAge:    gauge("snapshot.age", "s", "Time since this worker last stored a snapshot."),

		role:       gauge("role", "", "1 for the worker's role, 0 for the others.", "role"),
		lag:        gauge("lag.inputs", "", "Logged inputs that the worker has not yet committed or recorded."),
		logSeq:     gauge("log.sequence", "", "The last input that the worker has committed or recorded."),
		streamFull: gauge("stream.full", "", "1 while JetStream refuses writes for lack of room."),

		storageUsed:      gauge("storage.used", "By", "Size of the stream or store that will be full first.", "name"),
		storageLimit:     gauge("storage.limit", "By", "Its limit.", "name"),
		storageLeft:      gauge("storage.seconds_left", "", "Time until it is full at the present rate; absent unless it is running out."),
		storageLow:       gauge("storage.low", "", "1 while storage is so low that it is time to act."),
		missingConsumers: gauge("missing_consumers", "", "Active subclusters whose consumer of requests does not exist."),

		applications:  gauge("applications", "", "Applications that are held or placed.", "state"),
		configVersion: gauge("config.version", "", "The version of the config in force."),
		staleView:     gauge("stale_view", "", "1 while decisions wait for a fresh view."),
		state:         gauge("subcluster.state", "", "1 for the subcluster's state.", "subcluster", "state"),
		nodes:         gauge("subcluster.nodes", "", "Known nodes.", "subcluster", "state"),
		capacity:      amountsOf("subcluster", "capacity", "Capacity of the running nodes"),
		free:          amountsOf("subcluster", "free", "Free after reservations"),
		reserved:      amountsOf("subcluster", "reserved", "Reserved by placements"),
		guarantee:     amountsOf("entry", "guarantee", "What an entry of the config can always get"),
		quota:         amountsOf("entry", "quota", "The most that it may use"),
		used:          amountsOf("entry", "used", "What it uses, with the entries below it"),
		wanted:        amountsOf("entry", "wanted", "What its held work asks for"),
		queueWaiting:  gauge("queue.waiting", "", "Held applications and asks, in the busiest queues.", "queue"),
		queueOldest:   gauge("queue.oldest_wait", "s", "Age of the oldest held work, in the busiest queues.", "queue"),
	}
	_, err := meter.RegisterCallback(func(ctx context.Context, o metric.Observer) error {
		now := observe(ctx)
		i.observeTotals(o, t)
		i.observeWorker(o, now)
		if now.Federation != nil {
			i.observeFederation(o, now.Federation)
		}
		return nil
	}, all...)
	return errors.Join(failed, err)
}

func (i *instruments) observeTotals(o metric.Observer, t *totals) {
	t.mu.Lock()
	defer t.mu.Unlock()
	i.inputs.observeEach(o, t.inputs)
	i.decisions.observeEach(o, t.decisions)
	i.placements.observeEach(o, t.placements)
	i.outcomes.observeEach(o, t.outcomes)
	i.preemptions.observeEach(o, t.preemptions)
	i.refused.observeEach(o, t.refused)
	i.queries.observeEach(o, t.queries)
	i.snapshots.observeEach(o, t.snapshots)
	i.commitFailures.observe(o, t.commitFailures)
	i.takeovers.observe(o, t.takeovers)
	if !t.snapshotTime.IsZero() {
		i.snapshotSize.observe(o, t.snapshotBytes)
		i.snapshotAge.observe(o, int64(time.Since(t.snapshotTime).Seconds()))
	}
}

func (i *instruments) observeWorker(o metric.Observer, now Observation) {
	for _, role := range []events.Role{events.RoleRecovering, events.RoleStandby, events.RoleLeader} {
		i.role.observe(o, oneIf(role == now.Worker.Role), string(role))
	}
	i.lag.observe(o, int64(now.Worker.Lag))
	i.logSeq.observe(o, int64(now.Worker.LogSeq))
	i.streamFull.observe(o, oneIf(now.StreamFull))
	i.heartbeats.observe(o, int64(now.Heartbeats))
	i.badHeartbeats.observe(o, int64(now.BadHeartbeats))
	i.missingConsumers.observe(o, int64(now.Worker.MissingConsumers))

	storage := now.Worker.Storage
	i.storageLow.observe(o, oneIf(storage.Low))
	if storage.Name != "" {
		i.storageUsed.observe(o, storage.Bytes, storage.Name)
		i.storageLimit.observe(o, storage.MaxBytes, storage.Name)
	}
	if storage.SecondsLeft > 0 {
		i.storageLeft.observe(o, storage.SecondsLeft)
	}
}

func (i *instruments) observeFederation(o metric.Observer, status *events.Status) {
	i.applications.observe(o, int64(status.Held), string(events.StateHeld))
	i.applications.observe(o, int64(status.Placed), string(events.StatePlaced))
	i.configVersion.observe(o, int64(status.ConfigVersion))
	i.staleView.observe(o, oneIf(status.StaleView))
	for _, s := range status.Subclusters {
		i.state.observe(o, 1, s.Subcluster, string(s.State))
		i.nodes.observe(o, int64(s.Nodes), s.Subcluster, "running")
		i.nodes.observe(o, int64(s.NodesDown), s.Subcluster, "down")
		i.nodes.observe(o, int64(s.NodesStandby), s.Subcluster, "standby")
		i.capacity.observe(o, s.Subcluster, s.Capacity, s.Capacity)
		i.free.observe(o, s.Subcluster, s.Capacity, s.Free)
		i.reserved.observe(o, s.Subcluster, s.Capacity, s.Reserved)
	}
	i.observeEntries(o, status)
	for _, q := range status.Queues[:min(len(status.Queues), maxQueueSeries)] {
		i.queueWaiting.observe(o, int64(q.Waiting), q.Queue)
		i.queueOldest.observe(o, q.OldestWaitSeconds, q.Queue)
	}
}

// observeEntries covers the types that an entry's guarantee or quota names.
func (i *instruments) observeEntries(o metric.Observer, status *events.Status) {
	parents := make(map[string]string, len(status.Entries))
	for _, e := range status.Entries {
		parents[e.Entry] = e.Parent
	}
	wanted := make(map[labels]float64)
	for _, q := range status.Queues {
		for entry := q.Entry; entry != "" && q.Waiting > 0; entry = parents[entry] {
			for _, amount := range q.Wanted {
				wanted[labels{entry, amount.Name}] += amount.Float()
			}
		}
	}

	shown := 0
	for _, e := range status.Entries {
		types := slices.Concat(e.Guarantee, e.Quota)
		if len(types) == 0 || shown == maxEntrySeries {
			continue
		}
		shown++
		i.guarantee.observe(o, e.Entry, e.Guarantee, e.Guarantee)
		i.quota.observe(o, e.Entry, e.Quota, e.Quota)
		i.used.observe(o, e.Entry, types, e.Used)
		for _, kind := range types {
			i.wanted.observeOne(o, e.Entry, kind.Name, wanted[labels{e.Entry, kind.Name}])
		}
	}
}

func oneIf(holds bool) int64 {
	if holds {
		return 1
	}
	return 0
}
