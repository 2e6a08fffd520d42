package audit

import (
	"flag"
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/heddle-io/heddle/internal/events"
)

var logInputs = flag.Int("inputs", 20_000, "the length of the log that the benchmarks read")

// BenchmarkRecord builds one log, in which each application is submitted and later cancelled, and reads
// it in each way:
//
//	go test ./internal/audit -run '^$' -bench Record -benchtime 3x -timeout 1h -inputs 5000000
func BenchmarkRecord(b *testing.B) {
	const wave = 500
	r := newRig(b)
	subclusters := make([]string, 16)
	for i := range subclusters {
		subclusters[i] = fmt.Sprint("sc", i)
	}
	r.join(wave, subclusters...)
	r.mark("sc0", events.SubclusterBlacklisted, "maintenance")
	waves := max(*logInputs/(2*wave), 1)
	for n := range waves {
		messages := make([]events.Message, 2*wave)
		for i := range wave {
			app := fmt.Sprintf("app-%d-%d", n, i)
			messages[i], messages[wave+i] = submission(app), message("acme", &events.AppCancelled{App: app})
		}
		r.log(messages...)
	}
	r.router = nil // so that its state does not count as the audit's memory

	rate := func(b *testing.B, read func() (inputs uint64)) {
		var inputs uint64
		for b.Loop() {
			inputs += read()
		}
		b.ReportMetric(float64(inputs)/b.Elapsed().Seconds(), "inputs/s")
	}
	passed := func(b *testing.B, report *Report) uint64 {
		if !report.OK {
			b.Fatal(report.Failure)
		}
		return report.Inputs
	}
	audit := func(b *testing.B) {
		var peak uint64
		rate(b, func() uint64 {
			h, sampled := r.history(Range{}), time.Now()
			h.Progress = func(int) {
				if time.Since(sampled) > time.Second/4 {
					var memory runtime.MemStats
					runtime.ReadMemStats(&memory)
					peak, sampled = max(peak, memory.HeapInuse), time.Now()
				}
			}
			return passed(b, must(Run(r.ctx, h, "")))
		})
		b.ReportMetric(float64(peak>>20), "peak-heap-MiB") // with the server's
	}
	b.Run("audit-by-direct-get", audit)
	r.auditor.PreferConsumers(r.ctx)
	b.Run("audit-by-consumer", audit)
	b.Run("archive", func(b *testing.B) {
		archive := r.export(Range{})
		rate(b, func() uint64 { return passed(b, must(auditArchive(archive, Range{}))) })
	})
	b.Run("whatif", func(b *testing.B) {
		rate(b, func() uint64 { return r.whatIf(Range{}, `queues: {"*": {route: pack}}`).Inputs })
	})
	b.Run("explain", func(b *testing.B) {
		for n := 0; b.Loop(); n++ {
			if story := r.explain(fmt.Sprintf("app-%d-7", n*7919%waves)); story.State != events.StateClosed {
				b.Fatalf("%+v", story)
			}
		}
	})
}
