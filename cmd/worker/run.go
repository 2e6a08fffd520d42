package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"runtime/pprof"
	"time"

	"github.com/dustin/go-humanize"
	"go.opentelemetry.io/otel"

	"github.com/heddle-io/heddle/internal/config"
	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/telemetry/otlp"
	"github.com/heddle-io/heddle/internal/worker"
)

// run returns when the context ends or the worker fails. All that can be wrong with the flags is found
// before anything is written.
func run(ctx context.Context, f *flags, log *slog.Logger) error {
	options, err := f.workerOptions(ctx, log)
	if err != nil {
		return usageError{err}
	}
	site, err := f.listenHTTP(log)
	if err != nil {
		return err
	}
	defer site.close()
	options.Retrying = func(err error) { site.obstacle.Store(&err) }
	if f.CPUProfile != "" {
		profile, err := os.Create(f.CPUProfile)
		if err != nil {
			return usageError{fmt.Errorf("--cpu-profile: %w", err)}
		}
		defer profile.Close()
		if err := pprof.StartCPUProfile(profile); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}

	conn, address, disconnect, err := f.connect(ctx, &options)
	if err != nil {
		return unlessStopped(ctx, err)
	}
	defer disconnect()
	w, err := worker.Start(ctx, conn, options)
	if err != nil {
		return unlessStopped(ctx, err)
	}
	go tuneCollector(w)
	site.show(w.Handler())
	log.Info("listening", "nats", address, "http", site.url, "version", w.Status().Version)

	select {
	case <-ctx.Done():
		log.Info("stopping")
	case <-w.Done():
	}
	return w.Close()
}

func (f *flags) workerOptions(ctx context.Context, log *slog.Logger) (o worker.Options, err error) {
	o = worker.Options{
		Namespace: events.Namespace(f.NATS.Namespace), Name: f.Name, Logger: log, Alone: !f.NATS.NamesServer(),
		Domain: f.NATS.Domain, Replicas: f.Replicas, SnapshotEvery: f.SnapshotEvery,
		MaxLogBytes: int64(f.MaxBytes), MaxDecisionBytes: int64(cmp.Or(f.MaxDecisionBytes, f.MaxBytes)),
	}
	switch {
	case f.NATS.NamesServer() && (f.Listen != "" || f.Data != "" || f.LazySync):
		return o, errors.New("--listen, --data and --lazy-sync are for the embedded server, but --nats, --context, NATS_URL or NATS_CONTEXT names another")
	case !f.NATS.NamesServer() && cmp.Or(f.NATS.Creds, f.NATS.NKey, f.NATS.CA, f.NATS.Cert, f.NATS.Key) != "":
		return o, errors.New("the embedded server has no TLS, credentials files or NKeys: name another server with --nats")
	case !f.NATS.NamesServer() && f.NATS.Domain != "":
		return o, errors.New("the embedded server has no JetStream domain: name another server with --nats")
	case f.Replicas < 0 || f.Replicas > 5:
		return o, errors.New("--replicas must be from 1 to 5")
	case f.SnapshotEvery < 0:
		return o, errors.New("--snapshot-every must be positive")
	}
	if err := o.Namespace.Validate(); err != nil {
		return o, err
	}
	if f.Restored {
		o.StoredSince = time.Now()
	}
	if f.Config != "" {
		if o.Config, err = config.Load(f.Config); err != nil {
			return o, err
		}
	}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { log.Warn("telemetry failed", "error", err) }))
	o.Exporters = otlp.FromEnvironment(ctx, log)
	return o, nil
}

// unlessStopped drops the error of a start that a signal cut short.
func unlessStopped(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func exitCode(err error) int {
	if _, ok := errors.AsType[usageError](err); ok {
		return exitUsage
	}
	return exitFailure
}

// byteSize is a flag such as 50GiB.
type byteSize int64

func (b *byteSize) UnmarshalText(text []byte) error {
	size, err := humanize.ParseBytes(string(text))
	if err != nil || size > math.MaxInt64 {
		return fmt.Errorf("%q is not a size such as 500MB or 50GiB", text)
	}
	*b = byteSize(size)
	return nil
}
