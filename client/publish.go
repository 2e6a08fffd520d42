package client

import (
	"context"
	"fmt"

	"github.com/nats-io/nats.go"

	"github.com/heddle-io/heddle/api"
	"github.com/heddle-io/heddle/internal/journal"
)

// batchHeaderBytes is the room that a message needs for the headers of an atomic batch.
const batchHeaderBytes = 128

// MaxMessageBytes is the size of the largest event that the server carries.
func (c *Client) MaxMessageBytes() int { return int(c.Conn.MaxPayload()) - batchHeaderBytes }

// Publish logs inputs, all or none, and returns the last one's sequence. There may be up to
// [MaxPublishEvents] of them. If an acknowledgement is lost they are logged again, and the
// router takes the second copies for repeats.
func (c *Client) Publish(ctx context.Context, messages ...api.Message) (seq uint64, err error) {
	err = c.retry(ctx, &c.logSeen, func(ctx context.Context) error {
		seq, err = journal.Publish(ctx, c.Conn, messages)
		return err
	})
	if journal.IsFull(err) {
		err = fmt.Errorf("the log is full, so it takes no input until an operator makes room: %w", err)
	}
	return seq, err
}

// Beat sends a heartbeat. Nothing acknowledges it; Flush tells whether the server let it through.
func (c *Client) Beat(m api.Message) error {
	return c.Conn.PublishMsg(&nats.Msg{Subject: m.Subject, Header: m.Header, Data: m.Data})
}

// Flush returns once the server has seen all that was sent, with a DeniedError if it has refused
// this connection anything since the last Flush.
func (c *Client) Flush(ctx context.Context) error {
	if err := c.Conn.FlushWithContext(ctx); err != nil {
		return fmt.Errorf("reach NATS: %w", err)
	}
	// The error handler runs on another goroutine, but the last error is set before the flush returns.
	last := c.Conn.LastError()
	c.mu.Lock()
	defer c.mu.Unlock()
	if last == c.flushed { //nolint:errorlint // Each denial is a new value, so identity says whether this one is new.
		return nil
	}
	c.flushed = last
	return denialOf(last)
}
