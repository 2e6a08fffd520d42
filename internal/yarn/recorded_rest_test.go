package yarn_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/heddle-io/heddle/internal/resources"
	"github.com/heddle-io/heddle/internal/yarn/rm"
	"github.com/heddle-io/heddle/internal/yarn/rm/rmtest"
)

func standIn(t *testing.T) (*rmtest.Server, *rm.Client) {
	server := rmtest.Start(t)
	manager, err := rm.New(rm.Options{URLs: []string{server.URL}, Timeout: time.Minute})
	must(t, err)
	return server, manager
}

type recordedResource struct {
	Memory int64 `json:"memory_mb"`
	VCores int64 `json:"vcores"`
	Other  any   `json:"other"`
}

func (r recordedResource) resource() resources.Resource {
	resource := resources.Resource{{Name: resources.Memory, Value: r.Memory}, {Name: resources.VCores, Value: r.VCores}}
	other, _ := r.Other.(map[string]any)
	for name, amount := range other {
		if value := amount.(map[string]any)["value"].(float64); value > 0 {
			resource = append(resource, resources.Amount{Name: name, Value: int64(value)})
		}
	}
	return resource
}

// checkRESTReply reads back the nodes that Hadoop was given to write.
func checkRESTReply(t *testing.T, r recording) {
	given := part[struct {
		Nodes []struct {
			Host      string           `json:"nodeHostName"`
			Rack      string           `json:"rack"`
			State     string           `json:"state"`
			Labels    []string         `json:"nodeLabels"`
			Available recordedResource `json:"availableResource"`
			Total     recordedResource `json:"totalResource"`
		} `json:"nodes"`
	}](t, r, "in").Nodes
	server, manager := standIn(t)
	server.SetNodes(rmtest.Recorded(t, filepath.Base(r.In.File)))
	nodes, err := manager.Nodes(t.Context())
	must(t, err)
	if len(nodes) != len(given) {
		t.Fatalf("got %d nodes, want %d", len(nodes), len(given))
	}
	for i, want := range given {
		got := nodes[i]
		equal(t, "node", append([]string{got.Host, got.Rack, got.State}, got.Labels...), append([]string{want.Host, want.Rack, want.State}, want.Labels...))
		equal(t, "capacity", got.Capacity(), want.Total.resource())
		equal(t, "available", got.Available(), want.Available.resource())
		got.TotalResource = nil
		equal(t, "capacity without a total", got.Capacity(), want.Total.resource())
	}
}

// checkMetricsAreNotNodes wants a cluster's totals refused, and not taken for a cluster with no nodes.
func checkMetricsAreNotNodes(t *testing.T, r recording) {
	server, manager := standIn(t)
	server.SetNodes(r.input(t))
	if nodes, err := manager.Nodes(t.Context()); err == nil {
		t.Errorf("read as the nodes %v", nodes)
	}
}

// checkSubmission sends the file as a payload, and wants YARN to get what Hadoop read from the file.
func checkSubmission(t *testing.T, r recording) {
	want := part[struct {
		ID          string            `json:"application_id"`
		Name        string            `json:"name"`
		Queue       string            `json:"queue"`
		Priority    int32             `json:"priority"`
		Type        string            `json:"type"`
		MaxAttempts int               `json:"max_attempts"`
		Tags        []string          `json:"tags"`
		Resource    recordedResource  `json:"resource"`
		Commands    []string          `json:"commands"`
		Environment map[string]string `json:"environment"`
	}](t, r, "out")
	submission, err := rm.Launch{Payload: r.input(t), Queue: want.Queue, Priority: want.Priority, Resource: want.Resource.resource()}.Submission()
	must(t, err)
	server, manager := standIn(t)
	must(t, manager.Submit(t.Context(), want.ID, submission))

	app := server.App(want.Name)
	var got struct {
		Queue       string      `json:"queue"`
		Priority    int32       `json:"priority"`
		Type        string      `json:"application-type"`
		MaxAttempts int         `json:"max-app-attempts"`
		Resource    rm.Resource `json:"resource"`
		Spec        struct {
			Commands    map[string]string              `json:"commands"`
			Environment map[string][]map[string]string `json:"environment"`
		} `json:"am-container-spec"`
	}
	must(t, json.Unmarshal(app.Body, &got))
	variable := got.Spec.Environment["entry"][0]
	equal(t, "submission",
		[]any{app.ID, got.Queue, got.Priority, got.Type, got.MaxAttempts, slices.Sorted(slices.Values(app.Tags)), got.Resource.Memory, got.Resource.VCores,
			[]string{got.Spec.Commands["command"]}, map[string]string{variable["key"]: variable["value"]}},
		[]any{want.ID, want.Queue, want.Priority, want.Type, want.MaxAttempts, want.Tags, want.Resource.Memory, want.Resource.VCores,
			want.Commands, want.Environment})
}

func submissionRefusedWith(cause string) func(*testing.T, recording) {
	return func(t *testing.T, r recording) {
		if _, err := (rm.Launch{Payload: r.input(t)}).Submission(); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("want a refusal that says %s, got: %v", cause, err)
		}
	}
}
