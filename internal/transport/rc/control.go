package rc

import (
	"fmt"

	"github.com/weft-hpc/weft/verbs"
)

// duties are the small requests that a connection owes, which wait for room like any other.
type duties uint8

const (
	dutyCredit    duties = 1 << iota // tell the peer how many of its fragments we have consumed
	dutyAsk                          // ask it for the same
	dutyGrant                        // tell it whether its lane is open
	dutyLaneCheck                    // read how many fragments it has begun
	dutyProbe                        // have its card acknowledge everything so far
	dutyGoodbye
)

// A notice is an empty send. Its immediate holds its kind above the low bits of the sender's
// consumed count. Notices need no credit: only a few can be unread, as each answers something.
const (
	noticeCredit = iota
	noticeAsk
	noticeGoodbye

	countBits = 24
	countMask = 1<<countBits - 1
)

// advance does what it can of p's pending work, and notes if some must wait for room.
func (t *Transport) advance(p *peer) {
	c := p.connection
	if c == nil || !c.established || p.cause != nil {
		return
	}
	if c.leaving && !c.saidGoodbye && c.idle() {
		c.owed |= dutyGoodbye
	}
	for c.owed != 0 && t.room(c) {
		duty := c.owed & -c.owed
		c.owed &^= duty
		t.perform(c, duty)
	}
	for room := true; room && c.usable() && p.queued.first != nil; {
		room = t.postPiece(c)
	}
	if c.owed != 0 || p.queued.first != nil && !c.leaving || c.goodbyeDelivered && c.heardGoodbye {
		t.await(p)
	}
}

func (t *Transport) await(p *peer) {
	if !p.waiting {
		p.waiting = true
		t.waiting = append(t.waiting, p)
	}
}

// resume gives each waiting peer a turn. Another goes first next time.
func (t *Transport) resume() {
	n := len(t.waiting)
	for _, p := range t.waiting[:n] {
		p.waiting = false
		if c := p.connection; c != nil && c.goodbyeDelivered && c.heardGoodbye && p.cause == nil {
			t.finishClosing(p)
		}
		t.advance(p)
	}
	if t.waiting = append(t.waiting[:0], t.waiting[n:]...); len(t.waiting) > 1 {
		first := t.waiting[0]
		t.waiting = append(append(t.waiting[:0], t.waiting[1:]...), first)
	}
}

func (t *Transport) perform(c *connection, duty duties) {
	w, r := t.request(c, forControl)
	notify := func(kind uint32) {
		w.Op, w.Immediate = verbs.SendImmediate, kind<<countBits|c.consumed&countMask
		c.advertised = c.consumed
	}
	switch duty {
	case dutyCredit:
		notify(noticeCredit)
	case dutyAsk:
		notify(noticeAsk)
		c.asked = c.sent
	case dutyGoodbye:
		notify(noticeGoodbye)
		c.saidGoodbye, r.purpose, t.awaited = true, forGoodbye, true
	case dutyGrant:
		w.Op, w.Buffer, w.Remote = verbs.Write, c.block.flag(c.state == laneOpen), c.remote.block.Add(grantOffset)
	case dutyLaneCheck:
		w.Op, w.Buffer, w.Remote = verbs.Read, c.block.Buffer(checkOffset, 1), c.remote.block.Add(begunOffset)
		r.purpose, t.awaited = forLaneCheck, true
	case dutyProbe:
		w.Op, w.Remote, t.awaited = verbs.Write, c.remote.block, true
	}
}

func (t *Transport) notice(c *connection, immediate uint32) {
	c.acknowledge(immediate)
	switch kind := immediate >> countBits; kind {
	case noticeCredit:
	case noticeAsk:
		c.owed |= dutyCredit
	case noticeGoodbye:
		c.leaving, c.heardGoodbye = true, true
	default:
		t.fail(c.peer, fmt.Errorf("it sent a notice of unknown kind %d", kind))
	}
}

// acknowledge takes the low bits of the peer's consumed count, unless they are old news.
func (c *connection) acknowledge(count uint32) {
	if gain := (count - c.acknowledged) & countMask; gain <= c.sent-c.acknowledged {
		c.acknowledged += gain
	}
}
