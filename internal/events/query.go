package events

import (
	"time"

	"github.com/heddle-io/heddle/internal/resources"
)

// Status is the router's view of the federation.
type Status struct {
	LogSeq        uint64             `json:"log_seq"`
	ConfigVersion int32              `json:"config_version"`
	StaleView     bool               `json:"stale_view"`
	Placed        int                `json:"placed"` // applications
	Held          int                `json:"held"`
	Subclusters   []SubclusterStatus `json:"subclusters"`
	// Queues lists at most MaxStatusQueues, those with most waiting work first.
	Queues     []QueueStatus `json:"queues"`
	QueueCount int           `json:"queue_count"`
}

// MaxStatusQueues bounds Status.Queues.
const MaxStatusQueues = 500

// SubclusterStatus is one subcluster, over all its labels.
type SubclusterStatus struct {
	Subcluster string             `json:"subcluster"`
	State      SubclusterState    `json:"state"`
	Silent     bool               `json:"silent"`
	Feedback   bool               `json:"feedback"`
	MarkedBy   string             `json:"marked_by,omitempty"`
	MarkReason string             `json:"mark_reason,omitempty"`
	Until      time.Time          `json:"until,omitzero"`
	Nodes      int                `json:"nodes"` // running
	NodesDown  int                `json:"nodes_down"`
	Capacity   resources.Resource `json:"capacity"`
	Free       resources.Resource `json:"free"` // after reservations
	Reserved   resources.Resource `json:"reserved"`
	Apps       int                `json:"apps"`
	Waiting    int                `json:"waiting"`            // held applications and asks that could use room here
	KeptFor    []string           `json:"kept_for,omitempty"` // tenant/app
	// LastHeartbeat comes from the fold, so only the leading worker knows it.
	LastHeartbeat time.Time `json:"last_heartbeat,omitzero"`
}

// QueueStatus is one queue that has work.
type QueueStatus struct {
	Queue             string             `json:"queue"`
	Entry             string             `json:"entry"` // the config entry that governs it
	Route             string             `json:"route"`
	Placed            int                `json:"placed"`
	Waiting           int                `json:"waiting"` // held applications and asks
	OldestWaitSeconds int64              `json:"oldest_wait_s"`
	Used              resources.Resource `json:"used"`
	Wanted            resources.Resource `json:"wanted"`              // by the waiting work
	Quota             resources.Resource `json:"quota,omitzero"`      // of the whole entry
	QuotaUsed         resources.Resource `json:"quota_used,omitzero"` // by the whole entry
}

// AppState is where an application stands.
type AppState string

// The states of an application.
const (
	StateHeld     AppState = "held"
	StatePlaced   AppState = "placed"
	StateClosed   AppState = "closed"
	StateRejected AppState = "rejected"
)

// AppsQuery selects applications; an empty field matches all. With Tenant and App it also finds one
// that has closed, while its record is remembered.
type AppsQuery struct {
	Tenant     string   `json:"tenant,omitempty"`
	App        string   `json:"app,omitempty"`
	Queue      string   `json:"queue,omitempty"`
	Subcluster string   `json:"subcluster,omitempty"`
	State      AppState `json:"state,omitempty"`
	After      uint64   `json:"after,omitzero"` // the last page's Next
	Limit      int      `json:"limit,omitzero"` // at most, and by default, 500
}

// AppsPage lists applications, oldest first. A page may be short or empty and still have a Next.
type AppsPage struct {
	Apps []AppStatus `json:"apps"`
	Next uint64      `json:"next,omitzero"` // 0 on the last page
}

// AppStatus is one application. A closed one has only its names, state, reason and sequences.
type AppStatus struct {
	Tenant      string             `json:"tenant"`
	App         string             `json:"app"`
	State       AppState           `json:"state"`
	Reason      Reason             `json:"reason,omitempty"` // why it is held, closed or rejected
	Queue       string             `json:"queue,omitempty"`
	Subcluster  string             `json:"subcluster,omitempty"`
	Attempt     int32              `json:"attempt,omitzero"`
	Priority    int32              `json:"priority,omitzero"`
	Resource    resources.Resource `json:"resource,omitzero"`
	Wanted      int64              `json:"wanted"` // containers, over all its asks
	Running     int64              `json:"running"`
	WaitSeconds int64              `json:"wait_s,omitzero"`
	SubmitSeq   uint64             `json:"submit_seq"`
	// DecidedSeq is the input whose decision last placed, held or rejected it.
	DecidedSeq uint64 `json:"decided_seq,omitzero"`
}

// DesiredQuery asks for a page of a subcluster's current demand.
type DesiredQuery struct {
	After   uint64 `json:"after,omitzero"`    // the last page's Next
	AfterID int64  `json:"after_id,omitzero"` // the last page's NextID
}

// DesiredPage is what a subcluster should be running, oldest application first.
type DesiredPage struct {
	LogSeq uint64       `json:"log_seq"`
	Apps   []DesiredApp `json:"apps"`
	Next   uint64       `json:"next,omitzero"` // 0 on the last page
	NextID int64        `json:"next_id,omitzero"`
}

// DesiredApp is an attempt's running totals on a subcluster, and how far they have been met. An
// application with many asks goes on in the next page.
type DesiredApp struct {
	ContainersRequested
	Home     bool             `json:"home"`
	Progress []DemandProgress `json:"progress"`
}

// DemandProgress counts the grants that the router has seen for one ID.
type DemandProgress struct {
	ID      int64 `json:"id"`
	Granted int32 `json:"granted"`
	Running int32 `json:"running"`
}

// ConfigVersion is one entry of the config's history.
type ConfigVersion struct {
	Version  int32     `json:"version"`
	Hash     string    `json:"hash"`
	Operator string    `json:"operator"`
	Time     time.Time `json:"time"`
	Seq      uint64    `json:"seq"`   // of its config.applied
	Parts    int       `json:"parts"` // config.part entries directly before Seq
}
