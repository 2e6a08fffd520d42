// Package journal keeps a federation's record on JetStream: the log of inputs, the decisions with
// their commit records, snapshots, and the index that finds an application's history.
//
// It moves bytes and proves that they are the ones that were written. What they mean is left to
// the events package, and what to decide to the router.
package journal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/heddle-io/heddle/internal/events"
)

const (
	// requestTimeout is short because a server that has lost its stream leader does not answer at all.
	requestTimeout = 2 * time.Second
	// readerPatience is how long a journal from New bears with a server that fails.
	readerPatience = 15 * time.Second
)

// Journal is a federation's streams. It is safe for concurrent use.
type Journal struct {
	nc    *nats.Conn
	js    jetstream.JetStream
	api   string // the prefix of JetStream's subjects, which depends on the domain
	ns    events.Namespace
	names names
	log   *slog.Logger

	consumers     bool          // readers may make consumers
	patience      time.Duration // 0 retries until the context ends
	segmentInputs int           // tests make it small
	batchLimit    atomic.Int64  // messages in one atomic batch, as of the last claim
	trimmedTo     atomic.Uint64 // the base of the last Trim that ran to its end
	failing       sync.Map      // a *Failure for each call that is being retried, by the call's own key
	retrying      func(error)   // may be nil
	room          room
}

// names holds the streams and subjects that only the journal uses.
type names struct {
	log, decisions, index, payloads, empty string // streams
	bucket, objects                        string // the object store and its stream

	commit, claim, indexMark string // subjects
	shard, payload           string // subject prefixes
}

func namesOf(ns events.Namespace) names {
	stream, subject := strings.TrimSuffix(ns.LogStream(), "LOG"), string(ns)+"."
	return names{
		log:       ns.LogStream(),
		decisions: ns.DecisionStream(),
		index:     stream + "INDEX",
		payloads:  stream + "PAYLOADS",
		empty:     stream + "EMPTY",
		bucket:    stream + "SNAPSHOTS",
		objects:   "OBJ_" + stream + "SNAPSHOTS",
		commit:    subject + "commit",
		claim:     ns.SysClaim(),
		indexMark: subject + "index.mark",
		shard:     subject + "index.",
		payload:   subject + "payload.",
	}
}

// New returns a journal for reading streams that a worker has made. It needs no more than an auditor's
// rights, sends nothing yet, and its calls give up when the server has failed for some seconds.
func New(js jetstream.JetStream, ns events.Namespace) *Journal {
	j := &Journal{
		nc: js.Conn(), js: js, api: jetstream.DefaultAPIPrefix, ns: ns, names: namesOf(ns),
		log: slog.New(slog.DiscardHandler), patience: readerPatience, segmentInputs: segmentInputs,
	}
	if domain := js.Options().Domain; domain != "" {
		j.api = "$JS." + domain + ".API."
	}
	j.batchLimit.Store(DefaultBatchLimit)
	j.room.free.Store(math.MaxInt64)
	j.room.replicating.Interval = thirdServerPatience
	return j
}

// PreferConsumers has the journal's readers use consumers if the server lets anybody make one, because
// they cost it far less than direct gets. A server that asks for a login is not tried: it would log the
// refusal as a violation. Call it before the journal is shared.
func (j *Journal) PreferConsumers(ctx context.Context) {
	if !j.nc.AuthRequired() {
		probe := j.ReadLog(0)
		defer probe.Close()
		j.consumers = probe.connect(ctx) == nil
	}
}

// Namespace returns the federation's namespace.
func (j *Journal) Namespace() events.Namespace { return j.ns }

// Extent is what a stream holds. An empty stream's First is above its Last, or both are 0.
type Extent struct {
	First, Last     uint64
	Bytes, MaxBytes int64     // MaxBytes is not positive when there is no limit
	Created         time.Time // or restored
	FirstTime       time.Time // the timestamp of First
}

// LogExtent asks the stream leader what the log holds.
func (j *Journal) LogExtent(ctx context.Context) (Extent, error) {
	return j.extent(ctx, j.names.log)
}

// DecisionExtent asks the stream leader what the decision stream holds.
func (j *Journal) DecisionExtent(ctx context.Context) (Extent, error) {
	return j.extent(ctx, j.names.decisions)
}

func (j *Journal) extent(ctx context.Context, name string) (Extent, error) {
	stream, err := j.stream(ctx, name)
	if err != nil {
		return Extent{}, err
	}
	info := stream.CachedInfo()
	return Extent{info.State.FirstSeq, info.State.LastSeq, int64(info.State.Bytes), info.Config.MaxBytes, info.Created, info.State.FirstTime}, nil
}

func (j *Journal) stream(ctx context.Context, name string) (stream jetstream.Stream, err error) {
	err = j.request(ctx, "look up stream "+name, func(ctx context.Context) error {
		stream, err = j.js.Stream(ctx, name)
		return err
	})
	return stream, err
}

// request retries one round trip to the server, each try under its own timeout.
func (j *Journal) request(ctx context.Context, what string, try func(context.Context) error) error {
	return j.retry(ctx, what, func() error {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		return try(ctx)
	})
}

// Failure is a call that JetStream keeps refusing, or does not answer.
type Failure struct {
	Since time.Time
	Err   error // the latest
}

// Failing returns the call that has been retried for longest, or nil.
func (j *Journal) Failing() (oldest *Failure) {
	for _, value := range j.failing.Range {
		if f := value.(*Failure); oldest == nil || f.Since.Before(oldest.Since) {
			oldest = f
		}
	}
	return oldest
}

// retry is backOff for a call that routing waits for, which Failing shows meanwhile.
func (j *Journal) retry(ctx context.Context, what string, try func() error) error {
	var since *time.Time
	err := j.backOff(ctx, what, func() error {
		err := try()
		if err != nil {
			since = cmp.Or(since, new(time.Now()))
			j.failing.Store(since, &Failure{*since, fmt.Errorf("%s: %w", what, err)})
		}
		return err
	})
	if since != nil {
		j.failing.Delete(since)
	}
	return err
}

// backOff runs try until it succeeds, fails for good, or the context or the journal's patience ends.
func (j *Journal) backOff(ctx context.Context, what string, try func() error) error {
	policy := backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(20*time.Millisecond),
		backoff.WithMaxInterval(500*time.Millisecond),
		backoff.WithMaxElapsedTime(j.patience),
	)
	var warned time.Time
	err := backoff.RetryNotify(func() error {
		err := try()
		if err != nil && !Transient(err) {
			return backoff.Permanent(err)
		}
		if err != nil && errors.Is(j.nc.LastError(), nats.ErrPermissionViolation) {
			return fmt.Errorf("%w (%w)", err, j.nc.LastError())
		}
		return err
	}, backoff.WithContext(policy, ctx), func(err error, _ time.Duration) {
		if j.retrying != nil {
			j.retrying(fmt.Errorf("%s: %w", what, err))
		}
		if time.Since(warned) > 10*time.Second {
			warned = time.Now()
			j.log.Warn("JetStream call failed; retrying", "call", what, "error", err)
		}
	})
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return fmt.Errorf("%s: %w: no worker has run in namespace %q on this server", what, jetstream.ErrStreamNotFound, j.ns)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", what, err)
	}
	return nil
}

// JetStream is the API through which the journal reaches its streams.
func (j *Journal) JetStream() jetstream.JetStream { return j.js }
