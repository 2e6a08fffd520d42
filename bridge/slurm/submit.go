package slurm

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/heddle-io/heddle/api"
	"github.com/heddle-io/heddle/bridge"
)

// Settings lists the options of sbatch that an operator can allow in a payload's "slurm" key. What would change a
// job's resources, user or nodes is not among them.
var Settings = []string{"account", "mail-type", "mail-user", "nice", "qos", "signal", "wckey"}

var (
	settingValue = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.,:@+-]*$`)
	variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	// passing matches the errors of sbatch that are about the controller or the way to it, and not about the job.
	passing = regexp.MustCompile(`(?i)unable to contact|timed out|temporarily|try again|zero bytes|connect|communication|` +
		`authentication|munge|standby mode|unexpected m|configuration source|protocol|rate limit|i/o error|submissions disabled`)
)

// Start submits the job held, and releases it.
func (b *Backend) Start(ctx context.Context, c bridge.Container) (bridge.Status, error) {
	sbatch, err := b.submission(ctx, c)
	if err != nil {
		return bridge.Status{}, err
	}
	if err := b.prepare(ctx, sbatch.as); err != nil {
		return bridge.Status{}, err
	}
	reply, err := b.run(ctx, sbatch)
	exit, _ := errors.AsType[*exec.ExitError](err)
	switch {
	case errors.Is(err, syscall.E2BIG):
		return bridge.Status{}, bridge.Refuse("the command or its environment is too large for Slurm")
	case exit != nil && exit.Exited() && !passing.MatchString(err.Error()):
		return bridge.Status{}, bridge.Refuse("Slurm refused the job: %v", err)
	case err != nil:
		return bridge.Status{}, err
	}
	id, _, _ := strings.Cut(strings.TrimSpace(reply), ";") // the cluster's name may follow
	if !jobID.MatchString(id) {
		return bridge.Status{}, fmt.Errorf("sbatch answered %.80q", reply)
	}
	return b.release(ctx, c.Name, id, sbatch.as)
}

func (b *Backend) submission(ctx context.Context, c bridge.Container) (command, error) {
	name, err := b.options.Users.Lookup(c.Tenant)
	if err != nil {
		return command{}, err
	}
	payload, err := c.Process()
	if err != nil {
		return command{}, err
	}
	sbatch, err := script(b.users[name], c.Name, payload)
	if err != nil {
		return command{}, err
	}
	settings, err := settingOptions(payload.Slurm, b.options.Allow)
	if err != nil {
		return command{}, err
	}
	size, err := sizeOptions(c)
	if err != nil {
		return command{}, err
	}
	nodes, err := b.knownNodes(ctx)
	if err != nil {
		return command{}, err
	}
	place, err := placeOptions(c, nodes)
	// Slurm would requeue a job whose node is lost, which Heddle replaces too.
	sbatch.args = slices.Concat([]string{
		"sbatch", "--parsable", "--hold", "--no-requeue", "--job-name=" + c.Name, "--comment=" + b.session.Owner,
		"--export=ALL", "--propagate=NONE", "--chdir=/", "--output=/dev/null",
	}, settings, size, place)
	return sbatch, err
}

// script writes the batch script, which holds none of the tenant's text. That travels in numbered variables, which
// mean nothing to sbatch or slurmd, and which the script puts in their places once it runs as the job's user.
func script(u *user, name string, payload api.Payload) (command, error) {
	if payload.Image != "" {
		return command{}, bridge.Refuse("this Slurm cluster cannot run the image %.80q: it runs commands on its nodes as they are", payload.Image)
	}
	if strings.HasPrefix(payload.Command[0], "-") { // the shell's exec would take it for an option
		return command{}, bridge.Refuse("the command %.80q begins with a hyphen", payload.Command[0])
	}
	sbatch := command{as: u}
	var carriers []string
	carry := func(texts ...string) string {
		var references []string
		for _, text := range texts {
			carrier := fmt.Sprint(api.EnvPrefix, "TEXT_", len(carriers))
			carriers = append(carriers, carrier)
			sbatch.env = append(sbatch.env, carrier+"="+text)
			references = append(references, `"$`+carrier+`"`)
		}
		return strings.Join(references, " ")
	}
	var variables []string
	for _, variable := range slices.Sorted(maps.Keys(payload.Env)) {
		if !variableName.MatchString(variable) {
			return command{}, bridge.Refuse("on Slurm a variable's name has only letters, digits and underscores, unlike %.80q", variable)
		}
		variables = append(variables, variable+"="+payload.Env[variable])
	}
	lines := []string{
		"#!/bin/sh",
		"set -- " + carry(u.output),
		makeOutput + " || exit 125",
		"exec >>" + carry(u.outputFile(name)) + " 2>&1",
		"cd " + carry(u.Workdir(payload.Workdir)) + " || exit 125",
		"set -- " + carry(payload.Command...),
		"export " + carry(variables...),
	}
	sbatch.stdin = strings.Join(append(lines, "unset "+strings.Join(carriers, " "), `exec "$@"`, ""), "\n")
	return sbatch, nil
}

func settingOptions(raw api.RawJSON, allow []string) ([]string, error) {
	var settings map[string]any
	if len(raw) > 0 && json.Unmarshal(raw, &settings) != nil {
		return nil, bridge.Refuse(`the payload's "slurm" must be an object such as {"qos": "long"}`)
	}
	var options []string
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		if !slices.Contains(allow, name) {
			return nil, bridge.Refuse("this cluster does not allow the Slurm option %.80q; its operator allows %q", name, allow)
		}
		value, _ := settings[name].(string)
		if number, ok := settings[name].(float64); ok {
			value = strconv.FormatFloat(number, 'f', -1, 64)
		}
		if !settingValue.MatchString(value) {
			return nil, bridge.Refuse("the Slurm option %s must be a word of letters, digits and _.,:@+- that begins with a letter or a digit", name)
		}
		options = append(options, "--"+name+"="+value)
	}
	return options, nil
}

func sizeOptions(c bridge.Container) ([]string, error) {
	options := []string{
		"--nodes=1", "--ntasks=1",
		fmt.Sprint("--cpus-per-task=", max(1, (c.Resources.MilliCores+999)/1000)),
		fmt.Sprintf("--mem=%dM", max(1, c.Resources.MemoryMiB)), // 0 would be all of the node's
	}
	for name, amount := range c.Resources.Custom {
		switch {
		case amount == 0:
		case name == bridge.GPU && c.Resources.Units[name] == "":
			options = append(options, fmt.Sprint("--gres=gpu:", amount))
		default:
			return nil, bridge.Refuse("this Slurm cluster does not offer %d%s of %s", amount, c.Resources.Units[name], name)
		}
	}
	if c.MaxRuntime > 0 {
		// The limit lets Slurm backfill. It is a minute longer than Heddle's where the partition allows, so that
		// Heddle is the one to stop the job.
		minutes := int64((c.MaxRuntime + time.Minute - 1) / time.Minute)
		options = append(options, fmt.Sprint("--time-min=", minutes), fmt.Sprint("--time=", minutes+1))
	}
	return options, nil
}

// placeOptions confines a job to the nodes with its label and its strict locality, by naming their partitions
// and excluding the other nodes there. So only names that Slurm gave go back to it.
func placeOptions(c bridge.Container, nodes []node) ([]string, error) {
	local := func(n node) bool { return slices.Contains(c.Nodes, n.Name) || slices.Contains(c.Racks, n.Rack) }
	eligible := func(n node) bool { return n.Label == c.Label && (!c.Strict || local(n)) }
	var partitions, excluded []string
	var first string
	for _, n := range nodes {
		if !eligible(n) {
			continue
		}
		if !slices.Contains(partitions, n.partition) {
			partitions = append(partitions, n.partition)
		}
		usable := n.State == bridge.NodeRunning || n.State == bridge.NodeStandby
		if usable && (n.Name == c.Planned || first == "" && !c.Strict && local(n)) {
			first = n.Name
		}
	}
	if len(partitions) == 0 {
		return nil, bridge.Refuse("no node of this Slurm cluster has the job's label and locality")
	}
	for _, n := range nodes {
		if !eligible(n) && slices.ContainsFunc(n.partitions, func(p string) bool { return slices.Contains(partitions, p) }) {
			excluded = append(excluded, n.Name)
		}
	}
	options := []string{"--partition=" + strings.Join(partitions, ",")}
	if len(excluded) > 0 {
		options = append(options, "--exclude="+strings.Join(excluded, ","))
	}
	if first != "" { // Slurm has no soft preference for a node, so tidy lifts this one if the job waits
		options = append(options, "--nodelist="+first)
	}
	return options, nil
}
