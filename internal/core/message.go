package core

import (
	"fmt"

	"github.com/weft-hpc/weft/internal/fault"
	"github.com/weft-hpc/weft/internal/match"
	"github.com/weft-hpc/weft/internal/mem"
	"github.com/weft-hpc/weft/internal/pool"
	"github.com/weft-hpc/weft/internal/transport"
)

// Status describes a message.
type Status struct{ Source, Tag, Count int }

// transfer is the part of an Op that sends or receives.
type transfer struct {
	entry   match.Entry[*Op] // queued while a receive waits for its message
	comm    *Comm
	parent  *Collective // nil for the program's own transfers
	buf     []byte
	element int
	grow    bool // the receive makes its own buffer
	age     int32
	into    int32   // which of its parent's buffers it makes
	report  *Status // the caller's
	status  Status
	failure error // to end with, once the data has been dealt with
	peer    *peer
	sending bool
	probing bool
	plain   bool // nobody will ask for the receive's status

	rendezvous *rendezvous // nil for an eager message; kept for reuse
}

func (t *transfer) reset() {
	t.comm, t.parent, t.buf, t.report, t.failure = nil, nil, nil, nil, nil
	t.plain, t.grow, t.sending, t.probing, t.age = false, false, false, false, 0
}

// message is one that has arrived, or begun to, before its receive.
type message struct {
	entry     match.Entry[*message]
	peer      *peer
	mailbox   *mailbox
	length    int
	signature uint32

	data   []byte // of an eager message
	buffer *pool.Buffer
	small  [32]byte

	offered bool
	flags   uint8
	number  uint32
	offer   offer
}

// mailbox matches one stream of messages.
type mailbox struct {
	receives match.Queue[*Op]
	messages match.Queue[*message]
}

const (
	// unreceivedLimit bounds the eager messages that a rank holds, shared equally among senders.
	unreceivedLimit = 32 << 20

	// messageOverhead is charged for each, besides its buffer.
	messageOverhead = 256
)

func charge(length int) int {
	if length <= len(message{}.small) {
		return messageOverhead
	}
	return messageOverhead + pool.Capacity(length)
}

// send starts a transfer to a rank that is known to be there. It returns nil if that has ended.
// A collective's tag is its turn.
func (c *Comm) send(buf []byte, p *peer, tag int, parent *Collective) *Op {
	e := c.engine
	e.traffic.count(p, len(buf), parent != nil)
	e.header = transport.Header{Kind: kindEager, Context: c.context, A: uint64(match.NewKey(c.rank, tag))}
	if parent != nil {
		e.header.Flags, e.header.B = flagCollective, uint64(parent.Signature)<<32
	}
	cost := charge(len(buf))
	if len(buf) > p.eagerLimit || cost > p.credit || len(buf) >= sharedOfferFrom && e.prefersOffer(p, buf) {
		op := c.newSend(buf, p, parent)
		op.offer()
		return op
	}
	p.credit -= cost
	progress, done := e.try(p, buf)
	if done {
		return nil
	}
	op := c.newSend(buf, p, parent)
	e.enqueue(p, buf, progress, op)
	return op
}

func (c *Comm) newTransfer(buf []byte, parent *Collective) *Op {
	op := c.engine.NewOp()
	op.comm, op.buf, op.parent = c, buf, parent
	c.pending++
	return op
}

func (c *Comm) newSend(buf []byte, p *peer, parent *Collective) *Op {
	op := c.newTransfer(buf, parent)
	op.peer, op.sending = p, true
	return op
}

// finish ends a transfer.
func (op *Op) finish(err error) {
	c, parent := op.comm, op.parent
	if err != nil && c != nil {
		err = c.FirstCause(err)
	}
	if op.report != nil {
		*op.report = op.status
	}
	if parent != nil {
		parent.transferEnded(op, err)
	} else {
		op.End(err)
	}
	if c != nil {
		c.settle()
	}
}

// received ends a receive whose data is in place.
func (op *Op) received() {
	if op.held {
		op.engine.Shm.Pause()
	}
	op.finish(op.failure)
}

// withdraw ends a receive or a probe that has not been matched.
func (op *Op) withdraw(err error) {
	op.queue().Remove(&op.entry)
	op.finish(err)
}

func (op *Op) queue() *match.Queue[*Op] {
	switch {
	case op.parent != nil:
		return &op.comm.collective.receives
	case op.probing:
		return &op.comm.probes
	}
	return &op.comm.user.receives
}

// receive starts op, which may end at once.
func (c *Comm) receive(op *Op, box *mailbox, key match.Key) {
	if c.engine.trace != nil {
		c.traceReceive(op, key)
	}
	if !box.messages.Empty() {
		if entry := box.messages.Message(key); entry != nil {
			op.take(entry.Value)
			return
		}
	}
	c.expect(op, &box.receives, key)
}

// expect queues a receive or a probe, unless its message can never come.
func (c *Comm) expect(op *Op, queue *match.Queue[*Op], key match.Key) {
	if c.troubled {
		if err := c.absence(key.Source()); err != nil {
			op.finish(err)
			return
		}
	}
	op.entry.Value, op.entry.Key = op, key
	queue.Push(&op.entry)
}

// matched tells a receive what its message is. It returns how many bytes of that it wants.
func (op *Op) matched(p *peer, key match.Key, length int, signature uint32) int {
	op.peer = p
	if op.grow {
		op.buf = mem.Make(length)
	}
	if op.parent != nil {
		if op.failure = op.parent.check(op, key.Source(), length, signature); op.failure != nil {
			return 0
		}
		return length
	}
	wanted := min(length, len(op.buf))
	op.describe(key, wanted, length)
	if wanted < length {
		op.failure = fmt.Errorf("%w: rank %d sent %d bytes with tag %d, and the buffer holds %d",
			fault.ErrTruncated, key.Source(), length, key.Tag(), wanted)
	}
	return wanted
}

// describe sets the status for n bytes of a message.
func (op *Op) describe(key match.Key, n, length int) {
	op.status = Status{Source: key.Source(), Tag: key.Tag()}
	if op.element == 0 {
		return
	}
	if op.status.Count = n / op.element; op.status.Count*op.element != n {
		op.failure = fault.Mismatch("rank %d sent %d bytes with tag %d, not a whole number of %d-byte elements",
			key.Source(), length, key.Tag(), op.element)
	}
}

// take gives a receive a message that came before it.
func (op *Op) take(m *message) {
	e, p := op.engine, m.peer
	wanted := op.matched(p, m.entry.Key, m.length, m.signature)
	switch {
	case m.offered:
		flags, number, offer := m.flags, m.number, m.offer
		e.forget(m)
		op.accept(flags, number, &offer, wanted)
	case p.in.message == m:
		p.await(arrival{header: p.in.header, op: op}, op.buf[:wanted], m.data[:m.length-p.in.left])
		e.forget(m)
	default:
		mem.Copy(op.buf[:wanted], m.data)
		e.forget(m)
		op.finish(op.failure)
	}
}

// route finds where an arriving message belongs: a receive, which it dequeues, or else a mailbox
// to wait in, or else an error for a message that nobody will want.
func (e *Engine) route(h *transport.Header) (*Op, *Comm, *mailbox, error) {
	c := e.recent
	if c.context != h.Context {
		if c = e.comm(h.Context); c == nil {
			return nil, nil, nil, e.excuse()
		}
	}
	key, box := match.Key(h.A), &c.user
	if h.Flags&flagCollective != 0 {
		box = &c.collective
	}
	if entry := box.receives.Receive(key); entry != nil {
		box.receives.Remove(entry)
		return entry.Value, c, box, nil
	}
	if box == &c.collective {
		return nil, c, box, c.unwanted(key, uint32(h.B>>32))
	}
	if c.closed {
		return nil, c, box, e.excuse()
	}
	return nil, c, box, nil
}

func (e *Engine) eagerArrived(p *peer, h *transport.Header, data []byte) {
	length := int(h.Length)
	op, c, box, err := e.route(h)
	switch {
	case op != nil && op.plain && len(data) == length && length == len(op.buf):
		e.repay(p, length)
		mem.Copy(op.buf, data)
		op.End(nil)
		c.settle()
	case op != nil:
		into := op.buf
		if wanted := op.matched(p, match.Key(h.A), length, uint32(h.B>>32)); op.grow || wanted < len(into) {
			into = op.buf[:wanted]
		}
		e.repay(p, length)
		if len(data) < length {
			p.await(arrival{header: *h, op: op}, into, data)
			return
		}
		mem.Copy(into, data)
		op.received()
	case err != nil:
		e.repay(p, length)
		p.await(arrival{header: *h}, nil, data)
	default:
		m := e.newMessage(p, h, length)
		if m.data = m.small[:]; length > len(m.small) {
			m.buffer = pool.Borrow(length)
			m.data = m.buffer.Bytes
		}
		if m.data = m.data[:length]; len(data) < length {
			p.await(arrival{header: *h, message: m}, m.data, data)
		} else {
			mem.Copy(m.data, data)
		}
		c.keep(m, box)
	}
}

func (e *Engine) newMessage(p *peer, h *transport.Header, length int) *message {
	m := e.messages.Get()
	m.entry.Value, m.entry.Key = m, match.Key(h.A)
	m.peer, m.length, m.signature, m.offered = p, length, uint32(h.B>>32), false
	return m
}

// keep queues a message for a later receive, and shows it to the probes that wait for it.
func (c *Comm) keep(m *message, box *mailbox) {
	m.mailbox = box
	box.messages.Push(&m.entry)
	for box == &c.user && !c.probes.Empty() {
		entry := c.probes.Receive(m.entry.Key)
		if entry == nil {
			return
		}
		entry.Value.describe(m.entry.Key, m.length, m.length)
		entry.Value.withdraw(entry.Value.failure)
	}
}

// forget dequeues and recycles a message.
func (e *Engine) forget(m *message) {
	m.mailbox.messages.Remove(&m.entry)
	if m.offered {
		delete(e.offers, offerID{m.peer.process, m.number})
	} else {
		e.repay(m.peer, m.length)
	}
	if in := &m.peer.in; in.message == m {
		in.message, in.into = nil, nil
	}
	m.buffer.Return()
	m.buffer, m.data, m.mailbox = nil, nil, nil
	e.messages.Put(m)
}

// discard forgets a message that will never be received, and tells a sender that waits why.
func (e *Engine) discard(m *message, why error) {
	if m.offered {
		e.decline(m.peer, m.number, why)
	}
	e.forget(m)
}

// repay returns an eager message's credit, a quarter of the quota at a time.
func (e *Engine) repay(p *peer, length int) {
	if p.owed += charge(length); p.owed >= e.quota/4 {
		e.tell(p, transport.Header{Kind: kindCredit, A: uint64(p.owed)}, nil)
		p.owed = 0
	}
}
