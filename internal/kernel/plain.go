package kernel

import "unsafe"

type (
	integer interface {
		int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64
	}
	float interface{ float32 | float64 }
)

// plainTable returns the kernels in plain Go, which define what every vector kernel must compute.
func plainTable() *table {
	t := &table{
		Int8: integerRow[int8](), Int16: integerRow[int16](), Int32: integerRow[int32](), Int64: integerRow[int64](),
		Uint8: integerRow[uint8](), Uint16: integerRow[uint16](), Uint32: integerRow[uint32](), Uint64: integerRow[uint64](),
		Float32: floatRow[float32](), Float64: floatRow[float64](),
		Complex64:  {Sum: sumFloats[float32], Prod: prodComplex[float32]},
		Complex128: {Sum: sumFloats[float64], Prod: prodComplex[float64]},
	}
	for i := range t {
		t[i][Replace] = func(dst, _, right []byte) { copy(dst, right) }
		t[i][NoOp] = func(dst, left, _ []byte) { copy(dst, left) }
	}
	return t
}

func integerRow[T integer]() [opCount]Func {
	return [opCount]Func{Sum: sum[T], Prod: prod[T], Min: least[T], Max: greatest[T], And: and[T], Or: or[T], Xor: xor[T]}
}

func floatRow[T float]() [opCount]Func {
	return [opCount]Func{Sum: sumFloats[T], Prod: prodFloats[T], Min: least[T], Max: greatest[T]}
}

// elements views the first bytes of b as elements. Both architectures allow any alignment.
func elements[T any](b []byte, bytes int) []T {
	var element T
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(b[:bytes]))), uintptr(bytes)/unsafe.Sizeof(element))
}

func operands[T any](dst, left, right []byte) (d, l, r []T) {
	return elements[T](dst, len(dst)), elements[T](left, len(dst)), elements[T](right, len(dst))
}

func sum[T integer](dst, left, right []byte) {
	d, l, r := operands[T](dst, left, right)
	for i := range d {
		d[i] = l[i] + r[i]
	}
}

func prod[T integer](dst, left, right []byte) {
	d, l, r := operands[T](dst, left, right)
	for i := range d {
		d[i] = l[i] * r[i]
	}
}

func least[T integer | float](dst, left, right []byte) {
	d, l, r := operands[T](dst, left, right)
	for i := range d {
		d[i] = min(l[i], r[i])
	}
}

func greatest[T integer | float](dst, left, right []byte) {
	d, l, r := operands[T](dst, left, right)
	for i := range d {
		d[i] = max(l[i], r[i])
	}
}

func and[T integer](dst, left, right []byte) {
	d, l, r := operands[T](dst, left, right)
	for i := range d {
		d[i] = l[i] & r[i]
	}
}

func or[T integer](dst, left, right []byte) {
	d, l, r := operands[T](dst, left, right)
	for i := range d {
		d[i] = l[i] | r[i]
	}
}

func xor[T integer](dst, left, right []byte) {
	d, l, r := operands[T](dst, left, right)
	for i := range d {
		d[i] = l[i] ^ r[i]
	}
}

func sumFloats[T float](dst, left, right []byte) {
	d, l, r := operands[T](dst, left, right)
	for i := range d {
		d[i] = add(l[i], r[i])
	}
}

func prodFloats[T float](dst, left, right []byte) {
	d, l, r := operands[T](dst, left, right)
	for i := range d {
		d[i] = multiply(l[i], r[i])
	}
}

// prodComplex multiplies pairs of T. Like Go's operator, it computes complex64 in double precision.
func prodComplex[T float](dst, left, right []byte) {
	d, l, r := operands[[2]T](dst, left, right)
	for i := range d {
		a, b, x, y := float64(l[i][0]), float64(l[i][1]), float64(r[i][0]), float64(r[i][1])
		d[i][0], d[i][1] = T(multiply(a, x)-multiply(b, y)), T(add(multiply(a, y), multiply(b, x)))
	}
}

// add returns a + b. Which of two NaNs survives depends on the order of the operands, and the compiler
// may swap those of a sum. It cannot swap those of a difference, which picks its NaN by the same rule.
func add[T float](a, b T) T {
	if isNaN(a) {
		return a - b
	}
	return a + b
}

// multiply returns a * b, with NaNs as in add. The conversion forbids fusing it with a later sum.
func multiply[T float](a, b T) T {
	if isNaN(a) {
		return a - b
	}
	return T(a * b) //nolint:unconvert // It rounds.
}

func isNaN[T float](a T) bool {
	return a != a //nolint:gocritic // math.IsNaN would first convert a float32.
}
