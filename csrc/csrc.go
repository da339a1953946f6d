// Package csrc holds Weft's C: just enough to load a shared library at run time and call into it.
// It needs no header or library at build time, and without cgo it compiles and loads nothing.
//
// It is for Weft's own packages and promises no stability. Programs use package verbs.
package csrc

import (
	"errors"
	"syscall"
	"unsafe"
)

// ErrNoCgo is what Load returns in a binary built without cgo.
var ErrNoCgo = errors.New("this binary was built without cgo: install a C compiler and rebuild with CGO_ENABLED=1")

// Library is a loaded shared library. It stays loaded until the process exits.
type Library uintptr

// Func is the address of a C function whose parameters and result are integers or pointers.
type Func uintptr

// Result is the register in which a C function returned its value.
type Result uintptr

// Int is the result of a function that returns an int.
func (r Result) Int() int { return int(int32(r)) }

// Failure reads the result of a function that returns zero or an error: a code, its negation, or -1
// with errno.
func (r Result) Failure(errno syscall.Errno) (code syscall.Errno, failed bool) {
	status := r.Int()
	if status == -1 {
		return errno, true
	}
	return syscall.Errno(max(status, -status)), status != 0
}

// Pointer is the result of a function that returns a pointer to C memory.
func (r Result) Pointer() unsafe.Pointer { return *(*unsafe.Pointer)(unsafe.Pointer(&r)) }

// Object gives a Go wrapper that embeds it a C pointer, without adding to the wrapper's methods.
type Object struct{ pointer unsafe.Pointer }

// Wrap returns the Object for a C pointer.
func Wrap(pointer unsafe.Pointer) Object { return Object{pointer} }

func (o Object) native() unsafe.Pointer { return o.pointer }

// Pointer returns the C structure behind an object of package verbs: the ibv_context of a Context,
// the ibv_pd of a ProtectionDomain, the ibv_ah of an AddressHandle, and so on. It is valid until
// that object, or one that it was made from, is closed.
func Pointer[T interface{ native() unsafe.Pointer }](object T) unsafe.Pointer {
	return object.native()
}
