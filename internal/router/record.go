package router

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/resources"
	"github.com/heddle-io/heddle/internal/router/facts"
	"github.com/heddle-io/heddle/internal/router/room"
	"github.com/heddle-io/heddle/internal/router/shares"
	"github.com/heddle-io/heddle/internal/router/state"
)

// Record takes in an input with the decision that was published for it, without deciding anything. After
// an error the router must not be used.
func (r *Router) Record(in *events.Input, d events.Decision) error {
	if err := r.record(in, d, nil); err != nil {
		return fmt.Errorf("record the decision on input %d: %w", in.Seq, err)
	}
	return nil
}

// record applies a decision, and shows each output to check, if that is given, before it applies it.
func (r *Router) record(in *events.Input, d events.Decision, check func(events.OutputData) error) error {
	s := r.state
	r.idle.calm, r.resumed, r.restored = false, false, nil
	s.BeginStep(in)
	var unfinished *facts.Unfinished
	var last facts.Fact // if it came directly before
	inputDue := !refuses(d)
	applyInput := func() error {
		if !inputDue {
			return nil
		}
		inputDue = false
		return r.applied(s.ApplyInput(in, state.Prepared{}))
	}
	notes := d.Notes
	for i := 0; i <= len(d.Outputs); i++ {
		for ; len(notes) > 0 && notes[0].Before <= i; notes = notes[1:] {
			fact, err := facts.Decode(&notes[0])
			switch f := fact.(type) {
			case *facts.RulesRaised: // it comes before the input, as the next does
				r.agenda.KeepFrom(nil)
			case *facts.Resumed, *facts.Restored:
			case *facts.PassedOver:
				inputDue = false
			case *facts.Unfinished:
				unfinished, err = f, applyInput()
			default:
				err = cmp.Or(err, applyInput())
			}
			if err == nil {
				err = r.applied(s.ApplyFact(fact, in))
			}
			if err != nil {
				return err
			}
			last = fact
		}
		if err := applyInput(); err != nil {
			return err
		}
		if i < len(d.Outputs) {
			if err := r.recordOutput(in, d.Outputs[i].Data, last, check); err != nil {
				return err
			}
			last = nil
		}
	}
	if check != nil && unfinished == nil && !s.Gathering {
		if err := r.checkAnswered(); err != nil {
			return err
		}
	}
	r.endStep(in, unfinished)
	return nil
}

func (r *Router) recordOutput(in *events.Input, output events.OutputData, before facts.Fact, check func(events.OutputData) error) error {
	s := r.state
	if check != nil {
		if err := check(output); err != nil {
			return err
		}
	}
	// Format 1 had no fact for an ask that was rejected outright.
	rejected, isRejection := output.(*events.ContainersRejected)
	if _, givenUp := before.(*facts.GivenUp); s.Rules == 1 && isRejection && !givenUp && s.NextAsk() != nil {
		return r.applied(s.ApplyFact(&facts.AskSettled{Seq: s.NextAsk().Seq, ID: rejected.ID}, in))
	}
	return r.applied(s.ApplyOutput(output))
}

func (r *Router) applied(err error) error {
	r.follow()
	return err
}

// refuses reports whether a decision turned its own input down.
func refuses(d events.Decision) bool {
	if len(d.Outputs) == 0 {
		return false
	}
	_, refused := d.Outputs[0].Data.(*events.InputRefused)
	return refused
}

// Check is Record for a decision that today's rules cannot recompute. It fails if that broke a promise which all
// rules keep: each input is answered once, and nothing is placed on a barred subcluster, or beyond room or quota.
func (r *Router) Check(in *events.Input, d events.Decision) error {
	if err := r.record(in, d, r.checkOutput); err != nil {
		return fmt.Errorf("the decision on input %d: %w", in.Seq, err)
	}
	return nil
}

func (r *Router) checkAnswered() error {
	if ask := r.state.NextAsk(); ask != nil {
		return fmt.Errorf("id %d of application %s/%s got no answer", ask.ID, ask.App.Tenant(), ask.App.Name)
	}
	for _, d := range r.agenda.Demands() {
		if d.App.Phase == state.Held && d.App.First.Waiter == nil {
			return fmt.Errorf("application %s/%s got no answer", d.App.Tenant(), d.App.Name)
		}
	}
	return nil
}

func (r *Router) checkOutput(output events.OutputData) error {
	s := r.state
	switch data := output.(type) {
	case *events.AppPlaced:
		app, sub := s.App(data.Tenant, data.App), s.Subcluster(data.Subcluster)
		if app == nil || sub == nil {
			return nil // applying it fails
		}
		refused := slices.ContainsFunc(app.Past().Refused, func(r state.Refusal) bool { return r.Subcluster == sub.Name })
		if sub.State != events.SubclusterActive || refused || slices.Contains(app.Wishes.Blacklist, sub.Name) || !app.Account.Boundary.Has(sub.Index) {
			return fmt.Errorf("application %s/%s was placed on %s, which was barred to it (%s)", data.Tenant, data.App, sub.Name, sub.State)
		}
	case *events.ContainersRequested:
		if app, sub := s.App(data.Tenant, data.App), s.Subcluster(data.Subcluster); app != nil && sub != nil {
			return r.checkRequest(app, sub, data)
		}
	}
	return nil
}

// checkRequest goes by totals, which do not depend on how containers are packed.
func (r *Router) checkRequest(app *state.App, sub *state.Subcluster, request *events.ContainersRequested) error {
	s := r.state
	var more, charged resources.Vector
	for _, ask := range request.Asks {
		d := app.Demand(ask.ID)
		size, err := s.Catalog.Vector(nil, ask.Resource, resources.RoundUp)
		if ask.Name != events.Any || d == nil || err != nil {
			continue
		}
		var owed int64
		n := int64(ask.Count)
		if part := d.Part(sub); part != nil {
			owed, n = int64(part.Outstanding()), max(n-int64(part.Granted), 0)
		}
		more = room.Add(more, size, n-owed)
		if !d.Details().Broadcast {
			charged = room.Add(charged, size, n-owed)
		}
	}
	// Where reservations lapse by time, which of them still count depends on the packing.
	pool := sub.Pool(request.Label)
	if app.Policy().Fit && !more.Fits(nil) && (pool == nil || !pool.Lapses() && !pool.Room.HasTotal(more, 1, room.Reach{Standby: true})) {
		return fmt.Errorf("application %s/%s was sent to %s, which had too little free", request.Tenant, request.App, sub.Name)
	}
	// Under rules 1 a quota bound only its entry's own queues.
	entry := app.Account.Entry
	if entry.Quota == nil || entry.Allows(charged) > 0 {
		return nil
	}
	var used resources.Vector
	for _, account := range s.Accounts {
		if account.Entry == entry {
			used = room.Add(used, account.Used(), 1)
		}
	}
	if shares.Within(entry.Quota, used, charged) == 0 {
		return fmt.Errorf("application %s/%s was given more than the quota of %s", request.Tenant, request.App, entry.Policy.Entry)
	}
	return nil
}
