//go:build unix

// Command subcluster joins a federation as a subcluster of one node, whose containers are local processes.
// A container's command is its payload: {"command": ["echo", "hello"]}.
//
//	go run ./examples/subcluster -name local -dir /var/tmp/subcluster
//
// It can be killed at any moment. Its containers live on, and on restart it launches none of them twice.
// It runs whatever tenants submit, as its own user and without isolation.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/heddle-io/heddle/examples/internal/connect"
)

// pollPeriod is how often containers are looked at while no event arrives.
const pollPeriod = 200 * time.Millisecond

type subcluster struct {
	name, node, dir string
	conn            *nats.Conn
	js              jetstream.JetStream
	consumer        jetstream.Consumer
	state           *state
}

func main() {
	name := flag.String("name", "local", "the subcluster's name")
	dir := flag.String("dir", "", "where it keeps its state and its containers' output (required)")
	memory := flag.String("memory", "4Gi", "the memory that it offers")
	vcores := flag.Int("vcores", runtime.NumCPU(), "the cores that it offers")
	supervised := flag.String("supervise", "", "internal: run the container in this directory")
	flag.Parse()

	var err error
	switch {
	case *supervised != "":
		err = container(*supervised).supervise()
	case *dir == "":
		fmt.Fprintln(os.Stderr, "usage: subcluster -dir DIR [flags]")
		os.Exit(2)
	default:
		err = run(*name, *dir, map[string]any{"memory": *memory, "vcores": *vcores})
	}
	if err != nil && !errors.Is(err, context.Canceled) {
		slog.Error("stopped", "error", err)
		os.Exit(1)
	}
}

func run(name, dir string, capacity map[string]any) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	only, err := lock(dir, syscall.LOCK_NB)
	if err != nil {
		return fmt.Errorf("lock %s, which another subcluster may be using: %w", dir, err)
	}
	defer only.Close()

	s := &subcluster{name: name, node: name + "-1", dir: dir}
	if s.state, err = loadState(dir); err != nil {
		return err
	}
	if s.conn, err = connect.NATS(); err != nil {
		return err
	}
	defer s.conn.Close()
	if s.js, err = jetstream.New(s.conn); err != nil {
		return err
	}
	if err := retry(ctx, s.join); err != nil {
		return err
	}
	slog.Info("joined", "subcluster", name, "attempts", len(s.state.Attempts))
	go s.beat(ctx, capacity)
	for err == nil {
		err = errors.Join(retry(ctx, s.step), ctx.Err())
	}
	return err
}

// retry repeats an action, which must be safe to repeat, until it works or ctx ends.
func retry(ctx context.Context, action func(context.Context) error) error {
	policy := backoff.NewExponentialBackOff(backoff.WithMaxInterval(5*time.Second), backoff.WithMaxElapsedTime(0))
	return backoff.RetryNotify(func() error { return action(ctx) }, backoff.WithContext(policy, ctx),
		func(err error, _ time.Duration) { slog.Warn("trying again", "error", err) })
}

// step takes in at most one event, then acts on the state. The order is what makes a crash harmless: the
// state is on disk before the event is acknowledged, and before anything is launched or reported.
func (s *subcluster) step(ctx context.Context) error {
	message, err := s.consumer.Next(jetstream.FetchMaxWait(pollPeriod))
	if err == nil {
		s.receive(message)
		if err = s.state.save(); err == nil {
			err = message.Ack()
		}
	}
	if err != nil && !errors.Is(err, nats.ErrTimeout) {
		return err
	}
	return s.reconcile(ctx)
}
