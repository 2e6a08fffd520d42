package bridgecmd

import (
	"github.com/heddle-io/heddle/bridge"
	"github.com/heddle-io/heddle/bridge/slurm"
	"github.com/heddle-io/heddle/internal/cli/session"
)

type slurmCommand struct {
	Flags
	runAsFlag
	Partition []string `placeholder:"NAME" help:"Offer only this partition. Repeat it for more, whose nodes get the partition's name as their label (default: all)."`
	Feature   []string `placeholder:"NAME" help:"Give the nodes that have this feature its name as their label. May be repeated."`
	Allow     []string `placeholder:"OPTION" help:"Let payloads give this option of sbatch, such as account or qos. May be repeated."`
	OutputDir string   `type:"path" placeholder:"DIR" help:"A folder shared with the nodes, for jobs' output (default: ~/.heddle/output of each job's user)."`
}

func (*slurmCommand) Help() string {
	return `Sends the cluster's nodes as heartbeats, and runs each container as a batch job. Run it where sbatch works, and as root if jobs are to run as other users. The bridge runs until it is interrupted; jobs keep running without it.

Example:

  heddle bridge slurm --subcluster hpc --run-as ml=alice --run-as ads=bob
  heddle bridge slurm --subcluster hpc --run-as '*=batch' --partition cpu --partition gpu --allow qos`
}

func (c *slurmCommand) Run(s *session.Session) error {
	return c.run(s, func(anonymous bool) (bridge.Backend, error) {
		users, err := c.users(anonymous)
		if err != nil {
			return nil, err
		}
		return slurm.New(slurm.Options{Users: users, Partitions: c.Partition, Features: c.Feature, Allow: c.Allow, OutputDir: c.OutputDir})
	})
}
