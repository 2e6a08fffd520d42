package yarn_test

import (
	"bytes"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// recording is one line of files.jsonl.
type recording struct {
	ID string `json:"id"`
	Op string `json:"op"`
	In struct {
		File string `json:"file"`
		Text string `json:"text"`
	} `json:"in"`
	Out struct {
		Error *struct {
			Kind string `json:"kind"`
		} `json:"error"`
	} `json:"out"`
	line jsontext.Value
}

// input is the text or the file that the case was made from.
func (r recording) input(t *testing.T) []byte {
	if r.In.File == "" {
		return []byte(r.In.Text)
	}
	return sample(t, filepath.Base(r.In.File))
}

// part decodes "in" or "out".
func part[T any](t *testing.T, r recording, name string) (value T) {
	var parts map[string]jsontext.Value
	must(t, json.Unmarshal(r.line, &parts))
	must(t, json.Unmarshal(parts[name], &value))
	return value
}

func TestRecordedFiles(t *testing.T) {
	checks := map[string]func(*testing.T, recording){
		"policy_json":        checkPolicyJSON,
		"policy_json_write":  checkWrittenPolicy,
		"routeradmin_xml":    checkBatchWeights,
		"routeradmin_save":   checkSaveString,
		"resource_types_xml": checkResourceTypes,
		"site_xml":           checkSite,
		"rest_write":         checkRESTReply,
		"rest_submission":    checkSubmission,
	}
	content, err := os.ReadFile("testdata/files.jsonl")
	must(t, err)
	ran := map[string]bool{}
	for line := range bytes.Lines(content) {
		r := recording{line: line}
		must(t, json.Unmarshal(line, &r))
		if r.Op == "machine_list" {
			continue // internal/resolver, which reads that format, replays these
		}
		ran[r.ID] = true
		t.Run(r.ID, func(t *testing.T) {
			if d, differs := differences[r.ID]; differs {
				t.Log("differs on purpose:", d.why)
				d.check(t, r)
			} else if check := checks[r.Op]; check != nil {
				check(t, r)
			} else {
				t.Fatalf("no check for op %s", r.Op)
			}
		})
	}
	for id := range differences {
		if !ran[id] {
			t.Errorf("%s is listed as a difference, but there is no such case", id)
		}
	}
}

// differences lists the cases in which Heddle departs from Hadoop, each with our own answer. The
// quirks are numbered as in docs/yarn.md.
var differences = map[string]struct {
	why   string
	check func(*testing.T, recording)
}{
	"files-0016": {"quirk 21: Hadoop loads a bad weight as null", refusedWith(`weight of east: "lots" is not a number`)},
	"files-0017": {"quirk 21: Hadoop accepts NaN", refusedWith(`weight of east: "NaN" is not a number`)},
	"files-0018": {"quirk 21: Hadoop drops a misspelt table silently", refusedWith(`"routerWeights" is not routerPolicyWeights`)},
	"files-0019": {"rule: Hadoop 3.4 reads the plain form of a table as empty", importsAs("*", queue{Weights: table{"east": 1}, SplitWeights: table{"east": 1}})},
	"files-0020": {"rule: an empty table is refused, as Hadoop does only when it loads the policy", refusedWith("no routerPolicyWeights")},
	"files-0024": {"rule: Hadoop's client leaves the sums to the Router, which refuses them", refusedWith("add up to 4")},
	"files-0025": {"rule: Hadoop crashes without an alpha", importsAs("root.etl", queue{Weights: table{"east": 1}, SplitWeights: table{"east": 1}, Alpha: 1})},
	"files-0038": {"rule: Hadoop keeps spaces, so the names match no subcluster", importsAs("root.etl", queue{Weights: table{"east": 0.5, "west": 0.5}, SplitWeights: table{"east": 1}, Alpha: 0.5})},
	"files-0048": {"rule: room comes from nodes, not from a cluster's totals", checkMetricsAreNotNodes},
	"files-0049": {"rule: room comes from nodes, not from a cluster's totals", checkMetricsAreNotNodes},
	"files-0050": {"rule: the load route reads free memory from nodes, less reservations", checkMetricsAreNotNodes},
	"files-0051": {"rule: the load route reads free memory from nodes, less reservations", checkMetricsAreNotNodes},
	"files-0056": {"rule: Hadoop takes a submission with nothing to launch, and fails it later", submissionRefusedWith("am-container-spec")},
	"files-0058": {"quirk 21: Hadoop drops the GPU of a submission silently", submissionRefusedWith("would drop yarn.io/gpu")},
}

func sample(t testing.TB, name string) []byte {
	content, err := os.ReadFile(filepath.Join("testdata", "files", name))
	must(t, err)
	return content
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}
