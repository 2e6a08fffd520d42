package slurm

import (
	"context"
	"errors"
	"fmt"
	"os/exec"

	"github.com/heddle-io/heddle/bridge"
)

// makeOutput makes the private folder $1, and fails if somebody else has put something in its place.
const makeOutput = `mkdir -p -m 700 -- "$1" && test -O "$1" && test ! -h "$1"`

// prepare finds out, once for each user, what the job's script could not tell anybody.
func (b *Backend) prepare(ctx context.Context, u *user) error {
	if u.prepared.Load() {
		return nil
	}
	_, err := b.run(ctx, command{args: []string{"sh", "-c", makeOutput, "sh", u.output}, as: u})
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() {
		return bridge.Refuse("the user %s cannot have the folder %s for its jobs' output (%v); the operator can give --output-dir", u.Name, u.output, err)
	}
	u.prepared.Store(err == nil)
	return err
}

// Logs reads the output as the job's user, who could have put a link to any file in its place.
func (b *Backend) Logs(ctx context.Context, c bridge.Container, offset int64, limit int) ([]byte, error) {
	const script = `test -f "$1" || exit 0; exec dd if="$1" iflag=skip_bytes,count_bytes,nonblock bs=64K skip="$2" count="$3" status=none`
	for _, u := range b.usersOf(c.Tenant) {
		text, err := b.run(ctx, command{args: []string{"sh", "-c", script, "sh", u.outputFile(c.Name), fmt.Sprint(offset), fmt.Sprint(limit)}, as: u})
		if text != "" || err != nil {
			return []byte(text), err
		}
	}
	return nil, nil
}

// Remove deletes the output. Slurm forgets the job by itself.
func (b *Backend) Remove(ctx context.Context, c bridge.Container) error {
	for _, u := range b.usersOf(c.Tenant) {
		if _, err := b.run(ctx, command{args: []string{"rm", "-f", "--", u.outputFile(c.Name)}, as: u}); err != nil {
			return err
		}
	}
	return nil
}
