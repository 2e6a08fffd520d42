package state

import (
	"github.com/tidwall/btree"

	"github.com/heddle-io/heddle/internal/config"
	"github.com/heddle-io/heddle/internal/resources"
	"github.com/heddle-io/heddle/internal/router/room"
	"github.com/heddle-io/heddle/internal/router/shares"
)

// Tenant is a tenant that has applications.
type Tenant struct {
	Name    string
	apps    map[string]*App
	tracked int
}

// AccountKey names an Account.
type AccountKey struct{ Tenant, Queue string }

// Account is one tenant's applications in one queue. It is the smallest party in fair sharing.
type Account struct {
	Tenant *Tenant
	Queue  string
	Entry  *shares.Entry

	Weights, SplitWeights *Weights
	Boundary              Set // the subclusters that the tenant may use
	Estimate              Estimate

	Apps, Held int
	Shares     []*shares.Share // one for each label that it has used or waited for

	state   *State
	running *btree.BTreeG[*App] // nil until the state is ranked
}

// Weights is a table of weights for the subclusters that there are now. It never changes.
type Weights struct {
	Of       []uint64 // by subcluster index
	Positive Set
}

// Key returns the account's name.
func (a *Account) Key() AccountKey { return AccountKey{a.Tenant.Name, a.Queue} }

// Running yields the applications that have a live attempt: the lowest priority first, and then the one
// that started last.
func (a *Account) Running(yield func(*App) bool) {
	a.state.rankAll()
	if a.running != nil {
		a.running.Scan(yield)
	}
}

// rankAll begins to keep live attempts in order. A federation that never asks for that order does not pay for it.
func (s *State) rankAll() {
	if s.ranked {
		return
	}
	s.ranked = true
	s.Apps.Scan(func(_ uint64, app *App) bool {
		app.rank()
		return true
	})
}

// rank lists a live attempt in its account. unrank must come before a change to what orders it.
func (a *App) rank() {
	account := a.Account
	if a.Run == nil || !account.state.ranked {
		return
	}
	if account.running == nil {
		account.running = btree.NewBTreeGOptions(cheaperToStop, unlocked)
	}
	account.running.Set(a)
}

func (a *App) unrank() {
	if a.Run != nil && a.Account.running != nil {
		a.Account.running.Delete(a)
	}
}

func cheaperToStop(a, b *App) bool {
	switch {
	case a.Priority != b.Priority:
		return a.Priority < b.Priority
	case a.Run.Started != b.Run.Started:
		return a.Run.Started > b.Run.Started
	}
	return a.Seq > b.Seq
}

// Used adds up the account's use of all labels.
func (a *Account) Used() (used resources.Vector) {
	for _, share := range a.Shares {
		used = room.Add(used, share.Used, 1)
	}
	return used
}

// Account returns an account, which is not part of the state until it has an application.
func (s *State) Account(key AccountKey) *Account {
	if a := s.Accounts[key]; a != nil {
		return a
	}
	a := &Account{Tenant: s.tenants[key.Tenant], Queue: key.Queue, Estimate: s.Estimates[key], state: s}
	if a.Tenant == nil {
		a.Tenant = &Tenant{Name: key.Tenant}
	}
	s.govern(a)
	return a
}

// govern gives an account what the config says of it.
func (s *State) govern(a *Account) {
	a.Entry = s.Shares.Entry(s.Config.Policy(a.Queue))
	weights, ok := s.weights[a.Entry]
	if !ok {
		weights = [2]*Weights{s.indexWeights(a.Entry.Policy.Weights), s.indexWeights(a.Entry.Policy.SplitWeights)}
		s.weights[a.Entry] = weights
	}
	a.Weights, a.SplitWeights, a.Boundary = weights[0], weights[1], FirstN(len(s.Subclusters))
	if names, bounded := s.Config.Boundaries[a.Tenant.Name]; bounded {
		a.Boundary = s.Named(names)
	}
}

func (s *State) governAll() {
	s.weights, s.even = make(map[*shares.Entry][2]*Weights, len(s.weights)), nil
	for _, a := range s.Accounts {
		s.govern(a)
	}
}

func (s *State) indexWeights(table config.Weights) *Weights {
	if table == nil && s.even != nil {
		return s.even
	}
	weights := &Weights{Of: make([]uint64, len(s.Subclusters))}
	for i, sub := range s.Subclusters {
		weights.Of[i] = table[sub.Name]
		if table == nil {
			weights.Of[i] = 1
		}
		if weights.Of[i] > 0 {
			weights.Positive.Add(i)
		}
	}
	if table == nil {
		s.even = weights
	}
	return weights
}

func (s *State) openAccount(a *Account) {
	a.Apps++
	if a.Apps > 1 {
		return
	}
	s.Accounts[a.Key()] = a
	if a.Tenant.apps == nil {
		a.Tenant.apps = map[string]*App{}
		s.tenants[a.Tenant.Name] = a.Tenant
	}
}

func (s *State) closeAccount(a *Account) {
	a.Apps--
	if a.Apps > 0 {
		return
	}
	for _, share := range a.Shares {
		s.Shares.Detach(share)
	}
	delete(s.Accounts, a.Key())
	if len(a.Tenant.apps) == 0 {
		delete(s.tenants, a.Tenant.Name)
	}
}

// Share returns an open account's share of a label. One that is new uses nothing, and alters no decision.
func (s *State) Share(a *Account, label string) *shares.Share {
	for _, share := range a.Shares {
		if share.Label == label {
			return share
		}
	}
	share := &shares.Share{Label: label}
	s.Shares.Attach(share, a.Entry, a.Tenant.Name)
	a.Shares = append(a.Shares, share)
	return share
}

// charge counts n more containers against an account, and against the quotas above it.
func (s *State) charge(a *Account, label string, size *room.Size, n int64) {
	share := s.Share(a, label)
	share.Charge(size.Vector, n)
	s.changes.Shares = appendNew(s.changes.Shares, share)
	s.changes.Anything = s.changes.Anything || n < 0 && a.Entry.Limited
}

// HasRoomFor reports whether a tenant may add to what is tracked. It may have three times as much as
// is still free, so alone it gets three quarters of the limit and always leaves some to others.
func (s *State) HasRoomFor(tenant string, n int) bool {
	own := 0
	if t := s.tenants[tenant]; t != nil {
		own = t.tracked
	}
	return own+n <= 3*(s.Limits.Tracked-s.tracked-n)
}

func (e editor) track(n int) {
	e.tracked += n
	e.app.Account.Tenant.tracked += n
}

// Long lists of names count against a tenant's share as further applications would, so that the share bounds memory.
const (
	bytesPerUnit  = 512
	bytesPerName  = 32 // besides its text
	placesPerUnit = bytesPerUnit / bytesPerName
)

// Bulk returns how many applications' worth of memory some names take.
func Bulk(places []Place, lists ...[]string) int {
	bytes := 0
	for i := range places {
		bytes += bytesPerName + len(places[i].Name)
	}
	for _, names := range lists {
		for _, name := range names {
			bytes += bytesPerName + len(name)
		}
	}
	return bytes / bytesPerUnit
}

// Bulk returns what an application's wishes count for, beyond one for the application itself.
func (a *App) Bulk() int { return Bulk(a.Wishes.Places, a.Wishes.Blacklist, a.Wishes.Labels) }
