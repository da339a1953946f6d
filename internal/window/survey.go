package window

import (
	"fmt"

	"github.com/weft-hpc/weft/internal/core"
)

// Survey implements core.Service.
func (s *Service) Survey(visit core.Pending) {
	for i := range s.watches {
		visit(s.watches[i].op, s.watches[i].describe)
	}
	for _, r := range s.replies {
		visit(r.op, func() string {
			if r.locked == nil {
				return fmt.Sprintf("the ghost, process %d, to take on a window", r.process)
			}
			return r.locked.window.describeLock(r.process)
		})
	}
	for _, w := range s.windows {
		for _, t := range w.busy {
			for i := range t.flushes.Len() {
				visit(t.flushes.At(i).op, t.describeFlush)
			}
		}
	}
}

func (w *Window) name() string { return "the window of " + w.comm.Name() }

func (w *Window) describeLock(process int) string {
	return fmt.Sprintf("the lock of %s in %s", w.engine.NameRanks([]int{process}), w.name())
}

func (w *watch) describe() string {
	if !w.forSignal() {
		return w.window.describeLock(w.exposure.process)
	}
	signal := 0
	for &w.exposure.control.signals[signal] != w.word {
		signal++
	}
	return fmt.Sprintf("signal %d in %s to go from %d to %d", signal, w.window.name(), w.word.Load(), w.value)
}

func (t *target) describeFlush() string {
	return fmt.Sprintf("%s to complete operations in %s", t.window.engine.NameRanks([]int{t.process}), t.window.name())
}
