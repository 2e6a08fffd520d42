package events

// Reason is a stable code that says why.
type Reason string

// Why an application was placed where it was.
const (
	ReasonNodeLocal Reason = "node_local"
	ReasonRackLocal Reason = "rack_local"
	ReasonWeighted  Reason = "weighted"
	ReasonUniform   Reason = "uniform"
	ReasonPriority  Reason = "priority"
	ReasonLoad      Reason = "load"
	ReasonPack      Reason = "pack"
	ReasonHash      Reason = "hash"
	ReasonSticky    Reason = "sticky"
	ReasonRecalled  Reason = "recalled"
)

// Why locality was given up, besides the reasons for passing a subcluster over.
const (
	ReasonUnknownNode Reason = "unknown_node"
	ReasonMissingRack Reason = "missing_rack"
	ReasonMissingAny  Reason = "missing_any"
)

// Why a subcluster was passed over.
const (
	ReasonBlacklisted  Reason = "blacklisted"
	ReasonAppBlacklist Reason = "app_blacklist"
	ReasonDraining     Reason = "draining"
	ReasonInactive     Reason = "inactive"
	ReasonZeroWeight   Reason = "zero_weight"
	ReasonLabel        Reason = "label"
	ReasonTooLarge     Reason = "too_large"
	ReasonFull         Reason = "full"
	ReasonRefused      Reason = "refused"
	ReasonStalled      Reason = "stalled"
	ReasonBoundary     Reason = "boundary"
	ReasonScarce       Reason = "scarce"
	ReasonOverflow     Reason = "overflow"
)

// Why work is held or rejected, besides ReasonTooLarge and ReasonUnknownNode.
const (
	ReasonNoActiveSubcluster   Reason = "no_active_subcluster"
	ReasonNoEligibleSubcluster Reason = "no_eligible_subcluster"
	ReasonNoCapacity           Reason = "no_capacity"
	ReasonQuota                Reason = "quota"
	ReasonStaleView            Reason = "stale_view"
	ReasonLocalityWait         Reason = "locality_wait"
	ReasonAppHeld              Reason = "app_held"
	ReasonUnknownResource      Reason = "unknown_resource"
	ReasonHoldExpired          Reason = "hold_expired"
	ReasonBadRequestCount      Reason = "bad_request_count"
	ReasonQueueForbidden       Reason = "queue_forbidden"
	ReasonPolicyRejects        Reason = "policy_rejects"
	ReasonPaused               Reason = "paused"
	ReasonRetryWait            Reason = "retry_wait"
	ReasonPreempting           Reason = "preempting"
	ReasonMaxPriority          Reason = "max_priority"
	ReasonMaxRuntime           Reason = "max_runtime"
)

// Why work was preempted, besides ReasonPriority.
const (
	ReasonGuarantee Reason = "guarantee"
	ReasonDeadlock  Reason = "deadlock"
)

// Why an application closed or containers are released.
const (
	ReasonFinished   Reason = "finished"
	ReasonCancelled  Reason = "cancelled"
	ReasonRemoved    Reason = "removed"
	ReasonFailover   Reason = "failover"
	ReasonOldAttempt Reason = "old_attempt"
	ReasonSurplus    Reason = "surplus"
	ReasonReleased   Reason = "released"
	ReasonPreempted  Reason = "preempted"
	ReasonTimedOut   Reason = "timed_out"
	ReasonFailed     Reason = "failed"
)

// Why a subcluster changed state.
const (
	ReasonHeartbeat   Reason = "heartbeat"
	ReasonSilent      Reason = "silent"
	ReasonMarked      Reason = "marked"
	ReasonMarkExpired Reason = "mark_expired"
	ReasonRefusals    Reason = "refusals"
	ReasonDrained     Reason = "drained"
	ReasonReported    Reason = "reported"
)

// Why an input was refused, besides ReasonOldAttempt.
const (
	ReasonMalformed       Reason = "malformed"
	ReasonOversized       Reason = "oversized"
	ReasonUnknownType     Reason = "unknown_type"
	ReasonWrongSubject    Reason = "wrong_subject"
	ReasonUnknownField    Reason = "unknown_field"
	ReasonInvalidField    Reason = "invalid_field"
	ReasonConflict        Reason = "conflict"
	ReasonUnknownApp      Reason = "unknown_app"
	ReasonWrongSubcluster Reason = "wrong_subcluster"
	ReasonBadConfig       Reason = "bad_config"
	ReasonLimit           Reason = "limit"
	ReasonAlreadyClosed   Reason = "already_closed"
)

// Outcome is how an application ended.
type Outcome string

// The outcomes. A subcluster can report the first two.
const (
	OutcomeSucceeded Outcome = "succeeded"
	OutcomeFailed    Outcome = "failed"
	OutcomeTimedOut  Outcome = "timed_out"
	OutcomeCancelled Outcome = "cancelled"
	OutcomeUnknown   Outcome = "unknown"
)

// SubclusterState is a subcluster's standing with the router.
type SubclusterState string

// The states of a subcluster. An operator can mark all but inactive, stalled and drained.
const (
	SubclusterActive      SubclusterState = "active"
	SubclusterInactive    SubclusterState = "inactive"
	SubclusterStalled     SubclusterState = "stalled"
	SubclusterBlacklisted SubclusterState = "blacklisted"
	SubclusterDraining    SubclusterState = "draining"
	SubclusterDrained     SubclusterState = "drained"
	SubclusterRemoved     SubclusterState = "removed"
)
