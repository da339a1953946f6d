package window

import (
	"math/bits"
	"runtime"
	"slices"

	"github.com/weft-hpc/weft/internal/core"
	"github.com/weft-hpc/weft/internal/fault"
	"github.com/weft-hpc/weft/internal/kernel"
	"github.com/weft-hpc/weft/internal/mem"
	"github.com/weft-hpc/weft/internal/transport"
)

// Put starts a copy of src into a rank's window.
func (w *Window) Put(src []byte, rank, offset int) error {
	t, at, err := w.locate(rank, offset, len(src))
	if t == nil {
		return err
	} else if t.direct {
		mem.Copy(t.near.data[at:], src)
		t.noteStore()
		return nil
	}
	return t.begin(contiguous(put, 0, src, nil, at))
}

// Get starts a copy from a rank's window into dst.
func (w *Window) Get(dst []byte, rank, offset int) error {
	t, at, err := w.locate(rank, offset, len(dst))
	if t == nil {
		return err
	} else if t.direct {
		mem.Copy(dst, t.near.data[at:][:len(dst)])
		runtime.KeepAlive(t)
		return nil
	}
	return t.begin(contiguous(get, 0, nil, dst, at))
}

// Iput is Put with a request of its own.
func (w *Window) Iput(src []byte, rank, offset int) core.Request {
	return w.request(put, src, nil, rank, offset)
}

// Iget is Get with a request of its own.
func (w *Window) Iget(dst []byte, rank, offset int) core.Request {
	return w.request(get, nil, dst, rank, offset)
}

func (w *Window) request(c code, operand, result []byte, rank, offset int) core.Request {
	t, at, err := w.locate(rank, offset, len(operand)+len(result))
	switch {
	case t == nil:
	case t.direct && c == get:
		mem.Copy(result, t.near.data[at:][:len(result)])
		return core.Failed(t.landed())
	case t.direct:
		mem.Copy(t.near.data[at:], operand)
	default:
		err = t.issue(contiguous(c, 0, operand, result, at))
	}
	if t == nil || err != nil {
		return core.Failed(err)
	} else if t.mapped() {
		fence()
		return core.Failed(t.landed())
	}
	w.engine.Enter()
	defer w.engine.Leave()
	return t.flush()
}

// Accumulate starts to combine src into a rank's window.
func (w *Window) Accumulate(src []byte, rank, offset int, op kernel.Op) error {
	t, at, err := w.locate(rank, offset, len(src))
	combine := kernel.For(w.element.typ, op)
	switch {
	case err != nil:
		return err
	case combine == nil:
		return w.checkOp(op)
	case t == nil || op == kernel.NoOp:
		return nil
	}
	if t.direct && len(src) <= mem.Piece && !w.cardAtomics {
		if data := t.near.data[at:][:len(src)]; !mem.Overlap(data, src) {
			t.near.acquire()
			combine(data, data, src)
			t.near.release()
			t.noteStore()
			return nil
		}
	}
	return t.begin(contiguous(accumulate, op, src, nil, at))
}

// GetAccumulate is Accumulate that first copies the elements to old.
func (w *Window) GetAccumulate(old, src []byte, rank, offset int, op kernel.Op) error {
	t, at, err := w.locate(rank, offset, len(old))
	if err == nil {
		err = w.checkOp(op)
	}
	switch {
	case err != nil:
		return err
	case op == kernel.NoOp:
		src = nil
	case len(src) != len(old):
		return fault.Invalid("old and src have %d and %d bytes; they must be equal", len(old), len(src))
	case mem.Overlap(old, src):
		src = slices.Clone(src)
	}
	if t == nil {
		return nil
	} else if t.direct && len(old) <= mem.Piece && !w.cardAtomics && !mem.Overlap(t.near.data, src) {
		t.near.apply(&record{code: getAccumulate, op: op, offset: uint64(at), length: uint32(len(old))}, src, old)
		t.noteStore()
		return nil
	}
	return t.begin(contiguous(getAccumulate, op, src, old, at))
}

// AccumulateAt is Accumulate for elements at scattered offsets.
func (w *Window) AccumulateAt(src []byte, rank int, offsets []int, op kernel.Op) error {
	t, err := w.target(rank)
	size := int(w.element.size)
	if err == nil {
		err = w.checkOp(op)
	}
	if err == nil && len(src) != len(offsets)*size {
		err = fault.Invalid("src has %d elements and offsets %d; they must be equal", len(src)/size, len(offsets))
	}
	if t == nil || err != nil {
		return err
	}
	for _, offset := range offsets {
		if uint(offset) >= uint(t.count) {
			return w.outOfBounds(t, offset, 1)
		}
	}
	return t.begin(&transfer{code: accumulate, op: op, operand: src, count: len(offsets), block: size, local: size, remote: size, offsets: offsets})
}

// Stride is Count runs of Block elements, Local apart in the buffer and Remote apart in the window.
type Stride struct{ Count, Block, Local, Remote int }

// PutStrided is Put for runs.
func (w *Window) PutStrided(src []byte, rank, offset int, s Stride) error {
	return w.strided(transfer{code: put, operand: src}, rank, offset, s)
}

// GetStrided is Get for runs.
func (w *Window) GetStrided(dst []byte, rank, offset int, s Stride) error {
	return w.strided(transfer{code: get, result: dst}, rank, offset, s)
}

// AccumulateStrided is Accumulate for runs.
func (w *Window) AccumulateStrided(src []byte, rank, offset int, s Stride, op kernel.Op) error {
	if err := w.checkOp(op); err != nil && !w.closed.Load() {
		return err
	}
	return w.strided(transfer{code: accumulate, op: op, operand: src}, rank, offset, s)
}

func (w *Window) strided(x transfer, rank, offset int, s Stride) error {
	t, at, err := w.locate(rank, offset, 0)
	size := int(w.element.size)
	switch {
	case err != nil:
		return err
	case min(s.Count, s.Block, s.Local, s.Remote) < 0:
		return fault.Invalid("the stride %+v has a negative field", s)
	case t == nil || s.Count == 0 || s.Block == 0 || size == 0:
		return nil
	case s.Count > 1 && (x.code == put && s.Remote < s.Block || x.code == get && s.Local < s.Block):
		return fault.Invalid("the runs that the stride %+v writes overlap", s)
	case !s.fits(s.Local, (len(x.operand)+len(x.result))/size):
		return fault.Invalid("the stride %+v does not lie within a buffer of %d elements", s, (len(x.operand)+len(x.result))/size)
	case !s.fits(s.Remote, t.count-offset):
		return fault.Invalid("the stride %+v at offset %d does not lie within the %d elements of rank %d's window", s, offset, t.count, rank)
	}
	x.count, x.block, x.local, x.at, x.remote = s.Count, s.Block*size, s.Local*size, at, s.Remote*size
	if s.Local == s.Block && s.Remote == s.Block {
		x.count, x.block = 1, x.count*x.block
	}
	return t.begin(&x)
}

// fits reports whether the runs, so far apart, lie within n elements.
func (s Stride) fits(apart, n int) bool {
	overflow, last := bits.Mul64(uint64(s.Count-1), uint64(apart))
	return overflow == 0 && s.Block <= n && last <= uint64(n-s.Block)
}

// begin issues a transfer that a flush will complete, or under WEFT_CHECK holds it until then.
func (t *target) begin(x *transfer) error {
	if !t.window.check {
		return t.issue(x)
	}
	t.window.engine.Enter()
	defer t.window.engine.Leave()
	if t.refusal() == nil {
		x.offsets = slices.Clone(x.offsets)
		t.list()
		t.held = append(t.held, *x)
	}
	return t.refusal()
}

// issue starts a transfer. The caller does not hold the engine's lock.
func (t *target) issue(x *transfer) error {
	w := t.window
	if w.trace != nil {
		defer t.traceTransfer(callNames[x.code], x.count*x.block)()
	}
	switch {
	case x.block == 0 || x.code == accumulate && x.op == kernel.NoOp:
		return nil
	case x.code.atomic() && w.cardAtomics:
		return t.issueOnCard(x)
	case t.mapped():
		t.applyAll(x)
		t.noteStore()
		return nil
	}
	e := w.engine
	e.Enter()
	defer e.Leave()
	e.CountWindow(t.process, x.count*x.block)
	if x.count == 1 && !x.code.atomic() && t.refusal() == nil && t.byCard() {
		t.addByCard(x.code, x.buffer()[:x.block], x.at)
		return t.throttle()
	}
	if x.count > 1 && x.block <= listedLimit {
		return t.addListed(x)
	}
	limit := transport.MaxPayload
	if x.code.atomic() {
		limit = mem.Piece // it holds the target's lock
	}
	for r, from := range x.pieces(int(w.element.size), limit) {
		if err := t.throttle(); err != nil {
			return err
		}
		operand, result := x.buffers(&r, from)
		if r.length < singleFrom {
			t.add(r, operand, result)
			continue
		}
		// This may be the copy itself, so other goroutines get a turn.
		t.addSingle(r, operand, result)
		e.Flush()
		e.Share()
	}
	return t.err
}
