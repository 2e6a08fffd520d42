package journal

import (
	"cmp"
	"context"
	"errors"
	"io"
	"unicode/utf8"
)

// Reader reads a stream in order, and never skips a sequence silently. One goroutine uses it.
//
// A worker's reader pulls from a consumer. Others use direct gets unless the server is open to all,
// because the right to make a consumer is also the right to write anywhere.
type Reader struct {
	j      *Journal
	stream string
	direct bool
	filter string // with a filter, gaps are expected

	next    uint64 // the next sequence to receive
	known   uint64 // messages up to here are known to have been stored, so waiting for them is no use
	last    uint64 // if not 0, direct gets ask for nothing after it
	pending uint64 // the server's count of what follows the last message received
	failure error  // returned once the buffer is empty
	// lastNanos is the timestamp of the message before next, or 0 if that is not known.
	lastNanos int64
	// checkedAt is the connection's count of reconnects, plus one, when a polling reader last ran checkTail.
	checkedAt uint64

	buffer   []Entry
	buffered int // bytes of data
	consumer *consumer
	request  *directRequest
}

// ReadLog returns a reader of the inputs after a sequence.
func (j *Journal) ReadLog(after uint64) *Reader { return j.read(j.names.log, "", after) }

// ReadUndecided returns a reader of the inputs after a commit's, which fails if the log has lost those.
func (j *Journal) ReadUndecided(head Commit) *Reader {
	r := j.ReadLog(head.LastInput)
	r.lastNanos = head.LastInputNanos
	return r
}

// ReadDecisions returns a reader of the decision stream after a sequence. With a filter it returns
// only the messages on those subjects, and cannot notice gaps.
func (j *Journal) ReadDecisions(filter string, after uint64) *Reader {
	return j.read(j.names.decisions, filter, after)
}

func (j *Journal) read(stream, filter string, after uint64) *Reader {
	return &Reader{j: j, stream: stream, direct: !j.consumers, filter: filter, next: after + 1}
}

// Lag is how many messages were waiting behind those that Next has returned, as last heard.
func (r *Reader) Lag() uint64 { return r.pending + uint64(len(r.buffer)) }

// Next waits for an entry and returns all that have arrived, up to limit. The caller owns them. It
// rides out reconnects and the loss of a server; a missing sequence is an ErrBroken. After the
// context has ended, a call with another context goes on where this one stopped.
func (r *Reader) Next(ctx context.Context, limit int) ([]Entry, error) {
	r.drain()
	for len(r.buffer) == 0 {
		if r.failure != nil {
			return nil, r.failure
		}
		if err := r.j.retry(ctx, "read "+r.stream, func() error { return r.wait(ctx) }); err != nil {
			return nil, err
		}
		r.drain()
	}
	n := min(limit, len(r.buffer))
	entries := r.buffer[:n:n]
	if r.buffer = r.buffer[n:]; len(r.buffer) == 0 {
		r.buffer = nil
	}
	for i := range entries {
		r.buffered -= len(entries[i].Data)
	}
	r.pull()
	return entries, nil
}

// Close ends what the reader has open on the server. A later Next opens it again.
func (r *Reader) Close() {
	if r.consumer != nil {
		r.consumer.delete(r.j, r.stream)
	}
	if r.request != nil {
		_ = r.request.sub.Unsubscribe()
	}
	r.consumer, r.request = nil, nil
}

func (r *Reader) wait(ctx context.Context) error {
	if !r.direct {
		return r.awaitPull(ctx)
	}
	if now := r.j.nc.Stats().Reconnects + 1; r.checkedAt != now {
		if err := r.checkTail(ctx); err != nil {
			return err
		}
		r.checkedAt = now
	}
	return r.awaitDirect(ctx)
}

// accept buffers the next entry, unless there is a gap before it.
func (r *Reader) accept(e Entry) {
	switch {
	case e.Seq < r.next: // a replica that was behind has started early
	case e.Seq > r.next && r.filter == "":
		r.failure = gap(r.stream, r.next, e.Seq-1)
	default:
		if !utf8.ValidString(e.Subject) { // a get, whose answer is JSON, can only show it this way
			e.Subject = string([]rune(e.Subject))
		}
		r.next, r.lastNanos = e.Seq+1, e.Time.UnixNano()
		r.buffered, r.buffer = r.buffered+len(e.Data), append(r.buffer, e)
	}
}

// checkTail fails if the stream has lost the last message read, as a server that does not sync may in
// a power cut. It then gives out those sequences again, and the reader would miss what they hold.
func (r *Reader) checkTail(ctx context.Context) error {
	if r.lastNanos == 0 {
		return nil
	}
	seq := r.next - 1
	last, found, err := r.j.get(ctx, r.stream, lookup{Seq: seq})
	if err != nil || found && last.Time.UnixNano() == r.lastNanos {
		return err
	}
	if !found { // it may only have been trimmed
		if extent, err := r.j.extent(ctx, r.stream); err != nil || extent.Last >= seq {
			return err
		}
	}
	return broken(FaultGap, r.stream, seq, "%s has lost its end: sequence %d is no longer the message that was read", r.stream, seq)
}

// askLeader settles what comes next when the quick way yields nothing. It reports whether there is
// nothing yet.
func (r *Reader) askLeader(ctx context.Context) (idle bool, err error) {
	entry, found, err := r.j.get(ctx, r.stream, lookup{Seq: r.next, Next: cmp.Or(r.filter, ">")})
	switch {
	case err != nil:
		return false, err
	case found:
		r.accept(entry)
	case r.next > r.known:
		return true, nil
	case r.filter == "":
		r.failure = gap(r.stream, r.next, r.known)
	default:
		r.failure = io.EOF
	}
	return false, nil
}

// ScanDecisions visits, in order and until visit fails, the messages after a sequence that the
// decision stream holds on a subject. It misses none that the stream leader had when it was called.
func (j *Journal) ScanDecisions(ctx context.Context, filter string, after uint64, visit func(*Entry) error) error {
	return j.scan(ctx, j.names.decisions, filter, after, visit)
}

// scan visits, in order, the messages after a sequence that a stream now holds on a subject.
func (j *Journal) scan(ctx context.Context, stream, filter string, after uint64, visit func(*Entry) error) error {
	last, found, err := j.get(ctx, stream, lookup{Last: filter})
	if err != nil || !found {
		return err
	}
	r := j.read(stream, filter, after)
	defer r.Close()
	r.direct, r.known = true, last.Seq
	for after < last.Seq {
		entries, err := r.Next(ctx, pullMessages)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		for i := range entries {
			if err := visit(&entries[i]); err != nil {
				return err
			}
			after = entries[i].Seq
		}
	}
	return nil
}
