package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/test/local"
	"github.com/heddle-io/heddle/test/workload"
)

// interfaces times all that a user can call, on a small federation and on a very large one.
func (b *bench) interfaces(ctx context.Context) error {
	shrunk := func(n int) int { return max(4, n/b.Shrink) }
	small := &tour{extent: extent{subclusters: 4, nodesEach: 25, queues: 10, apps: 200}}
	large := &tour{extent: extent{subclusters: shrunk(200), nodesEach: 1250, queues: shrunk(10_000), apps: max(200, shrunk(100_000))}}
	for _, t := range []*tour{small, large} {
		set := scene{config: t.config(""), federation: workload.Uniform(t.subclusters, t.nodesEach)}
		set.federation.Available = false // so that only the router's own placements fill it
		err := b.onStage(ctx, set, func(ctx context.Context, s *stage) error {
			s.stopBeating() // or its cost would be in every row
			t.stage, t.ctx = s, ctx
			for _, leg := range []func(){t.events, t.fill, t.queries, t.commands, t.jobs, t.upheavals, t.standby, t.empty, t.record, t.offline, t.restart} {
				leg()
			}
			return t.err
		})
		if err != nil {
			return err
		}
	}
	w := table(fmt.Sprintf("Interfaces: ms for one, and in brackets the CPU ms of the leader, the command and any bridge\nsmall: %s\nlarge: %s", small.extent, large.extent),
		"interface\tsmall\tlarge")
	for i, row := range small.rows {
		fmt.Fprintf(w, "%s\t%s\t%s\n", row.name, row.cost, large.rows[i].cost)
	}
	return w.Flush()
}

// tour goes through the interfaces on one stage. After its first error it does nothing more.
type tour struct {
	*stage
	extent
	ctx        context.Context
	rows       []struct{ name, cost string }
	commandCPU time.Duration // of the row in progress
	err        error
}

// prepare does work that is not timed.
func (t *tour) prepare(work func() error) {
	if t.err == nil {
		t.err = work()
	}
}

// time adds a row for work that does n of something.
func (t *tour) time(name string, n int, work func() error) {
	t.prepare(func() error {
		t.commandCPU = 0
		spent, err := t.measure(work)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		cost := fmt.Sprintf("%.3f (%.3f)", spent.wall*1e3/float64(n), (spent.worker+t.commandCPU.Seconds())*1e3/float64(n))
		progress("%s: %s", name, cost)
		t.rows = append(t.rows, struct{ name, cost string }{name, cost})
		return nil
	})
}

// repeat adds a row for a call that is too quick to time once.
func (t *tour) repeat(name string, call func() error) {
	const times = 20
	t.time(name, times, func() (err error) {
		for i := 0; i < times && err == nil; i++ {
			err = call()
		}
		return err
	})
}

// publish adds a row for n events, from the first's sending until all are decided.
func (t *tour) publish(name string, n int, event func(int) *nats.Msg) {
	t.time(name, n, func() error { return t.decide(n, event) })
}

// decide has n events decided, and none refused. It does not poll the status, which has a row of its own.
func (t *tour) decide(n int, event func(int) *nats.Msg) error {
	last, err := workload.Load(t.ctx, t.conn, 0, n, event)
	if err != nil {
		return err
	}
	err = local.Await(t.ctx, "the decisions", func() error {
		status, err := t.worker.Ready()
		if status.LogSeq < last {
			return cmp.Or(err, fmt.Errorf("%d of %d are made", status.LogSeq, last))
		}
		return nil
	})
	refused, countErr := t.outputs(string(ns) + ".out.invalid.>")
	if refused > 0 {
		return fmt.Errorf("%d inputs were refused", refused)
	}
	return cmp.Or(err, countErr)
}

func (t *tour) outputs(filter string) (int, error) {
	decisions, err := t.js.Stream(t.ctx, ns.DecisionStream())
	if err != nil {
		return 0, err
	}
	return countOutputs(t.ctx, decisions, filter)
}

// tellAll adds a row for a cause that has as many applications told something as wait.
func (t *tour) tellAll(name string, cause func() error) {
	t.time(name, t.apps, func() error {
		before, err := t.outputs(ns.OutPlacement("*"))
		if err = cmp.Or(err, cause()); err != nil {
			return err
		}
		return local.Await(t.ctx, "the outputs", func() error {
			now, err := t.outputs(ns.OutPlacement("*"))
			if now-before < t.apps {
				return cmp.Or(err, fmt.Errorf("%d of %d have come", now-before, t.apps))
			}
			return nil
		})
	})
}

func (t *tour) query(name, subject, body string) {
	t.repeat("query "+name, func() error {
		reply, err := t.conn.Request(subject, []byte(body), local.Patience)
		if err == nil && reply.Header.Get(events.QueryErrorHeader) != "" {
			return fmt.Errorf("refused: %s", reply.Data)
		}
		return err
	})
}

// command adds a row for a run of heddle, which must succeed.
func (t *tour) command(line string) {
	t.time("heddle "+line, 1, func() error { return t.heddle(line) })
}

func (t *tour) heddle(line string) error {
	var complaint bytes.Buffer
	run := exec.CommandContext(t.ctx, t.Binaries.Heddle, append([]string{"--timeout=2m"}, strings.Fields(line)...)...)
	run.Dir, run.Env, run.Stderr = t.Dir, append(local.Environ(), "NATS_URL="+t.URL()), &complaint
	if err := run.Run(); err != nil {
		return fmt.Errorf("%w: %s", err, &complaint)
	}
	t.commandCPU += run.ProcessState.UserTime() + run.ProcessState.SystemTime()
	return nil
}

// write makes a file for a command, of a head and n lines.
func (t *tour) write(name, head string, n int, line func(int) string) {
	t.prepare(func() error { return os.WriteFile(filepath.Join(t.Dir, name), []byte(head+join(n, "\n", line)), 0o600) })
}

func join(n int, separator string, item func(int) string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = item(i)
	}
	return strings.Join(items, separator)
}
