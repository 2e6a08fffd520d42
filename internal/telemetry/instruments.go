package telemetry

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/resources"
)

// maxQueueSeries is how many queues get series of their own: those with most waiting work.
const maxQueueSeries = 50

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

// instruments lists every metric but the histograms. Prometheus sees underscores for dots, the unit
// as a suffix, and _total on a counter.
type instruments struct {
	inputs, decisions, placements, refused, heartbeats, badHeartbeats, queries instrument
	commitFailures, takeovers, snapshots, snapshotSize, snapshotAge            instrument
	role, lag, logSeq, streamFull                                              instrument
	applications, configVersion, staleView                                     instrument
	state, nodes, capacity, free, reserved, queueWaiting, queueOldest          instrument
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
	i := instruments{
		inputs:         count("inputs", "Inputs that this worker decided.", "type"),
		decisions:      count("decisions", "Events that this worker committed.", "type", "reason"),
		placements:     count("placements", "Applications placed.", "subcluster"),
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

		applications:  gauge("applications", "", "Applications that are held or placed.", "state"),
		configVersion: gauge("config.version", "", "The version of the config in force."),
		staleView:     gauge("stale_view", "", "1 while decisions wait for a fresh view."),
		state:         gauge("subcluster.state", "", "1 for the subcluster's state.", "subcluster", "state"),
		nodes:         gauge("subcluster.nodes", "", "Known nodes.", "subcluster", "state"),
		capacity:      gauge("subcluster.capacity", "", "Capacity of the running nodes; memory in MiB.", "subcluster", "resource"),
		free:          gauge("subcluster.free", "", "Free after reservations; memory in MiB.", "subcluster", "resource"),
		reserved:      gauge("subcluster.reserved", "", "Reserved by placements; memory in MiB.", "subcluster", "resource"),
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
		// A resource leaves out a custom type that it has none of, and "none free" is worth a series.
		for _, amount := range s.Capacity {
			i.capacity.observe(o, amount.Value, s.Subcluster, amount.Name)
			i.free.observe(o, valueOf(s.Free, amount.Name), s.Subcluster, amount.Name)
			i.reserved.observe(o, valueOf(s.Reserved, amount.Name), s.Subcluster, amount.Name)
		}
	}
	for _, q := range status.Queues[:min(len(status.Queues), maxQueueSeries)] {
		i.queueWaiting.observe(o, int64(q.Waiting), q.Queue)
		i.queueOldest.observe(o, q.OldestWaitSeconds, q.Queue)
	}
}

func valueOf(r resources.Resource, name string) int64 {
	amount, _ := r.Get(name)
	return amount.Value
}

func oneIf(holds bool) int64 {
	if holds {
		return 1
	}
	return 0
}
