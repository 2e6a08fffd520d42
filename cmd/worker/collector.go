package main

import (
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/worker"
)

const (
	// leastGrowth keeps a small state from being collected hundreds of times a second.
	leastGrowth = 112 << 20
	// busyGrowth holds for busyPeriod after a collection, so only a busy worker uses it. More than this
	// costs as much in fresh pages as it saves in marking.
	busyGrowth = 256 << 20
	busyPeriod = 5 * time.Second
	// comfortableHeap is the size up to which the heap may double between collections, as Go's default has it.
	comfortableHeap = 832 << 20

	pollPeriod = 100 * time.Millisecond
)

// heapGrowth returns how much the heap may grow before the next collection. Doubling would give a large
// state twice its size, and a fixed memory limit would thrash once the state came near it.
// A recovery mostly builds state that stays, and nothing is decided until it ends, so it gets more.
func heapGrowth(live int64, busy, recovering bool) int64 {
	wanted := live
	if busy {
		wanted = max(live, busyGrowth)
	}
	growth := max(leastGrowth, live/8, min(wanted, comfortableHeap-live))
	if recovering {
		return max(growth, live/2)
	}
	return growth
}

// tuneCollector applies heapGrowth for as long as the worker runs, unless the environment tunes the collector.
// It polls, because a cleanup that is set during one collection runs only after the next.
func tuneCollector(w *worker.Worker) {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	const smallestHeap = 4 << 20 // Go takes any live heap to be at least this
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	var live, percent int64
	var collected time.Time
	for poll := time.Tick(pollPeriod); ; {
		metrics.Read(sample)
		if now := max(int64(sample[0].Value.Uint64()), smallestHeap); now != live {
			live, collected = now, time.Now()
		}
		growth := heapGrowth(live, time.Since(collected) < busyPeriod, w.Status().Role == events.RoleRecovering)
		if wanted := 100 * growth / live; wanted != percent {
			percent = wanted
			debug.SetGCPercent(int(percent))
		}
		select {
		case <-w.Done():
			return
		case <-poll:
		}
	}
}
