// Package mem converts between typed slices, bytes and addresses, so that other packages need no unsafe.
package mem

import "unsafe"

// escaped is never written: an assignment to it only makes the compiler keep memory off the stack.
var escaped unsafe.Pointer //nolint:unused // Nothing needs to read it.

// heapData returns the address of s's array and makes the array escape to the heap, where it never moves.
func heapData[T any](s []T) unsafe.Pointer {
	data := unsafe.Pointer(unsafe.SliceData(s))
	if len(s) < 0 { //nolint:gocritic,staticcheck // Escape analysis sees this branch; the optimiser then removes it.
		escaped = data
	}
	return data
}

// SizeOf returns the bytes in one T, which may be none.
func SizeOf[T any]() int {
	return int(unsafe.Sizeof(*(*T)(nil)))
}

// Bytes returns the memory of s, whose array then lives on the heap. T must hold no pointers.
func Bytes[T any](s []T) []byte {
	return unsafe.Slice((*byte)(heapData(s)), len(s)*int(unsafe.Sizeof(s[0])))
}

// View returns the whole elements in b, and nil if T has no size. T must hold no pointers.
func View[T any](b []byte) []T {
	size := unsafe.Sizeof(*(*T)(nil))
	if size == 0 {
		return nil
	}
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(b))), uintptr(len(b))/size)
}

// At returns the T that starts offset bytes into b, and panics unless all of it lies within len(b).
// T must hold no pointers. For atomic access, the caller chooses an aligned offset.
func At[T any](b []byte, offset int) *T {
	_ = b[offset+int(unsafe.Sizeof(*(*T)(nil)))-1]
	return (*T)(unsafe.Pointer(&b[offset]))
}

// Address returns where b starts. It stays valid for as long as the caller keeps b referenced.
func Address(b []byte) uintptr {
	return uintptr(heapData(b))
}

// start is Address for comparisons, which need not move b to the heap.
func start(b []byte) uintptr {
	return uintptr(unsafe.Pointer(unsafe.SliceData(b)))
}

// Overlap reports whether a and b have a byte in common.
func Overlap(a, b []byte) bool {
	return len(a) > 0 && len(b) > 0 && start(a) < start(b)+uintptr(len(b)) && start(b) < start(a)+uintptr(len(a))
}

// Offset returns where inner starts within outer, and whether outer holds all of it.
func Offset(inner, outer []byte) (int, bool) {
	offset := start(inner) - start(outer)
	if len(inner) > len(outer) || offset > uintptr(len(outer)-len(inner)) {
		return 0, false
	}
	return int(offset), true
}

// identity returns the address that an interface holding a pointer holds.
func identity(pointer any) uintptr {
	return (*[2]uintptr)(unsafe.Pointer(&pointer))[1]
}
