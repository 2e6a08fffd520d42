package router_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/heddle-io/heddle/internal/events"
)

// BenchmarkReview times a mark, which may concern every class, when 200 subclusters are full and 100,000
// applications of 4,000 sizes wait in 10,000 queues.
func BenchmarkReview(b *testing.B) {
	r, random := newRig(b, 200, 200, ""), rand.New(rand.NewPCG(5, 6))
	for i := 0; r.Waiting() < 100_000; i++ {
		submitted := &events.AppSubmitted{Tenant: "t", App: fmt.Sprint("application-", i), Queue: fmt.Sprint("root.q", random.IntN(10_000)), Count: 1}
		if submitted.Resource = size(256<<10, 64, 0); i >= r.nodes {
			submitted.Resource = size(256*(1+random.Int64N(250)), 1+random.Int64N(16), 0)
		}
		if random.IntN(10) == 0 {
			submitted.Blacklist = []string{subclusterName(random.IntN(200))}
		}
		r.step(submitted)
	}
	states := []events.SubclusterState{events.SubclusterDraining, events.SubclusterActive}
	for i := 0; b.Loop(); i++ {
		r.step(&events.SubclusterMarked{Subcluster: subclusterName(i / 2 % 200), State: states[i%2]})
	}
}
