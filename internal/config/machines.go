package config

import (
	"cmp"
	"strings"

	"github.com/heddle-io/heddle/internal/resolver"
)

var machineKeys = []string{"node", "subcluster", "rack"}

const machineHint = `"node,subcluster,rack" or a table with those keys`

func readMachines(list value) ([]resolver.Machine, error) {
	if list.raw.Kind() == '"' {
		return nil, list.errorf("a path can stand here only in a file: apply that file with `heddle config apply`, " +
			"or list the machines")
	}
	var machines []resolver.Machine
	err := list.items(resolver.MaxMachines, func(v value) error {
		m, err := readMachine(v)
		if err != nil {
			return err
		}
		if err := m.Check(); err != nil {
			return v.errorf("%v", err)
		}
		machines = append(machines, m)
		return nil
	})
	return machines, err
}

func readMachine(v value) (m resolver.Machine, err error) {
	if v.raw.Kind() == '{' {
		keys, err := v.fields(machineKeys)
		name := func(v value) (string, error) { return v.text("a name") }
		err = cmp.Or(err,
			set(&m.Node, keys["node"], name),
			set(&m.Subcluster, keys["subcluster"], name),
			set(&m.Rack, keys["rack"], name))
		return m, err
	}
	line, err := v.text(machineHint)
	if err != nil {
		return m, err
	}
	m, ok := splitMachine(line)
	if !ok {
		return m, v.expected(machineHint)
	}
	return m, nil
}

func splitMachine(line string) (m resolver.Machine, ok bool) {
	node, rest, found := strings.Cut(line, ",")
	subcluster, rack, _ := strings.Cut(rest, ",")
	m = resolver.Machine{Node: strings.TrimSpace(node), Subcluster: strings.TrimSpace(subcluster), Rack: strings.TrimSpace(rack)}
	return m, found && !strings.Contains(rack, ",")
}

// InlineMachines returns the value of `machines` for a list: each machine as a line, which is half the size
// of a table, unless a comma in a name calls for the table.
func InlineMachines(machines []resolver.Machine) []any {
	inline := make([]any, len(machines))
	for i, m := range machines {
		line := strings.TrimSuffix(m.Node+","+m.Subcluster+","+m.Rack, ",")
		if back, ok := splitMachine(line); ok && back == m {
			inline[i] = line
		} else {
			inline[i] = m
		}
	}
	return inline
}
