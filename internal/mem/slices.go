package mem

import "unsafe"

// Slices is a [][]T with its type erased, so that code which is not generic can read and set it.
type Slices struct {
	headers [][]byte // lengths and capacities count elements
	element int
}

// SlicesOf returns a view of s. T must hold no pointers.
func SlicesOf[T any](s [][]T) Slices {
	return Slices{unsafe.Slice((*[]byte)(heapData(s)), len(s)), SizeOf[T]()}
}

// Len returns the number of slices.
func (s Slices) Len() int { return len(s.headers) }

// Bytes returns the memory of the i'th slice.
func (s Slices) Bytes(i int) []byte {
	return unsafe.Slice(unsafe.SliceData(s.headers[i]), len(s.headers[i])*s.element)
}

// Set makes the i'th slice the elements in b.
func (s Slices) Set(i int, b []byte) {
	n := len(b) / max(s.element, 1)
	s.headers[i] = b[:n:n]
}

// Make returns n zeroed bytes that are aligned for any element type.
func Make(n int) []byte { return Bytes(make([]uint64, (n+7)/8))[:n:n] }

// Borrow returns the memory of *p without moving it to the heap. The result must not outlive the
// caller's frame, be stored anywhere but on the stack, or be given to the kernel.
// A pointer check is a call, which could move the stack while the address is only a number.
//
//go:nocheckptr
func Borrow[T any](p *T) []byte {
	address := uintptr(unsafe.Pointer(p))
	return unsafe.Slice(*(**byte)(unsafe.Pointer(&address)), unsafe.Sizeof(*p))
}

// Convert returns s as a slice of To, which must have From's underlying type.
func Convert[To, From any](s []From) []To {
	return unsafe.Slice((*To)(unsafe.Pointer(unsafe.SliceData(s))), len(s))
}
