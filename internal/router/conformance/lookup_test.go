package conformance

import (
	"testing"

	"github.com/heddle-io/heddle/internal/events"
)

// managers holds the entry for each of Hadoop's policy managers.
var managers = map[string]object{
	"UniformBroadcastPolicyManager":  {"route": "uniform-random", "split": "broadcast"},
	"HashBroadcastPolicyManager":     {"route": "hash", "split": "broadcast"},
	"PriorityBroadcastPolicyManager": {"route": "priority", "split": "broadcast"},
	"WeightedLocalityPolicyManager":  {"route": "locality", "split": "multicast"},
	"WeightedHomePolicyManager":      {"route": "weighted-random", "split": "home"},
	"HomePolicyManager":              {"route": "uniform-random", "split": "home"},
	"RejectAllPolicyManager":         {"route": "reject", "split": "reject"},
}

// policies holds Heddle's name for each of Hadoop's policy classes.
var policies = map[any]string{
	"UniformRandomRouterPolicy": "uniform-random", "HashBasedRouterPolicy": "hash", "PriorityRouterPolicy": "priority",
	"LocalityRouterPolicy": "locality", "WeightedRandomRouterPolicy": "weighted-random", "RejectRouterPolicy": "reject",
	"BroadcastAMRMProxyPolicy": "broadcast", "LocalityMulticastAMRMProxyPolicy": "multicast",
	"HomeAMRMProxyPolicy": "home", "RejectAMRMProxyPolicy": "reject",
}

// checkLookup gives the stored policies their own entries, and the site file's the entry "*" if that is free.
func checkLookup(t *testing.T, line []byte) {
	c := decode[struct {
		In struct {
			Stored map[string]string `json:"stored"`
			Local  string            `json:"local"`
			Queue  string            `json:"queue"`
		} `json:"in"`
		Out struct {
			Key   string `json:"matched_key"`
			Route any    `json:"router_policy"` // a class, or an error
			Split any    `json:"split_policy"`
		} `json:"out"`
	}](t, line)
	if _, loaded := c.Out.Route.(string); !loaded {
		differs(t, "rule: a policy with broken parameters is refused with its config, not at each submission")
		wantConfigRefused(t, object{"route": "locality", "weights": ""})
		return
	}
	queues := map[string]object{}
	if c.In.Local != "" {
		queues["*"] = managers[c.In.Local]
	}
	for queue, manager := range c.In.Stored {
		queues[queue] = managers[manager]
	}
	want := policies[c.Out.Route] + " " + policies[c.Out.Split]
	switch {
	case c.Out.Key == "*" && queues["*"] == nil:
		differs(t, "rule: the built-in default is locality with multicast")
		want = "locality multicast"
	case c.In.Queue == "" && queues["default"] != nil:
		differs(t, "quirk 10: no queue means default, for the split as well as the route")
		want = "reject reject"
	}
	if got := newFederation(t, queues, withPlenty("sc1", "sc2")).observePolicy(c.In.Queue); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

// observePolicy tells a queue's route and split from what two equal subclusters are asked for.
func (f *federation) observePolicy(queue string) string {
	outputs := f.send(submission("app", queue))
	if rejected := first[*events.AppRejected](outputs); rejected != nil && rejected.Reason == events.ReasonPolicyRejects {
		return "reject " + string(f.driver.Router().Config().Policy(rejected.Queue).Split)
	}
	placed := first[*events.AppPlaced](outputs)
	if placed == nil {
		return verdict(outputs)
	}
	totals := totalsOf(f.send(askFor("app", ask{ID: 0, Name: events.Any, Count: 8})))
	split := "unknown"
	switch {
	case len(totals) == 1 && totals[placed.Subcluster] == 8:
		split = "home"
	case totals["sc1"] == 8 && totals["sc2"] == 8:
		split = "broadcast"
	case len(totals) == 2 && totals["sc1"]+totals["sc2"] == 8:
		split = "multicast"
	}
	return placed.Policy + " " + split
}
