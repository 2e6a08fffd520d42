package cli

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// localBridge makes a subcluster of this machine, with room for eight jobs of the default size.
func localBridge(sh shell, subcluster string) *process {
	return sh.run("bridge", "local", "--subcluster", subcluster, "--state", sh.t.TempDir(), "--allow-anonymous",
		"--run-as", "*="+strconv.Itoa(os.Getuid()), "--memory", "8Gi", "--vcores", "8")
}

// withBridge returns two tenants and an operator, under the shipped permissions, with a subcluster that runs jobs.
func withBridge(t *testing.T) (ml, web, operator shell) {
	t.Parallel()
	nats := secure(t, "")
	operator = login(t, nats, "operator")
	view := operator.run("watch", "--from-start")
	localBridge(login(t, nats, "east"), "east")
	view.prints("east is active")
	return login(t, nats, "ml"), login(t, nats, "web"), operator
}

func TestRunShowsOutputAndExitsWithTheJobsCode(t *testing.T) {
	ml, _, _ := withBridge(t)
	if text := ml.run("run", "--", "printf", `%s\377`, "$HOME; ").exits(0); !strings.HasSuffix(text, "$HOME; \xff") {
		t.Errorf("it printed %q", text)
	}
	ml.run("run", "--env", "WORD=oh", "--", "sh", "-c", "echo $WORD >&2; exit 42").exits(42, "^oh$", "failed, exit code 42")
	ml.run("run", "--count", "2", "--", "sh", "-c", "echo I am $HEDDLE_INDEX").exits(0, `^\[0\] I am 0$`, `^\[1\] I am 1$`)
	ml.run("run", "--memory", "1Ti", "--", "true").exits(1, "rejected .*too_large")
	ml.run("run", "--max-runtime", "1s", "--", "sleep", "600").exits(124, "timed_out")
	ml.run("run", "--json", "--", "echo", "hi").exits(0, `"data":"aGkK"`, `"outcome":"succeeded"`)
}

func TestRunFollowsARetry(t *testing.T) {
	ml, _, _ := withBridge(t)
	ml.run("run", "flaky", "--retries", "1", "--", "sh", "-c", "echo try $HEDDLE_ATTEMPT; test $HEDDLE_ATTEMPT = 2").exits(0, `(?s)try 1.*try 2`)
	if text := ml.run("logs", "flaky").exits(0); text != "try 2\n" {
		t.Errorf("the latest attempt reads %q", text)
	}
	ml.run("logs", "flaky", "--attempt", "1").exits(0, "^try 1$")
	ml.run("logs", "flaky", "--attempt", "3", "--follow").exits(1, "the latest is 2")
}

func TestInterruptingRunCancelsItsJobButWaitAndLogsDoNot(t *testing.T) {
	ml, _, _ := withBridge(t)
	run := ml.run("run", "--app", "long", "--", "sh", "-c", "echo begun; exec sleep 600")
	run.prints("^begun$")
	ml.run("logs", "long").exits(0, "^begun$")
	logs, waiter := ml.run("logs", "long", "--follow"), ml.run("wait", "long")
	logs.prints("^begun$")
	logs.interrupt()
	waiter.interrupt()
	logs.exits(0)
	waiter.exits(2, "interrupted")
	ml.run("wait", "long", "--timeout", "2s").exits(2, "gave up on ml/long after 2s")
	ml.run("apps", "long").exits(0, "placed")
	run.interrupt()
	run.exits(130, "cancelled ml/long")
	ml.run("wait", "long", "--timeout", "1d").exits(1, `closed +ml/long \(cancelled\)`)
}

func TestANameRunsOnceUnlessItIsRerun(t *testing.T) {
	ml, _, _ := withBridge(t)
	runs := filepath.Join(t.TempDir(), "runs")
	job := func(code string, args ...string) *process {
		return ml.run(append(args, "--app", "once", "--", "sh", "-c", `echo $HEDDLE_ATTEMPT >> "$0"; exit $1`, runs, code)...)
	}
	job("3", "submit", "--no-wait").exits(0)
	ml.run("wait", "once").exits(1, "exit code 3")
	job("3", "submit").exits(1, "nothing started", "exit code 3")
	job("3", "run").exits(3, "nothing started")
	job("4", "run").exits(1, "conflict", "--rerun")
	job("4", "submit").exits(1, "conflict", "--rerun")
	job("4", "run", "--rerun-of", "1").exits(4)
	job("4", "run", "--rerun-of", "1").exits(4)
	job("0", "run", "--rerun-failed").exits(0)
	job("0", "submit", "--rerun-failed").exits(0, "nothing is rerun")
	job("0", "submit", "--rerun-of", "2").exits(0, "nothing started", "succeeded")
	job("0", "submit").exits(0, "nothing started", "succeeded")
	job("0", "run", "--rerun").exits(0)
	if text, _ := os.ReadFile(runs); string(text) != "1\n2\n3\n4\n" {
		t.Errorf("these attempts ran: %q", text)
	}
}

func TestASweepsFailuresAreFoundReadAndRerun(t *testing.T) {
	ml, web, _ := withBridge(t)
	trial := []string{"--", "sh", "-c", `echo "trial $HEDDLE_ARRAY_INDEX"; test $((HEDDLE_ARRAY_INDEX % 10)) != 7`}
	ml.run(append([]string{"submit", "sweep", "--array", "1-30"}, trial...)...).exits(0, "submitted 30 applications")
	for _, command := range []string{"wait", "apps", "logs"} {
		ml.run(command, "sweep").exits(1, "is a set")
	}
	ml.run("wait", "--set", "sweep").exits(1, "27 succeeded, 3 failed")
	failures := ml.run("apps", "--set", "sweep", "--outcome", "failed").exits(0, "sweep.7 .* failed +1", "sweep.17 ", "sweep.27 ")
	if strings.Count(failures, "\nml ") != 3 {
		t.Errorf("the failures are:\n%s", failures)
	}
	if listed := ml.run("apps", "sweep.2?", "--all").exits(0); strings.Count(listed, "\nml ") != 10 {
		t.Errorf("the pattern lists:\n%s", listed)
	}
	ml.run("logs", "sweep.17").exits(0, "^trial 17$")

	web.run("apps", "--all").exits(0, "No applications")
	for _, args := range [][]string{{"logs", "sweep.17"}, {"explain", "sweep.17"}, {"wait", "--set", "sweep"}, {"apps", "--set", "sweep"}, {"cancel", "--set", "sweep"}} {
		web.run(args...).exits(1)
	}

	ml.run(append([]string{"submit", "sweep", "--array", "1-30"}, trial...)...).exits(1, "30 members started nothing", "submitted 0")
	ml.run("submit", "sweep", "--rerun", "--", "true").exits(2, "is a set")
	ml.run("submit", "sweep", "--array", "1-10", "--rerun-failed", "--", "true").exits(0, "submitted 1 application$")
	ml.run("run", "sweep", "--rerun-failed", "--", "true").exits(0, "has 30 succeeded$")
	ml.run("submit", "sweep", "--rerun-failed", "--", "true").exits(0, "nothing is rerun")
	ml.run("run", "sweep", "--array", "30-31", "--rerun", "--", "false").exits(1, "has 29 succeeded, 2 failed$")
	ml.run("submit", "huge", "--array", "1-3", "--memory", "1Ti").exits(1, "too_large", "3 rejected")
}

func TestOwnersAndOperatorsChangeWaitingWork(t *testing.T) {
	t.Parallel()
	nats := secure(t, "")
	ml, web, operator := login(t, nats, "ml"), login(t, nats, "web"), login(t, nats, "operator")
	operator.pipe(`{discovery: 0s, subcluster_timeout: 1h, node_timeout: 1h, queues: {team.*: {guarantee: {vcores: 1}, quota: {vcores: 2}}}}`, "config", "apply", "-").exits(0)
	login(t, nats, "east").pipe(strings.Split(testView, "\n")[1], "publish", "-").exits(0)
	web.run("submit", "secret", "--queue", "hidden", "--set", "private", "--wait").exits(0)

	ml.run("submit", "s", "--array", "1-5", "--queue", "team.a").exits(0, "3 held, 2 placed")
	ml.run("wait", "--set", "s", "--timeout", "2s").exits(2, "gave up on ml/s")
	ml.run("apps", "s.5").exits(0, "PLACE", `quota .* 3  `)
	ml.run("update", "s.5", "--priority", "9").exits(0, "updated +ml/s.5 priority 9")
	ml.run("apps", "s.5").exits(0, `quota .* 1  `)
	status := ml.run("status").exits(0, `^team.a .* 2 +3 `, `^team.\* +vcores +1 +2 +1 +2$`, "^ml/s +3 held, 2 placed")
	if strings.Contains(status, "hidden") || strings.Contains(status, "private") {
		t.Errorf("the status shows another tenant's work:\n%s", status)
	}
	operator.run("status").exits(0, "^hidden ", `^team.\* +vcores +1 +2 +1 +2$`, "^web/private")

	operator.run("update", "--tenant", "ml", "--set", "s", "--pause").exits(0, `updated +ml/s paused by operator \(5 applications`)
	operator.run("cancel", "ml/s.1").exits(0, `closed +ml/s.1 \(cancelled by operator\)`)
	ml.run("apps", "--set", "s").exits(0, "s.2 .*placed", "s.5 .*held +paused", "3 held, 1 placed, 1 cancelled")
	operator.run("apps", "--set", "s").exits(0, "ml/s has 3 held")
	ml.run("update", "--set", "s", "--resume").exits(0, "resumed")
	ml.run("submit", "s.5", "--set", "s", "--queue", "team.a", "--wait").exits(0, "placed +ml/s.5")

	operator.run("cancel", "s.2").exits(2, "must name the tenant")
	ml.run("update", "--set", "none", "--pause").exits(1, "none")
	ml.run("cancel", "s").exits(1, "give it with --set")
	operator.run("cancel", "--tenant", "ml", "--set", "s").exits(0, "has 5 cancelled$")
}

func TestADryRunCountsOtherTenantsVictimsAndNamesOnlyItsOwn(t *testing.T) {
	t.Parallel()
	sh := open(t)
	sh.pipe(`{discovery: 0s, subcluster_timeout: 1h, node_timeout: 1h, queues: {"*": {preempt: priority, min_runtime: 0s}}}`, "config", "apply", "-").exits(0)
	sh.pipe(testView, "publish", "-").exits(0)
	sh.run("submit", "rival/secret", "--gpus", "1", "--wait").exits(0)
	sh.run("submit", "ml/own", "--gpus", "1", "--wait").exits(0)
	for _, format := range []string{"--json=false", "--json"} {
		text := sh.run("submit", "ml/urgent", "--gpus", "2", "--priority", "9", "--dry-run", format).exits(0, "would preempt ml/own on west", "would preempt 1 application of other")
		if strings.Contains(text, "secret") || strings.Contains(text, "rival") {
			t.Errorf("it names another tenant's work:\n%s", text)
		}
	}
	sh.run("apps").exits(0, "secret .*placed", "own .*placed")
}
