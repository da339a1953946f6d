package window

import (
	"slices"
	"sync/atomic"

	"github.com/weft-hpc/weft/internal/core"
)

// A condition is a state of a word in a control block.
type condition struct {
	word  *atomic.Uint64
	mask  uint64 // the bits that must equal value; zero for a counter that must reach it
	value uint64
}

func (c condition) holds() bool {
	if c.mask == 0 {
		return c.word.Load() >= c.value
	}
	return (c.word.Load()^c.value)&c.mask == 0
}

// A watch waits for a condition: for a goroutine here, or on behalf of a rank on another host that
// wants a lock. Whoever brings the condition about wakes this process.
type watch struct {
	condition
	exposure *exposure

	window *Window  // nil if it is for another process
	op     *core.Op // nil once abandoned

	process int
	number  uint64
}

func (w *watch) forSignal() bool { return w.mask == 0 }

func (s *Service) watch(w watch) {
	s.watches = append(s.watches, w)
	s.engine.SetServiceBusy(true)
}

// await returns a request that ends when a condition holds.
func (w *Window) await(x *exposure, c condition) core.Request {
	op := w.engine.NewOp()
	watch := watch{condition: c, exposure: x, window: w, op: op}
	w.comm.AwaitAnyone(count(watch.forSignal()))
	w.service.watch(watch)
	return op.Request()
}

func (w *watch) end(err error) {
	w.window.comm.AwaitAnyone(-count(w.forSignal()))
	w.op.End(err)
	w.op = nil
}

func (s *Service) pollWatches() (worked bool) {
	for i := 0; i < len(s.watches); i++ {
		if s.settle(&s.watches[i]) {
			s.watches = slices.Delete(s.watches, i, i+1)
			worked = true
			i--
		}
	}
	return worked
}

// settle reports whether a watch is over.
func (s *Service) settle(w *watch) bool {
	var deserted error
	if w.forSignal() && w.op != nil {
		deserted = w.window.comm.Deserted()
	}
	switch {
	case w.forSignal() && w.op == nil:
	case !w.holds():
		if deserted == nil {
			return false
		}
		w.end(deserted)
	case w.window == nil:
		s.reply(w.process, w.number, nil)
	case w.op == nil:
		w.exposure.unlock(w.mask == writerBits) // its turn came after it had given up
	default:
		handOff()
		w.end(nil)
	}
	return true
}

// abandonWaits fails a window's waits for signals and locks.
func (s *Service) abandonWaits(w *Window, err error) {
	for i := range s.watches {
		if watch := &s.watches[i]; watch.window == w && watch.op != nil && !watch.holds() {
			watch.end(err)
		}
	}
	s.pollWatches()
	for _, r := range s.replies {
		if r.locked != nil && r.locked.window == w {
			r.end(err)
		}
	}
}
