//go:build !race && !rdma

package conformance

import (
	"bytes"
	"errors"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/nbc"
	"github.com/weft-hpc/weft/rma"
)

func TestSteadyStateAllocatesNothing(t *testing.T) {
	for _, s := range transports {
		s.run(t, func(t *testing.T, world *weft.Comm) {
			for _, n := range []int{1, 40_000} {
				for _, o := range slices.Concat(steadyTransfers(world, n), steadyAccesses(t, world, allocated, n), steadyAccesses(t, world, onHeap, n)) {
					var err error
					run := func() { err = errors.Join(err, o.run()) }
					// The count is rounded down, which forgives pools that are still growing.
					assert.Zero(t, testing.AllocsPerRun(choose(n == 1, 200, 40), run), "%s of %d elements", o.name, n)
					ok(t, err, o.name)
					barrier(t, world)
				}
			}
		})
	}
}

type operation struct {
	name string
	run  func() error
}

func steadyTransfers(c *weft.Comm, n int) []operation {
	left, right := neighbours(c)
	src, dst, all := make([]int64, n), make([]int64, n), make([]int64, n*c.Size())
	srcs, dsts := repeat(src, c.Size()), slices.Collect(slices.Chunk(all, n))
	halo := nbc.Halo(c, nbc.Shift[int64]{Dst: dst, From: left, Src: src, To: right})
	var status weft.Status
	return []operation{
		{"Sendrecv", func() error { return second(weft.Sendrecv(c, dst, left, src, right, 0)) }},
		{"Isend and Recv", func() error {
			r := weft.Isend(c, src, right, 0)
			return errors.Join(second(weft.Recv(c, dst, weft.AnySource, 0)), r.Wait())
		}},
		{"Irecv and Send", func() error {
			r := weft.Irecv(c, dst, left, 0, &status)
			return errors.Join(weft.Send(c, src, right, 0), second(weft.WaitAny(r)))
		}},
		{"Barrier", func() error { return nbc.Barrier(c).Wait() }},
		{"Bcast and Gather", func() error { return weft.WaitAll(nbc.Bcast(c, dst, 0), nbc.Gather(c, all, src, 0)) }},
		{"Scatter and Reduce", func() error { return weft.WaitAll(nbc.Scatter(c, dst, all, 0), nbc.Reduce(c, src, src, weft.Max, 0)) }},
		{"Allreduce and Scan", func() error {
			return weft.WaitAll(nbc.Allreduce(c, dst, dst, weft.Sum), nbc.Scan(c, src, src, weft.Sum))
		}},
		{"AllreduceFunc", func() error { return nbc.AllreduceFunc(c, dst, src, func(_, _ []int64) {}).Wait() }},
		{"ReduceScatter", func() error { return nbc.ReduceScatter(c, dst, all, weft.Sum).Wait() }},
		{"Allgather", func() error { return nbc.Allgather(c, all, src).Wait() }},
		{"Alltoall", func() error { return nbc.Alltoall(c, all, all).Wait() }},
		{"Allgatherv", func() error { return nbc.Allgatherv(c, dsts, src).Wait() }},
		{"Alltoallv", func() error { return nbc.Alltoallv(c, dsts, srcs).Wait() }},
		{"Halo", func() error { return halo.Start().Wait() }},
	}
}

func steadyAccesses(t *testing.T, c *weft.Comm, m memory, n int) []operation {
	left, to := neighbours(c)
	w, src, dst := window[int64](t, c, m, n), make([]int64, n), make([]int64, n)
	few := min(n, 100)
	offsets, stride := sequence(few), rma.Stride{Count: few, Block: 1, Local: 1, Remote: n / few}
	var signals uint64
	on := " on " + string(m) + " memory"
	return []operation{
		{"Put and Get" + on, func() error { return errors.Join(w.Put(src, to, 0), w.Flush(to), w.Get(dst, to, 0), w.FlushAll()) }},
		{"Iput and Iget" + on, func() error { return weft.WaitAll(w.Iput(src, to, 0), w.Iget(dst, to, 0)) }},
		{"accumulates" + on, func() error {
			return errors.Join(w.Accumulate(src, to, 0, weft.Sum), w.GetAccumulate(dst, src, to, 0, weft.Max), w.Fence())
		}},
		{"strided and scattered" + on, func() error {
			return errors.Join(w.GetStrided(dst, to, 0, stride), w.AccumulateAt(src[:few], to, offsets, weft.Sum), w.Flush(to))
		}},
		{"atomics" + on, func() error {
			return errors.Join(second(w.FetchOp(1, to, 0, weft.Sum)), second(w.CompareAndSwap(0, 1, to, 0)))
		}},
		{"locks" + on, func() error { return errors.Join(w.Lock(to), w.Unlock(to), w.RLock(to), w.RUnlock(to)) }},
		{"signals" + on, func() error {
			signals++
			return errors.Join(w.PutSignal(src, to, 0, 0), w.WaitSignal(0, signals))
		}},
		{"epochs" + on, func() error { return errors.Join(w.Post(left), w.Start(to), w.Complete(), w.Wait()) }},
	}
}

func processorTime(t *testing.T) time.Duration {
	var usage unix.Rusage
	ok(t, unix.Getrusage(unix.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// ghostProcesses returns the launcher's children that are no ranks.
func ghostProcesses(t *testing.T, world *weft.Comm) (ghosts procfs.Procs) {
	if current.ghosts == 0 {
		return nil
	}
	ranks := everyone(t, world, os.Getpid())
	all, err := procfs.AllProcs()
	ok(t, err)
	for _, p := range all {
		if stat, err := p.Stat(); err == nil && stat.PPID == os.Getppid() && !slices.Contains(ranks, p.PID) {
			ghosts = append(ghosts, p)
		}
	}
	require.Len(t, ghosts, current.ghosts*current.hosts)
	return ghosts
}

func secondsUsed(t *testing.T, processes procfs.Procs) (seconds []float64) {
	for _, p := range processes {
		stat, err := p.Stat()
		ok(t, err)
		seconds = append(seconds, stat.CPUTime())
	}
	return seconds
}

// The first rank sleeps with a window open and a receive pending. Each of the others is blocked in
// its own way until that one comes back.
func TestIdleRanksSpareTheProcessor(t *testing.T) {
	const nap = time.Second
	for _, s := range []setup{pair, {name: "hosts", ranks: 8, hosts: 2, ghosts: 1}, {name: "helper", ranks: 8, env: helper.env}} {
		s.run(t, func(t *testing.T, world *weft.Comm) {
			w, some := window[int](t, world, onHeap, 1), firstRanks(t, world, 2)
			pending, ghosts := weft.Irecv(world, []int{0}, weft.AnySource, 1, nil), ghostProcesses(t, world)
			if world.Rank() == 0 {
				ok(t, w.Lock(0))
			}
			barrier(t, world)
			began, used := time.Now(), processorTime(t)
			switch world.Rank() {
			case 0:
				before := secondsUsed(t, ghosts)
				time.Sleep(nap)
				for i, seconds := range secondsUsed(t, ghosts) {
					require.Less(t, seconds-before[i], 0.05*time.Since(began).Seconds(), "a ghost")
				}
				for rank := range world.Size() {
					ok(t, errors.Join(weft.Send[int](world, nil, rank, 0), w.PutSignal(nil, rank, 0, 0)))
				}
				ok(t, errors.Join(w.Unlock(0), nbc.Barrier(some).Wait()))
			case 1:
				barrier(t, some)
			case 2, 7:
				ok(t, errors.Join(w.RLock(0), w.RUnlock(0)))
			case 3:
				ok(t, w.WaitSignal(0, 1))
			case 4:
				<-weft.Irecv[int](world, nil, 0, 0, nil).Done()
			case 5:
				ok(t, weft.Irecv[int](world, nil, 0, 0, nil).WaitContext(t.Context()))
			case 6:
				ok(t, second(weft.Recv[int](world, nil, weft.AnySource, 0)))
			}
			share := float64(processorTime(t)-used) / float64(time.Since(began))
			t.Logf("%.2f%% of a core", 100*share)
			require.Less(t, share, 0.05)
			require.True(t, pending.Cancel())
			barrier(t, world)
		})
	}
}

// A sleeping rank also wakes ten times a second of its own accord, which would hide a missing wake-up
// from every other test. Load only delays, so one prompt answer shows that the wake-up is there.
func TestSleepersAreWoken(t *testing.T) {
	const gap, prompt, tries = 5 * time.Millisecond, 40 * time.Millisecond, 100
	for _, s := range []setup{pair, {name: "ghosts", ranks: 2, hosts: 2, ghosts: 1, env: ghosts.env}} {
		s.run(t, func(t *testing.T, c *weft.Comm) {
			w, buf := window[int](t, c, allocated, 1), make([]byte, long)
			defer keepYielding()()
			var signals uint64
			send := func() error { return weft.Send[int](c, nil, 1, 0) }
			meet := func() error { return nbc.Barrier(c).Wait() }
			for _, k := range []struct {
				name                string
				before, block, wake func() error
			}{
				{"Recv", meet, func() error { return second(weft.Recv[int](c, nil, 0, 0)) }, send},
				{"Done", meet, func() error { return waysToWait[2](weft.Irecv[int](c, nil, 0, 0, nil)) }, send},
				{"Send", meet, func() error { return weft.Send(c, buf, 0, 0) }, func() error { return second(weft.Recv(c, buf, 1, 0)) }},
				{"Barrier", meet, meet, meet},
				{"WaitSignal", meet, func() error { signals++; return w.WaitSignal(0, signals) }, func() error { return w.PutSignal(nil, 1, 0, 0) }},
				{"Lock", func() error { return errors.Join(meet(), w.Lock(choose(c.Rank() == 0, 0, weft.NoRank)), meet()) },
					func() error { return errors.Join(w.Lock(0), w.Unlock(0)) }, func() error { return w.Unlock(0) }},
			} {
				for try, took := 0, prompt; took >= prompt; try++ {
					require.Less(t, try, tries, "%s is never woken promptly", k.name)
					ok(t, k.before())
					time.Sleep(choose(c.Rank() == 0, gap, 0))
					began := time.Now()
					ok(t, errors.Join(choose(c.Rank() == 0, k.wake, k.block)(), second(weft.Sendrecv[int](c, nil,
						choose(c.Rank() == 0, 1, weft.NoRank), nil, choose(c.Rank() == 0, weft.NoRank, 0), 1))))
					took = everyone(t, c, time.Since(began))[0]
				}
			}
		})
	}
}

// keepYielding runs a goroutine that is always runnable, so that the runtime never idles in its poller.
func keepYielding() (stop func()) {
	var stopped atomic.Bool
	go func() {
		for !stopped.Load() {
			runtime.Gosched()
		}
	}()
	return func() { stopped.Store(true) }
}

func liveBytes() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

// Each of the other ranks sends the first more than it may hold.
func TestFloodedRankHoldsSendersBack(t *testing.T) {
	const limit, length, count = 32 << 20, 4000, 10_000
	for _, s := range transports {
		s.run(t, func(t *testing.T, world *weft.Comm) {
			w, before := window[int64](t, world, onHeap, long/8), liveBytes()
			message := func(rank, i int) []byte { return noise[rank+i:][:length] }
			barrier(t, world)
			var sends []weft.Request
			for i := 0; world.Rank() != 0 && i < count; i++ {
				sends = append(sends, weft.Isend(world, message(world.Rank(), i), 0, 1))
			}

			// What is matched, collective or one-sided still gets through, and arrives behind the flood.
			for rank := 1; rank < world.Size(); rank++ {
				ok(t, second(weft.Sendrecv(world, make([]byte, long), choose(world.Rank() == 0, rank, weft.NoRank),
					make([]byte, long), choose(world.Rank() == rank, 0, weft.NoRank), 0)))
			}
			tryEveryRoot(t, world, 3)
			workOn(t, world, w, 0)
			held := []int{0}
			for _, r := range sends {
				if ended, _ := r.Test(); ended {
					held[0] += length
				}
			}
			ok(t, nbc.Allreduce(world, held, held, weft.Sum).Wait())
			require.LessOrEqual(t, held[0], limit)

			if world.Rank() == 0 {
				require.Less(t, liveBytes()-before, limit)
				next, got := make([]int, world.Size()), make([]byte, length)
				for range count * (world.Size() - 1) {
					status, err := weft.Recv(world, got, weft.AnySource, 1)
					ok(t, errors.Join(err, differ(message(status.Source, next[status.Source]), got)))
					next[status.Source]++
				}
			}
			ok(t, weft.WaitAll(sends...))
		})
	}
}

// The target makes no call while the origin works on its heap, so it takes none of the offers.
func TestAbsentTargetCostsNoMemory(t *testing.T) {
	pair.with("WEFT_PROGRESS=caller").run(t, func(t *testing.T, world *weft.Comm) {
		const runs, block, puts = 100, 1000, 400
		w, finished := window[byte](t, world, onHeap, 2*runs*block), window[int64](t, world, allocated, 1)
		src, before := pattern[byte](runs*block), liveBytes()
		barrier(t, world)
		if world.Rank() == 1 {
			for atomic.LoadInt64(&finished.Local()[0]) == 0 {
				time.Sleep(time.Millisecond)
			}
			same(t, src[:block], w.Local()[:block])
			return
		}
		for range puts {
			ok(t, errors.Join(w.PutStrided(src, 1, 0, rma.Stride{Count: runs, Block: block, Local: block, Remote: 2 * block}), w.Flush(1)))
		}
		assert.Less(t, liveBytes()-before, puts*len(src)/10)
		ok(t, finished.Iput([]int64{1}, 1, 0).Wait())
	})
}

// Every receive finds its offer waiting, so all of them have copying to do at once.
func TestManyCopiesAtOnce(t *testing.T) {
	pair.run(t, func(t *testing.T, c *weft.Comm) {
		const count, length = 2000, 8 << 10
		other := 1 - c.Rank()
		src, dst := shared(t, c, pattern[byte](count*length, c.Rank())), make([]byte, count*length)
		var requests []weft.Request
		for piece := range slices.Chunk(src, length) {
			requests = append(requests, weft.Isend(c, piece, other, 0))
		}
		ok(t, second(weft.Sendrecv[int](c, nil, other, nil, other, 1)))
		for piece := range slices.Chunk(dst, length) {
			requests = append(requests, weft.Irecv(c, piece, other, 0, nil))
		}
		ok(t, weft.WaitAll(requests...))
		same(t, pattern[byte](count*length, other), dst)
	})
}

// Done may try to end a request at once, but must leave long work to the background.
func TestDoneLeavesLongWork(t *testing.T) {
	pair.with("WEFT_PROGRESS=caller").run(t, func(t *testing.T, c *weft.Comm) {
		const piecesEach = 32
		var within atomic.Int32
		buf := make([]byte, c.Size()*piecesEach*256<<10)
		r := nbc.AllreduceFunc(c, buf, buf, func(_, _ []byte) {
			if time.Sleep(time.Millisecond); bytes.Contains(debug.Stack(), []byte("Request.Done")) {
				within.Add(1)
			}
		})
		time.Sleep(20 * time.Millisecond) // for the other rank to start
		<-r.Done()
		ok(t, r.Wait())
		require.Less(t, int(within.Load()), piecesEach/2)
	})
}
