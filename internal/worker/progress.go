package worker

import (
	"sync"
	"time"

	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/journal"
)

// position is how far a worker has got.
type position struct {
	role events.Role
	// The last commit that it has made or recorded: its sequence, its last input, and when it did so.
	commit, decided uint64
	at              time.Time
	// logged is the last input that it has heard of.
	logged uint64
}

// progress shares a position with those who wait on it.
type progress struct {
	mu      sync.Mutex
	now     position
	changed chan struct{}
}

func (p *progress) init() {
	p.now = position{role: events.RoleRecovering, at: time.Now()}
	p.changed = make(chan struct{})
}

// watch returns the position, and a channel that is closed when its role or commit changes.
func (p *progress) watch() (position, <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.now, p.changed
}

func (p *progress) get() position {
	now, _ := p.watch()
	return now
}

func (p *progress) change(apply func(*position)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	apply(&p.now)
	close(p.changed)
	p.changed = make(chan struct{})
}

func (p *progress) setRole(role events.Role) { p.change(func(now *position) { now.role = role }) }

func (p *progress) reach(c *journal.Commit) {
	p.change(func(now *position) {
		now.commit, now.decided, now.at = c.Seq, c.LastInput, time.Now()
		now.logged = max(now.logged, c.LastInput)
	})
}

func (p *progress) hearOf(input uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.now.logged = max(p.now.logged, input)
}
