package window

import (
	"bytes"
	"errors"
	"slices"

	"github.com/weft-hpc/weft/internal/kernel"
	"github.com/weft-hpc/weft/internal/mem"
)

// code is what an operation does.
type code uint8

const (
	put code = iota + 1
	get
	accumulate
	getAccumulate
	compareAndSwap // the operand is the expected element and then the new one

	// These act on the control block. The offset is a signal, or the number of a lock's reply.
	signal
	lock
	readLock
	unlock
	readUnlock

	batch // not an operation: a parcel of records
)

// A record is one operation. In a batch its operand follows it, padded to 8 bytes. A Put, a Get or an
// Accumulate may instead list several runs of that length, whose offsets then come before the operand.
type record struct {
	code   code
	op     kernel.Op
	listed uint16
	length uint32
	offset uint64
}

const recordSize, offsetSize = 16, 8

func (c code) onData() bool { return c <= compareAndSwap }

func (c code) atomic() bool { return c >= accumulate && c <= compareAndSwap }

func (r *record) bytes() int { return int(r.length) * max(int(r.listed), 1) }

func (r *record) operandSize() int {
	switch {
	case r.code == compareAndSwap:
		return 2 * int(r.length)
	case r.writes():
		return r.bytes()
	}
	return 0
}

func (r *record) resultSize() int {
	return r.bytes() * count(r.code == get || r.code == getAccumulate || r.code == compareAndSwap)
}

func (r *record) writes() bool { return r.code.onData() && r.code != get && r.op != kernel.NoOp }

func (r *record) end() uint64 { return r.offset + uint64(r.length) }

// execute applies the operation to data, which is the memory that it names.
func (r *record) execute(typ kernel.Type, data, operand, result []byte) {
	switch r.code {
	case put:
		mem.Copy(data, operand)
	case get:
		mem.Copy(result, data)
	case compareAndSwap:
		if copy(result, data); bytes.Equal(data, operand[:len(data)]) {
			copy(data, operand[len(data):])
		}
	default:
		if len(result) > 0 {
			mem.Copy(result, data)
		}
		if r.op != kernel.NoOp {
			kernel.For(typ, r.op)(data, data, operand)
		}
	}
}

func padded(n int) int { return (n + 7) &^ 7 }

// extend returns b with n more bytes and their padding, and those bytes.
func extend(b []byte, n int) (longer, added []byte) {
	longer = slices.Grow(b, padded(n))[:len(b)+padded(n)]
	return longer, longer[len(b):][:n]
}

func appendRecord(b []byte, r record, operand []byte) []byte {
	b, added := extend(b, recordSize+len(operand))
	*mem.At[record](added, 0) = r
	copy(added[recordSize:], operand)
	return b
}

// A step is a record with its buffers.
type step struct {
	record
	operand, result []byte
	offsets         []int // if listed
}

// run returns one of a listed step's runs as a step of its own.
func (s *step) run(i int) step {
	one := step{record: record{code: s.code, op: s.op, length: s.length, offset: uint64(s.offsets[i])}}
	one.operand = s.operand[i*one.operandSize():][:one.operandSize()]
	one.result = s.result[i*one.resultSize():][:one.resultSize()]
	return one
}

// applyTo executes a valid step on a window's memory.
func (s *step) applyTo(typ kernel.Type, data []byte) {
	if s.listed == 0 {
		s.execute(typ, data[s.offset:s.end()], s.operand, s.result)
		return
	}
	x := transfer{code: s.code, op: s.op, operand: s.operand, result: s.result, block: int(s.length), local: int(s.length), remote: 1, offsets: s.offsets}
	x.applyRuns(typ, data, 0, len(s.offsets))
}

var errMalformed = errors.New("weft: a one-sided operation is malformed or out of bounds")

// parseBatch appends a batch's steps to steps, and gives each its share of results.
func parseBatch(steps []step, b, results []byte) ([]step, error) {
	for len(b) > 0 {
		if len(b) < recordSize {
			return steps, errMalformed
		}
		steps = append(steps, step{})
		s := &steps[len(steps)-1]
		s.record = *mem.At[record](b, 0)
		b = b[recordSize:]
		list, operand, result := int(s.listed)*offsetSize, s.operandSize(), s.resultSize()
		if list+padded(operand) > len(b) || result > len(results) {
			return steps[:len(steps)-1], errMalformed
		}
		s.offsets, b = mem.View[int](b[:list]), b[list:]
		s.operand, b = b[:operand], b[padded(operand):]
		s.result, results = results[:result], results[result:]
	}
	return steps, nil
}

// valid reports whether the step can be executed on a window of so many bytes.
func (s *step) valid(e element, size int) bool {
	switch {
	case s.code < put || s.code >= batch || len(s.operand) != s.operandSize() || len(s.result) != s.resultSize():
		return false
	case s.listed > 0 && (s.code > accumulate || s.op == kernel.NoOp ||
		slices.ContainsFunc(s.offsets, func(at int) bool { return at < 0 || at > size-int(s.length) })):
		return false
	case !s.code.onData():
		return s.code != signal || s.offset < Signals
	case s.offset > uint64(size) || s.end() > uint64(size):
		return false
	case s.code == accumulate || s.code == getAccumulate:
		return kernel.For(e.typ, s.op) != nil && int(s.length)%e.typ.Size() == 0
	}
	return s.op == 0
}
