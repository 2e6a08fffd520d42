//go:build unix

package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/heddle-io/heddle/examples/internal/exampletest"
	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/natsd/natstest"
	"github.com/heddle-io/heddle/internal/resources"
)

func TestMain(m *testing.M) { exampletest.AsProgram(m, main) }

var small = resources.Resource{{Name: resources.Memory, Value: 64}, {Name: resources.VCores, Value: 1}}

// rig is a federation with the example as its only subcluster.
type rig struct {
	*exampletest.Federation
	t          *testing.T
	dir, marks string
	kill       func()
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	r := &rig{Federation: exampletest.Start(t), t: t, dir: t.TempDir(), marks: t.TempDir()}
	t.Cleanup(func() {
		r.kill()
		dirs, _ := filepath.Glob(filepath.Join(r.dir, "containers", "*"))
		for _, dir := range dirs {
			r.Must(container(dir).stop())
			held, err := lock(dir, 0)
			r.Must(err)
			r.Must(held.Close())
		}
	})
	r.start()
	return r
}

func (r *rig) start() {
	cmd := r.Command(exampletest.Program(), "-dir", r.dir, "-vcores", "8")
	r.Must(cmd.Start())
	r.kill = func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
}

// payload is a command that notes its own and its supervisor's process id under name, then runs a script.
func (r *rig) payload(name, script string) jsontext.Value {
	text, err := json.Marshal(map[string]any{"command": []string{"sh", "-c", `echo $$ $PPID >>"$0"; ` + script, filepath.Join(r.marks, name)}})
	r.Must(err)
	return text
}

const (
	forEver   = "exec sleep 600"
	untilTold = `until [ -e "$0.go" ]; do sleep 0.05; done`
)

func (r *rig) submit(app string, count int32, script string) {
	r.Send(&events.AppSubmitted{App: app, Count: count, Resource: small, Payload: r.payload(app, script)})
}

func (r *rig) tell(name string) { r.Must(os.WriteFile(filepath.Join(r.marks, name+".go"), nil, 0o600)) }

type process struct{ command, supervisor int }

func (r *rig) launched(name string) (all []process) {
	text, _ := os.ReadFile(filepath.Join(r.marks, name))
	for line := range strings.Lines(string(text)) {
		var p process
		if _, err := fmt.Sscan(line, &p.command, &p.supervisor); err == nil {
			all = append(all, p)
		}
	}
	return all
}

func (r *rig) awaitLaunched(n int, name string) []process {
	r.t.Helper()
	natstest.Eventually(r.t, "launches of "+name, func() bool { return len(r.launched(name)) >= n })
	return r.launched(name)
}

func (r *rig) awaitRunning(n int, name string) {
	r.t.Helper()
	natstest.Eventually(r.t, fmt.Sprint(n, " running of ", name), func() bool {
		alive := 0
		for _, p := range r.launched(name) {
			if syscall.Kill(p.command, 0) == nil {
				alive++
			}
		}
		return alive == n
	})
}

// finished waits for an application's end, and checks how often its command was launched.
func (r *rig) finished(app string, launches int) {
	r.t.Helper()
	closed := r.Await(1, "app.closed", app)[0].Data.(*events.AppClosed)
	if got := len(r.launched(app)); closed.Reason != events.ReasonFinished || got != launches {
		r.t.Errorf("%s is %s after %d launches, want %d", app, closed.Reason, got, launches)
	}
	for _, refused := range r.Outputs("input.refused", "") {
		r.t.Errorf("a report was refused: %+v", refused.Data)
	}
}

func TestRunsAsksAndStopsWhatIsReleased(t *testing.T) {
	r := newRig(t)
	r.submit("job", 1, forEver)
	r.Await(1, "containers.matched", "job")
	r.Send(&events.ContainersAsked{App: "job", Asks: []events.Ask{{ID: 1, Count: 2, Resource: small, Payload: r.payload("task", forEver)}}})
	task := r.Await(3, "containers.matched", "job")[2].Data.(*events.ContainersMatched)
	r.awaitRunning(2, "task")

	r.Send(&events.ContainersAsked{App: "job", Release: []string{task.Containers[0].Container}})
	r.awaitRunning(1, "task")
	r.Send(&events.AppCancelled{App: "job"})
	r.awaitRunning(0, "task")
	r.awaitRunning(0, "job")
	if len(r.launched("job")) != 1 || len(r.launched("task")) != 2 {
		t.Errorf("launched %v and %v", r.launched("job"), r.launched("task"))
	}
}

func TestRefusesWhatItCannotRun(t *testing.T) {
	r := newRig(t)
	r.Send(&events.AppSubmitted{App: "vague", Resource: small, Payload: jsontext.Value(`"no command"`)})
	natstest.Eventually(t, "the refusal", func() bool {
		for _, held := range r.Outputs("app.held", "vague") {
			if excluded := held.Data.(*events.AppHeld).Excluded; len(excluded) == 1 && excluded[0].Reason == events.ReasonRefused {
				return true
			}
		}
		return len(r.Outputs("app.rejected", "vague")) > 0
	})
	r.submit("next", 2, "true")
	r.finished("next", 2)
}

func TestContainersOutliveTheSubcluster(t *testing.T) {
	r := newRig(t)
	r.submit("ends-meanwhile", 1, untilTold)
	r.submit("goes-on", 1, untilTold)
	r.awaitLaunched(1, "ends-meanwhile")
	r.awaitLaunched(1, "goes-on")
	r.kill()
	r.tell("ends-meanwhile")
	r.awaitRunning(0, "ends-meanwhile")
	r.submit("comes-meanwhile", 1, "true")

	r.start()
	r.finished("ends-meanwhile", 1)
	r.finished("comes-meanwhile", 1)
	r.awaitRunning(1, "goes-on")
	r.tell("goes-on")
	r.finished("goes-on", 1)
}

func TestKillsAtAnyMomentLaunchNothingTwice(t *testing.T) {
	const apps = 20
	r := newRig(t)
	r.submit("warm-up", 1, "true")
	r.finished("warm-up", 1)
	random := rand.New(rand.NewPCG(1, 2))
	for i := range apps {
		r.submit(strconv.Itoa(i), 2, "true")
		<-time.After(time.Duration(random.IntN(150)) * time.Millisecond) // not a wait for anything: the moment of the kill
		r.kill()
		r.start()
	}
	for i := range apps {
		r.finished(strconv.Itoa(i), 2)
	}
}

func TestALostContainerIsReplaced(t *testing.T) {
	r := newRig(t)
	r.submit("job", 1, untilTold)
	first := r.awaitLaunched(1, "job")[0]
	r.Must(syscall.Kill(first.supervisor, syscall.SIGKILL))
	r.Must(syscall.Kill(-first.command, syscall.SIGKILL))
	r.Await(1, "containers.lost", "job")
	r.tell("job")
	r.finished("job", 2)
}

func TestRecoversFromLosingItsState(t *testing.T) {
	r := newRig(t)
	r.submit("done", 1, "true")
	r.finished("done", 1)
	r.submit("running", 1, untilTold)
	r.Await(1, "containers.matched", "running")
	r.awaitLaunched(1, "running")

	r.kill()
	r.Must(os.RemoveAll(r.dir))
	r.Must(r.JetStream.DeleteConsumer(t.Context(), "HEDDLE_DECISIONS", "subcluster-local"))
	r.awaitRunning(0, "running")
	r.submit("waiting", 1, "true")
	r.Await(1, "app.placed", "waiting")

	r.start()
	r.Await(1, "containers.lost", "running")
	r.tell("running")
	r.finished("running", 2)
	r.finished("waiting", 1)
	r.finished("done", 1)
}
