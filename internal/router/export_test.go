package router

import (
	"fmt"

	"github.com/heddle-io/heddle/internal/router/state"
)

// State lets tests look inside, and lower the limits.
func (r *Router) State() *state.State { return r.state }

// Overlooked judges every waiter on its own, without the indexes, and names one that could be placed.
func (r *Router) Overlooked() error {
	if r.state.Unfinished || r.state.Gathering {
		return nil
	}
	for q := range r.state.Waiting.Queues() {
		for w := q.Oldest; w != nil; w = w.Newer {
			if r.survey.Judge(w.Demand); r.survey.Placeable() {
				return fmt.Errorf("id %d of %s waits (%s), though it could be placed", w.Demand.ID, w.Demand.App.Name, w.Reason())
			}
		}
	}
	return nil
}
