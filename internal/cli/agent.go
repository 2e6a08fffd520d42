package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"runtime"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/shirou/gopsutil/v4/cpu"
	"github.com/shirou/gopsutil/v4/mem"

	"github.com/heddle-io/heddle/client"
	"github.com/heddle-io/heddle/internal/cli/describe"
	"github.com/heddle-io/heddle/internal/cli/session"
	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/resources"
)

type agentCommand struct {
	Argument   string        `arg:"" optional:"" name:"subcluster" help:"The subcluster that this machine belongs to (default: the NATS user, else \"local\")."`
	Subcluster string        `env:"HEDDLE_SUBCLUSTER" placeholder:"NAME" help:"The same, as a flag."`
	Node       string        `placeholder:"NAME" help:"This node's name (default: the host name)."`
	Rack       string        `placeholder:"NAME" help:"Its rack."`
	Label      string        `placeholder:"NAME" help:"Its label."`
	Interval   time.Duration `default:"1s" help:"Time between heartbeats."`
	CPULoad    bool          `name:"cpu-load" help:"Count busy cores as taken. Without this, only memory in use is."`
	Once       bool          `help:"Send one heartbeat and exit."`
	session.ResourceFlags
}

func (*agentCommand) Help() string {
	return `Reports this machine's memory and cores, and how much is free, until it is interrupted. The resource flags add other types, or offer less than the machine has. The agent launches nothing. To run jobs here, use 'heddle bridge local' instead.

Example:

  heddle agent
  heddle agent east --rack r1 --memory 48Gi --gpus 2`
}

func (cmd *agentCommand) Run(s *session.Session) error {
	if cmd.Interval <= 0 {
		return errors.New("--interval must be positive")
	}
	node, err := cmd.identity()
	if err != nil {
		return err
	}
	log := s.Logger()
	// Heartbeats are not kept during an outage: by its end they would be stale.
	c, err := client.Connect(s.Options, "heddle agent", nats.ReconnectBufSize(-1),
		nats.DisconnectErrHandler(func(conn *nats.Conn, err error) {
			if !conn.IsClosed() {
				log.Warn("lost NATS; reconnecting", "error", err)
			}
		}),
		nats.ReconnectHandler(func(*nats.Conn) { log.Info("reconnected to NATS") }))
	if err != nil {
		return err
	}
	defer c.Close()

	beat := &events.Heartbeat{Subcluster: cmp.Or(cmd.Argument, cmd.Subcluster, c.Identity("local")), Nodes: []events.NodeBeat{node}}
	if err := cmd.send(s, c, beat); err != nil {
		return err
	}
	if s.JSON {
		err = s.PrintJSONLine(map[string]any{"subcluster": beat.Subcluster, "node": beat.Nodes[0]})
	} else {
		s.Printf("%s is a node of subcluster %s, with %s\n", node.Node, session.Bold.Of(beat.Subcluster), describe.Resource(node.Capacity))
	}
	if err != nil || cmd.Once {
		return err
	}

	ticker := time.NewTicker(cmd.Interval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-s.Context().Done():
			// Draining stops placements at once, and keeps the node known while the agent restarts.
			beat.Nodes[0].State = events.NodeDraining
		}
		if c.Conn.IsClosed() {
			return fmt.Errorf("NATS closed the connection: %w", c.Conn.LastError())
		}
		if c.Conn.IsConnected() {
			if err := cmd.send(s, c, beat); err != nil {
				log.Warn("heartbeat failed", "error", err)
			}
		}
		if beat.Nodes[0].State == events.NodeDraining {
			return nil
		}
	}
}

// identity is the part of a heartbeat that does not change.
func (cmd *agentCommand) identity() (node events.NodeBeat, err error) {
	node = events.NodeBeat{Node: cmd.Node, Rack: cmd.Rack, Label: cmd.Label}
	if node.Node == "" {
		if node.Node, err = os.Hostname(); err != nil {
			return node, fmt.Errorf("find the host name (or give --node): %w", err)
		}
	}
	if node.Capacity, err = cmd.OverMachine(); err == nil {
		node.Capacity, err = node.Capacity.Whole(resources.RoundDown)
	}
	return node, err
}

// available is the capacity, or where the machine has less than that free, what it has.
func (cmd *agentCommand) available(capacity resources.Resource) (resources.Resource, error) {
	memory, err := mem.VirtualMemory()
	if err != nil {
		return nil, fmt.Errorf("measure memory: %w", err)
	}
	free := slices.Clone(capacity)
	free[resources.MemoryIndex].Value = min(free[resources.MemoryIndex].Value, int64(memory.Available>>20))
	if cmd.CPULoad {
		busy, err := cpu.Percent(0, false) // since the last call
		if err != nil {
			return nil, fmt.Errorf("measure the load: %w", err)
		}
		idle := int64(math.Round(float64(runtime.NumCPU()) * (1 - busy[0]/100)))
		free[resources.VCoresIndex].Value = min(free[resources.VCoresIndex].Value, idle)
	}
	return free, nil
}

// send measures the machine and sends a heartbeat. It has no time, so a clock that steps back cannot
// make the next ones look old.
func (cmd *agentCommand) send(s *session.Session, c *client.Client, beat *events.Heartbeat) (err error) {
	if beat.Nodes[0].Available, err = cmd.available(beat.Nodes[0].Capacity); err != nil {
		return err
	}
	message, err := client.Encode(c.Namespace, events.Envelope{Source: "/heddle/agent"}, beat)
	if err != nil {
		return err
	}
	if err := c.Beat(message); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(s.Context()), s.Timeout)
	defer cancel()
	return c.Flush(ctx)
}
