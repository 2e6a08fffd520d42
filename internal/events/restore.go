package events

import "time"

// Restored says when Heddle was restored from a backup, and the last input that the backup had decided.
type Restored struct {
	Time   time.Time `json:"time"`
	LogSeq uint64    `json:"log_seq"`
}

// AppRecalled tells a Heddle that was restored from a backup of an attempt whose home the subcluster has been since.
// One that is not Running and has no Outcome was stopped or refused, and is to run again.
type AppRecalled struct {
	Report
	Set      string  `json:"set,omitempty"`
	Running  bool    `json:"running,omitzero"` // or about to
	Outcome  Outcome `json:"outcome,omitempty"`
	ExitCode *int32  `json:"exit_code,omitzero"`
	Message  string  `json:"message,omitempty"`
}

func (d *AppRecalled) inspect(in *inspector) InputData {
	d.inspectReport(in)
	in.set(d.Set)
	if in.optional("running", d.Running) && d.Outcome != "" {
		in.refuse(ReasonInvalidField, "outcome", "must be left out while the attempt is running")
	}
	if in.optional("outcome", d.Outcome != "") {
		oneOf(in, "outcome", d.Outcome, OutcomeSucceeded, OutcomeFailed, OutcomeTimedOut, OutcomeCancelled, OutcomeUnknown)
	}
	in.optionalNumber("exit_code", d.ExitCode)
	in.freeText(&d.Message)
	return d
}
