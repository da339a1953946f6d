package conformance

import (
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/rma"
)

var synchronisationChecks = []check{
	{"flush covers every goroutine", onEachMemory(flushCoversGoroutines)},
	{"flush local", onEachMemory(flushLocalFreesBuffers)},
	{"polling", onEachMemory(pollingSeesData)},
	{"signals from all", onEachMemory(signalsAddUp)},
	{"locks between goroutines", onEachMemory(locksExcludeGoroutines)},
	{"readers share and queue", onEachMemory(readersShareAndQueue)},
	{"epochs", onEachMemory(neighbourEpochs)},
	{"fences of two windows", fencesAreApart},
}

func flushCoversGoroutines(t *testing.T, c *weft.Comm, m memory) {
	const goroutines, n = 4, 20_000
	left, right := neighbours(c)
	w := window[byte](t, c, m, goroutines*n)
	for i, flush := range []func() error{
		func() error { return w.Flush(right) },
		w.FlushAll,
		func() error { return errors.Join(w.Lock(right), w.Unlock(right)) },
		func() error { return errors.Join(w.RLock(right), w.RUnlock(right)) },
		func() error { return errors.Join(w.Start(), w.Complete()) },
	} {
		src := pattern[byte](goroutines*n, c.Rank(), i)
		ok(t, together(goroutines, func(g int) error {
			return errors.Join(w.Put(src[g*n+8:][:n-8], right, g*n+8), w.Accumulate(src[g*n:][:8], right, g*n, weft.Replace))
		}))
		ok(t, flush())
		clear(src)
		barrier(t, c)
		same(t, pattern[byte](goroutines*n, left, i), w.Local(), "flush %d", i)
		barrier(t, c)
	}
}

func flushLocalFreesBuffers(t *testing.T, c *weft.Comm, m memory) {
	left, right := neighbours(c)
	w := window[byte](t, c, m, 2*long)
	for _, n := range []int{8, 20_000, long} {
		src, got := pattern[byte](n, c.Rank(), n), make([]byte, n)
		ok(t, errors.Join(w.Put(src, right, 0), w.Accumulate(src, right, long, weft.Replace), w.FlushLocal(right)))
		clear(src)
		ok(t, errors.Join(w.Fence(), w.Get(got, right, 0), w.FlushLocal(right)))
		same(t, pattern[byte](n, c.Rank(), n), got)
		same(t, pattern[byte](n, left, n), w.Local()[long:][:n])
		barrier(t, c)
	}
}

// A token goes round the ring, and each rank polls its own memory for it.
func pollingSeesData(t *testing.T, c *weft.Comm, m memory) {
	left, right := neighbours(c)
	w := window[int64](t, c, m, 3000)
	for lap := 1; lap <= scaled(10, 2); lap++ {
		await := func() {
			for flag, err := int64(0), error(nil); flag < int64(lap); {
				flag, err = w.FetchOp(0, c.Rank(), 0, weft.NoOp)
				ok(t, err)
			}
			same(t, pattern[int64](2999, left, lap), w.Local()[1:])
		}
		if c.Rank() != 0 {
			await()
		}
		ok(t, errors.Join(w.Put(pattern[int64](2999, c.Rank(), lap), right, 1), w.Flush(right), second(w.FetchOp(1, right, 0, weft.Sum))))
		if c.Rank() == 0 {
			await()
		}
	}
}

// Every rank signals every rank on every counter, while goroutines wait for different counts.
func signalsAddUp(t *testing.T, c *weft.Comm, m memory) {
	w, size := window[int](t, c, m, rma.Signals*c.Size()), c.Size()
	signals := thinned(sequence(rma.Signals), 21)
	ok(t, together(size+1, func(g int) (err error) {
		for _, signal := range signals {
			if g < size {
				err = errors.Join(err, w.PutSignal([]int{c.Rank()}, g, signal*size+c.Rank(), signal), w.WaitSignal(signal, uint64(g)))
			} else if err = errors.Join(err, w.Signal(signal, uint64(size)).Wait()); err == nil {
				err = differ(sequence(size), w.Local()[signal*size:][:size])
			}
		}
		return err
	}))
	barrier(t, c)
}

func locksExcludeGoroutines(t *testing.T, c *weft.Comm, m memory) {
	const goroutines = 3
	w, rounds := window[int64](t, c, m, 2), scaled(20, 2)
	unguarded := 0 // for the race detector
	ok(t, together(goroutines, func(int) (err error) {
		for range rounds {
			err = errors.Join(err, updateUnderLock(w, 0), w.Lock(0))
			unguarded++
			err = errors.Join(err, w.Unlock(0))
		}
		return err
	}))
	ok(t, w.Fence())
	require.Equal(t, goroutines*rounds, unguarded)
	require.Equal(t, repeat(int64(choose(c.Rank() == 0, goroutines*rounds*c.Size(), 0)), 2), w.Local())
}

// All ranks read at once. Then readers overlap so that one always holds the lock, unless a waiting
// writer keeps the next one out.
func readersShareAndQueue(t *testing.T, c *weft.Comm, m memory) {
	first, last := ends(c)
	w := window[int](t, c, m, 1)
	ok(t, errors.Join(w.RLock(first), w.RLock(first), w.Fence(), w.RUnlock(first)))
	if c.Rank() != last {
		ok(t, errors.Join(w.RUnlock(first), w.Fence()))
		if c.Rank() == first {
			ok(t, errors.Join(w.Lock(first), w.Put([]int{1}, first, 0), w.Unlock(first)))
		}
		barrier(t, c)
		return
	}
	ok(t, w.Fence())
	var held atomic.Bool
	for written := 0; written == 0; {
		held.Store(true)
		release := func() {
			if held.Swap(false) {
				_ = w.RUnlock(first) // a failure leaves the writer waiting
			}
		}
		patience := time.AfterFunc(100*time.Millisecond, release)
		ok(t, w.RLock(first))
		patience.Stop()
		var err error
		if written, err = w.FetchOp(0, first, 0, weft.NoOp); held.Swap(false) {
			require.Zero(t, written, "a writer got in beside a reader")
			err = errors.Join(err, w.RUnlock(first))
		}
		ok(t, err)
	}
	ok(t, w.RUnlock(first))
	barrier(t, c)
}

// No barrier keeps an origin from writing before its target has checked the last step.
func neighbourEpochs(t *testing.T, c *weft.Comm, m memory) {
	left, right := neighbours(c)
	w := window[byte](t, c, m, 40_000)
	for step := range scaled(30, 4) {
		n := []int{8, 20_000}[step%2]
		src := pattern[byte](n, c.Rank(), step)
		ok(t, w.Post(left, right))
		require.ErrorIs(t, w.Post(left), weft.ErrInvalid, "one is open")
		ok(t, errors.Join(w.Start(right, left), w.Put(src, right, 0), w.Put(src, left, n), w.Complete()))
		clear(src)
		ok(t, w.Wait())
		same(t, pattern[byte](n, left, step), w.Local()[:n])
		same(t, pattern[byte](n, right, step), w.Local()[n:][:n])
	}
}

// Goroutines fence a window each while another runs the communicator's own collectives.
func fencesAreApart(t *testing.T, c *weft.Comm) {
	_, right := neighbours(c)
	windows := []*rma.Window[int]{window[int](t, c, allocated, 1), window[int](t, c, onHeap, 1)}
	ok(t, together(len(windows)+1, func(g int) (err error) {
		for i := 1; i <= scaled(50, 4); i++ {
			if g == len(windows) {
				err = errors.Join(err, trial{c: c, n: 2, seed: i}.alltoall().finish())
				continue
			}
			w := windows[g]
			err = errors.Join(err, w.Put([]int{i}, right, 0), w.Fence(), differ([]int{i}, w.Local()), w.Fence())
		}
		return err
	}))
}
