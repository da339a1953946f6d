package host

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"
)

// Exited reports whether the member has exited, or does so within the given time.
func (m Member) Exited(within time.Duration) bool {
	for left := unix.NsecToTimespec(int64(within)); ; { // the kernel counts it down
		n, err := unix.Ppoll([]unix.PollFd{{Fd: int32(m.Exit), Events: unix.POLLIN}}, &left, nil)
		if !errors.Is(err, unix.EINTR) {
			return n > 0
		}
	}
}
