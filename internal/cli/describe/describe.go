// Package describe puts events and resources into words for people. The words hold users' text as it
// is, so they are printed through a session.
package describe

import (
	"fmt"
	"strings"

	"github.com/heddle-io/heddle/internal/cli/session"
	"github.com/heddle-io/heddle/internal/events"
)

// Line is an output event in one line: what happened, to what, and why.
type Line struct {
	Verb   session.Styled
	About  string
	Detail string
}

// String is the line without style, as for a warning.
func (l Line) String() string { return fmt.Sprintf("%s %s %s", l.Verb.Value, l.About, l.Detail) }

// Print prints the line, after a prefix such as its time.
func (l Line) Print(s *session.Session, prefix string) {
	if prefix != "" {
		s.Printf("%s  ", session.Dim.Of(prefix))
	}
	s.Printf("%-9s %s %s\n", l.Verb, session.Bold.Of(l.About), l.Detail)
}

// Output describes an output event.
func Output(data events.OutputData) Line {
	tenant, app, _ := events.AppOf(data)
	name := tenant + "/" + app
	switch d := data.(type) {
	case *events.AppPlaced:
		return Line{session.Green.Of("placed"), name, placement(d)}
	case *events.AppHeld:
		return Line{session.Yellow.Of("held"), name, because(d.Reason, d.Message)}
	case *events.AppRejected:
		return Line{session.Red.Of("rejected"), name, because(d.Reason, d.Message)}
	case *events.AppClosed:
		return closure(name, d)
	case *events.AppPreempted:
		return Line{session.Yellow.Of("preempted"), name, fmt.Sprintf("%s on %s, for queue %s %s", stopped(d.Attempt, d.Containers), d.Subcluster, d.ByQueue, because(d.Reason, d.Message))}
	case *events.AppChanged:
		return change(d)
	case *events.ContainersRequested:
		return Line{session.Plain.Of("requested"), name, "from " + d.Subcluster + ": " + asks(d.Asks)}
	case *events.ContainersMatched:
		return Line{session.Plain.Of("matched"), name, containers((*events.DemandContainers)(d))}
	case *events.ContainersLost:
		return Line{session.Yellow.Of("lost"), name, containers((*events.DemandContainers)(d))}
	case *events.ContainersHeld:
		return Line{session.Yellow.Of("held"), name, fmt.Sprintf("ask %d %s", d.ID, because(d.Reason, d.Message))}
	case *events.ContainersRejected:
		return Line{session.Red.Of("rejected"), name, fmt.Sprintf("ask %d %s", d.ID, because(d.Reason, d.Message))}
	case *events.ContainersReleased:
		return Line{session.Plain.Of("released"), name, fmt.Sprintf("%s on %s %s", stopped(d.Attempt, d.Containers), d.Subcluster, because(d.Reason, ""))}
	case *events.SubclusterChanged:
		reason := d.Reason
		if d.Operator != "" {
			reason += events.Reason(" by " + d.Operator)
		}
		return Line{State(d.State).Style.Of("view"), d.Subcluster, fmt.Sprintf("is %s %s", d.State, because(reason, d.Message))}
	case *events.ConfigChanged:
		return Line{session.Plain.Of("config"), fmt.Sprintf("version %d", d.Version), "applied by " + d.Operator}
	case *events.InputRefused:
		return Line{session.Red.Of("refused"), fmt.Sprintf("input %d", d.Sequence), "on " + d.Subject + " " + because(d.Reason, d.Message)}
	}
	return Line{session.Plain.Of(data.Name()), name, ""}
}

func because(reason events.Reason, message string) string {
	if message == "" {
		return "(" + string(reason) + ")"
	}
	return "(" + string(reason) + "): " + message
}

// stopped names what is stopped: some containers, or else the whole attempt.
func stopped(attempt int32, containers []string) string {
	if len(containers) > 0 {
		return Count(len(containers), "container")
	}
	return fmt.Sprintf("attempt %d", attempt)
}

func change(d *events.AppChanged) Line {
	var what []string
	if d.Priority != nil {
		what = append(what, fmt.Sprintf("priority %d", *d.Priority))
	}
	if d.Paused != nil && *d.Paused {
		what = append(what, "paused")
	} else if d.Paused != nil {
		what = append(what, "resumed")
	}
	line := Line{session.Plain.Of("updated"), d.Tenant + "/" + d.App, strings.Join(what, ", ")}
	if d.Operator != "" {
		line.Detail += " by " + d.Operator
	}
	if d.Set != "" {
		line.About = d.Tenant + "/" + d.Set
		line.Detail += " (" + Count(d.Apps, "application") + " of the set)"
	}
	return line
}

func placement(p *events.AppPlaced) string {
	why := []string{string(p.Reason)}
	if p.Attempt > 1 {
		why = append(why, fmt.Sprintf("attempt %d", p.Attempt))
	}
	if p.Label != "" {
		why = append(why, "label "+p.Label)
	}
	if p.Fallback != "" {
		why = append(why, "fallback: "+string(p.Fallback))
	}
	var passed []string
	for _, e := range p.Excluded {
		if e.Subcluster == "" {
			passed = append(passed, fmt.Sprintf("%d %s", e.Count, e.Reason))
		} else {
			passed = append(passed, e.Subcluster+" "+string(e.Reason))
		}
	}
	if len(passed) > 0 {
		why = append(why, "passed over: "+strings.Join(passed, ", "))
	}
	return "on " + p.Subcluster + " (" + strings.Join(why, "; ") + ")"
}

// asks gives each demand's total, and leaves out its node and rack entries.
func asks(entries []events.RequestedAsk) string {
	const shown = 5
	var totals []string
	for _, ask := range entries {
		if ask.Name == events.Any {
			totals = append(totals, fmt.Sprintf("ask %d = %d x [%s]", ask.ID, ask.Count, Resource(ask.Resource)))
		}
	}
	if len(totals) > shown {
		totals = append(totals[:shown], fmt.Sprintf("and %d more", len(totals)-shown))
	}
	return strings.Join(totals, ", ")
}

func containers(d *events.DemandContainers) string {
	return fmt.Sprintf("%s of ask %d on %s", Count(len(d.Containers), "container"), d.ID, d.Subcluster)
}

// State colours a subcluster's state.
func State(state events.SubclusterState) session.Styled {
	switch state {
	case events.SubclusterActive:
		return session.Green.Of(state)
	case events.SubclusterInactive, events.SubclusterBlacklisted, events.SubclusterStalled:
		return session.Red.Of(state)
	}
	return session.Yellow.Of(state)
}

// Count gives a number of things, as in "1 node" and "2 nodes".
func Count[N int | int32 | int64 | uint64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
