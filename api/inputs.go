package api

import "github.com/heddle-io/heddle/internal/events"

// Namespace is the first token of every subject of one federation, and the stem of its stream names.
type Namespace = events.Namespace

// Message is a NATS message.
type Message = events.Message

// Envelope is what the sender of an input chooses besides its data.
type Envelope = events.Envelope

// Trace is the W3C trace context of an event.
type Trace = events.Trace

// InputData is a pointer to the data of any event that is sent to Heddle.
type InputData = events.InputData

// Malformed is the error for an event that Heddle would refuse as it stands.
type Malformed = events.Malformed

// AppSubmitted asks for a home for an application.
type AppSubmitted = events.AppSubmitted

// Labels are node labels in order of preference, among which Any is any node.
type Labels = events.Labels

// Duration is a length of time that is written as text, such as "90m" or "1.5d".
type Duration = events.Duration

// Request is an entry of YARN's list of resource requests: a node, a rack or Any.
type Request = events.Request

// Locality is the short form of a preference for nodes or racks.
type Locality = events.Locality

// ContainersAsked sets how many containers an application wants.
type ContainersAsked = events.ContainersAsked

// Ask is one entry of a demand; the entries that share an ID are one demand.
type Ask = events.Ask

// AppCancelled withdraws an application, or a set.
type AppCancelled = events.AppCancelled

// AppUpdated changes an application, or a set.
type AppUpdated = events.AppUpdated

// Heartbeat is a decoded node.heartbeat, in either of its forms.
type Heartbeat = events.Heartbeat

// NodeBeat is what one node says of itself.
type NodeBeat = events.NodeBeat

// Report names the attempt that a subcluster reports on.
type Report = events.Report

// ContainersGranted reports containers that a subcluster has started.
type ContainersGranted = events.ContainersGranted

// Container is a granted container and its node.
type Container = events.Container

// ContainersEnded reports containers that no longer run.
type ContainersEnded = events.ContainersEnded

// AppRefused reports that a subcluster will not run an attempt.
type AppRefused = events.AppRefused

// AppFinished reports the end of an application.
type AppFinished = events.AppFinished

// AppRecalled tells a Heddle that was restored from a backup of an attempt that a subcluster has had since.
type AppRecalled = events.AppRecalled

// SubclusterMarked is an operator's word on a subcluster.
type SubclusterMarked = events.SubclusterMarked

// Names with a fixed meaning.
const (
	Any           = events.Any
	DefaultQueue  = events.DefaultQueue
	DefaultTenant = events.DefaultTenant
	WithinRack    = events.WithinRack
)

// Limits of the wire contract.
const (
	MaxInputBytes      = events.MaxInputBytes
	MaxAsks            = events.MaxAsks
	MaxEventContainers = events.MaxEventContainers
	MaxLocalityNames   = events.MaxLocalityNames
	MaxNameBytes       = events.MaxNameBytes
	MaxTextBytes       = events.MaxTextBytes
	MaxRetries         = events.MaxRetries
	MaxSetMembers      = events.MaxSetMembers
)
