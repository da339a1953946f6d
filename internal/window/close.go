package window

import (
	"github.com/weft-hpc/weft/internal/fault"
	"github.com/weft-hpc/weft/internal/transport"
)

// A rank's memory stays exposed until every rank has closed. Word of closing goes up a binary tree
// of the ranks, and word to free comes back down, both in the background. If a rank dies first, the
// memory lasts as long as the job.
//
// A transfer on mapped memory takes no lock, so Close cannot wait for one in another goroutine. It
// runs on into the stand-ins of its target's host.Holder.

// Close completes this rank's operations, releases its locks, and waits for no peer's call.
func (w *Window) Close() error {
	e := w.engine
	e.Enter()
	if w.closed.Swap(true) {
		e.Leave()
		return nil
	}
	w.service.abandonWaits(w, fault.ErrClosed)
	e.Leave()
	err := w.flushAll()

	e.Enter()
	for rank := range w.targets {
		if t := w.targets[rank].Load(); t != nil {
			t.usable.Store(false)
			t.shut = true
			t.releaseLocks()
		}
	}
	e.Leave()
	_ = w.flushAll() // only unlocks are left, and what raced with this call
	_ = w.comm.Close()

	e.Enter()
	defer e.Leave()
	w.noteClosed()
	e.Flush()
	return err
}

func (w *Window) children() (first, end int) {
	size := len(w.ranks)
	return min(2*w.comm.Rank()+1, size), min(2*w.comm.Rank()+3, size)
}

// noteClosed counts this rank, or a child's subtree.
func (w *Window) noteClosed() {
	first, end := w.children()
	switch w.closedIn++; {
	case w.closedIn <= end-first:
	case w.comm.Rank() == 0:
		w.allClosed()
	default:
		w.notify((w.comm.Rank()-1)/2, kindClosed)
	}
}

func (w *Window) allClosed() {
	for child, end := w.children(); child < end; child++ {
		w.notify(child, kindFree)
	}
	w.free()
}

func (w *Window) notify(rank int, kind uint8) {
	w.engine.Post(w.comm.Process(rank), transport.Header{Kind: kind, Context: w.comm.Context()}, nil, nil)
	w.engine.Expect(w.comm.Process(rank))
}

// free releases a window that no rank will touch again.
func (w *Window) free() {
	if w.service.windows[w.comm.Context()] == nil {
		return
	}
	e, id := w.engine, exposureID{w.comm.Context(), w.comm.Rank()}
	delete(w.service.windows, id.window)
	w.service.recent = nil
	w.conceal()
	w.insist(false)
	e.Serve(-count(w.served), 0)
	ownTarget := w.targets[id.rank].Load() != nil
	for rank := range w.targets {
		if t := w.targets[rank].Swap(nil); t != nil {
			t.fail(fault.ErrClosed)
			t.abandon(fault.ErrClosed)
			if t.near != nil && t.near != w.own {
				w.service.detach(t.near, id.window)
			}
		}
	}
	w.busy = nil
	delete(w.service.exposures, id)
	w.service.detach(w.own, id.window)
	if w.ghosted {
		e.Post(e.Roles.GhostOf(e.Job.Rank), transport.Header{Kind: kindConceal, Context: id.window, A: uint64(id.rank)}, nil, nil)
	}
	w.service.freeSegment(w.segment, ownTarget)
}

func (w *Window) conceal() {
	if w.region != nil {
		w.region.Release()
		w.region = nil
	}
}
