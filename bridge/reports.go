package bridge

import (
	"cmp"
	"context"
	"slices"

	"github.com/heddle-io/heddle/internal/events"
)

const (
	// reportBatch is how many reports are logged at once.
	reportBatch = 500
	// grantBatch keeps a grant under the limit of an input, even with the longest names.
	grantBatch = 250
	// noNode is granted for a container that ended before the cluster said where it ran.
	noNode = "unknown"
)

// outgoing is a report, or something for the loop to do once those before it are logged.
type outgoing struct {
	data  events.InputData
	trace events.Trace
	then  func()
}

// report tells Heddle what it has yet to hear of an attempt. The order matters: a loss comes before the grant of its
// replacement, and the verdict before the ends that it caused, whose exit codes would pass for the attempt's.
func (b *bridge) report(a *attempt) {
	if a.Tenant == "" || a.Former || a.Verdict != nil && a.Verdict.Refused && a.live > 0 {
		return
	}
	about := b.about(a)
	var containers []*container
	a.unreported = slices.DeleteFunc(a.unreported, func(c *container) bool {
		due := c.grantSent || a.closed() || !c.ask.hasGapBefore(c)
		if due {
			containers = append(containers, c)
		}
		return due
	})
	slices.SortFunc(containers, func(x, y *container) int {
		return cmp.Or(cmp.Compare(x.ask.id, y.ask.id), cmp.Compare(x.serial, y.serial))
	})

	var grant *events.ContainersGranted
	for _, c := range containers {
		if c.Granted && !c.grantSent && c.State != Absent && (!a.abandoned() || !a.Home) {
			if grant == nil || *grant.ID != c.ask.id || len(grant.Containers) == grantBatch {
				grant = &events.ContainersGranted{Report: about, ID: &c.ask.id, Priority: c.ask.total.Priority}
				b.send(a, grant)
			}
			grant.Containers = append(grant.Containers, events.Container{Container: c.known(), Node: cmp.Or(c.Node, noNode)})
			c.grantSent = true
		}
		if c.State.Ended() && !c.stopped() {
			b.reportEnd(about, c)
			grant = nil
		}
	}
	if v := a.Verdict; v != nil && !a.verdictSent {
		a.verdictSent = true
		if v.Refused {
			b.send(a, &events.AppRefused{Report: about, Reason: v.Message})
		} else {
			b.send(a, &events.AppFinished{Report: about, Reason: v.Message, Outcome: v.Outcome, ExitCode: v.ExitCode})
			b.afterReports(func() { b.stopAll(a) })
		}
	}
	for _, c := range containers {
		if c.State.Ended() {
			b.reportEnd(about, c)
		}
		// An application can live for months, so the containers of its asks do not wait for its end.
		if c.State.Ended() && c.ask.id != 0 {
			b.afterReports(func() { b.keep(c) })
		}
	}
}

func (b *bridge) about(a *attempt) events.Report {
	return events.Report{Subcluster: b.Subcluster, Tenant: a.Tenant, App: a.App, Attempt: a.Number}
}

// hasGapBefore reports whether an earlier container of the ask has yet to reach the cluster. A grant waits for that,
// so that a bridge without its ledger can tell from the number of grants which containers were surely started.
func (k *ask) hasGapBefore(c *container) bool {
	for len(k.unstarted) > 0 && k.unstarted[0].State != Absent {
		pop(&k.unstarted)
	}
	return len(k.unstarted) > 0 && k.unstarted[0].serial < c.serial
}

func (b *bridge) reportEnd(about events.Report, c *container) {
	if c.endSent {
		return
	}
	c.endSent = true
	switch a := c.attempt; {
	case c.Granted:
		end := &events.ContainersEnded{Report: about, Containers: []string{c.known()}, Lost: c.State == Lost && !c.stopped(), Message: c.Message}
		// Heddle would take a 0 for a success that came just in time, and wait for its verdict.
		if c.State == Exited && (c.ExitCode != 0 || !c.stopped()) {
			end.ExitCode = new(int32(c.ExitCode))
		}
		b.send(a, end)
	case c.State == Refused && c.ask.id != 0 && !a.closed():
		b.send(a, &events.AppRefused{Report: about, ID: &c.ask.id, Reason: c.Message})
		b.log(a).Warn("refused an ask", "id", c.ask.id, "reason", c.Message)
	}
}

func (b *bridge) send(a *attempt, data events.InputData) {
	report := outgoing{data: data, trace: a.trace}
	b.then(func() { b.outbox.push(report) })
}

// afterReports has the loop do something once all that has been reported so far is in Heddle's log.
func (b *bridge) afterReports(do func()) {
	b.then(func() { b.outbox.push(outgoing{then: do}) })
}

// sendReports logs the reports in order. They wait for as long as Heddle is away.
func (b *bridge) sendReports(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-b.outbox.filled:
		}
		batch := b.outbox.take(reportBatch)
		var messages []events.Message
		for _, report := range batch {
			if report.data == nil {
				continue
			}
			message, err := b.heddle.Namespace.EncodeInput(events.Envelope{Source: "/heddle/bridge", Trace: report.trace}, report.data)
			if err != nil {
				b.Logger.Error("cannot write a report", "error", err)
				continue
			}
			messages = append(messages, message)
		}
		if len(messages) > 0 {
			b.retry(ctx, "send reports", func(ctx context.Context) error {
				ctx, cancel := context.WithTimeout(ctx, callTimeout)
				defer cancel()
				seq, err := b.heddle.Publish(ctx, messages...)
				if err == nil {
					b.logSeq.Store(seq)
				}
				return err
			})
		}
		for _, report := range batch {
			if report.then != nil && ctx.Err() == nil {
				b.inbox.push(report.then)
			}
		}
	}
}
