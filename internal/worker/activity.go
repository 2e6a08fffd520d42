package worker

import (
	"slices"
	"sync"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/web"
)

const recentDecisions = 100

// activity is what the status page shows of the commits since the worker started, whoever made them.
type activity struct {
	mu     sync.Mutex
	commit uint64 // the last one added: a rebuild records some a second time
	totals web.Activity
	recent []web.Decision
}

func (a *activity) add(commit uint64, inputs []*events.Input, decisions []events.Decision, own bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if commit <= a.commit {
		return
	}
	a.commit = commit
	a.totals.Inputs += uint64(len(inputs))
	for i, in := range inputs {
		for _, out := range decisions[i].Outputs {
			switch out.Data.(type) {
			case *events.ContainersRequested, *events.ContainersMatched:
				continue
			case *events.AppPlaced:
				a.totals.Placed++
				if own { // the wait is not in the record
					a.totals.Waits++
					a.totals.WaitSeconds += out.Waited.Seconds()
				}
			case *events.AppHeld:
				a.totals.Held++
			case *events.AppRejected:
				a.totals.Rejected++
			case *events.InputRefused:
				a.totals.Refused++
			}
			if len(a.recent) == 2*recentDecisions {
				a.recent = slices.Delete(a.recent, 0, recentDecisions)
			}
			a.recent = append(a.recent, web.Decision{Seq: in.Seq, Time: in.Time, Data: out.Data})
		}
	}
}

func (a *activity) sums() web.Activity {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.totals
}

func (a *activity) latest() []web.Decision {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.recent[max(0, len(a.recent)-recentDecisions):])
}
