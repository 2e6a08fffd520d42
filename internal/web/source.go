package web

import (
	"context"
	"time"

	"github.com/heddle-io/heddle/internal/events"
)

// Source is where the page gets what it shows. Its functions are called from many goroutines, and only
// while a page is open. The handler shares one answer among all viewers, so Status, Activity and Recent are
// each called at most once a second.
type Source struct {
	// Namespace names the federation in the page's title.
	Namespace string
	// Status returns the federation as this worker sees it. The first of its Workers is this one.
	Status func(ctx context.Context) (events.StatusReply, error)
	// Activity returns the worker's running totals, from which the page works out rates.
	Activity func() Activity
	// Recent returns the last hundred or so committed outputs, oldest first. The page passes over the kinds
	// that it does not list, so containers.requested and containers.matched are best left out.
	Recent func() []Decision
	// Apps finds applications.
	Apps func(ctx context.Context, q events.AppsQuery) (events.AppsPage, error)
	// Explain returns an application's history, as the value that `heddle explain --json` prints.
	Explain func(ctx context.Context, tenant, app string) (any, error)
}

// Activity counts what a worker has committed since it started.
type Activity struct {
	Inputs      uint64  `json:"inputs"`
	Placed      uint64  `json:"placed"`
	Held        uint64  `json:"held"`
	Rejected    uint64  `json:"rejected"`
	Refused     uint64  `json:"refused"`
	Waits       uint64  `json:"waits"`  // placements whose wait is known
	WaitSeconds float64 `json:"wait_s"` // their sum, from submission to placement
}

// Decision is one committed output.
type Decision struct {
	Seq  uint64    // of its input
	Time time.Time // of its input
	Data events.OutputData
}
