package migrate

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

func (im *importer) readPolicyJSON(file File) error {
	p, err := im.parsePolicyJSON(place{file: file.Name}, file.Text)
	if err == nil {
		err = im.store(cmp.Or(file.Queue, "*"), p)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", file.Name, err)
	}
	return nil
}

// parsePolicyJSON reads a WeightedPolicyInfo. A missing headroomAlpha is 0, as it is in YARN.
func (im *importer) parsePolicyJSON(at place, text []byte) (policy, error) {
	var members map[string]jsontext.Value
	if err := json.Unmarshal(text, &members); err != nil {
		return policy{}, fmt.Errorf("not a policy in JSON: %w", err)
	}
	p := policy{at: at}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		var err error
		switch value := members[name]; name {
		case "routerPolicyWeights":
			p.router, err = parseJSONTable(name, value)
		case "amrmPolicyWeights":
			p.split, err = parseJSONTable(name, value)
		case "headroomAlpha":
			p.alpha, err = parseAlpha(scalar(value))
		default:
			im.skip(at, "%.80q is not routerPolicyWeights, amrmPolicyWeights or headroomAlpha", name)
		}
		if err != nil {
			return policy{}, err
		}
	}
	if len(p.router) == 0 {
		return policy{}, errNoRouterWeights
	}
	return p, nil
}

// jsonEntry is one weight as JAXB writes it.
type jsonEntry struct {
	Key struct {
		ID jsontext.Value `json:"id"`
	} `json:"key"`
	Value jsontext.Value `json:"value"`
}

// parseJSONTable reads both forms of a table: {"east": 0.5}, and {"entry": ...} with a list of entries
// or a single one. A number under "entry" is the weight of a subcluster of that name.
func parseJSONTable(name string, value jsontext.Value) (weights, error) {
	var members map[string]jsontext.Value
	if err := json.Unmarshal(value, &members); err != nil {
		return nil, fmt.Errorf("%s is not a table of weights: %w", name, err)
	}
	table := weights{}
	for _, key := range slices.Sorted(maps.Keys(members)) {
		var err error
		switch member := members[key]; {
		case key == "entry" && member.Kind() == '{':
			err = addJSONEntries(table, slices.Concat([]byte("["), member, []byte("]")))
		case key == "entry" && (member.Kind() == '[' || member.Kind() == 'n'):
			err = addJSONEntries(table, member)
		default:
			err = table.add(key, scalar(member))
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	return table, nil
}

func addJSONEntries(table weights, list []byte) error {
	var entries []jsonEntry
	if err := json.Unmarshal(list, &entries); err != nil {
		return err
	}
	for _, entry := range entries {
		if err := table.add(scalar(entry.Key.ID), scalar(entry.Value)); err != nil {
			return err
		}
	}
	return nil
}

// scalar is the text of a string or a number, since Hadoop reads either for the other. Null is empty.
func scalar(value jsontext.Value) string {
	var text string
	if json.Unmarshal(value, &text) != nil {
		return string(value)
	}
	return text
}
