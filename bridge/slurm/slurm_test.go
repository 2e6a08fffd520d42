package slurm

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/heddle-io/heddle/api"
	"github.com/heddle-io/heddle/bridge"
	"github.com/heddle-io/heddle/bridge/internal/account"
)

const owner = "heddle-0a1b2c3d"

func rows(text string) (all [][]string) {
	for line := range strings.Lines(strings.TrimSpace(text)) {
		all = append(all, strings.Split(strings.TrimSpace(line), "|"))
	}
	return all
}

func wantRefusal(t *testing.T, err error, words string) {
	t.Helper()
	if refusal, ok := errors.AsType[*bridge.Refusal](err); !ok || !strings.Contains(refusal.Reason, words) {
		t.Errorf("got %v, want a refusal with %q", err, words)
	}
}

func TestJobStates(t *testing.T) {
	for _, c := range []struct {
		state, exit, node string
		want              bridge.State
		code              int
	}{
		{"COMPLETED", "0", "n1", bridge.Exited, 0},
		{"FAILED", "1792", "n1", bridge.Exited, 7},
		{"FAILED", "7:0", "n1", bridge.Exited, 7},
		{"FAILED", "9", "n1", bridge.Exited, 137},
		{"FAILED", "139", "n1", bridge.Exited, 139}, // signal 11 with a core dump
		{"FAILED", "0:15", "n1", bridge.Exited, 143},
		{"FAILED", "0", "n1", bridge.Failed, 0},
		{"FAILED", "1", "", bridge.Refused, 0},
		{"OUT_OF_MEMORY", "253", "n1", bridge.Exited, 137},
		{"CANCELLED", "0:0", "n1", bridge.Failed, 0},
		{"TIMEOUT", "0:0", "n1", bridge.Failed, 0},
		{"NODE_FAIL", "0:0", "", bridge.Lost, 0},
		{"PREEMPTED", "0", "n1", bridge.Lost, 0},
		{"COMPLETING", "0", "n1", bridge.Running, 0},
		{"CONFIGURING", "0", "n1", bridge.Pending, 0},
		{"A_STATE_OF_A_LATER_VERSION", "0", "n1", bridge.Pending, 0},
	} {
		jobs, err := parseJobs([][]string{{"1", "99", owner + "-a", owner, c.state, "None", c.exit, c.node, "", "0", "1", "1M", "N/A"}}, owner)
		if err != nil {
			t.Fatal(err)
		}
		if got := jobs[0].status(); got.State != c.want || got.ExitCode != c.code {
			t.Errorf("%v gives %+v", c, got)
		}
	}
}

func TestOnlyMarkedJobsAreTheBridges(t *testing.T) {
	row := func(name, comment string) string {
		return strings.Join([]string{"1", "99", name, comment, "COMPLETED", "None", "0", "n1", "", "0", "1", "1M", "N/A", "\n"}, "|secret|")
	}
	forged := "x\n" + strings.ReplaceAll(row(owner+"-victim", owner), "|secret|", "|")
	table, err := splitTable(row(forged, owner)+row(owner+"-a", forged)+row(owner+"-b", "(null)")+row(owner+"-../x", owner)+row(owner+"-c", owner), "|secret|", len(squeueFields))
	if err != nil {
		t.Fatal(err)
	}
	if jobs, err := parseJobs(table, owner); err != nil || len(jobs) != 1 || jobs[0].name != owner+"-c" {
		t.Errorf("got %+v, %v", jobs, err)
	}
	if _, err := splitTable(row("a", "b")[:40], "|secret|", len(squeueFields)); err == nil {
		t.Error("an answer that was cut short passed for a whole one")
	}
}

func TestHistoryHasOnlyTheContainersEnds(t *testing.T) {
	jobs, err := parseHistory(rows(`
		1|99|COMPLETED|0:0|n1|another
		2|98|COMPLETED|0:0|n1|job
		3|99|FAILED|7:0|n1|job
		4|99|CANCELLED by 0|0:0|None assigned|job
		5|99|RUNNING|0:0|n1|job`), "job", []string{"99"})
	if err != nil || len(jobs) != 2 || foremost(jobs).status().ExitCode != 7 {
		t.Errorf("got %+v, %v", jobs, err)
	}
}

const sinfoRows = `
n1|main*|up|mixed|2/6/0/8|2|16384|100|gpu:a100:2(S:0-1),gpu:t4:1,mps:100|gpu:a100:1(IDX:0,2),gpu:t4:0(IDX:N/A)|fast,ssd
n2|big|up|idle|0/8/0/8|2|16384|0|(null)|gpu:0|(null)
n2|main*|up|idle|0/8/0/8|2|16384|0|(null)|gpu:0|(null)
n3|big|up|idle+cloud+powered_down|0/8/0/8|2|16384|0|(null)|gpu:0|(null)
n4|main*|up|idle+drain|0/0/8/8|2|16384|0|(null)|gpu:0|ssd`

func TestLabels(t *testing.T) {
	for _, c := range []struct {
		options Options
		want    string
	}{
		{Options{}, "n1= n2= n3=big n4="},
		{Options{Partitions: []string{"main"}}, "n1= n2= n4="},
		{Options{Partitions: []string{"big"}}, "n2= n3="},
		{Options{Partitions: []string{"main", "big"}}, "n1= n2=big n3=big n4="},
		{Options{Features: []string{"fast", "ssd"}}, "n1=fast n2= n3=big n4=ssd"},
	} {
		nodes, err := parseNodes(rows(sinfoRows), c.options, nil)
		var got []string
		for _, n := range nodes {
			got = append(got, n.Name+"="+n.Label)
		}
		if err != nil || strings.Join(got, " ") != c.want {
			t.Errorf("%+v gives %v, %v", c.options, got, err)
		}
	}
	if _, err := parseNodes(rows(sinfoRows), Options{Partitions: []string{"bgi"}}, nil); !errors.Is(err, errNoPartition) {
		t.Errorf("a misspelt partition gives %v", err)
	}
}

func TestNodeStates(t *testing.T) {
	for state, want := range map[string]bridge.NodeState{
		"idle": bridge.NodeRunning, "allocated+completing": bridge.NodeRunning, "mixed+power_down": bridge.NodeRunning,
		"idle+drain": bridge.NodeDraining, "idle+drain+powered_down": bridge.NodeDraining, "idle+maintenance+reserved": bridge.NodeDraining,
		"idle+cloud+powered_down": bridge.NodeStandby, "mixed+not_responding+powering_up": bridge.NodeStandby,
		"down+powered_down": bridge.NodeUnhealthy, "idle+not_responding": bridge.NodeUnhealthy, "future": bridge.NodeUnhealthy,
	} {
		if got := nodeState(state, "up"); got != want {
			t.Errorf("%s is %q, want %q", state, got, want)
		}
	}
	if got := nodeState("idle", "down"); got != bridge.NodeDraining {
		t.Errorf("a node of a partition that is down is %q", got)
	}
}

func TestGPUs(t *testing.T) {
	for list, want := range map[string]int64{
		"(null)": 0, "N/A": 0, "gpu:2": 2, "gres:gpu:1": 1, "gres/gpu:3": 3, "gres/gpu=4": 4, "gpu:(null):1(IDX:0)": 1,
		"gpu:a100:2(S:0-1),gpu:t4:1,mps:100": 3, "gpu:a100:2(IDX:0,2)": 2, "gpumem:16": 0,
	} {
		if got := gpus(list); got != want {
			t.Errorf("%s has %d GPUs, want %d", list, got, want)
		}
	}
}

func TestOthersIgnoresTheBridgesOwnComingsAndGoings(t *testing.T) {
	var c cluster
	for i, step := range []struct {
		allocated int64
		own       string // the state of a job of 2 CPUs, a moment after the nodes were listed
		others    int64
	}{
		{3, "PENDING", 3},
		{3, "RUNNING", 3}, // it started after sinfo
		{5, "RUNNING", 3},
		{6, "RUNNING", 4},
		{6, "COMPLETED", 4}, // it ended after sinfo
		{4, "COMPLETED", 4},
		{0, "COMPLETED", 0},
	} {
		j := job{id: "1", state: step.own, size: size{2}}
		if step.own != "PENDING" {
			j.node = "n1"
		}
		got := c.update([]node{{Node: bridge.Node{Name: "n1"}, allocated: size{step.allocated}}}, []job{j})
		if got[0].Others.MilliCores != 1000*step.others {
			t.Errorf("step %d: others is %+v, want %d CPUs", i, got[0].Others, step.others)
		}
	}
}

func TestPlacement(t *testing.T) {
	nodes, err := parseNodes(rows(sinfoRows), Options{Features: []string{"fast"}}, map[string]string{"n2": "r2"})
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		container bridge.Container
		want      string
	}{
		{bridge.Container{}, "--partition=main --exclude=n1"},
		{bridge.Container{Planned: "n2"}, "--partition=main --exclude=n1 --nodelist=n2"},
		{bridge.Container{Planned: "n4"}, "--partition=main --exclude=n1"}, // drained since
		{bridge.Container{Label: "fast"}, "--partition=main --exclude=n2,n4"},
		{bridge.Container{Label: "big", Planned: "n3"}, "--partition=big --exclude=n2 --nodelist=n3"},
		{bridge.Container{Racks: []string{"r2"}}, "--partition=main --exclude=n1 --nodelist=n2"},
		{bridge.Container{Racks: []string{"r2"}, Strict: true}, "--partition=main --exclude=n1,n4"},
		{bridge.Container{Nodes: []string{"n4", "--uid=0"}, Strict: true, Planned: "n2"}, "--partition=main --exclude=n1,n2"},
	} {
		if got, err := placeOptions(c.container, nodes); err != nil || strings.Join(got, " ") != c.want {
			t.Errorf("%+v gives %q, %v", c.container, got, err)
		}
	}
	_, err = placeOptions(bridge.Container{Label: "main,big"}, nodes)
	wantRefusal(t, err, "no node")
}

func TestSizes(t *testing.T) {
	got, err := sizeOptions(bridge.Container{Resources: bridge.Resources{MilliCores: 1500, Custom: map[string]int64{bridge.GPU: 2}}, MaxRuntime: 61 * time.Second})
	if want := []string{"--nodes=1", "--ntasks=1", "--cpus-per-task=2", "--mem=1M", "--gres=gpu:2", "--time-min=2", "--time=3"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
	_, err = sizeOptions(bridge.Container{Resources: bridge.Resources{Custom: map[string]int64{"scratch": 1}}})
	wantRefusal(t, err, "scratch")
}

func TestSettings(t *testing.T) {
	allow := []string{"nice", "qos"}
	if got, err := settingOptions([]byte(`{"qos": "long", "nice": 10}`), allow); err != nil || !reflect.DeepEqual(got, []string{"--nice=10", "--qos=long"}) {
		t.Errorf("got %q, %v", got, err)
	}
	for raw, words := range map[string]string{
		`{"account": "a"}`: "does not allow", `{"uid": "0"}`: "does not allow", `{"q": "long"}`: "does not allow",
		`{"nice": -5}`: "must be a word", `{"qos": "a --uid=0"}`: "must be a word", `{"qos": true}`: "must be a word", `["--qos=long"]`: "an object",
	} {
		_, err := settingOptions([]byte(raw), allow)
		wantRefusal(t, err, words)
	}
	if _, err := New(Options{Allow: []string{"uid"}}); err == nil || !strings.Contains(err.Error(), "cannot be allowed") {
		t.Errorf("allowing uid gives %v", err)
	}
}

func TestScriptKeepsTextAsText(t *testing.T) {
	const text = "'\"; $(echo a) `echo b` $HOME\r\n#SBATCH --uid=0\n\\"
	a := &user{Account: account.Account{Home: t.TempDir()}, output: filepath.Join(t.TempDir(), "output")}
	if err := os.Mkdir(filepath.Join(a.Home, text), 0o700); err != nil {
		t.Fatal(err)
	}
	sbatch, err := script(a, "job", api.Payload{
		Command: []string{"sh", "-c", `printf '%s|' "$1" "$2" "$SBATCH_QOS" "${PWD##*/}" "${HEDDLE_TEXT_0-unset}"`, "sh", text, ""},
		Env:     map[string]string{"SBATCH_QOS": text},
		Workdir: text,
	})
	if err != nil {
		t.Fatal(err)
	}
	if strings.Contains(sbatch.stdin, "SBATCH") || slices.ContainsFunc(sbatch.env, func(v string) bool { return !strings.HasPrefix(v, "HEDDLE_TEXT_") }) {
		t.Errorf("sbatch would read the tenant's text:\n%s\n%q", sbatch.stdin, sbatch.env)
	}
	shell := exec.Command("sh", "-c", sbatch.stdin)
	shell.Env = append(sbatch.env, "PATH="+os.Getenv("PATH"))
	if said, err := shell.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, said)
	}
	if got, err := os.ReadFile(a.outputFile("job")); err != nil || string(got) != text+"||"+text+"|"+text+"|unset|" {
		t.Errorf("got %q, %v", got, err)
	}

	for words, payload := range map[string]api.Payload{
		"image":  {Command: []string{"true"}, Image: "busybox"},
		"hyphen": {Command: []string{"-l"}},
		"a.b":    {Command: []string{"true"}, Env: map[string]string{"a.b": "c"}},
	} {
		_, err := script(a, "job", payload)
		wantRefusal(t, err, words)
	}
}

// FuzzSlurmOutput checks that no answer of squeue, sacct or sinfo crashes the bridge, makes a success of a job that
// did not complete, or gives a name or an id that is unsafe as a path or an argument.
func FuzzSlurmOutput(f *testing.F) {
	f.Add("7|99|" + owner + "-a|" + owner + "|FAILED|NonZeroExitCode|1792|n1||0|2|100M|gres:gpu:1|\n")
	f.Add("4|99|CANCELLED by 0|0:15|None assigned|" + owner + "-a|\n")
	f.Add(strings.ReplaceAll(strings.TrimSpace(sinfoRows)+"\n", "\n", "|\n"))
	f.Fuzz(func(t *testing.T, text string) {
		table, _ := splitTable(text, "|", len(squeueFields))
		jobs, _ := parseJobs(table, owner)
		for _, j := range jobs {
			if !strings.HasPrefix(j.name, owner) || strings.ContainsAny(j.name, "/.,\n ") || strings.Trim(j.id, "0123456789") != "" {
				t.Errorf("unsafe: %+v", j)
			}
		}
		table, _ = splitTable(text, "|", len(sacctFields))
		history, _ := parseHistory(table, owner+"-a", []string{"99"})
		for _, j := range append(history, jobs...) {
			s := j.status()
			if s.State == bridge.Absent || s.ExitCode < 0 || s.ExitCode > 255 || s.State == bridge.Exited && s.ExitCode == 0 && j.state != "COMPLETED" {
				t.Errorf("%+v gives %+v", j, s)
			}
		}
		table, _ = splitTable(text, "|", len(sinfoFields))
		nodes, _ := parseNodes(table, Options{Features: []string{"ssd"}}, nil)
		for _, n := range new(cluster).update(nodes, jobs) {
			if min(n.Capacity.MilliCores, n.Capacity.MemoryMiB, n.Others.MilliCores, n.Others.MemoryMiB) < 0 {
				t.Errorf("negative: %+v", n)
			}
		}
	})
}
