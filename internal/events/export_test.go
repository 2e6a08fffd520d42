package events

import "time"

// These leave everything to the json package.

func (ns Namespace) DecodeInputSlowly(seq uint64, at time.Time, m Message) *Input {
	return ns.decodeInput(seq, at, m, false)
}

func (ns Namespace) DecodeHeartbeatSlowly(m Message) (*Heartbeat, error) {
	return ns.decodeHeartbeat(m, false)
}

var DecodeOutputSlowly = decodeOutputSlowly

// ReadsQuickly reports whether the quick decoder takes the whole of a structured input.
func ReadsQuickly(m Message) bool {
	e := openEnvelope(m, true)
	defer e.close()
	return e.wire != nil
}

// ReadsOutputQuickly is ReadsQuickly for an output.
func ReadsOutputQuickly(text []byte) bool { return new(outputDecoder).decodeQuickly(text) }
