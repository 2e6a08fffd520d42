package offline

import (
	"errors"
	"strconv"
	"time"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/fold"
)

const namespace = events.DefaultNamespace

// Send encodes and decodes an input or a *events.Heartbeat, so that it is checked and completed as on the
// wire, and then plays it as Receive does. An empty ID is a new one. The error is the encoder's.
func (d *Driver) Send(envelope events.Envelope, data events.InputData) (events.Decision, error) {
	if envelope.ID == "" {
		d.sent++
		envelope.ID = "offline-" + strconv.Itoa(d.sent)
	}
	message, err := namespace.EncodeInput(envelope, data)
	if err != nil {
		return events.Decision{}, err
	}
	return d.Receive(message), nil
}

// Receive plays a message of the default namespace. A heartbeat goes to the fold and decides nothing,
// unless it is bad: a worker would only count that, but here it is refused like any other input.
func (d *Driver) Receive(message events.Message) events.Decision { return d.play(decode(message)) }

// decoded is a message, as a heartbeat or else as an input.
type decoded struct {
	message   events.Message
	heartbeat *events.Heartbeat
	input     *events.Input
}

func decode(message events.Message) decoded {
	if kind, _, _ := namespace.ParseInput(message.Subject); kind == events.KindHeartbeat {
		if heartbeat, err := namespace.DecodeHeartbeat(message); err == nil {
			return decoded{message: message, heartbeat: heartbeat}
		}
	}
	return decoded{message: message, input: namespace.DecodeInput(0, time.Time{}, message)}
}

func (d *Driver) play(event decoded) events.Decision {
	if event.input != nil {
		return d.Input(event.input)
	}
	if refusal, ok := errors.AsType[*fold.Refusal](d.Heartbeat(event.heartbeat)); ok {
		return d.refuse(event.message, &events.Malformed{Reason: refusal.Reason, Field: refusal.Field, Message: refusal.Message})
	}
	return events.Decision{}
}

// refuse has the router answer a message with input.refused.
func (d *Driver) refuse(message events.Message, cause *events.Malformed) events.Decision {
	in := namespace.DecodeInput(0, time.Time{}, message)
	in.Key, in.Content, in.Data = events.Key{}, 0, cause
	return d.Input(in)
}
