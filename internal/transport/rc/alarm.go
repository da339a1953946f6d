package rc

import (
	"errors"
	"fmt"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// alarm is one descriptor that is readable when another is, or when it has been rung.
type alarm struct {
	epoll, bell int
	rung        atomic.Bool
}

func newAlarm(other int) (*alarm, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("epoll_create1: %w", err)
	}
	bell, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("eventfd: %w", err), unix.Close(epoll))
	}
	a := &alarm{epoll: epoll, bell: bell}
	for _, fd := range []int{bell, other} {
		if err := unix.EpollCtl(epoll, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLIN}); err != nil {
			return nil, errors.Join(fmt.Errorf("epoll_ctl: %w", err), a.close())
		}
	}
	return a, nil
}

// ring may be called from any goroutine.
func (a *alarm) ring() {
	a.rung.Store(true)
	_, _ = unix.Write(a.bell, []byte{1, 7: 0}) // fails only if the bell is readable already
	a.rung.Store(true)                         // in case silence came between the two
}

func (a *alarm) silence() {
	if a.rung.Swap(false) {
		var count [8]byte
		_, _ = unix.Read(a.bell, count[:]) // fails only if it is silent already
	}
}

func (a *alarm) close() error { return errors.Join(unix.Close(a.epoll), unix.Close(a.bell)) }
