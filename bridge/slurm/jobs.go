package slurm

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/heddle-io/heddle/bridge"
)

// job is one of the bridge's jobs, as squeue or sacct shows it.
type job struct {
	id, uid, name string
	state, reason string
	exit, signal  int
	node          string
	size          size          // what it asked for
	pinned        bool          // it still insists on its planned node
	waited        time.Duration // while pending
}

var (
	jobID         = regexp.MustCompile(`^[0-9]+$`)
	containerName = regexp.MustCompile(`^[a-z0-9-]{1,63}$`)
)

var squeueFields = []string{
	"JobID", "UserID", "Name", "Comment", "State", "Reason", "exit_code", "NodeList", "ReqNodes", "PendingTime",
	"cpus-per-task", "MinMemory", "tres-per-node",
}

// squeue lists the jobs of one container, or for the zero one all of the bridge's, as long as the controller has them.
func (b *Backend) squeue(ctx context.Context, c bridge.Container) ([]job, error) {
	uids := b.uidsOf(c.Tenant)
	if len(uids) == 0 {
		return nil, nil
	}
	args := []string{"squeue", "--all", "--states=all", "--user=" + strings.Join(uids, ",")}
	if c.Name != "" {
		args = append(args, "--name="+c.Name)
	}
	rows, err := b.table(ctx, squeueFields, args...)
	if err != nil {
		return nil, err
	}
	return parseJobs(rows, b.session.Owner)
}

func parseJobs(rows [][]string, owner string) ([]job, error) {
	var jobs []job
	for _, row := range rows {
		j := job{id: row[0], uid: row[1], name: row[2], state: row[4], reason: row[5], node: nodeName(row[7]), pinned: nodeName(row[8]) != ""}
		if row[3] != owner || !strings.HasPrefix(j.name, owner) || !containerName.MatchString(j.name) || !jobID.MatchString(j.id) {
			continue
		}
		var err error
		if j.exit, j.signal, err = parseExit(row[6]); err != nil {
			return nil, fmt.Errorf("job %s: %w", j.id, err)
		}
		j.waited = time.Duration(count(row[9])) * time.Second
		j.size = size{count(row[10]), count(strings.TrimSuffix(row[11], "M")), gpus(row[12])}
		jobs = append(jobs, j)
	}
	return jobs, nil
}

// sacct looks for a job that has ended and left the controller.
func (b *Backend) sacct(ctx context.Context, c bridge.Container) ([]job, error) {
	uids, separator := b.uidsOf(c.Tenant), newSeparator()
	layout, err := b.layout(ctx)
	if err != nil || layout.history == "" || len(uids) == 0 {
		return nil, err
	}
	text, err := b.run(ctx, command{args: []string{
		"sacct", layout.history, "--noheader", "--parsable", "--delimiter=" + separator, fmt.Sprintf("--starttime=now-%ddays", historyDays),
		"--user=" + strings.Join(uids, ","), "--name=" + c.Name, "--format=" + strings.Join(sacctFields, ","),
	}})
	if err != nil {
		return nil, err
	}
	rows, err := splitTable(text, separator, len(sacctFields))
	if err != nil {
		return nil, err
	}
	return parseHistory(rows, c.Name, uids)
}

var sacctFields = []string{"JobID", "UID", "State", "ExitCode", "NodeList", "JobName"}

// parseHistory selects the jobs again, since sacct ignores --name when it reads a file of completions.
func parseHistory(rows [][]string, name string, uids []string) ([]job, error) {
	var jobs []job
	for _, row := range rows {
		if row[5] != name || !slices.Contains(uids, row[1]) {
			continue
		}
		state, _, _ := strings.Cut(row[2], " ") // as in "CANCELLED by 0"
		j := job{id: row[0], uid: row[1], name: name, state: state, node: nodeName(row[4])}
		var err error
		if j.exit, j.signal, err = parseExit(row[3]); err != nil {
			return nil, fmt.Errorf("job %s: %w", j.id, err)
		}
		if j.status().State.Ended() { // the controller has no such job, so any other state is out of date
			jobs = append(jobs, j)
		}
	}
	return jobs, nil
}

// parseExit reads "code:signal", or the raw wait status that squeue gives in older versions.
func parseExit(text string) (code, signal int, err error) {
	before, after, split := strings.Cut(text, ":")
	first, firstErr := strconv.ParseInt(before, 10, 64)
	second, secondErr := strconv.ParseUint(after, 10, 8)
	switch {
	case firstErr != nil || split && secondErr != nil:
		return 0, 0, fmt.Errorf("%.80q is not an exit code", text)
	case split:
		return int(first & 0xff), int(second & 0x7f), nil
	}
	return int(first >> 8 & 0xff), int(first & 0x7f), nil
}

// nodeName drops Slurm's words for no node.
func nodeName(text string) string {
	if text == "(null)" || text == "None assigned" {
		return ""
	}
	return text
}

func (j job) held() bool { return j.state == "PENDING" && j.reason == "JobHeldUser" }

// The ranks of the jobs of one name.
const (
	rankNeverRan = iota // refused, or a cancelled copy
	rankHeld
	rankReleased
)

func (j job) rank() int {
	switch {
	case j.held():
		return rankHeld
	case j.node == "" && (j.state == "CANCELLED" || j.state == "FAILED"):
		return rankNeverRan
	}
	return rankReleased
}

// foremost returns the job that speaks for its name: the newest of the highest rank.
func foremost(jobs []job) job {
	return slices.MaxFunc(jobs, func(a, b job) int {
		return cmp.Or(cmp.Compare(a.rank(), b.rank()), cmp.Compare(count(a.id), count(b.id)))
	})
}

// status calls no state an end unless it is known to be one.
func (j job) status() bridge.Status {
	s := bridge.Status{Name: j.name, Node: j.node}
	switch j.state {
	case "COMPLETED":
		s.State = bridge.Exited
	case "FAILED":
		switch {
		case j.node == "":
			s.State, s.Message = bridge.Refused, "Slurm failed the job before it ran: "+j.reason
		case j.signal != 0:
			s.State, s.ExitCode, s.Message = bridge.Exited, 128+j.signal, fmt.Sprint("ended by signal ", j.signal)
		case j.exit != 0:
			s.State, s.ExitCode = bridge.Exited, j.exit
		default:
			s.State, s.Message = bridge.Failed, "Slurm failed the job: "+j.reason
		}
	case "OUT_OF_MEMORY":
		s.State, s.ExitCode, s.Message = bridge.Exited, 137, "out of memory"
	case "CANCELLED":
		s.State, s.Message = bridge.Failed, "cancelled in Slurm"
	case "TIMEOUT":
		s.State, s.Message = bridge.Failed, "it reached Slurm's time limit"
	case "DEADLINE":
		s.State, s.Message = bridge.Failed, "it reached Slurm's deadline"
	case "NODE_FAIL", "BOOT_FAIL", "PREEMPTED":
		s.State, s.Message = bridge.Lost, "Slurm ended it as "+j.state
	case "RUNNING", "COMPLETING", "SUSPENDED", "STOPPED", "SIGNALING", "RESIZING", "STAGE_OUT":
		s.State = bridge.Running
	default:
		s.State, s.Message = bridge.Pending, "Slurm has it as "+j.state
		if j.reason != "None" && j.reason != "" {
			s.Message += ": " + j.reason
		}
	}
	return s
}
