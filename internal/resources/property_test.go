package resources_test

import (
	"encoding/base64"
	"flag"
	"fmt"
	"math"
	"math/big"
	"os"
	"reflect"
	"slices"
	"testing"

	"github.com/go-json-experiment/json"
	"pgregory.net/rapid"

	"github.com/heddle-io/heddle/internal/resources"
)

// TestMain seeds the property tests. -rapid.seed and -rapid.checks on the command line still win.
func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.checks", "3000")
	os.Exit(m.Run())
}

var unitSizes = map[resources.Unit]string{
	"p": "1e-12", "n": "1e-9", "u": "1e-6", "m": "1e-3", "": "1", "k": "1e3", "M": "1e6", "G": "1e9", "T": "1e12", "P": "1e15",
	"Ki": "0x1p10", "Mi": "0x1p20", "Gi": "0x1p30", "Ti": "0x1p40", "Pi": "0x1p50",
}

var (
	anyUnit     = rapid.SampledFrom([]resources.Unit{"", "p", "n", "u", "m", "k", "M", "G", "T", "P", "Ki", "Mi", "Gi", "Ti", "Pi"})
	anyRounding = rapid.SampledFrom([]resources.Rounding{resources.RoundUp, resources.RoundDown})
)

func rational(text string) *big.Rat {
	r, _ := new(big.Rat).SetString(text)
	return r
}

// checkExact compares a conversion with the same one in big integers.
func checkExact(t *rapid.T, got int64, err error, number string, from, to resources.Unit, round resources.Rounding) {
	exact := rational(number)
	exact.Mul(exact, rational(unitSizes[from])).Quo(exact, rational(unitSizes[to]))
	want := new(big.Int).Quo(exact.Num(), exact.Denom())
	if round == resources.RoundUp && !exact.IsInt() {
		want.Add(want, big.NewInt(int64(exact.Sign())))
	}
	if want.IsInt64() != (err == nil) || err == nil && got != want.Int64() {
		t.Fatalf("got %d, %v; want %s", got, err, want)
	}
}

func TestConversionMatchesBigIntegers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		value, from, to, round := rapid.Int64().Draw(t, "value"), anyUnit.Draw(t, "from"), anyUnit.Draw(t, "to"), anyRounding.Draw(t, "round")
		got, err := resources.Convert(value, from, to, round)
		checkExact(t, got, err, fmt.Sprint(value), from, to, round)
	})
}

func TestDecimalsAreKeptExactly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		number := rapid.StringMatching(`[0-9]{1,8}(\.[0-9]{1,9})?(e-?[0-9])?`).Draw(t, "number")
		from, to, round := anyUnit.Filter(func(u resources.Unit) bool { return u != "" }).Draw(t, "from"), anyUnit.Draw(t, "to"), anyRounding.Draw(t, "round")
		got, err := must(resources.ParseAmount("scratch", number+string(from))).In(to, round)
		checkExact(t, got, err, number, from, to, round)
	})
}

func TestVectorArithmeticMatchesBigIntegers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		a, b, n := rapid.Int64().Draw(t, "a"), rapid.Int64().Draw(t, "b"), rapid.Int64().Draw(t, "n")
		product := new(big.Int).Mul(big.NewInt(b), big.NewInt(n))
		if got, err := (resources.Vector{b}).Times(n); product.IsInt64() != (err == nil) || err == nil && got[0] != product.Int64() {
			t.Fatalf("Times gives %v, %v; want %s", got, err, product)
		}
		sum := product.Add(product, big.NewInt(a))
		want := sum.Int64()
		if !sum.IsInt64() {
			want = map[int]int64{-1: math.MinInt64, 1: math.MaxInt64}[sum.Sign()]
		}
		if got := (resources.Vector{a}).AddTimes(resources.Vector{b, 0}, n); !reflect.DeepEqual(got, resources.Vector{want, 0}) {
			t.Fatalf("AddTimes gives %v, want %d", got, want)
		}
	})
}

var anyResource = rapid.Custom(func(t *rapid.T) resources.Resource {
	number := rapid.StringMatching(`[1-9][0-9]{0,5}(\.[0-9]{1,3})?`)
	amounts := []resources.Amount{
		must(resources.ParseAmount("memory", number.Draw(t, "memory")+rapid.StringMatching(`(Ki|Mi|Gi|k|M|G)?`).Draw(t, "unit"))),
		must(resources.ParseAmount("vcores", number.Draw(t, "vcores"))),
	}
	for _, name := range rapid.SliceOfNDistinct(rapid.StringMatching(`([a-z]\.io/)?[a-c][a-z_.-]{0,3}`), 0, 12, rapid.ID).Draw(t, "types") {
		amounts = append(amounts, must(resources.ParseAmount(name, number.Draw(t, name)+string(anyUnit.Draw(t, "unit")))))
	}
	return must(resources.New(amounts...))
})

func TestEveryFormRoundTrips(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) { checkRoundTrips(t, anyResource.Draw(t, "resource")) })
}

func checkRoundTrips(t rapid.TB, r resources.Resource) {
	check := func(text string, want resources.Resource, keep func(resources.Amount) bool) {
		got, err := resources.Parse(text)
		drop := func(a resources.Amount) bool { return !keep(a) }
		if err != nil || !slices.Equal(slices.DeleteFunc(got, drop), slices.DeleteFunc(slices.Clone(want), drop)) {
			t.Fatalf("%s reads back as %#v, %v; want %#v", text, got, err, want)
		}
	}
	all := func(resources.Amount) bool { return true }
	check(string(must(json.Marshal(r))), r, all)
	// The other two forms always name memory and vcores, and a ResourceProto has only whole numbers.
	whole, err := r.Whole(resources.RoundUp)
	if err != nil {
		return
	}
	check(r.String(), r, func(a resources.Amount) bool { return a.Value != 0 })
	whole[resources.VCoresIndex].Value = min(whole[resources.VCoresIndex].Value, math.MaxInt32)
	check(`{"proto":"`+base64.StdEncoding.EncodeToString(must(r.Proto()))+`"}`, whole, all)
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{typicalResource, `{"vcores":5e-1}`, `{"proto":"CIAgEAI="}`, "<memory:1G, vCores:1, a: 2k>", "memory-mb=4G,gpu=1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = resources.DecodeJSON([]byte(text)) // must end even on what is not JSON
		if r, err := resources.Parse(text); err == nil {
			checkRoundTrips(t, r)
		}
	})
}

func FuzzDecodeProto(f *testing.F) {
	f.Add(must(must(resources.Parse(typicalResource)).Proto()))
	f.Fuzz(func(t *testing.T, data []byte) {
		if r, err := resources.DecodeProto(data); err == nil {
			checkRoundTrips(t, r)
		}
	})
}

func FuzzProcess(f *testing.F) {
	f.Add(`{"cpu":0.5,"slots":2,"external":{"gpu":1},"memory":{"task_heap":"1Gi","network":"5b"}}`)
	f.Add(`{"memory":1728}`)
	f.Fuzz(func(t *testing.T, text string) {
		var p resources.Process
		if json.Unmarshal([]byte(text), &p) != nil {
			return
		}
		_, _ = p.Resource(map[string]string{"gpu": gpu})
		if again := decode[resources.Process](t, p.AppendJSON(nil)); !reflect.DeepEqual(again, p) {
			t.Fatalf("%s reads back as %+v, want %+v", p.Key(), again, p)
		}
	})
}
