// Command subcluster is a whole backend for the package bridge, with only public imports. Its cluster is a folder,
// and its containers are processes that a shell waits for. It passes bridgetest.
//
//	go run ./examples/subcluster -name example -dir ~/.local/state/heddle-subcluster
//
// It runs whatever tenants submit, as its own user. For real use there is `heddle bridge local`.
package main

import (
	"context"
	"errors"
	"flag"
	"io"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/heddle-io/heddle/bridge"
	"github.com/heddle-io/heddle/client"
)

func main() {
	name := flag.String("name", "example", "the subcluster's name")
	dir := flag.String("dir", "", "where it keeps its state and its containers' output (required)")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	heddle, err := client.Connect(client.FromEnv(), "example subcluster")
	if err == nil {
		defer heddle.Close()
		err = bridge.Run(ctx, heddle, &shells{dir: *dir}, bridge.Options{Subcluster: *name, StateDir: *dir})
	}
	if err != nil {
		log.Fatal(err)
	}
}

// shells has a folder for each container. The container's processes hold a lock on its output for as long as
// any of them lives, so they can be found again after a restart.
type shells struct{ dir string }

// wrapper takes the folder and then the command as arguments, so that the shell never reads a tenant's text.
const wrapper = `echo $$ >"$0/pid"; (exec "$@"); echo $? >"$0/exit"`

func (s *shells) path(name, file string) string { return filepath.Join(s.dir, name, file) }

func (s *shells) Open(_ context.Context, session bridge.Session) (traits bridge.Traits, err error) {
	if s.dir, err = filepath.Abs(filepath.Join(s.dir, session.Owner)); err != nil {
		return traits, err
	}
	return traits, os.MkdirAll(s.dir, 0o700)
}

func (s *shells) Nodes(context.Context) ([]bridge.Node, error) {
	return []bridge.Node{{Name: "here", Capacity: bridge.Resources{MemoryMiB: 4096, MilliCores: 4000}}}, nil
}

func (s *shells) Start(_ context.Context, c bridge.Container) (bridge.Status, error) {
	payload, err := c.Process()
	if err != nil {
		return bridge.Status{}, err
	}
	if payload.Image != "" {
		return bridge.Status{}, bridge.Refuse("this subcluster has no images")
	}
	if err := os.MkdirAll(s.path(c.Name, ""), 0o700); err != nil {
		return bridge.Status{}, err
	}
	output, err := os.Create(s.path(c.Name, "output"))
	if err != nil {
		return bridge.Status{}, err
	}
	defer func() { _ = output.Close() }()
	if err := syscall.Flock(int(output.Fd()), syscall.LOCK_EX); err != nil {
		return bridge.Status{}, err
	}
	shell := exec.Command("/bin/sh", append([]string{"-c", wrapper, s.path(c.Name, "")}, payload.Command...)...)
	shell.Dir, shell.Stdout, shell.Stderr = payload.Workdir, output, output
	shell.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	shell.Env = []string{"PATH=/usr/local/bin:/usr/bin:/bin"}
	for name, value := range payload.Env {
		shell.Env = append(shell.Env, name+"="+value)
	}
	if err := shell.Start(); err != nil {
		return bridge.Status{}, bridge.Refuse("cannot start it: %v", err)
	}
	go func() { _ = shell.Wait() }() // the folder says how it ended
	return bridge.Status{State: bridge.Running, Node: "here"}, nil
}

func (s *shells) List(ctx context.Context) (listed []bridge.Status, err error) {
	folders, err := os.ReadDir(s.dir)
	for _, folder := range folders {
		if status, err := s.Find(ctx, bridge.Container{Name: folder.Name()}); err == nil {
			listed = append(listed, status)
		}
	}
	return listed, err
}

func (s *shells) Find(_ context.Context, c bridge.Container) (bridge.Status, error) {
	status := bridge.Status{Name: c.Name, Node: "here"}
	output, err := os.Open(s.path(c.Name, "output"))
	if err != nil {
		return status, unlessMissing(err)
	}
	defer func() { _ = output.Close() }()
	alive := syscall.Flock(int(output.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) != nil
	_, err = s.number(c.Name, "pid")
	switch {
	case err != nil && alive:
		return status, errors.New("it is being started")
	case err != nil:
		return status, unlessMissing(err)
	case alive:
		status.State = bridge.Running
		return status, nil
	}
	status.State = bridge.Exited
	if status.ExitCode, err = s.number(c.Name, "exit"); err != nil {
		status.State, status.Message = bridge.Failed, "its shell was killed"
	}
	return status, nil
}

func (s *shells) Stop(ctx context.Context, c bridge.Container) error {
	if status, err := s.Find(ctx, c); err != nil || status.State != bridge.Running {
		return err
	}
	pid, err := s.number(c.Name, "pid")
	if err != nil {
		return err
	}
	return syscall.Kill(-pid, syscall.SIGKILL)
}

func (s *shells) Remove(_ context.Context, c bridge.Container) error {
	return os.RemoveAll(s.path(c.Name, ""))
}

func (s *shells) Logs(_ context.Context, c bridge.Container, offset int64, limit int) ([]byte, error) {
	output, err := os.Open(s.path(c.Name, "output"))
	if err != nil {
		return nil, unlessMissing(err)
	}
	defer func() { _ = output.Close() }()
	return io.ReadAll(io.NewSectionReader(output, offset, int64(limit)))
}

func (s *shells) number(name, file string) (int, error) {
	text, err := os.ReadFile(s.path(name, file))
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(strings.TrimSpace(string(text)))
}

func unlessMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
