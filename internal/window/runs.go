package window

import (
	"slices"

	"github.com/weft-hpc/weft/internal/kernel"
	"github.com/weft-hpc/weft/internal/mem"
	"github.com/weft-hpc/weft/internal/pool"
)

// A transfer is a checked call, in bytes: count runs of block bytes.
type transfer struct {
	code            code
	op              kernel.Op
	operand, result []byte
	count, block    int
	local           int   // between runs in the buffers
	at, remote      int   // the first run's place in the window, and between runs
	offsets         []int // if set, the runs' places are these multiples of remote
}

func contiguous(c code, op kernel.Op, operand, result []byte, at int) *transfer {
	return &transfer{code: c, op: op, operand: operand, result: result, count: 1, block: max(len(operand), len(result)), at: at}
}

// place returns where a run starts in the window.
func (x *transfer) place(run int) int {
	if x.offsets != nil {
		run = x.offsets[run]
	}
	return x.at + run*x.remote
}

// buffer returns the only buffer of a Put or a Get.
func (x *transfer) buffer() []byte {
	if x.code == get {
		return x.result
	}
	return x.operand
}

// buffers returns a piece's parts of the transfer's buffers.
func (x *transfer) buffers(r *record, from int) (operand, result []byte) {
	if x.operand != nil {
		operand = x.operand[from:][:r.operandSize()]
	}
	if x.result != nil {
		result = x.result[from:][:r.length]
	}
	return operand, result
}

// pieces yields the transfer as records of whole elements, each with its place in the buffers. They
// have at most limit bytes, unless an atomic element has more.
func (x *transfer) pieces(element, limit int) func(yield func(record, int) bool) {
	if x.code.atomic() {
		limit = max(limit/element, 1) * element
	}
	return func(yield func(record, int) bool) {
		for run := range x.count {
			for done := 0; done < x.block; done += limit {
				r := record{code: x.code, op: x.op, offset: uint64(x.place(run) + done), length: uint32(min(x.block-done, limit))}
				if !yield(r, run*x.local+done) {
					return
				}
			}
		}
	}
}

// Runs of up to listedLimit bytes are handled in groups, with nothing to decide for each.
const listedLimit = 1 << 10

// group returns how many such runs make about so many bytes, with their offsets.
func (x *transfer) group(bytes int) int { return bytes / (x.block + offsetSize) }

// applyRuns executes some runs of a Put, a Get or an Accumulate on a window's memory.
func (x *transfer) applyRuns(typ kernel.Type, data []byte, first, count int) {
	buffer, block := x.buffer()[first*x.local:], x.block
	switch {
	case x.offsets == nil && x.code == put:
		mem.CopyRuns(data[x.place(first):], x.remote, buffer, x.local, block, count)
	case x.offsets == nil && x.code == get:
		mem.CopyRuns(buffer, x.local, data[x.place(first):], x.remote, block, count)
	case x.offsets == nil && x.remote >= block && block < packBelow:
		x.accumulatePacked(kernel.For(typ, x.op), data[x.place(first):], buffer, count)
	case x.code == accumulate:
		combine := kernel.For(typ, x.op)
		for run := range count {
			into := data[x.place(first+run):][:block]
			combine(into, into, buffer[run*x.local:][:block])
		}
	case x.code == put:
		for run := range count {
			copy(data[x.place(first+run):], buffer[run*x.local:][:block])
		}
	default:
		for run := range count {
			copy(buffer[run*x.local:][:block], data[x.place(first+run):])
		}
	}
}

// Runs shorter than packBelow are too short for a vector kernel, so it gets many packed together.
const (
	packBelow = 64
	packBytes = 4 << 10
)

func (x *transfer) accumulatePacked(combine kernel.Func, data, operand []byte, count int) {
	space, block := pool.Borrow(2*packBytes), x.block
	defer space.Return()
	for done := 0; done < count; done += packBytes / block {
		n := min(packBytes/block, count-done)
		left, right, into := space.Bytes[:n*block], space.Bytes[packBytes:][:n*block], data[done*x.remote:]
		mem.CopyRuns(left, block, into, x.remote, block, n)
		mem.CopyRuns(right, block, operand[done*x.local:], x.local, block, n)
		combine(left, left, right)
		mem.CopyRuns(into, x.remote, left, block, block, n)
	}
}

// applyAll executes a transfer on mapped memory, in parts between which it gives up the lock.
func (t *target) applyAll(x *transfer) {
	near := t.near
	if mem.Overlap(near.data, x.operand) {
		x.operand = slices.Clone(x.operand)
	}
	if x.count == 1 || x.block > listedLimit {
		for r, from := range x.pieces(int(near.element.size), mem.Piece) {
			operand, result := x.buffers(&r, from)
			near.apply(&r, operand, result)
		}
		return
	}
	for first, group := 0, x.group(mem.Piece); first < x.count; first += group {
		if x.code.atomic() {
			near.acquire()
		}
		x.applyRuns(near.element.typ, near.data, first, min(group, x.count-first))
		if x.code.atomic() {
			near.release()
		}
	}
}

// addListed puts a transfer's runs in batches, as a few records that each list many. The caller holds
// the engine's lock, which this may release.
func (t *target) addListed(x *transfer) error {
	for first, group := 0, x.group(batchLimit/4); first < x.count && t.throttle() == nil; first += group {
		count := min(group, x.count-first)
		r := record{code: x.code, op: x.op, listed: uint16(count), length: uint32(x.block)}
		p := t.batchFor(count*offsetSize+r.operandSize(), r.resultSize())
		var offsets, operand []byte
		p.batch, offsets = extend(appendRecord(p.batch, r, nil), count*offsetSize)
		for run, places := 0, mem.View[int](offsets); run < count; run++ {
			places[run] = x.place(first + run)
		}
		if x.code == get {
			for run := first; run < first+count; run++ {
				p.expect(x.result[run*x.local:][:x.block])
			}
			continue
		}
		p.batch, operand = extend(p.batch, r.operandSize())
		mem.CopyRuns(operand, x.block, x.operand[first*x.local:], x.local, x.block, count)
		p.writes += count
	}
	return t.refusal()
}
