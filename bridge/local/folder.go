package local

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/google/renameio/v2"
	"github.com/shirou/gopsutil/v4/host"
	"github.com/shirou/gopsutil/v4/process"

	"github.com/heddle-io/heddle/bridge"
)

// folder is where all that is known of a container is kept. Only the bridge's user can enter it.
type folder string

// The files of a folder, in the order in which they appear.
const (
	lockFile    = "lock" // locked from before the supervisor starts until it has gone
	outputFile  = "output"
	startedFile = "started.json" // written before the job starts
	jobFile     = "job.json"     // the job's process id
	exitFile    = "exit.json"
)

type started struct {
	Supervisor int       `json:"supervisor"`
	At         time.Time `json:"at"`
	GPUs       []int     `json:"gpus,omitempty"`
}

type exit struct {
	Code    int    `json:"code"`
	Message string `json:"message,omitempty"`
}

func (f folder) name() string { return filepath.Base(string(f)) }

func (f folder) path(file string) string { return filepath.Join(string(f), file) }

func (f folder) read(file string, value any) error {
	content, err := os.ReadFile(f.path(file))
	if err != nil {
		return err
	}
	return json.Unmarshal(content, value)
}

func (f folder) write(file string, value any) error {
	content, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return renameio.WriteFile(f.path(file), content, 0o600, renameio.WithTempDir(string(f)))
}

// supervised reports whether the supervisor may be alive. Unlike a process id, a lock is not reused.
func (f folder) supervised() bool {
	lock, err := os.Open(f.path(lockFile))
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR)
	}
	defer func() { _ = lock.Close() }()
	return syscall.Flock(int(lock.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) != nil
}

// status looks at the lock first: once that is free, the files no longer change.
func (f folder) status() (bridge.Status, error) {
	supervised := f.supervised()
	var end exit
	if err := f.read(exitFile, &end); err == nil {
		return bridge.Status{State: bridge.Exited, ExitCode: end.Code, Message: end.Message}, nil
	} else if !errors.Is(err, fs.ErrNotExist) {
		return bridge.Status{}, err
	}
	var start started
	err := f.read(startedFile, &start)
	switch missing := errors.Is(err, fs.ErrNotExist); {
	case missing && supervised:
		return bridge.Status{}, errors.New("it is being started")
	case missing:
		return bridge.Status{}, nil
	case err != nil:
		return bridge.Status{}, err
	case supervised:
		return bridge.Status{State: bridge.Running}, nil
	}
	booted, err := host.BootTime()
	if err != nil {
		return bridge.Status{}, err
	}
	if start.At.Unix() < int64(booted) {
		return bridge.Status{State: bridge.Lost, Message: "the machine restarted"}, nil
	}
	f.killOrphan()
	return bridge.Status{State: bridge.Failed, Message: "the process that supervised it was killed, or could not write to the bridge's state folder"}, nil
}

// job tells a process from a later one with the same id.
type job struct {
	PID     int   `json:"pid"`
	Created int64 `json:"created"`
}

func identify(pid int) job {
	created, _ := (&process.Process{Pid: int32(pid)}).CreateTime() // 0 for a process that has gone
	return job{pid, created}
}

// noteJob serves only if the supervisor is killed. A restart of the machine ends the job too, so nothing is synced.
func (f folder) noteJob(pid int) {
	content, _ := json.Marshal(identify(pid)) // two numbers always encode
	_ = os.WriteFile(f.path(jobFile), content, 0o600)
}

// killOrphan ends a job that has outlived its supervisor.
func (f folder) killOrphan() {
	var orphan job
	if f.read(jobFile, &orphan) != nil || orphan.Created == 0 {
		return
	}
	// The times count from the boot, which is known only to the second.
	if apart := time.Duration(identify(orphan.PID).Created-orphan.Created) * time.Millisecond; apart.Abs() <= 2*time.Second {
		_ = syscall.Kill(-orphan.PID, syscall.SIGKILL) // it may have just ended
	}
}
