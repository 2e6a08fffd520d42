package simulate

import (
	"bytes"
	"compress/gzip"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/heddle-io/heddle/internal/resources"
)

const cleanSWF = `; MaxNodes: 4
; MaxProcs: 16
;
  1   0  5 100  8 -1 -1  6 200 2048  1  7 1 -1 -1 -1 -1 -1
  2  10  0  62  2 -1 -1 -1  60   -1  0 -1 1 -1 -1 -1 -1 -1
  3  20  0  -1 -1 -1 -1  4  60   -1  5  7 1 -1 -1 -1 -1 -1
  4   5  0  30  1 -1 -1  1  -1   -1  1  9 1 -1 -1 -1 -1 -1
  4   5  0  12  1 -1 -1  1  -1   -1  2  9 1 -1 -1 -1 -1 -1
`

func readLog(t testing.TB, name, text string) (*Trace, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return ReadTrace(path, "", nil)
}

func gzipped(t testing.TB, text string) string {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, err := writer.Write([]byte(text))
	if err := errors.Join(err, writer.Close()); err != nil {
		t.Fatal(err)
	}
	return packed.String()
}

func TestSWFIsReadHoweverItIsSaved(t *testing.T) {
	core := resources.Resource{{Name: resources.VCores, Value: 1}}
	want := []Job{
		{Tenant: "default", App: "j1", Queue: "u7", Duration: 100 * time.Second, Limit: 200 * time.Second, Count: 6, Resource: core, line: 4},
		{Tenant: "default", App: "j4", Queue: "u9", Submit: 5 * time.Second, Duration: 30 * time.Second, Count: 1, Resource: core, line: 7},
		{Tenant: "default", App: "j2", Queue: "default", Submit: 10 * time.Second, Duration: time.Minute, Limit: time.Minute, Count: 2, Resource: core, line: 5},
	}
	for name, text := range map[string]string{
		"log.swf":     cleanSWF,
		"log.SWF.gz":  gzipped(t, cleanSWF),
		"windows.txt": "\ufeff" + strings.ReplaceAll(cleanSWF, "\n", "\r\n"),
		"old-mac.txt": strings.ReplaceAll(cleanSWF, "\n", "\r"),
		"tabs":        gzipped(t, strings.ReplaceAll(cleanSWF, " -", "\t-")),
	} {
		trace, err := readLog(t, name, text)
		if err != nil || !reflect.DeepEqual(trace.Jobs, want) {
			t.Fatalf("%s: %+v, %v", name, trace, err)
		}
		if nodes := trace.Subclusters[0].Groups[0]; nodes.Nodes != 4 || nodes.Capacity[0].Value != 4 {
			t.Errorf("%s: nodes %+v", name, nodes)
		}
		if w := trace.Warnings; len(w) != 2 || !strings.HasSuffix(w[0], "or size: 1") || !strings.HasSuffix(w[1], "asked for: 1") {
			t.Errorf("%s: warnings %q", name, w)
		}
	}
}

func TestSWFMemoryCountsWhereTheNodesHaveSome(t *testing.T) {
	trace := traceOf(t, cleanSWF, "subcluster,nodes,memory,vcores\nx,2,1Gi,8")
	if memory, _ := trace.Jobs[0].Resource.Get(resources.Memory); memory.Value != 2 {
		t.Errorf("%v", trace.Jobs[0].Resource)
	}
	if _, err := readTrace(t, cleanSWF, cleanNodes); err == nil || !strings.Contains(err.Error(), "needs a vcores column") {
		t.Errorf("got %v", err)
	}
}

func TestBadSWFIsNamedByLine(t *testing.T) {
	packed := gzipped(t, cleanSWF)
	for words, text := range map[string]string{
		"swf:9: a job in the Standard Workload Format has 18 fields, and this line has 3": cleanSWF + "5 0 0\n",
		`swf:4: field 4 (run time): "NaN"`:                                                strings.Replace(cleanSWF, "100", "NaN", 1),
		`swf:4: field 4 (run time): "-9"`:                                                 strings.Replace(cleanSWF, "100", "-9", 1),
		"swf:5: job 1 is also on line 4":                                                  strings.Replace(cleanSWF, "  2  10", "1 10", 1),
		"give the nodes with --nodes":                                                     strings.ReplaceAll(cleanSWF, "Max", ""),
		"is empty":                                                                        " \n",
		"has no jobs":                                                                     "; MaxProcs: 4\n",
		"unpack":                                                                          packed[:len(packed)/2],
	} {
		if _, err := readLog(t, "log.swf", text); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("got %v, want %s", err, words)
		}
	}
}

func FuzzSWF(f *testing.F) {
	f.Add(cleanSWF)
	f.Fuzz(func(t *testing.T, text string) {
		var trace Trace
		if trace.readSWFMachine("log.swf", []byte(text)) == nil && trace.Subclusters[0].Groups[0].Capacity[0].Value < 1 {
			t.Errorf("%+v", trace.Subclusters)
		}
		if trace.readSWF("log.swf", []byte(text), true) != nil {
			return
		}
		for _, job := range trace.Jobs {
			if job.Submit < 0 || job.Duration <= 0 || job.Count < 1 || job.Limit != 0 && job.Limit < job.Duration || checkName(job.App) != nil {
				t.Errorf("%+v", job)
			}
		}
	})
}
