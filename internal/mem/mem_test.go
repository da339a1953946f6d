package mem

import (
	"fmt"
	"reflect"
	"runtime"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft/internal/kernel"
)

func TestViews(t *testing.T) {
	words := []uint32{0x04030201, 0x08070605, 9}
	b := Bytes(words[:2])
	assert.Equal(t, []byte{1, 2, 3, 4, 5, 6, 7, 8}, b)
	assert.Equal(t, 8, cap(b))
	assert.Equal(t, []uint16{0x0302, 0x0504, 0x0706}, View[uint16](b[1:]))
	*At[uint32](b, 4) = 42
	assert.EqualValues(t, 42, words[1])
	for _, offset := range []int{-1, 1, 4, 1<<63 - 1} {
		assert.Panics(t, func() { At[uint32](b[:4], offset) }, offset)
	}
	assert.Empty(t, Bytes[int](nil))
	assert.Empty(t, View[int](nil))
	assert.Empty(t, Bytes(make([]struct{}, 3)))
	assert.Empty(t, View[struct{}](b))
	assert.Equal(t, 48, SizeOf[[3]complex128]())
}

//go:noinline
func growStack(depth int) byte {
	var frame [1024]byte
	if frame[depth%len(frame)] = 1; depth == 0 {
		return 0
	}
	return growStack(depth-1) + frame[0]
}

// A buffer on a stack would move while a peer held its address.
func TestLocalArraysDoNotMove(t *testing.T) {
	done := make(chan bool)
	go func() {
		var numbers [4]float64
		var raw [4]byte
		before := [2]uintptr{start(Bytes(numbers[:])), Address(raw[:])}
		growStack(1000)
		runtime.GC()
		done <- before == [2]uintptr{uintptr(unsafe.Pointer(&numbers)), start(raw[:])}
	}()
	assert.True(t, <-done)
}

func TestOverlapAndOffset(t *testing.T) {
	const length = 5
	b := make([]byte, length+1) // A slice with no capacity left does not keep its position.
	var ranges [][2]int
	for end := range length + 1 {
		for begin := range end + 1 {
			ranges = append(ranges, [2]int{begin, end})
		}
	}
	for _, x := range ranges {
		for _, y := range ranges {
			inner, outer := b[x[0]:x[1]], b[y[0]:y[1]]
			assert.Equal(t, max(x[0], y[0]) < min(x[1], y[1]), Overlap(inner, outer), "%v %v", x, y)
			offset, ok := Offset(inner, outer)
			assert.Equal(t, y[0] <= x[0] && x[1] <= y[1], ok, "%v %v", x, y)
			assert.True(t, !ok || offset == x[0]-y[0])
		}
	}
}

type (
	metres   float64
	particle struct {
		Position [3]metres
		Alive    bool
		_        [0]*int
	}
	labelled struct {
		particle
		Tags [2]struct{ Name string }
	}
)

func described[T any](t *testing.T) kernel.Type {
	t.Helper()
	first, err := Describe[T]()
	require.NoError(t, err)
	assert.Zero(t, testing.AllocsPerRun(3, func() {
		if again, err := Describe[T](); again != first || err != nil {
			t.Error("the answer changed")
		}
	}))
	if first != kernel.Opaque {
		assert.Equal(t, SizeOf[T](), first.Size())
	}
	return first
}

func refusal[T any]() error {
	_, _ = Describe[T]() // A refusal must not be remembered as acceptance.
	_, err := Describe[T]()
	return err
}

func TestDescribe(t *testing.T) {
	assert.Equal(t,
		"[int8 int16 int32 int64 int64 uint8 uint16 uint32 uint64 uint64 uint64 float32 float64 complex64 complex128 opaque opaque opaque opaque]",
		fmt.Sprintf("%v", []kernel.Type{
			described[int8](t), described[int16](t), described[int32](t), described[int64](t), described[int](t),
			described[uint8](t), described[uint16](t), described[uint32](t), described[uint64](t), described[uint](t),
			described[uintptr](t), described[float32](t), described[metres](t), described[complex64](t), described[complex128](t),
			described[bool](t), described[particle](t), described[[2]int](t), described[struct{}](t),
		}))
	assert.ErrorContains(t, refusal[labelled](), "mem.labelled holds a pointer in field Tags.Name (string)")
	for _, err := range []error{
		refusal[*int](), refusal[string](), refusal[[]int](), refusal[map[int]int](), refusal[chan int](),
		refusal[func()](), refusal[any](), refusal[unsafe.Pointer](), refusal[[2][2]*int](), refusal[struct{ _ *int }](),
	} {
		assert.ErrorContains(t, err, "holds a pointer")
	}
}

func TestMoreTypesThanTheSetHolds(t *testing.T) {
	t.Cleanup(func() { clear(accepted[:]) })
	for length := 1; length < 2*len(accepted); length++ {
		require.NoError(t, accept(reflect.ArrayOf(length, reflect.TypeFor[byte]())))
	}
	assert.NoError(t, refusal[[7]particle]())
	assert.Error(t, refusal[[7]labelled]())
}

func BenchmarkDescribe(b *testing.B) {
	b.Run("number", benchmarkDescribe[metres])
	b.Run("struct", benchmarkDescribe[particle])
}

func benchmarkDescribe[T any](b *testing.B) {
	for b.Loop() {
		_, _ = Describe[T]()
	}
}
