// Package alarm gives a transport its one Descriptor.
package alarm

import (
	"errors"
	"fmt"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// Alarm is a descriptor that is readable when any of several others is, or when it has been rung.
type Alarm struct {
	epoll, bell int
	rung        atomic.Bool
}

// New returns an alarm that watches others, which stay the caller's.
func New(others ...int) (*Alarm, error) {
	epoll, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("epoll_create1: %w", err)
	}
	bell, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("eventfd: %w", err), unix.Close(epoll))
	}
	a := &Alarm{epoll: epoll, bell: bell}
	for _, fd := range append([]int{bell}, others...) {
		if err := unix.EpollCtl(epoll, unix.EPOLL_CTL_ADD, fd, &unix.EpollEvent{Events: unix.EPOLLIN}); err != nil {
			return nil, errors.Join(fmt.Errorf("epoll_ctl: %w", err), a.Close())
		}
	}
	return a, nil
}

// Descriptor is what to sleep on.
func (a *Alarm) Descriptor() int { return a.epoll }

// Ring makes the descriptor readable until Silence. It may be called from any goroutine.
func (a *Alarm) Ring() {
	a.rung.Store(true)
	_, _ = unix.Write(a.bell, []byte{1, 7: 0}) // fails only if the bell is readable already
	a.rung.Store(true)                         // in case Silence came between the two
}

// Silence undoes Ring. It makes a system call only if there was one.
func (a *Alarm) Silence() {
	if a.rung.Swap(false) {
		var count [8]byte
		_, _ = unix.Read(a.bell, count[:]) // fails only if it is silent already
	}
}

// Close releases the alarm's own descriptors.
func (a *Alarm) Close() error { return errors.Join(unix.Close(a.epoll), unix.Close(a.bell)) }
