package worker_test

import (
	"bytes"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/heddle-io/heddle/internal/config"
	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/journal"
	"github.com/heddle-io/heddle/internal/natsd/natstest"
	"github.com/heddle-io/heddle/internal/worker"
)

// faultyLine is a worker's line to the server, on which a test can hold writes back or lose a reply.
type faultyLine struct {
	loseAck atomic.Bool // cuts the line in place of the next acknowledgement of a batch of decisions
	// holdCommit delays the next batch of decisions, and all behind it, until it is closed.
	holdCommit atomic.Pointer[chan struct{}]
	holding    atomic.Bool
}

type faultyConn struct {
	net.Conn
	line *faultyLine
}

func (l *faultyLine) Dial(network, address string) (net.Conn, error) {
	conn, err := net.Dial(network, address)
	return faultyConn{conn, l}, err
}

func (c faultyConn) Write(data []byte) (int, error) {
	if release := c.line.holdCommit.Load(); release != nil && bytes.Contains(data, []byte("PUB heddle.out.")) {
		c.line.holding.Store(true)
		<-*release
	}
	return c.Conn.Write(data)
}

func (c faultyConn) Read(data []byte) (int, error) {
	n, err := c.Conn.Read(data)
	if bytes.Contains(data[:n], []byte(`"stream":"HEDDLE_DECISIONS"`)) && bytes.Contains(data[:n], []byte(`"batch":`)) && c.line.loseAck.Swap(false) {
		return 0, errors.Join(io.ErrUnexpectedEOF, c.Close())
	}
	return n, err
}

// hold returns what lets the commit go.
func (l *faultyLine) hold(t *testing.T) (release func()) {
	gate := make(chan struct{})
	l.holdCommit.Store(&gate)
	release = sync.OnceFunc(func() { close(gate) })
	t.Cleanup(release)
	return release
}

func TestRestartKeepsTheViewAndDecidesTheBacklog(t *testing.T) {
	f := newFederation(t)
	w := f.lead(worker.Options{Config: lasting("")})
	f.addSubcluster("east", 1000)
	f.addSubcluster("west", 1000)
	f.send(&events.SubclusterMarked{Subcluster: "west", State: events.SubclusterBlacklisted})
	f.submitMany(300)
	f.check(w.Close())

	last := f.submitMany(300)
	f.await(f.lead(worker.Options{}), last)
	f.checkPlacedOnce()
	if east, west := f.subcluster("east"), f.subcluster("west"); east.Apps != 600 || west.State != events.SubclusterBlacklisted {
		t.Errorf("east has %d applications and west is %s", east.Apps, west.State)
	}
}

func TestStoppingLeaderHandsOverUnderLoad(t *testing.T) {
	f := newFederation(t)
	leader := f.lead(worker.Options{Name: "a", Config: lasting("")})
	f.addSubcluster("east", 10_000)
	standby := f.standBy(worker.Options{Name: "b"})
	f.await(standby, f.submitMany(100))
	f.eventually("the status lists both", func() bool {
		workers := f.status().Workers
		return len(workers) == 2 && workers[0].Role == events.RoleLeader && workers[1].Worker == "b" && workers[1].Role == events.RoleStandby
	})
	if code, body := get(standby, "/readyz"); code != http.StatusOK || !strings.Contains(body, `"role":"standby"`) {
		t.Errorf("/readyz: %d %s", code, body)
	}

	last := f.submitMany(3000)
	f.check(leader.Close())
	f.await(standby, last)
	f.check(standby.WaitFor(f.ctx, events.RoleLeader))
	f.checkPlacedOnce()

	// The claim follows a release, not a silence.
	follower := f.journal.Follow(journal.Commit{})
	defer follower.Close()
	for before := follower.Head(); ; before = follower.Head() {
		if commit := must(follower.Next(f.ctx)); commit.Worker == "b" {
			if commit.Kind != journal.KindClaim || before.Kind != journal.KindRelease {
				t.Errorf("b began with a commit of kind %d after one of kind %d", commit.Kind, before.Kind)
			}
			break
		}
	}
}

func TestFrozenLeaderIsReplacedAndFenced(t *testing.T) {
	f := newFederation(t)
	line := new(faultyLine)
	stale := f.lead(worker.Options{Config: lasting("")}, nats.SetCustomDialer(line))
	f.addSubcluster("east", 1000)
	standby := f.standBy(worker.Options{})

	release := line.hold(t)
	last := f.submitMany(200)
	f.eventually("the leader's commit is held up", line.holding.Load)
	f.await(standby, last)
	release()

	f.check(stale.WaitFor(f.ctx, events.RoleStandby))
	f.await(stale, f.submitMany(200))
	f.checkPlacedOnce()
	f.awaitMetric(standby, "heddle_takeovers_total 1")
}

func TestCommitWhoseReplyIsLostLandsOnce(t *testing.T) {
	f := newFederation(t)
	line := new(faultyLine)
	w := f.lead(worker.Options{Config: lasting("")}, nats.SetCustomDialer(line))
	f.addSubcluster("east", 1000)
	line.loseAck.Store(true)
	f.await(w, f.submitMany(100))
	if line.loseAck.Load() {
		t.Fatal("no reply was lost")
	}
	f.await(w, f.submitMany(100))
	f.checkPlacedOnce()
	f.awaitMetric(w, "heddle_takeovers_total 1")
}

func TestOutageOfNATSExpiresNothing(t *testing.T) {
	t.Parallel()
	server := natstest.Start(t)
	f := join(t, server.URL(), events.DefaultNamespace)
	const timeout = 3 * time.Second
	w := f.lead(worker.Options{Config: must(config.Parse("test.yaml", []byte("subcluster_timeout: 3s\nnode_timeout: 3s")))})
	f.addSubcluster("east", 10)

	server.Close()
	down := time.Now()
	f.eventually("the outage shows, and outlasts the timeouts", func() bool {
		code, body := get(w, "/readyz")
		return code == http.StatusServiceUnavailable && strings.Contains(body, "not connected") && time.Since(down) > timeout+time.Second
	})
	if code, _ := get(w, "/healthz"); code != http.StatusOK {
		t.Errorf("/healthz: %d", code)
	}
	server.Restart()

	f.submitMany(1)
	f.eventually("the application is placed", func() bool {
		f.beat("east", events.NodeBeat{Node: "east-1", Capacity: cores(10)})
		status, err := query[events.StatusReply](f, f.ns.QueryStatus(), nil)
		return err == nil && status.Placed == 1
	})
	if changes := stored[*events.SubclusterChanged](f); len(changes) != 1 {
		t.Errorf("east changed state %d times", len(changes))
	}
	f.checkPlacedOnce()
}

func TestClusterSurvivesTheLossOfItsStreamLeader(t *testing.T) {
	t.Parallel()
	cluster := natstest.StartCluster(t)
	f := join(t, cluster.URL(), events.DefaultNamespace)
	w := f.lead(worker.Options{Config: lasting("")})
	if replicas := must(f.js.Stream(f.ctx, f.ns.DecisionStream())).CachedInfo().Config.Replicas; replicas != 3 {
		t.Errorf("%d replicas on a cluster", replicas)
	}
	f.addSubcluster("east", 10_000)
	f.submitMany(1000)
	cluster.StreamLeader(f.ns.DecisionStream()).Close()
	f.await(w, f.submitMany(1000))
	f.checkPlacedOnce()
}
