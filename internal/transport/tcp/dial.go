package tcp

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"golang.org/x/sys/unix"
)

// maxRedials bounds the quick hang-ups that a dialler takes from one address.
const maxRedials = 50

// meeting is the state of making a connection. If both ends dial at once, the call of the lower
// process wins. No message is written before the handshake ends, so the loser carries none.
type meeting struct {
	wanted     bool    // this process has something to send
	outgoing   *socket // our call
	incoming   *socket // the peer's, once its hello is checked
	attempt    uint32  // of our latest hello
	heard      uint32  // the attempt in the peer's latest hello
	candidates []netip.AddrPort
	redials    int      // of candidates[0]
	failures   []string // of the candidates before it
}

// seek takes the next step towards a connection, after anything that may have ended a call.
func (t *Transport) seek(p *peer) {
	for !p.gone && p.conn == nil && p.outgoing == nil {
		switch {
		case p.incoming != nil && p.incoming.role == held:
			t.answer(p)
		case p.incoming != nil || !p.wanted:
			return
		case len(p.candidates) > 0:
			t.dial(p)
		case len(p.failures) > 0:
			t.fail(p, fmt.Errorf("cannot connect to %s", strings.Join(p.failures, "; nor to ")))
		default:
			t.lookUp(p)
		}
	}
}

func (t *Transport) lookUp(p *peer) {
	card, err := t.job.Card(p.number)
	if err == nil {
		p.candidates, err = parseCard(card)
	}
	if err != nil {
		t.fail(p, fmt.Errorf("finding process %d: %w", p.number, err))
		return
	}
	p.candidates = likeliest(p.candidates, t.addresses)
}

func (t *Transport) dial(p *peer) {
	s, err := t.newSocket(p.candidates[0].Addr(), connecting)
	p.outgoing = s
	p.attempt++
	if err == nil {
		s.peer = p
		err = t.limitSilence(s, len(p.failures)+len(p.candidates))
	}
	if err == nil {
		err = unix.Connect(s.fd, sockaddr(p.candidates[0]))
	}
	if err == nil || errors.Is(err, unix.EINPROGRESS) {
		err = t.greet(s)
	}
	if err != nil {
		t.hangUp(p, err)
	}
}

// advanceCall handles an event on our call.
func (t *Transport) advanceCall(s *socket) {
	step := t.greet
	if s.role == greeting {
		step = t.prove
	}
	if err := step(s); err != nil {
		t.hangUp(s.peer, err)
		t.seek(s.peer)
	}
}

// greet sends the hello if the connection is made. Writing is also how its failure shows.
func (t *Transport) greet(s *socket) error {
	err := s.say(hello{uint32(t.job.Self), uint32(s.peer.number), s.peer.attempt}.encode(&t.job.Token))
	switch {
	case errors.Is(err, unix.EAGAIN):
		return t.await(s, unix.EPOLLOUT)
	case err != nil:
		return err
	}
	s.role = greeting
	return errors.Join(t.limitSilence(s, 1), t.await(s, unix.EPOLLIN))
}

// prove checks the challenge as far as it has come, and answers it once it is whole.
func (t *Transport) prove(s *socket) error {
	if whole, err := s.hear(helloEnd + bannerSize); !whole {
		return err
	}
	if err := checkBanner(s.transcript[helloEnd:]); err != nil {
		return err
	}
	if whole, err := s.hear(verdictEnd); !whole {
		return err
	}
	if v := verdict(s.transcript[verdictEnd-1]); v != welcome {
		return v
	}
	if whole, err := s.hear(challengeEnd); !whole {
		return err
	}
	if !sealed(&t.job.Token, s.transcript) {
		return wrongToken
	}
	if err := s.say(seal(&t.job.Token, s.transcript)); err != nil {
		return err
	}
	s.peer.outgoing = nil
	t.establish(s)
	return nil
}

// hangUp ends our call, and moves on to the next address unless this one deserves another try.
func (t *Transport) hangUp(p *peer, cause error) {
	s := p.outgoing
	p.outgoing = nil
	t.discard(s)

	// A listener sheds callers that are silent for long, or in a flood. That says nothing against
	// the address, least of all if it was this process that took its time.
	if errors.Is(cause, errHungUp) || errors.Is(cause, unix.ECONNRESET) || errors.Is(cause, unix.EPIPE) {
		if t.clock()-s.opened < t.patience/maxRedials {
			p.redials++
		}
		if p.redials < maxRedials {
			return
		}
	}
	if errors.Is(cause, unix.ETIMEDOUT) || errors.Is(cause, unix.EHOSTUNREACH) || errors.Is(cause, unix.ENETUNREACH) {
		cause = fmt.Errorf("%w (if the host is up, check its firewall, or choose a network with WEFT_INTERFACE)", cause)
	}
	p.failures = append(p.failures, fmt.Sprintf("%s: %v", p.candidates[0], withCure(cause)))
	p.candidates, p.redials = p.candidates[1:], 0
}

// establish makes s, which is no longer part of the meeting, the connection to its peer.
func (t *Transport) establish(s *socket) {
	p := s.peer
	t.endMeeting(p)
	p.conn, s.role, s.transcript = s, established, nil
	t.stats.Connections++
	if err := t.limitSilence(s, 0); err != nil {
		t.fail(p, err)
		return
	}
	t.watch(p)
	t.unblock(p)
}

func (t *Transport) endMeeting(p *peer) {
	t.discard(p.outgoing)
	t.discard(p.incoming)
	p.meeting = meeting{}
}
