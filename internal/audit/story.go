package audit

import (
	"time"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/resources"
)

// Story is all that the record says about one application.
type Story struct {
	Tenant string `json:"tenant"`
	App    string `json:"app"`
	// State, Subcluster and Reason come from its last decision. State is empty if it never had one.
	State      events.AppState `json:"state,omitempty"`
	Subcluster string          `json:"subcluster,omitempty"`
	Reason     events.Reason   `json:"reason,omitempty"`
	// Partial says that the submission is older than the history that is kept.
	Partial bool `json:"partial,omitzero"`
	// OmittedCommits counts the commits in the middle of a long story that were not read.
	OmittedCommits int     `json:"omitted_commits,omitzero"`
	Events         []Event `json:"events"`
}

// EventKind says who made an event of a story.
type EventKind string

// The kinds of event.
const (
	KindInput    EventKind = "input"    // a tenant or a subcluster
	KindDecision EventKind = "decision" // the router, as an output
	KindNote     EventKind = "note"     // the router, in a commit record
)

// Event is one line of a story.
type Event struct {
	Kind    EventKind `json:"kind"`
	Type    string    `json:"type"` // such as "app.placed"
	Time    time.Time `json:"time"`
	LogSeq  uint64    `json:"log_seq"` // of the input, or of the one that caused the decision
	Subject string    `json:"subject,omitempty"`
	ID      string    `json:"id,omitempty"`
	Sender  string    `json:"sender,omitempty"` // of an input
	// Data is an events.InputData, an events.OutputData or a *Remark. Payloads are left out, since
	// they may hold secrets.
	Data          any     `json:"data"`
	ConfigVersion *int32  `json:"config_version,omitzero"` // of a decision
	Cause         *Cause  `json:"cause,omitzero"`
	Choice        *Choice `json:"choice,omitzero"`
}

// Remark is a note in words.
type Remark struct {
	Message string `json:"message"`
}

// Cause is the input that led to a decision, when that was not about this application.
type Cause struct {
	Type   string `json:"type"`
	Sender string `json:"sender,omitempty"`
	// About is the other application, as tenant/app, or the subcluster that the input concerned.
	About string `json:"about,omitempty"`
}

// Choice is what the router saw when it placed, held or rejected the application.
type Choice struct {
	Entry       string        `json:"entry"` // of the config's queues
	Route       string        `json:"route"`
	Subclusters []Standing    `json:"subclusters"`
	Draw        *WeightedDraw `json:"draw,omitzero"`
}

// Standing is one subcluster just before a decision. State and room are absent if they were not kept.
type Standing struct {
	Subcluster string                 `json:"subcluster"`
	State      events.SubclusterState `json:"state,omitempty"`
	Chosen     bool                   `json:"chosen,omitzero"`
	Excluded   events.Reason          `json:"excluded,omitempty"`
	Weight     uint64                 `json:"weight"` // in the config's proportions, as a whole number
	// Capacity and Free are those of the nodes with the application's label; Free is after reservations.
	Capacity resources.Resource `json:"capacity,omitzero"`
	Free     resources.Resource `json:"free,omitzero"`
	// Change is how a subcluster that is not active came to its state, if that is still on record.
	Change *StateChange `json:"change,omitzero"`
}

// StateChange is a subcluster.changed.
type StateChange struct {
	Time     time.Time     `json:"time"`
	LogSeq   uint64        `json:"log_seq"`
	Reason   events.Reason `json:"reason"`
	Operator string        `json:"operator,omitempty"`
	Message  string        `json:"message,omitempty"`
}

// WeightedDraw is the hash that picked among the candidates, laid end to end by weight in name order.
type WeightedDraw struct {
	Fraction float64 `json:"fraction"` // in [0, 1)
	// Ticket is the fraction of Tickets, the candidates' total weight, rounded down. Both are 0 when the
	// candidates are not known, as when the decision only counts the subclusters that it passed over.
	Ticket  uint64 `json:"ticket"`
	Tickets uint64 `json:"tickets"`
}

// Decision returns the last event that placed, held or rejected the application, or nil.
func (s *Story) Decision() *Event {
	for i := len(s.Events) - 1; i >= 0; i-- {
		if s.Events[i].Choice != nil {
			return &s.Events[i]
		}
	}
	return nil
}
