// Package snapshot is the stored form of the router's state, and reads each format that has been released.
package snapshot

import (
	"errors"
	"slices"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/resources"
	"github.com/heddle-io/heddle/internal/router/facts"
	"github.com/heddle-io/heddle/internal/router/state"
)

// Format is the version that this release writes.
//
// A snapshot is a sequence of CBOR items: the format, a header, as many nodes as that says, the closed
// applications in lists, the applications, and then the remembered events and containers in byte strings.
//
// All records are keyed by number and leave out what is zero. A field can therefore be added without a new
// format, if zero is right for it in older snapshots. A key is never used again.
const Format = 2

// ErrNewerFormat says that a later release wrote a snapshot.
var ErrNewerFormat = errors.New("the snapshot has a newer format than this release reads")

var (
	encoding, _ = cbor.EncOptions{Time: cbor.TimeRFC3339Nano, NilContainers: cbor.NilContainerAsEmpty}.UserBufferEncMode()
	decoding, _ = cbor.DecOptions{MaxArrayElements: 1 << 24, UTF8: cbor.UTF8DecodeInvalid}.DecMode()
)

// listEntries is how many entries of a memory one item holds.
const listEntries = 4096

// ref is a subcluster's index plus one, so that 0 is none.
type ref int

type header struct {
	Progress    progress               `cbor:"1,keyasint,omitempty"`
	Config      []byte                 `cbor:"2,keyasint,omitempty"`
	Versions    []events.ConfigVersion `cbor:"3,keyasint,omitempty"`
	Parts       []string               `cbor:"4,keyasint,omitempty"`
	Types       []resources.Amount     `cbor:"5,keyasint,omitempty"`
	Subclusters []subcluster           `cbor:"6,keyasint,omitempty"`
	Estimates   []estimate             `cbor:"7,keyasint,omitempty"`
	Pending     []pendingAsk           `cbor:"8,keyasint,omitempty"`
	Agenda      []demandRef            `cbor:"9,keyasint,omitempty"`
	Nodes       int                    `cbor:"10,keyasint,omitempty"`
	Closed      int                    `cbor:"11,keyasint,omitempty"`
	Apps        int                    `cbor:"12,keyasint,omitempty"`
	Seen        int                    `cbor:"13,keyasint,omitempty"`
	Ended       int                    `cbor:"14,keyasint,omitempty"`
}

type progress struct {
	Rules      int           `cbor:"1,keyasint,omitempty"`
	Limits     facts.Limits  `cbor:"2,keyasint,omitempty"`
	Seq        uint64        `cbor:"3,keyasint,omitempty"`
	Now        time.Duration `cbor:"4,keyasint,omitempty"`
	LastTick   time.Time     `cbor:"5,keyasint,omitzero"`
	LastGap    time.Time     `cbor:"6,keyasint,omitzero"`
	Heard      bool          `cbor:"7,keyasint,omitempty"`
	HeardAt    time.Duration `cbor:"8,keyasint,omitempty"`
	Discovered bool          `cbor:"9,keyasint,omitempty"`
	Stale      bool          `cbor:"10,keyasint,omitempty"`
	Gathering  bool          `cbor:"11,keyasint,omitempty"`
	Unfinished bool          `cbor:"12,keyasint,omitempty"`
	Reviewing  bool          `cbor:"13,keyasint,omitempty"`
	ReviewFrom uint64        `cbor:"14,keyasint,omitempty"`
	Tickets    uint64        `cbor:"15,keyasint,omitempty"`

	Restored    facts.Restored `cbor:"16,keyasint,omitzero"`
	RestoredSeq uint64         `cbor:"17,keyasint,omitempty"`
	RestoredAt  time.Duration  `cbor:"18,keyasint,omitempty"`
	Restoring   bool           `cbor:"19,keyasint,omitempty"`
}

type subcluster struct {
	Name       string                 `cbor:"1,keyasint,omitempty"`
	Live       bool                   `cbor:"2,keyasint,omitempty"`
	Silent     bool                   `cbor:"3,keyasint,omitempty"`
	Unheard    bool                   `cbor:"4,keyasint,omitempty"`
	SilentAt   time.Duration          `cbor:"5,keyasint,omitempty"`
	Feedback   bool                   `cbor:"6,keyasint,omitempty"`
	Step       resources.Resource     `cbor:"7,keyasint,omitempty"`
	Free       []events.FreeRoom      `cbor:"8,keyasint,omitempty"`
	Mark       mark                   `cbor:"9,keyasint,omitzero"`
	QuietSince time.Duration          `cbor:"10,keyasint,omitempty"`
	Stalled    bool                   `cbor:"11,keyasint,omitempty"`
	StalledAt  time.Duration          `cbor:"12,keyasint,omitempty"`
	Announced  events.SubclusterState `cbor:"13,keyasint,omitempty"`
	Cause      events.Reason          `cbor:"14,keyasint,omitempty"`
	Remarked   bool                   `cbor:"15,keyasint,omitempty"`
	Tenants    []refusals             `cbor:"16,keyasint,omitempty"`
	Outgrown   time.Duration          `cbor:"18,keyasint,omitempty"`
	Pools      []pool                 `cbor:"17,keyasint,omitempty"`
}

type mark struct {
	State    events.SubclusterState `cbor:"1,keyasint,omitempty"`
	Operator string                 `cbor:"2,keyasint,omitempty"`
	Reason   string                 `cbor:"3,keyasint,omitempty"`
	Until    time.Time              `cbor:"4,keyasint,omitzero"`
}

type refusals struct {
	Tenant string        `cbor:"1,keyasint,omitempty"`
	Count  int           `cbor:"2,keyasint,omitempty"`
	First  time.Duration `cbor:"3,keyasint,omitempty"`
	Until  time.Duration `cbor:"4,keyasint,omitempty"`
	For    time.Duration `cbor:"5,keyasint,omitempty"`
}

type pool struct {
	Label   string             `cbor:"1,keyasint,omitempty"`
	Past    []pastShape        `cbor:"2,keyasint,omitempty"`
	Peaks   [2]peak            `cbor:"3,keyasint,omitzero"`
	Runs    []run              `cbor:"4,keyasint,omitempty"`
	Opened  []resources.Vector `cbor:"5,keyasint,omitempty"`
	Guesses []guess            `cbor:"6,keyasint,omitempty"`
}

type pastShape struct {
	Size  resources.Vector `cbor:"1,keyasint,omitempty"`
	Nodes int64            `cbor:"2,keyasint,omitempty"`
	Until time.Duration    `cbor:"3,keyasint,omitempty"`
}

type peak struct {
	Day   int64            `cbor:"1,keyasint,omitempty"`
	Node  resources.Vector `cbor:"2,keyasint,omitempty"`
	Total resources.Vector `cbor:"3,keyasint,omitempty"`
}

type run struct {
	Each  resources.Vector `cbor:"1,keyasint,omitempty"`
	Nodes int64            `cbor:"2,keyasint,omitempty"`
}

type guess struct {
	Size  resources.Vector `cbor:"1,keyasint,omitempty"`
	On    []guessed        `cbor:"2,keyasint,omitempty"`
	Loose int64            `cbor:"3,keyasint,omitempty"`
}

type guessed struct {
	Node       int64 `cbor:"1,keyasint,omitempty"`
	Containers int64 `cbor:"2,keyasint,omitempty"`
}

type estimate struct {
	Tenant string           `cbor:"1,keyasint,omitempty"`
	Queue  string           `cbor:"2,keyasint,omitempty"`
	Runs   [5]time.Duration `cbor:"3,keyasint,omitempty"`
	Seq    uint64           `cbor:"4,keyasint,omitempty"`
}

type pendingAsk struct {
	App      uint64             `cbor:"1,keyasint,omitempty"`
	ID       int64              `cbor:"2,keyasint,omitempty"`
	Seq      uint64             `cbor:"3,keyasint,omitempty"`
	Total    *int32             `cbor:"4,keyasint,omitempty"`
	Places   []place            `cbor:"5,keyasint,omitempty"`
	Sized    bool               `cbor:"6,keyasint,omitempty"`
	Resource resources.Resource `cbor:"7,keyasint,omitempty"`
	Process  *resources.Process `cbor:"8,keyasint,omitempty"`
	Priority int32              `cbor:"9,keyasint,omitempty"`
	Payload  payload            `cbor:"10,keyasint,omitzero"`
	Conflict string             `cbor:"11,keyasint,omitempty"`
}

type demandRef struct {
	App uint64 `cbor:"1,keyasint,omitempty"`
	ID  int64  `cbor:"2,keyasint,omitempty"`
}

type place struct {
	Name   string `cbor:"1,keyasint,omitempty"`
	Count  int32  `cbor:"2,keyasint,omitempty"`
	Strict bool   `cbor:"3,keyasint,omitempty"`
}

type payload struct {
	Seq   uint64 `cbor:"1,keyasint,omitempty"`
	Bytes int32  `cbor:"2,keyasint,omitempty"`
}

type node struct {
	Subcluster ref              `cbor:"1,keyasint,omitempty"`
	Name       string           `cbor:"2,keyasint,omitempty"`
	Rack       string           `cbor:"3,keyasint,omitempty"`
	Label      string           `cbor:"4,keyasint,omitempty"`
	Capacity   []amount         `cbor:"5,keyasint,omitempty"`
	Others     []amount         `cbor:"6,keyasint,omitempty"`
	HasOthers  bool             `cbor:"7,keyasint,omitempty"`
	State      events.NodeState `cbor:"8,keyasint,omitempty"`
	Reports    bool             `cbor:"9,keyasint,omitempty"`
	Ticket     uint64           `cbor:"10,keyasint,omitempty"`
}

type amount struct {
	Name     string         `cbor:"1,keyasint,omitempty"`
	Value    int64          `cbor:"2,keyasint,omitempty"`
	Unit     resources.Unit `cbor:"3,keyasint,omitempty"`
	Decimals uint8          `cbor:"4,keyasint,omitempty"`
}

type closed struct {
	Key        []byte `cbor:"1,keyasint,omitempty"`
	Content    uint64 `cbor:"2,keyasint,omitempty"`
	Seq        uint64 `cbor:"3,keyasint,omitempty"`
	DecidedSeq uint64 `cbor:"4,keyasint,omitempty"`
	Packed     string `cbor:"5,keyasint,omitempty"`
}

type app struct {
	Tenant     string        `cbor:"1,keyasint,omitempty"`
	Name       string        `cbor:"2,keyasint,omitempty"`
	Queue      string        `cbor:"3,keyasint,omitempty"`
	Seq        uint64        `cbor:"4,keyasint,omitempty"`
	DecidedSeq uint64        `cbor:"5,keyasint,omitempty"`
	Content    uint64        `cbor:"6,keyasint,omitempty"`
	Age        time.Duration `cbor:"7,keyasint,omitempty"`
	Priority   int32         `cbor:"8,keyasint,omitempty"`
	Attempt    int32         `cbor:"9,keyasint,omitempty"`
	Phase      state.Phase   `cbor:"10,keyasint,omitempty"`
	Paused     bool          `cbor:"11,keyasint,omitempty"`
	Home       ref           `cbor:"12,keyasint,omitempty"`
	Run        *attempt      `cbor:"13,keyasint,omitempty"`
	First      demand        `cbor:"14,keyasint,omitempty"`
	Wishes     *wishes       `cbor:"15,keyasint,omitempty"`
	Life       *life         `cbor:"16,keyasint,omitempty"`
}

type attempt struct {
	Label     string        `cbor:"1,keyasint,omitempty"`
	Started   time.Duration `cbor:"2,keyasint,omitempty"`
	Granted   time.Duration `cbor:"3,keyasint,omitempty"`
	Expected  time.Duration `cbor:"4,keyasint,omitempty"`
	Limit     time.Duration `cbor:"5,keyasint,omitempty"`
	Deadline  time.Duration `cbor:"6,keyasint,omitempty"`
	StopBy    time.Duration `cbor:"7,keyasint,omitempty"`
	Succeeded int32         `cbor:"8,keyasint,omitempty"`
	Untracked bool          `cbor:"9,keyasint,omitempty"`
}

type wishes struct {
	Labels       []string      `cbor:"1,keyasint,omitempty"`
	Blacklist    []string      `cbor:"2,keyasint,omitempty"`
	Places       []place       `cbor:"3,keyasint,omitempty"`
	Nodes        int32         `cbor:"4,keyasint,omitempty"`
	Short        bool          `cbor:"5,keyasint,omitempty"`
	OneRack      bool          `cbor:"6,keyasint,omitempty"`
	PatientUntil time.Duration `cbor:"7,keyasint,omitempty"`
	MaxRuntime   time.Duration `cbor:"8,keyasint,omitempty"`
	Retries      int32         `cbor:"9,keyasint,omitempty"`
	Rerun        int32         `cbor:"10,keyasint,omitempty"`
	Set          string        `cbor:"11,keyasint,omitempty"`
	TraceParent  string        `cbor:"12,keyasint,omitempty"`
	TraceState   string        `cbor:"13,keyasint,omitempty"`
}

type life struct {
	Away        []ref         `cbor:"1,keyasint,omitempty"`
	Refused     []refusal     `cbor:"2,keyasint,omitempty"`
	Stopped     []string      `cbor:"3,keyasint,omitempty"`
	Failures    int32         `cbor:"4,keyasint,omitempty"`
	Failure     string        `cbor:"5,keyasint,omitempty"`
	FailedOn    string        `cbor:"6,keyasint,omitempty"`
	RetryAt     time.Duration `cbor:"7,keyasint,omitempty"`
	Retired     int32         `cbor:"8,keyasint,omitempty"`
	YieldsTo    *facts.Demand `cbor:"9,keyasint,omitempty"`
	Cancelled   bool          `cbor:"10,keyasint,omitempty"`
	CancelledBy string        `cbor:"11,keyasint,omitempty"`
	Specs       []spec        `cbor:"12,keyasint,omitempty"`
	Demands     []demand      `cbor:"13,keyasint,omitempty"`
	Containers  []container   `cbor:"14,keyasint,omitempty"`
}

type refusal struct {
	Subcluster string `cbor:"1,keyasint,omitempty"`
	Words      string `cbor:"2,keyasint,omitempty"`
}

type spec struct {
	Priority int32              `cbor:"1,keyasint,omitempty"`
	Process  *resources.Process `cbor:"2,keyasint,omitempty"`
}

type demand struct {
	ID      int64            `cbor:"1,keyasint,omitempty"`
	Unsized bool             `cbor:"2,keyasint,omitempty"`
	Size    resources.Vector `cbor:"3,keyasint,omitempty"`
	Count   int32            `cbor:"4,keyasint,omitempty"`
	Matched int32            `cbor:"5,keyasint,omitempty"`
	Payload payload          `cbor:"6,keyasint,omitzero"`
	Parts   []part           `cbor:"7,keyasint,omitempty"`
	Waiter  *waiter          `cbor:"8,keyasint,omitempty"`
	Detail  *detail          `cbor:"9,keyasint,omitempty"`
}

type detail struct {
	Seq       uint64             `cbor:"1,keyasint,omitempty"`
	Priority  int32              `cbor:"2,keyasint,omitempty"`
	Process   *resources.Process `cbor:"3,keyasint,omitempty"`
	Written   resources.Resource `cbor:"4,keyasint,omitempty"`
	Places    []place            `cbor:"5,keyasint,omitempty"`
	Implied   bool               `cbor:"6,keyasint,omitempty"`
	Broadcast bool               `cbor:"7,keyasint,omitempty"`
	Refused   []refusal          `cbor:"8,keyasint,omitempty"`
	Lost      []loss             `cbor:"9,keyasint,omitempty"`
}

type loss struct {
	Subcluster string `cbor:"1,keyasint,omitempty"`
	Container  string `cbor:"2,keyasint,omitempty"`
	Node       string `cbor:"3,keyasint,omitempty"`
}

type part struct {
	Subcluster ref              `cbor:"1,keyasint,omitempty"`
	Size       resources.Vector `cbor:"2,keyasint,omitempty"` // left out if it is the demand's
	Places     []place          `cbor:"3,keyasint,omitempty"`
	Lapses     []lapse          `cbor:"4,keyasint,omitempty"`
	Spots      []facts.Spot     `cbor:"5,keyasint,omitempty"`
	Guessed    int32            `cbor:"6,keyasint,omitempty"`
	Unplanned  int32            `cbor:"7,keyasint,omitempty"` // only from format 1, which did not keep nodes
	Total      int32            `cbor:"8,keyasint,omitempty"`
	Granted    int32            `cbor:"9,keyasint,omitempty"`
	Matched    int32            `cbor:"10,keyasint,omitempty"`
	Strict     bool             `cbor:"11,keyasint,omitempty"`
}

type lapse struct {
	At         time.Duration `cbor:"1,keyasint,omitempty"`
	Containers int32         `cbor:"2,keyasint,omitempty"`
}

type waiter struct {
	Since     time.Duration        `cbor:"1,keyasint,omitempty"`
	Work      uint64               `cbor:"2,keyasint,omitempty"`
	Told      state.Reasons        `cbor:"3,keyasint,omitempty"`
	Reason    events.Reason        `cbor:"4,keyasint,omitempty"`
	First     time.Duration        `cbor:"5,keyasint,omitempty"`
	Room      *facts.RoomReserved  `cbor:"6,keyasint,omitempty"`
	RoomMade  time.Duration        `cbor:"7,keyasint,omitempty"`
	Quota     *facts.QuotaReserved `cbor:"8,keyasint,omitempty"`
	QuotaMade time.Duration        `cbor:"9,keyasint,omitempty"`
	Claim     *facts.Claimed       `cbor:"10,keyasint,omitempty"`
}

type container struct {
	Name       string        `cbor:"1,keyasint,omitempty"`
	Subcluster ref           `cbor:"2,keyasint,omitempty"`
	Early      bool          `cbor:"3,keyasint,omitempty"`
	Over       bool          `cbor:"4,keyasint,omitempty"` // only from format 1, which kept them with the application
	Demand     int64         `cbor:"5,keyasint,omitempty"`
	Node       string        `cbor:"6,keyasint,omitempty"`
	GrantSeq   uint64        `cbor:"7,keyasint,omitempty"`
	Guessed    bool          `cbor:"8,keyasint,omitempty"`
	StandIn    string        `cbor:"9,keyasint,omitempty"`
	Lost       bool          `cbor:"10,keyasint,omitempty"`
	Leaving    bool          `cbor:"11,keyasint,omitempty"`
	StopBy     time.Duration `cbor:"12,keyasint,omitempty"`
}

// convert maps a list, and leaves an empty one nil.
func convert[A, B any](from []A, each func(A) B) (to []B) {
	to = slices.Grow(to, len(from))
	for _, item := range from {
		to = append(to, each(item))
	}
	return to
}
