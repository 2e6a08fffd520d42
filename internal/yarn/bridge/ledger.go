package bridge

import (
	"cmp"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/go-json-experiment/json"
	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"

	"github.com/heddle-io/heddle/internal/events"
)

// attemptID names one attempt of one application.
type attemptID struct {
	Tenant  string `json:"tenant"`
	App     string `json:"app"`
	Attempt int32  `json:"attempt"`
}

// digest spells the id for file names and tags, where a user's text may not stand.
func (id attemptID) digest() string {
	key := events.AppKey(id.Tenant, id.App)
	return hex.EncodeToString(key[:]) + "-" + strconv.Itoa(int(id.Attempt))
}

// record is what must be known of an attempt after a restart. Each field is saved before the act that
// depends on it.
type record struct {
	attemptID
	// Nonce begins the id of each report on the attempt, so that one sent again is a repeat.
	Nonce string `json:"nonce"`
	// Search says that an earlier ledger may have submitted the attempt, so it is looked for by its tag.
	Search bool `json:"search,omitzero"`
	// Application is the YARN id under which it is, or will be, submitted.
	Application string `json:"application,omitempty"`
	// Stored says that the ResourceManager has had the application, which is then never submitted again.
	Stored bool             `json:"stored,omitzero"`
	Master events.Container `json:"master,omitzero"`
	// Released is Heddle's reason for stopping it.
	Released events.Reason `json:"released,omitempty"`
	Outcome  outcome       `json:"outcome,omitzero"`
}

// outcome is how an attempt ended. It is zero until then.
type outcome struct {
	Refused bool   `json:"refused,omitzero"` // it never ran, so it may run elsewhere
	Reason  string `json:"reason"`
}

// attempt is a record, and what a restart may forget.
type attempt struct {
	record
	order   int                         // of arrival
	request *events.ContainersRequested // nil until Heddle has given it, and again once Stored
	trace   events.Trace
	granted bool // Heddle has the grant
	// reportSeq is the log sequence of the report of its outcome.
	reportSeq uint64
	// missingSince is when a submission that nobody wants was first found not to have arrived.
	missingSince time.Time

	backOff backoff.BackOff // nil unless its last step failed
	retryAt time.Time
}

// ledger holds the attempts, with a file for each whose record says more than its name. It is safe for
// concurrent use, and hands out copies.
type ledger struct {
	dir  string
	lock *flock.Flock

	mu       sync.Mutex
	attempts map[attemptID]attempt
	arrivals int
}

const recordSuffix = ".json"

func openLedger(dir string) (*ledger, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("make the state directory: %w", err)
	}
	l := &ledger{dir: dir, lock: flock.New(filepath.Join(dir, "lock")), attempts: map[attemptID]attempt{}}
	locked, err := l.lock.TryLock()
	if err != nil {
		return nil, fmt.Errorf("lock the state directory: %w", err)
	}
	if !locked {
		return nil, fmt.Errorf("another bridge is using %s: run one for each subcluster", dir)
	}
	if err := l.load(); err != nil {
		l.close()
		return nil, err
	}
	return l, nil
}

func (l *ledger) load() error {
	files, err := os.ReadDir(l.dir)
	if err != nil {
		return err
	}
	for _, file := range files {
		path := filepath.Join(l.dir, file.Name())
		if !strings.HasSuffix(file.Name(), recordSuffix) {
			if strings.HasPrefix(file.Name(), ".") && strings.Contains(file.Name(), recordSuffix) {
				os.Remove(path) // a save that a crash cut short; harmless if it stays
			}
			continue
		}
		content, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		var r record
		if json.Unmarshal(content, &r) != nil || l.path(r.attemptID) != path {
			return fmt.Errorf("%s is damaged: remove it, and the bridge will look for its application by its tag", path)
		}
		l.attempts[r.attemptID] = attempt{record: r}
	}
	return nil
}

func (l *ledger) close() { l.lock.Close() }

func (l *ledger) path(id attemptID) string { return filepath.Join(l.dir, id.digest()+recordSuffix) }

// all lists the attempts in order of arrival.
func (l *ledger) all() []attempt {
	l.mu.Lock()
	defer l.mu.Unlock()
	all := make([]attempt, 0, len(l.attempts))
	for _, a := range l.attempts {
		all = append(all, a)
	}
	slices.SortFunc(all, func(a, b attempt) int { return cmp.Compare(a.order, b.order) })
	return all
}

// admit is update for an attempt that may be new. With search, a new one may have been submitted before.
func (l *ledger) admit(id attemptID, search bool, change func(*attempt)) (attempt, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	a, known := l.attempts[id]
	if !known {
		l.arrivals++
		a = attempt{record: record{attemptID: id, Nonce: rand.Text(), Search: search}, order: l.arrivals}
	}
	return l.apply(a, change)
}

// update changes an attempt and refreshes the caller's copy. When it returns nil, the record is on disk.
func (l *ledger) update(a *attempt, change func(*attempt)) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	current, known := l.attempts[a.attemptID]
	if !known {
		return nil
	}
	current, err := l.apply(current, change)
	if err == nil {
		*a = current
	}
	return err
}

// remember is update for the fields that are not saved, which cannot fail.
func (l *ledger) remember(a *attempt, change func(*attempt)) { _ = l.update(a, change) }

func (l *ledger) apply(a attempt, change func(*attempt)) (attempt, error) {
	before := a.record
	change(&a)
	if a.record != before {
		if err := l.save(a.record); err != nil {
			return a, fmt.Errorf("save the ledger: %w", err)
		}
	}
	l.attempts[a.attemptID] = a
	return a, nil
}

func (l *ledger) save(r record) error {
	content, err := json.Marshal(r)
	if err != nil {
		return err
	}
	if err := renameio.WriteFile(l.path(r.attemptID), content, 0o600, renameio.WithTempDir(l.dir)); err != nil {
		return err
	}
	dir, err := os.Open(l.dir)
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Sync() // or a power cut could undo the rename
}

// forget needs no sync: a record that comes back only repeats its last step.
func (l *ledger) forget(id attemptID) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := os.Remove(l.path(id)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	delete(l.attempts, id)
	return nil
}
