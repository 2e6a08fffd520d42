package journal

import (
	"crypto/sha256"
	"hash"
	"hash/crc32"

	"google.golang.org/protobuf/encoding/protowire"
)

// link computes one link of the chain: each input followed by its outputs, then the link before and
// the record's body. The link before comes last so that a batch can be hashed while the commit
// before it is still in flight.
type link struct {
	sha     hash.Hash
	scratch []byte
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func newLink() link { return link{sha: sha256.New()} }

// input hashes an input and returns its short check.
func (l *link) input(e *Entry) uint16 {
	l.scratch = appendEnvelope(l.scratch[:0], e)
	l.sha.Write(l.scratch)
	l.sha.Write(e.Data)
	return uint16(crc32.Update(crc32.Checksum(l.scratch, castagnoli), castagnoli, e.Data))
}

func (l *link) output(subject string, data []byte) {
	l.scratch = protowire.AppendVarint(protowire.AppendString(l.scratch[:0], subject), uint64(len(data)))
	l.sha.Write(l.scratch)
	l.sha.Write(data)
}

// sum leaves the link as it is.
func (l *link) sum(prev Hash, body []byte) Hash {
	outer := sha256.New()
	outer.Write(l.sha.Sum(l.scratch[:0]))
	outer.Write(prev[:])
	outer.Write(body)
	return Hash(outer.Sum(l.scratch[:0]))
}
