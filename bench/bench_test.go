package main

import (
	"os/exec"
	"regexp"
	"testing"
)

// The baselines start the benchmark's own binary, so the test runs it as a user does.
func TestEveryContenderDrainsASmallBacklog(t *testing.T) {
	output, err := exec.CommandContext(t.Context(), "go", "run", ".", "drain", "lifecycle", "--settings=one", "--backlog=1500", "--budget=2m").CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	for _, name := range []string{heddle, floor, textbook, async} {
		if !regexp.MustCompile(`(?m)^one +` + name + ` .*outputs verified`).Match(output) {
			t.Errorf("no verified result for %s:\n%s", name, output)
		}
	}
}
