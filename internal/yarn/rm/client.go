// Package rm speaks the REST API of a YARN ResourceManager: nodes, submissions, the state of
// applications, and kills. It finds the active ResourceManager of a pair, and leaves retries to its
// caller.
package rm

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const (
	apiRoot      = "ws/v1/cluster"
	maxRedirects = 3
	// maxReplyBytes has room for the node list of about 100,000 nodes.
	maxReplyBytes = 256 << 20
	maxErrorBytes = 64 << 10
)

// Options says where a ResourceManager is and how to log in to it.
type Options struct {
	// URLs are the web addresses of the ResourceManager and of its standbys.
	URLs []string
	// User is the name given under simple authentication.
	User string
	// TokenFile holds a delegation token. It is read for each request, so it can be replaced at any
	// time. The token goes to the servers in URLs and to no other.
	TokenFile string
	// TokenOverHTTP lets the token travel unencrypted to another machine.
	TokenOverHTTP bool
	TLS           *tls.Config
	// Timeout bounds one request, with its reply.
	Timeout time.Duration
}

// Client is a ResourceManager, whichever of its servers is active. It is safe for concurrent use.
type Client struct {
	options Options
	http    *http.Client
	servers []*url.URL
	// active is the server that last gave a good answer. A redirect can make it one not in servers.
	active atomic.Pointer[url.URL]
}

// New checks the options. It makes no request.
func New(options Options) (*Client, error) {
	servers, err := parseServers(options.URLs)
	if err != nil {
		return nil, err
	}
	if options.Timeout <= 0 {
		return nil, errors.New("--rm-timeout must be more than zero")
	}
	if err := options.checkToken(servers); err != nil {
		return nil, err
	}
	c := &Client{options: options, servers: servers, http: &http.Client{
		Timeout: options.Timeout,
		// No proxy: it would be one more host that sees the token.
		Transport:     &http.Transport{TLSClientConfig: options.TLS, MaxIdleConnsPerHost: 16, IdleConnTimeout: 30 * time.Second},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	c.active.Store(servers[0])
	return c, nil
}

// Close drops the idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// call is one request to the API. Each must be safe to repeat, since it may reach several servers.
type call struct {
	method string
	path   string
	query  url.Values
	body   []byte
	// reply receives the answer; nil ignores it.
	reply reply
}

// reply is a decoded answer. Its check tells the real thing from other JSON that happens to decode.
type reply interface{ check() error }

// do tries the active server and then the others, until one answers or declines the call itself.
func (c *Client) do(ctx context.Context, call call) error {
	first := c.active.Load()
	order := []*url.URL{first}
	for _, server := range c.servers {
		if server != first {
			order = append(order, server)
		}
	}
	var failures []error
	for _, server := range order {
		err := c.follow(ctx, server, call)
		if err == nil || IsRejected(err) || IsNotFound(err) || ctx.Err() != nil {
			return err
		}
		failures = append(failures, err)
	}
	return errors.Join(failures...)
}

// follow makes the call on one server, and on those to which a standby sends it.
func (c *Client) follow(ctx context.Context, server *url.URL, call call) error {
	for range maxRedirects + 1 {
		next, err := c.exchange(ctx, server, call)
		if err != nil {
			return fmt.Errorf("%s %s: %w", call.method, server.JoinPath(apiRoot, call.path), err)
		}
		if next == nil {
			c.active.Store(server)
			return nil
		}
		server = next
	}
	return fmt.Errorf("%s: the ResourceManagers redirect to each other, so none is active", server)
}

// exchange makes one request. It returns the server to ask instead, if the answer is a redirect.
func (c *Client) exchange(ctx context.Context, server *url.URL, call call) (*url.URL, error) {
	target := server.JoinPath(apiRoot, call.path)
	target.RawQuery = call.query.Encode()
	request, err := http.NewRequestWithContext(ctx, call.method, target.String(), bytes.NewReader(call.body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", "application/json")
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("X-XSRF-Header", "heddle") // Hadoop's CSRF filter wants it on writes, with any value
	token, err := c.options.logIn(request)
	if err != nil {
		return nil, err
	}

	response, err := c.http.Do(request)
	if err != nil {
		return nil, errors.Unwrap(err) // a *url.Error, which would repeat the address
	}
	defer response.Body.Close()
	switch response.StatusCode / 100 {
	case 2:
		return nil, decodeReply(response.Body, call.reply)
	case 3:
		return c.redirect(server, response)
	default:
		return nil, readStatusError(response, token)
	}
}

func decodeReply(body io.Reader, into reply) error {
	if into == nil {
		return nil
	}
	// Diagnostics quote whatever a container printed.
	err := json.UnmarshalRead(io.LimitReader(body, maxReplyBytes), into, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	if err == nil {
		err = into.check()
	}
	if err != nil {
		return fmt.Errorf("not the reply of an active ResourceManager: %w", err)
	}
	return nil
}
