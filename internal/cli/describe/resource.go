package describe

import (
	"math"
	"strconv"
	"strings"

	"github.com/heddle-io/heddle/internal/resources"
)

// Resource lists amounts, as in "4Gi memory, 2 vcores". It leaves out those that are zero.
func Resource(r resources.Resource) string {
	var parts []string
	for _, amount := range r {
		if amount.Value != 0 {
			parts = append(parts, Amount(amount)+" "+amount.Name)
		}
	}
	return strings.Join(parts, ", ")
}

// Amount gives memory in a unit that keeps it short, to one decimal, and anything else as it is.
func Amount(a resources.Amount) string {
	if a.Name != resources.Memory || a.Unit != "" || a.Decimals != 0 || a.Value == 0 {
		return a.String()
	}
	size, units := float64(a.Value), []string{"Mi", "Gi", "Ti", "Pi"}
	for size >= 1024 && len(units) > 1 {
		size, units = size/1024, units[1:]
	}
	return strconv.FormatFloat(math.Round(size*10)/10, 'f', -1, 64) + units[0]
}
