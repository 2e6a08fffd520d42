package simulate

import (
	"cmp"
	_ "embed"
	"html/template"
	"io"
	"math"
	"slices"
	"sort"
	"strings"
)

//go:embed report.html
var reportSource string

// colours is how many series the report's style sheet tells apart.
const colours = 8

var reportPage = template.Must(template.New("report").Funcs(template.FuncMap{
	"count":  count,
	"colour": func(series int) int { return series % colours },
}).Parse(reportSource))

// bars sets one figure of each result side by side.
type bars struct {
	Title string
	Bars  []bar
}

type bar struct {
	Name, Label string
	Percent     float64
}

// details are the tables about one result alone.
type details struct {
	Name, Setting string
	Tables        []Table
}

func detailsOf(results []*Result) (all []details) {
	for _, r := range results {
		setting := "with feedback"
		switch {
		case r.EASY:
			setting = "sees every node"
		case !r.Feedback:
			setting = "without feedback, and reports every " + short(r.ReportIntervalS) + " s"
		}
		all = append(all, details{r.Name, setting, []Table{bySubcluster(r), ByQueue(r)}})
	}
	return all
}

// WriteReport writes results as one HTML page that needs no script and no other file.
func WriteReport(w io.Writer, trace *Trace, results []*Result) error {
	nodes := 0
	for _, subcluster := range trace.Subclusters {
		for _, group := range subcluster.Groups {
			nodes += group.Nodes
		}
	}
	return reportPage.Execute(w, struct {
		Trace    *Trace
		Nodes    int
		Tables   []Table
		Notes    []string
		Details  []details
		Warnings []string
		Bars     []bars
		Charts   []chart
	}{
		trace, nodes, Comparison(results), Notes(results), detailsOf(results), slices.Concat(trace.Warnings, Warnings(results)),
		[]bars{
			waitBars("Mean wait", results, meanWait),
			waitBars("99th percentile of the wait", results, p99Wait),
		},
		[]chart{tailChart(results), sizeChart(results), utilisationChart(results), waitingChart(results)},
	})
}

func waitBars(title string, results []*Result, f figure) bars {
	longest := greatest(results, func(r *Result) float64 { return f.of(r.Waits) })
	group := bars{Title: title}
	for _, r := range results {
		group.Bars = append(group.Bars, bar{r.Name, f.text(r.Waits), math.Round(1000*f.of(r.Waits)/max(longest, 1e-9)) / 10})
	}
	return group
}

func greatest(results []*Result, figure func(*Result) float64) float64 {
	var most float64
	for _, r := range results {
		most = max(most, figure(r))
	}
	return most
}

// longerThan is the part of the jobs that ran and waited more than some seconds.
func (r *Result) longerThan(seconds float64) float64 {
	within := sort.Search(len(r.waits), func(i int) bool { return r.waits[i].Seconds() > seconds })
	return float64(len(r.waits)-within) / float64(max(len(r.waits), 1))
}

func tailChart(results []*Result) chart {
	c := chart{
		Title: "How many wait how long", Note: "The share of jobs that waited longer than each time.",
		X: waitAxis(greatest(results, func(r *Result) float64 { return r.MaxS }), plotWidth),
		Y: linearAxis(greatest(results, func(r *Result) float64 { return r.longerThan(1) }), plotHeight, 0.01, "%"),
	}
	for i, r := range results {
		values := make([]point, timelineSteps+1)
		for step := range values {
			wait := math.Pow(c.X.high, float64(step)/timelineSteps)
			values[step] = point{wait, r.longerThan(wait)}
		}
		c.plot(i, r.Name, values, false)
	}
	return c
}

func sizeChart(results []*Result) chart {
	sizes := results[0].Sizes
	c := chart{
		Title: "Mean wait by size of job", Note: "Jobs by how much " + results[0].Bottleneck + " they want in all, up to each amount.",
		X: axis{low: -0.5, high: float64(len(sizes)) - 0.5, length: plotWidth},
		Y: waitAxis(greatest(results, func(r *Result) float64 {
			return slices.MaxFunc(r.Sizes, func(a, b SizeClass) int { return cmp.Compare(a.MeanS, b.MeanS) }).MeanS
		}), plotHeight),
	}
	const roomForLabels = 10
	for i := 0; i < len(sizes); i += 1 + len(sizes)/roomForLabels {
		amount, _, _ := strings.Cut(sizes[i].Size, " ")
		c.X.mark(float64(i), amount)
	}
	for i, r := range results {
		var values []point
		for at, class := range r.Sizes {
			if class.Ran > 0 {
				values = append(values, point{float64(at), class.MeanS})
			}
		}
		c.plot(i, r.Name, values, true)
	}
	return c
}

func utilisationChart(results []*Result) chart {
	return overTime(chart{
		Title: "Utilisation", Note: "The share of all " + results[0].Bottleneck + " in use, from the first submission on.",
		Y: linearAxis(1, plotHeight, 0.01, "%"),
	}, results, func(l *timeline) []float64 { return l.utilisation[:] })
}

func waitingChart(results []*Result) chart {
	return overTime(chart{
		Title: "Waiting jobs", Note: "Held by the router or queued in a subcluster, averaged over each step.",
		Y: linearAxis(greatest(results, func(r *Result) float64 { return slices.Max(r.timeline.waiting[:]) }), plotHeight, 1, ""),
	}, results, func(l *timeline) []float64 { return l.waiting[:] })
}

func overTime(c chart, results []*Result, averages func(*timeline) []float64) chart {
	c.X = timeAxis(greatest(results, func(r *Result) float64 { return r.timeline.step * timelineSteps }), plotWidth)
	for i, r := range results {
		var values []point
		for step, average := range averages(&r.timeline) {
			values = append(values, point{(float64(step) + 0.5) * r.timeline.step, average})
		}
		c.plot(i, r.Name, values, false)
	}
	return c
}
