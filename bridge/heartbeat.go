package bridge

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/resolver"
)

// nodesPerHeartbeat keeps a heartbeat under NATS's default limit of 1 MB, even with the longest names.
const nodesPerHeartbeat = 250

// places has the cluster's own spelling of its nodes and racks, by the lower-case one that Heddle uses.
type places struct{ nodes, racks map[string]string }

// heart turns the list of nodes into heartbeats. While the cluster gives no list, or the bridge is not reading
// requests, it sends nothing, so the subcluster falls silent.
type heart struct {
	*bridge
	// told holds the nodes of the last heartbeats, so that one which leaves is reported as gone.
	told map[string]events.NodeBeat
	// leftOut holds the nodes that Heddle would refuse, so that each is logged once.
	leftOut map[string]bool
}

func (h *heart) beat(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	nodes, err := h.backend.Nodes(ctx)
	if err != nil {
		return err
	}
	known := &places{make(map[string]string, len(nodes)), map[string]string{}}
	for _, node := range nodes {
		known.nodes[resolver.Fold(node.Name)], known.racks[resolver.Fold(node.Rack)] = node.Name, node.Rack
	}
	if h.places.Swap(known) == nil {
		h.Logger.Info("the cluster answers", "nodes", len(nodes))
	}
	released := map[string]Resources{}
	err = h.inLoop(ctx, func() {
		for c := range h.stopping {
			// Counted here too, a victim's room would come free only with a later heartbeat, and its claimant would not fit.
			if !c.Preempted && c.attempt.Released != events.ReasonPreempted {
				released[c.Node] = released[c.Node].Add(c.Resources)
			}
		}
	})
	if err != nil || !h.heddle.Conn.IsConnected() || h.inStep.Load() != h.connection() {
		return err
	}

	beats, told := make([]events.NodeBeat, len(nodes)), make(map[string]events.NodeBeat, len(nodes))
	for i, node := range nodes {
		beat := events.NodeBeat{
			Node: node.Name, Rack: node.Rack, Label: node.Label, Capacity: node.Capacity.wire(),
			State: cmp.Or(events.NodeState(node.State), events.NodeRunning),
		}
		told[node.Name] = beat
		if node.Available != nil {
			beat.Available = node.Available.wire()
		} else {
			beat.Others = node.Others.Add(released[node.Name]).wire()
		}
		beats[i] = beat
	}
	// Those that have left come first, so that a placeholder and the node that replaces it never count together.
	var gone []events.NodeBeat
	for name, beat := range h.told {
		if _, present := known.nodes[resolver.Fold(name)]; !present {
			beat.State = events.NodeGone
			gone = append(gone, beat)
		}
	}
	leftOut := map[string]bool{}
	for batch := range slices.Chunk(append(gone, beats...), nodesPerHeartbeat) {
		if err := h.sendBatch(batch, leftOut); err != nil {
			return err
		}
	}
	h.told, h.leftOut = told, leftOut
	return nil
}

// sendBatch halves a batch that Heddle would refuse, so that one bad node does not silence the others.
func (h *heart) sendBatch(nodes []events.NodeBeat, leftOut map[string]bool) error {
	ns := h.heddle.Namespace
	step := slices.DeleteFunc(h.traits.Step.wire(), isNothing)
	message, err := ns.EncodeInput(events.Envelope{Source: "/heddle/bridge"}, &events.Heartbeat{Subcluster: h.Subcluster, Feedback: true, Step: step, Nodes: nodes})
	if err == nil {
		err = ns.Check(message)
	}
	switch {
	case err == nil:
		return h.heddle.Beat(message)
	case len(nodes) > 1:
		if err := h.sendBatch(nodes[:len(nodes)/2], leftOut); err != nil {
			return err
		}
		return h.sendBatch(nodes[len(nodes)/2:], leftOut)
	}
	name := fmt.Sprintf("%.100s", nodes[0].Node)
	if !h.leftOut[name] {
		h.Logger.Warn("a node is left out of the heartbeats", "node", name, "error", err)
	}
	leftOut[name] = true
	return nil
}
