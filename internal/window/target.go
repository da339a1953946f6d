package window

import (
	"sync"
	"sync/atomic"

	"github.com/weft-hpc/weft/internal/core"
	"github.com/weft-hpc/weft/internal/fault"
	"github.com/weft-hpc/weft/internal/host"
	"github.com/weft-hpc/weft/internal/kernel"
	"github.com/weft-hpc/weft/internal/pool"
	"github.com/weft-hpc/weft/internal/transport"
)

// target is an origin's state for one rank of a window.
type target struct {
	usable atomic.Bool // open, and with no error
	direct bool        // operations are applied in the call
	near   *exposure   // nil on another host
	stored uint32      // set after each direct store, until a Flush
	count  int
	bytes  int
	holder host.Holder // of near's mappings: whoever uses those keeps the target reachable meanwhile

	window  *Window
	rank    int
	process int
	ghost   int  // -1 unless it can serve
	attach  bool // the memory is reached by Cross Memory Attach

	// This rank's holds on the target's lock.
	writer  atomic.Bool
	readers atomic.Int64

	releasing sync.Mutex

	// The engine's lock guards the rest.
	err      error
	listed   bool       // in the window's busy targets
	unsealed bool       // in the service's
	shut     bool       // Close has completed the operations that it is going to
	held     []transfer // under WEFT_CHECK
	kept     int        // the first so many of those are Puts of copies

	open     *parcel             // the batch being filled
	unsent   pool.Queue[*parcel] // sealed
	unacked  pool.Queue[*parcel] // sent as messages, all by the current route
	parcels  pool.Queue[*parcel] // all that are sealed, until they and those before them are done
	finished uint64              // how many have left parcels
	copied   int                 // bytes in their batches
	flushes  pool.Queue[flush]

	route, nextRoute int // the process that executes messages
	offering
}

// flush waits for the first so many parcels.
type flush struct {
	parcels uint64
	op      *core.Op
}

func (w *Window) newTarget(rank int) (t *target, err error) {
	e, d, process := w.engine, &w.ranks[rank], w.comm.Process(rank)
	t = &target{
		window: w, rank: rank, process: process, count: int(d.count), bytes: d.bytes(),
		ghost: -1, route: process, nextRoute: process, err: e.Failure(process),
	}
	switch {
	case rank == w.comm.Rank():
		t.near = w.own
		e.Group.Heap.Hold(w.segment.memory, &t.holder)
	case e.Shm.Member(process) >= 0:
		if t.near, err = attach(e, process, d); err != nil {
			return nil, err
		}
		for _, mapping := range t.near.mappings {
			e.Group.Heap.Hold(mapping, &t.holder)
		}
		t.attach = !t.near.mapped && e.Group.CMA
	case d.flags&hasGhost != 0:
		if t.ghost = e.Roles.GhostOf(process); d.flags&wantsGhost != 0 {
			t.route, t.nextRoute = t.ghost, t.ghost
		}
		if t.err == nil {
			t.err = e.Failure(t.ghost)
		}
	}
	t.err = w.comm.FirstCause(t.err)
	t.direct = t.mapped() && !w.check && w.trace == nil
	t.usable.Store(t.err == nil)
	return t, nil
}

func (t *target) noteStore() { kernel.StoreRelease32(&t.stored, 1) }

// landed follows an access to mapped memory, and fails if the window was freed before that ended.
func (t *target) landed() error {
	if t.holder.Severed() {
		return fault.ErrClosed
	}
	return nil
}

// refusal returns why the target takes no more transfers, or nil. The caller holds the engine's lock.
func (t *target) refusal() error {
	if t.shut && t.err == nil {
		return fault.ErrClosed
	}
	return t.err
}

func (t *target) mapped() bool { return t.near != nil && t.near.mapped }

// byCard reports whether contiguous Puts and Gets should be RDMA.
func (t *target) byCard() bool {
	rdma := t.window.engine.Network.RDMA
	return rdma != nil && t.near == nil && t.window.ranks[t.rank].flags&registered != 0 && rdma.Direct(t.process)
}

func (t *target) remote(offset int) transport.Remote {
	remote := t.window.ranks[t.rank].remote
	remote.Address += uint64(offset)
	return remote
}

// list notes that the target has operations that a FlushAll must cover.
func (t *target) list() {
	if !t.listed {
		t.listed = true
		t.window.busy = append(t.window.busy, t)
	}
}

// fail refuses further operations, and drops those that have not left.
func (t *target) fail(err error) {
	if t.err == nil {
		// Once the window is closed, a peer's going is no news: it may be just the end of the job.
		if t.err = fault.ErrClosed; !t.shut {
			t.err = t.window.comm.FirstCause(err)
		}
		t.usable.Store(false)
	}
	t.held, t.kept = nil, 0
	t.seal()
	for t.unsent.Len() > 0 {
		t.unsent.Pop().done = true
	}
	t.retire()
}

// abandon ends the parcels that will never be answered.
func (t *target) abandon(err error) {
	for t.unacked.Len() > 0 {
		p := t.unacked.Pop()
		t.window.service.settleOffer(p, false)
		p.end(err)
	}
}

// retire recycles the parcels that are done, and ends the flushes that were waiting for them.
func (t *target) retire() {
	for t.parcels.Len() > 0 && t.parcels.At(0).done && !t.parcels.At(0).lent {
		p := t.parcels.Pop()
		t.finished++
		t.copied -= len(p.batch)
		t.window.service.recycle(p)
	}
	for t.flushes.Len() > 0 && t.flushes.At(0).parcels <= t.finished {
		t.flushes.Pop().op.End(t.err)
	}
}

// flush returns a request that ends when all the operations so far have.
func (t *target) flush() core.Request {
	t.seal()
	t.launch()
	t.window.engine.Flush()
	if t.parcels.Len() == 0 {
		return core.Failed(t.err)
	}
	op := t.window.engine.NewOp()
	t.flushes.Push(flush{t.finished + uint64(t.parcels.Len()), op})
	return op.Request()
}

// An origin that does not flush waits when this much is on its way to one target.
const (
	maxCopied  = 8 << 20
	maxParcels = 1 << 16
)

// throttle returns nil if another operation may be added. It may release the engine's lock.
func (t *target) throttle() error {
	if t.copied > maxCopied || t.parcels.Len() > maxParcels || t.shut {
		_ = t.window.engine.Await(t.flush()) // its error is the target's
	}
	return t.refusal()
}
