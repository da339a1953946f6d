package weft

import "github.com/weft-hpc/weft/internal/kernel"

// Number is a type that the predefined operators can combine.
type Number interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 |
		~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~uintptr |
		~float32 | ~float64 | ~complex64 | ~complex128
}

// Op is a way to combine elements. Each agrees with Go's own operator, so Min and Max treat NaN and
// signed zeros as the built-in min and max do. The zero Op is invalid.
type Op uint8

// The operators.
const (
	Sum  = Op(kernel.Sum)
	Prod = Op(kernel.Prod)

	// Not for complex numbers.
	Min = Op(kernel.Min)
	Max = Op(kernel.Max)

	// Bitwise, for integers.
	And = Op(kernel.And)
	Or  = Op(kernel.Or)
	Xor = Op(kernel.Xor)

	// For windows only, on any element type: store the operand, or leave the element as it is.
	Replace = Op(kernel.Replace)
	NoOp    = Op(kernel.NoOp)
)

// String returns the name of the constant.
func (op Op) String() string { return kernel.Op(op).String() }
