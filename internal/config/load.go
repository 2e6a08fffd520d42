package config

import (
	"errors"
	"path/filepath"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/heddle-io/heddle/internal/resolver"
	"github.com/heddle-io/heddle/internal/textfile"
)

// Load reads a YAML or JSON file and the machine list that it names. Its errors give the file, the line,
// the key and the cause.
func Load(path string) (*Config, error) {
	text, err := textfile.ReadFile(path, MaxDocumentBytes)
	if err != nil {
		return nil, err
	}
	return Parse(path, text)
}

// Parse is Load for the text of a file that is already read. A machine list is looked for beside path.
func Parse(path string, text []byte) (*Config, error) {
	c, err := parse(filepath.Dir(path), text)
	if fault, ok := errors.AsType[*Error](err); ok {
		return nil, &textfile.LineError{File: path, Line: lineOf(text, fault.path), Err: fault}
	}
	if located, ok := errors.AsType[*textfile.LineError](err); ok && located.File == "" {
		located.File = path
	}
	return c, err
}

func parse(folder string, text []byte) (*Config, error) {
	document, err := toJSON(text)
	if err != nil {
		return nil, err
	}
	if document, err = inlineMachineList(folder, document); err != nil {
		return nil, err
	}
	return Decode(document)
}

// toJSON spares a JSON file the YAML reader, which takes far more memory and lacks some of JSON's escapes.
func toJSON(text []byte) (jsontext.Value, error) {
	if jsontext.Value(text).IsValid(jsontext.AllowDuplicateNames(true)) {
		return text, nil
	}
	return yamlToJSON(text)
}

// inlineMachineList replaces a path under `machines` with what that file lists.
func inlineMachineList(folder string, document jsontext.Value) (jsontext.Value, error) {
	if !document.IsValid() {
		return document, nil // Decode names the repeated key
	}
	keys, err := value{raw: document}.fields(topKeys)
	machinesKey := keys["machines"]
	if err != nil || machinesKey.raw.Kind() != '"' {
		return document, err
	}
	path, _ := machinesKey.text("a path")
	if !filepath.IsAbs(path) {
		path = filepath.Join(folder, path)
	}
	machines, err := resolver.ReadList(path)
	if _, located := errors.AsType[*textfile.LineError](err); located {
		return nil, err
	} else if err != nil {
		return nil, machinesKey.errorf("%v", err)
	}
	inlined := map[string]any{"machines": InlineMachines(machines)}
	for key, v := range keys {
		if key != "machines" {
			inlined[key] = v.raw
		}
	}
	return json.Marshal(inlined, json.Deterministic(true))
}
