package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"path/filepath"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/nats-io/nats.go"

	"github.com/heddle-io/heddle/client"
	"github.com/heddle-io/heddle/internal/natsd"
	"github.com/heddle-io/heddle/internal/worker"
)

const (
	connectionName = "heddle worker"
	// dialPatience is how long a worker waits for a server that may be starting alongside it.
	dialPatience = 10 * time.Second
)

// connect returns the worker's connection, and the server's address without secrets. It tells the
// options of an embedded server's disk.
func (f *flags) connect(ctx context.Context, o *worker.Options) (conn *nats.Conn, address string, disconnect func(), err error) {
	if !f.NATS.NamesServer() {
		return f.embed(o)
	}
	log := o.Logger
	pace := backoff.NewExponentialBackOff(backoff.WithInitialInterval(50*time.Millisecond),
		backoff.WithMaxInterval(time.Second), backoff.WithMaxElapsedTime(dialPatience))
	warned := false
	conn, err = backoff.RetryWithData(func() (*nats.Conn, error) {
		conn, err := f.NATS.Dial(connectionName, steadyConnection(log)...)
		if err == nil {
			return conn, nil
		}
		dial, ok := errors.AsType[*client.DialError](err)
		if !ok || !mayPass(err) {
			return nil, backoff.Permanent(err)
		}
		if !warned {
			warned = true
			log.Warn("waiting for NATS", "servers", dial.Servers)
		}
		return nil, fmt.Errorf("no NATS server answers at %s; start one, or leave out --nats to use the embedded one", dial.Servers)
	}, backoff.WithContext(pace, ctx))
	if err != nil {
		return nil, "", nil, err
	}
	return conn, client.Redact(conn.ConnectedUrl()), conn.Close, nil
}

// mayPass reports whether a failure to connect is the network's, as when a server or a proxy before it is
// restarting, and not a refusal of the worker's credentials or certificate.
func mayPass(err error) bool {
	if network, ok := errors.AsType[*net.OpError](err); ok {
		return network.Op != "remote error" // which is how crypto/tls reports the server's alert
	}
	return errors.Is(err, nats.ErrNoServers) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}

// steadyConnection never gives up on the server, and notices within seconds one that has hung.
func steadyConnection(log *slog.Logger) []nats.Option {
	return []nats.Option{
		nats.MaxReconnects(-1), nats.IgnoreAuthErrorAbort(),
		nats.ReconnectWait(200 * time.Millisecond), nats.ReconnectJitter(100*time.Millisecond, 100*time.Millisecond),
		nats.PingInterval(2 * time.Second), nats.MaxPingsOutstanding(3), nats.FlusherTimeout(10 * time.Second),
		nats.DisconnectErrHandler(func(conn *nats.Conn, err error) {
			if !conn.IsClosed() {
				log.Warn("disconnected from NATS", "error", err)
			}
		}),
		nats.ReconnectHandler(func(conn *nats.Conn) {
			log.Info("reconnected to NATS", "server", client.Redact(conn.ConnectedUrl()))
		}),
	}
}

// embed starts the worker's own server.
func (f *flags) embed(o *worker.Options) (conn *nats.Conn, address string, disconnect func(), err error) {
	log := o.Logger
	data, err := filepath.Abs(cmp.Or(f.Data, defaultData))
	if err != nil {
		return nil, "", nil, err
	}
	server, err := natsd.Start(natsd.Options{
		Listen: cmp.Or(f.Listen, defaultListen), DataDir: data, LazySync: f.LazySync, Logger: log,
		Token: f.NATS.Token, User: f.NATS.User, Password: f.NATS.Password,
	})
	switch {
	case errors.Is(err, natsd.ErrNeedsAuthentication):
		err = usageError{fmt.Errorf("%w; set NATS_TOKEN, or NATS_USER and NATS_PASSWORD, or listen on 127.0.0.1", err)}
	case errors.Is(err, natsd.ErrCannotListen):
		err = fmt.Errorf("%w; choose another address with --listen, or join a NATS server that runs there with --nats", err)
	case errors.Is(err, natsd.ErrDataInUse):
		err = fmt.Errorf("%w; choose another with --data, or stand by for that worker with --nats", err)
	}
	if err != nil {
		return nil, "", nil, err
	}
	o.DiskFree, o.StoredSince = server.DiskFree, cmp.Or(o.StoredSince, server.StoredSince())
	log.Info("started the embedded NATS server", "data", data, "sync_every_write", !f.LazySync)
	conn, err = server.Connect(nats.Name(connectionName), nats.MaxReconnects(-1), nats.ReconnectWait(100*time.Millisecond),
		nats.Token(f.NATS.Token), nats.UserInfo(f.NATS.User, f.NATS.Password))
	if err != nil {
		server.Close()
		return nil, "", nil, err
	}
	return conn, server.URL(), func() { conn.Close(); server.Close() }, nil
}
