package offlinecmd_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/heddle-io/heddle/internal/cli"
)

const examples = "../../../examples/simulation/"

func heddle(t *testing.T, stdin string, args ...string) (code int, stdout, stderr string) {
	var out, errs bytes.Buffer
	code = cli.Main(t.Context(), args, strings.NewReader(stdin), &out, &errs)
	return code, out.String(), errs.String()
}

func TestReplayReadsStandardInputAndRunsTheClockOn(t *testing.T) {
	const submission = `{"specversion":"1.0","id":"1","source":"/test","type":"heddle.app.submitted.v1",` +
		`"time":"2026-01-01T00:00:00Z","data":{"app":"x","resource":{"memory":1024}}}`
	config := filepath.Join(t.TempDir(), "config.yaml")
	if err := os.WriteFile(config, []byte(`queues: {"*": {hold: 24h}}`), 0o600); err != nil {
		t.Fatal(err)
	}
	for until, expires := range map[string]bool{"23h": false, "2d": true, "2026-01-01T23:00:00Z": false, "2026-01-02T03:00:00+02:00": true} {
		code, stdout, stderr := heddle(t, submission+"\nrubbish\n", "replay", "-", "--config", config, "--until", until)
		if code != 0 || !strings.Contains(stdout, "heddle.input.refused.v1") || strings.Contains(stdout, "hold_expired") != expires {
			t.Errorf("--until %s: exit %d\n%s%s", until, code, stdout, stderr)
		}
	}
}

func TestWrongUsageExitsWithTwoAndNamesTheCause(t *testing.T) {
	for words, args := range map[string][]string{
		"--until":           {"replay", "-", "--until", "tomorrow"},
		"missing.jsonl":     {"replay", "missing.jsonl"},
		"missing.yaml":      {"replay", "-", "--config", "missing.yaml"},
		"--report-interval": {"simulate", "--jobs", "j", "--nodes", "n", "--report-interval", "0s"},
		"has no header":     {"simulate", "--jobs", examples + "nodes.csv", "--nodes", examples + "nodes.csv"},
	} {
		if code, _, stderr := heddle(t, "", args...); code != 2 || !strings.Contains(stderr, words) {
			t.Errorf("%v: exit %d, %s", args, code, stderr)
		}
	}
}

func TestSimulateGivesOneResultAtTheTopLevelAndSeveralAsAList(t *testing.T) {
	type result struct {
		Name      string   `json:"name"`
		Jobs      int      `json:"jobs"`
		Completed int      `json:"completed"`
		Mean      float64  `json:"wait_mean_s"`
		P99       float64  `json:"wait_p99_s"`
		Scenarios []result `json:"scenarios"`
	}
	simulate := func(args ...string) (r result) {
		code, stdout, stderr := heddle(t, "", append([]string{"simulate", "--json", "--jobs", examples + "jobs.csv", "--nodes", examples + "nodes.csv"}, args...)...)
		if err := json.Unmarshal([]byte(stdout), &r); err != nil || code != 0 || stderr != "" {
			t.Fatalf("exit %d, %v, %s", code, err, stderr)
		}
		return r
	}
	one := simulate("--config", examples+"pack.yaml")
	if one.Jobs != 120 || one.Completed != 120 || one.Mean <= 0 || one.P99 < one.Mean {
		t.Errorf("%+v", one)
	}

	report := filepath.Join(t.TempDir(), "report.html")
	several := simulate("--config", examples+"pack.yaml", "--config", examples+"locality.yaml", "--baselines", "--report", report).Scenarios
	if len(several) != 4 || several[0].Mean != one.Mean || several[1].Name != "locality.yaml" {
		t.Errorf("%+v", several)
	}
	if page, err := os.ReadFile(report); err != nil || !bytes.Contains(page, []byte("YARN load rule")) {
		t.Errorf("the report: %v", err)
	}
}

func TestReportNeverOverwritesAnInput(t *testing.T) {
	dir := t.TempDir()
	files := map[string]string{"jobs.csv": "app,submit_s,duration_s,vcores\na,0,1,1", "nodes.csv": "subcluster,nodes,vcores\nx,1,1", "c.yaml": "{}"}
	for name, text := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	t.Chdir(dir)
	if err := os.Link("jobs.csv", "link.html"); err != nil {
		t.Fatal(err)
	}
	for _, report := range []string{"jobs.csv", filepath.Join(dir, "nodes.csv"), "./c.yaml", "link.html"} {
		code, _, stderr := heddle(t, "", "simulate", "--jobs", "jobs.csv", "--nodes", "nodes.csv", "--config", "c.yaml", "--report", report)
		if code != 2 || !strings.Contains(stderr, "would overwrite") {
			t.Errorf("%s: exit %d, %s", report, code, stderr)
		}
	}
	for name, want := range files {
		if text, err := os.ReadFile(name); err != nil || string(text) != want {
			t.Errorf("%s: %q, %v", name, text, err)
		}
	}
}

func TestSimulateReadsABatchLogWithoutANodesFile(t *testing.T) {
	code, stdout, stderr := heddle(t, "", "simulate", "--jobs", examples+"batch.swf", "--baselines", "--by-queue")
	for _, words := range []string{"slowdown", "EASY backfill", "One pool is", "queue, default", "u3 "} {
		if code != 0 || !strings.Contains(stdout, words) {
			t.Fatalf("exit %d, and no %q in\n%s%s", code, words, stdout, stderr)
		}
	}
}

func TestSimulateWarnsOfWhatAConfigNamesAndTheTraceLacks(t *testing.T) {
	config := filepath.Join(t.TempDir(), "try.yaml")
	text := `queues: {"*": {weights: {east: 1, West: 1}}, a: {quota: {amd.com/gpu: 1}, guarantee: {yarn.io/gpu: 73}}}`
	if err := os.WriteFile(config, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	code, _, stderr := heddle(t, "", "simulate", "--jobs", examples+"jobs.csv", "--nodes", examples+"nodes.csv", "--config", config)
	for _, words := range []string{"try.yaml: ", "did you mean west", "amd.com/gpu", "has 72 yarn.io/gpu"} {
		if code != 0 || !strings.Contains(stderr, words) {
			t.Errorf("exit %d, and no %q in %s", code, words, stderr)
		}
	}
}
