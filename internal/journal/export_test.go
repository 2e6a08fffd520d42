package journal

import (
	"bytes"
	"io"
)

// SetSegmentInputs makes the index write a segment sooner.
func (j *Journal) SetSegmentInputs(n int) { j.segmentInputs = n }

// Internals that the tests reach.
var (
	CheckVersion = checkVersion
	ParseCommit  = parseCommit
	Crowded      = crowded
)

func EncodeSnapshot(record *Entry, needed []uint64, state io.WriterTo) ([]byte, error) {
	var stored bytes.Buffer
	err := writeSnapshot(&stored, record, needed, state)
	return stored.Bytes(), err
}
