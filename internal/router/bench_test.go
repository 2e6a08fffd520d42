package router_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"runtime"
	"testing"
	"time"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/router"
	"github.com/heddle-io/heddle/internal/router/policy"
	"github.com/heddle-io/heddle/internal/router/split"
	"github.com/heddle-io/heddle/internal/router/state"
)

// rig steps a router directly, without the fold or the codec.
type rig struct {
	*router.Router
	tb    testing.TB
	seq   uint64
	nodes int
}

func (r *rig) step(data events.InputData) events.Decision {
	r.seq++
	in := &events.Input{Seq: r.seq, Time: start, Data: data}
	for i := range 8 {
		in.Key[i] = byte(policy.Mix(r.seq, 0) >> (8 * i))
	}
	decision := r.Step(in)
	if len(decision.Outputs) > 0 {
		if refused, ok := decision.Outputs[0].Data.(*events.InputRefused); ok {
			r.tb.Fatal(refused.Message)
		}
	}
	return decision
}

func subclusterName(i int) string { return fmt.Sprintf("sc%03d", i) }
func nodeName(i int) string       { return fmt.Sprintf("node-%05d.example.net", i) }
func rackName(i int) string       { return fmt.Sprintf("/rack-%04d", i) }

// newRig deals nodes of 256 Gi and 64 vcores out to subclusters of unequal weight, 40 to a rack.
func newRig(tb testing.TB, subclusters, nodes int, keys string) *rig {
	r := &rig{Router: router.New(), tb: tb, nodes: nodes}
	weights := ""
	for i := range subclusters {
		weights += fmt.Sprintf(`,%q:%d`, subclusterName(i), 1+i%7)
	}
	r.step(&events.ConfigApplied{Config: fmt.Appendf(nil, `{"queues":{"*":{%s"weights":{%s}}}}`, keys, weights[1:])})
	for i := range subclusters {
		view := &events.ViewChanged{Subcluster: subclusterName(i), Feedback: true}
		for node := i * nodes / subclusters; node < (i+1)*nodes/subclusters; node++ {
			view.Nodes = append(view.Nodes, events.Member{Node: nodeName(node), Rack: rackName(node / 40), Capacity: size(256<<10, 64, 0), State: events.NodeRunning})
		}
		r.step(view)
	}
	return r
}

// drafts returns applications that are not in the state, for choices to be made about.
func (r *rig) drafts(requests func(node int) []events.Request) []*state.App {
	random := rand.New(rand.NewPCG(1, 2))
	apps := make([]*state.App, 1024)
	for i := range apps {
		submitted := &events.AppSubmitted{
			Tenant: "t", App: fmt.Sprint("application-", i), Queue: fmt.Sprint("root.q", i%50), Count: 1,
			Resource: size(1024<<random.IntN(5), 1+random.Int64N(8), 0), Requests: requests(random.IntN(r.nodes)),
		}
		var err error
		if apps[i], err = r.State().Draft(&events.Input{}, submitted); err != nil {
			r.tb.Fatal(err)
		}
	}
	return apps
}

var choices = []struct {
	name, route string
	requests    func(node int) []events.Request
	reason      events.Reason
}{
	{"locality-hit", "locality", func(node int) []events.Request {
		return []events.Request{{Name: nodeName(node)}, {Name: rackName(node / 40)}, {Name: "*"}}
	}, events.ReasonNodeLocal},
	{"locality-fallback", "locality", func(node int) []events.Request {
		return []events.Request{{Name: "x" + nodeName(node)}, {Name: rackName(node / 40)}, {Name: "*"}}
	}, events.ReasonWeighted},
	{"weighted", "weighted-random", noRequests, events.ReasonWeighted},
	{"load", "load", noRequests, events.ReasonLoad},
	{"pack", "pack", noRequests, events.ReasonPack},
	{"sticky", "sticky", noRequests, events.ReasonSticky},
	{"hash", "hash", noRequests, events.ReasonHash},
}

func noRequests(int) []events.Request { return nil }

func TestChoiceAllocatesNothing(t *testing.T) {
	for _, choice := range choices {
		r := newRig(t, 20, 400, `"route":"`+choice.route+`",`)
		app, survey := r.drafts(choice.requests)[0], policy.NewSurvey(r.State())
		if allocs := testing.AllocsPerRun(100, func() { survey.ChooseHome(app) }); allocs != 0 || survey.Reason != choice.reason {
			t.Errorf("%s: %v allocations, reason %s", choice.name, allocs, survey.Reason)
		}
	}
}

// BenchmarkChoice times the choice of a home, with fit, among 50,000 nodes.
func BenchmarkChoice(b *testing.B) {
	for _, choice := range choices {
		for _, subclusters := range []int{4, 20, 200} {
			b.Run(fmt.Sprint(choice.name, "/", subclusters), func(b *testing.B) {
				r := newRig(b, subclusters, 50_000, `"route":"`+choice.route+`",`)
				apps, survey := r.drafts(choice.requests), policy.NewSurvey(r.State())
				b.ReportAllocs()
				for i := 0; b.Loop(); i++ {
					if survey.ChooseHome(apps[i%len(apps)]); survey.Reason != choice.reason {
						b.Fatal(survey.Reason)
					}
				}
			})
		}
	}
}

// BenchmarkSplit times the split of 100 ask entries among 50,000 nodes: as 33 demands of a node, a rack
// and * and one of * alone, or as 100 demands of * alone.
func BenchmarkSplit(b *testing.B) {
	for _, located := range []int{33, 0} {
		for _, subclusters := range []int{4, 20, 200} {
			b.Run(fmt.Sprint("located=", located, "/", subclusters), func(b *testing.B) {
				r := newRig(b, subclusters, 50_000, "")
				app := r.drafts(noRequests)[0]
				app.Home = r.State().Subclusters[0]
				var demands []*state.Demand
				for i := range 100 - 2*located {
					d := &state.Demand{App: app, ID: int64(i + 1), Size: app.First.Size, Count: int32(1 + i%9), Detail: &state.Detail{}}
					if node := i * 1499; i < located {
						d.Detail.Places = []state.Place{{Name: nodeName(node), Count: d.Count}, {Name: rackName(node / 40), Count: d.Count}}
					}
					demands = append(demands, d)
				}
				survey, splitter := policy.NewSurvey(r.State()), split.New(r.State())
				b.ReportAllocs()
				for b.Loop() {
					for _, d := range demands {
						survey.ChooseSubclusters(d)
						splitter.Deal(d, survey, d.Gap())
					}
				}
			})
		}
	}
}

// backlog is a full federation with applications held across 1,000 queues in 20 sizes.
type backlog struct {
	*rig
	random  *rand.Rand
	apps    int
	running []*events.AppPlaced
}

func newBacklog(tb testing.TB, held int) *backlog {
	b := &backlog{rig: newRig(tb, 16, 1600, ""), random: rand.New(rand.NewPCG(3, 4))}
	for b.Waiting() < held {
		b.submit()
	}
	return b
}

func (b *backlog) note(decision events.Decision) {
	for _, output := range decision.Outputs {
		if placed, ok := output.Data.(*events.AppPlaced); ok {
			b.running = append(b.running, placed)
		}
	}
}

func (b *backlog) submit() string {
	b.apps++
	name := fmt.Sprint("application-", b.apps)
	b.note(b.step(&events.AppSubmitted{
		Tenant: "t", App: name, Queue: fmt.Sprint("root.q", b.random.IntN(1000)), Count: 1,
		Resource: size(2048<<b.random.IntN(4), 2<<b.random.IntN(5), 0), Payload: []byte("1"),
	}))
	return name
}

func (b *backlog) finish(placed *events.AppPlaced) {
	b.note(b.step(&events.AppFinished{Report: events.Report{Subcluster: placed.Subcluster, Tenant: "t", App: placed.App, Attempt: 1}}))
}

// BenchmarkHeld times events against a short and a very long backlog. Each pairs the event with one that
// undoes it, so that the backlog stays as it is.
func BenchmarkHeld(b *testing.B) {
	for _, held := range []int{1_000, 1_000_000} {
		var backlog *backlog
		run := func(name string, event func()) {
			b.Run(fmt.Sprint(name, "/", held), func(b *testing.B) {
				if backlog == nil {
					backlog = newBacklog(b, held)
					runtime.GC()
				}
				for b.Loop() {
					event()
				}
			})
		}
		run("submit+cancel", func() { backlog.step(&events.AppCancelled{Tenant: "t", App: backlog.submit()}) })
		run("submit+finish-freeing-nothing", func() {
			backlog.apps++
			name := fmt.Sprint("application-", backlog.apps)
			decision := backlog.step(&events.AppSubmitted{Tenant: "t", App: name, Queue: "root.q1", Count: 1, Resource: size(1, 0, 0)})
			backlog.finish(decision.Outputs[0].Data.(*events.AppPlaced))
		})
		run("view-freeing-nothing", func() {
			state := [...]events.NodeState{events.NodeRunning, events.NodeGone}[backlog.seq%2]
			backlog.step(&events.ViewChanged{Subcluster: subclusterName(3), Feedback: true, Nodes: []events.Member{{Node: "tiny", Capacity: size(1, 1, 0), State: state}}})
		})
		run("tick", func() { backlog.step(&events.Tick{Fresh: true}) })
		run("mark", func() {
			state := [...]events.SubclusterState{events.SubclusterBlacklisted, events.SubclusterActive}[backlog.seq%2]
			backlog.step(&events.SubclusterMarked{Subcluster: subclusterName(3), State: state})
		})
		run("finish-placing-the-next+submit", func() {
			placed := backlog.running[0]
			backlog.running = backlog.running[1:]
			backlog.finish(placed)
			for backlog.Waiting() < held {
				backlog.submit()
			}
		})
	}
}

// BenchmarkSnapshot reports the heap, the longest pause and the times to save and restore 1,000,000 held applications.
func BenchmarkSnapshot(b *testing.B) {
	backlog := newBacklog(b, 1_000_000)
	heap := liveHeap()
	for b.Loop() {
		began := time.Now()
		snapshot := backlog.BeginSnapshot()
		longest := time.Since(began)
		for done := false; !done; {
			slice := time.Now()
			done = snapshot.Advance()
			longest = max(longest, time.Since(slice))
		}
		var saved bytes.Buffer
		if _, err := snapshot.WriteTo(&saved); err != nil {
			b.Fatal(err)
		}
		b.ReportMetric(time.Since(began).Seconds(), "save-s")
		b.ReportMetric(float64(saved.Len()>>20), "saved-MiB")
		began = time.Now()
		if _, err := router.Restore(&saved); err != nil {
			b.Fatal(err)
		}
		b.ReportMetric(time.Since(began).Seconds(), "restore-s")
		b.ReportMetric(longest.Seconds()*1000, "pause-ms")
	}
	b.ReportMetric(float64(heap>>20), "heap-MiB")
}

// BenchmarkSoak reports the heap while 10,000,000 applications are submitted, granted and finished.
func BenchmarkSoak(b *testing.B) {
	for b.Loop() {
		r := newRig(b, 16, 1600, "")
		for i := 1; i <= 10_000_000; i++ {
			name := fmt.Sprint("application-", i)
			decision := r.step(&events.AppSubmitted{Tenant: "t", App: name, Queue: fmt.Sprint("q", i%1000), Count: 1, Resource: size(int64(1+i%5000), 1, 0)})
			report := events.Report{Subcluster: decision.Outputs[0].Data.(*events.AppPlaced).Subcluster, Tenant: "t", App: name, Attempt: 1}
			r.step(&events.ContainersGranted{Report: report, Containers: []events.Container{{Container: name, Node: nodeName(i % 1600)}}})
			r.step(&events.AppFinished{Report: report})
			if i%2_000_000 == 0 {
				b.ReportMetric(float64(liveHeap()>>20), fmt.Sprintf("MiB-at-%02dM", i/1_000_000))
			}
		}
		runtime.KeepAlive(r)
	}
}

func liveHeap() int64 {
	var memory runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&memory)
	return int64(memory.HeapAlloc)
}
