package worker

import (
	"slices"
	"sync"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/journal"
	"github.com/heddle-io/heddle/internal/web"
)

const recentDecisions = 100

// activity is what the status page shows of the commits that the worker has made or recorded.
type activity struct {
	mu      sync.Mutex
	commit  uint64 // the last one added: a rebuild records some a second time
	history web.History
	recent  []web.Decision
}

func (a *activity) add(commit *journal.Commit, inputs []*events.Input, decisions []events.Decision, own bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if commit.Seq <= a.commit {
		return
	}
	a.commit = commit.Seq
	sums := web.Activity{Inputs: uint64(len(inputs))}
	for i, in := range inputs {
		for _, out := range decisions[i].Outputs {
			switch out.Data.(type) {
			case *events.ContainersRequested, *events.ContainersMatched:
				continue
			case *events.AppPlaced:
				sums.Placed++
				if own { // the wait is not in the record
					sums.Waits++
					sums.WaitSeconds += out.Waited.Seconds()
				}
			case *events.AppHeld:
				sums.Held++
			case *events.AppRejected:
				sums.Rejected++
			case *events.InputRefused:
				sums.Refused++
			}
			if len(a.recent) == 2*recentDecisions {
				a.recent = slices.Delete(a.recent, 0, recentDecisions)
			}
			a.recent = append(a.recent, web.Decision{Seq: in.Seq, Time: in.Time, Data: out.Data})
		}
	}
	a.history.Add(commit.Time, sums)
}

func (a *activity) latest() []web.Decision {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Clone(a.recent[max(0, len(a.recent)-recentDecisions):])
}
