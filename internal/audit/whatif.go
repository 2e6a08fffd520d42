package audit

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"github.com/heddle-io/heddle/internal/config"
	"github.com/heddle-io/heddle/internal/engine"
	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/replay"
	"github.com/heddle-io/heddle/internal/router"
)

// WhatIf runs the history's inputs under another config, in force from the start of the range and in
// place of any applied during it, and sets the outcome beside what happened. It lists at most
// maxChanges applications.
func WhatIf(ctx context.Context, h *History, proposed *config.Config, maxChanges int) (*Comparison, error) {
	w := &whatIf{ns: h.ns, proposed: proposed, tally: newTally(maxChanges)}
	var extent Extent
	otherRules := false
	err := h.replay(ctx, false, func(state *router.Router, c *replay.Commit) error {
		for i := c.From; i < c.To && c.Err == nil; i++ {
			if err := w.step(state, c.Inputs[i], &c.Decisions[i]); err != nil {
				return err
			}
		}
		extent.add(c)
		otherRules = otherRules || c.From < c.To && c.Rules != router.RulesVersion
		return nil
	})
	if err != nil {
		return nil, err
	}
	comparison := w.tally.finish()
	comparison.Extent, comparison.Caveats = extent, slices.Clone(caveats)
	if otherRules {
		comparison.Caveats = append(comparison.Caveats, otherRulesCaveat)
	}
	return comparison, nil
}

var caveats = []string{
	"Heartbeats are the recorded ones: the free room that nodes reported reflects where work really ran, not where it would have.",
	"It cannot know whether a subcluster would have granted, refused or lost work that it never got. Such reports about an application that moved are left out.",
	"An application that moved or waits is taken to end when it really ended. One that never really ran is taken never to end.",
	"Work that would have been preempted is taken to need all of stop_grace to stop.",
	"Tenants and operators are taken to send what they sent, whatever they would have been told. For a closed loop, use heddle simulate.",
}

const otherRulesCaveat = "Part of this range was decided under an earlier rules version, so some differences may come from the rules and not from the config."

// whatIf feeds the recorded inputs to a router that has the proposed config.
type whatIf struct {
	ns       events.Namespace
	proposed *config.Config
	tally    *tally

	// The proposed config takes the place of input shiftedFrom, which with all later ones moves up by one.
	shiftedFrom uint64
	real, other []byte
}

func (w *whatIf) step(state *router.Router, in *events.Input, recorded *events.Decision) error {
	if w.shiftedFrom == 0 {
		if err := w.configure(state, in); err != nil {
			return err
		}
	}
	fed := *in
	fed.Seq++
	w.translate(&fed, recorded)
	decision := state.Redo(&fed, *recorded)
	w.tally.add(in, recorded, &decision)

	w.real, w.other = w.appendGist(w.real[:0], in, recorded), w.appendGist(w.other[:0], in, &decision)
	if !bytes.Equal(w.real, w.other) && !isConfig(in) {
		w.tally.comparison.DifferingInputs++
	}
	return nil
}

func (w *whatIf) configure(state *router.Router, first *events.Input) error {
	const operator = "whatif"
	w.shiftedFrom = first.Seq
	in := &events.Input{Seq: first.Seq, Time: first.Time, Subject: w.ns.InAdmin(operator), Sender: operator,
		Data: &events.ConfigApplied{Config: w.proposed.Document()}}
	decision := state.Step(in)
	if refusal := engine.Refusal(&decision); refusal != nil {
		return fmt.Errorf("the router would refuse that config: %s", refusal.Message)
	}
	w.tally.add(in, &events.Decision{}, &decision)
	return nil
}

func isConfig(in *events.Input) bool {
	switch in.Data.(type) {
	case *events.ConfigApplied, *events.ConfigPart:
		return true
	}
	return false
}

// translate makes a recorded input true of the other world. One that would not have been sent becomes
// a Continue, so that the router gets as many steps as it really had.
func (w *whatIf) translate(in *events.Input, recorded *events.Decision) {
	drop := func() {
		*in = events.Input{Seq: in.Seq, Time: in.Time, Subject: w.ns.SysContinue(), Data: &events.Continue{}}
	}
	switch data := in.Data.(type) {
	case *events.ConfigApplied, *events.ConfigPart:
		drop()
	case *events.ViewChanged:
		view := *data
		view.Settled = slices.Clone(view.Settled)
		for i := range view.Settled {
			if view.Settled[i].Seq >= w.shiftedFrom {
				view.Settled[i].Seq++
			}
		}
		in.Data = &view
	case *events.ContainersGranted, *events.ContainersEnded, *events.AppRefused, *events.AppFinished:
		other, diverged := w.tally.diverged(data)
		name := nameOf(data)
		closed := slices.ContainsFunc(recorded.Outputs, func(o events.Output) bool {
			_, closed := o.Data.(*events.AppClosed)
			return closed && nameOf(o.Data) == name
		})
		switch {
		case !diverged:
		case closed && other.subcluster != "": // with no outcome, so that it is not tried again
			report := events.Report{Subcluster: other.subcluster, Tenant: name.tenant, App: name.app, Attempt: other.attempt}
			in.Subject, in.Sender, in.Data = w.ns.InSubcluster(other.subcluster), other.subcluster, &events.AppFinished{Report: report}
		case closed:
			in.Subject, in.Sender, in.Data = w.ns.InApp(name.tenant), name.tenant, &events.AppCancelled{Tenant: name.tenant, App: name.app}
		default:
			drop()
		}
	}
}

// appendGist encodes what a decision does, without what must differ between two configs or two logs:
// the config's version, sequences, and the payloads that only the recorded side has.
func (w *whatIf) appendGist(dst []byte, in *events.Input, d *events.Decision) []byte {
	for _, output := range d.Outputs {
		if refused, ok := output.Data.(*events.InputRefused); ok {
			dst = append(dst, refused.Reason...)
			continue
		}
		withoutPayloads(output.Data)
		_, dst = w.ns.AppendOutput(dst, in, &events.Decision{Outputs: []events.Output{output}}, 0)
	}
	return dst
}
