package simulate

import (
	"math"
	"math/bits"
	"slices"
	"time"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/resources"
)

// Result is what one scenario did to a trace.
type Result struct {
	Name            string  `json:"name"`
	ReportIntervalS float64 `json:"report_interval_s"`
	Feedback        bool    `json:"feedback"`
	Pooled          bool    `json:"pooled"`

	Jobs      int `json:"jobs"`
	Completed int `json:"completed"`
	Rejected  int `json:"rejected"`
	// Stranded jobs were sent to a subcluster that can never start them, or are held with no end.
	Stranded   int                   `json:"stranded"`
	RejectedBy map[events.Reason]int `json:"rejected_by"`

	Waits // of the completed jobs

	// MakespanS runs from the first submission to the last end. Utilisation is the part of the capacity in
	// use over that time, for the Bottleneck: the type that the trace wants most of.
	MakespanS     float64            `json:"makespan_s"`
	Bottleneck    string             `json:"bottleneck"`
	Utilisation   float64            `json:"utilisation"`
	UtilisationBy map[string]float64 `json:"utilisation_by"`
	// Locality is the part of the completed jobs with a home that ran there, and nil if there are none.
	Locality *float64 `json:"locality"`

	Largest     SizeClass          `json:"largest_jobs"`
	Sizes       []SizeClass        `json:"sizes"`
	Subclusters []SubclusterResult `json:"subclusters"`

	waits    []time.Duration // sorted
	timeline timeline
}

// Waits sums up the times from submission to start.
type Waits struct {
	MeanS float64 `json:"wait_mean_s"`
	P50S  float64 `json:"wait_p50_s"`
	P99S  float64 `json:"wait_p99_s"`
	MaxS  float64 `json:"wait_max_s"`
}

// SizeClass is the jobs that want about the same amount of the bottleneck, over all their containers.
type SizeClass struct {
	Size      string `json:"size"` // of the largest among them
	Jobs      int    `json:"jobs"`
	Completed int    `json:"completed"`
	Waits
}

// SubclusterResult is the jobs that one subcluster completed.
type SubclusterResult struct {
	Subcluster  string  `json:"subcluster"`
	Completed   int     `json:"completed"`
	Utilisation float64 `json:"utilisation"`
	Waits
}

func (r *run) wait() time.Duration { return r.start - r.job.Submit }

// work is how much of a type a completed job used, times seconds.
func (r *run) work(t int) float64 {
	return float64(r.each[t]) * float64(r.job.Count) * r.job.Duration.Seconds()
}

func (s *simulation) measure() *Result {
	result := &Result{
		Name: s.Name, ReportIntervalS: s.ReportInterval.Seconds(), Feedback: s.Feedback, Pooled: s.Pooled,
		Jobs: len(s.runs), RejectedBy: map[events.Reason]int{}, UtilisationBy: map[string]float64{},
	}
	var completed []*run
	var withHome, atHome int
	first := s.runs[0].job.Submit
	last := first
	for i := range s.runs {
		r := &s.runs[i]
		switch {
		case r.started:
			completed, last = append(completed, r), max(last, r.end())
			if s.byName[r.job.Home] != nil && !s.Pooled {
				withHome++
			}
			if r.job.Home == r.cluster.name {
				atHome++
			}
		case r.rejected != "":
			result.Rejected++
			result.RejectedBy[r.rejected]++
		default:
			result.Stranded++
		}
	}
	if withHome > 0 {
		result.Locality = new(float64(atHome) / float64(withHome))
	}
	result.Completed, result.MakespanS = len(completed), (last - first).Seconds()
	result.waits = sortedWaits(completed)
	result.Waits = sumUp(result.waits)

	var total resources.Vector
	for _, c := range s.clusters {
		total = total.AddTimes(c.total, 1)
	}
	bottleneck := s.bottleneck(total)
	for t, capacity := range total {
		if capacity > 0 {
			result.UtilisationBy[s.catalog.Name(t)] = utilisation(completed, t, capacity, result.MakespanS)
		}
	}
	result.Bottleneck = s.catalog.Name(bottleneck)
	result.Utilisation = result.UtilisationBy[result.Bottleneck]
	result.Largest, result.Sizes = s.sizeClasses(bottleneck)
	result.Subclusters = s.subclusterResults(completed, bottleneck, result.MakespanS)
	result.timeline = s.timelineOf(first, last, bottleneck, total[bottleneck])
	return result
}

// wants returns how much of a type a job asks for over all its containers, before the router rounds it.
func (s *simulation) wants(job *Job, t int) int64 {
	for _, amount := range job.Resource {
		if amount.Name == s.catalog.Name(t) {
			each, err := amount.In(s.catalog.Unit(t), resources.RoundUp)
			if err != nil || each > math.MaxInt64/int64(job.Count) {
				return math.MaxInt64
			}
			return each * int64(job.Count)
		}
	}
	return 0
}

// bottleneck depends on the trace alone, so that scenarios are compared on the same type. Of types that
// are wanted alike, a custom one is chosen.
func (s *simulation) bottleneck(total resources.Vector) int {
	const alike = 1 - 1e-9
	bottleneck, greatest := 0, 0.0
	for t, capacity := range total {
		if capacity == 0 {
			continue
		}
		var load float64
		for i := range s.runs {
			job := s.runs[i].job
			load += float64(min(s.wants(job, t), capacity)) / float64(capacity) * job.Duration.Seconds()
		}
		if load >= greatest*alike {
			bottleneck, greatest = t, load
		}
	}
	return bottleneck
}

// sizeClasses groups jobs by powers of two, and apart from that, those of the very largest size.
func (s *simulation) sizeClasses(t int) (largest SizeClass, classes []SizeClass) {
	var byPower [66][]*run
	for i := range s.runs {
		power := 0
		if size := s.wants(s.runs[i].job, t); size > 0 {
			power = 1 + bits.Len64(uint64(size-1))
		}
		byPower[power] = append(byPower[power], &s.runs[i])
	}
	var top []*run
	var topSize int64
	for _, runs := range byPower {
		if len(runs) == 0 {
			continue
		}
		for _, r := range runs {
			topSize = max(topSize, s.wants(r.job, t))
		}
		top, classes = runs, append(classes, sizeClass(s.catalog.Format(t, topSize), runs))
	}
	top = slices.DeleteFunc(top, func(r *run) bool { return s.wants(r.job, t) < topSize })
	return sizeClass(s.catalog.Format(t, topSize), top), classes
}

func sizeClass(size string, runs []*run) SizeClass {
	waits := sortedWaits(runs)
	return SizeClass{Size: size, Jobs: len(runs), Completed: len(waits), Waits: sumUp(waits)}
}

func (s *simulation) subclusterResults(completed []*run, t int, seconds float64) []SubclusterResult {
	byCluster := make(map[*cluster][]*run)
	for _, r := range completed {
		byCluster[r.cluster] = append(byCluster[r.cluster], r)
	}
	results := make([]SubclusterResult, len(s.clusters))
	for i, c := range s.clusters {
		runs := byCluster[c]
		results[i] = SubclusterResult{c.name, len(runs), utilisation(runs, t, c.total[t], seconds), sumUp(sortedWaits(runs))}
	}
	return results
}

func utilisation(completed []*run, t int, capacity int64, seconds float64) float64 {
	if capacity == 0 || seconds == 0 {
		return 0
	}
	var work float64
	for _, r := range completed {
		work += r.work(t)
	}
	return work / float64(capacity) / seconds
}

func sortedWaits(runs []*run) []time.Duration {
	waits := make([]time.Duration, 0, len(runs))
	for _, r := range runs {
		if r.started {
			waits = append(waits, r.wait())
		}
	}
	slices.Sort(waits)
	return waits
}

// sumUp takes percentiles by nearest rank.
func sumUp(sorted []time.Duration) Waits {
	if len(sorted) == 0 {
		return Waits{}
	}
	var sum float64
	for _, wait := range sorted {
		sum += wait.Seconds()
	}
	percentile := func(p int) float64 { return sorted[(len(sorted)*p+99)/100-1].Seconds() }
	return Waits{sum / float64(len(sorted)), percentile(50), percentile(99), percentile(100)}
}
