//go:build node

package schemas_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// These tests need `npm ci` to have run in this directory.

func TestOfficialParserAcceptsAsyncAPI(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), "node", "check-asyncapi.js", "asyncapi.yaml").CombinedOutput()
	if err != nil || !strings.Contains(string(out), "heddle.app.placed.v1") {
		t.Fatalf("%v\n%s", err, out)
	}
}

func TestOfficialParserNoticesMissingSchemas(t *testing.T) {
	document, err := os.ReadFile("asyncapi.yaml")
	if err != nil {
		t.Fatal(err)
	}
	alone := filepath.Join(t.TempDir(), "asyncapi.yaml")
	if err := os.WriteFile(alone, document, 0o644); err != nil {
		t.Fatal(err)
	}
	out, err := exec.CommandContext(t.Context(), "node", "check-asyncapi.js", alone).CombinedOutput()
	if err == nil || !strings.Contains(string(out), "app.placed.schema.json") {
		t.Fatalf("the check should name a missing schema, but gave %v\n%s", err, out)
	}
}
