package simulate

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

var english = message.NewPrinter(language.English)

// Warnings says where the waits leave jobs out, since a policy that drops its slowest looks the better.
func Warnings(results []*Result) []string {
	var warnings []string
	for _, r := range results {
		var causes []string
		for _, reason := range slices.Sorted(maps.Keys(r.RejectedBy)) {
			causes = append(causes, fmt.Sprintf("%s rejected as %s", count(r.RejectedBy[reason]), reason))
		}
		if r.Stranded > 0 {
			causes = append(causes, count(r.Stranded)+" stranded where nothing can ever start them")
		}
		if unstarted := r.Completed + r.TimedOut - r.Ran; unstarted > 0 {
			causes = append(causes, count(unstarted)+" timed out in a subcluster's own queue")
		}
		if len(causes) > 0 {
			warnings = append(warnings, fmt.Sprintf("%s: the waits leave out the jobs that never ran: %s", r.Name, strings.Join(causes, ", ")))
		}
	}
	return warnings
}

func seconds(value float64) string { return decimal(value) + " s" }

// decimal keeps a tenth where that is a hundredth of the value or more.
func decimal(value float64) string {
	if value > 0 && value < 100 {
		return fmt.Sprintf("%.1f", value)
	}
	return english.Sprintf("%.0f", value)
}

func factor(value float64) string {
	if value < 10 {
		return fmt.Sprintf("%.2f", value)
	}
	return decimal(value)
}

func count(n int) string { return english.Sprint(n) }

func percent(part float64) string { return fmt.Sprintf("%.1f%%", 100*part) }

// short writes the number at an axis's mark.
func short(value float64) string {
	if value >= 1000 {
		return english.Sprintf("%.0f", value)
	}
	return strconv.FormatFloat(math.Round(value*1e6)/1e6, 'f', -1, 64)
}
