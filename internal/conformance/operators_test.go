package conformance

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/nbc"
)

type celsius float32

var operatorChecks = slices.Concat(thinned([]check{
	{"int8", integers[int8]}, {"int16", integers[int16]}, {"int32", integers[int32]}, {"int", integers[int]},
	{"uint8", integers[uint8]}, {"uint16", integers[uint16]}, {"uint32", integers[uint32]}, {"uint", integers[uint]},
	{"uintptr", integers[uintptr]}, {"uint64", integers[uint64]}, {"int64", integers[int64]},
	{"named float32", floats[celsius]}, {"complex64", complexes[complex64]}, {"complex128", complexes[complex128]},
}, 13), []check{{"float64", floats[float64]}})

// An operator is an Op as Go writes it.
type operator[T any] struct {
	op       weft.Op
	apply    func(a, b T) T
	identity T
}

func arithmetic[T weft.Number]() []operator[T] {
	return []operator[T]{{weft.Sum, func(a, b T) T { return a + b }, 0}, {weft.Prod, func(a, b T) T { return a * b }, 1}}
}

func integers[T int8 | int16 | int32 | int64 | int | uint8 | uint16 | uint32 | uint64 | uint | uintptr](t *testing.T, c *weft.Comm) {
	highest := T(1)
	for highest<<1|1 > highest {
		highest = highest<<1 | 1
	}
	tryOperators(t, c, func(h uint32) T { return T(uint64(h)*0x9e3779b97f4a7c15 | 1) }, append(arithmetic[T](),
		operator[T]{weft.Min, func(a, b T) T { return min(a, b) }, highest},
		operator[T]{weft.Max, func(a, b T) T { return max(a, b) }, highest + 1},
		operator[T]{weft.And, func(a, b T) T { return a & b }, ^T(0)},
		operator[T]{weft.Or, func(a, b T) T { return a | b }, 0},
		operator[T]{weft.Xor, func(a, b T) T { return a ^ b }, 0}))
}

// The values are such that every order of combining gives the same result.
func floats[T ~float32 | ~float64](t *testing.T, c *weft.Comm) {
	values := []float64{0, math.Copysign(0, -1), 0, math.Copysign(0, -1), 1, -2, 0.5, 3, -1, 4, math.Inf(1), math.NaN()}
	tryOperators(t, c, func(h uint32) T { return T(values[h%uint32(len(values))]) }, append(arithmetic[T](),
		operator[T]{weft.Min, func(a, b T) T { return min(a, b) }, T(math.Inf(1))},
		operator[T]{weft.Max, func(a, b T) T { return max(a, b) }, T(math.Inf(-1))}))
}

func complexes[T complex64 | complex128](t *testing.T, c *weft.Comm) {
	// Powers of 2+i and 3+2i lie on no axis, so no zero's sign depends on the order.
	tryOperators(t, c, func(h uint32) T { return []T{2 + 1i, 3 + 2i, -4 - 2i}[h%3] }, arithmetic[T]())
}

// tryOperators applies each operator in reductions and in every kind of accumulate. Results are
// compared as text, which tells the zeros apart and takes NaN for NaN.
func tryOperators[T weft.Number](t *testing.T, c *weft.Comm, value func(hash uint32) T, operators []operator[T]) {
	const n = 131 // whole vectors and a tail
	data := func(rank int) []T {
		s := make([]T, n)
		for i := range s {
			s[i] = value(hash(rank, i))
		}
		return s
	}
	fold := func(o operator[T], ranks ...int) string {
		acc := data(ranks[0])
		for _, rank := range ranks[1:] {
			for i, v := range data(rank) {
				acc[i] = o.apply(acc[i], v)
			}
		}
		return fmt.Sprint(acc)
	}
	all, me := sequence(c.Size()), c.Rank()
	for _, o := range operators {
		total, below := make([]T, n), data(99)
		ok(t, weft.WaitAll(nbc.Allreduce(c, total, data(me), o.op), nbc.Exscan(c, below, data(me), o.op)))
		require.Equal(t, fold(o, all...), fmt.Sprint(total), "Allreduce with %v", o.op)
		if me == 0 {
			same(t, repeat(o.identity, n), below, "the identity of %v", o.op)
		} else {
			require.Equal(t, fold(o, all[:me]...), fmt.Sprint(below), "Exscan with %v", o.op)
		}
	}

	operators = append(operators, operator[T]{op: weft.Replace, apply: func(_, b T) T { return b }},
		operator[T]{op: weft.NoOp, apply: func(a, _ T) T { return a }})
	_, to := neighbours(c)
	for _, m := range []memory{allocated, onHeap} {
		w := window[T](t, c, m, n)
		for _, o := range operators {
			old, got := make([]T, n), make([]T, n)
			ok(t, errors.Join(w.Accumulate(data(0), to, 0, weft.Replace), w.Accumulate(data(1), to, 0, o.op),
				w.GetAccumulate(old, data(2), to, 0, o.op), w.AccumulateAt(data(3)[1:], to, sequence(n)[1:], o.op),
				second(w.FetchOp(data(3)[0], to, 0, o.op)), w.GetAccumulate(got, nil, to, 0, weft.NoOp), w.Flush(to)))
			require.Equal(t, fold(o, 0, 1), fmt.Sprint(old), "%v on %s memory", o.op, m)
			require.Equal(t, fold(o, 0, 1, 2, 3), fmt.Sprint(got), "%v on %s memory", o.op, m)
		}
	}
}

// sequence returns 0, 1, 2 and so on.
func sequence(n int) []int {
	s := make([]int, n)
	for i := range s {
		s[i] = i
	}
	return s
}
