package rc

import (
	"errors"
	"unsafe"

	"github.com/weft-hpc/weft/internal/transport"
	"github.com/weft-hpc/weft/verbs"
)

// operation is a one-sided operation, which is posted as one piece or several.
type operation struct {
	next *operation

	op            verbs.Op
	local         []byte
	remote        verbs.RemoteMemory
	operand, swap uint64
	done          transport.Completion

	registration *registration // of local, or nil to copy through send buffers
	planned      bool          // registration has been decided
	posted       int           // bytes
	retired      int
	err          error
}

// operations is a queue.
type operations struct{ first, last *operation }

func (q *operations) push(op *operation) {
	if op.next = nil; q.first == nil {
		q.first = op
	} else {
		q.last.next = op
	}
	q.last = op
}

func (q *operations) pop() *operation {
	op := q.first
	if op != nil {
		q.first = op.next
	}
	return op
}

// Direct implements transport.RDMA.
func (t *Transport) Direct(int) bool { return true }

// HasAtomics implements transport.RDMA.
func (t *Transport) HasAtomics() bool { return t.memory.atomics != 0 }

// Read implements transport.RDMA.
func (t *Transport) Read(peer int, local []byte, from transport.Remote, done transport.Completion) {
	t.start(peer, from, operation{op: verbs.Read, local: local, done: done})
}

// Write implements transport.RDMA.
func (t *Transport) Write(peer int, local []byte, to transport.Remote, done transport.Completion) {
	t.start(peer, to, operation{op: verbs.Write, local: local, done: done})
}

// FetchAdd implements transport.RDMA.
func (t *Transport) FetchAdd(peer int, old *uint64, at transport.Remote, add uint64, done transport.Completion) {
	t.start(peer, at, operation{op: verbs.FetchAdd, local: bytesOf(old), operand: add, done: done})
}

// CompareSwap implements transport.RDMA.
func (t *Transport) CompareSwap(peer int, old *uint64, at transport.Remote, expect, swap uint64, done transport.Completion) {
	t.start(peer, at, operation{op: verbs.CompareSwap, local: bytesOf(old), operand: expect, swap: swap, done: done})
}

func bytesOf(word *uint64) []byte { return (*[8]byte)(unsafe.Pointer(word))[:] }

var (
	errNoAtomics  = errors.New("the device has no atomic operations")
	errMisaligned = errors.New("an atomic operation needs an address that is a multiple of 8")
)

func (t *Transport) start(peer int, at transport.Remote, wanted operation) {
	op := t.spare.pop()
	if op == nil {
		op = new(operation)
	}
	*op = wanted
	op.remote = verbs.RemoteMemory{Address: at.Address, Key: uint32(at.Key)}
	p := t.peer(peer)
	switch atomic := op.op >= verbs.FetchAdd; {
	case p.dropped:
		op.err = transport.ErrDropped
	case atomic && !t.HasAtomics():
		op.err = errNoAtomics
	case atomic && at.Address%8 != 0:
		op.err = errMisaligned
	case len(op.local) > 0:
		p.queued.push(op)
		t.Connect(peer)
		t.advance(p)
		return
	}
	t.finished.push(op)
	t.wake()
}

// postPiece batches the next piece of the peer's oldest operation, if there is room. Operations
// are first to take room that comes free, so they leave a quarter of everything to messages.
func (t *Transport) postPiece(c *connection) bool {
	if int(c.posted-c.retired) >= t.sizes.sendDepth*3/4 || t.outstanding >= t.sizes.requests*3/4 || c.inFlight >= maxInFlight {
		return false
	}
	op := c.peer.queued.first
	if !op.planned && len(op.local) >= copyBelow {
		op.registration, op.planned = t.memory.acquire(op.local, op.op == verbs.Read), true
	}
	piece := op.local[op.posted:]
	piece = piece[:min(len(piece), c.piece)]
	inline := op.op == verbs.Write && len(piece) <= c.inline
	if !inline && op.registration == nil {
		if len(t.free) <= t.sizes.sendBuffers/4 {
			return false
		}
		piece = piece[:min(len(piece), fragmentPayload)]
	}

	w, r := t.request(c, forOperation)
	w.Op, w.Remote, w.Operand, w.Swap = op.op, op.remote.Add(op.posted), op.operand, op.swap
	switch {
	case inline:
		w.Flags, w.Buffer.Data = verbs.Inline, piece
	case op.registration != nil:
		w.Buffer = verbs.Buffer{Data: piece, Region: op.registration.region}
	default:
		if w.Buffer = t.borrow(r, len(piece)); op.op == verbs.Write {
			t.copy(w.Buffer.Data, piece)
		}
	}
	r.operation, r.local, t.awaited = op, piece, true
	c.inFlight += len(piece)
	if op.posted += len(piece); op.posted == len(op.local) {
		c.peer.queued.pop()
	}
	if len(piece) >= registerAbove {
		t.Flush() // a completion of its own makes room for the next piece sooner
	}
	return true
}

func (t *Transport) retirePiece(c *connection, r *record, err error) {
	op := r.operation
	c.inFlight -= len(r.local)
	if err != nil {
		op.err = err
	} else if r.buffer != nil && op.op != verbs.Write {
		t.copy(r.local, r.buffer)
	}
	if op.retired += len(r.local); op.retired == len(op.local) {
		t.finished.push(op)
	}
}

func (t *Transport) completeOperations() {
	for op := t.finished.pop(); op != nil; op = t.finished.pop() {
		done, err := op.done, op.err
		if op.registration != nil {
			op.registration.release()
		}
		*op = operation{}
		t.spare.push(op)
		t.progressed = true
		done.Complete(err)
	}
}
