package local

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"
)

const (
	// supervisorName is a supervisor's first argument, and so what ps shows.
	supervisorName = "heddle-supervisor"
	// The descriptors that it inherits: the folder's lock, and a pipe to the bridge.
	lockFD, newsFD = 3, 4
	// The first byte on that pipe says whether it has taken the job on. If not, the cause follows.
	taken, notTaken = '+', '-'

	// killAfter is how long a job has to end by itself after SIGTERM.
	killAfter = 10 * time.Second
	// maxOutput keeps one job from filling the disk that the ledger is on.
	maxOutput = 256 << 20
	// notRun is the exit code of a command that could not be run, as in a shell.
	notRun = 127
)

func init() {
	if len(os.Args) != 2 || os.Args[0] != supervisorName {
		return
	}
	syscall.CloseOnExec(lockFD)
	syscall.CloseOnExec(newsFD)
	if err := supervise(folder(os.Args[1])); err != nil {
		_, _ = syscall.Write(newsFD, append([]byte{notTaken}, err.Error()...)) // the bridge may have gone
		os.Exit(1)
	}
	os.Exit(0)
}

// supervise runs one job to its end.
func supervise(f folder) error {
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	var l launch
	if err := json.UnmarshalRead(os.Stdin, &l); err != nil {
		return err
	}
	output, err := os.OpenFile(f.path(outputFile), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	// A job writes to a pipe and not to the file, which it could otherwise cut short by opening /dev/stdout.
	printed, stdout, err := os.Pipe()
	if err != nil {
		return err
	}
	if l.User != nil {
		_ = stdout.Chown(int(l.User.Uid), int(l.User.Gid)) // only for /dev/stdout, on the systems where that matters
	}
	if err := f.write(startedFile, started{os.Getpid(), time.Now(), l.GPUs}); err != nil {
		return err
	}
	_, _ = syscall.Write(newsFD, []byte{taken}) // the bridge may have gone

	running, err := l.start(stdout)
	_ = stdout.Close()
	if err != nil {
		return f.write(exitFile, exit{notRun, fmt.Sprintf("cannot run %.200q in %.200q: %v", l.Command[0], l.Workdir, err)})
	}
	f.noteJob(running.Pid)
	copied := make(chan struct{})
	go func() {
		defer close(copied)
		copyOutput(output, printed)
	}()
	end := f.await(running, stop)
	// A process that has left the job's group may hold the pipe for ever.
	select {
	case <-copied:
	case <-time.After(2 * time.Second):
	}
	return f.write(exitFile, end)
}

// start tries each folder of the job's PATH in turn. Looking first would be done with the bridge's rights, and not the job's.
func (l launch) start(stdout *os.File) (*os.Process, error) {
	null, err := os.Open(os.DevNull)
	if err != nil {
		return nil, err
	}
	attributes := &os.ProcAttr{Dir: l.Workdir, Files: []*os.File{null, stdout, stdout}, Sys: &syscall.SysProcAttr{Setpgid: true, Credential: l.User}}
	for name, value := range l.Env {
		attributes.Env = append(attributes.Env, name+"="+value)
	}
	paths := []string{l.Command[0]}
	if !strings.Contains(l.Command[0], "/") {
		paths = nil
		for dir := range strings.SplitSeq(l.Env["PATH"], ":") {
			paths = append(paths, cmp.Or(dir, ".")+"/"+l.Command[0])
		}
	}
	var cause error = syscall.ENOENT
	for _, path := range paths {
		running, err := os.StartProcess(path, l.Command, attributes)
		if err == nil {
			return running, nil
		}
		if failure, ok := errors.AsType[*fs.PathError](err); ok && !errors.Is(err, fs.ErrNotExist) {
			cause = failure.Err
		}
	}
	return nil, cause
}

// await waits for a job's first process, and then kills what that has left behind.
func (f folder) await(running *os.Process, stop <-chan os.Signal) exit {
	group := -running.Pid
	signalGroup := func(s syscall.Signal) { _ = syscall.Kill(group, s) } // it may have just ended
	ended := make(chan exit, 1)
	go func() { ended <- exitOf(running.Wait()) }()

	check := time.Tick(2 * time.Second)
	var kill <-chan time.Time
	for {
		select {
		case end := <-ended:
			signalGroup(syscall.SIGKILL)
			return end
		case <-kill:
			signalGroup(syscall.SIGKILL)
			continue
		case <-check:
			if _, err := os.Stat(f.path(startedFile)); !errors.Is(err, fs.ErrNotExist) {
				continue
			}
		case <-stop:
		}
		signalGroup(syscall.SIGTERM)
		stop, check, kill = nil, nil, time.After(killAfter)
	}
}

func exitOf(state *os.ProcessState, err error) exit {
	if err != nil {
		return exit{notRun, err.Error()}
	}
	if status := state.Sys().(syscall.WaitStatus); status.Signaled() {
		return exit{128 + int(status.Signal()), fmt.Sprintf("ended by signal %d (%s)", status.Signal(), status.Signal())}
	}
	return exit{Code: state.ExitCode()}
}

// copyOutput goes on reading when it can keep no more, so that the job is not held up.
func copyOutput(file io.Writer, pipe io.Reader) {
	if _, err := io.CopyN(file, pipe, maxOutput); err == nil {
		_, _ = fmt.Fprintf(file, "\nheddle: output past %d MiB is not kept\n", maxOutput>>20)
	}
	_, _ = io.Copy(io.Discard, pipe)
}
