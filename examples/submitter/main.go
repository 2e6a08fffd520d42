// Command submitter submits one application with the CloudEvents SDK's own JetStream binding.
//
//	go run ./examples/submitter -tenant ml -app hello -- echo hello
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/cenkalti/backoff/v4"
	cejetstream "github.com/cloudevents/sdk-go/protocol/nats_jetstream/v2"
	"github.com/cloudevents/sdk-go/v2/client"
	"github.com/cloudevents/sdk-go/v2/event"
)

// submission is the data of an app.submitted event; schemas/ has its other fields.
type submission struct {
	App      string         `json:"app"`
	Queue    string         `json:"queue,omitempty"`
	Count    int            `json:"count"`
	Resource map[string]any `json:"resource"`
	Payload  payload        `json:"payload"`
}

// payload is what the bridges, and the example subcluster, run.
type payload struct {
	Command []string `json:"command"`
}

func main() {
	tenant := flag.String("tenant", "default", "who submits")
	app := flag.String("app", "", "the application's name (required)")
	queue := flag.String("queue", "", "the queue")
	count := flag.Int("count", 1, "how many containers")
	memory := flag.String("memory", "256Mi", "memory of each container")
	vcores := flag.Int("vcores", 1, "cores of each container")
	flag.Parse()
	if *app == "" {
		fmt.Fprintln(os.Stderr, "usage: submitter -app NAME [flags] -- COMMAND...")
		os.Exit(2)
	}

	err := submit(*tenant, submission{
		App: *app, Queue: *queue, Count: *count,
		Resource: map[string]any{"memory": *memory, "vcores": *vcores},
		Payload:  payload{Command: flag.Args()},
	})
	if err != nil {
		slog.Error("not submitted", "error", err)
		os.Exit(1)
	}
	fmt.Printf("submitted %s/%s\n", *tenant, *app)
}

// submit returns once JetStream has stored the event, which Heddle then decides exactly once.
func submit(tenant string, s submission) error {
	conn, err := connect()
	if err != nil {
		return err
	}
	defer conn.Close()
	js, err := conn.JetStream()
	if err != nil {
		return err
	}
	// NewSender would look the stream up and create it if that failed. A tenant is allowed neither, and a
	// stream made that way would have the wrong subjects.
	sender, err := client.New(&cejetstream.Sender{Conn: conn, Jsm: js, Subject: "heddle.in.app." + tenant})
	if err != nil {
		return err
	}

	// With the same source and id, sending it again is harmless.
	e := event.New()
	e.SetType("heddle.app.submitted.v1")
	e.SetSource("/examples/submitter")
	e.SetID(s.App)
	if parent := os.Getenv("TRACEPARENT"); parent != "" {
		e.SetExtension("traceparent", parent)
	}
	if err := errors.Join(e.SetData(event.ApplicationJSON, s), e.Validate()); err != nil {
		return err
	}

	send := func() error { return sender.Send(context.Background(), e) }
	warn := func(err error, _ time.Duration) { slog.Warn("sending again; has a worker been started?", "error", err) }
	return backoff.RetryNotify(send, backoff.NewExponentialBackOff(backoff.WithMaxElapsedTime(30*time.Second)), warn)
}
