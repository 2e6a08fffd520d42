package main

import (
	"fmt"
	"os"
	"slices"
	"text/tabwriter"
)

// table prints a title, and returns a writer of tab-separated rows for the caller to flush.
func table(title, header string) *tabwriter.Writer {
	fmt.Printf("\n%s\n", title)
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, header)
	return w
}

// quantile is the value at or just above the fraction q of values.
func quantile(values []float64, q float64) float64 {
	return slices.Sorted(slices.Values(values))[min(int(q*float64(len(values))), len(values)-1)]
}

// figures collects each named figure over the rounds.
type figures map[string][]float64

func (f figures) add(name string, value float64) { f[name] = append(f[name], value) }

// median of an even count is the mean of the middle two, so that two rounds flatter nobody.
func (f figures) median(name string) float64 {
	sorted := slices.Sorted(slices.Values(f[name]))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func (f figures) has(names ...string) bool {
	return !slices.ContainsFunc(names, func(name string) bool { return len(f[name]) == 0 })
}

func verdict(met bool) string {
	if met {
		return "met"
	}
	return "MISSED"
}

// progress goes to standard error, so that standard output holds only the results.
func progress(format string, args ...any) { fmt.Fprintf(os.Stderr, "... "+format+"\n", args...) }
