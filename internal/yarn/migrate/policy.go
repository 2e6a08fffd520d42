package migrate

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/heddle-io/heddle/internal/config"
	"github.com/heddle-io/heddle/internal/events"
)

// policy is the parameters of one of YARN's policies.
type policy struct {
	at     place
	router weights
	split  weights // YARN's "amrm" weights
	alpha  float64
}

// weights is a table of weights by subcluster.
type weights map[string]float64

// add sets one weight. As in YARN, the last for a subcluster wins.
func (w weights) add(subcluster, weight string) error {
	subcluster = strings.TrimSpace(subcluster)
	if err := events.CheckIdentity("subcluster", subcluster); err != nil {
		return err
	}
	value, err := parseNumber(weight)
	if err != nil {
		return fmt.Errorf("the weight of %s: %w", subcluster, err)
	}
	w[subcluster] = value
	return nil
}

func (w weights) anyPositive() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(w)), func(weight float64) bool { return weight > 0 })
}

func parseNumber(text string) (float64, error) {
	value, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil || math.IsNaN(value) || math.IsInf(value, 0) {
		return 0, fmt.Errorf("%.40q is not a number such as 0.25", strings.TrimSpace(text))
	}
	return value, nil
}

func parseAlpha(text string) (float64, error) {
	alpha, err := parseNumber(text)
	if err != nil {
		return 0, fmt.Errorf("headroomAlpha: %w", err)
	}
	if alpha < 0 || alpha > 1 {
		return 0, fmt.Errorf("headroomAlpha %v is not between 0 and 1", alpha)
	}
	return alpha, nil
}

// sumTolerance is how far from 1 routeradmin lets the sum of a table be.
const sumTolerance = 1e-6

// checkSums is the test that a policy must pass to be saved with routeradmin.
func (p policy) checkSums() error {
	for i, table := range []weights{p.router, p.split} {
		sum := 0.0
		for _, subcluster := range slices.Sorted(maps.Keys(table)) {
			sum += table[subcluster]
		}
		if math.Abs(sum-1) > sumTolerance {
			return fmt.Errorf("the %s weights add up to %.7g, and YARN saves only tables that add up to 1", []string{"router", "amrm"}[i], sum)
		}
	}
	return nil
}

// manager is one of YARN's policy managers: a route and a split.
type manager struct {
	name     string
	route    config.Route
	split    config.Split
	weighted bool // its route reads the router weights
}

var (
	uniformBroadcast = manager{"UniformBroadcast", config.RouteUniformRandom, config.SplitBroadcast, false}
	weightedLocality = manager{"WeightedLocality", config.RouteLocality, config.SplitMulticast, true}

	managers = []manager{
		uniformBroadcast,
		weightedLocality,
		{"HashBroadcast", config.RouteHash, config.SplitBroadcast, false},
		{"PriorityBroadcast", config.RoutePriority, config.SplitBroadcast, true},
		{"WeightedHome", config.RouteWeightedRandom, config.SplitHome, true},
		{"Home", config.RouteUniformRandom, config.SplitHome, false},
		{"RejectAll", config.RouteReject, config.SplitReject, false},
	}
)

const managerPackage = "org.apache.hadoop.yarn.server.federation.policies.manager."

// findManager takes the name of a class, with or without its package and its ending. A class of
// another package is somebody's own, whatever it is called.
func findManager(class string) (manager, error) {
	short := strings.TrimSuffix(strings.TrimPrefix(class, managerPackage), "PolicyManager")
	var names []string
	for _, m := range managers {
		if strings.EqualFold(m.name, short) {
			return m, nil
		}
		names = append(names, m.name)
	}
	return manager{}, fmt.Errorf("%.200q is not one of Hadoop's policy managers: choose with --manager from %s", class, strings.Join(names, ", "))
}

var errNoRouterWeights = errors.New("the policy has no routerPolicyWeights")
