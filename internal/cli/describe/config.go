package describe

import (
	"math"

	"github.com/heddle-io/heddle/internal/config"
	"github.com/heddle-io/heddle/internal/resources"
)

// Capacity is a part of a federation: a subcluster has Times this much.
type Capacity struct {
	Subcluster string
	Times      int
	Resource   resources.Resource
}

// ConfigWarnings says what in a config does not suit a federation of these parts.
func ConfigWarnings(c *config.Config, parts []Capacity) []string {
	var names, types []string
	catalog := resources.NewCatalog()
	var total resources.Vector
	for _, part := range parts {
		names = append(names, part.Subcluster)
		// The parts have passed a router's catalog, so they fit this one.
		for _, a := range part.Resource {
			types = append(types, a.Name)
			_, _ = catalog.Declare(a.Name, a.Unit)
		}
		amounts, _ := catalog.Vector(nil, part.Resource, resources.RoundDown)
		total = append(total, make(resources.Vector, catalog.Len()-len(total))...)
		for i, amount := range amounts {
			total[i] += min(amount, (math.MaxInt64-total[i])/int64(part.Times)) * int64(part.Times)
		}
	}
	return c.Warnings(names, types, catalog.Resource(total))
}
