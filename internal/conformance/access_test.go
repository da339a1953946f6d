package conformance

import (
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/rma"
)

var accessChecks = []check{
	{"uneven sizes", onEachMemory(unevenWindows)},
	{"strided", onEachMemory(stridedRuns)},
	{"scattered", onEachMemory(scatteredAccumulates)},
	{"accumulates in order", onEachMemory(accumulatesKeepOrder)},
	{"whole elements", onEachMemory(wideElementsAreAtomic)},
	{"compare and swap", onEachMemory(swapsCompareBits)},
	{"neighbouring bytes", onEachMemory(neighbouringBytesSurvive)},
	{"card atomics", cardAtomics},
}

// Rank 0 exposes nothing, and then no rank does.
func unevenWindows(t *testing.T, c *weft.Comm, m memory) {
	for _, scale := range []int{1000, 0} {
		w := window[uint32](t, c, m, scale*c.Rank())
		same(t, make([]uint32, scale*c.Rank()), w.Local())
		copy(w.Local(), pattern[uint32](scale*c.Rank(), c.Rank()))
		ok(t, w.Fence())
		for rank := range c.Size() {
			got := make([]uint32, w.Len(rank))
			ok(t, errors.Join(w.Get(got, rank, 0), w.Lock(rank), w.Unlock(rank)))
			same(t, pattern[uint32](scale*rank, rank), got)
			require.ErrorIs(t, w.Get([]uint32{0}, rank, len(got)), weft.ErrInvalid)
		}
		require.Zero(t, w.Len(-1)+w.Len(c.Size()))
	}
}

func stridedRuns(t *testing.T, c *weft.Comm, m memory) {
	const offset = 3
	n := scaled(300_000, 24_000)
	left, right := neighbours(c)
	w := window[uint32](t, c, m, n)
	for i, fields := range [][4]int{{0, 5, 5, 5}, {5, 0, 1, 1}, {1, 7, 0, 0}, {9, 4, 4, 4}, {n/7 - 1, 1, 1, 7}, {40, 3, 11, 5}, {3, n / 4, n/4 + 1, n/4 + 2}} {
		s := rma.Stride{Count: fields[0], Block: fields[1], Local: fields[2], Remote: fields[3]}
		src, got := pattern[uint32](n, c.Rank(), i), make([]uint32, n)
		theirs, wantWindow, wantGot := pattern[uint32](n, left, i), repeat[uint32](1, n), make([]uint32, n)
		for run := range s.Count {
			for k := range s.Block {
				wantWindow[offset+run*s.Remote+k], wantGot[run*s.Local+k] = 2*theirs[run*s.Local+k], 2*src[run*s.Local+k]
			}
		}
		copy(w.Local(), repeat[uint32](1, n))
		ok(t, errors.Join(w.Fence(), w.PutStrided(src, right, offset, s), w.Flush(right),
			w.AccumulateStrided(src, right, offset, s, weft.Sum), w.Flush(right), w.GetStrided(got, right, offset, s), w.Fence()))
		same(t, wantWindow, w.Local(), "%+v", s)
		same(t, wantGot, got, "%+v", s)
	}

	// An accumulate's runs may overlap, and so may the runs that are only read.
	clear(w.Local())
	ok(t, errors.Join(w.Fence(), w.AccumulateStrided([]uint32{1, 10}, right, 0, rma.Stride{Count: 3, Block: 2, Remote: 1}, weft.Sum), w.Fence()))
	require.Equal(t, []uint32{1, 11, 11, 10, 0}, w.Local()[:5])
}

// A histogram that all ranks fill at once.
func scatteredAccumulates(t *testing.T, c *weft.Comm, m memory) {
	const bins = 5000
	w, want := window[int64](t, c, m, bins), make([]int64, bins)
	for _, n := range []int{0, 1, scaled(30_000, 500)} {
		offsetsOf := func(rank int) (offsets []int) {
			for _, v := range pattern[uint32](n, rank) {
				offsets = append(offsets, int(v%bins))
			}
			return offsets
		}
		for rank := range c.Size() {
			offsets := offsetsOf(c.Rank())
			ok(t, w.AccumulateAt(pattern[int64](n, c.Rank()), rank, offsets, weft.Sum))
			clear(offsets)
			weights := pattern[int64](n, rank)
			for i, offset := range offsetsOf(rank) {
				want[offset] += weights[i]
			}
		}
	}
	ok(t, w.Fence())
	same(t, want, w.Local())
}

// Short and long ones travel differently, and nothing is flushed until the end.
func accumulatesKeepOrder(t *testing.T, c *weft.Comm, m memory) {
	_, right := neighbours(c)
	w := window[int64](t, c, m, long/8)
	lengths := slices.Repeat([]int{long / 8, 1, 3000, 2, 1}, scaled(6, 1))
	olds := make([][]int64, len(lengths))
	for i, n := range lengths {
		olds[i] = make([]int64, lengths[(i+1)%len(lengths)])
		ok(t, w.Accumulate(repeat(int64(i+1), n), right, 0, weft.Replace))
		ok(t, w.GetAccumulate(olds[i], repeat[int64](3, len(olds[i])), right, 0, weft.Prod))
	}
	ok(t, w.FlushAll())
	model := make([]int64, long/8)
	for i, n := range lengths {
		copy(model, repeat(int64(i+1), n))
		same(t, model[:len(olds[i])], olds[i], "step %d", i)
		for k := range olds[i] {
			model[k] *= 3
		}
	}
}

func wideElementsAreAtomic(t *testing.T, c *weft.Comm, m memory) {
	type wide [25]uint32
	n := scaled(4000, 200)
	w, got := window[wide](t, c, m, n), make([]wide, n)
	for i := range scaled(20, 3) {
		own := wide(repeat(hash(c.Rank(), i), len(wide{})))
		old, err := w.FetchOp(own, 0, n/2, weft.Replace)
		ok(t, errors.Join(err, w.GetAccumulate(got, repeat(own, n), 0, 0, weft.Replace), w.Flush(0)))
		for _, element := range append(got, old) {
			if slices.Min(element[:]) != slices.Max(element[:]) {
				t.Fatalf("a torn element: %x", element)
			}
		}
	}
	require.ErrorIs(t, w.Accumulate(got, 0, 0, weft.Sum), weft.ErrInvalid)
}

func swapsCompareBits(t *testing.T, c *weft.Comm, m memory) {
	_, right := neighbours(c)
	w, nan := window[float64](t, c, m, 2), math.NaN()
	for _, step := range []struct{ old, replacement, previous float64 }{
		{math.Copysign(0, -1), 1, 0}, {0, nan, 0}, {1, 2, nan}, {nan, 3, nan}, {3, 3, 3},
	} {
		previous, err := w.CompareAndSwap(step.old, step.replacement, right, 1)
		ok(t, err)
		require.Equal(t, math.Float64bits(step.previous), math.Float64bits(previous), "%+v", step)
	}
}

// The ranks own alternate bytes of one window, which some put and others accumulate.
func neighbouringBytesSurvive(t *testing.T, c *weft.Comm, m memory) {
	const each = 200
	w, rounds := window[byte](t, c, m, each*c.Size()), scaled(50, 3)
	s := rma.Stride{Count: each, Block: 1, Remote: c.Size()}
	for i := range rounds {
		if c.Rank()%2 == 0 {
			ok(t, w.PutStrided([]byte{byte(i + 1)}, 0, c.Rank(), s))
		} else {
			ok(t, w.AccumulateStrided([]byte{1}, 0, c.Rank(), s, weft.Sum))
		}
		ok(t, w.Flush(0))
	}
	ok(t, w.Fence())
	same(t, repeat(byte(choose(c.Rank() == 0, rounds, 0)), each*c.Size()), w.Local())
}

// Where there is no card, or not every rank asks, the option changes nothing.
func cardAtomics(t *testing.T, c *weft.Comm) {
	drawTickets(t, c, window[int64](t, c, onHeap, 1, choose(c.Rank() == 0, nil, rma.WithCardAtomics())), 6)
	w := window[int64](t, c, allocated, 3, rma.WithCardAtomics())
	drawTickets(t, c, w, scaled(60, 12))
	own := []int64{int64(c.Rank()) - 1}
	ok(t, errors.Join(w.Accumulate(own, 0, 1, weft.Min), w.Accumulate(own, 0, 2, weft.Max), w.Fence()))
	if c.Rank() == 0 {
		require.Equal(t, []int64{-1, int64(c.Size()) - 2}, w.Local()[1:])
	}
}
