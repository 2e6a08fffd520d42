package schemas_test

import (
	"bytes"
	"flag"
	"os"
	"path/filepath"
	"testing"

	"github.com/heddle-io/heddle/internal/events/schemagen"
)

var update = flag.Bool("update", false, "write the generated files again")

func TestFilesMatchTheGoTypes(t *testing.T) {
	files, err := schemagen.Files()
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range files {
		if *update {
			if err := os.WriteFile(name, want, 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if got, _ := os.ReadFile(name); !bytes.Equal(got, want) {
			t.Errorf("%s is out of date: run go test ./schemas -update", name)
		}
	}
	present, _ := filepath.Glob("*.schema.json")
	for _, name := range present {
		if files[name] == nil && name != "config.schema.json" {
			t.Errorf("%s describes no event", name)
		}
	}
}
