package tcp

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// role says what a socket is for, and so what its events mean.
type role uint8

const (
	listening   role = iota
	stranger         // accepted; its hello has yet to come
	held             // has a true hello, unanswered because our own dial takes precedence
	challenged       // answered; the proof has yet to come
	connecting       // dialled; the hello has yet to go
	greeting         // the hello is sent; the challenge has yet to come
	established      // carries messages
	closed
)

// socket is an open descriptor.
type socket struct {
	fd       int
	role     role
	interest uint32 // its events in the epoll set; zero if it is not there
	peer     *peer  // nil for the listener and for strangers
	opened   time.Duration

	transcript []byte // of the handshake so far, in both directions
}

const socketFlags = unix.SOCK_NONBLOCK | unix.SOCK_CLOEXEC

func (t *Transport) newSocket(address netip.Addr, r role) (*socket, error) {
	family := unix.AF_INET6
	if address.Is4() {
		family = unix.AF_INET
	}
	fd, err := unix.Socket(family, unix.SOCK_STREAM|socketFlags, 0)
	if err != nil {
		return nil, err
	}
	s := t.adopt(fd, r)
	return s, t.configure(s, address)
}

func (t *Transport) adopt(fd int, r role) *socket {
	t.sockets[fd] = &socket{fd: fd, role: r, opened: t.clock()}
	return t.sockets[fd]
}

// configure prepares a socket for talking to or from address. Accepted sockets inherit the result.
func (t *Transport) configure(s *socket, address netip.Addr) error {
	if address.IsLoopback() {
		// No queue can build up here, so the pacing of a default such as BBR would only cost time.
		// A host that forbids the change keeps its default.
		_ = unix.SetsockoptString(s.fd, unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno")
	}
	return errors.Join(
		unix.SetsockoptInt(s.fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1),
		t.keepAlive(s))
}

// await sets the events for which s is in the epoll set. With none, it leaves the set.
func (t *Transport) await(s *socket, events uint32) error {
	op := unix.EPOLL_CTL_MOD
	switch {
	case events == s.interest:
		return nil
	case events == 0:
		op = unix.EPOLL_CTL_DEL
	case s.interest == 0:
		op = unix.EPOLL_CTL_ADD
	}
	if err := unix.EpollCtl(t.epoll, op, s.fd, &unix.EpollEvent{Events: events, Fd: int32(s.fd)}); err != nil {
		return fmt.Errorf("epoll_ctl: %w", err)
	}
	s.interest = events
	return nil
}

// discard closes s, if there is one.
func (t *Transport) discard(s *socket) {
	if s == nil || s.role == closed {
		return
	}
	// Closing would not take it out of the set while a child between fork and exec holds it too.
	_ = t.await(s, 0)
	_ = unix.Close(s.fd)
	delete(t.sockets, s.fd)
	s.role = closed
}

var errHungUp = errors.New("the peer closed the connection")

// hear reads until the transcript has length bytes, and reports whether it does.
func (s *socket) hear(length int) (bool, error) {
	if have := len(s.transcript); have < length {
		s.transcript = slices.Grow(s.transcript, length-have)
		n, errno := recv(s.fd, s.transcript[have:length])
		s.transcript = s.transcript[:have+n]
		if n == 0 && errno != unix.EAGAIN {
			return false, readError(errno)
		}
	}
	return len(s.transcript) >= length, nil
}

// say writes a step of the handshake, which always fits the socket's buffer.
func (s *socket) say(step []byte) error {
	n, errno := send(s.fd, step)
	if n < len(step) {
		return cmp.Or(errno, unix.ENOBUFS)
	}
	s.transcript = append(s.transcript, step...)
	return nil
}

// readError explains a read that gave no bytes.
func readError(errno unix.Errno) error {
	if errno == 0 {
		return errHungUp
	}
	return errno
}

func sockaddr(at netip.AddrPort) unix.Sockaddr {
	if at.Addr().Is4() {
		return &unix.SockaddrInet4{Addr: at.Addr().As4(), Port: int(at.Port())}
	}
	return &unix.SockaddrInet6{Addr: at.Addr().As16(), Port: int(at.Port())}
}

const raiseDescriptors = "raise the limit on open files (ulimit -n)"

func outOfDescriptors(err error) bool {
	return errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE)
}

func withCure(err error) error {
	if outOfDescriptors(err) {
		return fmt.Errorf("%w: %s", err, raiseDescriptors)
	}
	return err
}
