package slurm

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"
)

// commandTimeout is above the time that Slurm's commands give the controller by default, so that they get to
// say what went wrong.
const commandTimeout = 45 * time.Second

type command struct {
	args  []string
	as    *user // nil for the bridge's own user
	env   []string
	stdin string
}

// run returns a command's standard output. Of the bridge's environment it passes on only where Slurm's
// configuration is: the rest holds credentials, and variables such as SQUEUE_STATES change what commands do.
func (b *Backend) run(ctx context.Context, c command) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, c.args[0], c.args[1:]...)
	cmd.Env = append([]string{"PATH=/usr/local/bin:/usr/bin:/bin"}, c.env...)
	for name, value := range map[string]string{"SLURM_CONF": cmp.Or(b.options.Conf, os.Getenv("SLURM_CONF")), "SLURM_CONF_SERVER": os.Getenv("SLURM_CONF_SERVER")} {
		if value != "" {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	// A session of its own keeps a tenant's user from the bridge's terminal.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if c.as != nil {
		cmd.SysProcAttr.Credential = c.as.Credential
		for name, value := range c.as.Env() {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	var stdout, stderr strings.Builder
	cmd.Dir, cmd.WaitDelay = "/", time.Second
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(c.stdin), &stdout, &stderr
	if err := cmd.Run(); err != nil {
		return "", &commandError{program: c.args[0], said: strings.Join(strings.Fields(stderr.String()), " "), err: err}
	}
	return stdout.String(), nil
}

type commandError struct {
	program, said string
	err           error
}

func (e *commandError) Error() string { return cmp.Or(e.said, fmt.Sprint(e.program, ": ", e.err)) }
func (e *commandError) Unwrap() error { return e.err }

// newSeparator returns one that nobody could have known. Slurm's commands quote nothing, and users choose their jobs'
// names and comments, with which they could otherwise forge a row.
func newSeparator() string { return "|" + rand.Text()[:12] + "|" }

// table runs squeue or sinfo.
func (b *Backend) table(ctx context.Context, fields []string, args ...string) ([][]string, error) {
	separator := newSeparator()
	format := "--Format=" + strings.Join(fields, ":"+separator+",") + ":" + separator
	text, err := b.run(ctx, command{args: append(args, "--noheader", "--noconvert", format)})
	if err != nil {
		return nil, err
	}
	return splitTable(text, separator, len(fields))
}

func splitTable(text, separator string, width int) ([][]string, error) {
	cells := strings.Split(text, separator)
	last := len(cells) - 1
	if last%width != 0 || strings.TrimSpace(cells[last]) != "" {
		return nil, fmt.Errorf("an answer from Slurm is cut short or not a table: %.80q", text)
	}
	rows := slices.Collect(slices.Chunk(cells[:last], width))
	for _, row := range rows {
		row[0] = strings.TrimSpace(row[0]) // the line break before it
	}
	return rows, nil
}
