package api

import "github.com/heddle-io/heddle/internal/events"

// Outcome is how an application ended.
type Outcome = events.Outcome

// The outcomes. A subcluster can report the first two.
const (
	OutcomeSucceeded = events.OutcomeSucceeded
	OutcomeFailed    = events.OutcomeFailed
	OutcomeTimedOut  = events.OutcomeTimedOut
	OutcomeCancelled = events.OutcomeCancelled
	OutcomeUnknown   = events.OutcomeUnknown
)

// AppState is where an application stands.
type AppState = events.AppState

// The states of an application.
const (
	StateHeld     = events.StateHeld
	StatePlaced   = events.StatePlaced
	StateClosed   = events.StateClosed
	StateRejected = events.StateRejected
)

// NodeState is a node's health.
type NodeState = events.NodeState

// The states of a node. NodeLost is the fold's word for silence; a heartbeat cannot claim it.
const (
	NodeRunning   = events.NodeRunning
	NodeStandby   = events.NodeStandby
	NodeUnhealthy = events.NodeUnhealthy
	NodeDraining  = events.NodeDraining
	NodeGone      = events.NodeGone
	NodeLost      = events.NodeLost
)

// SubclusterState is a subcluster's standing with the router.
type SubclusterState = events.SubclusterState

// The states of a subcluster. An operator can mark all but inactive, stalled and drained.
const (
	SubclusterActive      = events.SubclusterActive
	SubclusterInactive    = events.SubclusterInactive
	SubclusterStalled     = events.SubclusterStalled
	SubclusterBlacklisted = events.SubclusterBlacklisted
	SubclusterDraining    = events.SubclusterDraining
	SubclusterDrained     = events.SubclusterDrained
	SubclusterRemoved     = events.SubclusterRemoved
)

// Role is what a worker is doing.
type Role = events.Role

// The roles of a worker.
const (
	RoleRecovering = events.RoleRecovering
	RoleStandby    = events.RoleStandby
	RoleLeader     = events.RoleLeader
)

// Reason is a stable code that says why.
type Reason = events.Reason

// Why an application was placed where it was.
const (
	ReasonNodeLocal = events.ReasonNodeLocal
	ReasonRackLocal = events.ReasonRackLocal
	ReasonWeighted  = events.ReasonWeighted
	ReasonUniform   = events.ReasonUniform
	ReasonPriority  = events.ReasonPriority
	ReasonLoad      = events.ReasonLoad
	ReasonPack      = events.ReasonPack
	ReasonHash      = events.ReasonHash
	ReasonSticky    = events.ReasonSticky
	ReasonRecalled  = events.ReasonRecalled
)

// Why locality was given up, besides the reasons for passing a subcluster over.
const (
	ReasonUnknownNode = events.ReasonUnknownNode
	ReasonMissingRack = events.ReasonMissingRack
	ReasonMissingAny  = events.ReasonMissingAny
)

// Why a subcluster was passed over.
const (
	ReasonBlacklisted  = events.ReasonBlacklisted
	ReasonAppBlacklist = events.ReasonAppBlacklist
	ReasonDraining     = events.ReasonDraining
	ReasonInactive     = events.ReasonInactive
	ReasonZeroWeight   = events.ReasonZeroWeight
	ReasonLabel        = events.ReasonLabel
	ReasonTooLarge     = events.ReasonTooLarge
	ReasonFull         = events.ReasonFull
	ReasonRefused      = events.ReasonRefused
	ReasonStalled      = events.ReasonStalled
	ReasonBoundary     = events.ReasonBoundary
	ReasonOverflow     = events.ReasonOverflow
	ReasonScarce       = events.ReasonScarce
)

// Why work is held or rejected, besides ReasonTooLarge and ReasonUnknownNode.
const (
	ReasonNoActiveSubcluster   = events.ReasonNoActiveSubcluster
	ReasonNoEligibleSubcluster = events.ReasonNoEligibleSubcluster
	ReasonNoCapacity           = events.ReasonNoCapacity
	ReasonQuota                = events.ReasonQuota
	ReasonStaleView            = events.ReasonStaleView
	ReasonLocalityWait         = events.ReasonLocalityWait
	ReasonAppHeld              = events.ReasonAppHeld
	ReasonUnknownResource      = events.ReasonUnknownResource
	ReasonHoldExpired          = events.ReasonHoldExpired
	ReasonBadRequestCount      = events.ReasonBadRequestCount
	ReasonQueueForbidden       = events.ReasonQueueForbidden
	ReasonPolicyRejects        = events.ReasonPolicyRejects
	ReasonPaused               = events.ReasonPaused
	ReasonRetryWait            = events.ReasonRetryWait
	ReasonPreempting           = events.ReasonPreempting
	ReasonMaxPriority          = events.ReasonMaxPriority
	ReasonMaxRuntime           = events.ReasonMaxRuntime
)

// Why work was preempted, besides ReasonPriority.
const (
	ReasonGuarantee = events.ReasonGuarantee
	ReasonDeadlock  = events.ReasonDeadlock
)

// Why an application closed or containers are released.
const (
	ReasonFinished   = events.ReasonFinished
	ReasonCancelled  = events.ReasonCancelled
	ReasonRemoved    = events.ReasonRemoved
	ReasonFailover   = events.ReasonFailover
	ReasonOldAttempt = events.ReasonOldAttempt
	ReasonSurplus    = events.ReasonSurplus
	ReasonReleased   = events.ReasonReleased
	ReasonPreempted  = events.ReasonPreempted
	ReasonTimedOut   = events.ReasonTimedOut
	ReasonFailed     = events.ReasonFailed
)

// Why a subcluster changed state.
const (
	ReasonHeartbeat   = events.ReasonHeartbeat
	ReasonSilent      = events.ReasonSilent
	ReasonMarked      = events.ReasonMarked
	ReasonMarkExpired = events.ReasonMarkExpired
	ReasonRefusals    = events.ReasonRefusals
	ReasonDrained     = events.ReasonDrained
	ReasonReported    = events.ReasonReported
)

// Why an input was refused, besides ReasonOldAttempt.
const (
	ReasonMalformed       = events.ReasonMalformed
	ReasonOversized       = events.ReasonOversized
	ReasonUnknownType     = events.ReasonUnknownType
	ReasonWrongSubject    = events.ReasonWrongSubject
	ReasonUnknownField    = events.ReasonUnknownField
	ReasonInvalidField    = events.ReasonInvalidField
	ReasonConflict        = events.ReasonConflict
	ReasonUnknownApp      = events.ReasonUnknownApp
	ReasonWrongSubcluster = events.ReasonWrongSubcluster
	ReasonBadConfig       = events.ReasonBadConfig
	ReasonLimit           = events.ReasonLimit
	ReasonAlreadyClosed   = events.ReasonAlreadyClosed
)

// Why a query was not answered, besides the reasons for refusing an input.
const (
	ReasonUnavailable = events.ReasonUnavailable
	ReasonNotFound    = events.ReasonNotFound
)
