package telemetry

import (
	"context"
	"slices"
	"time"

	"go.opentelemetry.io/otel/sdk/instrumentation"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
)

// histogram is kept here, and handed to the SDK already summed, because OpenTelemetry has no
// observable histogram and the ordinary kind is paid for at each value.
type histogram struct {
	name, unit, description string

	bounds []float64
	counts []uint64 // one more than bounds
	count  uint64
	sum    float64
}

func newHistogram(name, unit, description string, bounds []float64) histogram {
	return histogram{name: name, unit: unit, description: description, bounds: bounds, counts: make([]uint64, len(bounds)+1)}
}

func (h *histogram) add(value float64) {
	bucket, _ := slices.BinarySearch(h.bounds, value)
	h.counts[bucket]++
	h.count++
	h.sum += value
}

// Produce gives the histograms to a metric reader.
func (t *totals) Produce(context.Context) ([]metricdata.ScopeMetrics, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	var metrics []metricdata.Metrics
	for _, h := range []*histogram{&t.wait, &t.latency, &t.commitDuration, &t.commitInputs, &t.snapshotDuration} {
		metrics = append(metrics, metricdata.Metrics{
			Name: h.name, Unit: h.unit, Description: h.description,
			Data: metricdata.Histogram[float64]{
				Temporality: metricdata.CumulativeTemporality,
				DataPoints: []metricdata.HistogramDataPoint[float64]{{
					StartTime: t.started, Time: time.Now(),
					Bounds: h.bounds, BucketCounts: slices.Clone(h.counts), Count: h.count, Sum: h.sum,
				}},
			},
		})
	}
	return []metricdata.ScopeMetrics{{Scope: instrumentation.Scope{Name: scope}, Metrics: metrics}}, nil
}
