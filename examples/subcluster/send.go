//go:build unix

package main

import (
	"context"
	"log/slog"
	"strconv"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
)

const heartbeatPeriod = time.Second

func (s *subcluster) encode(name, id string, data map[string]any) ([]byte, error) {
	e := event.New()
	e.SetType("heddle." + name + ".v1")
	e.SetSource("/examples/subcluster")
	e.SetID(id)
	e.SetTime(time.Now())
	if err := e.SetData(event.ApplicationJSON, data); err != nil {
		return nil, err
	}
	return e.MarshalJSON()
}

// report returns once JetStream has stored the event. Its id follows from what it is about, so Heddle
// knows a repeat.
func (s *subcluster) report(ctx context.Context, a *attempt, name, about string, data map[string]any) error {
	data["tenant"], data["app"], data["attempt"] = a.ID.Tenant, a.ID.App, a.ID.Attempt
	body, err := s.encode(name, name+"/"+about, data)
	if err == nil {
		_, err = s.js.Publish(ctx, "heddle.in.subcluster."+s.name, body)
	}
	return err
}

// beat gives no `available`, so Heddle counts what it has placed here against the capacity. That works
// because `feedback` promises to say when each container ends.
func (s *subcluster) beat(ctx context.Context, capacity map[string]any) {
	data := map[string]any{"node": s.node, "capacity": capacity, "feedback": true}
	for ticks := time.Tick(heartbeatPeriod); ; {
		body, err := s.encode("node.heartbeat", strconv.FormatInt(time.Now().UnixNano(), 10), data)
		if err == nil && s.conn.IsConnected() {
			err = s.conn.Publish("heddle.heartbeat."+s.name, body)
		}
		if err != nil {
			slog.Warn("missed a heartbeat", "error", err)
		}
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
	}
}
