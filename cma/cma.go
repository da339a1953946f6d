// Package cma copies memory between processes with Linux's cross-memory attach: the system calls
// process_vm_readv and process_vm_writev. It takes one copy, and no help from the other process.
//
// A transfer may have any length and any number of pieces, and allocates nothing unless it fails. It
// proceeds 512 KiB at a time, so that it never holds up the garbage collector for long. All functions are
// safe for concurrent use. Transfers are not atomic, and one that fails may have copied a part.
//
// The other process must keep its memory in place meanwhile. In a Go program, that means referenced and
// not on a stack. The caller needs the right to trace that process: [Probe] says whether it has it.
package cma

import (
	"fmt"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Limits on one system call. It is raw, so the scheduler cannot take the thread until it returns.
const (
	maxBytes = 512 << 10
	maxSpans = 128
)

// A Span is a range of the other process's memory.
type Span struct {
	Address uintptr
	Length  int
}

// An Error is a transfer that the kernel refused or could not finish.
type Error struct {
	Call    string        // the system call
	PID     int           // the other process
	Address uintptr       // the first remote byte that was not transferred
	Errno   syscall.Errno // EPERM for no right, ESRCH for no process, EFAULT for a bad address
}

// Error names the call, the process, the address and the cause.
func (e *Error) Error() string {
	return fmt.Sprintf("cma: %s of process %d at %#x: %v", e.Call, e.PID, e.Address, e.Errno)
}

// Unwrap returns the Errno, for errors.Is.
func (e *Error) Unwrap() error { return e.Errno }

// Read fills local from the memory of process pid at address remote.
func Read(pid int, local []byte, remote uintptr) error {
	return transfer(unix.SYS_PROCESS_VM_READV, pid, local, remote)
}

// Write copies local to the memory of process pid at address remote.
func Write(pid int, local []byte, remote uintptr) error {
	return transfer(unix.SYS_PROCESS_VM_WRITEV, pid, local, remote)
}

// ReadVector fills the local slices, in order, from the remote spans of process pid. The two sides may be
// cut differently, but unless their totals are equal nothing is copied and the error matches EINVAL.
func ReadVector(pid int, local [][]byte, remote []Span) error {
	return transferVector(unix.SYS_PROCESS_VM_READV, pid, local, remote)
}

// WriteVector copies the local slices, in order, to the remote spans of process pid. The two sides may be
// cut differently, but unless their totals are equal nothing is copied and the error matches EINVAL.
func WriteVector(pid int, local [][]byte, remote []Span) error {
	return transferVector(unix.SYS_PROCESS_VM_WRITEV, pid, local, remote)
}

func transfer(trap uintptr, pid int, local []byte, remote uintptr) error {
	for len(local) > 0 {
		length := min(len(local), maxBytes)
		moved, err := call(trap, pid, []unix.Iovec{{Base: &local[0], Len: uint64(length)}}, []Span{{remote, length}})
		if err != nil {
			return err
		}
		local, remote = local[moved:], remote+uintptr(moved)
	}
	return nil
}

func transferVector(trap uintptr, pid int, local [][]byte, remote []Span) error {
	left, err := commonLength(local, remote)
	if err != nil {
		return err
	}
	var (
		localBatch  [maxSpans]unix.Iovec
		remoteBatch [maxSpans]Span
		// The bytes already moved, counted from the start of local[0] and of remote[0].
		localDone, remoteDone int
	)
	for left > 0 {
		for localDone >= len(local[0]) {
			localDone, local = localDone-len(local[0]), local[1:]
		}
		for remoteDone >= remote[0].Length {
			remoteDone, remote = remoteDone-remote[0].Length, remote[1:]
		}
		// Filling this batch in a function, through a slice, would move the caller's buffers to the heap.
		count, skip := 0, localDone
		for _, b := range local[:min(len(local), maxSpans)] {
			if len(b) > skip {
				localBatch[count] = unix.Iovec{Base: &b[skip], Len: uint64(len(b) - skip)}
				count++
			}
			skip = 0
		}
		// The kernel stops at the end of the shorter side.
		moved, err := call(trap, pid, localBatch[:count], batchRemote(remoteBatch[:0], remote, remoteDone))
		if err != nil {
			return err
		}
		left, localDone, remoteDone = left-moved, localDone+moved, remoteDone+moved
	}
	return nil
}

func commonLength(local [][]byte, remote []Span) (int, error) {
	localBytes, remoteBytes := 0, 0
	for _, b := range local {
		localBytes += len(b)
	}
	for i, span := range remote {
		if remoteBytes += span.Length; span.Length < 0 || remoteBytes < 0 {
			return 0, fmt.Errorf("cma: remote span %d has length %d: %w", i, span.Length, unix.EINVAL)
		}
	}
	if localBytes != remoteBytes {
		return 0, fmt.Errorf("cma: %d local bytes but %d remote bytes: %w", localBytes, remoteBytes, unix.EINVAL)
	}
	return localBytes, nil
}

// batchRemote fills batch with the spans for one call, less their first skip bytes, up to maxBytes.
func batchRemote(batch, remote []Span, skip int) []Span {
	room := maxBytes
	for _, span := range remote[:min(len(remote), maxSpans)] {
		if length := min(span.Length-skip, room); length > 0 {
			batch = append(batch, Span{span.Address + uintptr(skip), length})
			room -= length
		}
		skip = 0
	}
	return batch
}

// call makes one system call, which moves at least a byte or fails. A Span is laid out as an iovec.
// It is not inlined because its prologue is where the scheduler preempts a long transfer.
//
//go:noinline
func call(trap uintptr, pid int, local []unix.Iovec, remote []Span) (int, error) {
	errno := unix.ESRCH // for a pid that the kernel would truncate to another's
	for pid == int(int32(pid)) {
		var moved uintptr
		moved, _, errno = syscall.RawSyscall6(trap, uintptr(pid),
			uintptr(unsafe.Pointer(&local[0])), uintptr(len(local)),
			uintptr(unsafe.Pointer(&remote[0])), uintptr(len(remote)), 0)
		if errno == 0 && moved > 0 {
			return int(moved), nil
		}
		if errno == 0 { // Only a filter that fakes success moves nothing.
			errno = unix.ENOSYS
		}
		if errno != unix.EINTR {
			break
		}
	}
	name := "process_vm_readv"
	if trap == unix.SYS_PROCESS_VM_WRITEV {
		name = "process_vm_writev"
	}
	return 0, &Error{Call: name, PID: pid, Address: remote[0].Address, Errno: errno}
}
