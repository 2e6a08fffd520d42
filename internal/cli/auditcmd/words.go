package auditcmd

import (
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/heddle-io/heddle/internal/audit"
	"github.com/heddle-io/heddle/internal/cli/describe"
	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/resources"
)

// maxInputText keeps an input with thousands of asks to a few lines; --json has all of it.
const maxInputText = 400

// describeOrigin says who sent the input that a story's event is, or came from.
func describeOrigin(e *audit.Event) string {
	cause := e.Cause
	if cause == nil {
		return fmt.Sprintf("from %s, id %s", e.Sender, e.ID)
	}
	words := "after " + cause.Type
	if cause.About != "" {
		words += " of " + cause.About
	}
	if cause.Sender != "" {
		words += ", from " + cause.Sender
	}
	return words
}

// describeEvent shows an input's data as it was understood, and puts the rest into words.
func describeEvent(e *audit.Event) string {
	switch e.Kind {
	case audit.KindDecision:
		return describe.Output(e.Data.(events.OutputData)).Detail
	case audit.KindNote:
		return e.Data.(*audit.Remark).Message
	}
	text, err := json.Marshal(e.Data, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return err.Error()
	}
	return events.Clip(string(text), maxInputText)
}

// describeRoom keeps the zeros, which are the point of a full subcluster.
func describeRoom(r resources.Resource) string {
	parts := make([]string, len(r))
	for i, amount := range r {
		parts[i] = describe.Amount(amount) + " " + amount.Name
	}
	return strings.Join(parts, ", ")
}
