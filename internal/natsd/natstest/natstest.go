// Package natstest starts real NATS servers for tests, on spare loopback ports.
// Everything it starts is stopped when the test ends.
package natstest

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/heddle-io/heddle/internal/natsd"
)

// Patience is how long Eventually waits. It is long enough for a busy machine.
const Patience = time.Minute

// Server is a server that a test can stop and start again, on the same port and data.
type Server struct {
	*natsd.Server
	t       testing.TB
	options natsd.Options
}

// Start starts one server with JetStream. It syncs lazily, which only a power cut could tell.
func Start(t testing.TB, adjust ...func(*server.Options)) *Server {
	t.Helper()
	s := &Server{t: t, options: natsd.Options{DataDir: t.TempDir(), LazySync: true, Adjust: func(o *server.Options) {
		for _, f := range adjust {
			f(o)
		}
	}}}
	s.options.Listen = fmt.Sprint("127.0.0.1:", FreePort(t))
	s.Restart()
	t.Cleanup(func() { s.Close() })
	return s
}

// Config adds the settings of a config file to a server's options.
func Config(t testing.TB, text string) func(*server.Options) {
	return func(o *server.Options) {
		t.Helper()
		if err := o.ProcessConfigString(text); err != nil {
			t.Fatal(err)
		}
	}
}

// Restart stops the server if it runs, and starts it again.
func (s *Server) Restart() {
	s.t.Helper()
	if s.Server != nil {
		s.Close()
	}
	started, err := natsd.Start(s.options)
	if err != nil {
		s.t.Fatal(err)
	}
	s.Server = started
}

// Conn returns a new connection to the server.
func (s *Server) Conn(options ...nats.Option) *nats.Conn {
	s.t.Helper()
	return Connect(s.t, s.URL(), options...)
}

// Connect returns a connection over TCP that reconnects quickly and for ever.
func Connect(t testing.TB, url string, options ...nats.Option) *nats.Conn {
	t.Helper()
	defaults := []nats.Option{nats.MaxReconnects(-1), nats.ReconnectWait(20 * time.Millisecond), nats.Timeout(Patience)}
	conn, err := nats.Connect(url, append(defaults, options...)...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(conn.Close)
	return conn
}

// Cluster is servers that share one JetStream.
type Cluster struct {
	Servers []*Server
	t       testing.TB
	routes  []*url.URL
	adjust  []func(*server.Options)
}

// StartCluster returns once the cluster can create a stream with three replicas.
func StartCluster(t testing.TB, adjust ...func(*server.Options)) *Cluster {
	t.Helper()
	return StartClusterOf(t, 3, adjust...)
}

// StartClusterOf is StartCluster for any number of servers.
func StartClusterOf(t testing.TB, servers int, adjust ...func(*server.Options)) *Cluster {
	t.Helper()
	c := &Cluster{t: t, adjust: adjust}
	ports := make([]int, servers)
	for i := range ports {
		ports[i] = FreePort(t)
		c.routes = append(c.routes, &url.URL{Scheme: "nats", Host: fmt.Sprintf("127.0.0.1:%d", ports[i])})
	}
	for _, port := range ports {
		c.start(port)
	}
	c.awaitPeers()
	return c
}

// Grow adds a server.
func (c *Cluster) Grow() {
	c.t.Helper()
	c.start(FreePort(c.t))
	c.awaitPeers()
}

func (c *Cluster) start(port int) {
	name := fmt.Sprint("n", len(c.Servers)+1)
	join := func(o *server.Options) {
		o.ServerName, o.Routes = name, c.routes
		o.Cluster = server.ClusterOpts{Name: "test", Host: "127.0.0.1", Port: port}
	}
	c.Servers = append(c.Servers, Start(c.t, append([]func(*server.Options){join}, c.adjust...)...))
}

func (c *Cluster) awaitPeers() {
	c.t.Helper()
	Eventually(c.t, "the cluster elects a leader that knows all its servers", func() bool {
		return slices.ContainsFunc(c.Servers, func(s *Server) bool {
			return s.NATS().JetStreamIsLeader() && len(s.NATS().JetStreamClusterPeers()) == len(c.Servers)
		})
	})
}

// URL names all the servers.
func (c *Cluster) URL() string {
	var urls []string
	for _, s := range c.Servers {
		urls = append(urls, s.URL())
	}
	return strings.Join(urls, ",")
}

// Conn returns a new connection to any of the servers.
func (c *Cluster) Conn(options ...nats.Option) *nats.Conn {
	c.t.Helper()
	return Connect(c.t, c.URL(), options...)
}

// StreamLeader waits until a server leads the stream, and returns it.
func (c *Cluster) StreamLeader(stream string) (leader *Server) {
	c.t.Helper()
	Eventually(c.t, "a server leads "+stream, func() bool {
		for _, s := range c.Servers {
			if s.NATS().Running() && s.NATS().JetStreamIsStreamLeader(server.DEFAULT_GLOBAL_ACCOUNT, stream) {
				leader = s
			}
		}
		return leader != nil
	})
	return leader
}

// FreePort returns a loopback port that was free a moment ago.
func FreePort(t testing.TB) int {
	t.Helper()
	port, err := natsd.SparePort()
	if err != nil {
		t.Fatal(err)
	}
	return port
}

// Eventually waits until holds returns true, and fails the test after Patience.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	pace := backoff.NewExponentialBackOff(backoff.WithInitialInterval(time.Millisecond),
		backoff.WithMaxInterval(50*time.Millisecond), backoff.WithMaxElapsedTime(Patience))
	err := backoff.Retry(func() error {
		if !holds() {
			return fmt.Errorf("gave up waiting until %s", what)
		}
		return nil
	}, pace)
	if err != nil {
		t.Fatal(err)
	}
}
