package main

import (
	"os"
	"runtime/debug"
)

// ballast is never touched, so it takes address space but no memory.
var ballast []byte //nolint:unused // only the collector looks at it

// tuneCollector lets the heap grow by half of what is live plus 96 MiB between collections. Go's default
// doubles it, which collects a small state hundreds of times a second under a backlog and gives a large
// one twice its size. A fixed memory limit would instead thrash once the state came near it.
func tuneCollector() {
	if os.Getenv("GOGC") != "" || os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	ballast = make([]byte, 192<<20)
	debug.SetGCPercent(50)
}
