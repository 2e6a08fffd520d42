package journal

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/heddle-io/heddle/internal/events"
)

// minPayload is the server's default max_payload, which the router's outputs are sized for.
const minPayload = 1 << 20

// Options are a worker's settings for its streams. A zero field leaves an existing stream as it is.
type Options struct {
	// Replicas defaults to 3 on a cluster and to 1 on a single server.
	Replicas int
	// MaxLogBytes and MaxDecisionBytes make a stream refuse writes at that size. They default to none.
	MaxLogBytes, MaxDecisionBytes int64
	Logger                        *slog.Logger
}

// Create makes the streams that are missing, checks the server and the streams that exist, and
// returns a journal for a worker. It and the journal's calls retry until their context ends.
func Create(ctx context.Context, nc *nats.Conn, ns events.Namespace, opts Options) (*Journal, error) {
	j, err := Open(nc, ns)
	if err != nil {
		return nil, err
	}
	j.consumers, j.patience, j.log = true, 0, cmp.Or(opts.Logger, slog.Default())
	if err := j.retry(ctx, "check the server", j.checkServer); err != nil {
		return nil, err
	}
	replicas := opts.Replicas
	if replicas == 0 {
		replicas = 1
		if nc.ConnectedClusterName() != "" {
			replicas = 3
		}
	}
	for _, want := range j.streamConfigs(opts) {
		want.Replicas = replicas
		err := j.request(ctx, "set up stream "+want.Name, func(ctx context.Context) error {
			return j.ensureStream(ctx, want, opts.Replicas != 0)
		})
		if err != nil {
			return nil, err
		}
	}
	err = j.request(ctx, "set up object store "+j.names.bucket, func(ctx context.Context) error {
		return j.ensureBucket(ctx, replicas, opts.Replicas != 0)
	})
	if err != nil {
		return nil, err
	}
	return j, nil
}

func (j *Journal) checkServer() error {
	version := j.nc.ConnectedServerVersion()
	if version == "" {
		return cmp.Or(j.nc.Flush(), nats.ErrDisconnected)
	}
	if err := checkVersion(version); err != nil {
		return err
	}
	if limit := j.nc.MaxPayload(); limit < minPayload {
		return fmt.Errorf("%w: the server's max_payload is %d bytes; set it to 1MB or more", ErrUnsuitable, limit)
	}
	if enabled, _ := j.nc.ConnectedServerJetStream(); !enabled && j.nc.ConnectedClusterName() == "" {
		return fmt.Errorf("%w: the server runs without JetStream; start it with -js", ErrUnsuitable)
	}
	return nil
}

func checkVersion(version string) error {
	var major, minor int
	if _, err := fmt.Sscanf(version, "%d.%d", &major, &minor); err != nil || slices.Compare([]int{major, minor}, []int{2, 15}) < 0 {
		return fmt.Errorf("%w: the server is nats-server %s, and Heddle needs 2.15 or later", ErrUnsuitable, version)
	}
	return nil
}

func (j *Journal) streamConfigs(opts Options) []jetstream.StreamConfig {
	stream := func(name, description string, subjects ...string) jetstream.StreamConfig {
		return jetstream.StreamConfig{
			Name: name, Description: description, Subjects: subjects,
			Storage: jetstream.FileStorage, Retention: jetstream.LimitsPolicy, Discard: jetstream.DiscardNew,
			AllowAtomicPublish: true, AllowDirect: true,
		}
	}

	// The server turns a duplicate window of 0 into two minutes, except on a stream that has a source.
	// With a window, one sender's Nats-Msg-Id would mask another's event. So the log has a source that
	// can hold nothing; the filter spares the server a search of the whole log for sourced messages.
	nothing := string(j.ns) + ".empty"
	empty := stream(j.names.empty, "Always empty: as the log's source it keeps the duplicate window at 0", nothing)
	empty.MaxBytes = 1

	log := stream(j.names.log, "Heddle's inputs, in the order in which they are decided", j.ns.InFilter(), j.ns.SysFilter())
	log.Sources = []*jetstream.StreamSource{{Name: empty.Name, FilterSubject: nothing}}
	log.MaxBytes = opts.MaxLogBytes

	decisions := stream(j.names.decisions, "Heddle's outputs and commit records", j.ns.OutFilter(), j.names.commit)
	decisions.MaxBytes = opts.MaxDecisionBytes

	return []jetstream.StreamConfig{
		empty, log, decisions,
		stream(j.names.index, "Which commits concern which application", j.names.shard+"*"),
		stream(j.names.payloads, "Inputs trimmed from the log that are still needed", j.names.payload+"*"),
	}
}

func (j *Journal) ensureStream(ctx context.Context, want jetstream.StreamConfig, setReplicas bool) error {
	stream, err := j.js.Stream(ctx, want.Name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		stream, err = j.js.CreateStream(ctx, want)
	}
	if errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) { // another worker was quicker
		stream, err = j.js.Stream(ctx, want.Name)
	}
	if err != nil {
		return setupError(err)
	}
	have := stream.CachedInfo().Config
	if problem := unsuitable(have, want); problem != "" {
		return fmt.Errorf("%w: %s; correct it with `nats stream edit %s`", ErrUnsuitable, problem, want.Name)
	}
	next := have
	next.MaxBytes = cmp.Or(want.MaxBytes, have.MaxBytes)
	if setReplicas {
		next.Replicas = want.Replicas
	} else if have.Replicas < want.Replicas {
		j.log.Warn("stream has too few replicas to survive the loss of a server", "stream", have.Name, "replicas", have.Replicas)
	}
	if next.MaxBytes != have.MaxBytes || next.Replicas != have.Replicas {
		_, err = j.js.UpdateStream(ctx, next)
	}
	return setupError(err)
}

func (j *Journal) ensureBucket(ctx context.Context, replicas int, setReplicas bool) error {
	stream, err := j.js.Stream(ctx, j.names.objects)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		_, err = j.js.CreateObjectStore(ctx, jetstream.ObjectStoreConfig{
			Bucket: j.names.bucket, Description: "Snapshots of Heddle's router", Storage: jetstream.FileStorage, Replicas: replicas,
		})
		return setupError(err)
	}
	if err != nil {
		return err
	}
	have := stream.CachedInfo().Config
	if have.MaxAge != 0 {
		return fmt.Errorf("%w: the store has a TTL, which would delete snapshots that are still needed", ErrUnsuitable)
	}
	if setReplicas && have.Replicas != replicas {
		have.Replicas = replicas
		_, err = j.js.UpdateStream(ctx, have)
	}
	return setupError(err)
}

// setupError makes a refusal of a stream's settings final. The server reports some as its own failure.
func setupError(err error) error {
	const codeInvalidConfig, codeReplicasNeedCluster = 10052, 10074
	switch codeOf(err) {
	case codeInvalidConfig, codeReplicasNeedCluster, codeStorageFull:
		return fmt.Errorf("%w: %w", ErrUnsuitable, err)
	}
	return err
}

// unsuitable names the first setting of a stream that could lose or alter a message.
func unsuitable(have, want jetstream.StreamConfig) string {
	missing := slices.ContainsFunc(want.Subjects, func(s string) bool { return !slices.Contains(have.Subjects, s) })
	for _, check := range []struct {
		bad     bool
		problem string
	}{
		{missing, fmt.Sprintf("its subjects are %v, not %v", have.Subjects, want.Subjects)},
		{have.Storage != jetstream.FileStorage, "it is kept in memory, not in files"},
		{have.Retention != jetstream.LimitsPolicy, "its retention is not limits, so reading would delete messages"},
		{have.Discard != jetstream.DiscardNew, "it discards old messages when full instead of refusing new ones"},
		{have.MaxAge != 0, "it has a max_age, which deletes unread messages (the config's `history` sets how much is kept)"},
		{have.MaxMsgsPerSubject > 0, "it has a max_msgs_per_subject, which deletes messages"},
		{have.MaxMsgSize > 0 && have.MaxMsgSize < minPayload, "its max_msg_size is under 1MB"},
		{have.AllowRollup, "it allows rollups, with which any sender could erase it"},
		{have.AllowMsgTTL, "it allows message TTLs"},
		{have.AllowMsgSchedules, "it allows message schedules"},
		{have.AllowMsgCounter, "it is a counter stream"},
		{have.SubjectTransform != nil, "it transforms subjects, which name the sender"},
		{have.Sealed, "it is sealed"},
		{have.NoAck, "it does not acknowledge writes"},
		{have.DenyPurge, "it denies purges, so it could never be trimmed"},
		{!have.AllowAtomicPublish, "it does not allow atomic batches"},
		{!have.AllowDirect, "it does not allow direct gets, which audits read with"},
		{want.Sources != nil && have.Duplicates != 0, fmt.Sprintf(
			"its duplicate window is %s, not 0, so one sender's Nats-Msg-Id could mask another's event", have.Duplicates)},
	} {
		if check.bad {
			return check.problem
		}
	}
	return ""
}
