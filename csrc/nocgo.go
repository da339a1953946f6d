//go:build !cgo

package csrc

import (
	"syscall"
	"unsafe"
)

// Load fails with ErrNoCgo.
func Load(string) (Library, error) { return 0, ErrNoCgo }

// Func finds nothing without cgo.
func (Library) Func(string) Func { return 0 }

// Call needs a Func, which only a build with cgo can obtain.
func (Func) Call(...uintptr) (Result, syscall.Errno) { panic(ErrNoCgo) }

// Call3 needs a Func, which only a build with cgo can obtain.
func (Func) Call3(_, _, _ uintptr) (Result, syscall.Errno) { panic(ErrNoCgo) }

// Post needs a Func, which only a build with cgo can obtain.
func (Func) Post(_, _ unsafe.Pointer) (uintptr, syscall.Errno) { panic(ErrNoCgo) }

// Poll needs a Func, which only a build with cgo can obtain.
func (Func) Poll(unsafe.Pointer, int, unsafe.Pointer) int { panic(ErrNoCgo) }
