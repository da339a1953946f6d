package window

import (
	"cmp"
	"slices"
	"sync/atomic"

	"github.com/weft-hpc/weft/internal/core"
	"github.com/weft-hpc/weft/internal/fault"
	"github.com/weft-hpc/weft/internal/kernel"
)

// fence makes this goroutine's stores to mapped memory visible before its later loads.
func fence() {
	kernel.Fence()
	handOff()
}

// Flush completes every earlier operation on a rank.
func (w *Window) Flush(rank int) error {
	t, err := w.target(rank)
	switch {
	case t == nil:
		return w.flushFailed(rank, err)
	case t.direct:
		// After reads alone there is nothing to wait for. The swap is the fence.
		if !kernel.StoresInOrder {
			fence()
		} else if atomic.LoadUint32(&t.stored) != 0 {
			atomic.SwapUint32(&t.stored, 0)
			handOff()
		}
		return nil
	}
	if w.trace != nil {
		defer t.traceCall("Flush")()
	}
	return cmp.Or(t.release(anyCode), t.complete())
}

// flushFailed waits until a failed target's buffers are free, and returns err.
func (w *Window) flushFailed(rank int, err error) error {
	if uint(rank) < uint(len(w.targets)) {
		if t := w.targets[rank].Load(); t != nil {
			_ = t.complete()
		}
	}
	return err
}

// FlushLocal makes the buffers of every earlier operation on a rank reusable.
func (w *Window) FlushLocal(rank int) error {
	t, err := w.target(rank)
	if t == nil {
		return w.flushFailed(rank, err)
	} else if t.direct {
		return nil
	}
	// What has a result has to happen. The rest is held on, as a copy.
	if err := t.release(func(c code) bool { return c != put }); err != nil {
		return err
	}
	w.engine.Enter()
	defer w.engine.Leave()
	for ; t.kept < len(t.held) && t.held[t.kept].code == put; t.kept++ {
		t.held[t.kept].operand = slices.Clone(t.held[t.kept].operand)
	}
	if t.borrows() {
		return w.engine.Await(t.flush())
	}
	return t.err
}

// borrows reports whether any unfinished parcel uses the program's buffers.
func (t *target) borrows() bool {
	for i := t.parcels.Len() - 1; i >= 0; i-- {
		if p := t.parcels.At(i); !p.done && (len(p.batch) == 0 || p.fetched > 0) {
			return true
		}
	}
	return t.open != nil && t.open.fetched > 0
}

// FlushAll is Flush for every rank.
func (w *Window) FlushAll() error {
	if w.closed.Load() {
		return fault.ErrClosed
	}
	if w.trace != nil {
		defer w.traceCall("FlushAll")()
	}
	return w.flushAll()
}

func (w *Window) flushAll() (err error) {
	defer fence()
	e := w.engine
	var some [8]*target
	e.Enter()
	busy := append(some[:0], w.busy...)
	e.Leave()
	if len(busy) == 0 {
		return nil
	}
	for _, t := range busy {
		err = cmp.Or(err, t.release(anyCode))
	}

	e.Enter()
	defer e.Leave()
	var few [len(some)]core.Request
	requests := few[:0]
	for _, t := range busy {
		requests = append(requests, t.flush())
	}
	for _, r := range requests {
		err = cmp.Or(err, e.Await(r))
	}
	w.busy = slices.DeleteFunc(w.busy, func(t *target) bool {
		t.listed = t.open != nil || t.parcels.Len() > 0 || len(t.held) > 0
		return !t.listed
	})
	return err
}

// complete waits for the operations that have been issued.
func (t *target) complete() error {
	if t.mapped() {
		fence()
		return t.landed()
	}
	e := t.window.engine
	e.Enter()
	if t.skip > 0 {
		e.Poll() // or two ranks that have stopped offering would never take each other's offers again
	}
	err := e.Await(t.flush())
	e.Leave()
	return err
}

func anyCode(code) bool { return true }

// release issues the transfers that WEFT_CHECK has held back, if their code is wanted.
func (t *target) release(wanted func(code) bool) (err error) {
	if !t.window.check {
		return nil
	}
	// A concurrent flush must not return while this one still has its transfers in hand.
	t.releasing.Lock()
	defer t.releasing.Unlock()
	var due []transfer
	t.window.engine.Enter()
	if wanted(put) {
		t.kept = 0
	}
	rest := slices.DeleteFunc(t.held[t.kept:], func(x transfer) bool {
		if wanted(x.code) {
			due = append(due, x)
		}
		return wanted(x.code)
	})
	t.held = t.held[:t.kept+len(rest)]
	t.window.engine.Leave()
	for _, x := range due {
		err = cmp.Or(err, t.issue(&x))
	}
	return err
}
