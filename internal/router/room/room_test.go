package room

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/heddle-io/heddle/internal/resources"
)

func randomVector(random *rand.Rand, limit int64) resources.Vector {
	v := make(resources.Vector, 1+random.IntN(3))
	for i := range v {
		v[i] = random.Int64N(limit)
	}
	return v
}

func TestIndexFindsWhatAScanFinds(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var index Index
	rows := make([]resources.Vector, 70)
	for step := range 5_000 {
		if row := random.IntN(min(1+step/10, len(rows))); rows[row] != nil && random.IntN(3) == 0 {
			rows[row] = nil
			index.Clear(row)
		} else {
			rows[row] = randomVector(random, 10)
			index.Set(row, rows[row])
		}
		need := randomVector(random, 10)
		want, got := []int{-1}, []int{-1}
		for row, v := range rows {
			if v != nil && Covers(v, need) {
				want = append(want, row)
			}
		}
		for row := index.Next(need, 0); row >= 0; row = index.Next(need, row+1) {
			got = append(got, row)
		}
		if !slices.Equal(got, want) || index.Last(need) != want[len(want)-1] {
			t.Fatalf("need %v: rows %v and last %d, want %v", need, got, index.Last(need), want)
		}
	}
}

// Whatever Holds promises can be reserved without overfilling a node, and releasing all restores the room.
func TestWhatHoldsPromisesFits(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	for range 500 {
		var r Room
		for range random.IntN(4) {
			r.AddNode(randomVector(random, 30))
		}
		run := Run{Free: randomVector(random, 30), Nodes: random.Int64N(4)}
		r.Report(Add(nil, run.Free, run.Nodes), []Run{run})
		probe := randomVector(random, 8)
		free, holds := slices.Clone(r.Free()), r.Holds(probe, 1000)
		var undo []func()
		for range 10 {
			size := randomVector(random, 12)
			if n := r.Holds(size, 1+random.Int64N(4)); n > 0 {
				r.Reserve(size, n)
				undo = append(undo, func() { r.Release(size, n, Anywhere) })
			}
			if r.loose != 0 || slices.Min(r.Free()) < 0 {
				t.Fatalf("%d reservations have no node, and %v is free", r.loose, r.Free())
			}
		}
		for _, i := range random.Perm(len(undo)) {
			undo[i]()
		}
		if !r.Idle() || !r.Free().Equal(free) || r.Holds(probe, 1000) != holds {
			t.Fatalf("after all is released %v is free, not %v", r.Free(), free)
		}
	}
}
