package state

import (
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/resources"
	"github.com/heddle-io/heddle/internal/router/room"
)

// Format is the version of the snapshot format. It covers the types of this file and all that they hold.
//
// A snapshot is a sequence of CBOR items: the format, a savedHeader, as many savedNodes and savedApps as
// that says, and then the remembered events and the closed applications in byte strings of chunkEntries.
const Format = 1

var (
	encoding, _ = cbor.EncOptions{Time: cbor.TimeRFC3339Nano, NilContainers: cbor.NilContainerAsEmpty}.UserBufferEncMode()
	decoding, _ = cbor.DecOptions{MaxArrayElements: 1 << 24, UTF8: cbor.UTF8DecodeInvalid}.DecMode()
)

type savedHeader struct {
	Progress    Progress
	Config      []byte
	Versions    []events.ConfigVersion
	Parts       []string
	Types       []resources.Amount // name and unit, in the catalog's order
	Subclusters []savedSubcluster
	Tasks       []savedTask

	Nodes, Apps, Seen, Closed int
}

type savedSubcluster struct {
	Standing Standing
	Pools    []savedPool
}

type savedPool struct {
	Label string
	Room  room.Saved
}

type savedTask struct {
	_   struct{} `cbor:",toarray"`
	App uint64
	ID  int64
	Ask *PendingAsk
}

// Subclusters are saved as their index plus one, so that 0 is none.
type subclusterRef int

type savedNode struct {
	_          struct{} `cbor:",toarray"`
	Subcluster subclusterRef
	Node       string
	Rack       string
	Label      string
	Capacity   []savedAmount
	State      events.NodeState
	Reports    bool
	Slot       int
	Ticket     uint64
}

type savedAmount struct {
	_     struct{} `cbor:",toarray"`
	Name  string
	Value int64
	Unit  resources.Unit
}

type savedApp struct {
	_          struct{} `cbor:",toarray"`
	Tenant     string
	Name       string
	Queue      string
	Home       subclusterRef
	Untracked  bool
	Seq        uint64
	DecidedSeq uint64
	Content    uint64
	Priority   int32
	Attempt    int32
	First      savedDemand
	Wishes     *Wishes
	Life       *savedLife
}

type savedLife struct {
	_          struct{} `cbor:",toarray"`
	Away       []subclusterRef
	Refused    []string
	Stopped    []string
	Specs      []savedSpec
	Demands    []savedDemand
	Containers []savedContainer
}

type savedSpec struct {
	_        struct{} `cbor:",toarray"`
	Priority int32
	Process  resources.Process
}

type savedDemand struct {
	_       struct{} `cbor:",toarray"`
	ID      int64
	Sized   bool
	Size    resources.Vector
	Count   int32
	Matched int32
	Payload Payload
	Parts   []savedPart
	Waiter  *savedWaiter
	Detail  *Detail
}

type savedPart struct {
	_          struct{} `cbor:",toarray"`
	Subcluster subclusterRef
	Tally      Tally
}

type savedWaiter struct {
	_          struct{} `cbor:",toarray"`
	Since      time.Duration
	Ticket     uint64
	Reason     events.Reason
	KeptOn     subclusterRef
	Short      uint64
	QuotaShort uint64
}

type savedContainer struct {
	_          struct{} `cbor:",toarray"`
	Name       string
	Node       string
	Subcluster subclusterRef
	Demand     int64
	State      ContainerState
	GrantSeq   uint64
	Reserved   bool
}
