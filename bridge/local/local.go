// Package local runs containers as processes on this machine. It does not isolate them, nor hold them to the
// resources that they asked for.
//
// Each has a supervisor: a second copy of the program that imports this package, which this package's init takes
// over before main runs. The supervisor outlives the bridge, copies the output and writes down the exit code. All
// that is known of a container is in a folder named after it, so a bridge that restarts finds it as it was.
package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/heddle-io/heddle/bridge"
	"github.com/heddle-io/heddle/bridge/internal/account"
	"github.com/heddle-io/heddle/client"
	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/resources"
)

// Options describe the machine.
type Options struct {
	// Node is how it appears in Heddle. Its name defaults to the host's.
	Node bridge.Node
	// RunAs maps tenants to users, by name or number. Only root can run jobs as another user than itself.
	RunAs bridge.Tenants
	// Dir holds a folder for each container. The default is within the bridge's state folder. A job whose folder is
	// deleted is stopped, since nobody could find it any more.
	Dir string
}

// Backend is this machine.
type Backend struct {
	options Options
	program string
	session bridge.Session
	// lifetime ends the watching, and not the jobs.
	lifetime context.Context

	mu sync.Mutex
	// gpus has the container that was last given each GPU.
	gpus []string
}

// watchPeriod is how often a container that an earlier bridge started is looked at. The others need no looking.
const watchPeriod = 200 * time.Millisecond

// New checks the options, and returns a backend for one run of a bridge.
func New(options Options) (*Backend, error) {
	host, err := os.Hostname()
	if err != nil && options.Node.Name == "" {
		return nil, fmt.Errorf("find the host name: %w", err)
	}
	options.Node.Name = cmp.Or(options.Node.Name, host)
	// Heddle would pass over the heartbeats of a node with a bad name, and the subcluster would never appear.
	beat := &events.Heartbeat{Subcluster: "local", Nodes: []events.NodeBeat{{
		Node: options.Node.Name, Rack: options.Node.Rack, Label: options.Node.Label, Capacity: resources.Resource{{Name: resources.Memory}},
	}}}
	if _, err := client.Encode(events.DefaultNamespace, events.Envelope{}, beat); err != nil {
		return nil, err
	}
	for _, name := range options.RunAs {
		if _, err := account.Find(name); err != nil {
			return nil, err
		}
	}
	program, err := ownProgram()
	if err != nil {
		return nil, fmt.Errorf("find this program, which also supervises the jobs: %w", err)
	}
	return &Backend{options: options, program: program, gpus: make([]string, options.Node.Capacity.Custom[bridge.GPU])}, nil
}

// Open finds the containers that an earlier bridge started.
func (b *Backend) Open(ctx context.Context, session bridge.Session) (traits bridge.Traits, err error) {
	b.lifetime, b.session = ctx, session
	if b.options.Dir, err = filepath.Abs(cmp.Or(b.options.Dir, filepath.Join(session.Dir, "containers"))); err != nil {
		return traits, err
	}
	if err := os.MkdirAll(b.options.Dir, 0o700); err != nil {
		return traits, err
	}
	entries, err := os.ReadDir(b.options.Dir)
	for _, entry := range entries {
		if f := b.folder(entry.Name()); f.supervised() {
			b.resumeGPUs(f)
			go b.watch(f)
		}
	}
	return bridge.Traits{Watches: true, Step: bridge.Resources{MilliCores: 1}}, err
}

func (b *Backend) folder(name string) folder { return folder(filepath.Join(b.options.Dir, name)) }

func (b *Backend) watch(f folder) {
	ticker := time.NewTicker(watchPeriod)
	defer ticker.Stop()
	for f.supervised() {
		select {
		case <-ticker.C:
		case <-b.lifetime.Done():
			return
		}
	}
	b.announce(f)
}

// announce tells the bridge of a container whose supervisor has gone. After an error it says Absent, so the bridge asks.
func (b *Backend) announce(f folder) {
	if b.lifetime.Err() == nil {
		status, _ := b.status(f)
		b.session.Changed(status)
	}
}

func (b *Backend) status(f folder) (bridge.Status, error) {
	status, err := f.status()
	status.Name, status.Node = f.name(), b.options.Node.Name
	return status, err
}

// Nodes returns this machine.
func (b *Backend) Nodes(context.Context) ([]bridge.Node, error) {
	return []bridge.Node{b.options.Node}, nil
}

// List reads the containers' folders.
func (b *Backend) List(context.Context) (listed []bridge.Status, err error) {
	entries, err := os.ReadDir(b.options.Dir)
	for _, entry := range entries {
		if status, err := b.status(b.folder(entry.Name())); err == nil && status.State != bridge.Absent {
			listed = append(listed, status)
		}
	}
	return listed, err
}

// Find reads one container's folder.
func (b *Backend) Find(_ context.Context, c bridge.Container) (bridge.Status, error) {
	return b.status(b.folder(c.Name))
}

// Stop has the supervisor send SIGTERM to the job's process group, and SIGKILL after ten seconds.
func (b *Backend) Stop(_ context.Context, c bridge.Container) error {
	f := b.folder(c.Name)
	if !f.supervised() {
		return nil
	}
	var start started
	if err := f.read(startedFile, &start); err != nil {
		return err
	}
	if err := syscall.Kill(start.Supervisor, syscall.SIGTERM); !errors.Is(err, syscall.ESRCH) {
		return err
	}
	return nil
}

// Remove deletes a container's folder.
func (b *Backend) Remove(_ context.Context, c bridge.Container) error {
	return os.RemoveAll(string(b.folder(c.Name)))
}

// Logs reads a container's output.
func (b *Backend) Logs(_ context.Context, c bridge.Container, offset int64, limit int) ([]byte, error) {
	file, err := os.Open(b.folder(c.Name).path(outputFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return io.ReadAll(io.NewSectionReader(file, offset, int64(limit)))
}
