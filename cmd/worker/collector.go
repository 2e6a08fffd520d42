package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/worker"
)

const (
	// leastGrowth keeps a small state from being collected hundreds of times a second under a backlog.
	leastGrowth = 112 << 20
	// comfortableHeap is the size up to which the heap may double between collections, as Go's default has it.
	comfortableHeap = 832 << 20
)

// heapGrowth returns how much the heap may grow before the next collection. Doubling would give a large
// state twice its size, and a fixed memory limit would thrash once the state came near it.
// A recovery mostly builds state that stays, and nothing is decided until it ends, so it gets more.
func heapGrowth(live int64, recovering bool) int64 {
	growth := max(leastGrowth, live/8, min(live, comfortableHeap-live))
	if recovering {
		return max(growth, live/2)
	}
	return growth
}

// tuneCollector applies heapGrowth after each collection, unless the environment tunes the collector.
func tuneCollector(w *worker.Worker) {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	const smallestHeap = 4 << 20 // Go takes any live heap to be at least this
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	live := max(int64(sample[0].Value.Uint64()), smallestHeap)
	debug.SetGCPercent(int(100 * heapGrowth(live, w.Status().Role == events.RoleRecovering) / live))
	runtime.AddCleanup(new(*byte), tuneCollector, w)
}
