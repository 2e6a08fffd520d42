//go:build clusters

package clusters

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/heddle-io/heddle/api"
	"github.com/heddle-io/heddle/bridge"
	"github.com/heddle-io/heddle/bridge/slurm"
)

func (s *slurmCluster) backend(t testing.TB, o slurm.Options) bridge.Backend {
	if o.Users == nil {
		o.Users = bridge.Tenants{"*": "nobody"}
	}
	o.Conf, o.OutputDir = s.conf, cmp.Or(o.OutputDir, s.output)
	backend, err := slurm.New(o)
	must(t, err)
	return backend
}

// submit submits a job as somebody other than the bridge, and returns its id.
func (s *slurmCluster) submit(t testing.TB, options ...string) string {
	t.Helper()
	return s.run(t, append([]string{"sbatch", "--parsable", "--uid=nobody", "--chdir=/", "--output=/dev/null", "--mem=64", "--wrap=exec sleep 3600"}, options...)...)
}

func (s *slurmCluster) state(t testing.TB, id string) string {
	t.Helper()
	return s.run(t, "squeue", "--noheader", "--states=all", "--jobs="+id, "--format=%T")
}

func TestSlurmBackend(t *testing.T) {
	t.Parallel()
	s := startSlurm(t, slurmSpec{
		nodes:    []string{"", "", "Features=ssd,fast", "", "Sockets=1 CoresPerSocket=4 ThreadsPerCore=2"},
		topology: "SwitchName=r1 Nodes=n1\nSwitchName=r2 Nodes=n[2-5]\nSwitchName=top Switches=r[1-2]\n",
		conf: `SelectTypeParameters=CR_Core_Memory
PartitionName=main Nodes=n[1-3] Default=YES MaxTime=60
PartitionName=busy Nodes=n4
PartitionName=spare Nodes=n5
SuspendProgram=/bin/true
ResumeProgram=/bin/true
SuspendTime=86400
SuspendTimeout=2`,
	})
	open := func(t *testing.T, o slurm.Options) *driver {
		t.Parallel()
		return drive(t, s.backend(t, o))
	}

	t.Run("others and GPUs", func(t *testing.T) {
		d := open(t, slurm.Options{})
		size := bridge.Resources{MilliCores: 2000, MemoryMiB: 2048, Custom: map[string]int64{bridge.GPU: 1}}
		c := d.start(bridge.Container{Label: "busy", Resources: size}, shell(`echo "$CUDA_VISIBLE_DEVICES"; exec sleep 3600`))
		await(t, "a GPU", func() error { return is(d.logs(c), "0\n") })
		other := s.submit(t, "--partition=busy", "--cpus-per-task=3", "--gres=gpu:1")
		d.awaitNodes("n4", "n4 running label=busy rack=r2 8000/16384/2 others=3000/64/1")
		s.run(t, "scancel", other)
		d.awaitNodes("n4", "n4 running label=busy rack=r2 8000/16384/2 others=0/0/0")
	})

	t.Run("node states", func(t *testing.T) {
		d := open(t, slurm.Options{Partitions: []string{"spare"}})
		must(t, is(d.traits.Step.MilliCores, 2000)) // it hands out whole cores, of two threads
		for _, step := range [][2]string{{"drain", "draining"}, {"resume", "running"}, {"down", "unhealthy"}, {"resume", "running"}, {"power_down", "standby"}} {
			s.run(t, "scontrol", "update", "NodeName=n5", "Reason=test", "State="+step[0])
			d.awaitNodes("", "n5 "+step[1]+" label= rack=r2 8000/16384/2 others=0/0/0")
			if step[1] == "standby" {
				await(t, "the node to be off", func() error {
					return is(s.run(t, "sinfo", "--noheader", "--nodes=n5", "--format=%T"), "idle~")
				})
				must(t, is(d.await(d.start(bridge.Container{Planned: "n5"}, forEver), bridge.Pending, "CONFIGURING").Node, "n5"))
				d.awaitNodes("", "n5 standby label= rack=r2 8000/16384/2 others=1000/0/0")
			}
		}
	})

	t.Run("labels, plan and locality", func(t *testing.T) {
		d := open(t, slurm.Options{Features: []string{"fast"}})
		d.wantNode(bridge.Container{Label: "fast"}, "n3")
		d.wantNode(bridge.Container{Planned: "n1"}, "n1")
		d.wantNode(bridge.Container{Planned: "n2"}, "n2")
		d.wantNode(bridge.Container{Planned: "n1", Racks: []string{"r2"}, Strict: true}, "n2")

		gpus := bridge.Resources{Custom: map[string]int64{bridge.GPU: 2}}
		d.await(d.start(bridge.Container{Planned: "n1", Resources: gpus}, forEver), bridge.Running, "")
		d.wantNode(bridge.Container{Planned: "n1", Resources: gpus}, "n2") // the plan is only a hint
		d.await(d.start(bridge.Container{Nodes: []string{"n1"}, Strict: true, Resources: gpus}, forEver), bridge.Pending, "PENDING: Re")
	})

	t.Run("max_runtime", func(t *testing.T) {
		d := open(t, slurm.Options{})
		_, got := d.run(bridge.Container{MaxRuntime: time.Hour}, shell(`squeue --noheader --jobs="$SLURM_JOB_ID" --format=%l`))
		must(t, is(got, "1:00:00\n")) // all that the partition allows
	})

	t.Run("text stays text", func(t *testing.T) {
		open(t, slurm.Options{}).checkTextStaysText(bridge.Container{})
	})

	t.Run("each tenant's user, and nothing of the bridge's", func(t *testing.T) {
		d := open(t, slurm.Options{Users: bridge.Tenants{"a": "nobody", "b": "daemon"}})
		for name, want := range map[string]string{"a": "nobody nogroup\n", "b": "daemon daemon\n"} {
			_, got := d.run(bridge.Container{Tenant: name}, shell(`echo $(id -un) $(id -Gn) $`+bridgeSecret))
			must(t, is(got, want))
		}
		d.wantRefusal(d.fill(bridge.Container{Tenant: "c"}, forEver), "not mapped")

		// Output is read as the job's user, so a link in its place shows nothing that the user could not read.
		private := filepath.Join(s.dir, "private")
		must(t, os.WriteFile(private, []byte("only for root"), 0o600))
		c := d.start(bridge.Container{Tenant: "a"}, shell(`ln -sf `+private+` "$(readlink /proc/$$/fd/1)"`))
		must(t, is(d.await(c, bridge.Exited, "").ExitCode, 0))
		if data, err := d.Logs(t.Context(), c, 0, 100); err == nil {
			t.Errorf("read %q", data)
		}
	})

	t.Run("a tenant gets another user", func(t *testing.T) {
		open(t, slurm.Options{}).checkRemapping(s.backend(t, slurm.Options{Users: bridge.Tenants{tenant: "daemon"}}), bridge.Failed)
	})

	t.Run("settings and refusals", func(t *testing.T) {
		d := open(t, slurm.Options{Allow: []string{"account", "signal"}})
		_, got := d.run(bridge.Container{}, api.Payload{Command: []string{"printenv", "SLURM_JOB_ACCOUNT"}, Slurm: []byte(`{"account": "red"}`)})
		must(t, is(got, "red\n"))
		status, got := d.run(bridge.Container{}, api.Payload{Command: []string{"no-such-program"}})
		if status.ExitCode != 127 || !strings.Contains(got, "not found") {
			t.Errorf("a missing program gives %+v and %q", status, got)
		}
		d.wantRefusal(d.fill(bridge.Container{}, api.Payload{Command: []string{"true"}, Slurm: []byte(`{"signal": "never"}`)}), "Invalid --signal")
		vast := d.fill(bridge.Container{Resources: bridge.Resources{MilliCores: 100_000}}, forEver)
		_, err := d.Start(t.Context(), vast)
		t.Log("releasing a job that fits no node:", err)
		d.await(vast, bridge.Pending, "PartitionConfig")
		d.wantRefusal(d.fill(bridge.Container{}, shell(strings.Repeat("x", 200_000))), "too large")
		closed := drive(t, s.backend(t, slurm.Options{OutputDir: s.dir}))
		closed.wantRefusal(closed.fill(bridge.Container{}, forEver), "--output-dir")
	})

	t.Run("49 somebody else's job of that name", func(t *testing.T) {
		d := open(t, slurm.Options{Users: bridge.Tenants{tenant: "nobody", "rival": "daemon"}})
		c := d.fill(bridge.Container{}, shell("exit 7"))
		unmarked := s.submit(t, "--job-name="+c.Name, "--hold")
		d.checkLeftAlone(c)
		marked := s.submit(t, "--job-name="+c.Name, "--hold", "--uid=daemon", "--comment="+d.owner)
		d.checkLeftAlone(c)
		_, err := d.Start(t.Context(), c)
		must(t, err)
		must(t, is(d.await(c, bridge.Exited, "").ExitCode, 7))
		must(t, is(fmt.Sprint(s.state(t, unmarked), " ", s.state(t, marked)), "PENDING PENDING"))
	})
}
