package conformance

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/nbc"
	"github.com/weft-hpc/weft/rma"
)

// A memory is where a window's elements are.
type memory string

const (
	allocated memory = "allocated"
	onHeap    memory = "heap"
	fromAlloc memory = "alloc"
)

// A windowCheck runs once for each memory.
type windowCheck func(t *testing.T, c *weft.Comm, m memory)

func onEachMemory(body windowCheck) func(*testing.T, *weft.Comm) {
	return func(t *testing.T, c *weft.Comm) {
		for _, m := range scaled([]memory{allocated, onHeap, fromAlloc}, []memory{allocated, onHeap}) {
			t.Run(string(m), func(t *testing.T) { body(t, dup(t, c), m) })
		}
	}
}

var windowChecks = []check{
	{"put and get", onEachMemory(putAndGet)},
	{"requests", onEachMemory(windowRequests)},
	{"accumulate", onEachMemory(accumulates)},
	{"tickets", onEachMemory(tickets)},
	{"locks", onEachMemory(locksExclude)},
	{"signals", onEachMemory(signalsCarryData)},
}

// window returns a window of n zeroed elements, which closes with the test.
func window[T any](t *testing.T, c *weft.Comm, m memory, n int, opts ...rma.Option) (w *rma.Window[T]) {
	t.Helper()
	var err error
	switch m {
	case allocated:
		w, err = rma.Allocate[T](c, n, opts...)
	case onHeap:
		w, err = rma.Create(c, make([]T, n), opts...)
	case fromAlloc:
		var buf []T // which ends with the world, since peers may use it after this rank closes
		if buf, err = weft.Alloc[T](c, n+1); err == nil {
			w, err = rma.Create(c, buf[1:], opts...)
		}
	}
	ok(t, err)
	t.Cleanup(func() { ok(t, w.Close()) })
	return w
}

func putAndGet(t *testing.T, c *weft.Comm, m memory) {
	left, right := neighbours(c)
	lengths := scaled([]int{0, 1, 7, 24, 25, 1000, 16<<10 - 1, 16 << 10, 70_000, 256<<10 + 1, 1 << 20, 3<<20 + 5},
		[]int{0, 1, 100, 1025, 16 << 10, 70_000, long})
	w := window[byte](t, c, m, slices.Max(lengths)+8)
	for i, n := range lengths {
		at := i%7 + 1
		clear(w.Local()[:n+8])
		ok(t, w.Fence())
		src, got := pattern[byte](n, c.Rank(), n), make([]byte, n)
		ok(t, w.Put(src, right, at))
		ok(t, w.Flush(right))
		ok(t, w.Get(got, right, at))
		ok(t, w.Fence())
		same(t, src, got, "Get")
		same(t, slices.Concat(make([]byte, at), pattern[byte](n, left, n), make([]byte, 8-at)), w.Local()[:n+8], "Put")
	}
}

func windowRequests(t *testing.T, c *weft.Comm, m memory) {
	left, right := neighbours(c)
	w := window[byte](t, c, m, long)
	for _, n := range []int{0, 8, 20_000, long} {
		src, got := pattern[byte](n, c.Rank(), n), make([]byte, n)
		ok(t, w.Iput(src, right, 0).Wait())
		barrier(t, c)
		same(t, pattern[byte](n, left, n), w.Local()[:n], "Iput")
		ok(t, w.Iget(got, right, 0).Wait())
		same(t, src, got, "Iget")
		barrier(t, c)
	}
}

// Every rank adds to every window at once, its own included.
func accumulates(t *testing.T, c *weft.Comm, m memory) {
	w := window[int64](t, c, m, long/8)
	want := make([]int64, long/8)
	for _, n := range []int{0, 1, 100, 2047, 2048, len(want)} {
		src := pattern[int64](n, c.Rank(), n)
		for rank := range c.Size() {
			ok(t, w.Accumulate(src, rank, len(want)-n, weft.Sum))
			for i, v := range pattern[int64](n, rank, n) {
				want[len(want)-n+i] += v
			}
		}
	}
	ok(t, w.Fence())
	same(t, want, w.Local())
}

// One counter is reached by its owner, from its host and from other hosts, by three kinds of call.
func tickets(t *testing.T, c *weft.Comm, m memory) {
	drawTickets(t, c, window[int64](t, c, m, 1), scaled(600, 30))
}

func drawTickets(t *testing.T, c *weft.Comm, w *rma.Window[int64], each int) {
	drawn := make([]int64, each)
	for i := range drawn {
		var err error
		switch i % 3 {
		case 0:
			drawn[i], err = w.FetchOp(1, 0, 0, weft.Sum)
		case 1:
			ok(t, w.GetAccumulate(drawn[i:][:1], []int64{1}, 0, 0, weft.Sum))
			err = w.Flush(0)
		case 2:
			for guess := int64(-1); guess != drawn[i] && err == nil; {
				guess = drawn[i]
				drawn[i], err = w.CompareAndSwap(guess, guess+1, 0, 0)
			}
		}
		ok(t, err)
	}
	require.True(t, slices.IsSorted(drawn))
	eachOnce(t, c, drawn)
}

func locksExclude(t *testing.T, c *weft.Comm, m memory) {
	w, rounds := window[int64](t, c, m, 2), scaled(100, 6)
	for i := range rounds {
		ok(t, updateUnderLock(w, i%2*(c.Size()-1)))
	}
	ok(t, w.Fence())
	if first, last := ends(c); c.Rank() == first || c.Rank() == last {
		require.Equal(t, repeat(int64(rounds/2*c.Size()), 2), w.Local())
	}
}

func signalsCarryData(t *testing.T, c *weft.Comm, m memory) {
	left, right := neighbours(c)
	w := window[byte](t, c, m, long)
	const data, taken = 0, rma.Signals - 1
	for i, n := range []int{8, 0, 1000, 20_000, long, 1} {
		src := pattern[byte](n, c.Rank(), i)
		ok(t, w.WaitSignal(taken, uint64(i)))
		ok(t, w.PutSignal(src, right, 0, data))
		clear(src)
		ok(t, w.WaitSignal(data, uint64(i+1)))
		same(t, pattern[byte](n, left, i), w.Local()[:n])
		ok(t, w.PutSignal(nil, left, 0, taken))
	}
	ok(t, w.WaitSignal(data, 2), "counters are never reset")
	ok(t, w.WaitSignal(taken, 6))
	ended, _ := w.Signal(1, 1).Test()
	require.False(t, ended, "counters are separate")
	barrier(t, c)
}

// eachOnce checks that the ranks' tickets together are 0, 1, 2 and so on.
func eachOnce(t *testing.T, c *weft.Comm, drawn []int64) {
	t.Helper()
	lists := make([][]int64, c.Size())
	ok(t, nbc.AllgathervAlloc(c, lists, drawn).Wait())
	all := slices.Concat(lists...)
	slices.Sort(all)
	want := make([]int64, len(all))
	for i := range want {
		want[i] = int64(i)
	}
	same(t, want, all, "tickets")
}

// updateUnderLock adds one to both of a rank's elements in steps that only the lock makes atomic,
// and then checks as a reader that they are equal.
func updateUnderLock(w *rma.Window[int64], rank int) error {
	seen := make([]int64, 2)
	err := errors.Join(w.Lock(rank), w.Get(seen, rank, 0), w.Flush(rank))
	next := []int64{seen[0] + 1}
	err = errors.Join(err, w.Put(next, rank, 0), w.Flush(rank), w.Put(next, rank, 1), w.Unlock(rank),
		w.RLock(rank), w.Get(seen, rank, 0), w.RUnlock(rank))
	if err == nil && seen[0] != seen[1] {
		err = fmt.Errorf("a reader saw half an update: %v", seen)
	}
	return err
}
