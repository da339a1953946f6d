package window

import (
	"sync/atomic"

	"github.com/weft-hpc/weft/internal/config"
	"github.com/weft-hpc/weft/internal/core"
	"github.com/weft-hpc/weft/internal/fault"
	"github.com/weft-hpc/weft/internal/host"
	"github.com/weft-hpc/weft/internal/kernel"
	"github.com/weft-hpc/weft/internal/mem"
	"github.com/weft-hpc/weft/internal/reach"
	"github.com/weft-hpc/weft/internal/transport"
	"github.com/weft-hpc/weft/progress"
)

// Spec is one rank's valid arguments for a new window.
type Spec struct {
	Element, Count int
	Type           kernel.Type
	Allocate       bool
	Memory         []byte // unless Allocate

	Mode        *progress.Mode // nil for WEFT_PROGRESS
	CardAtomics bool
}

// A descriptor tells other processes about one rank's part of a window.
type descriptor struct {
	element
	count   int64
	segment host.Place     // holds the control block and, if allocated, the memory
	memory  reach.Location // otherwise
	remote  transport.Remote
	flags   uint8
}

const (
	allocated  uint8 = 1 << iota
	registered       // remote is valid
	hasGhost         // the rank's ghost can reach the memory
	wantsGhost       // and is to be used at first
	cardAtomic       // the rank asked for the card's atomics, and can have them
)

func (d *descriptor) bytes() int { return int(d.count * d.size) }

func (d *descriptor) segmentBytes() int { return controlSize + d.bytes()*count(d.flags&allocated != 0) }

var modes = map[config.Progress]progress.Mode{
	config.ProgressCaller: progress.Caller, config.ProgressHelper: progress.Helper, config.ProgressGhost: progress.Ghost,
}

// New is the collective that makes a window. A rank whose arguments are bad calls parent.Refuse instead.
func New(parent *core.Comm, spec Spec) (*Window, error) {
	e := parent.Engine()
	mode := modes[e.Settings.Progress]
	if spec.Mode != nil {
		mode = *spec.Mode
	}
	if err := checkMode(e, mode); err != nil {
		return nil, parent.Refuse(err).Wait()
	}
	comm, err := parent.Dup(core.ForWindow)
	if err != nil {
		return nil, err
	}
	w := &Window{
		service: e.Service().(*Service), engine: e, comm: comm, check: e.Settings.Check, trace: e.Recorder(),
		element: element{int64(spec.Element), spec.Type},
		ranks:   make([]descriptor, comm.Size()), targets: make([]atomic.Pointer[target], comm.Size()),
	}
	if err = w.expose(spec, mode); err != nil {
		parent.Refuse(&fault.RankError{Rank: e.Roles.Rank(e.Job.Rank), Err: err})
	} else if err = core.Exchange(parent, w.ranks, core.ForWindow); err == nil {
		err = w.compare()
	}
	if err == nil {
		return w, nil
	}
	_ = comm.Close()
	e.Enter()
	defer e.Leave()
	w.closed.Store(true)
	// After a death, ranks that finished the exchange may already be using this one's memory.
	if comm.Broken() == nil && w.own != nil {
		w.own.control.users.Add(1) // and since such news may be late, it is never reused
		w.free()
	}
	return nil, err
}

// expose makes this rank's part reachable, and fills in its descriptor.
func (w *Window) expose(spec Spec, mode progress.Mode) (err error) {
	e, d := w.engine, &w.ranks[w.comm.Rank()]
	d.element, d.count = w.element, int64(spec.Count)
	if spec.Allocate {
		d.flags |= allocated
	} else if chunk, offset, ok := e.Group.Heap.Locate(spec.Memory); ok {
		d.memory = reach.Location{Address: uint64(offset), Chunk: chunk}
	} else {
		d.memory.Address = uint64(mem.Address(spec.Memory))
		if e.Group.CMA && len(e.Group.Members) > 1 {
			// Later would be too late: pages cannot move while neighbours keep pinning them.
			mem.SettleOnHugePages(spec.Memory)
		}
	}
	if w.segment, err = w.service.newSegment(d.segmentBytes()); err != nil {
		return err
	}
	d.segment = w.segment.place
	own := newExposure(e, e.Job.Rank, d, w.segment.memory)
	if !spec.Allocate {
		own.data, own.mapped = spec.Memory, true
	}

	e.Enter()
	defer e.Leave()
	w.own = own
	w.service.windows[w.comm.Context()] = w
	w.service.exposures[exposureID{w.comm.Context(), w.comm.Rank()}] = own
	if w.served = !w.comm.OneHost() || w.comm.Size() > 1 && !d.reachable(e); w.served {
		e.Serve(1, 0)
	}
	if !w.comm.OneHost() {
		w.register(d, spec.CardAtomics)
		if err := w.introduceToGhost(d, mode); err != nil {
			return err
		}
	}
	w.setMode(mode)
	return nil
}

// reachable reports whether another process of the owner's host can use the memory unaided.
func (d *descriptor) reachable(e *core.Engine) bool {
	return d.flags&allocated != 0 || d.bytes() == 0 || e.Memory.Reaches(d.memory)
}

// register exposes the memory to the card. If the card will not have it, messages do instead.
func (w *Window) register(d *descriptor, atomics bool) {
	network := &w.engine.Network
	if network.RDMA == nil {
		return
	}
	if d.bytes() > 0 {
		region, err := network.RDMA.Expose(w.own.data, transport.ReadWrite)
		if err != nil {
			return
		}
		w.region, d.remote = region, region.Remote()
	}
	d.flags |= registered
	// Where connections come and go, each atomic might make one.
	if atomics && network.RDMA.HasAtomics() && !network.Traits().Datagram && d.remote.Address%8 == 0 &&
		(d.typ == kernel.Int64 || d.typ == kernel.Uint64) {
		d.flags |= cardAtomic
	}
}

func (w *Window) introduceToGhost(d *descriptor, mode progress.Mode) error {
	e := w.engine
	ghost := e.Roles.GhostOf(e.Job.Rank)
	if ghost < 0 || e.Failure(ghost) != nil || !d.reachable(e) {
		return nil
	}
	r, number := w.service.newReply(reply{process: ghost})
	e.Post(ghost, transport.Header{Kind: kindExpose, Context: w.comm.Context(), A: uint64(w.comm.Rank()), B: number},
		mem.Bytes(w.ranks[w.comm.Rank():][:1]), nil)
	if err := e.Await(r); err != nil {
		return err
	}
	w.ghosted = true
	if d.flags |= hasGhost; mode == progress.Ghost || mode == progress.Adaptive {
		d.flags |= wantsGhost
	}
	return nil
}

// compare checks the descriptors against each other. Every rank reaches the same verdict.
func (w *Window) compare() error {
	w.cardAtomics = true
	for rank := range w.ranks {
		d, first := &w.ranks[rank], &w.ranks[0]
		if d.element != first.element {
			return fault.Mismatch("rank 0's window has %d-byte %v elements, and rank %d's %d-byte %v ones",
				first.size, first.typ, rank, d.size, d.typ)
		}
		w.cardAtomics = w.cardAtomics && d.flags&cardAtomic != 0
	}
	return nil
}
