package reliable

import (
	"math/bits"
	"time"

	"github.com/weft-hpc/weft/internal/transport"
)

// ackEvery is how many packets may arrive before an acknowledgement stops waiting for a ride.
const ackEvery = maxWindow / 4

// receiver is the incoming half of a conversation.
type receiver struct {
	waiting        *packet       // those that came early, in order
	early          uint64        // bit i: expected+i is waiting
	ackAt          time.Duration // or zero
	expected       uint32
	remaining      uint32 // bytes of the unfinished message
	echo           uint16
	unacknowledged uint8
	ackDue         bool
}

// Receive takes one datagram, from anyone, and keeps no reference to it. It reports whether the Sink
// got data or a sender gained room. Call Advance before a batch of them, and Tick after.
func (e *Endpoint) Receive(datagram []byte) bool {
	h, body, ok := parse(datagram)
	if !ok || len(datagram) > e.config.MTU || !e.authentic(&h) {
		e.counters.Foreign++
		return false
	}
	p := e.meet(int(h.source))
	if p.gone {
		return false
	}
	if before(p.frontier, h.expected) {
		e.counters.Foreign++ // it acknowledges what was never sent
		return false
	}
	e.hear(p)
	worked := e.acknowledged(p, &h)
	if h.flags&flagAnswer != 0 {
		e.acknowledgeNow(p)
	}
	if len(body) > 0 && e.accept(p, &h, body) {
		worked = true
	}
	if h.flags&flagFarewell != 0 && !p.gone {
		e.lose(p, ErrFarewell)
	}
	return worked
}

// authentic checks h's tag without making any state for its sender.
func (e *Endpoint) authentic(h *header) bool {
	if uint64(h.source) >= uint64(len(e.peers)) {
		return false
	}
	if p := e.peers[h.source]; p != nil && !p.gone {
		return h.tag == p.tagIn
	}
	return h.tag == e.tagger.tag(int(h.source), e.config.Self, e.config.Nonce)
}

// accept delivers, keeps or discards a body, and reports whether it delivered.
func (e *Endpoint) accept(p *peer, h *header, body []byte) bool {
	if int16(h.stamp-p.echo) > 0 {
		p.echo = h.stamp
	}
	ahead := h.sequence - p.expected
	if ahead != 0 || p.early != 0 {
		e.acknowledgeNow(p) // the sender needs to know of a gap, of its repair, or of a lost answer
	}
	switch {
	case ahead >= maxWindow || p.early>>ahead&1 != 0:
		e.counters.Duplicates++
		return false
	case ahead > 0:
		e.keep(p, h.sequence, body)
		return false
	}
	e.deliver(p, body)
	for p.early&1 != 0 {
		k := p.waiting
		p.waiting = k.next
		e.deliver(p, k.body)
		e.pool.put(k)
	}
	return true
}

// keep holds a body that came early. With no buffer to spare it counts as lost; the packet that is
// expected needs none, so the conversation goes on.
func (e *Endpoint) keep(p *peer, sequence uint32, body []byte) {
	k := e.pool.get(bits.OnesCount64(p.early))
	if k == nil {
		return
	}
	k.sequence, k.body = sequence, append(k.body, body...)
	e.copied += uint64(len(body))
	link := &p.waiting
	for *link != nil && before((*link).sequence, sequence) {
		link = &(*link).next
	}
	k.next, *link = *link, k
	p.early |= 1 << (sequence - p.expected)
}

// deliver passes the expected body to the Sink, which may reply to p or drop it.
func (e *Endpoint) deliver(p *peer, body []byte) {
	p.expected++
	p.early >>= 1
	if p.unacknowledged++; p.unacknowledged >= ackEvery {
		e.acknowledgeNow(p)
	} else if p.ackAt == 0 {
		p.ackAt = e.now + ackDelay
		e.wakeBy(p, p.ackAt)
	}
	for len(body) > 0 && !p.gone {
		begins := p.remaining == 0
		if begins {
			if len(body) < transport.HeaderSize {
				e.lose(p, ErrProtocol)
				return
			}
			if e.incoming.Decode(body); e.incoming.Length > transport.MaxPayload {
				e.lose(p, ErrProtocol)
				return
			}
			p.remaining, body = e.incoming.Length, body[transport.HeaderSize:]
		}
		n := min(len(body), int(p.remaining))
		p.remaining -= uint32(n)
		e.copied += uint64(n)
		if begins {
			e.sink.Begin(int(p.id), &e.incoming, body[:n:n])
		} else {
			e.sink.More(int(p.id), body[:n:n])
		}
		body = body[n:]
	}
}

func (e *Endpoint) acknowledgeNow(p *peer) {
	p.ackDue = true
	e.ready.add(p)
}
