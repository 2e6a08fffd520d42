package bridge

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"

	"github.com/heddle-io/heddle/bridge/internal/naming"
)

// ledger holds the attempts and their containers, in memory and in a file of JSON lines. A line replaces the
// earlier ones about the same thing. The file is written afresh at each start, and when most of it is out of date.
type ledger struct {
	// attempts has each attempt's lives by its key, the latest last.
	attempts   map[string][]*attempt
	containers map[string]*container
	// consumer is when the subcluster's consumer was made. A new one may mean a new federation.
	consumer time.Time
	// restored is the time of the last restore after which Heddle has been told what it lost.
	restored time.Time
	// blank says that there was no file, so any container may have been started already.
	blank bool

	path    string
	lock    *flock.Flock
	file    *os.File
	lines   int
	unsaved []entry
}

const (
	ledgerFormat = 1
	// spareLines keeps a small ledger from being written afresh all the time.
	spareLines = 10_000
)

// entry is one line. It has one of its parts.
type entry struct {
	Format    int              `json:"format,omitzero"`
	Consumer  time.Time        `json:"consumer,omitzero"`
	Restored  time.Time        `json:"restored,omitzero"`
	Attempt   *attemptRecord   `json:"attempt,omitzero"`
	Container *containerRecord `json:"container,omitzero"`
	Forget    *attemptID       `json:"forget,omitzero"`
}

func openLedger(dir, owner string, log *slog.Logger) (*ledger, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("make the state folder: %w", err)
	}
	l := &ledger{
		attempts: map[string][]*attempt{}, containers: map[string]*container{},
		path: filepath.Join(dir, "ledger.jsonl"), lock: flock.New(filepath.Join(dir, "lock")),
	}
	locked, err := l.lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("lock the state folder: %w", err)
	}
	if !locked {
		return nil, fmt.Errorf("another bridge is using %s: run one for each subcluster", dir)
	}
	if err = l.load(owner, log); err == nil {
		err = l.rewrite()
	}
	if err != nil {
		l.close()
		return nil, fmt.Errorf("open the ledger: %w", err)
	}
	return l, nil
}

func (l *ledger) close() {
	_ = l.file.Close() // all that was written has been synced
	_ = l.lock.Close()
}

// load passes over a line that it cannot read, such as one that a crash cut short. The bridge gets by without any
// of them, because it checks what it knows against the cluster and against Heddle.
func (l *ledger) load(owner string, log *slog.Logger) error {
	content, err := os.ReadFile(l.path)
	if l.blank = errors.Is(err, fs.ErrNotExist); err != nil && !l.blank {
		return err
	}
	damaged := 0
	for line := range bytes.Lines(content) {
		var e entry
		if json.Unmarshal(line, &e) != nil {
			damaged++
			continue
		}
		if e.Format > ledgerFormat {
			return fmt.Errorf("%s has format %d, and this release reads up to %d: run a newer one", l.path, e.Format, ledgerFormat)
		}
		l.replay(e, owner)
	}
	if damaged > 0 {
		log.Warn("passing over damaged lines of the ledger", "file", l.path, "lines", damaged)
		l.blank = true
	}
	return nil
}

func (l *ledger) replay(e entry, owner string) {
	switch {
	case !e.Consumer.IsZero():
		l.consumer = e.Consumer
	case !e.Restored.IsZero():
		l.restored = e.Restored
	case e.Forget != nil:
		l.forget(l.attempt(*e.Forget))
	case e.Attempt != nil:
		a := l.attempt(e.Attempt.attemptID)
		a.attemptRecord = *e.Attempt
		l.shed(a)
	case e.Container != nil:
		if name, ok := naming.Parse(owner, e.Container.Name); ok {
			l.container(name).containerRecord = *e.Container
		}
	}
}

// attempt returns one life of an attempt, which it adds if it is new.
func (l *ledger) attempt(id attemptID) *attempt {
	lives := l.attempts[id.Key]
	i, found := slices.BinarySearchFunc(lives, id.Life, func(a *attempt, life int) int { return a.Life - life })
	if !found {
		lives = slices.Insert(lives, i, &attempt{attemptRecord: attemptRecord{attemptID: id}})
		l.attempts[id.Key] = lives
	}
	return lives[i]
}

// latest returns an attempt's last life, or nil.
func (l *ledger) latest(key string) *attempt {
	if lives := l.attempts[key]; len(lives) > 0 {
		return lives[len(lives)-1]
	}
	return nil
}

// container returns a container, which it adds if it is new.
func (l *ledger) container(name naming.Name) *container {
	text := name.String()
	c := l.containers[text]
	if c == nil {
		a := l.attempt(attemptID{name.Attempt, name.Life})
		c = &container{containerRecord: containerRecord{Name: text}, attempt: a, ask: a.ask(name.Ask), serial: name.Serial, index: name.Index}
		c.ask.containers = append(c.ask.containers, c)
		c.ask.serials[name.Serial] = true
		l.containers[text] = c
	}
	return c
}

// shed drops the containers of an attempt whose own record says all that is left to say.
func (l *ledger) shed(a *attempt) {
	if a.Cleared && a.Home {
		l.dropContainers(a)
	}
}

func (l *ledger) dropContainers(a *attempt) {
	for c := range a.containers {
		delete(l.containers, c.Name)
	}
	a.asks = nil
}

func (l *ledger) forget(a *attempt) {
	l.dropContainers(a)
	l.attempts[a.Key] = slices.DeleteFunc(l.attempts[a.Key], func(other *attempt) bool { return other == a })
	if len(l.attempts[a.Key]) == 0 {
		delete(l.attempts, a.Key)
	}
}

// allAttempts yields each life of each attempt.
func (l *ledger) allAttempts(yield func(*attempt) bool) {
	for _, lives := range l.attempts {
		for _, a := range lives {
			if !yield(a) {
				return
			}
		}
	}
}

// save marks a record for the next commit, which writes it as it stands then.
func (l *ledger) save(e entry) {
	if n := len(l.unsaved); n == 0 || l.unsaved[n-1] != e {
		l.unsaved = append(l.unsaved, e)
	}
}

// commit returns once all that was saved is on disk.
func (l *ledger) commit() error {
	if len(l.unsaved) == 0 {
		return nil
	}
	entries := l.unsaved
	l.unsaved = nil
	l.lines += len(entries)
	var err error
	if l.lines > 4*(len(l.attempts)+len(l.containers))+spareLines {
		err = l.rewrite()
	} else {
		err = errors.Join(writeEntries(l.file, entries), l.file.Sync())
	}
	if err != nil {
		return fmt.Errorf("write the ledger: %w", err)
	}
	return nil
}

func (l *ledger) rewrite() error {
	entries := []entry{{Format: ledgerFormat, Consumer: l.consumer}, {Restored: l.restored}}
	for a := range l.allAttempts {
		entries = append(entries, entry{Attempt: &a.attemptRecord})
		for c := range a.containers {
			entries = append(entries, entry{Container: &c.containerRecord})
		}
	}
	dir := filepath.Dir(l.path)
	fresh, err := renameio.NewPendingFile(l.path, renameio.WithTempDir(dir), renameio.WithPermissions(0o600))
	if err != nil {
		return err
	}
	defer func() { _ = fresh.Cleanup() }()
	if err := writeEntries(fresh, entries); err != nil {
		return err
	}
	if err := fresh.CloseAtomicallyReplace(); err != nil {
		return err
	}
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	if err := errors.Join(folder.Sync(), folder.Close()); err != nil { // or a power cut could undo the rename
		return err
	}
	_ = l.file.Close()
	l.lines = len(entries)
	l.file, err = os.OpenFile(l.path, os.O_WRONLY|os.O_APPEND, 0)
	return err
}

func writeEntries(file io.Writer, entries []entry) error {
	buffered := bufio.NewWriter(file)
	encoder := jsontext.NewEncoder(buffered, jsontext.AllowInvalidUTF8(true))
	for i := range entries {
		if err := json.MarshalEncode(encoder, &entries[i]); err != nil {
			return err
		}
	}
	return buffered.Flush()
}
