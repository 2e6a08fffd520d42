package events

import (
	"time"

	"github.com/heddle-io/heddle/internal/resources"
)

// Heartbeat is a decoded node.heartbeat, in either of its forms.
type Heartbeat struct {
	Subcluster string
	Time       time.Time // the event's own; zero when it has none
	Feedback   bool
	Nodes      []NodeBeat
}

// NodeBeat is what one node says of itself. Decoding fills in State.
type NodeBeat struct {
	Node      string             `json:"node"`
	Rack      string             `json:"rack,omitempty"`
	Label     string             `json:"label,omitempty"`
	Capacity  resources.Resource `json:"capacity"`
	Available resources.Resource `json:"available,omitzero"` // nil when absent; empty when nothing is free
	State     NodeState          `json:"state,omitempty"`
}

// NodeState is a node's health. Only a running node has room.
type NodeState string

// The states of a node. NodeLost is the fold's word for silence; a heartbeat cannot claim it.
const (
	NodeRunning   NodeState = "running"
	NodeUnhealthy NodeState = "unhealthy"
	NodeDraining  NodeState = "draining"
	NodeGone      NodeState = "gone"
	NodeLost      NodeState = "lost"
)
