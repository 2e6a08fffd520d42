package usage_test

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/heddle-io/heddle/client"
	"github.com/heddle-io/heddle/internal/audit"
	"github.com/heddle-io/heddle/internal/config"
	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/journal"
	"github.com/heddle-io/heddle/internal/natsd/natstest"
	"github.com/heddle-io/heddle/internal/resources"
	"github.com/heddle-io/heddle/internal/usage"
	"github.com/heddle-io/heddle/internal/worker"
	"github.com/heddle-io/heddle/internal/worker/workertest"
)

var (
	apps = flag.Int("apps", 10_000, "how many closed applications the benchmark's record has")
	keep = flag.String("keep", "", "where to leave the benchmark's archive")
)

// BenchmarkUsage has a worker decide applications that are submitted, granted, ended and finished, and adds them up:
//
//	go test ./internal/usage -run '^$' -bench Usage -benchtime 1x -timeout 1h -apps 1000000
func BenchmarkUsage(b *testing.B) {
	const ns, wave = events.DefaultNamespace, 250
	check := func(_ any, err error) {
		b.Helper()
		if err != nil {
			b.Fatal(err)
		}
	}
	url := natstest.Start(b).URL()
	settings, err := config.Parse("bench.yaml", []byte("{subcluster_timeout: 1h, node_timeout: 1h}"))
	check(settings, err)
	w := workertest.Start(b, url, worker.Options{Config: settings})
	c, err := client.Connect(client.Options{URL: url}, "bench")
	check(c, err)
	defer c.Close()
	encode := func(data events.InputData) events.Message {
		m, err := ns.EncodeInput(events.Envelope{}, data)
		check(m, err)
		return m
	}
	capacity, _ := resources.Parse("memory=1Ti,vcores=1000")
	size, _ := resources.Parse("memory=1Gi,vcores=1")
	check(nil, c.Beat(encode(&events.Heartbeat{Subcluster: "east", Feedback: true, Nodes: []events.NodeBeat{{Node: "n", Capacity: capacity}}})))
	natstest.Eventually(b, "east is known", func() bool {
		status, err := c.Status(b.Context())
		return err == nil && len(status.Subclusters) > 0 && !status.StaleView
	})
	for first := 0; first < *apps; first += wave {
		messages := make([]events.Message, 4*wave)
		for i := range wave {
			r := events.Report{Subcluster: "east", Tenant: fmt.Sprint("tenant-", i%20), App: fmt.Sprint("job-", first+i), Attempt: 1}
			messages[i] = encode(&events.AppSubmitted{Tenant: r.Tenant, App: r.App, Resource: size, Payload: []byte(`{"command":["./train.sh"]}`)})
			messages[wave+i] = encode(&events.ContainersGranted{Report: r, Containers: []events.Container{{Container: r.App, Node: "n"}}})
			messages[2*wave+i] = encode(&events.ContainersEnded{Report: r, Containers: []string{r.App}})
			messages[3*wave+i] = encode(&events.AppFinished{Report: r, Outcome: events.OutcomeSucceeded})
		}
		seq, err := c.Publish(b.Context(), messages...)
		check(seq, err)
		check(nil, w.WaitDecided(b.Context(), seq))
	}
	check(nil, w.Close())

	j := journal.New(c.JetStream, ns)
	j.PreferConsumers(b.Context())
	live := func() (*audit.History, error) { return audit.FromJournal(b.Context(), j, audit.Range{}) }
	file, err := os.Create(cmp.Or(*keep, filepath.Join(b.TempDir(), "all.heddle")))
	check(file, err)
	defer file.Close()
	h, err := live()
	check(h, err)
	check(audit.Export(b.Context(), h, file))
	h.Close()

	measure := func(b *testing.B, open func() (*audit.History, error)) {
		began := cpuSeconds()
		for b.Loop() {
			h, err := open()
			check(h, err)
			report, err := usage.Read(b.Context(), h, usage.By{Tenant: true})
			check(report, err)
			h.Close()
			if report.Total.Succeeded < *apps {
				b.Fatalf("got %+v", report.Total)
			}
		}
		b.ReportMetric((cpuSeconds()-began)/float64(b.N), "cpu-s/op")
	}
	b.Run("archive", func(b *testing.B) {
		measure(b, func() (*audit.History, error) {
			check(file.Seek(0, 0))
			return audit.FromArchive(file, audit.Range{})
		})
	})
	b.Run("live", func(b *testing.B) { measure(b, live) }) // The server's work counts too.
}

func cpuSeconds() float64 {
	var used syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &used) // cannot fail for this process
	return time.Duration(used.Utime.Nano() + used.Stime.Nano()).Seconds()
}
