package conformance

import (
	"errors"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/nbc"
	"github.com/weft-hpc/weft/progress"
	"github.com/weft-hpc/weft/rma"
)

var progressChecks = []check{
	{"messages", messagesNeedNoCall},
	{"collectives", collectivesNeedNoCall},
	{"busy target", onEachMemory(targetNeedsNoCall)},
	{"busy origin", onEachMemory(originNeedsNoCall)},
}

// holds looks at memory that an operation owns. A program must not, but a test has no other way to
// see an operation finish without calling Weft.
//
//go:norace
//go:noinline
func holds[T comparable](got, want []T) bool {
	for i := len(want) - 1; i >= 0; i-- {
		if got[i] != want[i] {
			return false
		}
	}
	return true
}

// computeUntil keeps a processor busy, with no call of Weft, until got holds want.
func computeUntil[T comparable](t *testing.T, got, want []T) {
	t.Helper()
	for deadline := time.Now().Add(jobLimit / 8); !holds(got, want); {
		if time.Now().After(deadline) {
			t.Fatal("nothing moves the operation while the program computes")
		}
	}
}

// Each rank computes until its message is in. The first rank also waits for the others to say so,
// which they could not if its send needed a call.
func messagesNeedNoCall(t *testing.T, c *weft.Comm) {
	left, right := neighbours(c)
	for _, n := range []int{8, long} {
		dst, answer := make([]byte, n), make([]byte, 8)
		requests := []weft.Request{weft.Isend(c, pattern[byte](n, c.Rank()), right, 0), weft.Irecv(c, dst, left, 0, nil)}
		if c.Rank() == 0 {
			requests = append(requests, weft.Irecv(c, answer, right, 1, nil))
			computeUntil(t, answer, pattern[byte](8))
		}
		if computeUntil(t, dst, pattern[byte](n, left)); left == 0 {
			ok(t, weft.Send(c, pattern[byte](8), left, 1))
		}
		ok(t, weft.WaitAll(requests...))
	}
}

// First all ranks compute, and then all but one, whose request must end too.
func collectivesNeedNoCall(t *testing.T, c *weft.Comm) {
	for i, n := range []int{3, long / 4, 3000} {
		x := trial{c: c, n: n}
		sum, all := make([]uint32, n), make([]uint32, n*c.Size())
		requests := []weft.Request{nbc.Allreduce(c, sum, x.block(c.Rank(), 0), weft.Sum), nbc.Barrier(c), nbc.Alltoall(c, all, x.outbound())}
		if i < 2 || c.Rank() != 0 {
			computeUntil(t, sum, x.sum(c.Size(), 0))
			computeUntil(t, all, x.inbound(c.Rank()))
		}
		ok(t, weft.WaitAll(requests...))
	}
}

// workOn does one of everything to a rank's window, and then adds one to its first element.
func workOn(t *testing.T, c *weft.Comm, w *rma.Window[int64], rank int) {
	t.Helper()
	src, got := pattern[int64](w.Len(rank)-1, c.Rank()), repeat[int64](-1, w.Len(rank)-1)
	ok(t, errors.Join(w.Lock(rank), w.Put(src, rank, 1), w.Flush(rank),
		w.Accumulate(src, rank, 1, weft.Xor), w.Flush(rank), w.Get(got, rank, 1), w.Unlock(rank)))
	same(t, make([]int64, len(got)), got)
	ok(t, second(w.FetchOp(1, rank, 0, weft.Sum)))
}

func targetNeedsNoCall(t *testing.T, c *weft.Comm, m memory) {
	w := window[int64](t, c, m, long/8)
	if c.Rank() == 0 {
		computeUntil(t, w.Local(), []int64{int64(c.Size() - 1)})
	} else {
		workOn(t, c, w, 0)
	}
	ok(t, w.Fence())
}

// The first rank starts operations and computes, until the last has seen them arrive.
func originNeedsNoCall(t *testing.T, c *weft.Comm, m memory) {
	first, last := ends(c)
	w := window[byte](t, c, m, 2*long)
	for i, n := range []int{8, long} {
		src := pattern[byte](n, i)
		switch c.Rank() {
		case first:
			r := w.Iput(src, last, 0)
			ok(t, w.PutSignal(src, last, long, 0))
			computeUntil(t, w.Local(), []byte{byte(i + 1)})
			ok(t, r.Wait())
		case last:
			computeUntil(t, w.Local(), src)
			ok(t, errors.Join(w.WaitSignal(0, uint64(i+1)), differ(src, w.Local()[long:][:n]), w.Iput([]byte{byte(i + 1)}, first, 0).Wait()))
		}
		ok(t, w.Fence())
	}
}

// The first rank computes or waits while the last, on another host, works on its window.
func TestCountersSayWhoServed(t *testing.T) {
	for _, s := range haunted {
		s.with("WEFT_PROGRESS=caller").run(t, func(t *testing.T, world *weft.Comm) {
			first, last := ends(world)
			w := window[int64](t, world, allocated, 10)
			for i, mode := range []progress.Mode{progress.Caller, progress.Ghost, progress.Helper} {
				// An origin learns of a change from the answer to its next operation.
				ok(t, errors.Join(w.SetProgress(mode), w.Fence(), second(w.FetchOp(0, first, 0, weft.NoOp)), w.Fence()))
				before, polls := w.Stats(), world.Stats().Progress
				if barrier(t, world); world.Rank() == last {
					workOn(t, world, w, first)
					workOn(t, world, w, first)
				} else if world.Rank() == first && mode != progress.Caller {
					computeUntil(t, w.Local(), []int64{int64(2 * (i + 1))})
				}
				ok(t, w.Fence())
				switch after := w.Stats(); world.Rank() {
				case first:
					require.Equal(t, mode == progress.Ghost, after.ByGhost > before.ByGhost, "%v: %+v", mode, after)
					require.Equal(t, mode == progress.Helper, after.ByHelper > before.ByHelper, "%v: %+v", mode, after)
					require.Equal(t, mode == progress.Helper, world.Stats().Progress.ByHelper > polls.ByHelper, mode)
					require.True(t, mode != progress.Caller || after.ByCaller > before.ByCaller)
				case last:
					require.EqualValues(t, i, after.Switches, mode)
				}
			}
		})
	}
}

func TestGhostServesARankWithOneProcessor(t *testing.T) {
	for _, s := range haunted {
		s.with("GOMAXPROCS=1").run(t, func(t *testing.T, world *weft.Comm) {
			first, last := ends(world)
			w := window[int64](t, world, allocated, 1)
			for i := 0; i < 10 && world.Rank() == last; i++ {
				ok(t, second(w.FetchOp(1, first, 0, weft.Sum)))
			}
			if ok(t, w.Fence()); world.Rank() == first {
				require.Equal(t, rma.Stats{ByGhost: 10}, w.Stats())
			}
		})
	}
}

// Every rank changes its mode at random, while others draw tickets from its first element and
// replace an element of their own with 1, 2, 3 and so on, unflushed.
func TestModesFlipUnderLoad(t *testing.T) {
	for _, s := range haunted {
		s.run(t, func(t *testing.T, world *weft.Comm) { onEachMemory(flipModes)(t, world) })
	}
}

func flipModes(t *testing.T, c *weft.Comm, m memory) {
	const burst = 16
	w, target := window[int64](t, c, m, 1+c.Size()), choose(c.Rank() == 0, c.Size()-1, 0)
	random := rand.New(rand.NewPCG(1, uint64(c.Rank())))
	var drawn []int64
	var replaced int64
	// Only the last rank is sure to be on another host than its target.
	for switches := []uint64{0}; switches[0] < scaled[uint64](40, 6); {
		var working atomic.Int32
		working.Store(2)
		ok(t, together(3, func(g int) (err error) {
			defer working.Add(-1)
			for g == 0 && err == nil && working.Load() > 0 {
				err = w.SetProgress(progress.Mode(random.IntN(4)))
				time.Sleep(time.Duration(random.IntN(300)) * time.Microsecond)
			}
			for i := 0; g == 1 && err == nil && i < scaled(100, 10); i++ {
				var ticket int64
				ticket, err = w.FetchOp(1, 0, 0, weft.Sum)
				drawn = append(drawn, ticket)
			}
			for i := 0; g == 2 && err == nil && i < scaled(30, 3); i++ {
				olds, want := make([]int64, burst), make([]int64, burst)
				for k := range olds {
					want[k] = replaced + 1
					replaced += 2
					err = errors.Join(err, w.Accumulate(want[k:][:1], target, 1+c.Rank(), weft.Replace),
						w.GetAccumulate(olds[k:][:1], []int64{replaced}, target, 1+c.Rank(), weft.Replace))
					w.Iget(nil, target, 0) // which sends the batch, so that several are on their way
				}
				err = errors.Join(err, w.Flush(target), differ(want, olds))
			}
			return err
		}))
		switches[0] = w.Stats().Switches
		ok(t, nbc.Bcast(c, switches, c.Size()-1).Wait())
	}
	final, err := w.FetchOp(0, target, 1+c.Rank(), weft.NoOp)
	ok(t, err)
	require.Equal(t, replaced, final)
	require.IsIncreasing(t, drawn)
	eachOnce(t, c, drawn)
}
