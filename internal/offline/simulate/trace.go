package simulate

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/resources"
	"github.com/heddle-io/heddle/internal/textfile"
)

// Trace is some jobs, and the subclusters to run them on. Nothing changes it once it is read.
type Trace struct {
	Jobs        []Job // in order of submission; at least one
	Subclusters []Subcluster
	// Warnings name what was in the files and is not simulated.
	Warnings []string
}

// Job is one application, whose containers start and end together.
type Job struct {
	Tenant, App, Queue string
	Home               string // the subcluster that it prefers, if any
	Label              events.Labels
	Submit, Duration   time.Duration
	Limit              time.Duration // its max_runtime, or zero
	Priority, Count    int32
	Resource           resources.Resource // of each container

	line int
}

// Subcluster is the nodes of one subcluster.
type Subcluster struct {
	Name   string
	Groups []NodeGroup
}

// NodeGroup is a number of equal nodes.
type NodeGroup struct {
	Nodes    int
	Label    string
	Capacity resources.Resource
}

// ReadTrace reads jobs, as CSV or in the Standard Workload Format, and nodes as CSV. Either may be gzipped.
// With no nodesPath, the nodes are those in the header of an SWF file. A resource column matches a
// declared type, or a column of the other file, in any letter case.
func ReadTrace(jobsPath, nodesPath string, declared []string) (*Trace, error) {
	text, err := readText(jobsPath)
	if err != nil {
		return nil, err
	}
	t, swf := &Trace{}, isSWF(jobsPath, text)
	var types []string
	switch {
	case len(bytes.TrimSpace(text)) == 0:
		err = fmt.Errorf("%s is empty", jobsPath)
	case nodesPath != "":
		types, err = t.readNodes(nodesPath, declared)
	case swf:
		types, err = []string{resources.VCores}, t.readSWFMachine(jobsPath, text)
	default:
		err = fmt.Errorf("%s is not in the Standard Workload Format, so give the nodes with --nodes", jobsPath)
	}
	switch {
	case err != nil:
	case !swf:
		err = t.readJobs(jobsPath, text, types, declared)
	case !slices.Contains(types, resources.VCores):
		err = fmt.Errorf("%s needs a vcores column, since the jobs of %s ask for processors", nodesPath, jobsPath)
	default:
		err = t.readSWF(jobsPath, text, slices.Contains(types, resources.Memory))
	}
	if err != nil {
		return nil, err
	}
	if len(t.Jobs) == 0 {
		return nil, fmt.Errorf("%s has no jobs", jobsPath)
	}
	t.warnOfLabels()
	slices.SortFunc(t.Jobs, func(a, b Job) int { return cmp.Or(cmp.Compare(a.Submit, b.Submit), a.line-b.line) })
	return t, nil
}

// HasLimits tells whether any job has a run-time limit.
func (t *Trace) HasLimits() bool {
	return slices.ContainsFunc(t.Jobs, func(job Job) bool { return job.Limit > 0 })
}

// readText returns the text of a file, unpacked if it is gzipped.
func readText(path string) ([]byte, error) {
	const gzipMagic = "\x1f\x8b"
	text, err := textfile.ReadFile(path, maxFileBytes)
	if err != nil || !bytes.HasPrefix(text, []byte(gzipMagic)) {
		return text, err
	}
	unpacked, err := gzip.NewReader(bytes.NewReader(text))
	if err == nil {
		text, err = textfile.Read("unpacked", unpacked, maxFileBytes)
	}
	if err != nil {
		return nil, fmt.Errorf("unpack %s: %w", path, err)
	}
	return text, nil
}

// readNodes returns the resource types that the file has columns for.
func (t *Trace) readNodes(path string, declared []string) ([]string, error) {
	text, err := readText(path)
	if err != nil {
		return nil, err
	}
	sheet, err := t.openSheet(path, text, layout{required: []string{"subcluster", "nodes"}, optional: []string{"label"}}, declared)
	if err != nil {
		return nil, err
	}
	total := 0
	for row := range sheet.rows {
		name := row.text("subcluster", "")
		row.check("subcluster", events.CheckIdentity("subcluster", name))
		t.warnOfSum(row, name)
		group := NodeGroup{Nodes: int(row.whole("nodes", "", 0, events.MaxNodes)), Capacity: row.resource()}
		if group.Label = row.text("label", ""); group.Label != "" {
			row.check("label", checkName(group.Label))
		}
		total += group.Nodes
		if total > events.MaxNodes {
			row.check("nodes", fmt.Errorf("this makes more than the limit of %d nodes", events.MaxNodes))
		}
		if group.Nodes == 0 {
			continue
		}
		at := t.findSubcluster(name)
		if at < 0 {
			at, t.Subclusters = len(t.Subclusters), append(t.Subclusters, Subcluster{Name: name})
		}
		if at >= events.MaxSubclusters {
			row.check("subcluster", fmt.Errorf("this makes more than the limit of %d subclusters", events.MaxSubclusters))
		}
		t.Subclusters[at].Groups = append(t.Subclusters[at].Groups, group)
	}
	if sheet.err == nil && total == 0 {
		return nil, fmt.Errorf("%s has no nodes", path)
	}
	return sheet.typeNames(), sheet.err
}

func (t *Trace) findSubcluster(name string) int {
	return slices.IndexFunc(t.Subclusters, func(s Subcluster) bool { return strings.EqualFold(s.Name, name) })
}

func (t *Trace) readJobs(path string, text []byte, nodeTypes, declared []string) error {
	sheet, err := t.openSheet(path, text, layout{
		required: []string{"app", "submit_s", "duration_s"},
		optional: []string{"queue", "home", "count", "tenant", "priority", "max_runtime_s", "label"},
	}, slices.Concat(nodeTypes, declared))
	if err != nil {
		return err
	}
	// Every real node has memory and cores, so leaving them out means that they are not of interest.
	// Leaving out a custom type means that the nodes have none.
	for _, name := range []string{resources.Memory, resources.VCores} {
		if !slices.Contains(nodeTypes, name) && sheet.dropType(name) {
			t.warn("the jobs' %s column is ignored, because the nodes have no such column", name)
		}
	}

	lines := make(map[appName]int)
	homes := map[string]string{"": ""}
	unknownHomes := make(map[string]bool)
	for row := range sheet.rows {
		job := readJob(row)
		t.warnOfSum(row, job.App)
		if first, repeated := lines[appName{job.Tenant, job.App}]; repeated {
			row.check("app", fmt.Errorf("%q is also on line %d, and each job needs its own name", job.App, first))
		}
		lines[appName{job.Tenant, job.App}] = job.line

		if _, seen := homes[job.Home]; !seen {
			homes[job.Home] = ""
			if at := t.findSubcluster(job.Home); at >= 0 {
				homes[job.Home] = t.Subclusters[at].Name
			} else {
				unknownHomes[job.Home] = true
			}
		}
		job.Home = homes[job.Home]
		t.Jobs = append(t.Jobs, job)
	}
	if sheet.err != nil {
		return sheet.err
	}
	if len(unknownHomes) > 0 {
		names := strings.Join(slices.Sorted(maps.Keys(unknownHomes)), ", ")
		t.warn("some jobs run without a preference, because their home has no nodes: %s", events.Clip(names, 200))
	}
	return nil
}

func readJob(row row) Job {
	job := Job{
		App:      row.text("app", ""),
		Submit:   row.seconds("submit_s"),
		Duration: row.seconds("duration_s"),
		Tenant:   row.text("tenant", events.DefaultTenant),
		Queue:    row.text("queue", events.DefaultQueue),
		Home:     row.text("home", ""),
		Priority: int32(row.whole("priority", "0", math.MinInt32, math.MaxInt32)),
		Count:    int32(row.whole("count", "1", 1, events.MaxCount)),
		Resource: row.resource(),
		line:     row.Line,
	}
	if row.text("max_runtime_s", "") != "" {
		job.Limit = row.seconds("max_runtime_s")
		if job.Limit < time.Millisecond {
			row.check("max_runtime_s", errors.New("a limit is at least 0.001; leave the cell empty for none"))
		}
	}
	if labels := row.text("label", ""); labels != "" {
		for label := range strings.SplitSeq(labels, ",") {
			label = strings.TrimSpace(label)
			row.check("label", checkName(label))
			job.Label = append(job.Label, label)
		}
		if len(job.Label) > events.MaxLabels {
			row.check("label", fmt.Errorf("a job has at most %d labels", events.MaxLabels))
		}
	}
	row.check("app", checkName(job.App))
	row.check("queue", checkName(job.Queue))
	row.check("tenant", events.CheckIdentity("tenant", job.Tenant))
	return job
}

var errEmpty = errors.New("the cell is empty")

func checkName(name string) error {
	switch {
	case name == "":
		return errEmpty
	case len(name) > events.MaxNameBytes:
		return fmt.Errorf("a name has at most %d bytes", events.MaxNameBytes)
	}
	return nil
}

// warnOfLabels names the labels that jobs ask for and no node has. Letter case matters in them.
func (t *Trace) warnOfLabels() {
	unknown := make(map[string]bool)
	for _, job := range t.Jobs {
		for _, label := range job.Label {
			unknown[label] = true
		}
	}
	delete(unknown, events.Any)
	for _, subcluster := range t.Subclusters {
		for _, group := range subcluster.Groups {
			delete(unknown, group.Label)
		}
	}
	if len(unknown) > 0 {
		t.warn("some jobs ask for a label that no node has: %s", events.Clip(strings.Join(slices.Sorted(maps.Keys(unknown)), ", "), 200))
	}
}

// warnOfSum points out what looks like a spreadsheet's row of totals.
func (t *Trace) warnOfSum(row row, name string) {
	if strings.EqualFold(name, "total") {
		t.warn("%s:%d: the row %q is simulated like any other; remove it if it is a sum", row.sheet.path, row.Line, name)
	}
}

func (t *Trace) warn(format string, args ...any) {
	t.Warnings = append(t.Warnings, fmt.Sprintf(format, args...))
}
