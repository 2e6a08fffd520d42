package router

import (
	"crypto/sha256"
	"io"
	"math"
	"slices"
	"time"

	"github.com/heddle-io/heddle/internal/config"
	"github.com/heddle-io/heddle/internal/events"
	"github.com/heddle-io/heddle/internal/resources"
	"github.com/heddle-io/heddle/internal/router/state"
)

// Unfinished reports whether the last step left work over. The driver then logs a Continue, though any
// input resumes it.
func (r *Router) Unfinished() bool { return r.state.Unfinished }

// LastSeq returns the sequence of the last input.
func (r *Router) LastSeq() uint64 { return r.state.Seq }

// Config returns the config in force.
func (r *Router) Config() *config.Config { return r.state.Config }

// ConfigVersion returns the version of the config in force, which is 0 for the built-in one.
func (r *Router) ConfigVersion() int32 { return r.state.ConfigVersion() }

// ConfigHistory returns the configs that have been applied, oldest first.
func (r *Router) ConfigHistory() []events.ConfigVersion { return slices.Clone(r.state.Versions) }

// Catalog returns a copy of the known resource types.
func (r *Router) Catalog() *resources.Catalog { return r.state.Catalog.Clone() }

// Waiting counts the applications and asks that are held.
func (r *Router) Waiting() int { return r.state.Waiting.Len }

// Membership returns what the log says of each subcluster that has been heard, with all its known nodes.
// A fold starts from it.
func (r *Router) Membership() (views []events.ViewChanged) {
	for _, sub := range r.state.Subclusters {
		if sub.Live || sub.Silent {
			views = append(views, events.ViewChanged{Subcluster: sub.Name, Silent: sub.Silent, Feedback: sub.Feedback, Nodes: sub.Members(), Free: sub.Free})
		}
	}
	return views
}

// Unsettled returns, by subcluster, the nodes whose grants still await two heartbeats.
func (r *Router) Unsettled() map[string][]events.Settled {
	unsettled := map[string][]events.Settled{}
	for _, sub := range r.state.Subclusters {
		if nodes := sub.Unsettled(); len(nodes) > 0 {
			unsettled[sub.Name] = nodes
		}
	}
	return unsettled
}

// NextTimer returns how long after the last tick another could first change anything, if one ever could
// without further input. It may be early. Offline drivers pass idle time in one long tick.
func (r *Router) NextTimer() (after time.Duration, ok bool) {
	s := r.state
	next := time.Duration(math.MaxInt64)
	// What is already due was dealt with by the last tick, unless something has happened since.
	at := func(moment time.Duration) {
		if moment > s.Now || !r.calm {
			next, ok = min(next, moment), true
		}
	}
	if moment, any := s.NextTimer(); any {
		at(moment)
	}
	if s.Heard && !s.Discovered {
		at(state.Later(s.HeardAt, s.Config.Discovery))
	}
	for _, sub := range s.Subclusters {
		if !sub.Mark.Until.IsZero() {
			at(state.Later(s.Now, max(sub.Mark.Until.Sub(s.LastTick), 0)))
		}
		if sub.Refusals.Blacklisted {
			at(sub.Refusals.Until)
		}
		if stranding(sub) {
			for _, policy := range s.Config.Policies {
				if policy.Failover >= 0 {
					at(state.Later(sub.SilentAt, policy.Failover))
				}
			}
		}
	}
	for q := range s.Waiting.Queues() {
		if moment, expires := expiry(q); expires {
			at(moment)
		}
		if at(overdueAt(q.Oldest)); overdueAt(q.Oldest) <= s.Now {
			for _, w := range r.contenders(q) {
				at(overdueAt(w))
			}
		}
	}
	return max(next-s.Now, 0), ok
}

// Snapshot is the router's state at one moment.
type Snapshot = state.Snapshot

// ErrNewerFormat says that a later release wrote a snapshot.
var ErrNewerFormat = state.ErrNewerFormat

// BeginSnapshot starts a snapshot of the state as it is now. The caller calls its Advance between steps
// until that reports it done.
func (r *Router) BeginSnapshot() *Snapshot { return r.state.BeginSnapshot() }

// Restore returns the router whose snapshot a reader holds.
func Restore(snapshot io.Reader) (*Router, error) {
	s, err := state.Restore(snapshot)
	if err != nil {
		return nil, err
	}
	return over(s), nil
}

// Digest is equal for two routers exactly when they have recorded the same state.
func (r *Router) Digest() (digest [sha256.Size]byte) {
	snapshot := r.BeginSnapshot()
	for !snapshot.Advance() {
	}
	hash := sha256.New()
	if _, err := snapshot.WriteTo(hash); err != nil {
		panic(err) // a hash takes every write, and the state always encodes
	}
	hash.Sum(digest[:0])
	return digest
}
