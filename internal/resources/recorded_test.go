package resources_test

import (
	"bytes"
	"maps"
	"os"
	"slices"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/heddle-io/heddle/internal/resources"
)

// recording is one line of a file in testdata.
type recording struct {
	ID      string         `json:"id"`
	Op      string         `json:"op"`
	In      jsontext.Value `json:"in"`
	Out     jsontext.Value `json:"out"`
	Derived jsontext.Value `json:"derived"`
}

// refused stands for any error in an answer.
const refused = "refused"

// difference is a recorded case that Heddle answers otherwise on purpose.
type difference struct{ why, want string }

// A player returns Heddle's answer to a case, and the recorded one in the same words.
type player func(t *testing.T, c recording) (ours, theirs string)

// play runs every case of a file. Each must match its recording, or be listed and match the list.
func play(t *testing.T, file string, players map[string]player, differences map[string]difference) {
	unseen := maps.Clone(differences)
	for line := range bytes.Lines(must(os.ReadFile(file))) {
		c := decode[recording](t, line)
		delete(unseen, c.ID)
		t.Run(c.ID, func(t *testing.T) {
			ours, theirs := players[c.Op](t, c)
			listed, differs := differences[c.ID]
			switch {
			case !differs && ours != theirs:
				t.Errorf("%s\n    ours: %s\nrecorded: %s", c.In, ours, theirs)
			case differs && ours == theirs:
				t.Errorf("listed as different (%s), but both say %s", listed.why, ours)
			case differs && listed.want != checkedByPlayer && ours != listed.want:
				t.Errorf("%s: got %s, want %s", listed.why, ours, listed.want)
			}
		})
	}
	if len(unseen) > 0 {
		t.Errorf("listed but not recorded: %v", slices.Sorted(maps.Keys(unseen)))
	}
}

// checkedByPlayer is the wanted answer of a case whose player works out the right one itself.
const checkedByPlayer = ""

func decode[T any](t testing.TB, text []byte) (value T) {
	t.Helper()
	if err := json.Unmarshal(text, &value); err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return value
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// recordedResource is a resource as the recordings write an input.
type recordedResource struct {
	Memory int64 `json:"memory_mb"`
	VCores int64 `json:"vcores"`
	Other  map[string]struct {
		Value int64          `json:"value"`
		Unit  resources.Unit `json:"units"`
	} `json:"other"`
}

func (r recordedResource) resource() (resources.Resource, error) {
	amounts := []resources.Amount{{Name: resources.Memory, Value: r.Memory}, {Name: resources.VCores, Value: r.VCores}}
	for name, a := range r.Other {
		amounts = append(amounts, resources.Amount{Name: name, Value: a.Value, Unit: a.Unit})
	}
	return resources.New(amounts...)
}

// catalogOf declares types in reverse order of name, which for the recorded types is Hadoop's order.
func catalogOf(types map[string]resources.Unit) *resources.Catalog {
	catalog := resources.NewCatalog()
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(types))) {
		must(catalog.Declare(name, types[name]))
	}
	return catalog
}
