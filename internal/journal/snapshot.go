package journal

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/fxamacker/cbor/v2"
	"github.com/klauspost/compress/zstd"

	"github.com/heddle-io/heddle/internal/events"
)

// A stored snapshot is snapshotMagic, the format byte, the header's length in four bytes, the header
// in CBOR, the router's state in zstd, and the SHA-256 of all that.
const snapshotMagic = "HEDDLE-SNAPSHOT\n"

type snapshotHeader struct {
	Record []byte   `cbor:"1,keyasint"` // the commit record, as AppendEntry writes it
	Needed []uint64 `cbor:"2,keyasint"`
}

// Snapshot is the router's state after a commit.
type Snapshot struct {
	Commit Commit
	// Needed lists, in order, the inputs up to the commit that may still have to be read.
	Needed []uint64

	record Entry
	state  []byte // compressed
	stored []byte
}

func writeSnapshot(to io.Writer, record *Entry, needed []uint64, state io.WriterTo) error {
	header, err := cbor.Marshal(snapshotHeader{Record: AppendEntry(nil, record), Needed: needed})
	if err != nil {
		return err
	}
	sum := sha256.New()
	summed := io.MultiWriter(to, sum)
	prefix := binary.LittleEndian.AppendUint32(append([]byte(snapshotMagic), Format), uint32(len(header)))
	if _, err := summed.Write(append(prefix, header...)); err != nil {
		return err
	}
	// One thread at the fastest level: a snapshot is written beside live routing.
	compressor, err := zstd.NewWriter(summed, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
	if err != nil {
		return err
	}
	if _, err := state.WriteTo(compressor); err != nil {
		return err
	}
	if err := compressor.Close(); err != nil {
		return err
	}
	_, err = to.Write(sum.Sum(nil))
	return err
}

// ParseSnapshot reads a stored snapshot and checks that it is whole. It keeps the slice.
func ParseSnapshot(ns events.Namespace, stored []byte) (*Snapshot, error) {
	damaged := func(why any) error { return broken(FaultSnapshot, "", 0, "the snapshot is damaged: %v", why) }
	rest, ok := bytes.CutPrefix(stored, []byte(snapshotMagic))
	if !ok || len(rest) < 1+4+sha256.Size {
		return nil, damaged("it does not begin like one")
	}
	// Every format ends in this checksum, so that a damaged format byte does not pass for a newer one.
	end := len(stored) - sha256.Size
	if sha256.Sum256(stored[:end]) != [sha256.Size]byte(stored[end:]) {
		return nil, damaged("its checksum does not match")
	}
	if rest[0] > Format {
		return nil, fmt.Errorf("snapshot format %d: %w", rest[0], ErrNewerFormat)
	}
	size, rest := binary.LittleEndian.Uint32(rest[1:]), rest[5:len(rest)-sha256.Size]
	if uint64(size) > uint64(len(rest)) {
		return nil, damaged("its header is cut short")
	}
	var header snapshotHeader
	if err := decoding.Unmarshal(rest[:size], &header); err != nil {
		return nil, damaged(err)
	}
	s := &Snapshot{Needed: header.Needed, state: rest[size:], stored: stored}
	var err error
	if s.record, err = ParseEntry(header.Record); err != nil {
		return nil, damaged(err)
	}
	names := namesOf(ns)
	if s.Commit, err = names.readCommit(&s.record); err != nil {
		return nil, err
	}
	return s, nil
}

// Bytes returns the snapshot as it is stored.
func (s *Snapshot) Bytes() []byte { return s.stored }

// Restore hands the router's state to restore. Its error is an ErrBroken unless it wraps ErrNewerFormat.
func (s *Snapshot) Restore(restore func(io.Reader) error) error {
	state, err := zstd.NewReader(bytes.NewReader(s.state), zstd.WithDecoderMaxWindow(16<<20))
	if err != nil {
		return err
	}
	defer state.Close()
	err = restore(state)
	if err != nil && !errors.Is(err, ErrNewerFormat) {
		return broken(FaultSnapshot, "", s.Commit.Seq, "the snapshot at commit %d cannot be restored: %v", s.Commit.Seq, err)
	}
	return err
}
