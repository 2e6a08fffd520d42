package journal

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/fxamacker/cbor/v2"

	"github.com/heddle-io/heddle/internal/events"
)

const (
	// maxBatchBytes bounds a commit's outputs, and apart from them its inputs, which every follower
	// holds in memory at once. Only a single step may pass it.
	maxBatchBytes = 16 << 20
	// maxRecordBytes leaves room under the server's payload limit for the fixed fields and headers.
	// Steps may fill half of it; the rest is kept for the room log that comes after them.
	maxRecordBytes = minPayload - 4096
	noteOverhead   = 64
)

// Batch gathers the decisions of consecutive inputs for one commit. It encodes and hashes them as
// they are added, so one can be filled while another is being committed. One goroutine uses it at a time.
type Batch struct {
	ns    events.Namespace
	limit int // outputs

	record     Record
	link       link
	outputs    []events.Message
	buffer     []byte // holds the outputs' data
	inputBytes int
	extraBytes int // of the record's notes and room logs, at most
}

// NewBatch returns an empty batch, sized for what the server allowed at the last Claim.
func (j *Journal) NewBatch() *Batch {
	return &Batch{ns: j.ns, limit: int(j.batchLimit.Load()) - 1, link: newLink()}
}

// Inputs is how many inputs have been added.
func (b *Batch) Inputs() int { return b.record.InputCount() }

// Outputs returns the encoded outputs. They are valid until Reset.
func (b *Batch) Outputs() []events.Message { return b.outputs }

// Reset empties the batch and keeps its buffers.
func (b *Batch) Reset() {
	buffer := b.buffer[:0]
	if cap(buffer) > 2*maxBatchBytes {
		buffer = nil
	}
	b.link.sha.Reset()
	clear(b.outputs)
	*b = Batch{ns: b.ns, limit: b.limit, link: b.link, outputs: b.outputs[:0], buffer: buffer}
}

// Add appends the next input, as stored and as decoded, and its decision, whose payloads must be
// resolved. It returns false and adds nothing when the batch is full; an empty batch takes any step.
func (b *Batch) Add(entry *Entry, in *events.Input, d *events.Decision) bool {
	noteBytes := 0
	for i := range d.Notes {
		note := &d.Notes[i]
		noteBytes += noteOverhead + len(note.Tenant) + len(note.App) + len(note.Subcluster) + len(note.Body)
	}
	if b.Inputs() > 0 {
		if entry.Seq != b.record.LastInput+1 {
			panic(fmt.Sprintf("journal: input %d added after %d", entry.Seq, b.record.LastInput))
		}
		if len(b.outputs)+len(d.Outputs) > b.limit || max(len(b.buffer), b.inputBytes) >= maxBatchBytes ||
			b.recordBytes()+noteBytes > maxRecordBytes/2 {
			return false
		}
	}

	if len(b.buffer) > cap(b.buffer)/8*7 { // append would grow a large buffer by only a quarter at a time
		b.buffer = slices.Grow(b.buffer, len(b.buffer))
	}
	check := b.link.input(entry)
	b.inputBytes += len(entry.Data)
	b.record.LastInput, b.record.LastInputNanos = entry.Seq, entry.Time.UnixNano()
	b.record.Rows = row{len(d.Outputs), check, topicOf(in.Data)}.appendTo(b.record.Rows)
	for i := range d.Outputs {
		start := len(b.buffer)
		var subject string
		subject, b.buffer = b.ns.AppendOutput(b.buffer, in, d, i)
		data := b.buffer[start:]
		b.link.output(subject, data)
		b.outputs = append(b.outputs, events.Message{Subject: subject, Data: data})
		b.record.Topics = binary.LittleEndian.AppendUint32(b.record.Topics, uint32(topicOf(d.Outputs[i].Data)))
	}
	if len(d.Notes) > 0 {
		b.record.Notes = append(b.record.Notes, StepNotes{Seq: entry.Seq, Notes: d.Notes})
		b.extraBytes += noteBytes
	}
	return true
}

// AddRooms attaches the router's room log for the inputs added since the last call. A log whose
// inputs span two batches goes into both. The batch keeps the slice. A log that the record has no
// room for is left out: an explanation is then poorer, but the stream moves on.
func (b *Batch) AddRooms(log []byte) {
	const overhead = 16
	if len(log) == 0 || b.Inputs() == 0 || b.recordBytes()+len(log)+overhead > maxRecordBytes {
		return
	}
	b.record.Rooms = append(b.record.Rooms, RoomLog{Through: b.record.LastInput, Bytes: log})
	b.extraBytes += len(log) + overhead
}

func (b *Batch) recordBytes() int {
	return len(b.record.Rows) + len(b.record.Topics) + b.extraBytes
}

// seal completes the batch's record as the successor of prev, and encodes it.
func (b *Batch) seal(prev *Commit, worker string, term uint64, rules int) (Commit, []byte, error) {
	c := Commit{Format: Format, Record: b.record}
	c.Worker, c.Term, c.Rules = worker, term, rules
	c.Prev, c.ConfigSeq = prev.Seq, prev.ConfigAt(prev.LastInput)
	if b.Inputs() == 0 {
		c.LastInput, c.LastInputNanos = prev.LastInput, prev.LastInputNanos
	}
	if c.FirstInput() != prev.LastInput+1 {
		return c, nil, fmt.Errorf("batch starts at input %d, but the last one committed is %d", c.FirstInput(), prev.LastInput)
	}
	body, err := cbor.Marshal(&c.Record)
	if err != nil {
		return c, nil, err
	}
	c.Hash = b.link.sum(prev.Hash, body)
	data := append(make([]byte, 0, recordPrefix+len(body)), Format)
	return c, append(append(data, c.Hash[:]...), body...), nil
}
