package window

import (
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/weft-hpc/weft/internal/core"
	"github.com/weft-hpc/weft/internal/host"
	"github.com/weft-hpc/weft/internal/kernel"
	"github.com/weft-hpc/weft/internal/mem"
	"github.com/weft-hpc/weft/progress"
)

// Signals is the number of signal counters that each rank has in a window.
const Signals = 64

// control is the page of shared memory that goes with each rank's part of a window.
type control struct {
	_ [128]byte // for Go's nil checks to read, which would otherwise take the next line from its writer

	guard uint32 // the accumulates' lock: 1 + the member that holds it
	_     [124]byte

	// A fair reader-writer lock (Mellor-Crummey and Scott, 1991). Each word counts writers in its
	// low half and readers in its high half.
	requests, completions atomic.Uint64
	_                     [112]byte

	mode   atomic.Uint32 // a progress.Mode
	users  atomic.Int32  // other processes that have attached, and have not been heard to detach
	served [3]uint64     // each has one writer
	_      [96]byte

	signals [Signals]atomic.Uint64
}

const controlSize = 4 << 10

// Who executed a parcel.
const (
	byCaller = iota
	byHelper
	byGhost
)

// An exposure is one rank's part of a window, as a process on the same host sees it.
type exposure struct {
	engine  *core.Engine
	control *control
	data    []byte // if mapped
	mapped  bool
	element element
	bytes   int
	address uintptr // in its owner's memory, if not mapped
	process int
	member  int
	self    uint32 // for guard

	place    host.Place // of its segment
	mappings [2][]byte
}

// newExposure returns the part that a process describes, given a mapping of its segment.
func newExposure(e *core.Engine, process int, d *descriptor, segment []byte) *exposure {
	x := &exposure{
		engine: e, control: mem.At[control](segment, 0), element: d.element, bytes: d.bytes(), address: uintptr(d.memory.Address),
		process: process, member: e.Shm.Member(process), self: uint32(e.Group.Index + 1), place: d.segment,
	}
	if d.flags&allocated != 0 || x.bytes == 0 {
		x.data, x.mapped = segment[controlSize:][:x.bytes:x.bytes], true
	}
	return x
}

// attach maps what can be mapped of a neighbour's part.
func attach(e *core.Engine, process int, d *descriptor) (*exposure, error) {
	var chunk []byte
	segment, err := e.Group.Heap.Map(d.segment, d.segmentBytes())
	if err == nil && d.memory.Shared() {
		chunk, err = e.Group.Heap.Map(d.memory.Chunk.Place, d.memory.Chunk.Bytes)
	}
	if err != nil {
		e.Group.Heap.Unmap(segment)
		return nil, fmt.Errorf("weft: mapping rank %d's window: %w", e.Roles.Rank(process), err)
	}
	x := newExposure(e, process, d, segment)
	x.control.users.Add(1)
	if x.mappings = [...][]byte{segment, chunk}; chunk != nil {
		x.data, x.mapped = chunk[d.memory.Address:][:x.bytes:x.bytes], true
	}
	return x, nil
}

func (x *exposure) unmap() {
	for _, mapping := range x.mappings {
		x.engine.Group.Heap.Unmap(mapping)
	}
}

// prefersGhost reports whether ranks on other hosts should now address the owner's ghost.
func (x *exposure) prefersGhost() bool {
	mode := progress.Mode(x.control.mode.Load())
	return mode == progress.Ghost || mode == progress.Adaptive && x.engine.Shm.Computing(x.member)
}

// acquire takes the accumulates' lock. Its holders never block, nor wait for the engine's lock.
func (x *exposure) acquire() {
	if !atomic.CompareAndSwapUint32(&x.control.guard, 0, x.self) {
		x.contend()
	}
	handOff()
}

func (x *exposure) contend() {
	const spins = 64 // a holder that takes longer has probably been preempted
	guard := &x.control.guard
	for try := 1; ; try++ {
		holder := atomic.LoadUint32(guard)
		stuck := try%spins == 0
		// What a dead holder left half done stays so: its operation never completed.
		if (holder == 0 || stuck && holder != x.self && x.engine.Exited(int(holder-1))) &&
			atomic.CompareAndSwapUint32(guard, holder, x.self) {
			return
		}
		if stuck {
			x.engine.GiveWay()
		}
		kernel.Pause()
	}
}

func (x *exposure) release() {
	handOff()
	kernel.StoreRelease32(&x.control.guard, 0)
}

// apply executes one operation on mapped memory.
func (x *exposure) apply(r *record, operand, result []byte) {
	data := x.data[r.offset:r.end()]
	if !r.code.atomic() {
		r.execute(x.element.typ, data, operand, result)
		return
	}
	x.acquire()
	r.execute(x.element.typ, data, operand, result)
	x.release()
}

// execute runs valid steps on data in order. The caller holds the engine's lock.
func (x *exposure) execute(steps []step, scratch *image) error {
	if len(steps) == 0 {
		return nil
	}
	if slices.ContainsFunc(steps, func(s step) bool { return s.code.atomic() }) {
		x.acquire()
		defer x.release()
	}
	if !x.mapped {
		return scratch.execute(x, steps)
	}
	for i := range steps {
		steps[i].applyTo(x.element.typ, x.data)
	}
	return nil
}

// raise adds one to a signal counter.
func (x *exposure) raise(signal int) {
	handOff()
	x.control.signals[signal].Add(1)
	x.engine.Shm.Wake(x.member)
}
