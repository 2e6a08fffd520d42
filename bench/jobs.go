package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/heddle-io/heddle/test/local"
)

// jobs runs real processes through a local bridge. Its label keeps the waiting work away from it.
func (t *tour) jobs() {
	const job = "--tenant ml --label jobs -m 64Mi --vcores 1"
	state, err := os.MkdirTemp("", "heddle-bench-jobs-") // not in the stage's folder, which only this user can enter
	t.prepare(func() error { return cmp.Or(err, os.Chmod(state, 0o755)) })
	defer os.RemoveAll(state)
	bridge := &local.Process{
		Path: t.Binaries.Heddle, Env: t.ClientEnv(""), Log: filepath.Join(t.Dir, "bridge.log"),
		Args: append(strings.Fields("bridge local --subcluster here --label jobs -m 4Gi --vcores 16 --allow-anonymous --state"), state),
	}
	if os.Geteuid() == 0 {
		bridge.Args = append(bridge.Args, "--run-as=*=nobody")
	}
	defer bridge.Kill()
	bridged := func(name string, n int, work func() error) {
		t.time(name, n, func() error {
			before, _, err := spent(bridge)
			if err := cmp.Or(err, work()); err != nil {
				return fmt.Errorf("%w\n%s", err, bridge.LogTail())
			}
			after, _, err := spent(bridge)
			t.commandCPU += time.Duration((after - before) * float64(time.Second))
			return err
		})
	}

	bridged("heddle bridge local, to its first job's end", 1, func() error {
		return errors.Join(bridge.Start(), t.heddle("run first "+job+" -- echo hello"))
	})
	bridged("heddle run", 1, func() error { return t.heddle("run " + job + " -- true") })
	members := max(20, t.apps/100)
	bridged("heddle submit --array and wait: each job", members, func() error {
		if err := t.heddle(fmt.Sprint("submit batch ", job, " --no-wait --array 1-", members, " -- true")); err != nil {
			return err
		}
		return t.heddle("wait --tenant ml --set batch")
	})
	for _, line := range []string{"wait ml/first", "logs ml/first"} {
		bridged("heddle "+line, 1, func() error { return t.heddle(line) })
	}
	bridged("a second of an idle bridge", 3, func() error { return sleep(t.ctx, 3*time.Second) })
	t.prepare(bridge.Stop)
	t.command("remove here")
}
