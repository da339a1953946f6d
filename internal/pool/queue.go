package pool

// Queue is a first-in, first-out queue that reuses its memory. The zero Queue is empty.
type Queue[T any] struct {
	ring        []T // its length is zero or a power of two
	first, size int
}

// Len returns the number of items.
func (q *Queue[T]) Len() int { return q.size }

// At returns the i'th oldest item.
func (q *Queue[T]) At(i int) T { return q.ring[(q.first+i)&(len(q.ring)-1)] }

// Set replaces the i'th oldest item.
func (q *Queue[T]) Set(i int, x T) { q.ring[(q.first+i)&(len(q.ring)-1)] = x }

// Push adds x as the newest item.
func (q *Queue[T]) Push(x T) {
	if q.size == len(q.ring) {
		q.grow()
	}
	q.ring[(q.first+q.size)&(len(q.ring)-1)] = x
	q.size++
}

// Pop removes and returns the oldest item.
func (q *Queue[T]) Pop() T {
	var zero T
	x := q.ring[q.first]
	q.ring[q.first] = zero
	q.first = (q.first + 1) & (len(q.ring) - 1)
	q.size--
	return x
}

func (q *Queue[T]) grow() {
	ring := make([]T, max(4, 2*len(q.ring)))
	n := copy(ring, q.ring[q.first:])
	copy(ring[n:], q.ring[:q.first])
	q.ring, q.first = ring, 0
}
