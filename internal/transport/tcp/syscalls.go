package tcp

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// The system calls of the hot path. None can block, so they skip the scheduler's bookkeeping. They
// return a count and an errno, which unlike an error costs no allocation.

func recv(fd int, b []byte) (int, unix.Errno) {
	n, _, errno := unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(fd), uintptr(unsafe.Pointer(&b[0])), uintptr(len(b)), 0, 0, 0)
	return max(int(n), 0), errno
}

func send(fd int, b []byte) (int, unix.Errno) {
	n, _, errno := unix.RawSyscall6(unix.SYS_SENDTO, uintptr(fd), uintptr(unsafe.Pointer(&b[0])), uintptr(len(b)), unix.MSG_NOSIGNAL, 0, 0)
	return max(int(n), 0), errno
}

// sendv is writev without SIGPIPE.
func sendv(fd int, pieces *[3][]byte) (int, unix.Errno) {
	var vector [len(pieces)]unix.Iovec
	for i, piece := range pieces {
		vector[i].Base = unsafe.SliceData(piece)
		vector[i].SetLen(len(piece))
	}
	message := unix.Msghdr{Iov: &vector[0]}
	message.SetIovlen(len(vector))
	n, _, errno := unix.RawSyscall(unix.SYS_SENDMSG, uintptr(fd), uintptr(unsafe.Pointer(&message)), unix.MSG_NOSIGNAL)
	return max(int(n), 0), errno
}

// pollNow fills in the events of fds and counts those that have any. A signal makes it count none.
func pollNow(fds []unix.PollFd) int {
	var immediately unix.Timespec
	n, _, _ := unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&fds[0])), uintptr(len(fds)), uintptr(unsafe.Pointer(&immediately)), 0, 0, 0)
	return max(int(n), 0)
}

// epollNow returns the prefix of events that it has filled.
func epollNow(epoll int, events []unix.EpollEvent) []unix.EpollEvent {
	n, _, _ := unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(epoll), uintptr(unsafe.Pointer(&events[0])), uintptr(len(events)), 0, 0, 0)
	return events[:max(int(n), 0)]
}
