// Package window is the engine under package rma, in bytes.
//
// An operation takes the shortest path to its target. Memory that this process can map is simply
// used (exposure.go). For the rest, operations travel in parcels (parcel.go): by RDMA where there
// is a card, by Cross Memory Attach on this host, and otherwise as messages that the target's
// process or its ghost executes (serve.go). Whoever executes an accumulate holds one lock in the
// target's shared memory, which is why the executor may change at any time.
package window

import (
	"runtime"
	"sync/atomic"

	"github.com/weft-hpc/weft/internal/core"
	"github.com/weft-hpc/weft/internal/fault"
	"github.com/weft-hpc/weft/internal/kernel"
	"github.com/weft-hpc/weft/internal/sched"
	"github.com/weft-hpc/weft/internal/trace"
	"github.com/weft-hpc/weft/internal/transport"
	"github.com/weft-hpc/weft/progress"
)

// Window is one rank's handle on a window.
type Window struct {
	service *Service
	engine  *core.Engine
	comm    *core.Comm // its own, whose context also names the window
	element element
	ranks   []descriptor
	targets []atomic.Pointer[target] // by rank, made on first use
	own     *exposure
	segment segment
	closed  atomic.Bool

	check       bool // transfers wait for their flush
	served      bool // some rank reaches this one by messages
	cardAtomics bool
	trace       *trace.Recorder // nil unless WEFT_TRACE is set
	idlePolls   atomic.Uint32

	// The engine's lock guards the rest.
	region    transport.Region
	busy      []*target // may have unfinished operations
	insisting bool
	ghosted   bool // this rank's ghost has the exposure
	switches  uint64
	closedIn  int // ranks and subtrees known to have closed; see close.go

	epochs epochs
}

// element is what all ranks of a window agree on.
type element struct {
	size int64
	typ  kernel.Type
}

// Local returns this rank's memory, or nil once the window is closed.
func (w *Window) Local() []byte {
	if w.closed.Load() {
		return nil
	}
	return w.own.data
}

// Len returns the number of elements that a rank exposes, or 0 if there is no such rank.
func (w *Window) Len(rank int) int {
	if uint(rank) >= uint(len(w.ranks)) {
		return 0
	}
	return int(w.ranks[rank].count)
}

// target returns the state for a rank that can be reached. It returns two nils for core.NoRank.
func (w *Window) target(rank int) (*target, error) {
	if uint(rank) < uint(len(w.targets)) {
		if t := w.targets[rank].Load(); t != nil && t.usable.Load() {
			return t, nil
		}
	}
	return w.findTarget(rank)
}

func (w *Window) findTarget(rank int) (*target, error) {
	w.engine.Enter()
	defer w.engine.Leave()
	switch {
	case w.closed.Load():
		return nil, fault.ErrClosed
	case rank == core.NoRank:
		return nil, nil
	case w.comm.CheckRank(rank) != nil:
		return nil, w.comm.CheckRank(rank)
	}
	t := w.targets[rank].Load()
	if t == nil {
		var err error
		if t, err = w.newTarget(rank); err != nil {
			return nil, err
		}
		w.targets[rank].Store(t)
	}
	if t.err != nil {
		return nil, t.err
	}
	return t, nil
}

// locate is target for n bytes at an offset in elements, which it returns in bytes.
func (w *Window) locate(rank, offset, n int) (*target, int, error) {
	t, err := w.target(rank)
	if t == nil {
		return nil, 0, err
	}
	at := offset * int(w.element.size)
	if uint(offset) > uint(t.count) || n > t.bytes-at {
		return nil, 0, w.outOfBounds(t, offset, n/max(int(w.element.size), 1))
	}
	return t, at, nil
}

func (w *Window) outOfBounds(t *target, offset, count int) error {
	return fault.Invalid("%d elements at offset %d do not lie within the %d of rank %d's window", count, offset, t.count, t.rank)
}

func (w *Window) checkOp(op kernel.Op) error {
	if kernel.For(w.element.typ, op) == nil {
		return fault.Invalid("%v does not apply to a window of %v elements", op, w.element.typ)
	}
	return nil
}

// Fence completes every rank's operations and is a barrier.
func (w *Window) Fence() error {
	if w.trace != nil {
		defer w.traceCall("Fence")()
	}
	err := w.FlushAll()
	if barrier := w.comm.Start(&core.Call{Kind: sched.Barrier, Element: 1}).Wait(); err == nil {
		err = barrier
	}
	handOff()
	return err
}

// SetProgress chooses who serves the operations aimed at this rank.
func (w *Window) SetProgress(mode progress.Mode) error {
	w.engine.Enter()
	defer w.engine.Leave()
	if w.closed.Load() {
		return fault.ErrClosed
	}
	if err := checkMode(w.engine, mode); err != nil {
		return err
	}
	w.setMode(mode)
	return nil
}

func checkMode(e *core.Engine, mode progress.Mode) error {
	switch {
	case mode > progress.Ghost:
		return fault.Invalid("there is no progress mode %v", mode)
	case mode == progress.Ghost && e.Settings.Ghosts == 0:
		return fault.Invalid("progress by ghost needs ghosts: set WEFT_GHOSTS, or use weft run --ghosts")
	}
	return nil
}

// setMode tells the engine what this window needs of the helper.
func (w *Window) setMode(mode progress.Mode) {
	// With one processor, the timer that finds a rank computing cannot run while it computes.
	if mode == progress.Adaptive && w.ghosted && runtime.GOMAXPROCS(0) == 1 {
		mode = progress.Ghost
	}
	w.own.control.mode.Store(uint32(mode))
	// Without a ghost that can reach the memory, the helper is the nearest thing.
	w.insist(w.served && (mode == progress.Helper || mode == progress.Ghost && !w.ghosted))
}

func (w *Window) insist(insisting bool) {
	w.engine.Serve(0, count(insisting)-count(w.insisting))
	w.insisting = insisting
}

func count(yes bool) int {
	if yes {
		return 1
	}
	return 0
}

// Stats say who has executed the parcels that other ranks sent this one.
type Stats struct {
	ByCaller, ByHelper, ByGhost uint64
	Switches                    uint64
}

// Stats returns the counters so far, or none once the window is closed.
func (w *Window) Stats() Stats {
	w.engine.Enter()
	defer w.engine.Leave()
	if w.closed.Load() {
		return Stats{}
	}
	served := &w.own.control.served
	return Stats{served[byCaller], served[byHelper], atomic.LoadUint64(&served[byGhost]), w.switches}
}
