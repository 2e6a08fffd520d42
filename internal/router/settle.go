package router

import (
	"time"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/router/state"
)

// maxStepBytes is where a step stops taking on work, so that large payloads make more batches, not larger ones.
const maxStepBytes = 4 << 20

// full reports whether the step might have no room for one more piece of work. The largest piece writes
// to every subcluster twice.
func (r *Router) full() bool {
	used := len(r.decision.Outputs) + len(r.decision.Notes)
	return used+2*len(r.state.Subclusters)+8 > events.MaxStepOutputs || r.bytes > maxStepBytes
}

// settle does all that the state now calls for, until the step is full. Waiting work is served before
// anything else whenever room may have come free, so new work never takes what older work could use.
func (r *Router) settle(ticked, resuming bool) (nextTask uint64, finished bool) {
	s := r.state
	nextTask = s.FirstTask
	reviewed, expired := !s.Reviewing || s.Stale, !ticked && !resuming || s.Stale
	failedOver, kept := !ticked || s.Stale, !ticked || s.Stale
	for !r.full() {
		if s.Unannounced && !r.announce() {
			break
		}
		if r.full() {
			break
		}
		if class := s.NextPlaceable(r.judge); class != nil {
			r.serve(class.First().Demand)
		} else if task, ok := s.Task(nextTask); ok {
			r.do(task, nextTask)
			nextTask++
		} else if !reviewed {
			reviewed = r.review()
		} else if !expired {
			expired = r.expire()
		} else if !failedOver {
			r.failOver()
			failedOver = true
		} else if !kept {
			r.keepRoom()
			kept = true
		} else {
			return nextTask, true
		}
	}
	return nextTask, false
}

func (r *Router) do(task state.Task, number uint64) {
	switch app := task.App; {
	case app == nil || app.Closed:
	case task.Ask != nil:
		r.vetAsk(app, task.Ask, number)
	case task.Demand.Homeless():
		r.route(app)
	case app.Home == nil: // its asks wait for the next attempt
	case task.Demand.ID != 0 || !r.leaveRemoved(app):
		r.reconcile(task.Demand)
	}
}

// serve places waiting work. Its requests merge with no others, since the same demand may be served again.
func (r *Router) serve(d *state.Demand) {
	r.merging.stop()
	r.act(d)
	r.merging.stop()
}

// act carries out the survey's verdict on a demand.
func (r *Router) act(d *state.Demand) {
	switch v := r.survey; {
	case v.Home != nil:
		r.place(d.App)
	case v.Placeable():
		r.deal(d)
	default:
		r.hold(d)
	}
}

// awaitsRoom reports whether work held for a reason only needs other work to end. Such reasons take turns
// with every placement, so a change between them is not announced.
func awaitsRoom(reason events.Reason) bool {
	return reason == events.ReasonNoCapacity || reason == events.ReasonQuota
}

// rejects reports whether the survey's verdict ends the wait of work that cannot be placed.
func (r *Router) rejects(d *state.Demand) bool {
	v := r.survey
	return v.Final || d.App.Policy().Hold == 0 && v.Reason != events.ReasonStaleView && v.Reason != events.ReasonLocalityWait
}

// news reports whether the survey's reason differs from what a demand's tenant was last told.
func (r *Router) news(d *state.Demand) bool {
	if d.Waiter == nil {
		return true
	}
	told, now := d.Waiter.Reason(), r.survey.Reason
	same := told == now || awaitsRoom(told) && awaitsRoom(now)
	return !same && now != events.ReasonStaleView
}

// judgeClass judges a class's first waiter, and reports whether it is to be rejected or told of a new reason.
func (r *Router) judgeClass(class *state.Class) (due bool) {
	d := class.First().Demand
	r.survey.Judge(d)
	if due = !r.survey.Placeable() && (r.rejects(d) || r.news(d)); !due {
		class.Quiet = r.state.Waiting.Era()
	}
	return due
}

// review tells waiting work of a new reason, or rejects it. It reports whether it got through all.
func (r *Router) review() bool {
	waiting := &r.state.Waiting
	r.queues = r.queues[:0]
	for q := range waiting.Queues() {
		r.queues = append(r.queues, q)
	}
	for _, q := range r.queues {
		era := waiting.Era()
		if q.Quiet == era {
			continue
		}
		r.classes = q.Classes(r.classes[:0])
		for _, class := range r.classes {
			for class.Quiet != waiting.Era() && class.First() != nil && r.judgeClass(class) {
				if r.full() {
					return false
				}
				r.hold(class.First().Demand)
			}
		}
		q.Quiet = era
	}
	return true
}

// expiry returns the service time at which the oldest waiter of a queue has waited for all of `hold`.
func expiry(q *state.Queue) (at time.Duration, ok bool) {
	if hold := q.Account.Policy.Hold; q.Oldest != nil && hold > 0 {
		return state.Later(q.Oldest.Since, hold), true
	}
	return 0, false
}

// expire rejects the work that has waited too long. It reports whether it got through all.
func (r *Router) expire() bool {
	due := func(q *state.Queue) bool {
		at, ok := expiry(q)
		return ok && at <= r.state.Now
	}
	r.queues = r.queues[:0]
	for q := range r.state.Waiting.Queues() {
		if due(q) {
			r.queues = append(r.queues, q)
		}
	}
	for _, q := range r.queues {
		for due(q) {
			d := q.Oldest.Demand
			if r.full() {
				return false
			}
			// Rejecting work for which room was kept can make room for the next.
			if r.survey.Judge(d); r.survey.Placeable() {
				r.serve(d)
				continue
			}
			r.reject(d, events.ReasonHoldExpired, "not placed within "+q.Account.Policy.Hold.String()+"; "+r.survey.Message())
		}
	}
	return true
}
