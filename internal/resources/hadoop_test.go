package resources_test

import (
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/heddle-io/heddle/internal/resources"
)

const (
	inexactConversion = "Hadoop's conversion wraps, loses precision or overflows falsely"
	truncatedCompare  = "Hadoop truncates before it compares"
	wrappedNarrowing  = "Hadoop wraps when it narrows a negative value"
	droppedType       = "Hadoop drops a type that it does not know; Heddle names it"
	droppedEntry      = "Hadoop drops memory and vcores that come only as entries"
	misleadingSuffix  = "Hadoop misreads the suffix"
	hadoopUnits       = "every form takes Hadoop's own units"
	plainSpelling     = "the meaning is plain, so it is accepted"
)

var hadoopDifferences = map[string]difference{
	"resource-0135": {inexactConversion, "109651"},
	"resource-0138": {inexactConversion, refused},
	"resource-0149": {inexactConversion, "112283295493"},
	"resource-0201": {inexactConversion, "135742175033388171"},
	"resource-0219": {inexactConversion, "138999987234"},
	"resource-0236": {inexactConversion, "-9223372036854775808"},
	"resource-0237": {inexactConversion, "8589934592"},
	"resource-0238": {inexactConversion, "9007199254740991"},
	"resource-0240": {inexactConversion, "9536743164062"},
	"resource-0241": {inexactConversion, "18446744073709"},
	"resource-0247": {"Hadoop does not check two units that are the same", refused},

	"resource-0251": {truncatedCompare, "-1"},
	"resource-0254": {truncatedCompare, "1"},
	"resource-0290": {truncatedCompare, "-1 false <memory:1, vCores:1, scratch: 1G> <memory:1, vCores:1, scratch: 1024Mi>"},
	"resource-0291": {truncatedCompare, "1 false <memory:1, vCores:1, scratch: 1024Mi> <memory:1, vCores:1, scratch: 1G>"},
	"resource-0267": {wrappedNarrowing, "-2147483648"},
	"resource-0268": {wrappedNarrowing, "-2147483648"},
	"resource-0269": {wrappedNarrowing, "-2147483648"},

	"resource-0313": {droppedType, "unknown yarn.io/gpu"},
	"resource-0315": {droppedType, "unknown acme.example/tpu"},
	"resource-0316": {droppedType, "unknown acme.example/tpu"},
	"resource-0319": {droppedType, "unknown scratch"},
	"resource-0321": {droppedType, "unknown scratch"},
	"resource-0325": {"Hadoop drops an unknown type without a look at its unit", refused},
	"resource-0322": {"a number without a unit is in the declared unit, in every form", "<memory:4096, vCores:2, scratch: 2Mi>"},
	"resource-0331": {droppedEntry, "<memory:2048, vCores:3>"},
	"resource-0332": {droppedEntry, "<memory:2048, vCores:3>"},
	"resource-0334": {"no amount in an event is negative", refused},

	"resource-0350": {hadoopUnits, "<memory:4096, vCores:0>"},
	"resource-0354": {"Hadoop reads a bare number as bytes; it is MiB", "<memory:4096, vCores:0>"},
	"resource-0358": {misleadingSuffix, "<memory:0, vCores:0, scratch: 2048Mi>"},
	"resource-0360": {misleadingSuffix, refused},
	"resource-0362": {plainSpelling, "<memory:1024, vCores:0>"},
	"resource-0374": {"vcores have 64 bits, and saturate only in a ResourceProto", "<memory:0, vCores:3000000000>"},
	"resource-0377": {"the form that YARN prints is read too", "<memory:1024, vCores:1>"},
}

func TestRecordedHadoopCases(t *testing.T) {
	play(t, "testdata/resource.jsonl", map[string]player{
		"convert":        playConvert,
		"compare_units":  playCompareUnits,
		"cast_to_int":    playNarrow,
		"compare":        playCompare,
		"proto_encode":   playEncode,
		"proto_decode":   playDecode,
		"parse_resource": playParse,
	}, hadoopDifferences)
}

// hadoopInput and hadoopAnswer have the members of every kind of case.
type hadoopInput struct {
	Types    map[string]resources.Unit `json:"types"`
	From     resources.Unit            `json:"from"`
	To       resources.Unit            `json:"to"`
	Value    int64                     `json:"value"`
	A        jsontext.Value            `json:"a"`
	B        jsontext.Value            `json:"b"`
	AUnit    resources.Unit            `json:"a_units"`
	BUnit    resources.Unit            `json:"b_units"`
	Resource recordedResource          `json:"resource"`
	Hex      string                    `json:"hex"`
	Text     string                    `json:"text"`
}

type hadoopAnswer struct {
	Error *struct {
		Kind string `json:"kind"`
	} `json:"error"`
	Value    int64  `json:"value"`
	Sign     int    `json:"sign"`
	Equal    bool   `json:"equal"`
	AString  string `json:"a_string"`
	BString  string `json:"b_string"`
	Hex      string `json:"hex"`
	Resource struct {
		String string `json:"string"`
	} `json:"resource"`
}

func open(t *testing.T, c recording) (hadoopInput, hadoopAnswer) {
	return decode[hadoopInput](t, c.In), decode[hadoopAnswer](t, c.Out)
}

func (a hadoopAnswer) or(answer any) string {
	if a.Error != nil {
		return refused
	}
	return fmt.Sprint(answer)
}

func playConvert(t *testing.T, c recording) (ours, theirs string) {
	in, out := open(t, c)
	ours = refused
	if value, err := resources.Convert(in.Value, in.From, in.To, resources.RoundDown); err == nil {
		ours = strconv.FormatInt(value, 10)
	}
	if c.Derived != nil {
		exact := decode[map[string]jsontext.Value](t, c.Derived)["exact"].String()
		if exact = strings.Replace(exact, `"overflow"`, refused, 1); ours != exact {
			t.Errorf("got %s, but the exact value is %s", ours, exact)
		}
	}
	return ours, out.or(out.Value)
}

// playCompareUnits compares as the router does: by converting. Rounding both ways makes that exact.
func playCompareUnits(t *testing.T, c recording) (ours, theirs string) {
	in, out := open(t, c)
	a, b := decode[int64](t, in.A), decode[int64](t, in.B)
	floor, err := resources.Convert(a, in.AUnit, in.BUnit, resources.RoundDown)
	if err != nil {
		return "1", out.or(out.Sign) // more than any amount
	}
	ceiling := must(resources.Convert(a, in.AUnit, in.BUnit, resources.RoundUp))
	return strconv.Itoa(cmp.Compare(cmp.Compare(floor, b)+cmp.Compare(ceiling, b), 0)), out.or(out.Sign)
}

func playNarrow(t *testing.T, c recording) (ours, theirs string) {
	in, out := open(t, c)
	return fmt.Sprint(resources.Narrow(in.Value)), out.or(out.Value)
}

func playCompare(t *testing.T, c recording) (ours, theirs string) {
	in, out := open(t, c)
	catalog := catalogOf(in.Types)
	var vectors [2]resources.Vector
	var texts [2]string
	for i, text := range []jsontext.Value{in.A, in.B} {
		recorded := decode[recordedResource](t, text)
		r, err := recorded.resource()
		if recorded.Memory < 0 {
			// Only a vector can be negative, as when room is overdrawn.
			if err == nil {
				t.Errorf("made a resource of %s", text)
			}
			r = resources.Resource{{Name: resources.Memory, Value: recorded.Memory}, {Name: resources.VCores, Value: recorded.VCores}}
		}
		vectors[i], texts[i] = must(catalog.Vector(nil, r, resources.RoundUp)), r.String()
	}
	return fmt.Sprintf("%d %t %s %s", vectors[0].Compare(vectors[1]), vectors[0].Equal(vectors[1]), texts[0], texts[1]),
		fmt.Sprintf("%d %t %s %s", out.Sign, out.Equal, out.AString, out.BString)
}

// playEncode names every known type, because Hadoop writes an entry for each.
func playEncode(t *testing.T, c recording) (ours, theirs string) {
	in, out := open(t, c)
	r := must(in.Resource.resource())
	if _, err := catalogOf(in.Types).Vector(nil, r, resources.RoundUp); err != nil {
		return refused, out.or(out.Hex)
	}
	for name, unit := range in.Types {
		if _, named := r.Get(name); !named {
			r = must(resources.New(append(r, resources.Amount{Name: name, Unit: unit})...))
		}
	}
	return hex.EncodeToString(must(r.Proto())), out.or(out.Hex)
}

func playDecode(t *testing.T, c recording) (ours, theirs string) {
	in, out := open(t, c)
	r, err := resources.DecodeProto(must(hex.DecodeString(in.Hex)))
	return inCatalog(in.Types, r, err), out.or(out.Resource.String)
}

func playParse(t *testing.T, c recording) (ours, theirs string) {
	in, out := open(t, c)
	r, err := resources.Parse(in.Text)
	if ours = inCatalog(in.Types, r, err); strings.HasPrefix(ours, "unknown ") {
		ours = refused
	}
	return ours, out.or(out.Resource.String)
}

// inCatalog prints a resource as the router would hold it.
func inCatalog(types map[string]resources.Unit, r resources.Resource, err error) string {
	if err != nil {
		return refused
	}
	catalog := catalogOf(types)
	v, err := catalog.Vector(nil, r, resources.RoundUp)
	if unknown, ok := errors.AsType[*resources.UnknownTypeError](err); ok {
		return "unknown " + unknown.Name
	}
	return catalog.Resource(must(v, err)).String()
}
