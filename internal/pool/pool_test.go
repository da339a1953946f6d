package pool

import (
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestListKeepsABoundedNumber(t *testing.T) {
	var l List[int]
	for i := range listLimit + 10 {
		l.Put(new(i + 1))
	}
	for i := listLimit; i >= 0; i-- {
		require.Equal(t, i, *l.Get())
	}
}

func TestBorrowedBuffersHaveTheirLength(t *testing.T) {
	for range 2 {
		for n, capacity := range map[int]int{0: 64, 1: 64, 64: 64, 65: 128, 128: 128, 1<<20 + 1: 2 << 20} {
			b := Borrow(n)
			require.Equal(t, []int{n, capacity, capacity}, []int{len(b.Bytes), cap(b.Bytes), Capacity(n)})
			b.Return()
		}
	}
	(*Buffer)(nil).Return()
}

func TestQueueAgreesWithASlice(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var q Queue[int]
		var model []int
		for value, action := range rapid.SliceOfN(rapid.IntRange(0, 3), 0, 200).Draw(t, "actions") {
			switch {
			case action < 2 || len(model) == 0:
				q.Push(value)
				model = append(model, value)
			case action == 2:
				require.Equal(t, model[0], q.Pop())
				model = model[1:]
			default:
				q.Set(value%len(model), value)
				model[value%len(model)] = value
			}
			require.Equal(t, len(model), q.Len())
			for i, want := range model {
				require.Equal(t, want, q.At(i))
			}
		}
	})
}
