package simulate

import (
	"fmt"
	"math"
	"slices"
)

// Table is figures in words, for a terminal or the report.
type Table struct {
	Header []string
	Rows   [][]Cell
}

// Cell is one figure. Where scenarios are compared, Mark is a star for the best, and else the ratio to it.
type Cell struct {
	Text, Mark string
	Best       bool
}

// addColumn adds a heading, and a cell for each item.
func addColumn[T any](table *Table, heading string, items []T, text func(T) string) {
	if table.Rows == nil {
		table.Rows = make([][]Cell, len(items))
	}
	table.Header = append(table.Header, heading)
	for i, item := range items {
		table.Rows[i] = append(table.Rows[i], Cell{Text: text(item)})
	}
}

// figure is one of the numbers that sum up waits. Less is better.
type figure struct {
	heading string
	of      func(Waits) float64
	format  func(float64) string
}

var (
	meanWait = figure{"mean wait", func(w Waits) float64 { return w.MeanS }, seconds}
	p99Wait  = figure{"p99 wait", func(w Waits) float64 { return w.P99S }, seconds}
	figures  = []figure{
		meanWait, p99Wait,
		{"longest wait", func(w Waits) float64 { return w.MaxS }, seconds},
		{"slowdown", func(w Waits) float64 { return w.SlowdownMean }, factor},
	}
)

func (f figure) text(w Waits) string {
	if w.Ran == 0 {
		return "-"
	}
	return f.format(f.of(w))
}

// Comparison returns the tables that set results side by side: their waits, and what became of the jobs.
func Comparison(results []*Result) []Table {
	name := func(r *Result) string { return r.Name }
	var waits, jobs Table
	addColumn(&waits, "scenario", results, name)
	for _, f := range figures {
		waits.compare(f, results, func(r *Result) Waits { return r.Waits })
	}
	largest := meanWait
	largest.heading = "mean, " + results[0].Largest.Size
	waits.compare(largest, results, func(r *Result) Waits { return r.Largest.Waits })

	addColumn(&jobs, "scenario", results, name)
	addColumn(&jobs, "completed", results, func(r *Result) string { return count(r.Completed) })
	if slices.ContainsFunc(results, func(r *Result) bool { return r.TimedOut > 0 }) {
		addColumn(&jobs, "timed out", results, func(r *Result) string { return count(r.TimedOut) })
	}
	addColumn(&jobs, "rejected", results, func(r *Result) string { return count(r.Rejected) })
	addColumn(&jobs, "utilisation", results, func(r *Result) string { return percent(r.Utilisation) })
	addColumn(&jobs, "locality", results, func(r *Result) string {
		if r.Locality == nil {
			return "-"
		}
		return percent(*r.Locality)
	})
	if slices.ContainsFunc(results, func(r *Result) bool { return r.Preemptions > 0 }) {
		bottleneck := results[0].Bottleneck
		addColumn(&jobs, "preemptions", results, func(r *Result) string { return count(r.Preemptions) })
		addColumn(&jobs, bottleneck+" hours wasted", results, func(r *Result) string {
			return fmt.Sprintf("%s (%.2f%%)", decimal(r.WastedHours[bottleneck]), 100*r.Wasted)
		})
	}
	return []Table{waits, jobs}
}

// compare adds a column in which the least value is marked and the others are given as multiples of it.
// Only scenarios that ran the most jobs can be best, since dropping jobs shortens the waits of the rest.
func (t *Table) compare(f figure, results []*Result, waits func(*Result) Waits) {
	addColumn(t, f.heading, results, func(r *Result) string { return f.text(waits(r)) })
	if len(results) == 1 {
		return
	}
	most, best := int(greatest(results, func(r *Result) float64 { return float64(r.Ran) })), math.Inf(1)
	for _, r := range results {
		if r.Ran == most && waits(r).Ran > 0 {
			best = min(best, f.of(waits(r)))
		}
	}
	for i, r := range results {
		cell, value := &t.Rows[i][len(t.Header)-1], f.of(waits(r))
		switch {
		case waits(r).Ran == 0 || math.IsInf(best, 1):
		case r.Ran == most && value == best:
			cell.Best, cell.Mark = true, "*"
		case best == 0:
		default:
			cell.Mark = factor(value/best) + "x"
		}
	}
}

// Notes explains the marks and the baselines of a Comparison.
func Notes(results []*Result) (notes []string) {
	if len(results) > 1 {
		notes = append(notes, "* is the best of the scenarios that ran the most jobs, and 2.00x is twice that.")
	}
	if slices.ContainsFunc(results, func(r *Result) bool { return r.Pooled }) {
		notes = append(notes, "One pool is the same nodes as a single cluster. The gap to it is what the boundaries between subclusters cost.")
	}
	if slices.ContainsFunc(results, func(r *Result) bool { return r.EASY }) {
		notes = append(notes, "EASY backfill is the usual rule of batch systems. It is told each job's limit, or its true run time if it has none.")
	}
	return notes
}

// ByQueue returns the waits of a result's queues. Beyond the 100 with most jobs, they are only in the JSON.
func ByQueue(r *Result) Table {
	const shown = 100
	queues, heading := r.Queues, "queue"
	if len(queues) > shown {
		queues, heading = queues[:shown], fmt.Sprintf("queue (%d of %s)", shown, count(len(queues)))
	}
	var table Table
	addColumn(&table, heading, queues, func(q QueueResult) string { return q.Queue })
	addColumn(&table, "jobs", queues, func(q QueueResult) string { return count(q.Jobs) })
	addColumn(&table, "completed", queues, func(q QueueResult) string { return count(q.Completed) })
	for _, f := range figures {
		addColumn(&table, f.heading, queues, func(q QueueResult) string { return f.text(q.Waits) })
	}
	if r.Preemptions > 0 {
		addColumn(&table, "preemptions", queues, func(q QueueResult) string { return count(q.Preemptions) })
	}
	return table
}

func bySubcluster(r *Result) Table {
	var table Table
	addColumn(&table, "subcluster", r.Subclusters, func(s SubclusterResult) string { return s.Subcluster })
	addColumn(&table, "completed", r.Subclusters, func(s SubclusterResult) string { return count(s.Completed) })
	for _, f := range figures {
		addColumn(&table, f.heading, r.Subclusters, func(s SubclusterResult) string { return f.text(s.Waits) })
	}
	addColumn(&table, "utilisation", r.Subclusters, func(s SubclusterResult) string { return percent(s.Utilisation) })
	return table
}
