package state

import (
	"github.com/tidwall/btree"

	"github.com/heddle-io/heddle/internal/config"
	"github.com/heddle-io/heddle/internal/resources"
	"github.com/heddle-io/heddle/internal/router/room"
)

// Queue is a queue that has applications.
type Queue struct {
	Name    string
	Account *Account
	Used    resources.Vector
	Wanted  resources.Vector // by its waiting work
	Apps    int
	Held    int // applications without a home
	Waiters int

	Oldest, newest *Waiter
	classes        *btree.BTreeG[*Class] // by their first waiter; nil until something waits
	rank           rank
	party          *party // nil while the queue is not ranked
	unranked       bool
	Quiet          Quiet
}

// Account is what the queues of one config entry have in common.
type Account struct {
	Policy *config.Policy
	Used   resources.Vector
	Quota  resources.Vector // nil when there is none, else Unlimited in the types that it leaves out

	Keep *Keep

	weights, splitWeights *Weights // nil until needed

	shelf  shelf  // the work that waits for quota
	party  *party // of its queues together, when the entry sets a share
	gained bool
}

// Admits reports whether the quota allows count more containers now.
func (a *Account) Admits(size *Size, count int64) bool {
	return a.Quota == nil || a.QuotaAllows(size) >= count && !a.Keep.bars(size, count)
}

// QuotaAllows counts how many more containers of a size the quota has room for.
func (a *Account) QuotaAllows(size *Size) int64 {
	n := int64(Unlimited)
	for i, limit := range a.Quota {
		if need := size.Vector.At(i); need > 0 && limit != Unlimited {
			n = min(n, max(limit-a.Used.At(i), 0)/need)
		}
	}
	return n
}

func (a *Account) setQuota(s *State) {
	if len(a.Policy.Quota) > 0 {
		a.Quota = s.limits(a.Policy.Quota)
	}
}

// Weights is a table of weights for the subclusters that there are now. It never changes.
type Weights struct {
	Of       []uint64 // by subcluster index
	Positive Set
}

// Weights returns an entry's weights for routing.
func (s *State) Weights(a *Account) *Weights {
	if a.weights == nil {
		a.weights = s.indexWeights(a.Policy.Weights)
	}
	return a.weights
}

// SplitWeights returns an entry's weights for splitting.
func (s *State) SplitWeights(a *Account) *Weights {
	if a.splitWeights == nil {
		a.splitWeights = s.indexWeights(a.Policy.SplitWeights)
	}
	return a.splitWeights
}

func (s *State) indexWeights(table config.Weights) *Weights {
	weights := &Weights{Of: make([]uint64, len(s.Subclusters))}
	for i, sub := range s.Subclusters {
		if weights.Of[i] = table[sub.Name]; table == nil {
			weights.Of[i] = 1
		}
		if weights.Of[i] > 0 {
			weights.Positive.Add(i)
		}
	}
	return weights
}

// openAccounts moves every queue to the account of the config in force.
func (s *State) openAccounts() {
	for _, account := range s.accounts {
		if account.Keep != nil {
			s.edit(account.Keep.For.Demand.App) // its quota is let go, until the next tick
		}
	}
	s.accounts = make(map[*config.Policy]*Account, len(s.Config.Policies))
	for _, policy := range s.Config.Policies {
		s.accounts[policy] = &Account{Policy: policy}
	}
	for _, q := range s.Queues {
		q.Account = s.accounts[s.Config.Policy(q.Name)]
		q.Account.Used = room.Add(q.Account.Used, q.Used, 1)
	}
	s.Waiting.rerankAll = true
}

// queue returns a queue, which is not part of the state until it has an application.
func (s *State) queue(name string) *Queue {
	if q := s.Queues[name]; q != nil {
		return q
	}
	return &Queue{Name: name, Account: s.accounts[s.Config.Policy(name)]}
}

// charge counts n more containers against a queue and its quota.
func (s *State) charge(q *Queue, size *Size, n int64) {
	q.Used = room.Add(q.Used, size.Vector, n)
	account := q.Account
	account.Used = room.Add(account.Used, size.Vector, n)
	s.Waiting.usageChanged(q)
	if n < 0 {
		s.gainQuota(account)
	}
}

func (s *State) gainQuota(account *Account) {
	if !account.gained && len(account.shelf.groups) > 0 {
		account.gained = true
		s.Waiting.gainedAccounts = append(s.Waiting.gainedAccounts, account)
	}
}
