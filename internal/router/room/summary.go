package room

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/heddle-io/heddle/internal/resources"
)

// Summary is the room of nodes that are known only by the shapes of what they have free, less the containers
// that have no known node. It packs those onto the shapes as a guess. The same calls always leave the same
// Summary.
type Summary struct {
	reported resources.Vector // the last report's total
	free     resources.Vector // that, less all guesses; may be negative
	runs     []Run            // the nodes that hold no guess, smallest first
	opened   []*Node          // the others
	bins     bins
	guesses  map[string]*Guess
	loose    int64
}

// Guess is all the containers of one size that have no known node.
type Guess struct {
	Size  resources.Vector
	On    []Guessed // in the order in which they were made
	Loose int64     // those that fit nowhere, and count only against the total
}

// Guessed is some containers on an opened node, by its number.
type Guessed struct{ Node, Containers int64 }

// Reported returns the total of the last report. The caller must not change it.
func (s *Summary) Reported() resources.Vector { return s.reported }

// Loose reports whether some containers fit on none of the summary's nodes.
func (s *Summary) Loose() bool { return s.loose > 0 }

// Holds counts how many containers of a size fit, up to limit.
func (s *Summary) Holds(need resources.Vector, limit int64) int64 {
	if limit <= 0 || len(s.runs) == 0 {
		return 0
	}
	var n int64
	for i := len(s.runs) - 1; i >= 0 && n < limit; i-- {
		n += min(HowMany(need, s.runs[i].Each), limit) * s.runs[i].Nodes
	}
	return min(n+s.bins.Root.holds(need, limit-n), limit)
}

// Largest returns the most of a resource that a node is known to have free.
func (s *Summary) Largest(resource int) int64 {
	largest := s.bins.Root.largest().At(resource)
	for _, run := range s.runs {
		if run.Nodes > 0 {
			largest = max(largest, run.Each.At(resource))
		}
	}
	return largest
}

// Take counts n containers of a size, whether they fit or not. The Summary keeps the size.
func (s *Summary) Take(size *Size, n int64) {
	guess := s.guesses[size.Key]
	if guess == nil {
		if s.guesses == nil {
			s.guesses = map[string]*Guess{}
		}
		guess = &Guess{Size: size.Vector}
		s.guesses[size.Key] = guess
	}
	s.free = Add(s.free, size.Vector, -n)
	guess.Loose, s.loose = guess.Loose+n, s.loose+n
	s.place(guess)
}

// Give takes back n containers of a size.
func (s *Summary) Give(size *Size, n int64) {
	guess := s.guesses[size.Key]
	s.free = Add(s.free, size.Vector, n)
	loose := min(n, guess.Loose)
	guess.Loose, s.loose = guess.Loose-loose, s.loose-loose
	for left := n - loose; left > 0; {
		last := &guess.On[len(guess.On)-1]
		lifted := min(left, last.Containers)
		s.add(s.opened[last.Node], size.Vector, lifted)
		left, last.Containers = left-lifted, last.Containers-lifted
		if last.Containers == 0 {
			guess.On = guess.On[:len(guess.On)-1]
		}
	}
	if guess.Loose == 0 && len(guess.On) == 0 {
		delete(s.guesses, size.Key)
	}
	if n > loose {
		s.placeLoose()
	}
}

// Report replaces the nodes, and packs the guesses anew. The Summary keeps its arguments.
func (s *Summary) Report(total resources.Vector, runs []Run) {
	s.free = Add(Add(s.free, s.reported, -1), total, 1)
	s.reported, s.runs, s.opened, s.bins = total, runs, nil, bins{}
	slices.SortStableFunc(runs, func(a, b Run) int { return CompareSizes(a.Each, b.Each) })
	for _, guess := range s.guesses {
		for _, on := range guess.On {
			guess.Loose, s.loose = guess.Loose+on.Containers, s.loose+on.Containers
		}
		guess.On = guess.On[:0]
	}
	s.placeLoose()
}

func (s *Summary) largestFirst() []*Guess {
	return slices.SortedFunc(maps.Values(s.guesses), func(a, b *Guess) int { return CompareSizes(b.Size, a.Size) })
}

func (s *Summary) placeLoose() {
	if s.loose > 0 && len(s.runs) > 0 {
		for _, guess := range s.largestFirst() {
			s.place(guess)
		}
	}
}

func (s *Summary) place(guess *Guess) {
	var few [4]Fit
	plan, _ := s.bins.Root.pack(few[:0], guess.Size, guess.Loose)
	for _, fit := range plan {
		s.fill(guess, fit.Node)
	}
	for i := 0; i < len(s.runs) && guess.Loose > 0; i++ {
		for run := &s.runs[i]; run.Nodes > 0 && guess.Loose > 0 && guess.Size.Fits(run.Each); run.Nodes-- {
			s.fill(guess, s.open(run.Each))
		}
	}
}

func (s *Summary) open(free resources.Vector) *Node {
	node := &Node{Name: fmt.Sprint(len(s.opened)), number: int64(len(s.opened))}
	node.now = bin{node: node, free: slices.Clone(free)}
	s.opened = append(s.opened, node)
	s.bins.Insert(&node.now)
	return node
}

func (s *Summary) fill(guess *Guess, node *Node) {
	n := min(guess.Loose, HowMany(guess.Size, node.now.free))
	s.add(node, guess.Size, -n)
	guess.Loose, s.loose = guess.Loose-n, s.loose-n
	if last := len(guess.On) - 1; last >= 0 && guess.On[last].Node == node.number {
		guess.On[last].Containers += n
	} else {
		guess.On = append(guess.On, Guessed{node.number, n})
	}
}

func (s *Summary) add(node *Node, size resources.Vector, n int64) {
	s.bins.Remove(&node.now)
	node.now.free = Add(node.now.free, size, n)
	s.bins.Insert(&node.now)
}

// Packing is how a Summary has packed its guesses, which depends on the order in which they came.
type Packing struct {
	Runs    []Run
	Opened  []resources.Vector
	Guesses []Guess
}

// Packing returns a copy of the packing.
func (s *Summary) Packing() Packing {
	p := Packing{Runs: slices.Clone(s.runs)}
	for _, node := range s.opened {
		p.Opened = append(p.Opened, slices.Clone(node.now.free))
	}
	for _, guess := range s.largestFirst() {
		p.Guesses = append(p.Guesses, Guess{guess.Size, slices.Clone(guess.On), guess.Loose})
	}
	return p
}

// Repack adopts the packing of a Summary that had the same guesses.
func (s *Summary) Repack(p Packing) error {
	count := func(guess *Guess) int64 {
		n := guess.Loose
		for _, on := range guess.On {
			n += on.Containers
		}
		return n
	}
	own := s.largestFirst()
	if !slices.EqualFunc(own, p.Guesses, func(a *Guess, b Guess) bool { return a.Size.Equal(b.Size) && count(a) == count(&b) }) {
		return errors.New("the packing is of other containers")
	}
	s.runs, s.opened, s.bins, s.loose = p.Runs, nil, bins{}, 0
	for _, free := range p.Opened {
		s.open(free)
	}
	for i, guess := range p.Guesses {
		if slices.ContainsFunc(guess.On, func(on Guessed) bool { return on.Node < 0 || on.Node >= int64(len(s.opened)) }) {
			return errors.New("the packing uses a node that it does not have")
		}
		own[i].On, own[i].Loose, s.loose = guess.On, guess.Loose, s.loose+guess.Loose
	}
	return nil
}
