// Package workertest runs real workers inside a test's process.
package workertest

import (
	"context"
	"log/slog"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/natsd/natstest"
	"github.com/heddle-io/heddle/internal/worker"
)

// Start returns a worker that leads the federation on the NATS server at url. Without a Logger in
// the options, its warnings go to the test's log. It is closed when the test ends.
func Start(t testing.TB, url string, o worker.Options, dial ...nats.Option) *worker.Worker {
	t.Helper()
	o.Alone = true
	return start(t, natstest.Connect(t, url, dial...), o, events.RoleLeader)
}

// Standby returns a worker that has caught up with the leader.
func Standby(t testing.TB, url string, o worker.Options, dial ...nats.Option) *worker.Worker {
	t.Helper()
	return start(t, natstest.Connect(t, url, dial...), o, events.RoleStandby)
}

func start(t testing.TB, conn *nats.Conn, o worker.Options, role events.Role) *worker.Worker {
	t.Helper()
	if o.Logger == nil {
		o.Logger = slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	}
	ctx, cancel := context.WithTimeout(t.Context(), natstest.Patience)
	defer cancel()
	w, err := worker.Start(ctx, conn, o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := w.Close(); err != nil {
			t.Errorf("the worker failed: %v", err)
		}
	})
	if err := w.WaitFor(ctx, role); err != nil {
		t.Fatalf("the worker did not become %s: %v", role, err)
	}
	return w
}
