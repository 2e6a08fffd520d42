package journal

// SetSegmentInputs makes the index write a segment sooner.
func (j *Journal) SetSegmentInputs(n int) { j.segmentInputs = n }

// Internals that the tests reach.
var (
	CheckVersion   = checkVersion
	ParseCommit    = parseCommit
	EncodeSnapshot = encodeSnapshot
	Crowded        = crowded
)
