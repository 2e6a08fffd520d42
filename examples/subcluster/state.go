//go:build unix

package main

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/go-json-experiment/json"
)

// state is all that the subcluster must remember across a restart.
type state struct {
	// Joined says that the state has been set from the desired query, as of the log sequence Since.
	Joined   bool
	Since    uint64
	Attempts map[string]*attempt // by attemptID.key

	path  string
	saved []byte
}

// attemptID has the fields that requests, releases and reports share.
type attemptID struct {
	Tenant  string `json:"tenant"`
	App     string `json:"app"`
	Attempt int32  `json:"attempt"`
}

// key is safe in a file name, whatever the application is called.
func (id attemptID) key() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s/%d/%s", id.Tenant, id.Attempt, id.App))
	return fmt.Sprintf("%x", sum[:10])
}

type attempt struct {
	ID   attemptID
	Asks map[int64]*ask
	// Needed is how many of the submission's own containers must exit for the application to finish.
	Needed int
	// Closed is when it finished or was stopped. It is remembered for a while, so that a request which
	// arrives late does not start it again.
	Closed time.Time `json:",omitzero"`
}

type ask struct {
	Count    int    // the running total
	CountSeq uint64 // where in the stream Count came from
	Priority int32
	Command  []string
	// Launches has an entry for every container ever started, so the ask is met when it is Count long.
	Launches []*launch
}

type launch struct {
	Name     string
	Released bool  `json:",omitzero"`
	Reported phase // what Heddle has been told
}

// attempt returns an attempt, which it adds if it is new.
func (s *state) attempt(id attemptID) *attempt {
	if s.Attempts[id.key()] == nil {
		s.Attempts[id.key()] = &attempt{ID: id, Asks: map[int64]*ask{}}
	}
	return s.Attempts[id.key()]
}

// addLaunch names the next container of an ask. The name follows from its place, so even a subcluster
// that has lost its state knows what its containers were called.
func (a *attempt) addLaunch(id int64, reported phase) {
	ask := a.Asks[id]
	name := fmt.Sprintf("%s-%d-%d", a.ID.key(), id, len(ask.Launches))
	ask.Launches = append(ask.Launches, &launch{Name: name, Reported: reported})
}

func loadState(dir string) (*state, error) {
	s := &state{Attempts: map[string]*attempt{}, path: filepath.Join(dir, "state.json")}
	text, err := os.ReadFile(s.path)
	if errors.Is(err, fs.ErrNotExist) {
		return s, nil
	} else if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(text, s); err != nil {
		return nil, fmt.Errorf("read %s: %w", s.path, err)
	}
	return s, nil
}

// save writes the state if it has changed.
func (s *state) save() error {
	text, err := json.Marshal(s, json.Deterministic(true))
	if err != nil || bytes.Equal(text, s.saved) {
		return err
	}
	if err := writeDurably(s.path, text); err != nil {
		return err
	}
	s.saved = text
	return nil
}

// writeDurably replaces a file whole or not at all, even in a power cut.
func writeDurably(path string, text []byte) error {
	file, err := os.Create(path + ".new")
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
