package main

import (
	"context"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/journal"
)

// relay is the floor: what moving Heddle's bytes costs with nothing decoded or decided. Like Heddle it
// reads ahead without acknowledgements, and has one fenced atomic batch in flight, which holds
// whatever was waiting. It sends batches with Heddle's own function, so that only the work differs.
func relay(ctx context.Context, fail context.CancelCauseFunc, js jetstream.JetStream, like shape) error {
	const commitSubject = "heddle.commit"
	decisions, err := js.Stream(ctx, ns.DecisionStream())
	if err != nil {
		return err
	}
	head, err := decisions.GetLastMsgForSubject(ctx, commitSubject)
	if err != nil {
		return err
	}
	consumer, err := js.OrderedConsumer(ctx, ns.LogStream(), jetstream.OrderedConsumerConfig{FilterSubjects: []string{ns.InApp("*")}})
	if err != nil {
		return err
	}

	perBatch := max(1, (like.BatchMessages-1)/2)
	waiting := make(chan [2]events.Message, 2*perBatch)
	go func() {
		var batch []events.Message
		for fence := head.Sequence; ctx.Err() == nil; {
			first := <-waiting
			batch = append(batch[:0], first[:]...)
			for range min(len(waiting), perBatch-1) {
				next := <-waiting
				batch = append(batch, next[:]...)
			}
			expect := nats.Header{jetstream.ExpectedLastSubjSeqHeader: {strconv.FormatUint(fence, 10)}}
			batch = append(batch, events.Message{Subject: commitSubject, Header: expect, Data: head.Data})
			var err error
			if fence, err = journal.Publish(ctx, js.Conn(), batch); err != nil {
				fail(err)
			}
		}
	}()

	_, err = consumer.Consume(func(input jetstream.Msg) {
		meta, err := input.Metadata()
		if err != nil {
			fail(err)
			return
		}
		seq, tenant := meta.Sequence.Stream, input.Subject()[strings.LastIndexByte(input.Subject(), '.')+1:]
		waiting <- [2]events.Message{
			{Subject: ns.OutPlacement(tenant), Data: filler(seq, input.Data(), like.PlacementBytes)},
			{Subject: ns.OutRequest(homes[seq%subclusters]), Data: filler(seq, input.Data(), like.RequestBytes)},
		}
	}, jetstream.PullMaxMessages(max(2000, 2*perBatch)))
	return err
}

// filler is size bytes that name their input as an output does. The rest is copied from the input,
// since the servers compress what they replicate.
func filler(seq uint64, input []byte, size int) []byte {
	body := append(strconv.AppendUint(append(make([]byte, 0, size), logSeqField...), seq, 10), '"')
	for len(body) < size {
		body = append(body, input[:min(len(input), size-len(body))]...)
	}
	return body
}
