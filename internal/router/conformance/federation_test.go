package conformance

import (
	"bytes"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/heddle-io/heddle/internal/config"
	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/offline"
	"github.com/heddle-io/heddle/internal/resolver"
	"github.com/heddle-io/heddle/internal/resources"
)

const tenant = "t"

type (
	object = map[string]any
	table  = map[string]float64
)

// failure is an error of Hadoop's.
type failure struct {
	Kind string `json:"kind"`
}

// replay runs each recorded case of a file by the check for its op. An op without a check fails.
func replay(t *testing.T, file string, checks map[string]func(t *testing.T, line []byte)) {
	content, err := os.ReadFile("testdata/" + file)
	must(t, err)
	for line := range bytes.Lines(content) {
		c := decode[struct {
			ID string `json:"id"`
			Op string `json:"op"`
		}](t, line)
		t.Run(c.ID, func(t *testing.T) {
			if checks[c.Op] == nil {
				t.Fatalf("no check for op %s", c.Op)
			}
			checks[c.Op](t, line)
		})
	}
}

func decode[T any](t *testing.T, line []byte) (value T) {
	t.Helper()
	must(t, json.Unmarshal(line, &value))
	return value
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func differs(t *testing.T, why string) {
	t.Helper()
	t.Log("differs on purpose:", why)
}

// topology is the machine list of every recording.
var topology = func() []resolver.Machine {
	machines, err := resolver.ReadList("testdata/topology.csv")
	if err != nil {
		panic(err)
	}
	return machines
}()

// nodeHome looks a node up without the resolver, which is under test. It is empty for an unknown one.
func nodeHome(name string) string {
	for _, m := range topology {
		if strings.EqualFold(m.Node, name) {
			return m.Subcluster
		}
	}
	return ""
}

func rackHomes(name string) (homes []string) {
	for _, m := range topology {
		if strings.EqualFold(m.Rack, name) && !slices.Contains(homes, m.Subcluster) {
			homes = append(homes, m.Subcluster)
		}
	}
	return homes
}

// yarnConfig is a config that routes as YARN does: regardless of room, and refusing at once.
func yarnConfig(queues map[string]object) (*config.Config, error) {
	entries := map[string]object{"*": {}}
	for name, entry := range queues {
		entries[name] = maps.Clone(entry)
	}
	entries["*"]["fit"], entries["*"]["hold"] = false, "0s"
	return config.Build(object{"machines": config.InlineMachines(topology), "queues": entries})
}

func wantConfigRefused(t *testing.T, entry object) {
	t.Helper()
	if _, err := yarnConfig(map[string]object{"*": entry}); err == nil {
		t.Errorf("the config %v is accepted", entry)
	}
}

// federation is a fold and a router, and subclusters of one node each. Those nodes are not in the
// topology, so only the machine list places names, as in the recordings.
type federation struct {
	*testing.T
	driver *offline.Driver
	// freeMemory holds the subclusters that send heartbeats, with what they report.
	freeMemory map[string]int64
	outputs    []events.OutputData
}

const plenty = 1 << 42

func newFederation(t *testing.T, queues map[string]object, freeMemory map[string]int64) *federation {
	t.Helper()
	f := &federation{T: t, freeMemory: maps.Clone(freeMemory)}
	f.driver = offline.New(time.Unix(1767225600, 0), offline.Options{Observe: func(_ *events.Input, d *events.Decision) {
		for _, output := range d.Outputs {
			f.outputs = append(f.outputs, output.Data)
		}
	}})
	f.configure(queues)
	f.pass(40 * time.Second) // past discovery
	return f
}

// withPlenty gives each subcluster more free memory than any case uses.
func withPlenty(subclusters ...string) map[string]int64 {
	free := map[string]int64{}
	for _, name := range subclusters {
		free[name] = plenty
	}
	return free
}

func (f *federation) configure(queues map[string]object) {
	f.Helper()
	cfg, err := yarnConfig(queues)
	must(f.T, err)
	must(f.T, f.driver.Configure(cfg))
}

func size(memory, vcores int64) resources.Resource {
	return resources.Resource{{Name: resources.Memory, Value: memory}, {Name: resources.VCores, Value: vcores}}
}

// pass lets time go by, with heartbeats.
func (f *federation) pass(length time.Duration) {
	const period = 10 * time.Second
	for passed := time.Duration(0); ; passed += period {
		for _, name := range slices.Sorted(maps.Keys(f.freeMemory)) {
			must(f.T, f.driver.Heartbeat(&events.Heartbeat{Subcluster: name, Feedback: true, Nodes: []events.NodeBeat{
				{Node: "host-of-" + name, State: events.NodeRunning, Capacity: size(plenty, 1<<30), Available: size(f.freeMemory[name], 1<<30)},
			}}))
		}
		if passed >= length {
			f.driver.Advance(time.Second)
			return
		}
		f.driver.Advance(period)
	}
}

// silence stops the heartbeats of some subclusters, for longer than subcluster_timeout.
func (f *federation) silence(subclusters ...string) {
	for _, name := range subclusters {
		delete(f.freeMemory, name)
	}
	f.pass(40 * time.Second)
}

// send plays an event as it would come over the wire. The result is valid until the next input.
func (f *federation) send(data events.InputData) []events.OutputData {
	f.Helper()
	f.outputs = f.outputs[:0]
	_, err := f.driver.Send(events.Envelope{}, data)
	must(f.T, err)
	return f.outputs
}

// step is send for data that is already complete and valid. It spares thousands of draws the codec.
func (f *federation) step(data events.InputData) []events.OutputData {
	f.outputs = f.outputs[:0]
	f.driver.Input(&events.Input{Subject: events.DefaultNamespace.InApp(tenant), Sender: tenant, Data: data})
	return f.outputs
}

func (f *federation) mark(subcluster string, state events.SubclusterState) {
	f.send(&events.SubclusterMarked{Subcluster: subcluster, State: state})
}

func (f *federation) cancel(app string) { f.step(&events.AppCancelled{Tenant: tenant, App: app}) }

func submission(app, queue string) *events.AppSubmitted {
	return &events.AppSubmitted{Tenant: tenant, App: app, Queue: queue, Count: 1, Priority: 7, Resource: size(2048, 2)}
}

// first finds an output of one type, or returns nil.
func first[T events.OutputData](outputs []events.OutputData) (found T) {
	for _, output := range outputs {
		if found, ok := output.(T); ok {
			return found
		}
	}
	return found
}

// verdict is the home that the outputs give an application, or else why it has none.
func verdict(outputs []events.OutputData) string {
	if placed := first[*events.AppPlaced](outputs); placed != nil {
		return placed.Subcluster
	}
	if rejected := first[*events.AppRejected](outputs); rejected != nil {
		return string(rejected.Reason)
	}
	if refused := first[*events.InputRefused](outputs); refused != nil {
		return string(refused.Reason)
	}
	if held := first[*events.AppHeld](outputs); held != nil {
		return "held: " + string(held.Reason)
	}
	return "nothing"
}

func (f *federation) wantVerdict(outputs []events.OutputData, want string) {
	f.Helper()
	if got := verdict(outputs); got != want {
		f.Errorf("got %s, want %s", got, want)
	}
}

// reasons holds Heddle's code for each of Hadoop's errors that has one.
var reasons = map[string]events.Reason{
	"no_active":         events.ReasonNoActiveSubcluster,
	"all_blacklisted":   events.ReasonNoEligibleSubcluster,
	"no_eligible":       events.ReasonNoEligibleSubcluster,
	"bad_request_count": events.ReasonBadRequestCount,
	"rejected":          events.ReasonPolicyRejects,
}
