package config

import (
	"cmp"
	"math/big"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/heddle-io/heddle/internal/resolver"
)

const (
	maxQueues  = 100_000
	maxTenants = 10_000 // of one entry
	maxShare   = 1_000_000
)

// policyKeys are the keys of an entry of `queues`, in the order in which YAML prints them.
var policyKeys = []string{
	"route", "weights", "split", "split_weights", "headroom_alpha", "fit",
	"hold", "locality_wait", "overtake_limit", "failover", "share", "quota", "tenants",
}

// Words that undo what an entry would take from "*".
const (
	equalWeights  = "equal"
	neverFailOver = "never"
	anyTenant     = "*"
)

// entry is a policy on its way to being complete.
type entry struct {
	Policy
	hasSplitWeights bool // else SplitWeights follow Weights
}

func builtInEntry() entry {
	return entry{Policy: Policy{
		Entry:         anyQueue,
		Route:         RouteLocality,
		Split:         SplitMulticast,
		HeadroomAlpha: AlphaOne,
		Fit:           true,
		Hold:          24 * time.Hour,
		OvertakeLimit: time.Hour,
		Failover:      -1,
	}}
}

func (c *Config) readQueues(queues value, types typeUnits) error {
	var others []value
	base := builtInEntry()
	err := queues.members(maxQueues, func(v value) (err error) {
		if v.key == anyQueue {
			base, err = base.with(v, types)
			return err
		}
		others = append(others, v)
		return checkQueueKey(v)
	})
	if err != nil {
		return err
	}
	c.Policies, c.patterns = map[string]*Policy{anyQueue: &base.Policy}, map[string]*Policy{}
	for _, v := range others {
		e, err := base.with(v, types)
		if err != nil {
			return err
		}
		c.Policies[v.key] = &e.Policy
		if prefix, ok := strings.CutSuffix(v.key, "*"); ok {
			c.patterns[prefix] = &e.Policy
		}
	}
	return nil
}

func checkQueueKey(v value) error {
	switch name := strings.TrimSuffix(v.key, ".*"); {
	case name == "" || len(v.key) > maxNameBytes || strings.ContainsFunc(name, unicode.IsControl):
		return v.errorf("the name of a queue has 1 to %d bytes, and no control characters", maxNameBytes)
	case strings.Contains(name, "*"):
		return v.errorf(`a pattern is "*", or ends in ".*" as root.ml.* does`)
	}
	return nil
}

// with returns the entry that v describes, taking from e what it omits.
func (e entry) with(v value, types typeUnits) (entry, error) {
	keys, err := v.fields(policyKeys)
	if err != nil {
		return e, err
	}
	e.Entry, e.Share, e.Quota = v.key, 0, nil
	err = cmp.Or(
		set(&e.Route, keys["route"], func(v value) (Route, error) { return choice(v, routes) }),
		set(&e.Weights, keys["weights"], readWeights),
		set(&e.Split, keys["split"], func(v value) (Split, error) { return choice(v, splits) }),
		set(&e.SplitWeights, keys["split_weights"], readWeights),
		set(&e.HeadroomAlpha, keys["headroom_alpha"], readAlpha),
		set(&e.Fit, keys["fit"], value.boolean),
		set(&e.Hold, keys["hold"], value.duration),
		set(&e.LocalityWait, keys["locality_wait"], value.duration),
		set(&e.OvertakeLimit, keys["overtake_limit"], value.duration),
		set(&e.Failover, keys["failover"], readFailover),
		set(&e.Share, keys["share"], readShare),
		set(&e.Quota, keys["quota"], types.readResource),
		set(&e.Tenants, keys["tenants"], readTenants),
	)
	if e.hasSplitWeights = e.hasSplitWeights || keys["split_weights"].given(); !e.hasSplitWeights {
		e.SplitWeights = e.Weights
	}
	return e, err
}

func readAlpha(v value) (int64, error) {
	alpha, err := v.number()
	if err != nil || alpha.Sign() < 0 || alpha.Cmp(big.NewRat(1, 1)) > 0 {
		return 0, v.expected("a number from 0 to 1")
	}
	return nearest(alpha, AlphaOne), nil
}

func readShare(v value) (int64, error) {
	share, err := v.number()
	if err != nil || share.Sign() <= 0 || share.Cmp(big.NewRat(maxShare, 1)) > 0 {
		return 0, v.expected("a number above 0 and up to 1000000")
	}
	return max(nearest(share, ShareOne), 1), nil
}

// nearest rounds number × scale, which is not negative and fits, to a whole number.
func nearest(number *big.Rat, scale int64) int64 {
	scaled := new(big.Rat).Mul(number, big.NewRat(scale, 1))
	scaled.Add(scaled, big.NewRat(1, 2))
	return new(big.Int).Quo(scaled.Num(), scaled.Denom()).Int64()
}

func readFailover(v value) (time.Duration, error) {
	if v.is(neverFailOver) {
		return -1, nil
	}
	return v.duration()
}

func readTenants(list value) ([]string, error) {
	var tenants []string
	err := list.items(maxTenants, func(v value) error {
		name, err := v.text("the name of a tenant")
		if err != nil {
			return err
		}
		if err := resolver.CheckIdentity("tenant", name); err != nil && name != anyTenant {
			return v.errorf("%v", err)
		}
		tenants = append(tenants, name)
		return nil
	})
	switch {
	case err != nil:
		return nil, err
	case len(tenants) == 0:
		return nil, list.errorf(`the list is empty: name the tenants, write ["*"] for all, or close the queue with route: reject`)
	case slices.Contains(tenants, anyTenant):
		return nil, nil
	}
	return tenants, nil
}
