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

// ValidIdentity reports whether a name can be that of a subcluster, a tenant or an operator, and so a
// subject token.
func ValidIdentity(name string) bool {
	for i := range len(name) {
		if c := name[i]; (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') && (c < '0' || c > '9') && c != '-' && c != '_' {
			return false
		}
	}
	return name != "" && len(name) <= maxIdentityBytes
}

// CheckIdentity is ValidIdentity with an error that names the kind of name.
func CheckIdentity(kind, name string) error {
	if !ValidIdentity(name) {
		return fmt.Errorf("%.80q cannot name a %s: use up to %d letters, digits, '-' and '_'", name, kind, maxIdentityBytes)
	}
	return nil
}
