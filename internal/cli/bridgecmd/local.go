package bridgecmd

import (
	"github.com/heddle-io/heddle/bridge"
	"github.com/heddle-io/heddle/bridge/local"
	"github.com/heddle-io/heddle/internal/cli/session"
)

type localCommand struct {
	Flags
	runAsFlag
	Node  string `placeholder:"NAME" help:"This node's name (default: the host name)."`
	Rack  string `placeholder:"NAME" help:"Its rack."`
	Label string `placeholder:"NAME" help:"Its label."`
	session.ResourceFlags
}

func (*localCommand) Help() string {
	return `Makes this machine a subcluster of one node, and runs each job's command as a process. It offers the machine's memory and cores; the resource flags add other types, or offer other amounts. Jobs are not isolated from each other. The bridge runs until it is interrupted; jobs keep running without it.

Example:

  heddle bridge local --subcluster here --allow-anonymous
  heddle bridge local --subcluster lab --run-as ml=alice --run-as '*=nobody' --memory 48Gi --gpus 2`
}

func (c *localCommand) Run(s *session.Session) error {
	offered, err := c.OverMachine()
	if err != nil {
		return err
	}
	return c.run(s, func(anonymous bool) (bridge.Backend, error) {
		users, err := c.users(anonymous)
		if err != nil {
			return nil, err
		}
		node := bridge.Node{Name: c.Node, Rack: c.Rack, Label: c.Label, Capacity: bridge.ResourcesOf(offered)}
		return local.New(local.Options{Node: node, RunAs: users})
	})
}
