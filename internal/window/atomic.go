package window

import (
	"cmp"

	"github.com/weft-hpc/weft/internal/core"
	"github.com/weft-hpc/weft/internal/kernel"
	"github.com/weft-hpc/weft/internal/mem"
	"github.com/weft-hpc/weft/internal/pool"
)

// FetchOp combines operand into one element and copies its previous value to old. It keeps neither,
// so they may be borrowed from the stack.
func (w *Window) FetchOp(old, operand []byte, rank, offset int, op kernel.Op) error {
	if kernel.For(w.element.typ, op) == nil && !w.closed.Load() {
		return w.checkOp(op)
	}
	return w.fetch(record{code: getAccumulate, op: op}, old, operand, rank, offset)
}

// CompareAndSwap is like FetchOp. Its operand is the expected element and then the new one.
func (w *Window) CompareAndSwap(old, operand []byte, rank, offset int) error {
	return w.fetch(record{code: compareAndSwap}, old, operand, rank, offset)
}

func (w *Window) fetch(r record, old, operand []byte, rank, offset int) error {
	t, at, err := w.locate(rank, offset, len(old))
	if t == nil || len(old) == 0 {
		return err
	}
	r.offset, r.length = uint64(at), uint32(len(old))
	if !t.direct || w.cardAtomics {
		return t.fetchSlowly(r, old, operand)
	}
	t.near.apply(&r, operand, old)
	t.noteStore()
	if r.op == kernel.NoOp || r.code == compareAndSwap {
		w.polled()
	}
	return t.landed()
}

// polled follows a call with which the program may be polling. What it waits for may need this
// process's engine, or its core.
func (w *Window) polled() {
	const patience = 512
	if w.served {
		w.engine.Enter()
		w.engine.Poll()
		w.engine.Leave()
	}
	if w.idlePolls.Add(1)%patience == 0 {
		w.engine.GiveWay()
	}
}

func (t *target) fetchSlowly(r record, old, operand []byte) error {
	if t.mapped() {
		defer t.window.polled() // WEFT_CHECK and WEFT_TRACE bring polling loops this way
	}
	buffer := pool.Borrow(len(old) + len(operand))
	defer buffer.Return()
	x := contiguous(r.code, r.op, buffer.Bytes[len(old):], buffer.Bytes[:len(old)], int(r.offset))
	x.block = len(old)
	copy(x.operand, operand)
	// It is ordered after this origin's earlier accumulates.
	err := t.release(code.atomic)
	if err == nil {
		err = cmp.Or(t.issue(x), t.complete())
	}
	if err == nil {
		copy(old, x.result)
	}
	return err
}

// cardWait is an atomic operation that the card is executing.
type cardWait struct {
	target *target
	op     *core.Op
	parcel *parcel // empty, for Close to wait for
	old    uint64
}

func (c *cardWait) Complete(err error) {
	c.op.End(c.target.cardFailure(err))
	c.parcel.end(nil)
}

// issueOnCard executes an atomic transfer an element at a time, with the card's atomics. They are
// not atomic against a processor, so even this rank's own memory is reached through the card.
func (t *target) issueOnCard(x *transfer) error {
	e := t.window.engine
	e.Enter()
	defer e.Leave()
	e.CountWindow(t.process, x.count*x.block)
	wait := t.window.service.cardWaits.Get()
	defer t.window.service.cardWaits.Put(wait)
	wait.target = t
	for r, from := range x.pieces(8, 8) {
		operand, result := x.buffers(&r, from)
		if err := wait.execute(&r, operand); err != nil {
			return err
		}
		copy(result, mem.Borrow(&wait.old))
	}
	return nil
}

func (c *cardWait) execute(r *record, operand []byte) error {
	t := c.target
	e, at := t.window.engine, t.remote(int(r.offset))
	var values [2]uint64
	copy(mem.Borrow(&values), operand)
	for guess := uint64(0); t.refusal() == nil; guess = c.old {
		c.op, c.parcel = e.NewOp(), t.newParcel()
		t.parcels.Push(c.parcel)
		request, settled := c.op.Request(), true
		switch {
		case r.code == compareAndSwap:
			e.Network.RDMA.CompareSwap(t.process, &c.old, at, values[0], values[1], c)
		case r.op == kernel.Sum || r.op == kernel.NoOp:
			e.Network.RDMA.FetchAdd(t.process, &c.old, at, values[0], c)
		default:
			next := guess
			r.execute(t.window.element.typ, mem.Borrow(&next), operand, nil)
			e.Network.RDMA.CompareSwap(t.process, &c.old, at, guess, next, c)
			settled = false
		}
		e.FlushRDMA()
		if err := e.Await(request); err != nil || settled || c.old == guess {
			return err
		}
	}
	return t.refusal()
}
