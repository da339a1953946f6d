package window

import (
	"bytes"
	"errors"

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

// A record is one operation. In a batch its operand follows it, padded to 8 bytes.
type record struct {
	code   code
	op     kernel.Op
	length uint32
	offset uint64
}

const recordSize = 16

func (c code) onData() bool { return c <= compareAndSwap }

func (c code) atomic() bool { return c >= accumulate && c <= compareAndSwap }

func (r *record) operandSize() int {
	switch {
	case r.code == compareAndSwap:
		return 2 * int(r.length)
	case r.writes():
		return int(r.length)
	}
	return 0
}

func (r *record) resultSize() int {
	return int(r.length) * count(r.code == get || r.code == getAccumulate || r.code == compareAndSwap)
}

func (r *record) writes() bool { return r.code.onData() && r.code != get && r.op != kernel.NoOp }

func (r *record) end() uint64 { return r.offset + uint64(r.length) }

// execute applies the operation to data, which is the memory that it names.
func (r *record) execute(typ kernel.Type, data, operand, result []byte) {
	switch r.code {
	case put:
		copy(data, operand)
	case get:
		copy(result, data)
	case compareAndSwap:
		if copy(result, data); bytes.Equal(data, operand[:len(data)]) {
			copy(data, operand[len(data):])
		}
	default:
		if len(result) > 0 {
			copy(result, data)
		}
		if r.op != kernel.NoOp {
			kernel.For(typ, r.op)(data, data, operand)
		}
	}
}

func padded(n int) int { return (n + 7) &^ 7 }

func appendRecord(b []byte, r record, operand []byte) []byte {
	b = append(append(b, mem.Borrow(&r)...), operand...)
	return append(b, make([]byte, padded(len(operand))-len(operand))...)
}

// A step is a record with its buffers.
type step struct {
	record
	operand, result []byte
}

var errMalformed = errors.New("weft: a one-sided operation is malformed or out of bounds")

// parseBatch appends a batch's steps to steps, and gives each its share of results.
func parseBatch(steps []step, b, results []byte) ([]step, error) {
	for len(b) > 0 {
		var s step
		if copy(mem.Borrow(&s.record), b) < recordSize {
			return steps, errMalformed
		}
		b = b[recordSize:]
		operand, result := s.operandSize(), s.resultSize()
		if padded(operand) > len(b) || result > len(results) {
			return steps, errMalformed
		}
		s.operand, b = b[:operand], b[padded(operand):]
		s.result, results = results[:result], results[result:]
		steps = append(steps, s)
	}
	return steps, nil
}

// valid reports whether the step can be executed on a window of so many bytes.
func (s *step) valid(e element, size int) bool {
	switch {
	case s.code < put || s.code >= batch || len(s.operand) != s.operandSize() || len(s.result) != s.resultSize():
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
