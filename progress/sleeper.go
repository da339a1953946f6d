package progress

import (
	"errors"
	"fmt"
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

// Sleeper is the helper's goroutine. It sleeps in the kernel on a set of descriptors, on a thread
// of its own that asks for short time slices, so that it takes the core at once when it wakes
// beside a thread that computes.
type Sleeper struct {
	epoll int
	ended chan struct{}
}

// slice is the shortest that Linux grants. Kernels before 6.12 ignore it.
const slice = 100 * time.Microsecond

// NewSleeper returns a Sleeper that watches nothing and has not started.
func NewSleeper() (*Sleeper, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("creating the helper's epoll set: %w", err)
	}
	return &Sleeper{epoll: epoll}, nil
}

// Interest is when a descriptor wakes the Sleeper.
type Interest uint32

// The interests.
const (
	Never  Interest = unix.EPOLLONESHOT
	Once   Interest = unix.EPOLLIN | unix.EPOLLONESHOT // when next readable
	Always Interest = unix.EPOLLIN
)

// Add starts watching fd, which serve will know by tag.
func (s *Sleeper) Add(fd int, tag int32, interest Interest) error {
	return s.control(unix.EPOLL_CTL_ADD, fd, tag, interest)
}

// Change sets the interest in a descriptor that was added. It does not wake the Sleeper.
func (s *Sleeper) Change(fd int, tag int32, interest Interest) error {
	return s.control(unix.EPOLL_CTL_MOD, fd, tag, interest)
}

func (s *Sleeper) control(op, fd int, tag int32, interest Interest) error {
	return unix.EpollCtl(s.epoll, op, fd, &unix.EpollEvent{Events: uint32(interest), Fd: tag})
}

// Start calls serve with the tags of the readable descriptors, until it returns false.
func (s *Sleeper) Start(serve func(tags []int32) bool) {
	s.ended = make(chan struct{})
	go func() {
		defer close(s.ended)
		runtime.LockOSThread() // never unlocked: the thread's scheduling ends with it
		if attr, err := unix.SchedGetAttr(0, 0); err == nil {
			attr.Runtime = uint64(slice)
			_ = unix.SchedSetAttr(0, attr, 0) // without it the helper is only slower to start
		}
		var events [16]unix.EpollEvent
		tags := make([]int32, 0, len(events))
		for {
			n, err := unix.EpollWait(s.epoll, events[:], -1)
			if errors.Is(err, unix.EINTR) {
				continue
			} else if err != nil {
				panic(fmt.Errorf("weft: the helper's descriptor was closed under it: %w", err))
			}
			tags = tags[:0]
			for _, event := range events[:n] {
				tags = append(tags, event.Fd)
			}
			if !serve(tags) {
				return
			}
		}
	}()
}

// Close waits for serve to return false, which the caller has arranged, and frees the Sleeper.
func (s *Sleeper) Close() error {
	if s.ended != nil {
		<-s.ended
	}
	return unix.Close(s.epoll)
}
