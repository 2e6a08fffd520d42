package router

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/heddle-io/heddle/internal/config"
	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/resources"
	"github.com/heddle-io/heddle/internal/router/policy"
	"github.com/heddle-io/heddle/internal/router/state"
)

// objection is why an ask is rejected. The zero value is none.
type objection struct {
	reason  events.Reason
	message string
}

func objectf(reason events.Reason, format string, args ...any) objection {
	return objection{reason, fmt.Sprintf(format, args...)}
}

// vetAsk accepts or rejects an ask. One that is rejected leaves its id as it was, and uses no priority.
func (r *Router) vetAsk(app *state.App, ask *state.PendingAsk, task uint64) {
	priority, objection := r.checkAsk(app, ask)
	if objection.reason != "" {
		r.emit(app, (*events.ContainersRejected)(unmet(app, ask.ID, objection.reason, objection.message, nil)))
		return
	}
	known := app.Demand(ask.ID) != nil
	r.note(events.Note{Kind: state.NoteAskAccepted, ID: int64(priority), Value: int64(task)})
	if app.Home == nil && !known {
		r.emit(app, (*events.ContainersHeld)(unmet(app, ask.ID, events.ReasonAppHeld, "the application has no home yet", nil)))
	}
}

func (r *Router) checkAsk(app *state.App, ask *state.PendingAsk) (priority int32, _ objection) {
	s, d := r.state, app.Demand(ask.ID)
	places, count, _ := ask.Apply(d)
	defines := d == nil || d.Blank() && ask.Sized
	raises := d == nil || count > d.Count
	switch {
	case ask.Conflict != "":
		return 0, objectf(events.ReasonConflict, "the entries of id %d disagree on their %s; give each demand its own id", ask.ID, ask.Conflict)
	case d == nil && !ask.Sized:
		return 0, objectf(events.ReasonInvalidField, "id %d is new, so it needs a resource or a process", ask.ID)
	case d == nil && app.Asks().Len() >= s.Limits.AppAsks:
		return 0, objectf(events.ReasonLimit, "the application has the limit of %d ids; raise the count of one instead", s.Limits.AppAsks)
	case raises && app.Policy().Split == config.SplitReject:
		return 0, objection{events.ReasonPolicyRejects, policy.RejectsAsks(app)}
	}
	size, process, objection := r.checkSize(app, d, ask, count, defines)
	if objection.reason != "" {
		return 0, objection
	}
	if limit, _ := placesThatFit(places, size, process); len(places) > limit {
		return 0, objectf(events.ReasonLimit, "id %d names more nodes and racks than the %d that a request has room for", ask.ID, limit)
	}
	if raises && size != nil {
		if objection := r.checkMaximum(app, size); objection.reason != "" {
			return 0, objection
		}
	}
	if defines {
		return r.choosePriority(app, ask)
	}
	if ask.Priority != 0 && process == nil && ask.Priority != d.Detail.Priority {
		return 0, objectf(events.ReasonConflict, "id %d has priority %d; use a new id for another", ask.ID, d.Detail.Priority)
	}
	return d.Detail.Priority, objection
}

// checkSize returns the size that a demand has after an ask, which is nil while it names an unknown type.
func (r *Router) checkSize(app *state.App, d *state.Demand, ask *state.PendingAsk, count int32, defines bool) (*state.Size, *resources.Process, objection) {
	s := r.state
	if !defines {
		if ask.Sized && !r.sameSize(d, ask) {
			return nil, nil, objectf(events.ReasonConflict, "id %d was asked with another resource or process; use a new id for this one", ask.ID)
		}
		if d.Size != nil {
			if _, err := d.Size.Vector.Times(int64(count)); err != nil {
				return nil, nil, objectf(events.ReasonTooLarge, "%d containers of %s come to more than 64 bits can count", count, d.Size.Resource)
			}
		}
		return d.Size, d.Detail.Process, objection{}
	}
	var size *state.Size
	request, err := s.ContainerResource(ask)
	if err == nil {
		size, err = s.RequestSize(request, count)
	}
	name, unknown := state.UnknownType(err)
	_, unmapped := errors.AsType[*resources.UnmappedError](err)
	switch {
	case unknown && (s.Discovered || s.Heard && app.Policy().Hold == 0) && !s.Stale:
		return nil, nil, objection{events.ReasonUnknownResource, policy.UnknownResource(request, name)}
	case unmapped:
		return nil, nil, objection{events.ReasonUnknownResource, err.Error()}
	case err != nil && !unknown:
		return nil, nil, objection{events.ReasonTooLarge, err.Error()}
	}
	return size, ask.Process, objection{}
}

// sameSize reports whether an ask repeats the size of a demand. The demand keeps the size to which it
// was rounded when it was first asked, whatever min_container has become since.
func (r *Router) sameSize(d *state.Demand, ask *state.PendingAsk) bool {
	if process := d.Detail.Process; process != nil || ask.Process != nil {
		return process != nil && ask.Process != nil && process.Key() == ask.Process.Key()
	}
	if state.SameRequest(d.Detail.Written, ask.Resource) {
		return true
	}
	size, err := r.state.RequestSize(ask.Resource, 1)
	return err == nil && size == d.Size
}

// checkMaximum objects to a container above max_container or, once the nodes are known, the largest of them.
func (r *Router) checkMaximum(app *state.App, size *state.Size) objection {
	s := r.state
	if message := policy.AboveMaximum(s, size); message != "" {
		return objection{events.ReasonTooLarge, message}
	}
	if (s.Discovered || app.Policy().Hold == 0) && !s.Stale && app.Policy().Fit && policy.Impossible(s, size, 1, app.Label()) {
		return objection{events.ReasonTooLarge, policy.TooLarge(s, size, 1, app.Label())}
	}
	return objection{}
}

// choosePriority gives a process the priority of its spec, whatever the ask says, and any other ask its own
// or a free one. A spec's priority is never shared, since a grant must lead back to the spec.
func (r *Router) choosePriority(app *state.App, ask *state.PendingAsk) (int32, objection) {
	if ask.Process == nil {
		if app.Spec(ask.Priority) != nil {
			return 0, objectf(events.ReasonConflict, "priority %d stands for a process spec of this application; use another, or none", ask.Priority)
		}
		return cmp.Or(ask.Priority, app.FreePriority(nil)), objection{}
	}
	priority := app.FreePriority(ask.Process)
	if limit := r.state.Limits.AppSpecs; app.Spec(priority) == nil && app.Asks().Specs() >= limit {
		return 0, objectf(events.ReasonLimit, "the application has the limit of %d distinct process specs", limit)
	}
	return priority, objection{}
}
