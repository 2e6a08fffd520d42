// Package tree has a heap, and an ordered tree in which each item sums up the items below it, so that a search can
// pass over whole subtrees. Their shapes depend on the order of changes, so no decision may.
package tree

// Links is embedded in an item, which can be in one tree at a time.
type Links[T any] struct {
	Left, Right T
	weight      uint64
}

// Link returns the links of the item that embeds them.
func (l *Links[T]) Link() *Links[T] { return l }

// Item is a pointer to a struct that embeds Links.
type Item[T any] interface {
	comparable
	Link() *Links[T]
	// Before is a total order. What it reads must not change while the item is in a tree.
	Before(T) bool
	// Sum works out the item's summary from its own value and the summaries of Left and Right.
	Sum()
}

// Tree is a treap. The zero Tree is empty.
type Tree[T Item[T]] struct {
	Root    T
	inserts uint64
}

// Insert adds an item.
func (t *Tree[T]) Insert(item T) {
	t.inserts++
	weight := t.inserts * 0x9e3779b97f4a7c15
	weight = (weight ^ weight>>32) * 0xbf58476d1ce4e5b9
	*item.Link() = Links[T]{weight: weight}
	t.Root = insert(t.Root, item, weight)
}

func insert[T Item[T]](root, item T, weight uint64) T {
	var none T
	if root == none || root.Link().weight < weight {
		links := item.Link()
		links.Left, links.Right = split(root, item)
		item.Sum()
		return item
	}
	if links := root.Link(); item.Before(root) {
		links.Left = insert(links.Left, item, weight)
	} else {
		links.Right = insert(links.Right, item, weight)
	}
	root.Sum()
	return root
}

func split[T Item[T]](root, at T) (left, right T) {
	if root == left {
		return left, right
	}
	if links := root.Link(); root.Before(at) {
		links.Right, right = split(links.Right, at)
		left = root
	} else {
		left, links.Left = split(links.Left, at)
		right = root
	}
	root.Sum()
	return left, right
}

// Remove takes out an item that is in the tree.
func (t *Tree[T]) Remove(item T) { t.Root = remove(t.Root, item) }

func remove[T Item[T]](root, item T) T {
	links := root.Link()
	switch {
	case root == item:
		rest := join(links.Left, links.Right)
		*links = Links[T]{}
		return rest
	case item.Before(root):
		links.Left = remove(links.Left, item)
	default:
		links.Right = remove(links.Right, item)
	}
	root.Sum()
	return root
}

func join[T Item[T]](left, right T) T {
	var none T
	switch {
	case left == none:
		return right
	case right == none:
		return left
	case left.Link().weight > right.Link().weight:
		left.Link().Right = join(left.Link().Right, right)
		left.Sum()
		return left
	}
	right.Link().Left = join(left, right.Link().Left)
	right.Sum()
	return right
}

// All yields the items in order.
func (t *Tree[T]) All(yield func(T) bool) { walk(t.Root, yield) }

func walk[T Item[T]](root T, yield func(T) bool) bool {
	var none T
	return root == none || walk(root.Link().Left, yield) && yield(root) && walk(root.Link().Right, yield)
}
