package conformance

import (
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/nbc"
	"github.com/weft-hpc/weft/progress"
	"github.com/weft-hpc/weft/rma"
)

var closingChecks = []check{
	{"calls after close", callsAfterClose},
	{"own operations", closeEndsOwnOperations},
	{"collectives", closeFinishesCollectives},
	{"waiting for a closed rank", waitsForClosedRankFail},
	{"children outlive their parent", childrenOutliveParent},
	{"memory stays exposed", onEachMemory(memoryOutlivesClose)},
	{"window waits", onEachMemory(closeEndsWindowWaits)},
	{"lock granted while closing", lockGrantedWhileClosing},
	{"many in turn", manyLifetimes},
}

func callsAfterClose(t *testing.T, c *weft.Comm) {
	closed, w := dup(t, c), window[int](t, c, allocated, 4)
	ok(t, w.Put([]int{1}, 0, 0))
	for range 2 {
		ok(t, errors.Join(closed.Close(), w.Close()))
	}
	refusesAll(t, closed, w)
	require.Equal(t, []int{c.Rank(), c.Size()}, []int{closed.Rank(), closed.Size()})
	stillWorks(t, c)
}

func refusesAll(t *testing.T, c *weft.Comm, w *rma.Window[int]) {
	t.Helper()
	buf, one := []int{1}, rma.Stride{Count: 1, Block: 1}
	allAre(t, weft.ErrClosed, map[string]error{
		"Send": weft.Send(c, buf, 0, 0), "Isend": weft.Isend(c, buf, 0, 0).Wait(),
		"Recv": second(weft.Recv(c, buf, 0, 0)), "Irecv": weft.Irecv(c, buf, 0, 0, nil).Wait(),
		"Sendrecv": second(weft.Sendrecv(c, buf, 0, buf, 0, 0)), "Probe": second(weft.Probe[int](c, 0, 0)),
		"Barrier": nbc.Barrier(c).Wait(), "Schedule": nbc.NewSchedule[int](c).Start().Wait(),
		"Dup": second(c.Dup()), "Split": second(c.Split(0, 0)), "SplitHost": second(c.SplitHost()),
		"Alloc": second(weft.Alloc[int](c, 1)), "Allocate": second(rma.Allocate[int](c, 1)),

		"Put": w.Put(buf, 0, 0), "Get": w.Get(buf, 1, 0), "Iput": w.Iput(buf, 0, 0).Wait(), "Iget": w.Iget(buf, 0, 0).Wait(),
		"Accumulate": w.Accumulate(buf, 0, 0, weft.Sum), "AccumulateAt": w.AccumulateAt(buf, 0, buf, weft.Sum),
		"GetAccumulate": w.GetAccumulate(buf, buf, 0, 0, weft.Sum), "FetchOp": second(w.FetchOp(1, 0, 0, weft.Sum)),
		"CompareAndSwap": second(w.CompareAndSwap(0, 1, 0, 0)), "PutStrided": w.PutStrided(buf, 0, 0, one),
		"PutSignal": w.PutSignal(buf, 0, 0, 0), "WaitSignal": w.WaitSignal(0, 0),
		"Flush": w.Flush(0), "FlushLocal": w.FlushLocal(0), "FlushAll": w.FlushAll(), "Fence": w.Fence(),
		"Lock": w.Lock(0), "RUnlock": w.RUnlock(0), "Post": w.Post(), "Start": w.Start(), "Complete": w.Complete(), "Wait": w.Wait(),
		"SetProgress": w.SetProgress(progress.Helper),
	})
	require.Nil(t, w.Local())
}

// The receiver starts only after the sender's Close has returned, and its buffers are overwritten.
func closeEndsOwnOperations(t *testing.T, c *weft.Comm) {
	first, last := ends(c)
	closing, lengths := dup(t, c), []int{8, 20_000, long}
	if c.Rank() == first {
		var sends []weft.Request
		var buffers [][]byte
		for _, n := range lengths {
			buffers = append(buffers, pattern[byte](n, n))
			sends = append(sends, weft.Isend(closing, buffers[len(sends)], last, 0))
		}
		unmatched, probed := weft.Irecv(closing, []int{0}, last, 0, nil), make(chan error)
		go func() { probed <- second(weft.Probe[int](closing, weft.AnySource, 1)) }()
		ok(t, closing.Close())
		for i, r := range sends {
			ended, err := r.Test()
			require.True(t, ended && err == nil, err)
			clear(buffers[i])
		}
		allAre(t, weft.ErrClosed, map[string]error{"Irecv": unmatched.Wait(), "Probe": <-probed})
	}
	barrier(t, c)
	for i := 0; c.Rank() == last && i < len(lengths); i++ {
		got, _, err := weft.RecvAlloc[byte](closing, first, 0)
		ok(t, err)
		same(t, pattern[byte](lengths[i], lengths[i]), got)
	}
}

func closeFinishesCollectives(t *testing.T, c *weft.Comm) {
	closing := dup(t, c)
	var calls []started
	for _, n := range []int{3, 70_000} {
		x := trial{c: closing, n: n}
		calls = append(calls, x.alltoall(), x.prefixSum(nbc.Allreduce, c.Size()), x.alltoallv(false))
	}
	barrier(t, c)
	var lonely weft.Request
	if c.Rank() == 0 {
		lonely = nbc.Barrier(closing)
		ok(t, closing.Close())
		require.ErrorIs(t, lonely.Wait(), weft.ErrClosed, "no other rank has started it")
	}
	barrier(t, c)
	ok(t, closing.Close())
	for _, call := range calls {
		ok(t, call.finish(), "every rank had started it")
	}
}

func waitsForClosedRankFail(t *testing.T, c *weft.Comm) {
	_, last := ends(c)
	closing, w := dup(t, c), window[int](t, c, allocated, 1)
	if c.Rank() == last {
		ok(t, errors.Join(closing.Close(), w.Close()))
	}
	barrier(t, c)
	if c.Rank() != last {
		requests := []weft.Request{
			weft.Irecv(closing, []int{0}, last, 0, nil), weft.Isend(closing, make([]byte, long), last, 0), nbc.Barrier(closing),
		}
		require.Error(t, w.Fence())
		for i, r := range requests {
			require.Error(t, r.Wait(), i)
		}
	}
	stillWorks(t, c)
}

func childrenOutliveParent(t *testing.T, c *weft.Comm) {
	parent := dup(t, c)
	child, w := dup(t, parent), window[int64](t, parent, allocated, 1)
	buf := shared(t, parent, []int64{1})
	ok(t, parent.Close())
	stillWorks(t, child)
	ok(t, errors.Join(w.Accumulate(buf, 0, 0, weft.Sum), w.Fence()))
	require.Equal(t, choose(c.Rank() == 0, c.Size(), 0), int(w.Local()[0]))
}

// The ranks close one after another, each only when the one before has. Close is their only flush.
func memoryOutlivesClose(t *testing.T, c *weft.Comm, m memory) {
	w := window[byte](t, c, m, long)
	got := make([]byte, long)
	if c.Rank() > 0 {
		ok(t, second(weft.Recv[int](c, nil, c.Rank()-1, 0)))
		ok(t, errors.Join(w.Lock(0), w.Get(got, 0, 0), w.Flush(0)))
		same(t, pattern[byte](long, c.Rank()-1), got)
	}
	ok(t, errors.Join(w.Put(pattern[byte](long, c.Rank()), 0, 0), w.Close()), "which also releases the lock")
	ok(t, weft.Send[int](c, nil, choose(c.Rank() == c.Size()-1, weft.NoRank, c.Rank()+1), 0))
}

func closeEndsWindowWaits(t *testing.T, c *weft.Comm, m memory) {
	first, last := ends(c)
	w := window[int](t, c, m, 1)
	if c.Rank() == first {
		ok(t, w.Lock(first))
	}
	barrier(t, c)
	if c.Rank() == last {
		signal, locked := w.Signal(0, 1), make(chan error)
		go func() { locked <- w.Lock(first) }()
		ok(t, second(w.FetchOp(0, first, 0, weft.NoOp)))
		ok(t, w.Close())
		allAre(t, weft.ErrClosed, map[string]error{"Signal": signal.Wait(), "Lock": <-locked})
	}
	barrier(t, c)
	if c.Rank() == first {
		ok(t, errors.Join(w.Unlock(first), w.Lock(first), w.Unlock(first)), "a rank that gave up holds nothing")
	}
}

// The lock passes to a goroutine that has yet to run when its window closes.
func lockGrantedWhileClosing(t *testing.T, c *weft.Comm) {
	first, _ := ends(c)
	for range scaled(5, 2) {
		w := window[int](t, c, allocated, 1)
		if c.Rank() == first {
			ok(t, w.Lock(first))
			locked := make(chan error)
			go func() { locked <- w.Lock(first) }()
			time.Sleep(3 * time.Millisecond)
			ok(t, errors.Join(w.Unlock(first), w.Close()))
			if err := <-locked; err != nil {
				require.ErrorIs(t, err, weft.ErrClosed)
			}
		}
		barrier(t, c)
		if c.Rank() != first {
			ok(t, errors.Join(w.Lock(first), w.Unlock(first)))
		}
	}
}

// Ranks run ahead of each other, and leave messages unreceived.
func manyLifetimes(t *testing.T, c *weft.Comm) {
	_, right := neighbours(c)
	for i := range scaled(300, 4) {
		sub, err := c.Split(0, (c.Rank()+i)%c.Size())
		ok(t, err)
		weft.Isend(sub, []int{i}, right, 0)
		if i%10 == 0 {
			w, err := rma.Allocate[int](sub, 1)
			ok(t, err)
			previous, err := w.FetchOp(1, 0, 0, weft.Sum)
			require.Less(t, previous, c.Size())
			ok(t, errors.Join(err, w.Close()))
		}
		ok(t, errors.Join(trial{c: sub, n: 2, seed: i}.allgather().finish(), sub.Close()))
	}
}

// The first rank closes its world at once. The others cannot hear from it, but still use its window.
func TestClosingTheWorld(t *testing.T) {
	for _, s := range transports {
		s.run(t, func(t *testing.T, world *weft.Comm) {
			c, w := dup(t, world), window[int](t, world, onHeap, 1)
			if world.Rank() == 0 {
				counter := w.Local()
				weft.Isend(world, pattern[byte](long), 1, 0)
				ok(t, errors.Join(world.Close(), world.Close()))
				require.Equal(t, []int{world.Size() - 1}, counter)
				refusesAll(t, c, w)
				refusesAll(t, world, w)
				return
			}
			for _, err := range []error{second(weft.Recv(c, []int{0}, 0, 0)), nbc.Barrier(world).Wait()} {
				left, is := errors.AsType[*weft.RankError](err)
				require.True(t, is && left.Rank == 0, err)
			}
			ok(t, second(w.FetchOp(1, 0, 0, weft.Sum)))
			if world.Rank() == 1 {
				got, _, err := weft.RecvAlloc[byte](world, 0, 0)
				ok(t, err)
				same(t, pattern[byte](long), got)
			}
		})
	}
}

func TestRequestsOutliveTheWorld(t *testing.T) {
	transports[0].run(t, func(t *testing.T, world *weft.Comm) {
		// Nobody receives from the neighbour, so that it does not matter who closes first.
		r := weft.Irecv(world, []int{0}, world.Rank(), 0, nil)
		ok(t, world.Close())
		for _, wait := range waysToWait {
			require.ErrorIs(t, wait(r), weft.ErrClosed)
		}
	})
}

// straggle keeps goroutines in calls on w while closing runs, and checks how they end.
func straggle(t *testing.T, c *weft.Comm, w *rma.Window[int64], closing func() error) {
	t.Helper()
	_, right := neighbours(c)
	n := w.Len(right) / 2 // for the neighbour, then its counter, then for this rank
	ones, got, last := repeat[int64](1, n), make([]int64, n), int64(-1)
	calls := []func() error{
		func() error { return errors.Join(w.Put(ones, right, 0), w.Flush(right)) },
		func() error { return errors.Join(w.Put(ones[1:], c.Rank(), n+1), w.FlushAll()) },
		func() error { return w.Iget(got, right, 0).Wait() },
		func() error { return errors.Join(w.Accumulate(ones, right, 0, weft.Max), w.Flush(right)) },
		func() error { return w.PutSignal(ones[:100], right, 0, 0) },
		func() error { return errors.Join(w.Lock(right), w.Unlock(right)) },
		func() error {
			old, err := w.FetchOp(1, right, n, weft.Sum)
			if last++; err == nil && old != last {
				return fmt.Errorf("the counter is at %d, and not %d", old, last)
			}
			return err
		},
	}
	var running atomic.Int32
	ok(t, together(len(calls)+1, func(i int) error {
		if i == len(calls) {
			for int(running.Load()) < len(calls) {
				time.Sleep(time.Millisecond)
			}
			return closing()
		}
		running.Add(1)
		for {
			if err := calls[i](); errors.Is(err, weft.ErrClosed) {
				return nil
			} else if err != nil {
				return fmt.Errorf("call %d: %w", i, err)
			}
		}
	}))
}

// Goroutines are preempted in mid-transfer, and go on after every rank has closed and made a new window.
func TestCloseRacesTransfers(t *testing.T) {
	n := scaled(100_000, 10_000)
	for _, s := range transports {
		s.run(t, func(t *testing.T, world *weft.Comm) {
			for round := range scaled(6, 2) {
				var next *rma.Window[int64]
				w := window[int64](t, world, []memory{allocated, onHeap, fromAlloc}[round%3], n)
				straggle(t, world, w, func() (err error) {
					if err = errors.Join(w.Close(), nbc.Barrier(world).Wait(), nbc.Barrier(world).Wait()); err == nil {
						next, err = rma.Allocate[int64](world, n)
					}
					return err
				})
				barrier(t, world)
				same(t, make([]int64, n), next.Local())
				ok(t, next.Close())
			}
			straggle(t, world, window[int64](t, world, allocated, n), world.Close)
		})
	}
}
