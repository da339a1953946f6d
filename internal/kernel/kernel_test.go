package kernel

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// tables returns every set of kernels that this processor runs, by name.
func tables() map[string]table {
	all := map[string]table{"plain": *plainTable()}
	for _, v := range vectorVariants() {
		all[v.name] = plainTable().accelerated(v)
	}
	return all
}

func forEachKernel(visit func(Type, Op)) {
	for t := range typeCount {
		for op := range opCount {
			if For(t, op) != nil {
				visit(t, op)
			}
		}
	}
}

// partSize is the bytes in an element, or in half of a complex one.
func partSize(t Type) int {
	if t >= Complex64 {
		return t.Size() / 2
	}
	return t.Size()
}

// awkward returns random elements, half of whose parts lie on a boundary.
func awkward(random *rand.Rand, t Type, count int) []byte {
	size := partSize(t)
	sign := uint64(1) << (8*size - 1)
	edges := []uint64{0, 1, sign - 1, sign - 2}
	switch {
	case t >= Float32 && size == 4: // infinity, signalling and quiet NaNs, 1, the greatest
		edges = append(edges, 0x7f800000, 0x7f800005, 0x7f900000, 0x7fc00000, 0x7fc00102, 0x3f800000, 0x7f7fffff)
	case t >= Float32:
		edges = append(edges, 0x7ff<<52, 0x7ff<<52|5, 0x7ff1<<48, 0x7ff8<<48, 0x7ff8<<48|0x102, 0x3ff<<52, 0x7ff<<52-1)
	}
	var b []byte
	for len(b) < count*t.Size() {
		value := random.Uint64()
		switch kind := random.IntN(4); {
		case kind < 2:
			value = edges[random.IntN(len(edges))] | value&sign
		case kind == 2 && t >= Float32 && size == 4: // Like magnitudes show up a difference in rounding.
			value = uint64(math.Float32bits(float32(random.NormFloat64())))
		case kind == 2 && t >= Float32:
			value = math.Float64bits(random.NormFloat64())
		}
		b = append(b, binary.LittleEndian.AppendUint64(nil, value)[:size]...)
	}
	return b
}

func agrees[T comparable](t *testing.T, element Type, operators map[Op]func(a, b T) T) {
	t.Helper()
	operators[Replace] = func(_, b T) T { return b }
	operators[NoOp] = func(a, _ T) T { return a }
	random := rand.New(rand.NewPCG(1, uint64(element)))
	left, right := awkward(random, element, 4001), awkward(random, element, 4001)
	for op := range opCount + 1 {
		operator := operators[op]
		require.Equal(t, operator != nil, For(element, op) != nil, "%v of %v", op, element)
		if operator == nil {
			continue
		}
		want := make([]byte, len(left))
		w, l, r := operands[T](want, left, right)
		for i := range w {
			w[i] = operator(l[i], r[i])
		}
		for name, kernels := range tables() {
			got := make([]byte, len(left))
			kernels[element][op](got, left, right)
			if op == Sum || op == Prod { // Go does not say which of two NaNs these keep.
				got, want = oneNaN(element, got), oneNaN(element, want)
			}
			require.True(t, bytes.Equal(want, got), "%s %v of %v", name, op, element)
		}
	}
}

func oneNaN(t Type, b []byte) []byte {
	if t >= Float32 && partSize(t) == 4 {
		replaceNaNs(elements[float32](b, len(b)))
	} else if t >= Float32 {
		replaceNaNs(elements[float64](b, len(b)))
	}
	return b
}

func replaceNaNs[T float](values []T) {
	for i, v := range values {
		if isNaN(v) {
			values[i] = T(math.NaN())
		}
	}
}

func orderedOperators[T integer | float]() map[Op]func(a, b T) T {
	return map[Op]func(a, b T) T{
		Sum: func(a, b T) T { return a + b }, Prod: func(a, b T) T { return a * b },
		Min: func(a, b T) T { return min(a, b) }, Max: func(a, b T) T { return max(a, b) },
	}
}

func integerOperators[T integer]() map[Op]func(a, b T) T {
	operators := orderedOperators[T]()
	operators[And] = func(a, b T) T { return a & b }
	operators[Or] = func(a, b T) T { return a | b }
	operators[Xor] = func(a, b T) T { return a ^ b }
	return operators
}

func TestKernelsAgreeWithGo(t *testing.T) {
	agrees(t, Opaque, map[Op]func(a, b byte) byte{})
	agrees(t, Int8, integerOperators[int8]())
	agrees(t, Int16, integerOperators[int16]())
	agrees(t, Int32, integerOperators[int32]())
	agrees(t, Int64, integerOperators[int64]())
	agrees(t, Uint8, integerOperators[uint8]())
	agrees(t, Uint16, integerOperators[uint16]())
	agrees(t, Uint32, integerOperators[uint32]())
	agrees(t, Uint64, integerOperators[uint64]())
	agrees(t, Float32, orderedOperators[float32]())
	agrees(t, Float64, orderedOperators[float64]())
	agrees(t, Complex64, map[Op]func(a, b complex64) complex64{
		Sum:  func(a, b complex64) complex64 { return a + b },
		Prod: func(a, b complex64) complex64 { return a * b },
	})
	agrees(t, Complex128, map[Op]func(a, b complex128) complex128{
		Sum: func(a, b complex128) complex128 { return a + b },
		Prod: func(a, b complex128) complex128 { // a * b, with conversions that forbid fusing
			return complex(float64(real(a)*real(b))-float64(imag(a)*imag(b)), float64(real(a)*imag(b))+float64(imag(a)*real(b)))
		},
	})
}

// Every variant gives the same bits, those of NaNs included, at any length and alignment and in place.
func TestVariantsAgreeBitForBit(t *testing.T) {
	random, all := rand.New(rand.NewPCG(2, 3)), tables()
	t.Log("variants:", slices.Sorted(maps.Keys(all)))
	// placed returns a copy of b at any alignment, and a check that nothing around it has changed.
	placed := func(b []byte) ([]byte, func() bool) {
		guard := bytes.Repeat([]byte{0xa5}, blockSize+random.IntN(blockSize))
		whole := slices.Concat(guard, b, guard)
		return whole[len(guard):][:len(b)], func() bool { return bytes.HasPrefix(whole, guard) && bytes.HasSuffix(whole, guard) }
	}
	forEachKernel(func(element Type, op Op) {
		for _, length := range []int{0, 1, 16, 48, 63, 64, 65, 80, 128, 192, 255, 256, 272, 320, 496, 1000, 1 << 15} {
			count := (length + element.Size() - 1) / element.Size()
			left, _ := placed(awkward(random, element, count))
			right, _ := placed(awkward(random, element, count))
			want, square := make([]byte, len(left)), make([]byte, len(left))
			all["plain"][element][op](want, left, right)
			all["plain"][element][op](square, left, left)
			for name, kernels := range all {
				check := func(initial, want []byte, run func(dst []byte)) {
					dst, intact := placed(initial)
					run(dst)
					require.True(t, bytes.Equal(want, dst) && intact(), "%s %v of %d %v", name, op, count, element)
				}
				kernel := kernels[element][op]
				check(square, want, func(dst []byte) { kernel(dst, left, right) })
				check(left, want, func(dst []byte) { kernel(dst, dst, right) })
				check(right, want, func(dst []byte) { kernel(dst, left, dst) })
				check(left, square, func(dst []byte) { kernel(dst, dst, dst) })
			}
		}
	})
}

func TestShortOperandPanics(t *testing.T) {
	for _, length := range []int{8, 256} {
		long, short := make([]byte, length), make([]byte, length-1)
		assert.Panics(t, func() { For(Int8, Sum)(long, short, long) })
		assert.Panics(t, func() { For(Int8, Sum)(long, long, short) })
	}
}

func TestKernelsDoNotAllocate(t *testing.T) {
	b := make([]byte, 208)
	forEachKernel(func(element Type, op Op) {
		assert.Zero(t, testing.AllocsPerRun(5, func() {
			For(element, op)(b, b, b)
			Identity(element, op, b)
		}))
	})
}

func TestIdentity(t *testing.T) {
	random := rand.New(rand.NewPCG(4, 5))
	forEachKernel(func(element Type, op Op) {
		values := awkward(random, element, 200)
		if element >= Float32 && partSize(element) == 4 {
			copy(elements[float32](values, len(values)), slices.Repeat([]float32{-math.MaxFloat32, 0.5, math.MaxFloat32}, 200))
		} else if element >= Float32 {
			copy(elements[float64](values, len(values)), slices.Repeat([]float64{-math.MaxFloat64, 0.5, math.MaxFloat64}, 200))
		}
		identity := bytes.Repeat([]byte{0x77}, len(values))
		Identity(element, op, identity)
		if op == NoOp {
			values = make([]byte, len(values))
		}
		For(element, op)(identity, identity, values)
		assert.True(t, bytes.Equal(values, identity), "%v of %v", op, element)
	})
	b := make([]byte, 8)
	Identity(Float64, Min, b)
	assert.Equal(t, math.Inf(1), elements[float64](b, 8)[0])
}

func TestNames(t *testing.T) {
	assert.Equal(t, "Xor uint16 complex128 Op(0) Op(99) Type(99)", fmt.Sprint(Xor, Uint16, Complex128, Op(0), Op(99), Type(99)))
	assert.Nil(t, For(Type(99), Sum))
}

func TestProcessorHints(t *testing.T) {
	var words [2]uint32
	Pause()
	Prefetch(nil)
	PrefetchWrite(nil)
	StoreRelease32(&words[0], 0xfffffffe)
	assert.Equal(t, [2]uint32{0xfffffffe, 0}, [2]uint32{atomic.LoadUint32(&words[0]), words[1]})
}

func BenchmarkKernels(b *testing.B) {
	for name, kernels := range tables() {
		for _, op := range []Op{Sum, Max} {
			for _, length := range []int{8, 64, 8 << 10, 256 << 10} {
				b.Run(fmt.Sprintf("%s/%v/float64/%d", name, op, length), func(b *testing.B) {
					kernel, dst, src := kernels[Float64][op], make([]byte, length), make([]byte, length)
					b.SetBytes(int64(length))
					for b.Loop() {
						kernel(dst, dst, src)
					}
				})
			}
		}
	}
}
