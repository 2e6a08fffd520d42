// Command worker runs a Heddle worker: on a NATS server of its own, or with --nats on one that exists.
package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/heddle-io/heddle/client"
	"github.com/heddle-io/heddle/internal/version"
)

const description = `Decides which subcluster runs each application.

With no flags the worker runs its own NATS server on 127.0.0.1:4222 and keeps its data in ./heddle-data.
With --nats, start several: one leads and the others stand by. Traces and metrics are exported when the
standard OTEL_* variables name an endpoint.

Examples:

  worker
  worker --config heddle.yaml --data /var/lib/heddle
  worker --nats tls://n1:4222,tls://n2:4222,tls://n3:4222 --user worker --tlsca ca.pem`

// flags is the command line.
type flags struct {
	Config string `placeholder:"FILE" env:"HEDDLE_CONFIG" help:"Config to apply, unless that content has been applied before."`
	Name   string `placeholder:"NAME" env:"HEDDLE_WORKER_NAME" help:"This worker's name in the status (default: the host's, and a random suffix)."`

	NATS client.Options `embed:"" group:"NATS"`

	Listen   string `group:"embedded" placeholder:"ADDR" help:"Where it listens (default: ${listen}). Any address but loopback needs --token, or --user and --password, which clients must then present."`
	Data     string `group:"embedded" placeholder:"DIR" help:"Where it keeps the streams (default: ${data})."`
	LazySync bool   `group:"embedded" help:"Do not sync each write. Faster for senders that do not batch, but a power cut can lose acknowledged events."`

	HTTP          string `name:"http" group:"HTTP" placeholder:"ADDR" env:"HEDDLE_HTTP" help:"Address of the status page, /healthz, /readyz and /metrics, or 'off' (default: ${http})."`
	HTTPTokenFile string `name:"http-token-file" group:"HTTP" placeholder:"FILE" help:"Holds a token that clients must send, as a bearer token or a password; or set ${token}. Any address but loopback needs one."`
	Pprof         bool   `group:"HTTP" help:"Serve Go's profiles under /debug/pprof/."`

	Replicas         int      `group:"Streams" placeholder:"N" help:"Copies of each stream (default: 3, or as many as there are servers)."`
	MaxBytes         byteSize `group:"Streams" placeholder:"SIZE" help:"Size, such as 50GiB, of the log and of the decisions. When either reaches it, input is refused (default: shares of JetStream's store)."`
	MaxDecisionBytes byteSize `group:"Streams" placeholder:"SIZE" help:"The same for the decisions alone, which grow faster than the log."`
	SnapshotEvery    int      `group:"Streams" placeholder:"N" help:"Take a snapshot after this many inputs (default: as often as a quick recovery needs)."`
	Restored         bool     `group:"Streams" help:"Say that the server's files were rolled back, as to a disk snapshot. A worker notices other restores by itself."`

	LogLevel   slog.Level       `default:"info" placeholder:"LEVEL" help:"debug, info, warn or error (default: info)."`
	LogFormat  string           `default:"text" enum:"text,json" placeholder:"FORMAT" help:"text or json (default: text)."`
	CPUProfile string           `name:"cpu-profile" placeholder:"FILE" help:"Write a CPU profile of the whole run."`
	Version    kong.VersionFlag `help:"Print the version."`
}

const (
	defaultListen = "127.0.0.1:4222"
	defaultData   = "heddle-data"
	defaultHTTP   = "127.0.0.1:8480"
	tokenVariable = "HEDDLE_HTTP_TOKEN"

	exitFailure = 1
	exitUsage   = 2
)

// usageError is a mistake in the flags or in the files that they name.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

func main() {
	var f flags
	parser := kong.Must(&f, kong.Name("worker"), kong.Description(description),
		kong.ExplicitGroups([]kong.Group{{Key: "embedded", Title: "Embedded NATS server (without --nats)"}}),
		kong.Vars{"version": "worker " + version.String(), "listen": defaultListen, "data": defaultData, "http": defaultHTTP, "token": tokenVariable})
	if _, err := parser.Parse(os.Args[1:]); err != nil {
		fmt.Fprintf(os.Stderr, "worker: %v; see worker --help\n", err)
		os.Exit(exitUsage)
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal kills
	if err := run(ctx, &f, f.logger()); err != nil {
		fmt.Fprintln(os.Stderr, "worker:", err)
		os.Exit(exitCode(err))
	}
}

func (f *flags) logger() *slog.Logger {
	options := &slog.HandlerOptions{Level: f.LogLevel}
	if f.LogFormat == "json" {
		return slog.New(slog.NewJSONHandler(os.Stderr, options))
	}
	return slog.New(slog.NewTextHandler(os.Stderr, options))
}
