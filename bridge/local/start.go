package local

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/go-json-experiment/json"

	"github.com/heddle-io/heddle/bridge"
	"github.com/heddle-io/heddle/bridge/internal/account"
)

// defaultPath is a job's PATH unless its payload sets one. The bridge's own environment never reaches a job.
const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// launch is what a supervisor is to run.
type launch struct {
	Command []string
	Env     map[string]string
	Workdir string
	// User is nil for the bridge's own.
	User *syscall.Credential
	GPUs []int
}

// ownProgram names this program. On Linux the name holds even after an upgrade has replaced the file.
func ownProgram() (string, error) {
	if runtime.GOOS == "linux" {
		return "/proc/self/exe", nil
	}
	return os.Executable()
}

// Start starts a supervisor, and returns once that has taken the job on.
func (b *Backend) Start(_ context.Context, c bridge.Container) (bridge.Status, error) {
	l, err := b.plan(c)
	if err != nil {
		return bridge.Status{}, err
	}
	f := b.folder(c.Name)
	if err := os.MkdirAll(string(f), 0o700); err != nil {
		return bridge.Status{}, err
	}
	lock, err := os.OpenFile(f.path(lockFile), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return bridge.Status{}, err
	}
	defer func() { _ = lock.Close() }()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return bridge.Status{}, err
	}
	if err := b.assignGPUs(&l, c); err != nil {
		return bridge.Status{}, err
	}
	if err := b.spawn(f, lock, l); err != nil {
		return bridge.Status{}, err
	}
	return bridge.Status{Name: c.Name, State: bridge.Running, Node: b.options.Node.Name}, nil
}

// plan refuses what this machine cannot honour.
func (b *Backend) plan(c bridge.Container) (launch, error) {
	name, err := b.options.RunAs.Lookup(c.Tenant)
	if err != nil {
		return launch{}, err
	}
	payload, err := c.Process()
	if err != nil {
		return launch{}, err
	}
	if payload.Image != "" {
		return launch{}, bridge.Refuse("this subcluster runs plain processes, so it cannot use the image %.200q", payload.Image)
	}
	as, err := account.Find(name)
	if err != nil {
		return launch{}, bridge.Refuse("%v", err)
	}
	l := launch{Command: payload.Command, Workdir: as.Workdir(payload.Workdir), User: as.Credential, Env: as.Env()}
	l.Env["PATH"] = defaultPath
	maps.Copy(l.Env, payload.Env)
	return l, nil
}

// assignGPUs tells a job which of the machine's GPUs are its own. Those of a job that is being stopped are not free yet.
func (b *Backend) assignGPUs(l *launch, c bridge.Container) error {
	if len(b.gpus) == 0 {
		return nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	var visible []string
	wanted := int(c.Resources.Custom[bridge.GPU])
	for gpu, holder := range b.gpus {
		if len(l.GPUs) < wanted && (holder == "" || holder == c.Name || !b.folder(holder).supervised()) {
			l.GPUs, visible = append(l.GPUs, gpu), append(visible, strconv.Itoa(gpu))
		}
	}
	if len(l.GPUs) < wanted {
		return errors.New("its GPUs are still in use")
	}
	for _, gpu := range l.GPUs {
		b.gpus[gpu] = c.Name
	}
	l.Env["CUDA_VISIBLE_DEVICES"] = strings.Join(visible, ",")
	return nil
}

func (b *Backend) resumeGPUs(f folder) {
	var start started
	_ = f.read(startedFile, &start) // without the file it has none
	for gpu := range b.gpus {
		if slices.Contains(start.GPUs, gpu) {
			b.gpus[gpu] = f.name()
		}
	}
}

// spawn hands the lock and the launch to a new supervisor. The launch goes through a pipe, where no other user sees it.
func (b *Backend) spawn(f folder, lock *os.File, l launch) error {
	input, err := json.Marshal(l)
	if err != nil {
		return err
	}
	news, teller, err := os.Pipe()
	if err != nil {
		return err
	}
	supervisor := &exec.Cmd{
		Path: b.program, Args: []string{supervisorName, string(f)}, Env: []string{"GOMAXPROCS=1"}, Dir: "/",
		Stdin: bytes.NewReader(input), ExtraFiles: []*os.File{lock, teller}, SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	err = supervisor.Start()
	_ = teller.Close()
	if err != nil {
		_ = news.Close()
		return fmt.Errorf("start a supervisor: %w", err)
	}
	first := make([]byte, 1)
	if _, err := news.Read(first); err != nil || first[0] != taken {
		words, _ := io.ReadAll(news)
		return fmt.Errorf("the supervisor did not start the job: %s: %w", words, errors.Join(supervisor.Wait(), news.Close()))
	}
	_ = lock.Close() // or the job would seem supervised for as long as the bridge has it
	go func() {
		// Reading a pipe to its end takes no thread, as waiting for a process would.
		_, _ = io.Copy(io.Discard, news)
		_, _ = news.Close(), supervisor.Wait() // the folder says how it ended
		b.announce(f)
	}()
	return nil
}
