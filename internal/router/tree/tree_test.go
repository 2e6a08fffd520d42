package tree

import (
	"math/rand/v2"
	"slices"
	"testing"
)

type item struct {
	Links[*item]
	key, value, sum int
}

func (i *item) Before(other *item) bool { return i.key < other.key }

func (i *item) Sum() {
	i.sum = i.value
	for _, below := range []*item{i.Left, i.Right} {
		if below != nil {
			i.sum += below.sum
		}
	}
}

// measure adds a subtree up afresh, and checks each summary in it.
func measure(t *testing.T, i *item) (sum, depth int) {
	if i == nil {
		return 0, 0
	}
	left, leftDepth := measure(t, i.Left)
	right, rightDepth := measure(t, i.Right)
	if sum = left + i.value + right; i.sum != sum {
		t.Fatalf("item %d sums up %d, want %d", i.key, i.sum, sum)
	}
	return sum, 1 + max(leftDepth, rightDepth)
}

func TestTreeAgreesWithASortedList(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	var tree Tree[*item]
	var list, all []*item
	for key := range 100 {
		all = append(all, &item{key: key})
	}
	for range 3000 {
		it := all[random.IntN(len(all))]
		it.value = random.IntN(1000)
		switch at, in := slices.BinarySearchFunc(list, it.key, func(i *item, key int) int { return i.key - key }); {
		case !in:
			tree.Insert(it)
			list = slices.Insert(list, at, it)
		default:
			tree.Remove(it)
			list = slices.Delete(list, at, at+1)
		}
		if !slices.Equal(slices.Collect(tree.All), list) {
			t.Fatalf("after a change to item %d, the tree's items are not the list's", it.key)
		}
		measure(t, tree.Root)
	}
}

func TestItemsThatComeInOrderLeaveTheTreeShallow(t *testing.T) {
	var tree Tree[*item]
	for key := range 1 << 14 {
		tree.Insert(&item{key: key})
	}
	if _, depth := measure(t, tree.Root); depth > 3*14 {
		t.Errorf("2^14 items are %d deep", depth)
	}
}

func TestHeapGivesItemsInOrder(t *testing.T) {
	items := rand.New(rand.NewPCG(2, 0)).Perm(200)
	heap := Heap[int]{Items: slices.Clone(items[:77]), Before: func(a, b *int) bool { return *a < *b }}
	heap.Order()
	for _, item := range items[77:] {
		heap.Push(item)
	}
	for want := range items {
		if got := heap.Pop(); got != want {
			t.Fatalf("got %d, want %d", got, want)
		}
	}
}
