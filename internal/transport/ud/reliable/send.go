package reliable

import (
	"time"

	"github.com/weft-hpc/weft/internal/transport"
)

// reorderLimit is how many later transmissions may overtake a packet before it counts as lost.
const reorderLimit = 3

// sender is the outgoing half of a conversation.
type sender struct {
	congestion
	roundTrip

	head, tail *packet // unacknowledged, in order
	reserve    *reserve
	resendAt   time.Duration // or zero
	next       uint32        // the number of the next packet made
	frontier   uint32        // the number of the first packet never sent
	queued     int32
	flying     int32
	stamp      uint16
	backoff    uint8
	refused    bool // a Send waits for room
}

// Send takes as much of a message as there is room for, as transport.Transport's does. Messages that
// wait for the same Flush, or for the window, share packets.
func (e *Endpoint) Send(id int, h *transport.Header, payload []byte, progress int) (next int, done bool) {
	p := e.meet(id)
	if p.gone {
		return 0, true
	}
	if progress == 0 {
		// A message that fits a packet starts a new one rather than be cut.
		room := transport.HeaderSize + len(payload)
		if room > int(p.bodyLimit) {
			room = transport.HeaderSize
		}
		k := e.open(p, room)
		if k == nil {
			return 0, false
		}
		end := len(k.body)
		k.body = k.body[:end+transport.HeaderSize]
		h.Encode(k.body[end:])
		progress = transport.HeaderSize
	}
	for rest := payload[progress-transport.HeaderSize:]; len(rest) > 0; {
		k := e.open(p, 1)
		if k == nil {
			return progress, false
		}
		n := min(len(rest), p.room(k))
		k.body = append(k.body, rest[:n]...)
		e.copied += uint64(n)
		rest, progress = rest[n:], progress+n
	}
	return progress, true
}

func (p *peer) room(k *packet) int { return min(cap(k.body), int(p.bodyLimit)) - len(k.body) }

// open returns an unsent packet at the end of p's queue: the last if it has so much room, or else a
// new one. It fails only while p has packets to acknowledge, so no peer ever waits for another.
func (e *Endpoint) open(p *peer, room int) *packet {
	if k := p.tail; k != nil && k.state == unsent && p.room(k) >= room {
		return k
	}
	var k *packet
	if p.queued < 2*p.window {
		k = e.pool.get(int(p.queued))
	}
	switch {
	case k != nil:
	case p.head != nil:
		p.refused = true
		return nil
	default:
		if p.reserve == nil {
			p.reserve = new(reserve)
			p.reserve.body = p.reserve.storage[:0]
		}
		k = &p.reserve.packet
	}
	if p.head == nil {
		p.head = k
		e.busy++
		e.resumeWatch(p)
	} else {
		p.tail.next = k
	}
	p.tail, k.sequence = k, p.next
	p.next++
	p.queued++
	e.ready.add(p)
	return k
}

// Flush transmits what the windows allow. It reports false if the wire had no room for all of it.
func (e *Endpoint) Flush() bool {
	if e.ready.first != nil {
		e.Advance()
	}
	for e.ready.first != nil {
		if p := e.ready.take(); !p.gone && !e.serve(p) {
			e.ready.add(p)
			return false
		}
	}
	return true
}

// serve transmits p's packets, or else an acknowledgement if one is due.
func (e *Endpoint) serve(p *peer) bool {
	for k := p.head; k != nil && k.sequence-p.head.sequence < maxWindow; k = k.next {
		if k.state == inFlight {
			continue
		}
		// Everything else waits for the oldest packet, so the window never holds that one back.
		if p.flying >= p.window && k != p.head {
			break
		}
		if !e.launch(p, k) {
			return false
		}
	}
	return !p.ackDue || e.transmit(p, 0, nil)
}

func (e *Endpoint) launch(p *peer, k *packet) bool {
	if k.state == missing || p.refused || p.flying >= p.window/2 {
		p.flags |= flagAnswer
	}
	p.stamp++
	if !e.transmit(p, k.sequence, k.body) {
		p.stamp--
		return false
	}
	if k.state == missing {
		e.counters.Retransmissions++
	} else {
		p.frontier++
	}
	k.state, k.stamp, k.sentAt = inFlight, p.stamp, e.now
	p.flying++
	if p.resendAt == 0 {
		e.restartTimeout(p)
	}
	return true
}

// transmit sends one packet, which acknowledges all that has arrived.
func (e *Endpoint) transmit(p *peer, sequence uint32, body []byte) bool {
	h := header{
		flags: p.flags, stamp: p.stamp, echo: p.echo, source: uint32(e.config.Self),
		sequence: sequence, expected: p.expected, early: p.early, tag: p.tagOut,
	}
	h.encode(&e.outgoing)
	if !e.wire.Transmit(p.route, e.outgoing[:], body) {
		return false
	}
	e.copied += uint64(len(body))
	p.flags, p.ackDue, p.ackAt, p.unacknowledged = 0, false, 0, 0
	return true
}

// acknowledged frees the packets that h covers and marks those that it shows to be lost. It reports
// whether any were freed.
func (e *Endpoint) acknowledged(p *peer, h *header) bool {
	var freed int32
	var previous *packet
	windowInUse := 2*p.flying >= p.window
	for link := &p.head; *link != nil && (*link).state != unsent; {
		k := *link
		if !h.covers(k.sequence) {
			if e.overtaken(p, k, h.echo) {
				p.shrink(k.sequence, p.frontier)
				e.resend(p, k)
			}
			previous, link = k, &k.next
			continue
		}
		if k.stamp == h.echo {
			// Until such a sample comes, the backoff stays: the estimate may be far too short.
			p.observe(e.now - k.sentAt)
			p.backoff = 0
		}
		if k.state == inFlight {
			p.flying--
		}
		if *link = k.next; k == p.tail {
			p.tail = previous
		}
		e.pool.put(k)
		freed++
	}
	if freed == 0 {
		return false
	}
	if windowInUse {
		p.grow(freed)
	}
	p.queued -= freed
	p.resendAt, p.refused = 0, false
	if p.head == nil {
		p.recovery = p.frontier // or it would seem to lie ahead again after 2³¹ packets
		e.busy--
		return true
	}
	if before(p.recovery, p.head.sequence) {
		p.recovery = p.head.sequence
	}
	e.restartTimeout(p)
	e.ready.add(p)
	return true
}

// overtaken reports whether k is missing although transmission echo, made well after it, arrived.
func (e *Endpoint) overtaken(p *peer, k *packet, echo uint16) bool {
	lead := int16(echo - k.stamp)
	return k.state == inFlight && (lead >= reorderLimit || lead > 0 && e.now-k.sentAt > p.timeout(0))
}

func (e *Endpoint) resend(p *peer, k *packet) {
	if k.state == inFlight {
		k.state = missing
		p.flying--
	}
	e.ready.add(p)
}
