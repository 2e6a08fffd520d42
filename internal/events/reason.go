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
)

// Why a subcluster changed state.
const (
	ReasonHeartbeat   Reason = "heartbeat"
	ReasonSilent      Reason = "silent"
	ReasonMarked      Reason = "marked"
	ReasonMarkExpired Reason = "mark_expired"
	ReasonRefusals    Reason = "refusals"
	ReasonDrained     Reason = "drained"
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
)

// SubclusterState is a subcluster's standing with the router.
type SubclusterState string

// The states of a subcluster. An operator can mark all but inactive and drained.
const (
	SubclusterActive      SubclusterState = "active"
	SubclusterInactive    SubclusterState = "inactive"
	SubclusterBlacklisted SubclusterState = "blacklisted"
	SubclusterDraining    SubclusterState = "draining"
	SubclusterDrained     SubclusterState = "drained"
	SubclusterRemoved     SubclusterState = "removed"
)
