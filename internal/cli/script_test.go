package cli

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/heddle-io/heddle/internal/config"
	"github.com/heddle-io/heddle/internal/natsd/natstest"
	"github.com/heddle-io/heddle/internal/worker"
	"github.com/heddle-io/heddle/internal/worker/workertest"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"heddle": func() {
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
		code := Main(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr)
		stop()
		os.Exit(code)
	}})
}

// testConfig lets one heartbeat last for a whole test.
const testConfig = "{discovery: 0s, subcluster_timeout: 1h, node_timeout: 1h}"

// testView is two subclusters, of which only west has GPUs.
const testView = `
{"specversion":"1.0","id":"1","source":"test","type":"heddle.node.heartbeat.v1","data":{"subcluster":"east","feedback":true,"node":"e1","rack":"er","capacity":{"memory":"64Gi","vcores":16}}}
{"specversion":"1.0","id":"2","source":"test","type":"heddle.node.heartbeat.v1","data":{"subcluster":"west","feedback":true,"node":"w1","capacity":{"memory":"64Gi","vcores":16,"yarn.io/gpu":2}}}
`

func startWorker(t testing.TB, url string) *worker.Worker {
	t.Helper()
	settings, err := config.Parse("test config", []byte(testConfig))
	if err != nil {
		t.Fatal(err)
	}
	return workertest.Start(t, url, worker.Options{Config: settings, Alone: true})
}

// TestScripts runs each script of testdata against a server and a worker of its own. A script also has
// view.jsonl, a folder of YARN's files in $YARN, and two more commands:
//
//	exits CODE heddle ...          the command must exit with that code
//	eventually REGEXP heddle ...   repeat the command until its output matches
func TestScripts(t *testing.T) {
	scripts, err := filepath.Glob("testdata/*.txtar")
	if err != nil || len(scripts) == 0 {
		t.Fatalf("no scripts: %v", err)
	}
	yarn, err := filepath.Abs(yarnFiles)
	if err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Files:               scripts,
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			t := env.T().(testing.TB)
			server := natstest.Start(t)
			startWorker(t, server.URL())
			env.Values["t"] = t
			env.Setenv("NATS_URL", server.URL())
			env.Setenv("YARN", yarn)
			env.Setenv("HEDDLE_OPERATOR", "ops")
			env.Setenv("XDG_CONFIG_HOME", env.WorkDir)
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			return os.WriteFile(filepath.Join(env.WorkDir, "view.jsonl"), []byte(testView), 0o600)
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits, "eventually": eventually},
	})
}

func exits(ts *testscript.TestScript, _ bool, args []string) {
	err := ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || strconv.Itoa(exit.ExitCode()) != args[0] {
		ts.Fatalf("want exit code %s, got error %v", args[0], err)
	}
}

func eventually(ts *testscript.TestScript, _ bool, args []string) {
	pattern := regexp.MustCompile("(?m)" + args[0])
	natstest.Eventually(ts.Value("t").(testing.TB), strings.Join(args[1:], " ")+" prints "+args[0], func() bool {
		return ts.Exec(args[1], args[2:]...) == nil && pattern.MatchString(ts.ReadFile("stdout"))
	})
}
