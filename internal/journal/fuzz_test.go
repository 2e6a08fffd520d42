package journal_test

import (
	"crypto/sha256"
	"slices"
	"strings"
	"testing"

	"github.com/heddle-io/heddle/internal/journal"
	"github.com/heddle-io/heddle/internal/natsd/natstest"
)

// storedRecord stops its server, whose goroutines the fuzzer would take for new coverage.
func storedRecord(f *testing.F) journal.Entry {
	s := natstest.Start(f)
	defer s.Close()
	r := newRig(f, s.Conn())
	defer r.nc.Close()
	r.submit("a", "noted")
	b := r.batch()
	b.AddRooms([]byte("rooms"))
	return must(r.Outputs(r.ctx, []uint64{must(r.leader.Commit(r.ctx, b)).Seq}))[0]
}

func FuzzCommitRecord(f *testing.F) {
	record := storedRecord(f)
	f.Add(record.Data)
	f.Fuzz(func(t *testing.T, data []byte) {
		entry := record
		entry.Data = data
		c, err := journal.ParseCommit(&entry)
		if err == nil && (c.FirstInput() == 0 || c.ConfigAt(c.LastInput) > max(c.LastInput, c.ConfigSeq)) {
			t.Fatalf("accepted %+v", c)
		}
	})
}

func FuzzEntry(f *testing.F) {
	record := storedRecord(f)
	f.Add(journal.AppendEntry(nil, &record))
	f.Fuzz(func(t *testing.T, data []byte) {
		if entry, err := journal.ParseEntry(data); err == nil {
			once := journal.AppendEntry(nil, &entry)
			if again := must(journal.ParseEntry(once)); !slices.Equal(once, journal.AppendEntry(nil, &again)) {
				t.Fatalf("%q does not survive a round trip", once)
			}
		}
	})
}

func FuzzSnapshot(f *testing.F) {
	record := storedRecord(f)
	stored := must(journal.EncodeSnapshot(&record, []uint64{1}, strings.NewReader("state")))
	f.Add(stored[:len(stored)-sha256.Size])
	f.Fuzz(func(t *testing.T, body []byte) {
		if _, err := journal.ParseSnapshot(ns, slices.Concat(body, make([]byte, sha256.Size))); err == nil {
			t.Fatal("accepted a wrong checksum")
		}
		sum := sha256.Sum256(body)
		if s, err := journal.ParseSnapshot(ns, slices.Concat(body, sum[:])); err == nil {
			_ = s.Restore(readAll)
		}
	})
}
