package facts

import (
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/heddle-io/heddle/internal/events"
)

type (
	record = map[int]any
	list   = []any
)

var (
	demand  = Demand{Tenant: "t", App: "a", ID: 7}
	promise = Promise{At: 60, Strict: true}
	spots   = []Spot{{Node: "n", Containers: 2}}
)

// written is each fact as format 2 first stored it. Rows are added, and never changed.
var written = []struct {
	kind events.NoteKind
	body record
	fact Fact
}{
	{16, record{1: 2, 2: record{1: 11, 2: 12, 3: 13, 4: 14, 5: 15, 6: 16, 7: 17, 8: 18, 9: 19, 10: 20}}, &RulesRaised{Rules: 2, Limits: Limits{
		Tracked: 11, Untracked: 12, Closed: 13, EventIDs: 14, Pending: 15, AppAsks: 16, AppSpecs: 17, AppRecords: 18, Ended: 19, Estimates: 20,
	}}},
	{17, record{}, &Resumed{}},
	{18, record{}, &PassedOver{}},
	{19, record{1: record{1: "t", 2: "a", 3: 7}, 2: 9}, &Unfinished{Next: demand, Review: 9}},
	{20, record{1: 9, 2: 7, 3: 5}, &AskSettled{Seq: 9, ID: 7, Priority: 5}},
	{21, record{1: "t", 2: "a", 3: 7}, &GivenUp{Demand: demand}},
	{22, record{1: "t", 2: "a", 3: 7, 4: "s", 5: 2}, &Surplus{Demand: demand, Subcluster: "s", Containers: 2}},
	{23, record{1: "t", 2: "s", 3: 60}, &TenantBarred{Tenant: "t", Subcluster: "s", For: 60}},
	{24, record{1: "s"}, &Stalled{Subcluster: "s"}},
	{
		25, record{1: "t", 2: "a", 3: 7, 4: "s", 5: "l", 6: 60, 7: true, 8: list{record{1: "n", 2: 2}}, 9: 3},
		&RoomReserved{Demand: demand, Subcluster: "s", Label: "l", Promise: promise, Nodes: spots, Short: 3},
	},
	{26, record{1: "t", 2: "a", 3: 7, 4: "e", 6: 60, 7: true}, &QuotaReserved{Demand: demand, Entry: "e", Promise: promise}},
	{
		27, record{1: "t", 2: "a", 3: 7, 4: "s", 5: "l", 6: 3, 7: list{record{1: "n", 2: 2}}, 8: 1, 9: list{record{1: "u", 2: "v", 3: 4, 4: "s", 5: "c"}}, 10: "priority", 11: 60},
		&Claimed{
			Demand: demand, Subcluster: "s", Label: "l", Containers: 3, Nodes: spots, Summed: 1, Reason: events.ReasonPriority, Until: 60,
			Victims: []Victim{{Tenant: "u", App: "v", Attempt: 4, Subcluster: "s", Container: "c"}},
		},
	},
	{28, record{1: "t", 2: "a", 3: 7}, &Stopped{Demand: demand}},
	{29, record{1: "t", 2: "a", 3: 7, 4: 60, 5: "m"}, &Failed{Demand: demand, RetryAt: 60, Message: "m"}},
	{30, record{1: "t", 2: "a", 3: 7, 4: record{1: "t", 2: "b"}}, &Yielded{Demand: demand, To: Demand{Tenant: "t", App: "b"}}},
	{31, record{1: 60, 2: 9}, &Restored{Time: 60, Through: 9}},
	{32, record{1: "t", 2: "a", 3: 7, 4: "s", 5: 2}, &Recalled{Demand: demand, Subcluster: "s", Failures: 2}},
	{
		33, record{1: "t", 2: "a", 3: 7, 4: "s", 5: "w", 6: 2, 7: "failed", 8: 42, 9: "m"},
		&EndRecalled{Demand: demand, Subcluster: "s", Set: "w", Attempt: 2, Outcome: events.OutcomeFailed, ExitCode: new(int32(42)), Message: "m"},
	},
}

func readWritten(t *testing.T) {
	t.Helper()
	for _, row := range written {
		body, err := cbor.Marshal(row.body)
		if err != nil {
			t.Fatal(err)
		}
		if fact, err := Decode(&events.Note{Kind: row.kind, Body: string(body)}); err != nil || !reflect.DeepEqual(fact, row.fact) {
			t.Errorf("kind %d is read as %+v (%v), want %+v", row.kind, fact, err, row.fact)
		}
	}
}

func TestEachKindKeepsItsNumberAndKeys(t *testing.T) {
	readWritten(t)
	if len(written) != len(kinds) {
		t.Errorf("there are %d kinds, and %d rows to show how they are stored", len(kinds), len(written))
	}
	for _, row := range written {
		note := Encode(row.fact)
		if fact, err := Decode(&note); err != nil || note.Kind != row.kind || !reflect.DeepEqual(fact, row.fact) {
			t.Errorf("%+v is stored as kind %d, and read back as %+v (%v)", row.fact, note.Kind, fact, err)
		}
	}
}

func TestANewFactLeavesOldOnesReadable(t *testing.T) {
	type Invented struct {
		Demand
		Colour string `cbor:"4,keyasint,omitempty"`
	}
	note := &events.Note{Kind: events.NoteKind(firstKind + len(kinds)), Body: "\xa1\x04\x63red"}
	if _, err := Decode(note); err == nil || !strings.Contains(err.Error(), "this release does not know") {
		t.Errorf("a fact from a later release gives %v", err)
	}
	today := kinds
	t.Cleanup(func() { kinds = today })
	kinds = append(slices.Clone(kinds), (*Invented)(nil))
	readWritten(t)
	if fact, err := Decode(note); err != nil || !reflect.DeepEqual(fact, &Invented{Colour: "red"}) {
		t.Errorf("the new fact is read as %+v (%v)", fact, err)
	}
}

func TestANewFieldIsZeroInOldFacts(t *testing.T) {
	type Grown struct {
		Demand
		Signal  string        `cbor:"6,keyasint,omitempty"`
		RetryAt time.Duration `cbor:"4,keyasint"`
	}
	note := Encode(&Failed{Demand: demand, RetryAt: 60})
	today := kinds
	t.Cleanup(func() { kinds = today })
	kinds = slices.Clone(kinds)
	kinds[note.Kind-firstKind] = (*Grown)(nil)
	if fact, err := Decode(&note); err != nil || !reflect.DeepEqual(fact, &Grown{Demand: demand, RetryAt: 60}) {
		t.Errorf("it is read as %+v (%v)", fact, err)
	}
}
