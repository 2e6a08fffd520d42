package main

import (
	"context"
	"fmt"
	"math"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/heddle-io/heddle/internal/offline/itp"
	"github.com/heddle-io/heddle/test/workload"
)

// trace submits every job of the ITP trace to its home, and again with the busiest home blacklisted.
// The jobs arrive at once and never end, so room is not checked: `heddle simulate` models the waiting.
func (b *bench) trace(ctx context.Context) error {
	jobs, err := itp.Read(b.Trace)
	if err != nil {
		return err
	}
	federation := workload.Federation{NodeSize: gpus(itp.GPUsPerNode)}
	var weights []string
	for _, cluster := range itp.Inventory {
		federation.Subclusters = append(federation.Subclusters, workload.Subcluster{Name: cluster.Name, Nodes: cluster.Nodes})
		weights = append(weights, fmt.Sprintf("%s: %d", cluster.Name, cluster.Nodes))
	}
	config := patientTimers + `queues: {"*": {fit: false, weights: {` + strings.Join(weights, ", ") + `}}}`

	perHome, busiest := map[string]int{}, ""
	for _, job := range jobs {
		if perHome[job.Home]++; perHome[job.Home] > perHome[busiest] {
			busiest = job.Home
		}
	}
	for _, blacklisted := range []string{"", busiest} {
		err := b.onStage(ctx, scene{config: config, federation: federation}, func(ctx context.Context, s *stage) error {
			return s.replayTrace(ctx, jobs, blacklisted)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func gpus(n int64) string {
	return fmt.Sprintf(`{"memory":%d,"vcores":%d,%q:%d}`, n*itp.MemoryMiBPerGPU, n*itp.VCoresPerGPU, itp.GPU, n)
}

func (s *stage) replayTrace(ctx context.Context, jobs []itp.Job, blacklisted string) error {
	if blacklisted != "" {
		mark := workload.Event(ns.InAdmin("bench"), "subcluster.marked", "mark", fmt.Sprintf(`{"subcluster":%q,"state":"blacklisted"}`, blacklisted))
		if _, err := s.js.PublishMsg(ctx, mark); err != nil {
			return err
		}
	}
	homeOf := map[string]string{}
	spent, err := s.measure(func() error {
		return s.submit(ctx, 0, len(jobs), func(i int) *nats.Msg {
			job := jobs[i]
			homeOf[job.ID] = job.Home
			count, each := job.Containers()
			return workload.Event(ns.InApp("itp"), "app.submitted", job.ID,
				fmt.Sprintf(`{"app":%q,"count":%d,"resource":%s,"locality":{"nodes":[%q]}}`, job.ID, count, gpus(each), workload.Node(job.Home, 0)))
		})
	})
	if err != nil {
		return err
	}
	if _, err := s.verifyOutputs(ctx, heddle, len(jobs)); err != nil {
		return err
	}

	moved := map[string]int{}
	err = workload.Scan(ctx, s.js, ns.DecisionStream(), func(m workload.Stored) error {
		if m.Subject != ns.OutPlacement("itp") {
			return nil
		}
		e, err := workload.Decode(m.Data)
		switch placed, home := e.Data, homeOf[e.Data.App]; {
		case err != nil:
			return err
		case home != blacklisted && placed.Subcluster == home && placed.Reason == "node_local":
		case home == blacklisted && placed.Subcluster != home && placed.Reason == "weighted" && placed.Fallback == "blacklisted":
			moved[placed.Subcluster]++
		default:
			return fmt.Errorf("a job of %s: %s", home, m.Data)
		}
		return nil
	})
	if err != nil {
		return err
	}
	fmt.Printf("\nITP trace: %d jobs got one placement and one request each, in %.1f s\n", len(jobs), spent.wall)
	if blacklisted == "" {
		fmt.Println("All went home, as node_local.")
		return nil
	}
	return reportSpread(blacklisted, moved)
}

// reportSpread fails if a subcluster's part is more than four standard deviations from its weight's.
func reportSpread(blacklisted string, moved map[string]int) error {
	var jobs, weight float64
	for _, cluster := range itp.Inventory {
		if cluster.Name != blacklisted {
			jobs, weight = jobs+float64(moved[cluster.Name]), weight+float64(cluster.Nodes)
		}
	}
	w := table(fmt.Sprintf("With %s blacklisted, its %.0f jobs were placed as weighted, with the fallback blacklisted", blacklisted, jobs), "subcluster\tjobs\tby weight")
	for _, cluster := range itp.Inventory {
		if cluster.Name == blacklisted {
			continue
		}
		share, got := float64(cluster.Nodes)/weight, float64(moved[cluster.Name])
		if math.Abs(got-share*jobs) > 4*math.Sqrt(jobs*share*(1-share)) {
			return fmt.Errorf("%s got %.0f jobs where its weight gives %.0f", cluster.Name, got, share*jobs)
		}
		fmt.Fprintf(w, "%s\t%.0f\t%.0f\n", cluster.Name, got, share*jobs)
	}
	return w.Flush()
}
