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
	Restoring     bool               `json:"restoring,omitzero"` // all work is held, after a restore from a backup
	Placed        int                `json:"placed"`             // applications
	Held          int                `json:"held"`
	Subclusters   []SubclusterStatus `json:"subclusters"`
	// Queues lists at most MaxStatusQueues, those with most waiting work first.
	Queues     []QueueStatus `json:"queues"`
	QueueCount int           `json:"queue_count"`

	Entries           []EntryStatus `json:"entries,omitempty"`
	Sets              []SetStatus   `json:"sets,omitempty"`         // the 100 largest with live work
	Waiting           int           `json:"waiting,omitzero"`       // held applications and asks
	OldestWaitSeconds int64         `json:"oldest_wait_s,omitzero"` // over all queues
}

// TenantStatus is one tenant's own queues and sets, and the entries above those queues.
type TenantStatus struct {
	Queues  []QueueStatus `json:"queues,omitempty"`
	Entries []EntryStatus `json:"entries,omitempty"`
	Sets    []SetStatus   `json:"sets,omitempty"`
}

// EntryStatus is one entry of the config's `queues`, with all that is below it.
type EntryStatus struct {
	Entry     string             `json:"entry"`
	Parent    string             `json:"parent,omitempty"`
	Guarantee resources.Resource `json:"guarantee,omitzero"`
	Used      resources.Resource `json:"used,omitzero"`
	Borrowed  resources.Resource `json:"borrowed,omitzero"` // used beyond the guarantee
	Quota     resources.Resource `json:"quota,omitzero"`
}

// SetStatus counts the applications of a set.
type SetStatus struct {
	Tenant    string `json:"tenant"`
	Set       string `json:"set"`
	Held      int    `json:"held,omitzero"`
	Placed    int    `json:"placed,omitzero"`
	Succeeded int    `json:"succeeded,omitzero"`
	Failed    int    `json:"failed,omitzero"`
	TimedOut  int    `json:"timed_out,omitzero"`
	Cancelled int    `json:"cancelled,omitzero"`
	Unknown   int    `json:"unknown,omitzero"`
	Rejected  int    `json:"rejected,omitzero"`
}

// MaxStatusQueues bounds Status.Queues.
const MaxStatusQueues = 500

// SubclusterStatus is one subcluster, over all its labels.
type SubclusterStatus struct {
	Subcluster   string             `json:"subcluster"`
	State        SubclusterState    `json:"state"`
	Silent       bool               `json:"silent"`
	Feedback     bool               `json:"feedback"`
	MarkedBy     string             `json:"marked_by,omitempty"`
	MarkReason   string             `json:"mark_reason,omitempty"`
	Until        time.Time          `json:"until,omitzero"`
	Nodes        int                `json:"nodes"` // running
	NodesDown    int                `json:"nodes_down"`
	NodesStandby int                `json:"nodes_standby,omitzero"`
	Capacity     resources.Resource `json:"capacity"`
	Free         resources.Resource `json:"free"` // after reservations
	Reserved     resources.Resource `json:"reserved"`
	Apps         int                `json:"apps"`
	Waiting      int                `json:"waiting"`              // held applications and asks that could use room here
	KeptFor      []string           `json:"kept_for,omitempty"`   // tenant/app
	BarredFor    []string           `json:"barred_for,omitempty"` // tenants whose work it has kept refusing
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
	Set        string   `json:"set,omitempty"`
	Name       string   `json:"name,omitempty"` // a pattern with * and ?
	All        bool     `json:"all,omitzero"`   // closed and rejected ones too, as State can also ask
	Outcome    Outcome  `json:"outcome,omitempty"`
	Waiting    bool     `json:"waiting,omitzero"` // those of which anything is held, asks too
	// While, with Tenant and App, has the worker hold its answer for up to two seconds while that is the state.
	While  AppState `json:"while,omitempty"`
	Count  bool     `json:"count,omitzero"`  // fill in the page's Total
	After  uint64   `json:"after,omitzero"`  // the last page's Next
	Before uint64   `json:"before,omitzero"` // a page's Previous
	Limit  int      `json:"limit,omitzero"`  // at most, and by default, 500
}

// AppsPage lists applications, oldest first. Only the last page is short.
type AppsPage struct {
	Apps     []AppStatus `json:"apps"`
	Next     uint64      `json:"next,omitzero"`     // 0 on the last page
	Previous uint64      `json:"previous,omitzero"` // 0 on the first page
	Total    int         `json:"total,omitzero"`
	Set      *SetStatus  `json:"set,omitzero"` // when the query names a tenant and a known set
}

// AppStatus is one application. A closed one has only its names, state, outcome and sequences.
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

	Set           string    `json:"set,omitempty"`
	Label         Labels    `json:"label,omitzero"`
	MaxRuntime    Duration  `json:"max_runtime,omitzero"`
	Outcome       Outcome   `json:"outcome,omitempty"`
	ExitCode      *int32    `json:"exit_code,omitzero"`
	Message       string    `json:"message,omitempty"` // the cause that holds now, or the closing words
	Paused        bool      `json:"paused,omitzero"`
	HeldAsks      int       `json:"held_asks,omitzero"`
	Place         int       `json:"place,omitzero"` // in its tenant's line in that queue, from 1
	ExpectedStart time.Time `json:"expected_start,omitzero"`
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
	// Restored is there for a day after a restore from a backup.
	Restored *Restored `json:"restored,omitzero"`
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
