package tree

// Heap gives its items in order, and sorts no more of them than are taken.
type Heap[T any] struct {
	Items  []T
	Before func(a, b *T) bool
}

// Order makes a heap of Items.
func (h *Heap[T]) Order() {
	for i := len(h.Items)/2 - 1; i >= 0; i-- {
		h.sink(i)
	}
}

// Push adds an item.
func (h *Heap[T]) Push(item T) {
	h.Items = append(h.Items, item)
	for i := len(h.Items) - 1; i > 0 && h.Before(&h.Items[i], &h.Items[(i-1)/2]); i = (i - 1) / 2 {
		h.Items[i], h.Items[(i-1)/2] = h.Items[(i-1)/2], h.Items[i]
	}
}

// Pop takes the first item, of which there must be one.
func (h *Heap[T]) Pop() T {
	var none T
	first, last := h.Items[0], len(h.Items)-1
	h.Items[0], h.Items[last] = h.Items[last], none
	h.Items = h.Items[:last]
	h.sink(0)
	return first
}

func (h *Heap[T]) sink(i int) {
	for child := 2*i + 1; child < len(h.Items); i, child = child, 2*child+1 {
		if child+1 < len(h.Items) && h.Before(&h.Items[child+1], &h.Items[child]) {
			child++
		}
		if !h.Before(&h.Items[child], &h.Items[i]) {
			return
		}
		h.Items[i], h.Items[child] = h.Items[child], h.Items[i]
	}
}
