package main

import (
	"bytes"
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/heddle-io/heddle/test/workload"
)

const logSeqField = `"logseq":"`

// logSeqOf finds the input that an output answers, without the cost of decoding it. It is 0 for none.
func logSeqOf(output []byte) uint64 {
	_, rest, _ := bytes.Cut(output, []byte(logSeqField))
	digits, _, _ := bytes.Cut(rest, []byte(`"`))
	seq, _ := strconv.ParseUint(string(digits), 10, 64)
	return seq
}

// countOutputs returns how many messages the decision stream holds under a filter.
func countOutputs(ctx context.Context, decisions jetstream.Stream, filter string) (n int, err error) {
	info, err := decisions.Info(ctx, jetstream.WithSubjectFilter(filter))
	if err != nil {
		return 0, err
	}
	for _, count := range info.State.Subjects {
		n += int(count)
	}
	return n, nil
}

// verifyOutputs checks that n inputs each got one placement and one request, and measures those.
func (s *stage) verifyOutputs(ctx context.Context, contender string, n int) (shape, error) {
	found, placed, requested, err := s.readOutputs(ctx, contender)
	if err == nil && (placed != n || requested != n) {
		err = fmt.Errorf("%s made %d placements and %d requests for %d submissions", contender, placed, requested, n)
	}
	return found, err
}

// readOutputs counts and measures the placements and requests. No input may have two of either.
func (s *stage) readOutputs(ctx context.Context, contender string) (found shape, placements, requests int, err error) {
	placed, requested := map[uint64]bool{}, map[uint64]bool{}
	err = workload.Scan(ctx, s.js, ns.DecisionStream(), func(m workload.Stored) error {
		position, _ := strconv.Atoi(m.Header.Get(workload.BatchSequence))
		found.BatchMessages = max(found.BatchMessages, position)
		seen, size, eventType := placed, &found.PlacementBytes, "heddle.app.placed.v1"
		if strings.HasPrefix(m.Subject, ns.OutRequest("")) {
			seen, size, eventType = requested, &found.RequestBytes, "heddle.containers.requested.v1"
		} else if !strings.HasPrefix(m.Subject, ns.OutPlacement("")) {
			return nil
		}
		seq := logSeqOf(m.Data)
		if seq == 0 || seen[seq] || contender != floor && !bytes.Contains(m.Data, []byte(eventType)) {
			return fmt.Errorf("a second or unexpected output: %s", m.Data)
		}
		seen[seq] = true
		*size += len(m.Data)
		return nil
	})
	found.PlacementBytes /= max(1, len(placed))
	found.RequestBytes /= max(1, len(requested))
	return found, len(placed), len(requested), err
}
