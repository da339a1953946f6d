package rma

import (
	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/internal/mem"
	"github.com/weft-hpc/weft/internal/window"
)

// Flush blocks until this rank's earlier operations on a rank have happened there.
func (w *Window[T]) Flush(rank int) error { return w.w.Flush(rank) }

// FlushAll is Flush for every rank.
func (w *Window[T]) FlushAll() error { return w.w.FlushAll() }

// FlushLocal blocks until the buffers of this rank's earlier operations on a rank are reusable, and
// those of its Gets are filled. Its Puts may not have happened yet.
func (w *Window[T]) FlushLocal(rank int) error { return w.w.FlushLocal(rank) }

// Fence completes every rank's earlier operations, and is a barrier. Each window orders its own.
func (w *Window[T]) Fence() error { return w.w.Fence() }

// Signals is the number of counters that each rank has in a window. They start at zero and are
// never reset.
const Signals = window.Signals

// PutSignal copies src into a rank's window, and then adds one to a counter there. It needs no flush,
// and src is reusable on return. One origin's signals arrive in order.
func (w *Window[T]) PutSignal(src []T, rank, offset, signal int) error {
	return w.w.PutSignal(mem.Bytes(src), rank, offset, signal)
}

// WaitSignal blocks until one of this rank's counters is at count or more, with the data of those
// signals visible. It fails if a rank dies first, or all the others close the window.
func (w *Window[T]) WaitSignal(signal int, count uint64) error {
	return w.Signal(signal, count).Wait()
}

// Signal is WaitSignal as a request.
func (w *Window[T]) Signal(signal int, count uint64) weft.Request {
	return weft.Request(w.w.Signal(signal, count))
}

// Lock blocks until the caller alone holds a rank's lock. Locks are advisory, are granted in the
// order asked, and behave like sync.RWMutex, also between goroutines of one rank.
func (w *Window[T]) Lock(rank int) error { return w.w.Lock(rank, false) }

// Unlock flushes a rank and releases its lock.
func (w *Window[T]) Unlock(rank int) error { return w.w.Unlock(rank, false) }

// RLock blocks until the caller holds a rank's lock, shared with other readers.
func (w *Window[T]) RLock(rank int) error { return w.w.Lock(rank, true) }

// RUnlock flushes a rank and releases one shared hold on its lock.
func (w *Window[T]) RUnlock(rank int) error { return w.w.Unlock(rank, true) }

// Post tells a few origins that this rank's memory is ready for them, and returns at once. Together
// with Start, Complete and Wait it is a Fence among neighbours only.
func (w *Window[T]) Post(origins ...int) error { return w.w.Post(origins) }

// Start blocks until each target has called Post with this rank.
func (w *Window[T]) Start(targets ...int) error { return w.w.Start(targets) }

// Complete flushes this rank's operations, and tells the targets of Start.
func (w *Window[T]) Complete() error { return w.w.Complete() }

// Wait blocks until each origin of Post has called Complete.
func (w *Window[T]) Wait() error { return w.w.Wait() }
