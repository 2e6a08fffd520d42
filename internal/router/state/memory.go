package state

import (
	"encoding/binary"
	"slices"

	"github.com/heddle-io/heddle/internal/events"
)

// memory remembers the most recent values by key. It holds no pointers per entry, so the collector
// passes over it, and an entry never changes once added, so snapshots share its chunks.
type memory[V any] struct {
	chunks [][]remembered[V] // all full but the last
	skip   int               // forgotten entries at the start of the first chunk
	base   uint32            // the number of the first chunk's first entry; numbers wrap
	index  map[uint64]uint32 // the start of a key to its entry's number
}

type remembered[V any] struct {
	Key   events.Key
	Value V
}

const chunkEntries = 4096

func prefix(key events.Key) uint64 { return binary.LittleEndian.Uint64(key[:]) }

func (m *memory[V]) len() int {
	if len(m.chunks) == 0 {
		return 0
	}
	return (len(m.chunks)-1)*chunkEntries + len(m.chunks[len(m.chunks)-1]) - m.skip
}

func (m *memory[V]) get(key events.Key) (value V, ok bool) {
	number, ok := m.index[prefix(key)]
	if !ok {
		return value, false
	}
	at := number - m.base
	entry := &m.chunks[at/chunkEntries][at%chunkEntries]
	return entry.Value, entry.Key == key
}

func (m *memory[V]) add(key events.Key, value V, limit int) {
	if m.index == nil {
		m.index = map[uint64]uint32{}
	}
	m.index[prefix(key)] = m.base + uint32(m.skip+m.len())
	if n := len(m.chunks); n == 0 || len(m.chunks[n-1]) == chunkEntries {
		m.chunks = append(m.chunks, make([]remembered[V], 0, chunkEntries))
	}
	last := &m.chunks[len(m.chunks)-1]
	*last = append(*last, remembered[V]{key, value})
	for m.len() > limit {
		m.forgetOldest()
	}
}

func (m *memory[V]) forgetOldest() {
	if oldest := prefix(m.chunks[0][m.skip].Key); m.index[oldest] == m.base+uint32(m.skip) {
		delete(m.index, oldest)
	}
	if m.skip++; m.skip == chunkEntries {
		m.chunks = slices.Delete(m.chunks, 0, 1)
		m.skip, m.base = 0, m.base+chunkEntries
	}
}

// entries returns what is remembered now, oldest first, in pieces that will not change.
func (m *memory[V]) entries() [][]remembered[V] {
	pieces := slices.Clone(m.chunks)
	if len(pieces) > 0 {
		pieces[0] = pieces[0][m.skip:]
	}
	return pieces
}

// Seen returns the content of an event that was accepted before, while it is remembered.
func (s *State) Seen(key events.Key) (content uint64, ok bool) { return s.seen.get(key) }
