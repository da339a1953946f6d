package host

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Ring makes a member's Bell or Alarm readable. It neither blocks nor allocates.
func Ring(fd int) {
	one := uint64(1)
	// It fails only if the counter is full, and then the eventfd is readable already.
	_, _, _ = syscall.RawSyscall(unix.SYS_WRITE, uintptr(fd), uintptr(unsafe.Pointer(&one)), unsafe.Sizeof(one))
}

// Silence undoes every Ring so far, if any. It neither blocks nor allocates.
func Silence(fd int) {
	var rings uint64
	_, _, _ = syscall.RawSyscall(unix.SYS_READ, uintptr(fd), uintptr(unsafe.Pointer(&rings)), unsafe.Sizeof(rings))
}
