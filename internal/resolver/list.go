package resolver

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/heddle-io/heddle/internal/textfile"
)

const (
	maxListBytes = 128 << 20
	maxSkipped   = 10_000
)

// ReadList reads a machine list: rows of node,subcluster,rack, in any of the shapes that textfile.Rows
// takes. A header row may name the columns, in any order and among others, and a title may stand above it.
// The first bad row fails the whole list with a *textfile.LineError.
func ReadList(path string) ([]Machine, error) {
	machines, skipped, err := ReadListLeniently(path)
	if len(skipped) > 0 {
		return nil, skipped[0]
	}
	return machines, err
}

// ReadListLeniently is ReadList for a file that YARN has been using. Like YARN it passes over bad rows,
// but it says which and why.
func ReadListLeniently(path string) (machines []Machine, skipped []*textfile.LineError, err error) {
	text, err := textfile.ReadFile(path, maxListBytes)
	if err != nil {
		return nil, nil, err
	}
	return ParseList(path, text)
}

// ParseList is ReadListLeniently for text that is already read. Errors name it as file.
func ParseList(file string, text []byte) (machines []Machine, skipped []*textfile.LineError, err error) {
	if len(bytes.TrimSpace(text)) == 0 {
		// This is what a failed export leaves, and taking it would drop every machine.
		return nil, nil, fmt.Errorf("%s is empty; to list no machines, put a # comment in it", file)
	}
	layout := columns{node: 0, subcluster: 1, rack: 2, count: 3}
	headed := false
	for row := range textfile.Rows(text) {
		// Only a repeat of the header is looked for among the machines, as when two exports were joined.
		if len(machines) == 0 || isHeading(row.Cell(layout.node), nodeHeadings) {
			if header, ok := readHeader(row); ok {
				if layout, headed = header, true; len(machines) == 0 {
					skipped = nil // a title
				}
				continue
			}
		}
		m, err := layout.machine(row)
		switch {
		case row.Fatal:
			return nil, skipped, &textfile.LineError{File: file, Line: row.Line, Err: err}
		case len(skipped) == maxSkipped:
			return nil, skipped, fmt.Errorf("this is not a machine list: %d rows are bad, the first being %w", maxSkipped, skipped[0])
		case err != nil:
			skipped = append(skipped, &textfile.LineError{File: file, Line: row.Line, Err: err})
		case len(machines) == MaxMachines:
			return nil, skipped, &textfile.LineError{File: file, Line: row.Line, Err: fmt.Errorf("more than %d machines", MaxMachines)}
		default:
			machines = append(machines, m)
		}
	}
	if !headed {
		if err := checkColumnOrder(machines); err != nil {
			return nil, skipped, fmt.Errorf("%s: %w", file, err)
		}
	}
	return machines, skipped, nil
}

// checkColumnOrder refuses a list whose nodes are evidently not in its first column: that column keeps
// repeating, and another has more names than it. A single repeat proves nothing, since a node may have moved.
func checkColumnOrder(machines []Machine) error {
	const sampleRows = 1000
	sample := machines[:min(len(machines), sampleRows)]
	nodes, subclusters, racks := map[string]bool{}, map[string]bool{}, map[string]bool{}
	for _, m := range sample {
		nodes[m.Node], subclusters[m.Subcluster], racks[m.Rack] = true, true, true
	}
	if len(sample)-len(nodes) < 2 || len(nodes) >= max(len(subclusters), len(racks)) {
		return nil
	}
	return fmt.Errorf("the columns seem to be in another order, since the first %d rows give fewer nodes (%d) than subclusters (%d) "+
		"or racks (%d): write node,subcluster,rack, or name the columns in a header", len(sample), len(nodes), len(subclusters), len(racks))
}

// columns says where a row has each field. rack is -1 under a header that names none.
type columns struct{ node, subcluster, rack, count int }

var (
	nodeHeadings       = []string{"node", "nodename", "nodeid", "host", "hostname", "machine", "machinename"}
	subclusterHeadings = []string{"subcluster", "subclusterid", "subclustername", "cluster", "clusterid", "clustername"}
	rackHeadings       = []string{"rack", "rackname", "rackid"}
)

func isHeading(cell string, headings []string) bool {
	return slices.Contains(headings, textfile.Heading(cell))
}

func readHeader(row textfile.Row) (columns, bool) {
	find := func(headings []string) int {
		return slices.IndexFunc(row.Cells, func(cell string) bool { return isHeading(cell, headings) })
	}
	c := columns{find(nodeHeadings), find(subclusterHeadings), find(rackHeadings), len(row.Cells)}
	if c == (columns{0, 1, -1, 3}) {
		c.rack = 2 // the usual three columns, whatever the third is called
	}
	return c, c.node >= 0 && c.subcluster >= 0
}

func (c columns) machine(row textfile.Row) (Machine, error) {
	if row.Err != nil {
		return Machine{}, row.Err
	}
	m := Machine{Node: row.Cell(c.node), Subcluster: row.Cell(c.subcluster), Rack: row.Cell(c.rack)}
	switch {
	case len(row.Cells) == 1:
		return m, fmt.Errorf("%.80q is not node,subcluster,rack: separate the fields with commas, or start a comment with #", row.Cells[0])
	case len(row.Cells) > c.count:
		return m, fmt.Errorf("the row has %d fields where %d are expected (node,subcluster,rack)", len(row.Cells), c.count)
	case strings.HasPrefix(m.Node, "/"):
		return m, fmt.Errorf("%.80q is a rack, not a node: write node,subcluster,rack, or name the columns in a header", m.Node)
	case m.Rack == "" && c.rack >= 0:
		return m, errors.New("the rack is missing: a row is node,subcluster,rack")
	}
	return m, m.Check()
}
