// Package eventstest checks the events that tests produce against the published contract.
package eventstest

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/go-json-experiment/json"
	"github.com/google/jsonschema-go/jsonschema"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/schemas"
)

// Validate fails the test unless body passes Check.
func Validate(t testing.TB, body []byte) {
	t.Helper()
	if err := Check(body); err != nil {
		t.Errorf("%v\nin %s", err, events.Clip(string(body), 2000))
	}
}

// ValidateDecision validates each output of a decision, as it would be published.
func ValidateDecision(t testing.TB, in *events.Input, d *events.Decision) {
	t.Helper()
	for i := range d.Outputs {
		_, body := events.DefaultNamespace.AppendOutput(nil, in, d, i)
		Validate(t, body)
	}
}

// Check reports whether body is a structured event that the CloudEvents SDK and its type's schema accept.
func Check(body []byte) error {
	var e event.Event
	if err := e.UnmarshalJSON(body); err != nil {
		return fmt.Errorf("the CloudEvents SDK cannot read the event: %w", err)
	}
	if err := e.Validate(); err != nil {
		return fmt.Errorf("the CloudEvents SDK refuses the event: %w", err)
	}
	return CheckSchema(strings.TrimSuffix(strings.TrimPrefix(e.Type(), "heddle."), ".v1"), body)
}

// CheckSchema validates a document against schemas/<name>.schema.json.
func CheckSchema(name string, document []byte) error {
	schema, err := load(name)
	if err != nil {
		return fmt.Errorf("load schema of %s: %w", name, err)
	}
	var instance any
	if err := json.Unmarshal(document, &instance); err != nil {
		return err
	}
	if err := schema.Validate(instance); err != nil {
		return fmt.Errorf("the schema of %s refuses it: %w", name, err)
	}
	return nil
}

var loaded sync.Map // name to *jsonschema.Resolved

func load(name string) (*jsonschema.Resolved, error) {
	if resolved, ok := loaded.Load(name); ok {
		return resolved.(*jsonschema.Resolved), nil
	}
	text, err := schemas.Files.ReadFile(name + ".schema.json")
	if err != nil {
		return nil, err
	}
	var schema jsonschema.Schema
	if err := json.Unmarshal(text, &schema); err != nil {
		return nil, err
	}
	resolved, err := schema.Resolve(nil)
	if err == nil {
		loaded.Store(name, resolved)
	}
	return resolved, err
}
