package audit

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"sort"

	"github.com/heddle-io/heddle/internal/journal"
)

// spool keeps an archive's inputs that carry a payload in temporary files, since a later decision may
// need any of them and memory must not grow with the log. Inputs are added in order of sequence. The
// zero value is empty.
type spool struct {
	entries, index spoolFile // the index has a sequence, an offset and a length for each entry
	scratch        []byte
}

const spoolIndexSize = 3 * 8

func (s *spool) add(e *journal.Entry) error {
	s.scratch = journal.AppendEntry(s.scratch[:0], e)
	row := make([]byte, 0, spoolIndexSize)
	for _, field := range []uint64{e.Seq, uint64(s.entries.size), uint64(len(s.scratch))} {
		row = binary.LittleEndian.AppendUint64(row, field)
	}
	if err := errors.Join(s.entries.append(s.scratch), s.index.append(row)); err != nil {
		return fmt.Errorf("keep payloads in a temporary file: %w", err)
	}
	return nil
}

func (s *spool) find(seq uint64) (e journal.Entry, found bool, err error) {
	row := make([]byte, spoolIndexSize)
	field := func(at, n int) uint64 {
		err = errors.Join(err, s.index.readAt(row, int64(at)*spoolIndexSize))
		return binary.LittleEndian.Uint64(row[8*n:])
	}
	count := int(s.index.size / spoolIndexSize)
	at := sort.Search(count, func(i int) bool { return field(i, 0) >= seq })
	if at == count || field(at, 0) != seq {
		return e, false, err
	}
	offset, data := field(at, 1), make([]byte, field(at, 2))
	if err = errors.Join(err, s.entries.readAt(data, int64(offset))); err != nil {
		return e, false, err
	}
	e, err = journal.ParseEntry(data)
	return e, true, err
}

func (s *spool) close() {
	s.entries.close()
	s.index.close()
}

type spoolFile struct {
	file   *os.File
	writer *bufio.Writer
	size   int64
}

func (f *spoolFile) append(data []byte) (err error) {
	if f.file == nil {
		if f.file, err = os.CreateTemp("", "heddle-audit-"); err != nil {
			return err
		}
		f.writer = bufio.NewWriterSize(f.file, 256<<10)
	}
	f.size += int64(len(data))
	_, err = f.writer.Write(data)
	return err
}

func (f *spoolFile) readAt(into []byte, offset int64) error {
	if err := f.writer.Flush(); err != nil {
		return err
	}
	_, err := f.file.ReadAt(into, offset)
	return err
}

func (f *spoolFile) close() {
	if f.file != nil {
		f.file.Close()
		os.Remove(f.file.Name())
	}
}
