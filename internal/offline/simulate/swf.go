package simulate

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/resources"
	"github.com/heddle-io/heddle/internal/textfile"
)

// The fields of the Standard Workload Format that are read, counted from 0. A job is one line of
// swfFields numbers, in which -1 is unknown, and a comment starts with a semicolon.
const (
	swfJob, swfSubmit, swfRunTime, swfProcessors        = 0, 1, 3, 4
	swfWantedProcessors, swfWantedTime, swfWantedMemory = 7, 8, 9
	swfUser, swfStatus                                  = 11, 10
	swfFields                                           = 18
)

var (
	swfName   = regexp.MustCompile(`(?i)\.swf(\.gz)?$`)
	swfStart  = regexp.MustCompile(`^(\s*;[^\r\n]*[\r\n])*\s*(-?[\d.]+[ \t]+){17}-?\d`)
	swfHeader = regexp.MustCompile(`;\s*(MaxNodes|MaxProcs):\s*(\d+)`)
	lineEnds  = strings.NewReplacer("\r\n", "\n", "\r", "\n")
)

func isSWF(path string, text []byte) bool { return swfName.MatchString(path) || swfStart.Match(text) }

// readSWF makes a job of each line: a container of one core for each processor, in a queue for each user.
// Memory is left out unless the nodes have some.
func (t *Trace) readSWF(path string, text []byte, withMemory bool) error {
	number, incomplete, overlong := 0, 0, 0
	lines := make(map[string]int)
	for line := range strings.Lines(lineEnds.Replace(string(text))) {
		number++
		data, _, _ := strings.Cut(line, ";")
		texts := strings.Fields(data)
		if len(texts) == 0 {
			continue
		}
		fields, err := swfNumbers(texts)
		if err != nil {
			return &textfile.LineError{File: path, Line: number, Err: err}
		}
		// A log of a system that swaps jobs out sums each up in one line, and adds one for each part.
		if status := fields[swfStatus]; status >= 2 && status <= 4 {
			continue
		}
		job := swfJobOf(fields, withMemory)
		job.App, job.line = "j"+texts[swfJob], number
		if first, repeated := lines[job.App]; repeated {
			return &textfile.LineError{File: path, Line: number, Err: fmt.Errorf("job %s is also on line %d", texts[swfJob], first)}
		}
		lines[job.App] = number
		if job.Submit < 0 || job.Duration <= 0 || job.Count <= 0 {
			incomplete++
			continue
		}
		// The logged time includes that taken to kill a job at its limit.
		if job.Limit > 0 && job.Duration > job.Limit {
			job.Duration = job.Limit
			overlong++
		}
		t.Jobs = append(t.Jobs, job)
	}
	if incomplete > 0 {
		t.warn("%s: jobs left out for lack of a submit time, run time or size: %s", path, count(incomplete))
	}
	if overlong > 0 {
		t.warn("%s: jobs whose run time is cut to the time that they asked for: %s", path, count(overlong))
	}
	return nil
}

// swfNumbers checks a line, and returns the fields that are read. Some logs add fields of their own.
func swfNumbers(texts []string) (fields [swfFields]float64, err error) {
	if len(texts) < swfFields {
		return fields, fmt.Errorf("a job in the Standard Workload Format has %d fields, and this line has %d", swfFields, len(texts))
	}
	for _, field := range []struct {
		index int
		name  string
		most  float64
	}{
		{swfJob, "job number", 1 << 53}, {swfSubmit, "submit time", maxSeconds}, {swfRunTime, "run time", maxSeconds},
		{swfProcessors, "processors", events.MaxCount}, {swfWantedProcessors, "requested processors", events.MaxCount},
		{swfWantedTime, "requested time", maxSeconds}, {swfWantedMemory, "requested memory", 1 << 36},
		{swfStatus, "status", 1 << 53}, {swfUser, "user", 1 << 53},
	} {
		text := texts[field.index]
		value, err := strconv.ParseFloat(text, 64)
		if inRange := value >= -1 && value <= field.most; err != nil || !inRange || len(text) > 60 {
			return fields, fmt.Errorf("field %d (%s): %q is not a number from -1 to %.0f", field.index+1, field.name, events.Clip(text, 60), field.most)
		}
		fields[field.index] = value
	}
	return fields, nil
}

func swfJobOf(fields [swfFields]float64, withMemory bool) Job {
	job := Job{
		Tenant: events.DefaultTenant, Queue: events.DefaultQueue,
		Submit: duration(fields[swfSubmit]), Duration: duration(fields[swfRunTime]),
		Count:    cmp.Or(max(int32(fields[swfWantedProcessors]), 0), int32(fields[swfProcessors])),
		Resource: resources.Resource{{Name: resources.VCores, Value: 1}},
	}
	if limit := duration(fields[swfWantedTime]); limit >= time.Millisecond {
		job.Limit = limit
	}
	if user := fields[swfUser]; user >= 0 {
		job.Queue = "u" + strconv.FormatFloat(user, 'f', 0, 64)
	}
	if kibibytes := int64(fields[swfWantedMemory]); withMemory && kibibytes > 0 {
		job.Resource = resources.Resource{{Name: resources.Memory, Value: (kibibytes + 1023) / 1024}, job.Resource[0]}
	}
	return job
}

// readSWFMachine makes one subcluster of the machine that a log's header describes.
func (t *Trace) readSWFMachine(path string, text []byte) error {
	var nodes, processors int
	for _, match := range swfHeader.FindAllSubmatch(text, -1) {
		value, _ := strconv.Atoi(string(match[2])) // too many digits give the greatest int, which is refused below
		if bytes.Equal(match[1], []byte("MaxNodes")) {
			nodes = value
		} else {
			processors = value
		}
	}
	processors = cmp.Or(processors, nodes)
	if nodes == 0 || processors%nodes != 0 {
		nodes = processors
	}
	if nodes == 0 || nodes > events.MaxNodes || processors > events.MaxCount {
		return fmt.Errorf("%s: the header has no MaxProcs or MaxNodes from 1 to %d, so give the nodes with --nodes", path, events.MaxNodes)
	}
	capacity := resources.Resource{{Name: resources.VCores, Value: int64(processors / nodes)}}
	t.Subclusters = []Subcluster{{Name: "machine", Groups: []NodeGroup{{Nodes: nodes, Capacity: capacity}}}}
	return nil
}
