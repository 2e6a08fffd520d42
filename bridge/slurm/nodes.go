package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/heddle-io/heddle/bridge"
)

// cluster is what the backend remembers between heartbeats.
type cluster struct {
	mu     sync.Mutex
	layout layout
	nodes  []node          // never changed, only replaced
	jobs   map[string]job  // by id, as listed after the nodes
	others map[string]size // by node
}

// node is one of the nodes that the bridge offers.
type node struct {
	bridge.Node
	partition  string   // the one that its jobs are submitted to
	partitions []string // all that it is in
	threads    int64    // of a core
	allocated  size
}

// size is CPUs, MiB and GPUs.
type size [3]int64

func (s size) plus(other size) size { return size{s[0] + other[0], s[1] + other[1], s[2] + other[2]} }

func (s size) resources() bridge.Resources {
	r := bridge.Resources{MilliCores: 1000 * s[0], MemoryMiB: s[1]}
	if s[2] > 0 {
		r.Custom = map[string]int64{bridge.GPU: s[2]}
	}
	return r
}

var errNoPartition = errors.New("there is no such partition")

// Nodes takes the bridge's own jobs from what sinfo says is allocated.
func (b *Backend) Nodes(ctx context.Context) ([]bridge.Node, error) {
	layout, err := b.layout(ctx)
	if err != nil {
		return nil, err
	}
	nodes, err := b.sinfo(ctx, layout)
	if err != nil {
		return nil, err
	}
	jobs, err := b.squeue(ctx, bridge.Container{})
	if err != nil {
		return nil, err
	}
	return b.cluster.update(nodes, jobs), nil
}

// update works out each node's others. Slurm cannot list nodes and jobs at one instant, so a job that started or
// ended between two listings may or may not be in a node's allocation. That leaves a range for others, and it
// keeps the value nearest to its last, so that the bridge's own jobs never make it flicker.
func (c *cluster) update(nodes []node, jobs []job) []bridge.Node {
	c.mu.Lock()
	defer c.mu.Unlock()
	surely, perhaps := map[string]size{}, map[string]size{}
	listed := make(map[string]job, len(jobs))
	for _, j := range jobs {
		before := c.jobs[j.id]
		j.node = cmp.Or(j.node, before.node) // a lost job no longer names its node
		listed[j.id] = j
		if j.state == "RUNNING" && before.state == "RUNNING" {
			surely[j.node] = surely[j.node].plus(j.size)
		}
		if !before.status().State.Ended() {
			perhaps[j.node] = perhaps[j.node].plus(j.size)
		}
	}
	all, others := make([]bridge.Node, len(nodes)), make(map[string]size, len(nodes))
	for i, n := range nodes {
		rest := c.others[n.Name]
		for k, allocated := range n.allocated {
			rest[k] = max(0, allocated-perhaps[n.Name][k], min(rest[k], allocated-surely[n.Name][k]))
		}
		others[n.Name], all[i] = rest, n.Node
		all[i].Others = rest.resources()
	}
	c.nodes, c.jobs, c.others = nodes, listed, others
	return all
}

// knownNodes returns those of the latest heartbeat, or lists them if there has been none.
func (b *Backend) knownNodes(ctx context.Context) ([]node, error) {
	b.cluster.mu.Lock()
	nodes := b.cluster.nodes
	b.cluster.mu.Unlock()
	if nodes != nil {
		return nodes, nil
	}
	layout, err := b.layout(ctx)
	if err != nil {
		return nil, err
	}
	return b.sinfo(ctx, layout)
}

var sinfoFields = []string{
	"NodeList", "Partition", "Available", "StateComplete", "CPUsState", "Threads", "Memory", "AllocMem", "Gres", "GresUsed", "Features",
}

func (b *Backend) sinfo(ctx context.Context, layout layout) ([]node, error) {
	args := []string{"sinfo", "--Node"}
	if len(b.options.Partitions) > 0 {
		args = append(args, "--all") // a hidden partition is offered only by name
	}
	rows, err := b.table(ctx, sinfoFields, args...)
	if err != nil {
		return nil, err
	}
	return parseNodes(rows, b.options, layout.racks)
}

// parseNodes reads a row for each node in each of its partitions.
func parseNodes(rows [][]string, o Options, racks map[string]string) ([]node, error) {
	var names []string
	byNode, seen := map[string][][]string{}, map[string]bool{}
	for _, row := range rows {
		if byNode[row[0]] == nil {
			names = append(names, row[0])
		}
		byNode[row[0]] = append(byNode[row[0]], row)
		seen[partitionOf(row)] = true
	}
	for _, name := range o.Partitions {
		if !seen[name] {
			return nil, fmt.Errorf("%w with nodes: %q; Slurm has %q", errNoPartition, name, slices.Sorted(maps.Keys(seen)))
		}
	}
	var nodes []node
	for _, name := range names {
		row, label := choosePartition(byNode[name], o.Partitions)
		if row == nil {
			continue
		}
		cpus := strings.Split(row[4], "/") // allocated, idle, other and all
		if len(cpus) != 4 {
			return nil, fmt.Errorf("sinfo gives the CPUs of %.80q as %.80q", name, row[4])
		}
		features := strings.Split(row[10], ",")
		if i := slices.IndexFunc(o.Features, func(f string) bool { return slices.Contains(features, f) }); i >= 0 {
			label = o.Features[i]
		}
		n := node{
			Node: bridge.Node{
				Name: name, Rack: racks[name], Label: label, State: nodeState(row[3], row[2]),
				Capacity: size{count(cpus[3]), count(row[6]), gpus(row[8])}.resources(),
			},
			partition: partitionOf(row),
			threads:   max(1, count(row[5])),
			allocated: size{count(cpus[0]), count(row[7]), gpus(row[9])},
		}
		for _, row := range byNode[name] {
			n.partitions = append(n.partitions, partitionOf(row))
		}
		nodes = append(nodes, n)
	}
	return nodes, nil
}

func partitionOf(row []string) string { return strings.TrimSuffix(row[1], "*") }

// choosePartition picks one of a node's rows as Options.Partitions says, or none if the node is not offered.
func choosePartition(rows [][]string, offered []string) (row []string, label string) {
	if len(offered) == 0 {
		if i := slices.IndexFunc(rows, func(row []string) bool { return strings.HasSuffix(row[1], "*") }); i >= 0 {
			return rows[i], ""
		}
		return rows[0], partitionOf(rows[0])
	}
	for _, partition := range slices.Concat(offered[1:], offered[:1]) {
		i := slices.IndexFunc(rows, func(row []string) bool { return partitionOf(row) == partition })
		switch {
		case i < 0:
		case partition == offered[0]:
			return rows[i], ""
		default:
			return rows[i], partition
		}
	}
	return nil, ""
}

// nodeState reads a state and its flags, as in "idle+cloud+powered_down", and the state of the partition.
func nodeState(state, partition string) bridge.NodeState {
	flags := strings.Split(strings.ToLower(state), "+")
	has := func(wanted ...string) bool {
		return slices.ContainsFunc(flags, func(flag string) bool { return slices.Contains(wanted, flag) })
	}
	switch {
	case !has("idle", "mixed", "allocated") || has("fail", "invalid_reg"):
		return bridge.NodeUnhealthy
	case partition != "up" || has("drain", "maintenance", "reserved", "reboot_requested", "reboot_issued"):
		return bridge.NodeDraining
	case has("powered_down", "powering_down", "powering_up"):
		return bridge.NodeStandby
	case has("not_responding"):
		return bridge.NodeUnhealthy
	}
	return bridge.NodeRunning
}

var parentheses = regexp.MustCompile(`\([^)]*\)`)

// gpus adds up the GPUs in a list of generic resources, such as "gpu:a100:2(IDX:0,2),gpu:t4:1" or "gres/gpu=1".
func gpus(list string) (sum int64) {
	for entry := range strings.SplitSeq(parentheses.ReplaceAllString(list, ""), ",") {
		parts := strings.FieldsFunc(strings.TrimPrefix(entry, "gres"), func(r rune) bool { return r == ':' || r == '/' || r == '=' })
		if len(parts) > 1 && parts[0] == "gpu" {
			sum += count(parts[len(parts)-1])
		}
	}
	return sum
}

// count reads a whole number, and takes Slurm's words for none, such as "N/A", as zero.
func count(text string) int64 {
	n, err := strconv.ParseUint(text, 10, 40)
	if err != nil {
		return 0
	}
	return int64(n)
}
