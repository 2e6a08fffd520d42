package config

import (
	"maps"
	"math/big"
	"slices"

	"github.com/heddle-io/heddle/internal/resolver"
)

// maxWeights leaves room for the names of retired subclusters beside the 256 that can exist.
const maxWeights = 1024

func readWeights(table value) (Weights, error) {
	if table.is(equalWeights) {
		return nil, nil
	}
	positive, entries := map[string]*big.Rat{}, 0
	err := table.members(maxWeights, func(v value) error {
		entries++
		if err := resolver.CheckIdentity("subcluster", v.key); err != nil {
			return v.errorf("%v", err)
		}
		weight, err := v.number()
		if err == nil && weight.Sign() > 0 {
			positive[v.key] = weight
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	if entries == 0 {
		return nil, table.errorf("the table is empty: give each subcluster a weight, or write %q", equalWeights)
	}
	if weights, ok := scaleExactly(positive); ok {
		return weights, nil
	}
	return scaleNearly(positive), nil
}

// scaleExactly finds whole numbers in the same proportions, if there are any within MaxWeight. Whole
// weights that are small enough stay as written, so that an explanation shows the operator's own figures.
func scaleExactly(written map[string]*big.Rat) (Weights, bool) {
	multiple, divisor := big.NewInt(1), new(big.Int)
	for _, weight := range written {
		common := new(big.Int).GCD(nil, nil, multiple, weight.Denom())
		multiple.Mul(multiple, weight.Denom()).Quo(multiple, common)
		divisor.GCD(nil, nil, divisor, weight.Num())
	}
	if weights, ok := scaleBy(written, new(big.Rat).SetInt(multiple)); ok {
		return weights, true
	}
	return scaleBy(written, new(big.Rat).SetFrac(multiple, divisor))
}

// scaleBy multiplies weights by a factor that makes them whole.
func scaleBy(written map[string]*big.Rat, factor *big.Rat) (Weights, bool) {
	weights := make(Weights, len(written))
	for name, weight := range written {
		whole := new(big.Rat).Mul(weight, factor).Num()
		if whole.Cmp(big.NewInt(MaxWeight)) > 0 {
			return nil, false
		}
		weights[name] = whole.Uint64()
	}
	return weights, true
}

// scaleNearly rounds weights that have too many digits, or lie too far apart, to be kept exactly. Each stays
// positive and they keep their order, which the priority route depends on.
func scaleNearly(written map[string]*big.Rat) Weights {
	names := slices.SortedFunc(maps.Keys(written), func(a, b string) int { return written[a].Cmp(written[b]) })
	largest := written[names[len(names)-1]]
	weights := make(Weights, len(names))
	previous, scaled := new(big.Rat), int64(0)
	for _, name := range names {
		if weight := written[name]; weight.Cmp(previous) > 0 {
			previous, scaled = weight, max(scaled+1, nearest(new(big.Rat).Quo(weight, largest), MaxWeight-maxWeights))
		}
		weights[name] = uint64(scaled)
	}
	return weights
}
