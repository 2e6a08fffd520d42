package schemagen

import (
	"regexp"
	"slices"

	"github.com/goccy/go-yaml"

	"github.com/heddle-io/heddle/internal/events"
)

const (
	ns = events.DefaultNamespace

	structured = "application/cloudevents+json"

	overview = `Heddle decides which of several compute clusters runs each application, and asks those clusters for
containers. Operations are from Heddle's side: it receives inputs and sends decisions.

Inputs are CloudEvents in structured or binary mode; the schemas show the structured form. Outputs are
always structured. A worker's --namespace replaces the first token of each subject.
`
)

// object is a YAML mapping, written in order of key.
type object = map[string]any

type channel struct {
	id, address, description string
	action                   string
	messages                 []string
}

func channels() []channel {
	inLog, inDecisions := " Stored in the stream "+ns.LogStream()+".", " Stored in the stream "+ns.DecisionStream()+"."
	return []channel{
		{"heartbeats", ns.Heartbeat("{subcluster}"), "What nodes have and have free. Core NATS, not stored.", "receive", inputs(events.KindHeartbeat)},
		{"applications", ns.InApp("{tenant}"), "What a tenant wants." + inLog, "receive", inputs(events.KindApp)},
		{"reports", ns.InSubcluster("{subcluster}"), "What a subcluster has done." + inLog, "receive", inputs(events.KindSubcluster)},
		{"administration", ns.InAdmin("{operator}"), "Marks and configs." + inLog, "receive", inputs(events.KindAdmin)},
		{"placements", ns.OutPlacement("{tenant}"), "What became of a tenant's applications." + inDecisions, "send", outputs(ns.OutPlacement(""))},
		{"requests", ns.OutRequest("{subcluster}"), "What a subcluster should start and stop." + inDecisions, "send", outputs(ns.OutRequest(""))},
		{"view", ns.OutView(), "Subclusters' changes of state." + inDecisions, "send", outputs(ns.OutView())},
		{"config", ns.OutConfig(), "Changes of config." + inDecisions, "send", outputs(ns.OutConfig())},
		{"refusals", ns.OutInvalid("{kind}", "{sender}"), "Answers to bad inputs." + inDecisions, "send", outputs(ns.OutInvalid(events.KindUnknown, events.UnknownSender))},
		{"desired", ns.QueryDesired("{subcluster}"), "Request and reply, for a subcluster that has lost its own state.", "receive", []string{desiredQuery}},
		{id: "desiredReplies", description: "The reply subject of a desired query.", messages: []string{desiredReply}},
	}
}

func inputs(kind events.Kind) (names []string) {
	for _, data := range events.InputTypes() {
		if events.KindOf(data) == kind {
			names = append(names, data.Name())
		}
	}
	return names
}

// outputs lists the types whose empty values go to the subject.
func outputs(subject string) (names []string) {
	for _, data := range events.OutputTypes() {
		if ns.OutputSubject(data) == subject {
			names = append(names, data.Name())
		}
	}
	return names
}

var parameters = map[string]string{
	"tenant":     "The tenant's name: up to 64 letters, digits, '-' and '_'.",
	"subcluster": "The subcluster's name: up to 64 letters, digits, '-' and '_'.",
	"operator":   "The operator's name: up to 64 letters, digits, '-' and '_'.",
	"kind":       "The kind of sender in the input's subject: app, subcluster or admin, or '_' if it is malformed.",
	"sender":     "The last token of the input's subject, or '_' if it is malformed.",
}

var parameterPattern = regexp.MustCompile(`\{(\w+)\}`)

func asyncAPI() ([]byte, error) {
	var allChannels, operations yaml.MapSlice
	for _, c := range channels() {
		allChannels = append(allChannels, yaml.MapItem{Key: c.id, Value: c.describe()})
		if c.action == "" {
			continue
		}
		operation := object{"action": c.action, "channel": ref("#/channels/" + c.id)}
		if slices.Contains(c.messages, desiredQuery) {
			operation["reply"] = object{"channel": ref("#/channels/desiredReplies")}
		}
		operations = append(operations, yaml.MapItem{Key: c.id, Value: operation})
	}
	return yaml.MarshalWithOptions(yaml.MapSlice{
		{Key: "asyncapi", Value: "3.0.0"},
		{Key: "info", Value: object{"title": "Heddle", "version": "1", "description": overview}},
		{Key: "defaultContentType", Value: structured},
		{Key: "servers", Value: object{"embedded": object{
			"host": "127.0.0.1:4222", "protocol": "nats", "description": "The server that a worker embeds when it is given no other.",
		}}},
		{Key: "channels", Value: allChannels},
		{Key: "operations", Value: operations},
	}, yaml.UseLiteralStyleIfMultiline(true))
}

func (c channel) describe() object {
	messages := object{}
	for _, name := range c.messages {
		message := object{"name": events.Type(name), "summary": summaries[name], "payload": ref("./" + fileName(name))}
		if name == desiredQuery || name == desiredReply {
			message["name"], message["contentType"] = name, "application/json"
		}
		messages[name] = message
	}
	described := object{"address": nil, "description": c.description, "messages": messages}
	if c.address != "" {
		described["address"] = c.address
	}
	used := object{}
	for _, match := range parameterPattern.FindAllStringSubmatch(c.address, -1) {
		used[match[1]] = object{"description": parameters[match[1]]}
		described["parameters"] = used
	}
	return described
}

func ref(target string) object { return object{"$ref": target} }
