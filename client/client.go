package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/heddle-io/heddle/api"
	"github.com/heddle-io/heddle/internal/events"
)

// Client is a connection to one federation. It is safe for concurrent use. Its calls retry what may
// pass, until their context ends.
type Client struct {
	Conn      *nats.Conn
	JetStream jetstream.JetStream
	Namespace api.Namespace

	// Once the log or a worker has answered, its absence is an outage to sit out, not a mistake.
	logSeen, workerSeen atomic.Bool

	mu      sync.Mutex
	guards  map[*context.CancelCauseFunc]struct{}
	denial  error
	flushed error // the connection's last error at the last Flush
}

// Connect dials NATS. The connection comes back by itself after any outage.
func Connect(options Options, name string, extra ...nats.Option) (*Client, error) {
	c := &Client{
		Namespace: cmp.Or(api.Namespace(options.Namespace), events.DefaultNamespace),
		guards:    map[*context.CancelCauseFunc]struct{}{},
	}
	if err := c.Namespace.Validate(); err != nil {
		return nil, err
	}
	own := []nats.Option{nats.MaxReconnects(-1), nats.ErrorHandler(c.onError)}
	conn, savedDomain, err := options.dial(name, append(own, extra...))
	if err != nil {
		return nil, err
	}
	c.Conn, options.Domain = conn, cmp.Or(options.Domain, savedDomain)
	if c.JetStream, err = options.JetStream(c.Conn); err != nil {
		c.Conn.Close()
		return nil, err
	}
	return c, nil
}

// Close ends the connection.
func (c *Client) Close() { c.Conn.Close() }

// User is the name that this connection logged in with, or "" when it has none.
func (c *Client) User() string { return userOf(&c.Conn.Opts) }

// Identity is the name to act under when none is given. Permissions tie a NATS user to the subjects that end
// in its name, so that comes first.
func (c *Client) Identity(otherwise string) string {
	if events.ValidIdentity(c.User()) {
		return c.User()
	}
	return otherwise
}

// DeniedError says that the server's permissions stopped a publish or a subscription.
type DeniedError struct {
	What string // the server's words, such as `Publish to "heddle.query.status"`
}

func (e *DeniedError) Error() string {
	advice := "check that you act under your own name (--tenant, --subcluster, --operator), or connect as a user who may do this"
	if strings.Contains(e.What, `"`+nats.InboxPrefix) {
		advice = "name the reply subjects that this user may read with --inbox-prefix"
	}
	return fmt.Sprintf("no permission: NATS refused this user's %s; %s", e.What, advice)
}

// Guard returns a context that ends, with a DeniedError as its cause, as soon as the server denies
// this connection anything. NATS reports a denial out of band, so the call that caused it would
// otherwise just time out.
func (c *Client) Guard(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.guards[&cancel] = struct{}{}
	return ctx, func() {
		cancel(nil)
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.guards, &cancel)
	}
}

// guarded runs a call that knows nothing of denials, and fails at once with the denial if there is one.
func (c *Client) guarded(ctx context.Context, call func(context.Context) error) error {
	ctx, release := c.Guard(ctx)
	defer release()
	err := call(ctx)
	if denial, denied := errors.AsType[*DeniedError](context.Cause(ctx)); denied && err != nil {
		return denial
	}
	return err
}

// Denial is the last DeniedError of this connection, or nil.
func (c *Client) Denial() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.denial
}

func (c *Client) onError(_ *nats.Conn, _ *nats.Subscription, err error) {
	denial := denialOf(err)
	if denial == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.denial = denial
	for cancel := range c.guards {
		(*cancel)(denial)
	}
}

// denialOf returns a DeniedError for the server's report of a denial, and nil for anything else.
func denialOf(err error) error {
	if !errors.Is(err, nats.ErrPermissionViolation) {
		return nil
	}
	_, what, _ := strings.Cut(err.Error(), "Violation for ")
	return &DeniedError{What: what}
}
