package bridge_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/heddle-io/heddle/bridge"
	"github.com/heddle-io/heddle/bridge/internal/rig"
	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/natsd/natstest"
)

func count(n int32) func(*events.AppSubmitted) { return func(s *events.AppSubmitted) { s.Count = n } }

func ledgerOf(r *rig.Rig) string {
	return filepath.Join(r.Options.StateDir, "heddle", r.Options.Subcluster, "ledger.jsonl")
}

func awaitStarts(r *rig.Rig, m *memory, app string, n int) []bridge.Container {
	r.Helper()
	r.Eventually(fmt.Sprint(app, " has had ", n, " containers"), func() bool { return len(m.containers(app)) >= n })
	return m.containers(app)
}

func wantStarts(r *rig.Rig, m *memory, app string, n int) {
	r.Helper()
	if got := len(m.containers(app)); got != n {
		r.Errorf("%s has had %d containers, want %d", app, got, n)
	}
}

func awaitRemoved(r *rig.Rig, m *memory) {
	r.Helper()
	r.Eventually("the cluster is empty", func() (empty bool) {
		m.do(func() { empty = len(m.statuses) == 0 })
		return empty
	})
}

// Gangs, lost containers, starts that fail before or after they take effect, crashes, and lost ledgers.
func TestEachContainerRunsOnceWhateverHappens(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r, m := newRig(t, node("n", 1000))
			r.Options.Poll, m.traits.Watches = 10*time.Millisecond, seed%2 == 0
			random, inCluster := rand.New(rand.NewPCG(seed, 1)), rand.New(rand.NewPCG(seed, 2))
			m.onStart = func(bridge.Container) (s bridge.Status, err error) {
				roll := inCluster.IntN(20)
				if roll < 4 {
					err = errors.New("time-out")
				}
				if roll == 4 {
					r.Crash()
				}
				if roll > 1 {
					s.State = bridge.Running
				}
				return s, err
			}
			r.Start()
			const apps = 60
			size := func(i int) int { return 1 + i%3 }
			lost := map[string]int{}
			for i, open := 0, true; open; i++ {
				if i < apps {
					r.Submit(fmt.Sprint(i), nil, count(int32(size(i))))
				}
				if random.IntN(3) == 0 {
					r.Stop()
					if random.IntN(3) == 0 {
						r.LoseState()
					}
					r.Start()
				}
				time.Sleep(time.Duration(random.IntN(20)) * time.Millisecond) // so that crashes fall anywhere
				open = i < apps
				for j := range min(i, apps) {
					app := fmt.Sprint(j)
					started := m.containers(app)
					switch {
					case len(started) < size(j)+lost[app]:
						open = true
						if i > 2000 {
							t.Fatalf("%s has had only %d containers, and is %+v", app, len(started), r.Await(app, "known", func(*events.AppStatus) bool { return true }))
						}
					case j%5 == 0 && lost[app] == 0:
						m.end(started[0].Name, bridge.Lost, 0)
						lost[app], open = 1, true
					default:
						for k, c := range slices.Backward(started) {
							if j%7 == 0 && k == len(started)-1 {
								m.end(c.Name, bridge.Exited, 7)
							} else if j%7 != 0 {
								m.end(c.Name, bridge.Exited, 0)
							}
						}
					}
				}
			}
			r.Stop()
			m.do(func() { m.onStart = nil })
			r.Start()
			for i := range apps {
				app, want := fmt.Sprint(i), events.OutcomeSucceeded
				if i%7 == 0 {
					want = events.OutcomeFailed
				}
				if status := r.AwaitOutcome(app, want); i%7 == 0 && *status.ExitCode != 7 {
					t.Errorf("%s exited with %d", app, *status.ExitCode)
				}
				wantStarts(r, m, app, size(i)+lost[app])
			}
		})
	}
}

func TestAReplacementHasTheIndexOfWhatWasLost(t *testing.T) {
	r, m := newRig(t, node("n", 8))
	r.Start()
	r.Submit("gang", nil, count(3))
	gang := awaitStarts(r, m, "gang", 3)
	r.AwaitRunning("gang", 3)
	lost := gang[slices.IndexFunc(gang, func(c bridge.Container) bool { return c.Index == 1 })]
	m.end(lost.Name, bridge.Lost, 0)
	gang = awaitStarts(r, m, "gang", 4)
	if c := gang[3]; c.Index != 1 || c.Count != 3 || c.Name == lost.Name {
		t.Errorf("the replacement is %+v", c)
	}
	r.Eventually("Heddle has the replacement", func() bool {
		page, err := r.Heddle.Desired(t.Context(), r.Options.Subcluster, events.DesiredQuery{})
		return err == nil && page.Apps[0].Progress[0].Granted == 4
	})

	// Neither the ledger nor the cluster has any trace of the loss now.
	r.Stop()
	r.LoseState()
	m.do(func() { delete(m.statuses, lost.Name) })
	for _, c := range gang {
		m.end(c.Name, bridge.Exited, 0)
	}
	r.Start()
	r.AwaitOutcome("gang", events.OutcomeSucceeded)
	wantStarts(r, m, "gang", 4)
}

func TestHeartbeats(t *testing.T) {
	busy, spare := node("N1", 4), node("spare", 2)
	busy.Others, spare.State = bridge.Resources{MemoryMiB: 100, MilliCores: 250}, bridge.NodeStandby
	r, m := newRig(t, busy, spare)
	m.traits.Step, m.deaf = bridge.Resources{MilliCores: 1}, true
	var beats atomic.Value
	beats.Store("")
	_, err := r.Heddle.Conn.Subscribe("heddle.heartbeat.*", func(m *nats.Msg) { beats.Store(beats.Load().(string) + string(m.Data) + "\n") })
	r.Must(err)
	await := func(part string) {
		t.Helper()
		beats.Store("")
		r.Eventually("a heartbeat has "+part, func() bool { return strings.Contains(beats.Load().(string), part) })
	}
	r.Start()
	await(`"step":{"vcores":"1m"}`)
	await(`"standby"`)

	// A container is Heddle's own until it is released, and then counts among the others until it has exited.
	r.Submit("job", nil)
	r.AwaitRunning("job", 1)
	await(`"others":{"memory":100,"vcores":"250m"}`)
	r.Cancel("job")
	await(`"others":{"memory":164,"vcores":"1250m"}`)
	m.end(m.containers("job")[0].Name, bridge.Exited, 143)
	await(`"others":{"memory":100,"vcores":"250m"}`)

	m.do(func() { m.nodes = m.nodes[:1] })
	r.Eventually("the standby node is gone", func() bool { return strings.Contains(beats.Load().(string), `"gone"`) })
}

func TestAContainerIsToldWhereAndHowToRun(t *testing.T) {
	r, m := newRig(t, node("Node-A", 4), node("Node-B", 4))
	m.traits.Step = bridge.Resources{MilliCores: 1}
	r.Start()
	r.AwaitView("has its nodes", func(s events.SubclusterStatus) bool { return s.Nodes == 2 })
	r.Submit("sweep.7", map[string]any{"command": []string{"true"}}, func(s *events.AppSubmitted) {
		s.Set, s.Queue, s.Priority, s.MaxRuntime = "sweep", "root.ml", 3, events.Duration(time.Hour)
		s.Resource, s.Locality = r.Resource("memory=1Gi,vcores=0.25"), &events.Locality{Nodes: []string{"node-b"}, Relax: new(false)}
	})
	c := awaitStarts(r, m, "sweep.7", 1)[0]
	got := fmt.Sprint(c.Queue, " ", c.Priority, c.MaxRuntime, c.Resources.MemoryMiB, c.Resources.MilliCores, c.Nodes, c.Racks, c.Strict, " ", c.Planned)
	if want := "root.ml 3 1h0m0s 1024 250 [Node-B] [] true Node-B"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	process, err := c.Process()
	r.Must(err)
	if env := process.Env; env["HEDDLE_SET"] != "sweep" || env["HEDDLE_ARRAY_INDEX"] != "7" || env["HEDDLE_SUBCLUSTER"] != r.Options.Subcluster {
		t.Errorf("its environment is %v", env)
	}
	r.Submit("racked", nil, count(2), func(s *events.AppSubmitted) { s.Within = events.WithinRack })
	if c := awaitStarts(r, m, "racked", 2)[0]; !c.Strict || fmt.Sprint(c.Nodes, c.Racks) != "[] [/R1]" {
		t.Errorf("within a rack it is %+v", c)
	}
}

func TestAnAskThatCannotRunLeavesItsMasterAlone(t *testing.T) {
	for payload, words := range map[string]string{`"refuse"`: "not here", `"stuck"`: "did not start within 200ms: no node"} {
		t.Run(payload, func(t *testing.T) {
			r, m := newRig(t, node("n", 8))
			r.Options.StartDeadline = 200 * time.Millisecond
			m.onStart = func(c bridge.Container) (bridge.Status, error) {
				if c.Ask == 1 {
					return bridge.Status{State: bridge.Pending, Message: "no node"}, nil
				}
				return bridge.Status{State: bridge.Running}, nil
			}
			r.Start()
			r.Submit("app", nil)
			r.AwaitRunning("app", 1)
			r.Send(&events.ContainersAsked{Tenant: rig.Tenant, App: "app", Asks: []events.Ask{{ID: 1, Count: 2, Resource: r.Resource("memory=64"), Payload: []byte(payload)}}})
			if got := r.AwaitRefusal("app"); !strings.Contains(got, words) {
				t.Errorf("the refusal says %q", got)
			}
			m.end(m.containers("app")[0].Name, bridge.Exited, 0)
			if status := r.AwaitOutcome("app", events.OutcomeSucceeded); status.Attempt != 1 {
				t.Errorf("it took %d attempts", status.Attempt)
			}
		})
	}
}

func TestAStartThatKeepsFailingIsGivenUp(t *testing.T) {
	r, m := newRig(t, node("n", 8))
	r.Options.StartDeadline = 200 * time.Millisecond
	m.onStart = func(bridge.Container) (bridge.Status, error) { return bridge.Status{}, errors.New("over quota") }
	r.Start()
	r.Submit("job", nil)
	if words := r.AwaitRefusal("job"); !strings.Contains(words, "over quota") {
		t.Errorf("the refusal says %q", words)
	}
}

func TestAStartThatMayHaveBeenForgottenIsNotRepeated(t *testing.T) {
	r, m := newRig(t, node("n", 8))
	m.traits.Remembers = time.Nanosecond
	m.onStart = func(bridge.Container) (bridge.Status, error) {
		r.Crash()
		return bridge.Status{State: bridge.Running}, errors.New("cut short")
	}
	r.Start()
	r.Submit("job", nil)
	awaitStarts(r, m, "job", 1)
	r.Stop()
	clear(m.statuses)
	r.Start()
	r.AwaitOutcome("job", events.OutcomeUnknown)
	wantStarts(r, m, "job", 1)
}

// By the time of the restore the cluster has nothing left of these, and the bridge has restarted.
func TestARestoredHeddleIsGivenTheOutcomes(t *testing.T) {
	r, m := newRig(t, node("n", 2))
	r.Options.Keep = time.Nanosecond
	r.Start()
	for _, app := range []string{"failed", "cancelled", "held"} {
		r.Submit(app, nil)
	}
	r.AwaitRunning("failed", 1)
	r.AwaitRunning("cancelled", 1)
	restore := r.Backup()
	m.end(m.containers("failed")[0].Name, bridge.Exited, 7)
	r.Cancel("cancelled")
	m.end(awaitStarts(r, m, "held", 1)[0].Name, bridge.Exited, 0)
	r.Submit("later", nil)
	m.end(awaitStarts(r, m, "later", 1)[0].Name, bridge.Exited, 0)
	awaitRemoved(r, m)
	r.Stop()
	restore()
	r.Start()
	r.Submit("later", nil)
	for app, want := range map[string]events.Outcome{
		"failed": events.OutcomeFailed, "cancelled": events.OutcomeCancelled, "held": events.OutcomeSucceeded, "later": events.OutcomeSucceeded,
	} {
		r.AwaitOutcome(app, want)
		wantStarts(r, m, app, 1)
	}
}

func TestAnOldLedgerRunsNothingAgain(t *testing.T) {
	r, m := newRig(t, node("n", 8))
	r.Options.Keep = time.Nanosecond
	r.Start()
	r.Submit("old", nil)
	r.AwaitRunning("old", 1)
	restore := r.Backup()
	backup, err := os.ReadFile(ledgerOf(r))
	r.Must(err)
	m.end(m.containers("old")[0].Name, bridge.Exited, 0)
	awaitRemoved(r, m)
	r.Submit("ghost", nil)
	r.AwaitRunning("ghost", 1)
	r.Stop()
	restore()
	r.Must(os.WriteFile(ledgerOf(r), backup, 0o600))
	r.Start()
	r.AwaitOutcome("old", events.OutcomeUnknown)
	awaitRemoved(r, m)
	wantStarts(r, m, "old", 1)
}

func TestANewFederationMayUseOldNames(t *testing.T) {
	for _, bridgeIs := range []string{"running", "stopped", "without its state"} {
		t.Run(bridgeIs, func(t *testing.T) {
			r, m := newRig(t, node("n", 8))
			r.Start()
			r.Submit("job", nil)
			m.end(awaitStarts(r, m, "job", 1)[0].Name, bridge.Exited, 7)
			r.AwaitOutcome("job", events.OutcomeFailed)
			if bridgeIs != "running" {
				r.Stop()
			}
			if bridgeIs == "without its state" {
				r.LoseState()
			}
			r.Wipe()
			r.Submit("job", nil)
			if bridgeIs != "running" {
				r.Start()
			}
			m.end(awaitStarts(r, m, "job", 2)[1].Name, bridge.Exited, 0)
			r.AwaitOutcome("job", events.OutcomeSucceeded)
		})
	}
}

// losesAPull is a connection whose first pull goes astray, as one does that a server held when it died.
type losesAPull struct {
	net.Conn
	lost atomic.Bool
}

func (c *losesAPull) Dial(network, address string) (_ net.Conn, err error) {
	c.Conn, err = net.Dial(network, address)
	return c, err
}

func (c *losesAPull) Write(p []byte) (int, error) {
	if pull := []byte("$JS.API.CONSUMER.MSG.NEXT"); bytes.Contains(p, pull) && !c.lost.Swap(true) {
		p = bytes.Replace(p, pull, []byte("nowhere.CONSUMER.MSG.NEXT"), 1)
	}
	return c.Conn.Write(p)
}

func TestALostPullIsMadeAgain(t *testing.T) {
	r, m := newRig(t, node("n", 8))
	nowhere, err := r.Heddle.Conn.SubscribeSync("nowhere.>")
	r.Must(errors.Join(err, r.Heddle.Conn.Flush()))
	r.BridgeDialer = &losesAPull{}
	r.Start()
	_, err = nowhere.NextMsg(natstest.Patience)
	r.Must(err)
	r.Submit("job", nil)
	awaitStarts(r, m, "job", 1)
}

func TestTheLedgerIsGuarded(t *testing.T) {
	r, m := newRig(t, node("n", 8))
	r.Start()
	r.Submit("job", nil)
	r.AwaitRunning("job", 1)
	wantError := func(part string) {
		t.Helper()
		if err := bridge.Run(t.Context(), r.Heddle, m, r.Options); err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got %v, want %s", err, part)
		}
	}
	wantError("another bridge")
	r.Stop()
	whole, err := os.ReadFile(ledgerOf(r))
	r.Must(err)
	r.Must(os.WriteFile(ledgerOf(r), []byte(`{"format":2}`), 0o600))
	wantError("run a newer one")

	r.Must(os.WriteFile(ledgerOf(r), append(whole[:len(whole)-9], 0, 0, 0), 0o600))
	m.end(m.containers("job")[0].Name, bridge.Exited, 0)
	r.Start()
	r.AwaitLog("damaged lines")
	r.AwaitOutcome("job", events.OutcomeSucceeded)
	wantStarts(r, m, "job", 1)
}

func TestTheLedgerIsCompactedWhileWorkGoesOn(t *testing.T) {
	r, m := newRig(t, node("n", 10_000))
	r.Options.Keep = time.Nanosecond
	m.onStart = func(c bridge.Container) (bridge.Status, error) {
		if c.App == "long" {
			return bridge.Status{State: bridge.Running}, nil
		}
		return bridge.Status{State: bridge.Exited}, nil
	}
	r.Start()
	r.Submit("long", nil)
	r.AwaitRunning("long", 1)
	first, err := os.Open(ledgerOf(r)) // while it is open, no other file can take its identity
	r.Must(err)
	defer func() { r.Must(first.Close()) }()
	before, err := first.Stat()
	r.Must(err)
	jobs := 0
	r.Eventually("the ledger has been written afresh", func() bool {
		batch := make([]events.InputData, 500)
		for i := range batch {
			batch[i] = r.Submission(fmt.Sprint(jobs), nil)
			jobs++
		}
		r.Send(batch...)
		r.AwaitView("has run them", func(s events.SubclusterStatus) bool { return s.Apps == 1 })
		now, err := os.Stat(ledgerOf(r))
		return err == nil && !os.SameFile(before, now)
	})
	m.end(m.containers("long")[0].Name, bridge.Exited, 7)
	r.AwaitOutcome("long", events.OutcomeFailed)
	r.Stop()
	r.Start()
	awaitRemoved(r, m)
	if m.starts != jobs+1 || r.Logged("damaged") {
		t.Errorf("%d jobs had %d starts, or the ledger is damaged", jobs+1, m.starts)
	}
}
