package window

import (
	"cmp"
	"runtime"

	"github.com/weft-hpc/weft/internal/fault"
)

// Requests for a rank's lock are granted in the order in which they reach its host. A rank there
// queues by itself. For one elsewhere, the target's process or ghost queues, and replies.
const (
	oneWriter  = 1
	oneReader  = 1 << 32
	writerBits = oneReader - 1
)

// requestLock joins the queue, and returns the condition under which the lock is held.
func (x *exposure) requestLock(shared bool) condition {
	if shared {
		return condition{&x.control.completions, writerBits, x.control.requests.Add(oneReader) - oneReader}
	}
	return condition{&x.control.completions, ^uint64(0), x.control.requests.Add(oneWriter) - oneWriter}
}

func (x *exposure) unlock(shared bool) {
	handOff()
	step := uint64(oneWriter)
	if shared {
		step = oneReader
	}
	if x.control.completions.Add(step) != x.control.requests.Load() {
		for member := range x.engine.Group.Members {
			x.engine.Shm.Wake(member)
		}
	}
}

// Lock blocks until this rank holds another's lock.
func (w *Window) Lock(rank int, shared bool) error {
	t, err := w.target(rank)
	if t == nil {
		return err
	}
	if w.trace != nil {
		defer t.traceCall("Lock")()
	}
	w.engine.Enter()
	defer w.engine.Leave()
	if err := t.acquire(shared); err != nil {
		return err
	}
	handOff()
	switch {
	case w.closed.Load(): // since the grant, so Close may not have seen this hold
		t.giveBack(shared)
		return fault.ErrClosed
	case shared:
		t.readers.Add(1)
	default:
		t.writer.Store(true)
	}
	return nil
}

// acquire is called with the engine's lock, which it may release.
func (t *target) acquire(shared bool) error {
	w, e := t.window, t.window.engine
	if w.closed.Load() {
		return fault.ErrClosed
	} else if err := w.comm.Broken(); err != nil {
		return err
	}
	if t.near != nil {
		if held := t.near.requestLock(shared); !held.holds() {
			return e.Await(w.await(t.near, held))
		}
		return nil
	}
	granted, number := w.service.newReply(reply{process: t.process, locked: t, shared: shared})
	t.command(lock, shared, number)
	return e.Await(granted)
}

// command sends a lock or an unlock at once.
func (t *target) command(exclusive code, shared bool, number uint64) {
	t.add(record{code: exclusive + code(count(shared)), offset: number}, nil, nil)
	t.seal()
	t.launch()
	t.window.engine.Flush()
}

func (s *Service) replyArrived(number uint64, err error) {
	r := s.replies[number]
	if r == nil {
		return
	}
	delete(s.replies, number)
	if r.op == nil && r.locked != nil {
		r.locked.command(unlock, r.shared, 0) // its turn came after it had given up
	}
	r.end(err)
	r.locked = nil
	s.spare.Put(r)
}

// Unlock completes every earlier operation on a rank, and releases its lock.
func (w *Window) Unlock(rank int, shared bool) error {
	t, err := w.target(rank)
	if t == nil {
		return w.flushFailed(rank, err)
	}
	if w.trace != nil {
		defer t.traceCall("Unlock")()
	}
	if held := t.drop(shared); !held && w.closed.Load() {
		return w.flushFailed(rank, fault.ErrClosed) // Close has released it
	} else if !held {
		return fault.Invalid("rank %d's lock is not held in that mode", rank)
	}
	err = t.release(anyCode)
	if t.near != nil {
		err = cmp.Or(err, t.complete())
		t.near.unlock(shared)
		return cmp.Or(err, t.landed())
	}
	e := w.engine
	e.Enter()
	defer e.Leave()
	// Messages arrive in order, so only the card's transfers have to finish first.
	if t.parcels.Len() > t.unacked.Len()+t.unsent.Len() {
		err = cmp.Or(err, e.Await(t.flush()))
	}
	t.command(unlock, shared, 0)
	return cmp.Or(err, e.Await(t.flush()))
}

// drop forgets one of this rank's holds, and reports whether there was one.
func (t *target) drop(shared bool) bool {
	if !shared {
		return t.writer.Swap(false)
	}
	for {
		if n := t.readers.Load(); n == 0 || t.readers.CompareAndSwap(n, n-1) {
			return n > 0
		}
	}
}

// releaseLocks gives up what a closing rank still holds, so that nobody waits for it for ever.
func (t *target) releaseLocks() {
	for _, shared := range [...]bool{false, true} {
		for t.drop(shared) {
			t.giveBack(shared)
		}
	}
}

func (t *target) giveBack(shared bool) {
	if t.near != nil {
		t.near.unlock(shared)
		runtime.KeepAlive(t)
	} else {
		t.command(unlock, shared, 0)
	}
}
