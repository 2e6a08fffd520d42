package simulate

import "time"

// timelineSteps is the resolution of the report's charts over time.
const timelineSteps = 120

// timeline holds averages over equal steps of a run.
type timeline struct {
	from, step  float64 // seconds
	utilisation [timelineSteps]float64
	waiting     [timelineSteps]float64 // jobs
}

func (s *simulation) timelineOf(first, last time.Duration, t int, capacity int64) timeline {
	line := timeline{from: first.Seconds(), step: max(last-first, time.Second).Seconds() / timelineSteps}
	for i := range s.runs {
		switch r := &s.runs[i]; {
		case r.started:
			line.spread(&line.waiting, r.job.Submit, r.start, 1)
			line.spread(&line.utilisation, r.start, r.end(), float64(r.each[t])*float64(r.job.Count)/float64(max(capacity, 1)))
		case r.rejected != "":
			line.spread(&line.waiting, r.job.Submit, r.left, 1)
		default:
			line.spread(&line.waiting, r.job.Submit, last, 1)
		}
	}
	return line
}

// spread adds a level that lasts for a time to the averages of the steps that it covers.
func (l *timeline) spread(averages *[timelineSteps]float64, from, to time.Duration, level float64) {
	begin, end := (from.Seconds()-l.from)/l.step, min((to.Seconds()-l.from)/l.step, timelineSteps)
	for i := int(begin); float64(i) < end; i++ {
		averages[i] += level * (min(end, float64(i+1)) - max(begin, float64(i)))
	}
}
