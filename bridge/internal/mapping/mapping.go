// Package mapping remembers the users or namespaces that tenants have been mapped to. A container stays where it
// was started, so a backend that looked only where its tenant is mapped now would call it absent while it ran.
package mapping

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/google/renameio/v2"

	"github.com/heddle-io/heddle/bridge"
)

// History has all that each tenant has been mapped to, the latest first. The key "*" covers the rest.
type History map[string][]string

// Extend adds the mapping of this run to the history in a bridge's state folder, and returns that.
func Extend(dir string, now bridge.Tenants) (History, error) {
	path, h := filepath.Join(dir, "tenants.json"), History{}
	stored, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if err == nil && (json.Unmarshal(stored, &h) != nil || h == nil) {
		return nil, fmt.Errorf("%s is damaged: remove it, and the bridge will look for jobs only where their tenants are mapped now", path)
	}
	rest := h["*"]
	for tenant := range now {
		if h[tenant] == nil {
			h[tenant] = rest
		}
	}
	for tenant, earlier := range h {
		if value, err := now.Lookup(tenant); err == nil {
			h[tenant] = append([]string{value}, slices.DeleteFunc(slices.Clone(earlier), func(v string) bool { return v == value })...)
		}
	}
	if stored, err = json.Marshal(h, json.Deterministic(true)); err != nil {
		return nil, err
	}
	return h, renameio.WriteFile(path, stored, 0o600, renameio.WithTempDir(dir))
}

// Of returns where a tenant's containers may be. Those of an unknown tenant, such as "", may be anywhere.
func (h History) Of(tenant string) []string {
	for _, key := range []string{tenant, "*"} {
		if values := h[key]; len(values) > 0 && tenant != "" {
			return values
		}
	}
	return h.All()
}

// All returns where any container may be.
func (h History) All() []string {
	all := slices.Concat(slices.Collect(maps.Values(h))...)
	slices.Sort(all)
	return slices.Compact(all)
}
