package resolver_test

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/heddle-io/heddle/internal/resolver"
)

func machine(node, subcluster, rack string) resolver.Machine {
	return resolver.Machine{Node: node, Subcluster: subcluster, Rack: rack}
}

var (
	someNodes       = []string{"n1", "N2", "n3"}
	someSubclusters = []string{"east", "west", "north"}
	someRacks       = []string{"", "/r1", "/R2", "/r3"}
)

// answers holds all that a resolver says, leaving out the names that it does not know.
func answers(r *resolver.Resolver) map[string]string {
	said := map[string]string{}
	for _, name := range someNodes {
		if subcluster, ok := r.Node(name); ok {
			said[name] = subcluster
		}
	}
	for _, name := range someRacks {
		if subclusters := r.Rack(name); subclusters != nil {
			said[name] = fmt.Sprint(subclusters)
		}
	}
	return said
}

func TestHeartbeatsWinOverTheList(t *testing.T) {
	r := resolver.New()
	r.SetMachines([]resolver.Machine{machine("N1", "east", "/R1")})
	for i, step := range []struct {
		change  func(resolver.Machine) bool
		machine resolver.Machine
		changed bool
		want    string
	}{
		{r.Learn, machine("n1", "east", ""), false, "map[/r1:[east] n1:east]"},
		{r.Learn, machine("n2", "west", "/r2"), false, "map[/R2:[west] /r1:[east] N2:west n1:east]"},
		{r.Learn, machine("n1", "west", "/r2"), true, "map[/R2:[west] N2:west n1:west]"},
		{r.Learn, machine("n1", "north", "/r2"), true, "map[/R2:[north west] N2:west n1:north]"},
		{r.Forget, machine("n1", "east", ""), false, "map[/R2:[north west] N2:west n1:north]"},
		{r.Forget, machine("n1", "north", "/r2"), true, "map[/R2:[west] N2:west n1:west]"},
		{r.Forget, machine("n1", "west", "/r2"), true, "map[/R2:[west] /r1:[east] N2:west n1:east]"},
		{r.Forget, machine("n2", "west", "/r2"), true, "map[/r1:[east] n1:east]"},
	} {
		if changed, got := step.change(step.machine), fmt.Sprint(answers(r)); changed != step.changed || got != step.want {
			t.Fatalf("step %d: got %t and %s, want %t and %s", i, changed, got, step.changed, step.want)
		}
	}
}

// A snapshot keeps only the list and the live Learns, so those must be all that the answers depend on.
func TestAnswersDoNotDependOnHistory(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	draw := func() resolver.Machine {
		return machine(someNodes[random.IntN(3)], someSubclusters[random.IntN(3)], someRacks[random.IntN(4)])
	}
	r := resolver.New()
	var list, live []resolver.Machine
	for step := range 20_000 {
		if step%50 == 0 {
			list = []resolver.Machine{draw(), draw(), draw()}[:random.IntN(4)]
			r.SetMachines(list)
		}
		m, before := draw(), answers(r)
		live = slices.DeleteFunc(live, func(l resolver.Machine) bool { return l.Node == m.Node && l.Subcluster == m.Subcluster })
		change := r.Forget
		if random.IntN(5) < 2 {
			change, live = r.Learn, append(live, m)
		}
		changed, after, differs := change(m), answers(r), false
		for name, answer := range before {
			differs = differs || after[name] != answer
		}
		rebuilt := resolver.New()
		rebuilt.SetMachines(list)
		for _, m := range live {
			rebuilt.Learn(m)
		}
		if changed != differs || fmt.Sprint(after) != fmt.Sprint(answers(rebuilt)) {
			t.Fatalf("step %d: changed is %t from %v to %v; rebuilt says %v", step, changed, before, after, answers(rebuilt))
		}
	}
}

func TestLookUpsIgnoreCaseAndDoNotAllocate(t *testing.T) {
	r := resolver.New()
	r.Learn(machine("Worker-0001.Rack-17.East.Example.Test", "east", "/East/Rack-17"))
	r.Learn(machine("κόμβος", "west", ""))
	allocations := testing.AllocsPerRun(10, func() {
		if _, ok := r.Node("WORKER-0001.RACK-17.EAST.EXAMPLE.TEST"); !ok || r.Rack("/EAST/rack-17") == nil || r.Rack("/nowhere") != nil {
			t.Error("wrong answer")
		}
	})
	if got, _ := r.Node("ΚΌΜΒΟΣ"); got != "west" || allocations != 0 {
		t.Errorf("got %q with %v allocations", got, allocations)
	}
}

func BenchmarkLearnAMillionNodes(b *testing.B) {
	machines := make([]resolver.Machine, resolver.MaxMachines)
	for i := range machines {
		machines[i] = machine(fmt.Sprintf("worker-%07d.example.test", i), fmt.Sprint("sc", i/5000), fmt.Sprint("/rack", i/40))
	}
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	var r *resolver.Resolver
	before := heap()
	for b.Loop() {
		r = resolver.New()
		for _, m := range machines {
			r.Learn(m)
		}
	}
	b.ReportMetric((heap()-before)/float64(len(machines)), "B/node")
	runtime.KeepAlive(r)
	runtime.KeepAlive(machines)
}
