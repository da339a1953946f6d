package core

import (
	"slices"

	"github.com/weft-hpc/weft/internal/pool"
	"github.com/weft-hpc/weft/internal/transport"
)

// peer is this process's state for another that it has dealt with, or for itself.
type peer struct {
	process    int
	member     int // in this host's group, or -1
	via        transport.Transport
	eagerLimit int

	outbox     pool.Queue[*outgoing] // what the transport had no room for
	backlogged bool
	flushedAt  uint64 // the poll count at the last flush for a non-blocking send to it

	credit int // bytes of eager messages that it can still take
	owed   int // credit that it has not been given back
	in     arrival

	uninvited int // sends offered to it on this host, for which it has yet to say where they go

	left     bool  // it has closed its world
	told     bool  // that this process has
	resigned bool  // it declared its own failure
	cause    error // of its death
	err      error // for calls that need it, once it is dead or gone
}

func (p *peer) near() bool { return p.member >= 0 }

func (e *Engine) peer(process int) *peer {
	if p := e.peers[process]; p != nil {
		return p
	}
	return e.newPeer(process)
}

func (e *Engine) newPeer(process int) *peer {
	p := &peer{process: process, member: e.Shm.Member(process), via: e.Shm, credit: e.quota}
	if !p.near() {
		p.via = e.Network.Transport
	}
	p.eagerLimit = min(p.via.Traits().EagerLimit, transport.MaxPayload)
	e.peers[process] = p
	return p
}

// Sender lends a payload to the engine.
type Sender interface {
	// Sent ends the loan: the transport has taken the message, or err says why it never will.
	Sent(err error)
}

type outgoing struct {
	header   transport.Header
	payload  []byte
	progress int
	sender   Sender
	copied   *pool.Buffer // holds the payload if there is no sender
}

// post sends the message e.header and reports whether it has gone. If not it is queued, and the
// payload is lent by sender, or copied if that is nil.
func (e *Engine) post(p *peer, payload []byte, sender Sender) bool {
	progress, done := e.try(p, payload)
	if !done {
		e.enqueue(p, payload, progress, sender)
	}
	return done
}

// try gives the transport as much of the message e.header as may go now.
func (e *Engine) try(p *peer, payload []byte) (progress int, done bool) {
	e.header.Length = uint32(len(payload))
	if p.backlogged || p.err != nil {
		return 0, p.err != nil
	}
	if p.near() {
		return e.Shm.Send(p.process, &e.header, payload, 0)
	}
	e.unflushed = true
	return p.via.Send(p.process, &e.header, payload, 0)
}

func (e *Engine) enqueue(p *peer, payload []byte, progress int, sender Sender) {
	o := e.outgoings.Get()
	*o = outgoing{header: e.header, payload: payload, progress: progress, sender: sender}
	o.header.Length = uint32(len(payload))
	if sender == nil && len(payload) > 0 {
		o.copied = pool.Borrow(len(payload))
		o.payload = o.copied.Bytes
		copy(o.payload, payload)
	}
	p.outbox.Push(o)
	if !p.backlogged {
		p.backlogged = true
		e.backlog = append(e.backlog, p)
	}
}

// tell sends a control message.
func (e *Engine) tell(p *peer, h transport.Header, payload []byte) {
	e.header = h
	e.post(p, payload, nil)
}

// urge sends a control message that this process will wait for p to act on.
func (e *Engine) urge(p *peer, h transport.Header, payload []byte) {
	e.tell(p, h, payload)
	e.expect(p)
}

func (e *Engine) expect(p *peer) {
	if p.near() {
		e.Shm.Expect(p.process)
	}
}

// summon sends a control message that p must see even if nobody here waits.
func (e *Engine) summon(p *peer, h transport.Header, payload []byte) {
	e.tell(p, h, payload)
	if p.near() && p.err == nil {
		e.Shm.Summon(p.member)
	}
}

// Post sends a Service's message, and reports whether it has gone; see Sender if it has not. With
// a nil sender the payload is copied. The caller holds the lock.
func (e *Engine) Post(process int, h transport.Header, payload []byte, sender Sender) bool {
	e.header = h
	return e.post(e.peer(process), payload, sender)
}

// Expect says that this process will wait for another to act on what it was sent. The caller holds
// the lock.
func (e *Engine) Expect(process int) { e.expect(e.peer(process)) }

// Backlogged reports whether messages for a process are waiting for room. The caller holds the lock.
func (e *Engine) Backlogged(process int) bool { return e.peer(process).backlogged }

func (e *Engine) pollBacklog() bool {
	worked := false
	for i := 0; i < len(e.backlog); i++ { //nolint:intrange // senders may add to it
		worked = e.pump(e.backlog[i]) || worked
	}
	e.backlog = slices.DeleteFunc(e.backlog, func(p *peer) bool {
		p.backlogged = p.outbox.Len() > 0
		return !p.backlogged
	})
	return worked
}

// pump sends what was queued for p. What senders queue meanwhile waits, so that polls stay short.
func (e *Engine) pump(p *peer) (worked bool) {
	for n := p.outbox.Len(); n > 0 && p.outbox.Len() > 0; n-- {
		o := p.outbox.At(0)
		if p.err == nil {
			e.unflushed = e.unflushed || !p.near()
			progress, done := p.via.Send(p.process, &o.header, o.payload, o.progress)
			if !done {
				worked, o.progress = worked || progress != o.progress, progress
				return worked
			}
		}
		p.outbox.Pop()
		sender := o.sender
		o.copied.Return()
		*o = outgoing{}
		e.outgoings.Put(o)
		if sender != nil {
			sender.Sent(p.err)
		}
		worked = true
	}
	return worked
}
