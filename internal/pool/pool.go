// Package pool recycles what operations need, so that the steady state allocates nothing.
package pool

import (
	"math/bits"
	"sync"
)

// List is a free list for a caller that holds a lock. The zero List is empty.
type List[T any] struct{ free []*T }

// listLimit bounds what a burst leaves behind.
const listLimit = 1 << 14

// Get returns an object as Put left it, or a new one.
func (l *List[T]) Get() *T {
	n := len(l.free) - 1
	if n < 0 {
		return new(T)
	}
	x := l.free[n]
	l.free = l.free[:n]
	return x
}

// Put offers x for reuse.
func (l *List[T]) Put(x *T) {
	if len(l.free) < listLimit {
		l.free = append(l.free, x)
	}
}

// Buffer is borrowed memory with arbitrary contents, aligned for any element type.
type Buffer struct{ Bytes []byte }

const smallest = 64

var classes [bits.UintSize]sync.Pool

// Capacity returns how much memory Borrow(n) holds.
func Capacity(n int) int { return 1 << class(n) }

func class(n int) int { return bits.Len(uint(max(n, smallest) - 1)) }

// Borrow returns a buffer of n bytes. Any goroutine may call it.
func Borrow(n int) *Buffer {
	b, ok := classes[class(n)].Get().(*Buffer)
	if !ok {
		b = &Buffer{make([]byte, Capacity(n))}
	}
	b.Bytes = b.Bytes[:n]
	return b
}

// Return ends the loan. A nil Buffer is ignored.
func (b *Buffer) Return() {
	if b != nil {
		classes[class(cap(b.Bytes))].Put(b)
	}
}
