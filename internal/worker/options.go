package worker

import (
	"cmp"
	"crypto/rand"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/heddle-io/heddle/internal/config"
	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/telemetry"
	"github.com/heddle-io/heddle/internal/version"
)

// Options sets a worker up. The zero value works.
type Options struct {
	// Namespace is the federation to serve. Empty means events.DefaultNamespace.
	Namespace events.Namespace
	// Domain is JetStream's, where that is reached through a leaf node.
	Domain string
	// Replicas is for the streams. 0 gives new ones three if there are so many servers, and leaves old ones alone.
	Replicas int
	// MaxLogBytes and MaxDecisionBytes are the sizes at which input is refused. 0 leaves a stream's size as it
	// is, or gives it a share of the store. Like Replicas, they lower nothing while another worker runs.
	MaxLogBytes, MaxDecisionBytes int64
	// DiskFree, for an embedded server, tells how much more its disk takes.
	DiskFree func() int64
	// StoredSince is when the server's files were made or copied to where they are, if that is known. The server
	// itself shows only a restore through its API.
	StoredSince time.Time
	// Retrying, if set, is told of each call to JetStream that fails and is retried. It can say why Start is slow.
	Retrying func(error)
	// SnapshotEvery asks for a snapshot after this many inputs. 0 lets the worker choose.
	SnapshotEvery int
	// Config, when set, is applied unless that content has ever been applied before.
	Config *config.Config
	// Alone says that no other worker is likely to be alive, as with an embedded server, so the worker
	// claims the lead at once. Were it wrong, the claim would still fence the other.
	Alone bool

	// Name tells workers apart in the status. Empty means the host's name and a random suffix.
	Name string
	// Version is the release, for the status. Empty means this build's.
	Version string
	// Logger gets the worker's log. Nil discards it.
	Logger *slog.Logger
	// Exporters get spans and metrics. The worker shuts them down when it stops.
	Exporters telemetry.Exporters
}

func (o Options) withDefaults() Options {
	o.Namespace = cmp.Or(o.Namespace, events.DefaultNamespace)
	o.Version = cmp.Or(o.Version, version.String())
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	if o.Name == "" {
		host, _ := os.Hostname() // the suffix is name enough
		o.Name = cmp.Or(host, "worker") + "-" + strings.ToLower(rand.Text()[:4])
	}
	o.Name = events.Clip(o.Name, events.MaxNameBytes)
	return o
}
