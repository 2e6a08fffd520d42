package config

import (
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/google/jsonschema-go/jsonschema"

	"github.com/heddle-io/heddle/internal/textfile"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func readSchema(t *testing.T) *jsonschema.Schema {
	var schema jsonschema.Schema
	if err := schema.UnmarshalJSON(must(os.ReadFile("../../schemas/config.schema.json"))); err != nil {
		t.Fatal(err)
	}
	return &schema
}

func TestTheSchemaHasTheCodesKeysWordsAndDefaults(t *testing.T) {
	schema := readSchema(t)
	policy := schema.Defs["policy"]
	for table, keys := range map[*jsonschema.Schema][]string{
		schema: topKeys, policy: policyKeys, schema.Defs["resourceType"]: typeKeys, schema.Defs["machine"].AnyOf[1]: machineKeys,
	} {
		expect(t, "keys", slices.Sorted(maps.Keys(table.Properties)), slices.Sorted(slices.Values(keys)))
	}
	expect(t, "routes", fmt.Sprint(policy.Properties["route"].Enum), fmt.Sprint(routes))
	expect(t, "splits", fmt.Sprint(policy.Properties["split"].Enum), fmt.Sprint(splits))

	defaults := func(table *jsonschema.Schema) (members string) {
		for key, property := range table.Properties {
			if property.Default != nil {
				members += fmt.Sprintf("%q: %s, ", key, property.Default)
			}
		}
		return members
	}
	spelt := mustLoad(t, fmt.Sprintf(`{%s "queues": {"*": {%s}}}`, defaults(schema), defaults(policy)))
	spelt.document, spelt.hash = Default().document, Default().hash
	expect(t, "defaults", spelt, Default())
}

func TestTheSchemaJudgesAsTheCodeDoes(t *testing.T) {
	schema := must(readSchema(t).Resolve(&jsonschema.ResolveOptions{ValidateDefaults: true}))
	validate := func(text string) error {
		var document any
		if err := json.Unmarshal(must(textfile.ToJSON("test", []byte(text))), &document); err != nil {
			t.Fatal(err)
		}
		return schema.Validate(document)
	}
	for _, text := range []string{"{}", everyKey, string(mustLoad(t, everyKey).Document())} {
		if err := validate(text); err != nil {
			t.Errorf("the schema refuses %s: %v", text, err)
		}
	}
	for text, fault := range badDocuments {
		if !strings.HasPrefix(fault, "~") && validate(text) == nil {
			t.Errorf("the schema accepts %q", text)
		}
	}
}

func TestTheManualCoversEveryKeyAndItsExamplesLoad(t *testing.T) {
	manual := string(must(os.ReadFile("../../docs/configuration.md")))
	for _, key := range slices.Concat(topKeys, policyKeys, typeKeys) {
		if !strings.Contains(manual, "\n| `"+key+"` |") {
			t.Errorf("no table row describes %s", key)
		}
	}
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(manual, -1)
	if len(examples) == 0 {
		t.Error("found no examples")
	}
	for _, example := range examples {
		mustLoad(t, example[1])
	}
}
