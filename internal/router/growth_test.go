package router_test

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"testing"
	"time"

	"github.com/heddle-io/heddle/internal/events"
)

// grant reports a placement's containers on the nodes of its plan.
func (r *rig) grant(request *events.ContainersRequested) {
	granted := &events.ContainersGranted{Report: events.Report{Subcluster: request.Subcluster, Tenant: request.Tenant, App: request.App, Attempt: request.Attempt}}
	for _, planned := range request.Asks[0].Plan {
		for range planned.Count {
			granted.Containers = append(granted.Containers, events.Container{Container: fmt.Sprint(request.App, "-", len(granted.Containers)), Node: planned.Node})
		}
	}
	r.step(granted)
}

// run submits an application that fits, and grants it.
func (r *rig) run(submitted *events.AppSubmitted) *events.ContainersRequested {
	request := r.step(submitted).Outputs[1].Data.(*events.ContainersRequested)
	r.grant(request)
	return request
}

// pass lets time go by.
func (r *rig) pass(d time.Duration) {
	for range d / time.Second {
		r.now = r.now.Add(time.Second)
		r.step(&events.Tick{Fresh: true})
	}
}

// BenchmarkBacklog submits jobs of which no two have one size, and runs them all to their ends, one a second.
func BenchmarkBacklog(b *testing.B) {
	for _, jobs := range []int{2_000, 20_000, 200_000} {
		b.Run(fmt.Sprint(jobs), func(b *testing.B) {
			for b.Loop() {
				r := &crowd{rig: newRig(b, 4, 40, "")}
				random := rand.New(rand.NewPCG(7, 8))
				for i, memory := range random.Perm(jobs) {
					r.note(r.step(&events.AppSubmitted{
						Tenant: "t", App: fmt.Sprint("job-", i), Queue: fmt.Sprint("q", i%10), Count: 1 + int32(i%3),
						Resource: size(int64(1+memory*(200_000/jobs)), 1+random.Int64N(32), 0),
					}))
				}
				for len(r.running) > 0 {
					placed := r.running[0]
					r.running = r.running[1:]
					r.finish(placed)
					r.now = r.now.Add(time.Second)
					r.note(r.step(&events.Tick{Fresh: true}))
				}
				if r.Waiting() > 0 {
					b.Fatalf("%d jobs never ran", r.Waiting())
				}
			}
			b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*jobs), "µs/job")
		})
	}
}

// BenchmarkWide times a small job's life on 4,000 half-full nodes, while 4,000 wide jobs of different sizes are
// overdue and its end helps none of them.
func BenchmarkWide(b *testing.B) {
	const nodes = 4_000
	r := &crowd{rig: newRig(b, 1, nodes, `"overtake_limit":"1s",`)}
	for i := range nodes {
		r.run(&events.AppSubmitted{Tenant: "t", App: fmt.Sprint("long-", i), Queue: "q", Count: 1, Resource: size(1024, 33, 0)})
	}
	for i := range nodes {
		r.step(&events.AppSubmitted{Tenant: "t", App: fmt.Sprint("wide-", i), Queue: "q", Count: int32(2 + i%500), Resource: size(int64(1+i), 40, 0)})
	}
	r.pass(3 * time.Second)
	for i := 0; b.Loop(); i++ {
		placed := r.step(&events.AppSubmitted{Tenant: "t", App: fmt.Sprint("small-", i), Queue: "small", Count: 1, Resource: size(1024, 1, 0)})
		r.finish(placed.Outputs[0].Data.(*events.AppPlaced))
	}
}

// BenchmarkVictims times the choice of victims among 100,000 running containers of 50 queues, for one container
// and for a gang of 16 whole nodes.
func BenchmarkVictims(b *testing.B) {
	r := newRig(b, 10, 6_250, "")
	r.step(&events.ConfigApplied{Config: []byte(`{"queues":{"*":{"min_runtime":"0s"},"prod":{"guarantee":{"vcores":10000}}}}`)})
	for i := range 100_000 {
		r.run(&events.AppSubmitted{Tenant: "t", App: fmt.Sprint("batch-", i), Queue: fmt.Sprint("q", i%50), Priority: int32(i % 7), Count: 1, Resource: size(1024, 4, 0)})
	}
	r.pass(time.Second)
	for _, claimant := range []struct {
		count  int32
		vcores int64
	}{{1, 4}, {1, 64}, {16, 64}} {
		b.Run(fmt.Sprint(claimant.count, "x", claimant.vcores), func(b *testing.B) {
			in := &events.Input{Seq: r.seq + 1, Time: r.now, Data: &events.AppSubmitted{Tenant: "p", App: "urgent", Queue: "prod", Count: claimant.count, Resource: size(1024, claimant.vcores, 0)}}
			for b.Loop() {
				victims := 0
				for _, output := range r.DryRun(in).Outputs {
					if _, ok := output.Data.(*events.AppPreempted); ok {
						victims++
					}
				}
				if want := int(claimant.count) * int(claimant.vcores) / 4; victims != want {
					b.Fatalf("%d victims, want %d", victims, want)
				}
			}
		})
	}
}

// BenchmarkLife times a submission, its grant and its end beside 50,000 running jobs, without and with a config
// that could preempt.
func BenchmarkLife(b *testing.B) {
	for _, config := range []struct{ name, keys string }{{"plain", ""}, {"preempting", `"preempt":"priority",`}} {
		b.Run(config.name, func(b *testing.B) {
			r := &crowd{rig: newRig(b, 16, 6_400, config.keys)}
			var running []*events.ContainersRequested
			submit := func() {
				r.apps++
				running = append(running, r.run(&events.AppSubmitted{
					Tenant: "t", App: fmt.Sprint("job-", r.apps), Queue: fmt.Sprint("q", r.apps%50), Count: 1, Resource: size(int64(1+r.apps%5000), int64(1+r.apps%7), 0),
				}))
			}
			for range 50_000 {
				submit()
			}
			for b.Loop() {
				submit()
				r.finish(&events.AppPlaced{Subcluster: running[0].Subcluster, App: running[0].App})
				running = running[1:]
			}
		})
	}
}

// BenchmarkVast times the events that concern all waiting work, where 100,000 applications of 8,000 sizes in 10,000
// queues are overdue for 200 full subclusters of 1,250 nodes. Run it with -benchtime 1x.
func BenchmarkVast(b *testing.B) {
	const subclusters, nodesEach, queues, waiting = 200, 1_250, 10_000, 100_000
	for b.Loop() {
		r := newRig(b, subclusters, subclusters*nodesEach, "")
		timed := func(name string, times int, event func(int) events.InputData) {
			runtime.GC()
			began := time.Now()
			for i := range times {
				for r.step(event(i)); r.Unfinished(); {
					r.step(&events.Continue{})
				}
			}
			b.ReportMetric(time.Since(began).Seconds()*1000/float64(times), name+"-ms")
		}
		config := func(version int) events.InputData {
			text := []byte(`{"queues":{"*":{"overtake_limit":"1s"}`)
			for i := range queues {
				text = fmt.Appendf(text, `,"q%d":{"share":%d,"quota":{"vcores":1000000}}`, i, 1+(i+version)%3)
			}
			return &events.ConfigApplied{Config: append(text, "}}"...)}
		}
		configs := [...]events.InputData{config(0), config(1)}
		r.step(configs[1])
		for i := range subclusters {
			r.run(&events.AppSubmitted{Tenant: "t", App: fmt.Sprint("filler-", i), Queue: "q", Count: nodesEach, Resource: size(256<<10, 64, 0)})
		}
		random := rand.New(rand.NewPCG(1, 2))
		timed("held", waiting, func(i int) events.InputData {
			return &events.AppSubmitted{Tenant: "t", App: fmt.Sprint("job-", i), Queue: fmt.Sprint("q", random.IntN(queues)), Count: 1, Resource: size(128*(1+random.Int64N(500)), 1+random.Int64N(16), 0)}
		})
		timed("tick", 10, func(int) events.InputData { return &events.Tick{Fresh: true, ElapsedMillis: 1000} })
		timed("mark", 10, func(i int) events.InputData {
			return &events.SubclusterMarked{Subcluster: subclusterName(199), State: [...]events.SubclusterState{events.SubclusterBlacklisted, events.SubclusterActive}[i%2]}
		})
		timed("config", 4, func(i int) events.InputData { return configs[i%2] })
		timed("freed", subclusters, func(i int) events.InputData { return &events.AppCancelled{Tenant: "t", App: fmt.Sprint("filler-", i)} })
		if r.Waiting() > 0 {
			b.Fatalf("%d still wait", r.Waiting())
		}
	}
}
