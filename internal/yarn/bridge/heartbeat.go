package bridge

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/resolver"
	"github.com/heddle-io/heddle/internal/yarn/rm"
)

// nodesPerHeartbeat keeps a heartbeat under NATS's default limit of 1 MB, even with the longest names.
const nodesPerHeartbeat = 250

// heart turns the list of nodes into heartbeats. While the ResourceManager gives no list it sends
// nothing, so the subcluster falls silent.
type heart struct {
	*bridge
	// leftOut holds the nodes that Heddle would refuse, so that each is logged once.
	leftOut map[string]bool
	started bool
}

func (h *heart) beat(ctx context.Context) error {
	nodes, err := h.rm.Nodes(ctx)
	if err != nil {
		return err
	}
	if !h.started {
		h.started = true
		h.Logger.Info("the ResourceManager answers", "nodes", len(nodes))
	}
	if !h.heddle.Conn.IsConnected() {
		return errors.New("not connected to NATS") // buffered, they would arrive stale
	}
	leftOut := map[string]bool{}
	for batch := range slices.Chunk(nodeBeats(nodes), nodesPerHeartbeat) {
		if err := h.send(batch, leftOut); err != nil {
			return err
		}
	}
	h.leftOut = leftOut
	return nil
}

// send halves a batch that Heddle would refuse, so that one bad node does not silence the others.
func (h *heart) send(nodes []events.NodeBeat, leftOut map[string]bool) error {
	ns := h.heddle.Namespace
	message, err := ns.EncodeInput(events.Envelope{}, &events.Heartbeat{Subcluster: h.Subcluster, Feedback: true, Nodes: nodes})
	if err == nil {
		err = ns.Check(message)
	}
	switch {
	case err == nil:
		return h.heddle.Beat(message)
	case len(nodes) > 1:
		if err := h.send(nodes[:len(nodes)/2], leftOut); err != nil {
			return err
		}
		return h.send(nodes[len(nodes)/2:], leftOut)
	}
	name := fmt.Sprintf("%.100s", nodes[0].Node)
	if !h.leftOut[name] {
		h.Logger.Warn("a node is left out of the heartbeats", "node", name, "error", err)
	}
	leftOut[name] = true
	return nil
}

// nodeBeats names each node by its host, as locality requests do. A host can be listed more than once:
// under the port of each earlier run, which a present entry replaces, or for several NodeManagers, which
// are told apart by their ports.
func nodeBeats(nodes []rm.Node) []events.NodeBeat {
	present := map[string]int{}
	for _, node := range nodes {
		if isPresent(node) {
			present[resolver.Fold(node.Host)]++
		}
	}
	var beats []events.NodeBeat
	for _, node := range nodes {
		beat := events.NodeBeat{Node: node.Host, Rack: node.Rack, Capacity: node.Capacity(), Available: node.Available(), State: nodeState(node)}
		switch others := present[resolver.Fold(node.Host)]; {
		case !isPresent(node) && others > 0:
			continue
		case !isPresent(node):
			present[resolver.Fold(node.Host)]++
		case others > 1:
			beat.Node = node.ID
		}
		if len(node.Labels) > 0 {
			beat.Label = node.Labels[0] // YARN allows a node one partition
		}
		beats = append(beats, beat)
	}
	return beats
}

func isPresent(node rm.Node) bool {
	return slices.Contains([]string{"NEW", "RUNNING", "UNHEALTHY", "DECOMMISSIONING"}, node.State)
}

// nodeState reports a lost or stopped node as unhealthy. Left out, it would keep its room until
// node_timeout; as gone, work that only it can hold would be rejected and not wait for it.
func nodeState(node rm.Node) events.NodeState {
	switch node.State {
	case "RUNNING":
		return events.NodeRunning
	case "DECOMMISSIONING":
		return events.NodeDraining
	case "DECOMMISSIONED":
		return events.NodeGone
	default:
		return events.NodeUnhealthy
	}
}
