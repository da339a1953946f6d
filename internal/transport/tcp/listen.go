package tcp

import (
	"errors"
	"math"
	"net/netip"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// maxStrangers bounds the accepted sockets that have yet to say who they are. A true peer that is
// shed among them dials again.
const maxStrangers = 64

// listener is the state of taking calls.
type listener struct {
	strangers []*socket // oldest first
	spare     *os.File  // given up in order to tell a caller that descriptors have run out
}

func (t *Transport) listen() (port uint16, err error) {
	at := t.addresses[0]
	s, err := t.newSocket(at, listening)
	if err != nil {
		return 0, err
	}
	if len(t.addresses) > 1 && at.Is4() {
		at = netip.IPv4Unspecified()
	} else if len(t.addresses) > 1 {
		at = netip.IPv6Unspecified()
	}
	if err := unix.Bind(s.fd, sockaddr(netip.AddrPortFrom(at, 0))); err != nil {
		return 0, err
	}
	// The kernel lowers the backlog to net.core.somaxconn.
	if err := errors.Join(unix.Listen(s.fd, math.MaxInt32), t.await(s, unix.EPOLLIN), t.reserveSpare()); err != nil {
		return 0, err
	}
	bound, err := unix.Getsockname(s.fd)
	switch bound := bound.(type) {
	case *unix.SockaddrInet4:
		port = uint16(bound.Port)
	case *unix.SockaddrInet6:
		port = uint16(bound.Port)
	}
	return port, err
}

func (t *Transport) reserveSpare() error {
	fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	if err == nil {
		t.spare = os.NewFile(uintptr(fd), "spare")
	}
	return err
}

func (t *Transport) releaseSpare() {
	if t.spare != nil {
		_ = t.spare.Close()
		t.spare = nil
	}
}

// accept takes a bounded number of calls, so that a flood cannot hold up messages.
func (t *Transport) accept(l *socket) {
	for taken := range maxStrangers {
		fd, _, err := unix.Accept4(l.fd, socketFlags)
		if outOfDescriptors(err) && taken == 0 { // later, there may be no caller at all
			t.makeRoom(l)
		}
		if err != nil {
			return
		}
		s := t.adopt(fd, stranger)
		t.strangers = append(t.strangers, s)
		if t.await(s, unix.EPOLLIN) != nil {
			t.dismiss(s)
			continue
		}
		t.hearHello(s)
		if len(t.strangers) > maxStrangers {
			t.shedOldest()
		}
	}
}

// makeRoom frees a descriptor for the next caller, or else tells it why it cannot be served.
func (t *Transport) makeRoom(l *socket) {
	if len(t.strangers) > 0 {
		t.shedOldest()
		return
	}
	t.releaseSpare()
	if fd, _, err := unix.Accept4(l.fd, socketFlags); err == nil {
		t.refuse(t.adopt(fd, stranger), noDescriptors)
	}
	_ = t.reserveSpare() // if another thread has taken the place, next time
}

// shedOldest gives the oldest stranger a last chance to speak.
func (t *Transport) shedOldest() {
	s := t.strangers[0]
	if t.hearHello(s); s.role == stranger {
		t.dismiss(s)
	}
}

func (t *Transport) unlistStranger(s *socket) {
	t.strangers = slices.DeleteFunc(t.strangers, func(other *socket) bool { return other == s })
}

func (t *Transport) dismiss(s *socket) {
	t.unlistStranger(s)
	t.discard(s)
}

func (t *Transport) refuse(s *socket, v verdict) {
	_ = s.say(refusal(v)) // a courtesy
	t.dismiss(s)
}

func (t *Transport) hearHello(s *socket) {
	whole, err := s.hear(helloEnd)
	if err == nil && len(s.transcript) >= bannerSize {
		if err = checkBanner(s.transcript); err != nil && !errors.Is(err, errNotWeft) {
			t.refuse(s, wrongVersion)
		}
	}
	if err != nil {
		t.dismiss(s)
	}
	if err != nil || !whole {
		return
	}

	h, v := parseHello(s.transcript, &t.job)
	if v != welcome {
		t.refuse(s, v)
		return
	}
	switch p := t.peer(int(h.from)); {
	case p.gone:
		t.refuse(s, givenUp)
	case p.conn != nil || h.attempt <= p.heard:
		t.dismiss(s)
	default:
		t.unlistStranger(s)
		t.discard(p.incoming)
		p.incoming, p.heard, s.peer, s.role = s, h.attempt, p, held
		if p.outgoing == nil || p.number < t.job.Self {
			t.answer(p)
			t.seek(p)
		}
	}
}

func (t *Transport) answer(p *peer) {
	s := p.incoming
	s.role = challenged
	if errors.Join(t.limitSilence(s, 1), s.say(challenge(&t.job.Token, s.transcript))) != nil {
		t.discard(s)
		p.incoming = nil
	}
}

// hearProof handles an event on a peer's call. On one that is held, any event is a hang-up or a breach.
func (t *Transport) hearProof(s *socket) {
	whole, err := s.hear(transcriptSize)
	if err == nil && (s.role == held && len(s.transcript) == helloEnd || s.role == challenged && !whole) {
		return
	}
	p := s.peer
	p.incoming = nil
	if whole && s.role == challenged && sealed(&t.job.Token, s.transcript) {
		t.establish(s)
		return
	}
	t.discard(s)
	t.seek(p)
}
