package resolver

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"unicode"
)

// MaxMachines bounds a machine list.
const MaxMachines = 1_000_000

const (
	maxNameBytes     = 255
	maxIdentityBytes = 64
)

// Machine is a node and where it stands. Rack may be empty.
type Machine struct {
	Node       string `json:"node"`
	Subcluster string `json:"subcluster"`
	Rack       string `json:"rack,omitempty"`
}

// Check reports why a machine cannot be listed.
func (m Machine) Check() error {
	if m.Node == "" {
		return errors.New("the node is missing")
	}
	if m.Subcluster == "" {
		return errors.New("the subcluster is missing")
	}
	return cmp.Or(checkName("node", m.Node), CheckIdentity("subcluster", m.Subcluster), checkName("rack", m.Rack))
}

func checkName(kind, name string) error {
	switch {
	case len(name) > maxNameBytes:
		return fmt.Errorf("%s %.40q... is longer than %d bytes", kind, name, maxNameBytes)
	case name == "*":
		return fmt.Errorf(`"*" means anywhere, and cannot name a %s`, kind)
	case strings.ContainsFunc(name, unicode.IsControl):
		return fmt.Errorf("%s %q has a control character", kind, name)
	}
	return nil
}

// CheckIdentity reports why a name cannot be that of a subcluster or a tenant, which is the kind. Such
// names become subject tokens.
func CheckIdentity(kind, name string) error {
	foreign := func(r rune) bool {
		return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '-' && r != '_'
	}
	if name == "" || len(name) > maxIdentityBytes || strings.ContainsFunc(name, foreign) {
		return fmt.Errorf("%.80q cannot name a %s: use up to %d letters, digits, '-' and '_'", name, kind, maxIdentityBytes)
	}
	return nil
}
