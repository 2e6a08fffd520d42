package conformance

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"testing"

	"github.com/heddle-io/heddle/internal/events"
)

func TestRecordedRouting(t *testing.T) {
	t.Parallel()
	replay(t, "router.jsonl", map[string]func(*testing.T, []byte){
		"route": checkRoute, "policy_lookup": checkLookup, "weighted_index": checkWeightedIndex,
	})
}

type routeCase struct {
	ID string `json:"id"`
	In struct {
		Policy        string            `json:"policy"`
		Weights       table             `json:"weights"`
		Active        []string          `json:"active"`
		States        map[string]string `json:"states"`
		AvailableMB   map[string]int64  `json:"available_mb"`
		Blacklist     []string          `json:"blacklist"`
		Queue         *string           `json:"queue"`
		Requests      []events.Request  `json:"requests"`
		NoAppResource bool              `json:"no_app_resource"`
	} `json:"in"`
	Out struct {
		Homes     map[string]int `json:"homes"`
		Rewritten bool           `json:"rewritten_to_any"`
		Error     *failure       `json:"error"`
	} `json:"out"`
	Derived struct {
		Tied []string `json:"tied"`
	} `json:"derived"`
}

// answer is what the router must do with every submission of a case.
type answer struct {
	// shares counts each home, or the reason for a rejection, in the proportions wanted.
	shares map[string]int
	// anyOf, in place of shares, lists homes that are equally right.
	anyOf    []string
	fallback bool
}

func always[T ~string](verdict T) answer { return answer{shares: map[string]int{string(verdict): 1}} }

// routeDifferences lists single cases in which Heddle departs from Hadoop. Whole kinds are in want.
var routeDifferences = map[string]struct {
	why  string
	want answer
}{
	"router-0179": {"rule: load takes any weights, and a negative one is ineligible", always(events.ReasonNoEligibleSubcluster)},
	"router-0180": {"rule: load takes any weights, and a negative one is ineligible", always("sc3")},
	"router-0287": {"quirk 6: one subcluster that has not reported does not fail all routing", always("sc2")},
	"router-0248": {"rule: an empty queue name means default, which hashes elsewhere", always("sc2")},
}

func (c routeCase) want(t *testing.T) answer {
	if d, listed := routeDifferences[c.ID]; listed {
		differs(t, d.why)
		return d.want
	}
	if c.In.Policy == "reject" && c.Out.Error.Kind != "rejected" {
		differs(t, "rule: reject answers before the subclusters are looked at")
		return always(events.ReasonPolicyRejects)
	}
	recorded := answer{shares: c.Out.Homes, anyOf: c.Derived.Tied, fallback: c.Out.Rewritten}
	if c.Out.Error != nil {
		recorded = always(reasons[c.Out.Error.Kind])
	}
	strict := slices.ContainsFunc(c.In.Requests, func(r events.Request) bool { return !*r.Relax })
	if c.In.Policy != "locality" || len(c.In.Requests) != 3 || !strict || c.Out.Error == nil && !c.Out.Rewritten {
		return recorded
	}

	differs(t, "quirk 1: with relax false, an application never leaves its node's subcluster")
	var known, eligible []string
	for _, request := range c.In.Requests {
		if home := nodeHome(request.Name); home != "" {
			known = append(known, home)
			if slices.Contains(c.In.Active, home) && c.In.Weights[home] > 0 && !slices.Contains(c.In.Blacklist, home) {
				eligible = append(eligible, home)
			}
		}
	}
	switch {
	case len(known) == 0:
		return always(events.ReasonUnknownNode)
	case len(eligible) > 0:
		return answer{anyOf: eligible}
	case len(c.In.Active) == 0:
		return always(events.ReasonNoActiveSubcluster)
	}
	return always(events.ReasonNoEligibleSubcluster)
}

func checkRoute(t *testing.T, line []byte) {
	c := decode[routeCase](t, line)
	entry := object{"route": c.In.Policy, "weights": c.In.Weights}
	if len(c.In.Weights) == 0 {
		wantConfigRefused(t, entry)
		if c.Out.Error != nil && c.Out.Error.Kind == "empty_weights" {
			return
		}
		differs(t, "rule: an empty table is refused under every route; without it the answer is Hadoop's")
		delete(entry, "weights")
	}
	f := c.federation(t, entry)

	app := submission("", "")
	app.Blacklist, app.Requests = c.In.Blacklist, c.In.Requests
	if c.In.Queue != nil {
		app.Queue = *c.In.Queue
	}
	if c.In.NoAppResource {
		differs(t, "quirk 3: a submission needs a resource; with one the case goes on")
		f.outputs = nil
		f.driver.Receive(events.Message{Subject: events.DefaultNamespace.InApp(tenant), Data: []byte(
			`{"specversion": "1.0", "id": "1", "source": "/test", "type": "heddle.app.submitted.v1", "data": {"app": "bare"}}`)})
		f.wantVerdict(f.outputs, string(events.ReasonInvalidField))
	}
	f.wantAnswer(app, c.want(t))
}

// federation registers the further subclusters of a case too: a new one has not been heard from, an
// unhealthy one has fallen silent, and one that is being decommissioned drains.
func (c routeCase) federation(t *testing.T, entry object) *federation {
	free := withPlenty(c.In.Active...)
	for name, state := range c.In.States {
		if state != "SC_NEW" {
			free[name] = plenty
		}
	}
	if c.In.AvailableMB != nil {
		for name := range free {
			reported, ok := c.In.AvailableMB[name]
			if free[name] = reported; !ok {
				delete(free, name)
			}
		}
	}
	f := newFederation(t, map[string]object{"*": entry}, free)
	for _, name := range slices.Sorted(maps.Keys(c.In.States)) {
		switch c.In.States[name] {
		case "SC_UNHEALTHY":
			f.silence(name)
		case "SC_DECOMMISSIONING":
			f.mark(name, events.SubclusterDraining)
		}
	}
	return f
}

// wantAnswer submits an application under many names. Each is cancelled before the next, since Hadoop's
// policies keep no account of what they have placed.
func (f *federation) wantAnswer(template *events.AppSubmitted, want answer) {
	draws := 20
	if len(want.shares) > 1 {
		draws = 4000
	}
	got := map[string]int{}
	for i := range draws {
		app, play := *template, f.send
		if app.App = "app-" + strconv.Itoa(i); i > 0 {
			app.Queue, play = cmp.Or(app.Queue, events.DefaultQueue), f.step
		}
		outputs := play(&app)
		got[verdict(outputs)]++
		if placed := first[*events.AppPlaced](outputs); placed != nil {
			f.checkPlacement(placed, first[*events.ContainersRequested](outputs), want.fallback)
			f.cancel(app.App)
		}
	}

	if want.anyOf != nil {
		if slices.ContainsFunc(slices.Collect(maps.Keys(got)), func(v string) bool { return !slices.Contains(want.anyOf, v) }) {
			f.Errorf("got %v, want any of %v", got, want.anyOf)
		}
		return
	}
	total := 0
	for _, n := range want.shares {
		total += n
	}
	if !maps.EqualFunc(got, want.shares, func(g, w int) bool {
		return math.Abs(float64(g)/float64(draws)-float64(w)/float64(total)) <= 0.03
	}) {
		f.Errorf("got %v, want the shares of %v", got, want.shares)
	}
}

// checkPlacement wants the home asked for the application's own size. Where Hadoop rewrote the requests to
// a lone "*", Heddle must name a fallback and ask for that.
func (f *federation) checkPlacement(placed *events.AppPlaced, request *events.ContainersRequested, fallback bool) {
	if request == nil || request.Subcluster != placed.Subcluster || (placed.Fallback != "") != fallback {
		f.Fatalf("placed %+v with the request %+v; want a fallback: %v", placed, request, fallback)
	}
	total := request.Asks[len(request.Asks)-1]
	if total.Name != events.Any || total.Count != 1 || !slices.Equal(total.Resource, size(2048, 2)) || fallback && (len(request.Asks) > 1 || !total.Relax) {
		f.Fatalf("the request is %+v", request)
	}
}

func checkWeightedIndex(t *testing.T, line []byte) {
	c := decode[struct {
		In struct {
			Weights []float64 `json:"weights"`
		} `json:"in"`
		Out struct {
			Indexes map[string]int `json:"indexes"`
		} `json:"out"`
	}](t, line)
	weights := table{}
	for i, weight := range c.In.Weights {
		weights[fmt.Sprint(i)] = weight
	}
	entry, want := object{"route": "weighted-random", "weights": weights}, answer{shares: c.Out.Indexes}
	if c.Out.Indexes["-1"] > 0 {
		differs(t, "quirk 8: with no positive weight there is a refusal, not the index -1")
		want = always(events.ReasonNoEligibleSubcluster)
	}
	if len(weights) == 0 {
		wantConfigRefused(t, entry)
		return
	}
	newFederation(t, map[string]object{"*": entry}, withPlenty(slices.Collect(maps.Keys(weights))...)).wantAnswer(submission("", "q"), want)
}
