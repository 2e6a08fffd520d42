package simulate

import (
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

const (
	cleanJobs  = "app,submit_s,duration_s,home,memory,gpu\nb,2.5,60,east,4Gi,1\na,1,30,,512,\n"
	cleanNodes = "subcluster,nodes,memory,gpu\neast,2,64Gi,8\n"
)

func TestFilesAsSpreadsheetsSaveThemReadTheSame(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(cleanJobs, ",", "\t"))
	want := traceOf(t, cleanJobs, cleanNodes)
	if want.Jobs[0].App != "a" || want.Jobs[1].Submit.Seconds() != 2.5 || want.Jobs[1].Resource[0].Value != 4096 {
		t.Fatalf("%+v", want.Jobs)
	}
	for name, jobs := range map[string]string{
		"mark and CRLF": "\ufeff" + strings.ReplaceAll(cleanJobs, "\n", "\r\n"),
		"UTF-16":        utf16,
		"semicolons":    strings.ReplaceAll(cleanJobs, ",", ";"),
		"decimal comma": strings.NewReplacer(",", ";", ".", ",").Replace(cleanJobs),
		"title":         "Jobs of March,,,,,\n,,,,,\n" + cleanJobs + ",,,,,\n",
		"by hand":       "GPU, App ,Submit (s),Duration S,HOME,Memory,\n1,\"b\",2.50,6e1,East,4 Gi,\n,a,1.0,30,,512\n",
	} {
		got := traceOf(t, jobs, cleanNodes)
		for i := range got.Jobs {
			got.Jobs[i].line = want.Jobs[i].line
		}
		if !reflect.DeepEqual(got, want) {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

func TestBadFileIsNamedByLineAndColumn(t *testing.T) {
	const head = "app,submit_s,duration_s,count,memory\n"
	for _, c := range []struct{ jobs, nodes, line, words string }{
		{head + "a,0,1,1,1\nb,soon,1,1,1", cleanNodes, "3", `column 2 (submit_s): "soon"`},
		{head + "a,0,-1,1,1", cleanNodes, "2", "column 3 (duration_s): -1 is not between"},
		{"app;submit_s;duration_s;gpu\na;0;2.760;1", cleanNodes, "2", `column 3 (duration_s): "2.760" could be`},
		{head + `a,0,"2,760",1,1`, cleanNodes, "2", `column 3 (duration_s): "2,760" is not a plain number`},
		{head + "a,0,NaN,1,1", cleanNodes, "2", "column 3 (duration_s)"},
		{head + "a,0", cleanNodes, "2", "column 3 (duration_s): the cell is empty"},
		{head + "a,0,1,1.5,1", cleanNodes, "2", "column 4 (count): 1.5 is not a whole number"},
		{head + "a,0,1,1,4gb", cleanNodes, "2", `column 5 (memory): "4gb": unclear unit`},
		{head + "a,0,1,1,1,7", cleanNodes, "2", `column 6 has the value "7"`},
		{head + "a,0,1,1,1\na,0,1,1,1", cleanNodes, "3", `column 1 (app): "a" is also on line 2`},
		{"app,submit_s,memory\n", cleanNodes, "1", "no column duration_s"},
		{"app,submit_s,duration_s,gpu,gpu\n", cleanNodes, "1", "column 5 (gpu): column 4 is gpu too"},
		{"app,submit_s,duration_s\n", cleanNodes, "1", "no column for a resource"},
		{cleanJobs, "subcluster,nodes,gpu\nus east,1,8", "2", "column 1 (subcluster)"},
		{cleanJobs, "subcluster,nodes,gpu\na,600000,8\nb,600000,8", "3", "column 2 (nodes): this makes more than the limit"},
		{"app,submit_s,duration_s,gpu\na,0,1,two", cleanNodes, "2", `column 4 (gpu): "two"`},
		{"app,submit_s,duration_s,gpu,scratch\na,0,1,1,4gb", cleanNodes, "2", `column 5 (scratch): "4gb"`},
		{"app,submit_s,duration_s,gpu,max_runtime_s\na,0,1,1,0", cleanNodes, "2", "column 5 (max_runtime_s): a limit is at least"},
		{"app,submit_s,duration_s,gpu,label\na,0,1,1,\"x,\"", cleanNodes, "2", "column 5 (label)"},
		{head, cleanNodes, "", "has no jobs"},
		{"", cleanNodes, "", "is empty"},
	} {
		_, err := readTrace(t, c.jobs, c.nodes)
		if err == nil || !strings.Contains(err.Error(), c.words) || c.line != "" && !strings.Contains(err.Error(), ".csv:"+c.line+":") {
			t.Errorf("got %v, want line %s and %s", err, c.line, c.words)
		}
	}
}

func TestWhatIsNotSimulatedIsWarnedOf(t *testing.T) {
	trace := traceOf(t, cleanJobs, "subcluster,nodes,gpu\nwest,1,8\nTotal,1,8")
	warnings := strings.Join(trace.Warnings, "\n")
	if !strings.Contains(warnings, "memory column is ignored") || !strings.Contains(warnings, "no nodes: east") ||
		!strings.Contains(warnings, `nodes.csv:3: the row "Total"`) {
		t.Errorf("warnings: %s", warnings)
	}
	if result := resultOf(t, trace, scenarioOf(t, "")); result.Completed != 2 {
		t.Errorf("%+v", result)
	}
}

func TestColumnOfTextIsPassedOverWithAWarning(t *testing.T) {
	trace := traceOf(t, `app,Submitted by,submit_s,duration_s,home,memory,gpu,notes,day
b,Ann,2.5,60,east,4Gi,1,second try,2026-03-01
a,Bo,1,30,,512,,,2026-03-01
`, "subcluster,nodes,memory,gpu,site\neast,2,64Gi,8,Paris\n")
	want := traceOf(t, cleanJobs, cleanNodes)
	if !reflect.DeepEqual(trace.Jobs, want.Jobs) || !reflect.DeepEqual(trace.Subclusters, want.Subclusters) {
		t.Errorf("%+v", trace)
	}
	if len(trace.Warnings) != 4 || !strings.Contains(trace.Warnings[1], "column 2 (Submitted by) is passed over") {
		t.Errorf("warnings: %q", trace.Warnings)
	}
}

func TestLimitsAndLabelsAreRead(t *testing.T) {
	trace := traceOf(t, "app,submit_s,duration_s,gpu,Max runtime (s),label\na,0,1,1,90.5,\"h100, *\"\nb,0,1,1,,\n", cleanNodes)
	if a, b := trace.Jobs[0], trace.Jobs[1]; a.Limit.Seconds() != 90.5 || strings.Join(a.Label, "|") != "h100|*" || b.Limit != 0 || b.Label != nil {
		t.Errorf("%+v", trace.Jobs)
	}
	if len(trace.Warnings) != 1 || !strings.HasSuffix(trace.Warnings[0], "no node has: h100") {
		t.Errorf("warnings: %q", trace.Warnings)
	}
}

func TestAGPUColumnInCapitalsIsTheTypeThatConfigsName(t *testing.T) {
	trace := traceOf(t, "APP,SUBMIT_S,DURATION_S,YARN.IO/GPU\na,0,1,2", "SUBCLUSTER,NODES,YARN.IO/GPU\nx,1,8")
	if gpus, _ := trace.Jobs[0].Resource.Get("yarn.io/gpu"); gpus.Value != 2 {
		t.Errorf("%v", trace.Jobs[0].Resource)
	}
}
