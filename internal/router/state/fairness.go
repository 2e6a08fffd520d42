package state

import (
	"cmp"
	"iter"
	"math"
	"math/bits"

	"github.com/tidwall/btree"

	"github.com/heddle-io/heddle/internal/config"
	"github.com/heddle-io/heddle/internal/resources"
)

// fairOrder ranks the queues that have waiters by weighted dominant-resource fairness. Ranks are
// brought up to date only when some waiter might be placed.
type fairOrder struct {
	parties   *btree.BTreeG[*party]
	unranked  []*Queue
	moved     []*party // taken out of parties until their rank is recomputed
	rerankAll bool
}

// party is what has a share: the queues of an entry that sets one, or else a single queue.
type party struct {
	account *Account // nil for a single queue
	share   uint64
	best    rank // of its first queue
	queues  *btree.BTreeG[*Queue]
	moved   bool
}

// rank orders the queues within a party: by their own use, then by their first waiter.
type rank struct {
	share uint64
	first turn
}

func (r rank) compare(s rank) int {
	if r.share != s.share {
		return cmp.Compare(r.share, s.share)
	}
	return r.first.compare(s.first)
}

func (p *party) before(q *party) bool {
	if p.share != q.share {
		return p.share < q.share
	}
	return p.best.compare(q.best) < 0
}

// before reports whether a class's turn comes before another's. Both must be ranked.
func (c *Class) before(d *Class) bool {
	p, q := c.key.queue, d.key.queue
	switch {
	case p == q:
		return c.first.compare(d.first) < 0
	case p.party.share != q.party.share:
		return p.party.share < q.party.share
	}
	return p.rank.compare(q.rank) < 0
}

// Dominant returns the resource of which v is the largest share of the federation, and that share in
// parts of 2^40.
func (s *State) Dominant(v resources.Vector) (resource int, share uint64) {
	const ceiling = math.MaxUint64 / config.ShareOne
	for i, amount := range v {
		capacity := uint64(max(s.Capacity.At(i), 0))
		if amount == 0 || capacity == 0 {
			continue
		}
		part := uint64(ceiling)
		if hi, lo := bits.Mul64(uint64(amount), 1<<40); hi < capacity {
			part, _ = bits.Div64(hi, lo, capacity)
		}
		if part = min(part, ceiling); part > share {
			resource, share = i, part
		}
	}
	return resource, share
}

func (o *fairOrder) usageChanged(q *Queue) {
	if q.Waiters > 0 {
		o.rerankLater(q)
	}
	if p := q.Account.party; p != nil {
		o.lift(p)
	}
}

func (o *fairOrder) rerankLater(q *Queue) {
	if len(o.unranked) >= maxPending {
		o.rerankAll = true
	}
	if !q.unranked && !o.rerankAll {
		q.unranked = true
		o.unranked = append(o.unranked, q)
	}
}

// maxPending bounds the lists of what an index has yet to take in, which a state that only records
// never works off. Past it the index starts afresh.
const maxPending = 1 << 16

// lift takes a party out of the order.
func (o *fairOrder) lift(p *party) {
	if !p.moved && !o.rerankAll {
		p.moved = true
		o.parties.Delete(p)
		o.moved = append(o.moved, p)
	}
}

func (o *fairOrder) unrank(q *Queue) {
	if q.party != nil && !o.rerankAll {
		o.lift(q.party)
		q.party.queues.Delete(q)
	}
	q.party = nil
}

func (s *State) rerank() {
	o := &s.Waiting.fairOrder
	if o.rerankAll {
		o.startOver(s)
	}
	for _, q := range o.unranked {
		if q.unranked = false; q.Waiters > 0 {
			s.rank(q)
		}
	}
	clear(o.unranked)
	o.unranked = o.unranked[:0]
	for _, p := range o.moved {
		p.moved = false
		first, ok := p.queues.Min()
		if !ok {
			if p.account != nil {
				p.account.party = nil
			}
			continue
		}
		if p.best, p.share = first.rank, first.rank.share; p.account != nil {
			_, share := s.Dominant(p.account.Used)
			p.share = share * config.ShareOne / uint64(p.account.Policy.Share)
		}
		o.parties.Set(p)
	}
	clear(o.moved)
	o.moved = o.moved[:0]
}

func (o *fairOrder) startOver(s *State) {
	for _, q := range o.unranked {
		q.unranked = false
	}
	o.parties.Clear()
	o.unranked, o.moved, o.rerankAll = nil, nil, false
	for q := range s.Waiting.Queues() {
		q.party = nil
		o.unranked = append(o.unranked, q)
	}
	for _, account := range s.accounts {
		account.party = nil
	}
}

func (s *State) rank(q *Queue) {
	o := &s.Waiting.fairOrder
	p := q.party
	if p != nil {
		o.unrank(q)
	} else if p = q.Account.party; p != nil {
		o.lift(p)
	} else {
		p = &party{moved: true, queues: btree.NewBTreeGOptions(func(a, b *Queue) bool { return a.rank.compare(b.rank) < 0 }, unlocked)}
		o.moved = append(o.moved, p)
		if q.Account.Policy.Share > 0 {
			p.account, q.Account.party = q.Account, p
		}
	}
	first, _ := q.classes.Min()
	_, share := s.Dominant(q.Used)
	q.party, q.rank = p, rank{share: share, first: first.first}
	p.queues.Set(q)
}

// FairQueues yields the queues that have waiters, party by party in fair order. The caller may not
// change any waiter or usage and go on.
func (s *State) FairQueues() iter.Seq[*Queue] {
	s.rerank()
	return func(yield func(*Queue) bool) {
		more := true
		s.Waiting.parties.Scan(func(p *party) bool {
			p.queues.Scan(func(q *Queue) bool {
				more = yield(q)
				return more
			})
			return more
		})
	}
}

// firstIn walks the fair order to the first class whose group is wanted. It returns nil after looking at so
// many, as starting from the groups is then the shorter way.
func (s *State) firstIn(wanted func(*group) bool, allowance int) (best *Class) {
	s.rerank()
	s.Waiting.parties.Scan(func(p *party) bool {
		if best != nil && (p.share != best.key.queue.party.share || best.key.queue.rank.compare(p.best) < 0) {
			return false
		}
		var found *Class
		p.queues.Scan(func(q *Queue) bool {
			q.classes.Scan(func(c *Class) bool {
				if allowance--; c.group != nil && wanted(c.group) {
					found = c
				}
				return found == nil && allowance > 0
			})
			return found == nil && allowance > 0
		})
		if found != nil && (best == nil || found.before(best)) {
			best = found
		}
		return allowance > 0
	})
	if allowance <= 0 {
		return nil
	}
	return best
}
