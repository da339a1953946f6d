package window

import (
	"github.com/weft-hpc/weft/internal/core"
	"github.com/weft-hpc/weft/internal/fault"
	"github.com/weft-hpc/weft/internal/mem"
)

func checkSignal(signal int) error {
	if uint(signal) >= Signals {
		return fault.Invalid("signal %d is not between 0 and %d", signal, Signals-1)
	}
	return nil
}

// PutSignal copies src into a rank's window and then adds one to a counter there. It is done with
// src on return.
func (w *Window) PutSignal(src []byte, rank, offset, number int) error {
	t, at, err := w.locate(rank, offset, len(src))
	if err == nil {
		err = checkSignal(number)
	}
	if t == nil || err != nil {
		return err
	}
	if w.trace != nil {
		defer t.traceTransfer("PutSignal", len(src))()
	}
	if t.mapped() {
		mem.Copy(t.near.data[at:], src)
		t.near.raise(number)
		return t.landed()
	}
	// Data and signal follow one path, on which parcels keep their order. RDMA would not.
	e := w.engine
	e.Enter()
	defer e.Leave()
	if t.unacked.Len() > 0 {
		e.Poll() // a program that only signals may never wait, and so never get its parcels back
	}
	e.CountWindow(t.process, len(src))
	x := contiguous(put, 0, src, nil, at)
	inPlace := t.attach && len(src) >= singleFrom
	for r, from := range x.pieces(1, batchLimit) {
		if err := t.throttle(); err != nil {
			return err
		}
		if operand, _ := x.buffers(&r, from); inPlace {
			t.addSingle(r, operand, nil)
		} else {
			t.add(r, operand, nil)
		}
	}
	if t.shut {
		return t.throttle()
	}
	t.add(record{code: signal, offset: uint64(number)}, nil, nil)
	if t.attach {
		return e.Await(t.flush())
	}
	t.seal()
	t.launch()
	e.Flush()
	return t.err
}

// Signal returns a request that ends when one of this rank's counters reaches count.
func (w *Window) Signal(signal int, count uint64) core.Request {
	w.engine.Enter()
	defer w.engine.Leave()
	if w.closed.Load() {
		return core.Failed(fault.ErrClosed)
	} else if err := checkSignal(signal); err != nil {
		return core.Failed(err)
	}
	reached := condition{word: &w.own.control.signals[signal], value: count}
	if reached.holds() {
		handOff()
		return core.Request{}
	}
	r := w.await(w.own, reached)
	if w.trace != nil {
		w.traceSignal(r, signal)
	}
	return r
}
