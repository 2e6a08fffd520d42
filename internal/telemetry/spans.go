package telemetry

import (
	"context"
	"slices"
	"strconv"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/heddle-io/heddle/internal/events"
)

// trace makes a commit's spans after the fact, so that a decision which never became one leaves no
// trace and the router stays free of clocks.
//
// An output carries its input's trace context unchanged, as the audit must be able to recompute it.
// Heddle's span and the consumer's are therefore both children of the submitter's.
func (t *Telemetry) trace(c Commit) {
	outputs := 0
	for _, d := range c.Decisions {
		outputs += len(d.Outputs)
	}
	if outputs == 0 && !slices.ContainsFunc(c.Inputs, func(in *events.Input) bool { return in.Trace.Parent != "" }) {
		return // an idle worker commits a tick every second
	}
	_, batch := t.tracer.Start(context.Background(), "commit", trace.WithTimestamp(c.Began), trace.WithAttributes(
		attribute.String("messaging.system", "nats"),
		attribute.Int("messaging.batch.message_count", len(c.Inputs)),
		attribute.Int("heddle.outputs", outputs),
		logSeq(c.Inputs[len(c.Inputs)-1]),
	))
	batch.AddEvent("sent", trace.WithTimestamp(c.Sent))
	batch.End(trace.WithTimestamp(c.Acknowledged))

	link := trace.WithLinks(trace.Link{SpanContext: batch.SpanContext()})
	for i, in := range c.Inputs {
		if in.Trace.Parent != "" {
			t.traceDecision(c, "decide "+in.Data.Name(), in, in.Trace, c.Decisions[i].Outputs, link)
		}
		// Work that waited is decided by somebody else's input, and continues its own trace.
		for rest := c.Decisions[i].Outputs; len(rest) > 0; {
			parent, n := rest[0].Trace, 1
			for n < len(rest) && rest[n].Trace == parent {
				n++
			}
			if parent.Parent != "" && parent != in.Trace {
				t.traceDecision(c, "resume on "+in.Data.Name(), in, parent, rest[:n], link)
			}
			rest = rest[n:]
		}
	}
}

// traceDecision adds a span to the parent's trace, if the sampler wants it, with an event for each
// output that belongs to that trace.
func (t *Telemetry) traceDecision(c Commit, name string, in *events.Input, parent events.Trace, outputs []events.Output, link trace.SpanStartOption) {
	ctx := propagation.TraceContext{}.Extract(context.Background(),
		propagation.MapCarrier{"traceparent": parent.Parent, "tracestate": parent.State})
	if !trace.SpanContextFromContext(ctx).IsValid() {
		return
	}
	start := in.Time
	if start.After(c.Sent) { // the server's clock is ahead of ours
		start = c.Began
	}
	_, span := t.tracer.Start(ctx, name, trace.WithSpanKind(trace.SpanKindConsumer), trace.WithTimestamp(start), link)
	if !span.IsRecording() {
		return
	}
	span.SetAttributes(
		attribute.String("messaging.system", "nats"),
		attribute.String("messaging.destination.name", in.Subject),
		attribute.String("cloudevents.event_id", in.ID),
		logSeq(in),
	)
	for _, out := range outputs {
		if out.Trace != parent {
			continue
		}
		if tenant, app, ok := events.AppOf(out.Data); ok {
			span.SetAttributes(attribute.String("heddle.tenant", tenant), attribute.String("heddle.app", app))
		}
		switch data := out.Data.(type) {
		case *events.AppPlaced:
			span.SetAttributes(attribute.String("heddle.subcluster", data.Subcluster))
		case *events.InputRefused:
			span.SetStatus(codes.Error, data.Message)
		}
		span.AddEvent(out.Data.Name(), trace.WithTimestamp(c.Acknowledged),
			trace.WithAttributes(attribute.String("heddle.reason", string(reasonOf(out.Data)))))
	}
	span.End(trace.WithTimestamp(c.Acknowledged))
}

// logSeq is text, like the events' logseq extension, so that one can be searched for with the other.
func logSeq(in *events.Input) attribute.KeyValue {
	return attribute.String("heddle.logseq", strconv.FormatUint(in.Seq, 10))
}
