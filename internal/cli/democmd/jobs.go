package democmd

import (
	"context"
	"fmt"
	"time"

	"github.com/heddle-io/heddle/bridge"
	"github.com/heddle-io/heddle/client"
	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/resources"
)

// size is a resource of the demo's three types.
func size(memoryGi, vcores, gpus int64) resources.Resource {
	r := resources.Resource{{Name: resources.Memory, Value: memoryGi << 10}, {Name: resources.VCores, Value: vcores}}
	if gpus > 0 {
		r = append(r, resources.Amount{Name: bridge.GPU, Value: gpus})
	}
	return r
}

// launch is the payload of the demo's applications: all that a simulated subcluster needs to run one.
type launch struct {
	RunMillis int64 `json:"run_ms"`
}

// job is a submission that runs for a time, and prefers the nodes, if any.
func job(tenant, app, queue string, container resources.Resource, runs time.Duration, nodes ...string) *events.AppSubmitted {
	submitted := &events.AppSubmitted{
		Tenant: tenant, App: app, Queue: queue, Resource: container,
		Payload: fmt.Appendf(nil, `{"run_ms":%d}`, runs.Milliseconds()),
	}
	if len(nodes) > 0 {
		submitted.Locality = &events.Locality{Nodes: nodes}
	}
	return submitted
}

// publish logs inputs in one batch.
func publish(ctx context.Context, c *client.Client, inputs ...events.InputData) error {
	if len(inputs) == 0 {
		return nil
	}
	messages := make([]events.Message, len(inputs))
	for i, input := range inputs {
		var err error
		if messages[i], err = c.Namespace.EncodeInput(events.Envelope{Source: "/heddle/demo"}, input); err != nil {
			return err
		}
	}
	_, err := c.Publish(ctx, messages...)
	return err
}
