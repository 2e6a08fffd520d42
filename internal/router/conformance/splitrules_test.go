package conformance

import (
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/heddle-io/heddle/internal/events"
)

// This file states the rules of splitting a second time, in floating point and without the router's code.

func isRack(a ask) bool { return strings.HasPrefix(a.Name, "/") }
func isNode(a ask) bool { return !isRack(a) && a.Name != events.Any }

// homes lists the subclusters of a node or rack that the split may use.
func (in splitInput) homes(a ask) []string {
	return slices.DeleteFunc(append(rackHomes(a.Name), nodeHome(a.Name)), func(name string) bool {
		return !slices.Contains(in.reachable(), name)
	})
}

// siblings lists the entries of an ask's id that have a count and pass a test.
func (in splitInput) siblings(a ask, passes func(ask) bool) []ask {
	return slices.DeleteFunc(slices.Clone(in.Asks), func(other ask) bool { return other.ID != a.ID || other.Count == 0 || !passes(other) })
}

// difference says why an ask is not dealt out as Hadoop did, or is empty.
func (in splitInput) difference(a ask) string {
	racks := in.siblings(a, isRack)
	switch {
	case a.Count == 0:
		return "quirk 12: a cancellation goes to the subclusters that hold the ask"
	case in.Policy == "broadcast" && len(in.TimedOut) > 0:
		return "rule: a broadcast leaves out silent subclusters"
	case in.Policy != multicast:
		return ""
	case in.Conf["yarn.nodemanager.least-load-policy-selector.enabled"] != nil:
		return "rule: there is no least-load selector, so a node's ask stays with its node"
	case len(racks) > 0 && len(in.siblings(a, isNode)) == 0:
		return "quirk 13: a rack attracts the containers of its id"
	case !isNode(a) && slices.ContainsFunc(racks, func(rack ask) bool { return len(rackHomes(rack.Name)) == 0 }) &&
		slices.ContainsFunc(in.siblings(a, isNode), func(node ask) bool { return len(in.homes(node)) > 0 }):
		return "quirk 13: an unknown rack draws no containers away from the nodes"
	}
	return ""
}

// checkRules checks one draw of one ask. For a total it returns the exact shares.
func (in splitInput) checkRules(t *testing.T, a ask, got parts, outputs []events.OutputData) table {
	t.Helper()
	to, homes := slices.Sorted(maps.Keys(got)), in.homes(a)
	want := to
	switch {
	case a.Count == 0:
		want = nil // nobody holds it yet
	case in.Policy != multicast:
		want = slices.Sorted(slices.Values(in.reachable()))
	case a.Name == events.Any:
		return in.checkTotal(t, a, got, outputs)
	case len(homes) == 0:
		if len(to) > 1 || len(to) == 0 && isNode(a) || len(to) == 1 && !slices.Contains(in.reachable(), to[0]) {
			t.Fatalf("%v: got %v, want it sent to one of %v", a, got, in.reachable())
		}
	case isNode(a):
		want = homes
	default:
		// A rack goes only where a node or a part of the total does.
		want = slices.DeleteFunc(homes, func(name string) bool {
			return len(in.siblings(a, func(other ask) bool { return !isRack(other) && partsOf(outputs, other)[name] > 0 })) == 0
		})
	}
	if !slices.Equal(to, want) || slices.ContainsFunc(to, func(name string) bool { return got[name] != a.Count }) {
		t.Fatalf("%v: got %v, want it whole at %v%s", a, got, want, describe(outputs))
	}
	return nil
}

// checkTotal wants the parts to add up, each the floor or the ceiling of its share.
func (in splitInput) checkTotal(t *testing.T, a ask, got parts, outputs []events.OutputData) table {
	t.Helper()
	shares, sum := in.pulls(a, outputs), 0.0
	for _, pull := range shares {
		sum += pull
	}
	dealt := int32(0)
	for name := range shares {
		shares[name] *= float64(a.Count) / sum
		if dealt += got[name]; math.Abs(float64(got[name])-shares[name]) > 1-1e-6 {
			dealt = -1
			break
		}
	}
	if dealt != a.Count || slices.ContainsFunc(slices.Collect(maps.Keys(got)), func(name string) bool { return shares[name] == 0 }) {
		t.Fatalf("%v: got %v, want the shares %v%s", a, got, shares, describe(outputs))
	}
	return shares
}

// pulls is what a total is shared by: its nodes' counts, else its racks', else headroom and weight.
func (in splitInput) pulls(a ask, outputs []events.OutputData) table {
	pulls := table{}
	for _, node := range in.siblings(a, isNode) {
		for name, count := range partsOf(outputs, node) {
			pulls[name] += float64(count)
		}
	}
	if len(pulls) > 0 {
		return pulls
	}
	for _, rack := range in.siblings(a, isRack) {
		for _, name := range in.homes(rack) {
			pulls[name] += float64(rack.Count) / float64(len(in.homes(rack)))
		}
	}
	if len(pulls) > 0 {
		return pulls
	}

	free, reachable := in.freeMemory(), in.reachable()
	var memory, weight float64
	for _, name := range reachable {
		memory, weight = memory+float64(free[name]), weight+in.Weights[name]
	}
	for _, name := range reachable {
		headroom := 1 / float64(len(reachable))
		if memory > 0 {
			headroom = float64(free[name]) / memory
		}
		pulls[name] = in.Alpha*headroom + (1-in.Alpha)*in.Weights[name]/weight
	}
	return pulls
}
