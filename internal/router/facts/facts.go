// Package facts is what the router decides without telling anybody: changes of state that have no event of
// their own. They travel in the commit record, among a decision's outputs.
//
// A fact stands alone. It names things as events do, and never refers to a place in a work list, so any later
// rules can apply it. Its stored form is keyed: a field may be added, and a key or a kind is never used again.
package facts

import (
	"fmt"
	"reflect"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/heddle-io/heddle/internal/events"
)

// Fact is a pointer to one of the types in kinds. All times are service time.
type Fact any

// firstKind is the number of the first of kinds. Those below it belong to format 1.
const firstKind = 16

// kinds only grows at its end.
var kinds = []Fact{
	(*RulesRaised)(nil), (*Resumed)(nil), (*PassedOver)(nil), (*Unfinished)(nil), (*AskSettled)(nil), (*GivenUp)(nil),
	(*Surplus)(nil), (*TenantBarred)(nil), (*Stalled)(nil), (*RoomReserved)(nil), (*QuotaReserved)(nil),
	(*Claimed)(nil), (*Stopped)(nil), (*Failed)(nil), (*Yielded)(nil), (*Restored)(nil), (*Recalled)(nil), (*EndRecalled)(nil),
}

// Demand names the containers that an application wants under one id.
type Demand struct {
	Tenant string `cbor:"1,keyasint,omitempty"`
	App    string `cbor:"2,keyasint,omitempty"`
	ID     int64  `cbor:"3,keyasint,omitempty"`
}

// Named returns the demand that a fact is about.
func (d Demand) Named() Demand { return d }

// RulesRaised comes first in the first decision under new rules.
type RulesRaised struct {
	Rules  int    `cbor:"1,keyasint"`
	Limits Limits `cbor:"2,keyasint"`
}

// Limits bounds what grows with use.
type Limits struct {
	Tracked    int `cbor:"1,keyasint"`  // held applications, those on subclusters with feedback, their asks and running containers
	Untracked  int `cbor:"2,keyasint"`  // applications on subclusters without feedback; the oldest is forgotten
	Closed     int `cbor:"3,keyasint"`  // records of closed applications; the oldest is forgotten
	EventIDs   int `cbor:"4,keyasint"`  // remembered events; the oldest is forgotten
	Pending    int `cbor:"5,keyasint"`  // asks and applications that earlier steps left over
	AppAsks    int `cbor:"6,keyasint"`  // ids of one application
	AppSpecs   int `cbor:"7,keyasint"`  // process specs of one application
	AppRecords int `cbor:"8,keyasint"`  // containers that one attempt has at once
	Ended      int `cbor:"9,keyasint"`  // names of ended containers; the oldest is forgotten
	Estimates  int `cbor:"10,keyasint"` // queues of one tenant whose run times are remembered
}

// Resumed says that this input was decided after an outage, however early in it the input was logged.
type Resumed struct{}

// PassedOver says that the input changes nothing. An input.refused says so too.
type PassedOver struct{}

// Unfinished comes last in a decision that left work over.
type Unfinished struct {
	// Next is the demand that was to be looked at next, if any.
	Next Demand `cbor:"1,keyasint,omitzero"`
	// Review is the submission from which waiting work has yet to hear of new reasons, if that has begun.
	Review uint64 `cbor:"2,keyasint,omitempty"`
}

// AskSettled accepts or rejects what the input Seq asked under one id.
type AskSettled struct {
	Seq      uint64 `cbor:"1,keyasint"`
	ID       int64  `cbor:"2,keyasint"`
	Priority int32  `cbor:"3,keyasint,omitempty"` // 0 if it is rejected
}

// GivenUp stops a demand wanting what nobody has been asked for.
type GivenUp struct{ Demand }

// Surplus counts grants beyond a subcluster's running total.
type Surplus struct {
	Demand
	Subcluster string `cbor:"4,keyasint"`
	Containers int64  `cbor:"5,keyasint"`
}

// TenantBarred keeps a tenant's work off a subcluster that has refused much of it.
type TenantBarred struct {
	Tenant     string        `cbor:"1,keyasint"`
	Subcluster string        `cbor:"2,keyasint"`
	For        time.Duration `cbor:"3,keyasint"`
}

// Stalled says that a subcluster starts nothing, though it sends heartbeats.
type Stalled struct {
	Subcluster string `cbor:"1,keyasint"`
}

// Promise is when overdue work is expected to start.
type Promise struct {
	At time.Duration `cbor:"6,keyasint,omitempty"`
	// Strict says that estimates no longer let other work pass; only an enforced max_runtime does.
	Strict bool `cbor:"7,keyasint,omitempty"`
}

// RoomReserved keeps for a waiting demand the nodes that will have room by the promised time, in place of any
// that it had. Without a subcluster it only lets those go.
type RoomReserved struct {
	Demand
	Subcluster string `cbor:"4,keyasint,omitempty"`
	Label      string `cbor:"5,keyasint,omitempty"`
	Promise
	Nodes []Spot `cbor:"8,keyasint,omitempty"`
	// Short has a bit for each resource that is kept on all nodes. It stands in for Nodes where room is known
	// only in summary, or they are too many to list.
	Short uint64 `cbor:"9,keyasint,omitempty"`
}

// QuotaReserved keeps a waiting demand's part of an entry's quota. Without an entry it lets that go.
type QuotaReserved struct {
	Demand
	Entry string `cbor:"4,keyasint,omitempty"`
	Promise
}

// Spot is some containers on a node.
type Spot struct {
	Node       string `cbor:"1,keyasint"`
	Containers int32  `cbor:"2,keyasint"`
}

// Claimed sets aside, for a waiting demand, room that preempted work has yet to leave. Without a subcluster it
// ends the claim.
type Claimed struct {
	Demand
	Subcluster string `cbor:"4,keyasint,omitempty"`
	Label      string `cbor:"5,keyasint,omitempty"`
	Containers int32  `cbor:"6,keyasint,omitempty"`
	// Nodes is where they go, as far as that is known. Summed counts those on nodes whose room is known only in summary.
	Nodes  []Spot `cbor:"7,keyasint,omitempty"`
	Summed int32  `cbor:"8,keyasint,omitempty"`
	// Victims are to be preempted for it, as many in each step as that has room for.
	Victims []Victim      `cbor:"9,keyasint,omitempty"`
	Reason  events.Reason `cbor:"10,keyasint,omitempty"`
	// Until is how long it waits for room that has not come free though its victims have ended.
	Until time.Duration `cbor:"11,keyasint,omitempty"`
}

// Victim is an attempt, or one container of it on a subcluster.
type Victim struct {
	Tenant     string `cbor:"1,keyasint"`
	App        string `cbor:"2,keyasint"`
	Attempt    int32  `cbor:"3,keyasint"`
	Subcluster string `cbor:"4,keyasint,omitempty"`
	Container  string `cbor:"5,keyasint,omitempty"`
}

// Stopped says that preempted work has ended, or has had its time: for id 0 the whole attempt, and for
// another id the containers whose time is up.
type Stopped struct{ Demand }

// Failed says that the live attempt has failed, and when the next may start.
type Failed struct {
	Demand
	RetryAt time.Duration `cbor:"4,keyasint"`
	Message string        `cbor:"5,keyasint,omitempty"`
}

// Yielded keeps an application that was preempted in a deadlock waiting, until another's ask is placed.
type Yielded struct {
	Demand
	To Demand `cbor:"4,keyasint"`
}

var numbers = func() map[reflect.Type]events.NoteKind {
	numbers := map[reflect.Type]events.NoteKind{}
	for i, kind := range kinds {
		numbers[reflect.TypeOf(kind)] = events.NoteKind(firstKind + i)
	}
	return numbers
}()

var decoding, _ = cbor.DecOptions{UTF8: cbor.UTF8DecodeInvalid}.DecMode()

// Encode returns a fact as commit records hold it.
func Encode(fact Fact) events.Note {
	body, err := cbor.Marshal(fact)
	kind, known := numbers[reflect.TypeOf(fact)]
	if err != nil || !known {
		panic(fmt.Sprintf("facts: %T cannot be stored: %v", fact, err))
	}
	note := events.Note{Kind: kind, Body: string(body)}
	if about, ok := fact.(interface{ Named() Demand }); ok { // so that the index of applications finds it
		note.Tenant, note.App = about.Named().Tenant, about.Named().App
	}
	return note
}

// Decode reads a note of any format.
func Decode(note *events.Note) (Fact, error) {
	if note.Kind < firstKind {
		return decodeFormat1(note)
	}
	if int(note.Kind) >= firstKind+len(kinds) {
		return nil, fmt.Errorf("a note is of kind %d, which this release does not know", note.Kind)
	}
	fact := reflect.New(reflect.TypeOf(kinds[note.Kind-firstKind]).Elem()).Interface()
	if err := decoding.Unmarshal([]byte(note.Body), fact); err != nil {
		return nil, fmt.Errorf("read a note of kind %d: %w", note.Kind, err)
	}
	return fact, nil
}

// Find returns the first fact of a kind among a decision's notes.
func Find[F Fact](notes []events.Note) (found F, ok bool) {
	for i := range notes {
		if notes[i].Kind == numbers[reflect.TypeFor[F]()] {
			fact, _ := Decode(&notes[i]) // one that cannot be read is not found
			found, ok = fact.(F)
			break
		}
	}
	return found, ok
}

// Has reports whether a decision's notes include a kind of fact.
func Has[F Fact](notes []events.Note) bool {
	_, ok := Find[F](notes)
	return ok
}
