package kernel

import (
	"fmt"
	"math"
)

const (
	typeCount = Complex128 + 1
	opCount   = NoOp + 1
)

// A table has a kernel for each operator that suits each type.
type table [typeCount][opCount]Func

// chosen holds the fastest kernels that this processor runs.
var chosen = plainTable().accelerated(vectorVariants()...)

// For returns the kernel that applies op to elements of type t, or nil if op does not suit t:
// complex numbers have no order, only integers have bits, and Opaque elements can only be copied.
func For(t Type, op Op) Func {
	if t >= typeCount || op >= opCount {
		return nil
	}
	return chosen[t][op]
}

// Identity fills dst with the element that op leaves every other unchanged by: 0 for Sum, Or and Xor,
// 1 for Prod, all ones for And, the greatest value for Min and the least for Max, which for floats are
// the infinities. Where there is no such element, it fills dst with zeros.
func Identity(t Type, op Op, dst []byte) {
	clear(dst)
	switch t {
	case Int8:
		fillInteger[int8](dst, op, math.MinInt8, math.MaxInt8)
	case Int16:
		fillInteger[int16](dst, op, math.MinInt16, math.MaxInt16)
	case Int32:
		fillInteger[int32](dst, op, math.MinInt32, math.MaxInt32)
	case Int64:
		fillInteger[int64](dst, op, math.MinInt64, math.MaxInt64)
	case Uint8:
		fillInteger[uint8](dst, op, 0, math.MaxUint8)
	case Uint16:
		fillInteger[uint16](dst, op, 0, math.MaxUint16)
	case Uint32:
		fillInteger[uint32](dst, op, 0, math.MaxUint32)
	case Uint64:
		fillInteger[uint64](dst, op, 0, math.MaxUint64)
	case Float32:
		fillOrdered(dst, op, float32(math.Inf(-1)), float32(math.Inf(1)))
	case Float64:
		fillOrdered(dst, op, math.Inf(-1), math.Inf(1))
	case Complex64:
		fillIf[complex64](op == Prod, dst, 1)
	case Complex128:
		fillIf[complex128](op == Prod, dst, 1)
	}
}

func fillInteger[T integer](dst []byte, op Op, least, greatest T) {
	fillOrdered(dst, op, least, greatest)
	fillIf(op == And, dst, ^T(0))
}

func fillOrdered[T integer | float](dst []byte, op Op, least, greatest T) {
	fillIf[T](op == Prod, dst, 1)
	fillIf(op == Min, dst, greatest)
	fillIf(op == Max, dst, least)
}

func fillIf[T any](wanted bool, dst []byte, value T) {
	if !wanted {
		return
	}
	all := elements[T](dst, len(dst))
	for i := range all {
		all[i] = value
	}
}

var (
	typeSizes = [typeCount]int{1, 1, 2, 4, 8, 1, 2, 4, 8, 4, 8, 8, 16}
	typeNames = [typeCount]string{
		"opaque", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64",
		"float32", "float64", "complex64", "complex128",
	}
	opNames = [opCount]string{"Op(0)", "Sum", "Prod", "Min", "Max", "And", "Or", "Xor", "Replace", "NoOp"}
)

// Size returns the bytes in one element. Opaque elements are handled as bytes, so theirs is 1, as is
// that of an unknown Type.
func (t Type) Size() int {
	if t >= typeCount {
		return 1
	}
	return typeSizes[t]
}

// String returns the name of the Go type.
func (t Type) String() string {
	if t >= typeCount {
		return fmt.Sprintf("Type(%d)", uint8(t))
	}
	return typeNames[t]
}

// String returns the name of the constant.
func (op Op) String() string {
	if op >= opCount {
		return fmt.Sprintf("Op(%d)", uint8(op))
	}
	return opNames[op]
}
