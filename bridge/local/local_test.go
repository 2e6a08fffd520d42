package local

import (
	"errors"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json"

	"github.com/heddle-io/heddle/api"
	"github.com/heddle-io/heddle/bridge"
	"github.com/heddle-io/heddle/bridge/bridgetest"
	"github.com/heddle-io/heddle/bridge/internal/rig"
	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/natsd/natstest"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// jobUser is another user where the test can run jobs as one.
func jobUser(t testing.TB) string {
	if os.Geteuid() == 0 {
		return "nobody"
	}
	self, err := user.Current()
	must(t, err)
	return self.Username
}

func machine(t testing.TB, dir string) *Backend {
	capacity := bridge.Resources{MemoryMiB: 4096, MilliCores: 8000, Custom: map[string]int64{bridge.GPU: 3}}
	backend, err := New(Options{Node: bridge.Node{Name: "Here", Capacity: capacity}, RunAs: bridge.Tenants{rig.Tenant: jobUser(t)}, Dir: dir})
	must(t, err)
	return backend
}

// awaitJob finds the one container in a folder, once its supervisor has noted its job.
func awaitJob(t *testing.T, dir string) (f folder, running job) {
	natstest.Eventually(t, "the job is noted", func() bool {
		noted, _ := filepath.Glob(filepath.Join(dir, "*", jobFile))
		if len(noted) != 1 {
			return false
		}
		f = folder(filepath.Dir(noted[0]))
		return f.read(jobFile, &running) == nil
	})
	return f, running
}

func killSupervisor(t *testing.T, f folder, first func(started)) {
	var start started
	must(t, f.read(startedFile, &start))
	first(start)
	must(t, syscall.Kill(start.Supervisor, syscall.SIGKILL))
}

func TestSuite(t *testing.T) {
	// The containers' folders are the cluster, so they outlast the loss of a bridge's state.
	var dirs sync.Map
	root := t.TempDir()
	dirOf := func(t *testing.T) string {
		dir, err := os.MkdirTemp(root, "")
		must(t, err)
		first, _ := dirs.LoadOrStore(t, dir)
		return first.(string)
	}
	bridgetest.Run(t, bridgetest.Cluster{
		New: func(t *testing.T) bridge.Backend { return machine(t, dirOf(t)) },
		Delete: func(t *testing.T, name string) {
			f := folder(filepath.Join(dirOf(t), name))
			natstest.Eventually(t, "its supervisor has gone", func() bool { return !f.supervised() })
			must(t, os.RemoveAll(string(f)))
		},
		// What a restart of the machine leaves: no processes, and a start from before the boot.
		LoseNode: func(t *testing.T, _ string) {
			f, orphan := awaitJob(t, dirOf(t))
			killSupervisor(t, f, func(start started) {
				start.At = time.Unix(1, 0)
				must(t, f.write(startedFile, start))
			})
			must(t, syscall.Kill(-orphan.PID, syscall.SIGKILL))
		},
	})
}

func start(t *testing.T) (r *rig.Rig, dir string) {
	t.Parallel()
	dir = t.TempDir()
	r = rig.New(t, "", func() bridge.Backend { return machine(t, dir) })
	r.Start()
	return r, dir
}

func shell(script string) api.Payload { return api.Payload{Command: []string{"sh", "-c", script}} }

func TestAJobHasItsUserAndNothingOfTheBridges(t *testing.T) {
	r, _ := start(t)
	r.Submit("env", api.Payload{Command: []string{"env"}})
	output, _ := r.ReadOutput("env", "")
	for line := range strings.Lines(output) {
		name, _, _ := strings.Cut(line, "=")
		if !strings.HasPrefix(name, "HEDDLE_") && !strings.Contains(" PATH HOME USER LOGNAME CUDA_VISIBLE_DEVICES ", " "+name+" ") {
			t.Errorf("the job has %s", line)
		}
	}
	r.Submit("id", shell(`id -un; for fd in 3 4 5 6 7 8 9; do (: <&$fd) 2>/dev/null && echo "has $fd"; done; echo end >/dev/stdout`))
	if output, _ := r.ReadOutput("id", ""); output != jobUser(t)+"\nend\n" {
		t.Errorf("the job printed %q", output)
	}
}

func TestWhatCannotRun(t *testing.T) {
	r, _ := start(t)
	r.Submit("image", api.Payload{Command: []string{"true"}, Image: "busybox"})
	if words := r.AwaitRefusal("image"); !strings.Contains(words, `"busybox"`) {
		t.Errorf("the refusal says %q", words)
	}
	r.Submit("stranger", shell(""), func(s *events.AppSubmitted) { s.Tenant = "web" })
	if words := r.AwaitRefusal("stranger"); !strings.Contains(words, "tenant web") {
		t.Errorf("the refusal says %q", words)
	}
	cases := map[string]api.Payload{
		`"no-such-program"`: {Command: []string{"no-such-program"}},
		`"/no/such/folder"`: {Command: []string{"true"}, Workdir: "/no/such/folder"},
	}
	if os.Geteuid() == 0 {
		private := t.TempDir()
		must(t, os.Chmod(private, 0o700))
		cases["permission denied"] = api.Payload{Command: []string{"true"}, Workdir: private}
	}
	for words, payload := range cases {
		r.Submit(words, payload)
		r.AwaitOutcome(words, events.OutcomeFailed)
		if end := r.Reports(words)[1].(*events.ContainersEnded); *end.ExitCode != notRun || !strings.Contains(end.Message, words) {
			t.Errorf("it ended as %+v, want %s", end, words)
		}
	}
}

func TestEachJobHasGPUsOfItsOwn(t *testing.T) {
	r, _ := start(t)
	gpus := func(n string) func(*events.AppSubmitted) {
		return func(s *events.AppSubmitted) { s.Resource = r.Resource("memory=64,vcores=1,yarn.io/gpu=" + n) }
	}
	r.Submit("first", shell("sleep 60"), gpus("1"))
	r.AwaitRunning("first", 1)
	r.Stop()
	r.Start()
	for n, want := range map[string]string{"2": "[1,2]\n", "0": "[]\n"} {
		r.Submit(n, shell(`echo "[$CUDA_VISIBLE_DEVICES]"`), gpus(n))
		if output, _ := r.ReadOutput(n, ""); output != want {
			t.Errorf("a job of %s GPUs sees %s", n, output)
		}
	}
	r.Cancel("first")
	r.ReadOutput("first", "")
}

func gone(pid int) bool {
	stat, err := os.ReadFile(filepath.Join("/proc", strconv.Itoa(pid), "stat"))
	return syscall.Kill(pid, 0) != nil || err == nil && strings.Contains(string(stat), ") Z ")
}

func TestAJobDoesNotOutliveItsSupervisor(t *testing.T) {
	r, dir := start(t)
	r.Submit("job", shell("echo $$; sleep 60"))
	var f folder
	var pid int
	r.Eventually("the job has begun", func() bool { // and no longer: it need not have run for any time
		outputs, _ := filepath.Glob(filepath.Join(dir, "*", outputFile))
		for _, output := range outputs {
			text, _ := os.ReadFile(output)
			f = folder(filepath.Dir(output))
			pid, _ = strconv.Atoi(strings.TrimSpace(string(text)))
		}
		return pid != 0
	})
	killSupervisor(t, f, func(started) {})
	r.AwaitOutcome("job", events.OutcomeFailed)
	r.Eventually("the job has gone", func() bool { return gone(pid) })
}

func TestAJobWhoseFolderIsDeletedStops(t *testing.T) {
	r, dir := start(t)
	r.Submit("job", shell("sleep 60"))
	r.AwaitRunning("job", 1) // or nobody would know that it had been started
	_, running := awaitJob(t, dir)
	r.Stop()
	must(t, os.RemoveAll(dir))
	r.LoseState()
	r.Start()
	r.AwaitOutcome("job", events.OutcomeUnknown)
	r.Eventually("the job has gone", func() bool { return gone(running.PID) })
}

func FuzzPayload(f *testing.F) {
	for _, seed := range []string{
		`{"command": ["echo", "$(x)"], "env": {"A": "b"}, "workdir": "sub"}`, `{"command": ["x"], "env": {"HEDDLE_APP": "other"}}`,
		`{"command": ["x"], "env": {"A=B": "\u0000"}}`, `{"command": []}`, `{"command": ["x"], "image": "i", "slurm": {"a": 1}}`, `[`, `null`, ``,
	} {
		f.Add([]byte(seed))
	}
	backend := machine(f, f.TempDir())
	f.Fuzz(func(t *testing.T, payload []byte) {
		l, err := backend.plan(bridge.Container{Name: "name", Tenant: rig.Tenant, App: "app", Attempt: 1, Count: 1, Payload: payload})
		if refusal, refused := errors.AsType[*bridge.Refusal](err); refused && refusal.Reason != "" && utf8.ValidString(refusal.Reason) {
			return
		}
		must(t, err)
		if len(l.Command) == 0 || !filepath.IsAbs(l.Workdir) || l.Env["HEDDLE_TENANT"] != rig.Tenant || l.Env["HEDDLE_APP"] != "app" {
			t.Errorf("%q became %+v", payload, l)
		}
		for name, value := range l.Env {
			if name == "" || strings.ContainsAny(name, "=\x00") || strings.Contains(value, "\x00") {
				t.Errorf("%q sets %q to %q", payload, name, value)
			}
		}
		_, err = json.Marshal(l)
		must(t, err)
	})
}
