package core

import (
	"math"

	"github.com/weft-hpc/weft/internal/fault"
	"github.com/weft-hpc/weft/internal/match"
	"github.com/weft-hpc/weft/internal/mem"
	"github.com/weft-hpc/weft/internal/pool"
)

// The special ranks and tag of package weft.
const (
	AnySource = math.MinInt32 + 1 + iota
	AnyTag
	NoRank
)

// noStatus is the status of a receive from NoRank.
var noStatus = Status{Source: NoRank, Tag: AnyTag}

// CheckRank returns an error unless rank is in the communicator.
func (c *Comm) CheckRank(rank int) error {
	if uint(rank) >= uint(len(c.processes)) {
		return c.rankOutOfRange(rank)
	}
	return nil
}

func (c *Comm) rankOutOfRange(rank int) error {
	return fault.Invalid("rank %d is not between 0 and %d", rank, len(c.processes)-1)
}

func tagOutOfRange(tag int) error {
	return fault.Invalid("tag %d is not between 0 and %d", tag, math.MaxInt32)
}

func (c *Comm) checkSend(to, tag int) error {
	switch {
	case c.closed:
		return fault.ErrClosed
	case uint(tag) > math.MaxInt32:
		return tagOutOfRange(tag)
	case uint(to) < uint(len(c.processes)) || to == NoRank:
		return nil
	}
	return c.rankOutOfRange(to)
}

func (c *Comm) checkReceive(from, tag int) (match.Key, error) {
	switch {
	case c.closed:
		return 0, fault.ErrClosed
	case tag == AnyTag:
		tag = match.Any
	case uint(tag) > math.MaxInt32:
		return 0, tagOutOfRange(tag)
	}
	switch {
	case uint(from) < uint(len(c.processes)):
		return match.NewKey(from, tag), nil
	case from == AnySource || from == NoRank:
		return match.NewKey(match.Any, tag), nil
	}
	return 0, c.rankOutOfRange(from)
}

// startSend returns the send's operation, or nil if it has ended.
func (c *Comm) startSend(buf []byte, to, tag int) (*Op, error) {
	if err := c.checkSend(to, tag); err != nil || to == NoRank {
		return nil, err
	}
	p := c.peer(to)
	if p.credit < charge(len(buf)) && len(buf) <= p.eagerLimit {
		c.engine.Poll() // credit may be waiting
	}
	if c.troubled {
		if err := c.absence(to); err != nil {
			return nil, err
		}
	}
	if c.engine.trace != nil {
		return c.tracedSend(buf, p, tag), nil
	}
	return c.send(buf, p, tag, nil), nil
}

// Send returns when buf is reusable.
func (c *Comm) Send(buf []byte, to, tag int) error {
	e := c.engine
	e.Enter()
	op, err := c.startSend(buf, to, tag)
	if op != nil {
		err = e.Await(op.Request())
	} else if e.unflushed {
		e.Flush()
	}
	e.Leave()
	return err
}

// Isend starts a send.
func (c *Comm) Isend(buf []byte, to, tag int) (r Request) {
	e := c.engine
	e.Enter()
	switch op, err := c.startSend(buf, to, tag); {
	case err != nil:
		r = Failed(err)
	case op != nil:
		r = op.Request()
		e.Flush()
	case e.unflushed && to != NoRank:
		r = e.flushSoon(c.peer(to))
	}
	e.Leave()
	return r
}

// Irecv starts a receive of elements of the given size.
func (c *Comm) Irecv(buf []byte, element, from, tag int, status *Status) (r Request) {
	e := c.engine
	e.Enter()
	switch key, err := c.checkReceive(from, tag); {
	case err != nil:
		r = Failed(err)
	case from != NoRank:
		op := c.newTransfer(buf, nil)
		op.element, op.report, op.status, r = element, status, Status{}, op.Request()
		op.plain = status == nil && e.trace == nil
		c.receive(op, &c.user, key)
		if e.unflushed && e.corked == nil {
			e.Flush()
		}
	case status != nil:
		*status = noStatus
	}
	e.Leave()
	return r
}

// Receipt is how a blocking receive treats its message.
type Receipt uint8

// The receipts.
const (
	IntoBuffer Receipt = iota
	IntoNewBuffer
	LookOnly
)

// Recv blocks for a message, and returns the buffer that it went into.
func (c *Comm) Recv(buf []byte, element, from, tag int, how Receipt) (data []byte, status Status, err error) {
	e := c.engine
	e.Enter()
	key, err := c.checkReceive(from, tag)
	switch {
	case err != nil:
	case from == NoRank:
		status = noStatus
	case how == IntoBuffer && c.express(buf, element, key, &status):
	default:
		data, status, err = e.collect(c.startHeld(buf, element, key, how))
	}
	e.Leave()
	return data, status, err
}

// express receives a short message straight from the inbox, if it is the next to come and nothing
// else is going on. That is most blocking receives, and it spares them an operation and a wait.
func (c *Comm) express(buf []byte, element int, key match.Key, status *Status) bool {
	e := c.engine
	if e.pending > 0 || c.troubled || !c.user.messages.Empty() || e.trace != nil || element == 0 {
		return false
	}
	if e.Network.Transport != nil && (key.Source() == match.Any || !c.peer(key.Source()).near()) {
		return false
	}
	process, h, data := e.Shm.Peek(e.expressPatience)
	if h == nil || h.Kind != kindEager || h.Flags != 0 || h.Context != c.context || !key.Matches(match.Key(h.A)) {
		return false
	}
	count := int(uint32(len(data)) / uint32(element))
	if len(data) > len(buf) || count*element != len(data) {
		return false
	}
	*status = Status{Source: match.Key(h.A).Source(), Tag: match.Key(h.A).Tag(), Count: count}
	mem.Copy(buf, data)
	e.Shm.Consume()
	e.repay(e.peer(process), len(data))
	return true
}

// startHeld starts a receive whose caller will collect it.
func (c *Comm) startHeld(buf []byte, element int, key match.Key, how Receipt) Request {
	op := c.newTransfer(buf, nil)
	op.element, op.grow, op.held, op.status = element, how == IntoNewBuffer, true, Status{}
	r := op.Request()
	if how != LookOnly {
		c.receive(op, &c.user, key)
	} else if entry := c.user.messages.Message(key); entry != nil {
		op.describe(entry.Key, entry.Value.length, entry.Value.length)
		op.finish(op.failure)
	} else {
		op.probing = true
		c.expect(op, &c.probes, key)
	}
	return r
}

func (e *Engine) collect(r Request) ([]byte, Status, error) {
	err := e.Await(r)
	data, status := r.op.buf, r.op.status
	r.op.release()
	if e.unflushed {
		e.Flush()
	}
	return data, status, err
}

// Sendrecv sends and receives at once. Neither starts unless both are valid.
func (c *Comm) Sendrecv(dst []byte, element, from int, src []byte, to, tag int) (Status, error) {
	e := c.engine
	e.Enter()
	defer e.Leave()
	key, err := c.checkReceive(from, tag)
	if err == nil {
		err = c.checkSend(to, tag)
	}
	if err != nil {
		return Status{}, err
	}
	if mem.Overlap(dst, src) {
		before := pool.Borrow(len(src))
		defer before.Return()
		src = before.Bytes[:mem.Copy(before.Bytes, src)]
	}
	var sent, received Request
	op, sendErr := c.startSend(src, to, tag)
	if sendErr != nil {
		return Status{}, sendErr
	} else if op != nil {
		sent = op.Request()
	}
	status := noStatus
	if e.Flush(); op == nil && from != NoRank && c.express(dst, element, key, &status) {
		return status, nil
	}
	if from != NoRank {
		received = c.startHeld(dst, element, key, IntoBuffer)
	}
	if sendErr = e.Await(sent); from != NoRank {
		if sendErr != nil && received.op.entry.Queued() {
			received.op.withdraw(sendErr)
		}
		_, status, err = e.collect(received)
	}
	if err == nil {
		err = sendErr
	}
	return status, err
}
