package client

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/heddle-io/heddle/api"
	"github.com/heddle-io/heddle/internal/journal"
)

// The bounds of one call of [Client.Publish] that any server takes.
const (
	MaxPublishEvents = journal.DefaultBatchLimit
	MaxPublishBytes  = 8 << 20
)

// Array returns a copy of an application for each index. They form a set with the application's name, and
// each finds its index in the variable HEDDLE_ARRAY_INDEX.
func Array(app api.AppSubmitted, indexes []int) []api.AppSubmitted {
	members := make([]api.AppSubmitted, len(indexes))
	for i, index := range indexes {
		members[i] = app
		members[i].Set, members[i].App = app.App, api.ArrayMember(app.App, index)
	}
	return members
}

// Batch is submissions that are logged, and will be decided.
type Batch struct {
	// FirstSeq and LastSeq are the places in the log of the first and the last of them.
	FirstSeq, LastSeq uint64

	tenant Tenant
	prefix string // of each event's id, which ends in its index in apps
	apps   []api.AppSubmitted
}

// SubmitAll logs many applications in order, far faster than one at a time, and does not wait for decisions.
// If it fails, some may be logged. Submitting them all again starts none twice.
func (t Tenant) SubmitAll(ctx context.Context, apps []api.AppSubmitted) (*Batch, error) {
	if len(apps) == 0 {
		return nil, errors.New("there is nothing to submit")
	}
	b := &Batch{tenant: t, prefix: rand.Text() + "-", apps: apps}
	for logged := 0; logged < len(apps); {
		messages, err := b.encode(logged)
		if err == nil {
			b.LastSeq, err = t.client.Publish(ctx, messages...)
		}
		if err != nil && logged > 0 {
			return nil, fmt.Errorf("stopped with %d of %d applications logged; it is safe to submit them all again: %w", logged, len(apps), err)
		}
		if err != nil {
			return nil, err
		}
		if logged == 0 {
			b.FirstSeq = b.LastSeq - uint64(len(messages)) + 1
		}
		logged += len(messages)
	}
	return b, nil
}

// encode makes the events of one call of Publish.
func (b *Batch) encode(from int) (messages []api.Message, err error) {
	for i, size := from, 0; i < len(b.apps) && len(messages) < MaxPublishEvents && size < MaxPublishBytes; i++ {
		envelope := api.Envelope{Sender: b.tenant.Name, ID: b.prefix + strconv.Itoa(i), Trace: b.tenant.Trace}
		message, err := Encode(b.tenant.client.Namespace, envelope, &b.apps[i])
		if err != nil {
			return nil, fmt.Errorf("application %q: %w", b.apps[i].App, err)
		}
		messages, size = append(messages, message), size+len(message.Data)
	}
	return messages, nil
}

// Refusals waits until the whole batch is decided, and returns the refusals by application.
func (b *Batch) Refusals(ctx context.Context) (map[string]*RefusedError, error) {
	refusals, err := b.tenant.refusals(ctx, b.FirstSeq, b.LastSeq)
	if err != nil {
		return nil, fmt.Errorf("the applications are logged and will be decided, but the answers have not come: %w", err)
	}
	refused := map[string]*RefusedError{}
	for _, event := range refusals {
		refusal, ok := event.Data.(*api.InputRefused)
		if !ok {
			continue
		}
		position, ours := strings.CutPrefix(refusal.ID, b.prefix)
		if i, err := strconv.Atoi(position); ours && err == nil && uint(i) < uint(len(b.apps)) {
			refused[b.apps[i].App] = &RefusedError{*refusal}
		}
	}
	return refused, nil
}
