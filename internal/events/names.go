package events

import (
	"maps"
	"slices"
)

// An event's type is its name between these two.
const (
	typePrefix = "heddle."
	typeSuffix = ".v1"
)

// Type returns the CloudEvents type for an event's name. A namespace does not change it.
func Type(name string) string { return typePrefix + name + typeSuffix }

// InputTypes returns an empty value of each type that Heddle reads, in order of name.
func InputTypes() (all []InputData) {
	for _, eventType := range slices.Sorted(maps.Keys(inputTypes)) {
		all = append(all, inputTypes[eventType].empty())
	}
	return all
}

// OutputTypes returns an empty value of each type that Heddle writes, in order of name.
func OutputTypes() (all []OutputData) {
	for _, eventType := range slices.Sorted(maps.Keys(outputTypes)) {
		all = append(all, outputTypes[eventType]())
	}
	return all
}

// KindOf returns who sends an input.
func KindOf(data InputData) Kind {
	if operatorOf(data) != "" {
		return KindAdmin
	}
	if t := inputTypes[Type(data.Name())]; t != nil {
		return t.kind
	}
	return KindUnknown
}

// The names of inputs. Malformed's never appears on the wire.

func (*Heartbeat) Name() string         { return "node.heartbeat" }
func (*AppSubmitted) Name() string      { return "app.submitted" }
func (*ContainersAsked) Name() string   { return "containers.asked" }
func (*AppCancelled) Name() string      { return "app.cancelled" }
func (*AppUpdated) Name() string        { return "app.updated" }
func (*ContainersGranted) Name() string { return "containers.granted" }
func (*ContainersEnded) Name() string   { return "containers.ended" }
func (*AppRefused) Name() string        { return "app.refused" }
func (*AppFinished) Name() string       { return "app.finished" }
func (*AppRecalled) Name() string       { return "app.recalled" }
func (*SubclusterMarked) Name() string  { return "subcluster.marked" }
func (*ConfigApplied) Name() string     { return "config.applied" }
func (*ConfigPart) Name() string        { return "config.part" }
func (*ViewChanged) Name() string       { return "view.changed" }
func (*Tick) Name() string              { return "tick" }
func (*Continue) Name() string          { return "continue" }
func (*Malformed) Name() string         { return "malformed" }

// The names of outputs.

func (*AppPlaced) Name() string           { return "app.placed" }
func (*AppHeld) Name() string             { return "app.held" }
func (*AppRejected) Name() string         { return "app.rejected" }
func (*AppClosed) Name() string           { return "app.closed" }
func (*AppPreempted) Name() string        { return "app.preempted" }
func (*AppChanged) Name() string          { return "app.changed" }
func (*ContainersMatched) Name() string   { return "containers.matched" }
func (*ContainersLost) Name() string      { return "containers.lost" }
func (*ContainersHeld) Name() string      { return "containers.held" }
func (*ContainersRejected) Name() string  { return "containers.rejected" }
func (*ContainersRequested) Name() string { return "containers.requested" }
func (*ContainersReleased) Name() string  { return "containers.released" }
func (*SubclusterChanged) Name() string   { return "subcluster.changed" }
func (*ConfigChanged) Name() string       { return "config.changed" }
func (*InputRefused) Name() string        { return "input.refused" }
