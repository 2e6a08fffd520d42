// Package slurm is the backend that runs each container as a Slurm batch job, through Slurm's own commands.
//
// Slurm has no idempotent submission: an sbatch that timed out may still make a job, at any later time. So jobs
// are submitted held, and only one job of a name is ever released. A job is known by its name, its comment and its
// user, and never by its id alone, which a controller that crashed gives out again.
package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/heddle-io/heddle/bridge"
	"github.com/heddle-io/heddle/bridge/internal/mapping"
)

// Options says where and as whom containers run. Only Users is required.
type Options struct {
	// Users maps tenants to the users of their jobs. Only root can name others than itself.
	Users bridge.Tenants
	// Partitions lists those to offer. The first takes work without a label, and each other one is the label of its
	// nodes. By default all are offered: Slurm's default partition without a label, and the nodes outside it with one.
	Partitions []string
	// Features lists the node features that are labels. They win over partitions, and earlier ones over later.
	Features []string
	// Allow lists which of [Settings] a payload's "slurm" key may have.
	Allow []string
	// OutputDir is a folder that the bridge and the nodes share, in which each user gets a private one for jobs'
	// output. By default that is .heddle/output in the user's home, or under /tmp for a user without a home.
	OutputDir string
	// Conf is the path of slurm.conf. By default Slurm's commands find it as they usually do.
	Conf string
}

// Backend is a [bridge.Backend] for one Slurm cluster.
type Backend struct {
	options Options
	users   map[string]*user // by the names in mapped
	mapped  mapping.History
	session bridge.Session
	cluster cluster

	mu     sync.Mutex
	heldAt map[string]time.Time // by job id: when List first saw it held
}

// New checks the options and looks up the users, and does not yet contact the cluster.
func New(o Options) (*Backend, error) {
	for _, name := range o.Allow {
		if !slices.Contains(Settings, name) {
			return nil, fmt.Errorf("%q cannot be allowed; these can: %s", name, strings.Join(Settings, ", "))
		}
	}
	if o.OutputDir != "" && !filepath.IsAbs(o.OutputDir) {
		return nil, fmt.Errorf("the output folder %q must be an absolute path", o.OutputDir)
	}
	for _, program := range []string{"sbatch", "squeue", "sinfo", "scontrol", "scancel"} {
		if _, err := exec.LookPath(program); err != nil {
			return nil, fmt.Errorf("the bridge needs Slurm's commands: %w", err)
		}
	}
	b := &Backend{options: o, users: map[string]*user{}}
	for _, name := range o.Users {
		if err := b.addUser(name); err != nil {
			return nil, err
		}
	}
	return b, nil
}

// Open reads how the cluster hands out CPUs and how long it remembers jobs. If it is down, it assumes the least.
func (b *Backend) Open(ctx context.Context, session bridge.Session) (bridge.Traits, error) {
	b.session = session
	traits := bridge.Traits{Concurrency: 8, Remembers: time.Minute}
	if err := b.addFormerUsers(); err != nil {
		return traits, err
	}
	layout, err := b.layout(ctx)
	var nodes []node
	if err == nil {
		nodes, err = b.sinfo(ctx, layout)
	}
	if errors.Is(err, errNoPartition) {
		return traits, err
	}
	if err != nil {
		session.Logger.Warn("Slurm does not answer", "error", err)
		return traits, nil
	}
	traits.Remembers = layout.remembers()
	if layout.wholeCores && len(nodes) > 0 {
		traits.Step.MilliCores = 1000 * slices.MinFunc(nodes, func(a, b node) int { return cmp.Compare(a.threads, b.threads) }).threads
	}
	return traits, nil
}

// List leaves out the names that need Find's care: those that are only held, or that two users claim.
func (b *Backend) List(ctx context.Context) ([]bridge.Status, error) {
	jobs, err := b.squeue(ctx, bridge.Container{})
	if err != nil {
		return nil, err
	}
	b.tidy(ctx, jobs)
	byName := map[string][]job{}
	for _, j := range jobs {
		byName[j.name] = append(byName[j.name], j)
	}
	var all []bridge.Status
	for _, namesakes := range byName {
		j := foremost(namesakes)
		contested := slices.ContainsFunc(namesakes, func(other job) bool { return other.uid != j.uid })
		if !j.held() && !contested {
			all = append(all, j.status())
		}
	}
	return all, nil
}

const (
	// planPatience is how long a job waits for its planned node before it may take another.
	planPatience = 5 * time.Second
	// heldPatience is how long a held job is kept, for Start or Find to release. After that nobody wants it.
	heldPatience = 5 * time.Minute
)

// tidy frees waiting jobs from their planned nodes, and cancels what late submissions left behind. What fails
// is tried again at the next List.
func (b *Backend) tidy(ctx context.Context, jobs []job) {
	released := map[[2]string]bool{}
	for _, j := range jobs {
		if j.rank() > rankHeld {
			released[[2]string{j.name, j.uid}] = true
		}
	}
	var unwanted []job
	var pinned []string
	heldAt := map[string]time.Time{}
	b.mu.Lock()
	for _, j := range jobs {
		switch {
		case j.held():
			heldAt[j.id] = cmp.Or(b.heldAt[j.id], time.Now())
			if released[[2]string{j.name, j.uid}] || time.Since(heldAt[j.id]) > heldPatience {
				unwanted = append(unwanted, j)
			}
		case j.state == "PENDING" && j.pinned && j.waited >= planPatience && j.reason != "None": // the scheduler has tried
			pinned = append(pinned, j.id)
		}
	}
	b.heldAt = heldAt
	b.mu.Unlock()

	err := b.cancel(ctx, unwanted, "--state=PENDING")
	if len(pinned) > 0 {
		_, unpinErr := b.run(ctx, command{args: []string{"scontrol", "update", "JobId=" + strings.Join(pinned[:min(len(pinned), 1000)], ","), "ReqNodeList="}})
		err = errors.Join(err, unpinErr)
	}
	if err != nil {
		b.session.Logger.Debug("waiting jobs were not tidied", "error", err)
	}
}

// Find asks the controller, and then the accounts. It completes a Start that was cut short before the release.
func (b *Backend) Find(ctx context.Context, c bridge.Container) (bridge.Status, error) {
	jobs, err := b.squeue(ctx, c)
	if err == nil && len(jobs) == 0 {
		jobs, err = b.sacct(ctx, c)
	}
	if err != nil || len(jobs) == 0 {
		return bridge.Status{Name: c.Name}, err
	}
	j := foremost(jobs)
	if !j.held() || c.Tenant == "" {
		return j.status(), nil
	}
	// The release of a twin may be on its way. Once the twins are seen cancelled, it can do nothing.
	if twins := slices.DeleteFunc(jobs, func(other job) bool { return other.id == j.id || !other.held() }); len(twins) > 0 {
		return bridge.Status{}, errors.Join(fmt.Errorf("%s was submitted twice; cancelling the copy", c.Name), b.cancel(ctx, twins, "--state=PENDING"))
	}
	users := b.usersOf(c.Tenant)
	owner := slices.IndexFunc(users, func(u *user) bool { return u.UID == j.uid })
	if owner < 0 {
		return bridge.Status{}, fmt.Errorf("squeue gave job %s of the user %.80q, which it was not asked for", j.id, j.uid)
	}
	return b.release(ctx, c.Name, j.id, users[owner])
}

func (b *Backend) release(ctx context.Context, name, id string, owner *user) (bridge.Status, error) {
	_, err := b.run(ctx, command{args: []string{"scontrol", "release", id}, as: owner})
	return bridge.Status{Name: name, State: bridge.Pending}, err
}

// Stop cancels every job of the container.
func (b *Backend) Stop(ctx context.Context, c bridge.Container) error {
	jobs, err := b.squeue(ctx, c)
	if err != nil {
		return err
	}
	return b.cancel(ctx, slices.DeleteFunc(jobs, func(j job) bool { return j.status().State.Ended() }))
}

func (b *Backend) cancel(ctx context.Context, jobs []job, filters ...string) error {
	for _, j := range jobs {
		if _, err := b.run(ctx, command{args: slices.Concat([]string{"scancel", "--name=" + j.name}, filters, []string{j.id})}); err != nil {
			return err
		}
	}
	return nil
}
