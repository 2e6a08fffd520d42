package main

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/heddle-io/heddle/test/workload"
)

// extent is the size of a tour's federation, and the number of applications that wait when it is full.
type extent struct{ subclusters, nodesEach, queues, apps int }

func (e extent) String() string {
	return fmt.Sprintf("%d subclusters, %d nodes, %d queues, %d waiting applications", e.subclusters, e.subclusters*e.nodesEach, e.queues, e.apps)
}

// config has an entry for each queue, with four routes between them, and more keys for every entry.
func (e extent) config(more string) string {
	routes := []string{"locality", "pack", "load", "weighted-random"}
	return patientTimers + "resources: {yarn.io/gpu: {}}\nqueues:\n" + join(e.queues, "\n", func(i int) string {
		return fmt.Sprintf("  q%d: {route: %s, share: %d, quota: {yarn.io/gpu: 100000}, failover: 15m%s}", i, routes[i%len(routes)], 1+i%3, more)
	}) + "\n"
}

func subcluster(i int) string { return fmt.Sprintf("sc-%02d", i) }

func tenantEvent(name, id, format string, args ...any) *nats.Msg {
	return workload.Event(ns.InApp("ml"), name, name+id, fmt.Sprintf(format, args...))
}

// varied submits applications of 8,000 shapes, to any queue. One in ten has a blacklist.
func (t *tour) varied(prefix string, payloadBytes int) func(int) *nats.Msg {
	payload := strings.Repeat("x", payloadBytes)
	return func(i int) *nats.Msg {
		draw, app, blacklist := rand.New(rand.NewPCG(2, uint64(i))), fmt.Sprint(prefix, i), ""
		if draw.IntN(10) == 0 {
			blacklist = fmt.Sprintf("%q", subcluster(draw.IntN(t.subclusters)))
		}
		return tenantEvent("app.submitted", app,
			`{"app":%q,"queue":"q%d","priority":%d,"resource":{"memory":%d,"vcores":%d,"yarn.io/gpu":%d},"blacklist":[%s],"payload":%q}`,
			app, draw.IntN(t.queues), draw.IntN(5), 256*(1+draw.IntN(250)), 1+draw.IntN(16), draw.IntN(8)/7, blacklist, payload)
	}
}

// pinned submits applications whose home is known, so that it can report on them.
func (t *tour) pinned(prefix string, count int, size string) func(int) *nats.Msg {
	return func(i int) *nats.Msg {
		app := fmt.Sprint(prefix, i)
		return tenantEvent("app.submitted", app, `{"app":%q,"count":%d,"resource":%s,"locality":{"nodes":[%q]}}`,
			app, count, size, workload.Node(subcluster(i%t.subclusters), 0))
	}
}

// report is the home's word on a pinned application. In more, NODE stands for one of its nodes.
func (t *tour) report(name, prefix, more string) func(int) *nats.Msg {
	return func(i int) *nats.Msg {
		app, home := fmt.Sprint(prefix, i), subcluster(i%t.subclusters)
		more := strings.ReplaceAll(more, "NODE", workload.Node(home, i%t.nodesEach))
		return workload.Event(ns.InSubcluster(home), name, name+app, fmt.Sprintf(`{"tenant":"ml","app":%q,"attempt":1%s}`, app, more))
	}
}

func cancellation(prefix string) func(int) *nats.Msg {
	return func(i int) *nats.Msg {
		return tenantEvent("app.cancelled", fmt.Sprint(prefix, i), `{"app":"%s%d"}`, prefix, i)
	}
}

// inBinaryMode moves the attributes of a submission to its headers.
func inBinaryMode(submission func(int) *nats.Msg) func(int) *nats.Msg {
	return func(i int) *nats.Msg {
		m := submission(i)
		_, data, _ := strings.Cut(string(m.Data), `"data":`)
		m.Data, m.Header = []byte(strings.TrimSuffix(data, "}")), nats.Header{
			"ce-specversion": {"1.0"}, "ce-type": {"heddle.app.submitted.v1"}, "ce-source": {"/binary"}, "ce-id": {fmt.Sprint(i)},
			"content-type": {"application/json"},
		}
		return m
	}
}

// events sends each type of event while there is room, and leaves the federation empty.
func (t *tour) events() {
	n, few := max(200, t.apps/20), max(10, t.apps/1000)
	asks := func(round string, each int, entry string) func(int) *nats.Msg {
		list := join(each, ",", func(id int) string { return fmt.Sprintf(`{"id":%s%d,%s}`, round, id, entry) })
		return func(i int) *nats.Msg {
			return tenantEvent("containers.asked", fmt.Sprint(round, "-", i), `{"app":"plain%d","asks":[%s]}`, i, list)
		}
	}
	t.publish("app.submitted", n, t.varied("plain", 100))
	t.publish("app.submitted, a repeat", n, t.varied("plain", 100))
	t.publish("app.submitted, binary mode", n, inBinaryMode(t.varied("binary", 100)))
	t.publish("app.submitted, 200 KB payload", few, t.varied("heavy", 200_000))
	t.publish("app.submitted, locality", n, t.pinned("pinned", 1, `{"memory":1024,"vcores":1}`))
	t.publish("containers.asked, 10 containers", n/10, asks("1", 1, `"count":10,"resource":{"memory":512,"vcores":1}`))
	t.publish("containers.asked, a process", n/10, asks("2", 1, `"count":10,"process":{"cpu":1,"memory":"2Gi"}`))
	t.publish("containers.asked, 1,000 asks", 5, asks("3", 1000, `"count":1,"resource":{"memory":256,"vcores":1}`))
	t.publish("containers.granted", n, t.report("containers.granted", "pinned", `,"priority":0,"containers":[{"container":"c","node":"NODE"}]`))
	t.publish("containers.ended, lost", n, t.report("containers.ended", "pinned", `,"containers":["c"],"lost":true`))
	t.publish("app.refused", t.subclusters, t.report("app.refused", "pinned", ""))
	t.publish("app.finished", n-t.subclusters, func(i int) *nats.Msg { return t.report("app.finished", "pinned", "")(t.subclusters + i) })
	t.publish("app.cancelled", n, cancellation("plain"))
	t.prepare(func() error {
		return cmp.Or(t.decide(n, cancellation("binary")), t.decide(few, cancellation("heavy")), t.decide(t.subclusters, cancellation("pinned")))
	})
}

// fill takes every node whole, and has the applications wait.
func (t *tour) fill() {
	t.publish("app.submitted, a whole subcluster", t.subclusters, t.pinned("filler", t.nodesEach, t.federation.NodeSize))
	t.publish("app.submitted, held", t.apps, t.varied("held", 1000))
	t.prepare(func() error { return t.expect(t.ctx, t.subclusters, t.apps) })
	t.idle("a second with work waiting")
}

func (t *tour) idle(name string) {
	t.time(name, 3, func() error { return sleep(t.ctx, 3*time.Second) })
}

func (t *tour) queries() {
	t.query("status", ns.QueryStatus(), "")
	t.query("config", ns.QueryConfig(), "")
	t.query("apps, a page", ns.QueryAllApps(), "")
	t.query("apps, of one queue", ns.QueryApps("ml"), `{"queue":"q3"}`)
	t.query("apps, one", ns.QueryApps("ml"), `{"app":"held7"}`)
	t.query("explain", ns.QueryExplain("ml"), `{"app":"held7"}`)
	t.query("queues", ns.QueryQueues("ml"), "")
	t.query("dryrun", ns.QueryDryRun("ml"), string(t.varied("dry", 100)(0).Data))
	t.query("outputs", ns.QueryOutputs("ml"), `{"after":1}`)
	for _, path := range []string{"/", "/readyz", "/metrics", "/api/overview", "/api/apps", "/api/explain?tenant=ml&app=held7"} {
		t.repeat("GET "+path, func() error {
			_, err := fetch(t.ctx, t.worker, path)
			return err
		})
	}
}

func (t *tour) commands() {
	// These are repeats, which leave the number that wait as it is.
	t.write("more.jsonl", "", t.apps/20, func(i int) string {
		return strings.Replace(string(t.varied("plain", 100)(i).Data), `"data":{`, `"data":{"tenant":"ml",`, 1)
	})
	for _, line := range []string{
		"version", "resource memory=4Gi,vcores=2", "status", "apps", "apps --queue q3", "submit ml/one -m 1Gi --vcores 1 --dry-run",
		"submit ml/one -m 1Gi --vcores 1 --no-wait", "cancel ml/one", "ask ml/filler0 -n 0 -m 1Gi --vcores 1 --no-wait", "publish more.jsonl --wait",
		"watch --from-start -n 100", "explain ml/held7", "config check heddle.yaml", "config show", "config history",
		"update ml/held7 --priority 3", "explain ml/held8 --json", "agent sc-00 --node sc-00-agent --label agent --once",
		"access add tenant ads --dir logins --host localhost", "access list --dir logins", "access remove tenant ads --dir logins",
	} {
		t.command(line)
	}
	t.tellAll("heddle submit --array: each member", func() error {
		return t.heddle(fmt.Sprint("submit ml/sweep -m 1Gi --vcores 1 --no-wait --array 1-", t.apps, " -- true"))
	})
	t.command("apps --tenant ml --set sweep --limit 10")
	t.command("update --tenant ml --set sweep --priority 2")
	t.tellAll("heddle cancel --set: each member", func() error { return t.heddle("cancel --tenant ml --set sweep") })
}

// upheavals are the changes that may concern all waiting work.
func (t *tour) upheavals() {
	for _, line := range []string{"drain sc-01", "blacklist sc-01", "activate sc-01"} {
		t.command(line)
	}
	t.write("overdue.yaml", t.config(", overtake_limit: 1s"), 0, nil)
	t.command("config apply overdue.yaml")
	t.idle("a second with all of it overdue")
	t.write("closed.yaml", t.config(", weights: {elsewhere: 1}"), 0, nil)
	t.tellAll("config.applied, a new reason: each waiter", func() error { return t.heddle("config apply closed.yaml") })
	t.command("config apply heddle.yaml")
}

func (t *tour) standby() {
	t.time("start of a standby", 1, func() error {
		standby, err := t.AddWorker("", t.workerArgs...)
		if err != nil {
			return err
		}
		defer standby.Kill()
		if err := standby.AwaitReady(t.ctx); err != nil {
			return err
		}
		cpu, _, err := spent(&standby.Process)
		t.commandCPU = time.Duration(cpu * float64(time.Second))
		return err
	})
}

// empty frees every node, which places all that waited, with payloads fetched from the log.
func (t *tour) empty() {
	t.tellAll("app.finished, room for all: each waiter", func() error { return t.decide(t.subclusters, t.report("app.finished", "filler", "")) })
	t.query("desired", ns.QueryDesired("sc-01"), "")
}

func (t *tour) record() {
	for _, line := range []string{"explain ml/held9", "export record.archive", "audit", "usage", "usage --archive record.archive", "whatif --config overdue.yaml"} {
		t.command(line)
	}
}

// restart comes last, as the new leader writes no profile.
func (t *tour) restart() {
	t.prepare(t.worker.Stop)
	t.time("start of a leader, to its first decision", 1, func() error {
		leader, err := t.AddWorker("", t.workerArgs...)
		if err != nil {
			return err
		}
		t.worker = leader
		return t.decide(1, t.varied("last", 100))
	})
}

func (t *tour) offline() {
	beats := t.federation.Heartbeats(500)
	t.write("events.jsonl", "", len(beats)+t.apps/5, func(i int) string {
		if i >= len(beats) {
			return string(t.varied("replayed", 100)(i).Data)
		}
		return strings.Replace(string(beats[i].Data), `"data":{`, fmt.Sprintf(`"data":{"subcluster":%q,`, strings.TrimPrefix(beats[i].Subject, ns.Heartbeat(""))), 1)
	})
	t.command("replay events.jsonl --config heddle.yaml")
	t.write("nodes.csv", "subcluster,nodes,memory,vcores\n", t.subclusters, func(i int) string { return fmt.Sprintf("%s,%d,64Gi,16", subcluster(i), t.nodesEach) })
	t.write("jobs.csv", "app,submit_s,duration_s,queue,memory,vcores\n", t.apps/5, func(i int) string {
		return fmt.Sprintf("job%d,%d,%d,q%d,%d,%d", i, i/100, 10+i%50, i%t.queues, 256*(1+i%250), 1+i%16)
	})
	t.command("simulate --jobs jobs.csv --nodes nodes.csv")
	t.write("machine-list.txt", "", t.subclusters*t.nodesEach, func(i int) string {
		home, at := subcluster(i/t.nodesEach), i%t.nodesEach
		return strings.Join([]string{workload.Node(home, at), home, workload.Rack(home, at)}, ",")
	})
	t.command("config import machine-list.txt")
}
