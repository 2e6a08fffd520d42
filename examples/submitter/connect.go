package main

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"

	"github.com/nats-io/nats.go"
)

// connect connects as the variables NATS_URL, NATS_USER, NATS_PASSWORD and NATS_CA say, like the nats tool.
// Once connected, it reconnects for ever.
func connect() (*nats.Conn, error) {
	options := []nats.Option{nats.MaxReconnects(-1), nats.UserInfo(os.Getenv("NATS_USER"), os.Getenv("NATS_PASSWORD"))}
	if ca := os.Getenv("NATS_CA"); ca != "" {
		options = append(options, nats.RootCAs(ca))
	}
	conn, err := nats.Connect(cmp.Or(os.Getenv("NATS_URL"), nats.DefaultURL), options...)
	if _, ok := errors.AsType[*url.Error](err); ok {
		return nil, errors.New("NATS_URL is not a URL") // the parser's words would show a password in it
	} else if err != nil {
		return nil, fmt.Errorf("connect to NATS: %w", err)
	}
	return conn, nil
}
