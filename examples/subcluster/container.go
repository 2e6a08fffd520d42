//go:build unix

package main

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"
)

// container is a directory. A supervisor, which is this program again in a process that outlives the
// subcluster, runs the command there and holds a lock on the directory while it does.
type container string

// The files of a container.
const (
	commandFile = "command.json" // the supervisor kills the command when this is removed
	startedFile = "started"      // written under the lock, before the command starts, and so only once
	exitFile    = "exit"
	outputFile  = "output"
)

// phase is how far a container has come.
type phase int

const (
	unstarted phase = iota
	running
	exited
	lost // its supervisor died, as in a reboot
)

func (c container) file(name string) string { return filepath.Join(string(c), name) }

func (c container) has(name string) bool {
	_, err := os.Stat(c.file(name))
	return !errors.Is(err, fs.ErrNotExist)
}

// lock takes a directory's lock, which lasts until every copy of the file is closed.
func lock(dir string, flags int) (*os.File, error) {
	file, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|flags); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// start launches the command, unless that has happened before.
func (c container) start(command []string) error {
	if err := os.MkdirAll(string(c), 0o700); err != nil {
		return err
	}
	held, err := lock(string(c), syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return nil // a supervisor from before the restart has it
	} else if err != nil {
		return err
	}
	defer held.Close()
	if c.has(startedFile) {
		return nil
	}
	text, err := json.Marshal(command)
	if err != nil {
		return err
	}
	if err := os.WriteFile(c.file(commandFile), text, 0o600); err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	supervisor := exec.Command(self, "-supervise", string(c))
	supervisor.ExtraFiles = []*os.File{held} // it inherits the lock, so there is no moment without one
	supervisor.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	supervisor.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "NATS_") })
	if err := supervisor.Start(); err != nil {
		return err
	}
	go func() { _ = supervisor.Wait() }() // how it went is in the directory
	return nil
}

func (c container) stop() error {
	if err := os.Remove(c.file(commandFile)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// phase is for a container that has been started.
func (c container) phase() (phase, error) {
	held, err := lock(string(c), syscall.LOCK_NB)
	if err == nil {
		defer held.Close()
	}
	switch {
	case c.has(exitFile):
		return exited, nil
	case errors.Is(err, syscall.EWOULDBLOCK):
		return running, nil
	case err == nil || errors.Is(err, fs.ErrNotExist):
		return lost, nil
	}
	return running, err
}

// supervise is the supervisor's whole life. The command inherits the lock too, so the container is not
// taken for lost while any of it still runs.
func (c container) supervise() error {
	var command []string
	text, err := os.ReadFile(c.file(commandFile))
	if err := errors.Join(err, json.Unmarshal(text, &command)); err != nil {
		return err
	}
	output, err := os.Create(c.file(outputFile))
	if err != nil {
		return err
	}
	defer output.Close()
	if err := writeDurably(c.file(startedFile), nil); err != nil {
		return err
	}

	wanted, unwanted := context.WithCancel(context.Background())
	defer unwanted()
	go func() {
		for ticks := time.Tick(pollPeriod); c.has(commandFile); {
			<-ticks
		}
		unwanted()
	}()
	process := exec.CommandContext(wanted, command[0], command[1:]...)
	process.Dir, process.Stdout, process.Stderr = string(c), output, output
	process.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	process.Cancel = func() error { return syscall.Kill(-process.Process.Pid, syscall.SIGKILL) }
	result := "exit status 0"
	if err := process.Run(); err != nil {
		result = err.Error()
	}
	return writeDurably(c.file(exitFile), []byte(result+"\n"))
}
