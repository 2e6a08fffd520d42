package facts

import "github.com/heddle-io/heddle/internal/events"

// Restored comes before the first input that is decided after a restore from a backup.
type Restored struct {
	// Time is the time of day of the restore, in Unix nanoseconds. The log's entries up to Through may be older.
	Time    int64  `cbor:"1,keyasint,omitempty"`
	Through uint64 `cbor:"2,keyasint,omitempty"`
}

// Recalled comes before the placement of an attempt that a subcluster has had since the backup. Failures counts the
// attempts before it whose ends are not known.
type Recalled struct {
	Demand
	Subcluster string `cbor:"4,keyasint"`
	Failures   int32  `cbor:"5,keyasint,omitempty"`
}

// EndRecalled is how an attempt has ended since the backup, of an application that is not live.
type EndRecalled struct {
	Demand
	Subcluster string         `cbor:"4,keyasint"`
	Set        string         `cbor:"5,keyasint,omitempty"`
	Attempt    int32          `cbor:"6,keyasint"`
	Outcome    events.Outcome `cbor:"7,keyasint"`
	ExitCode   *int32         `cbor:"8,keyasint,omitempty"`
	Message    string         `cbor:"9,keyasint,omitempty"`
}
