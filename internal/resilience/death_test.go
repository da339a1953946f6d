package resilience_test

import (
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/nbc"
	"github.com/weft-hpc/weft/rma"
	"github.com/weft-hpc/weft/wefttest"
)

// survive has a rank die while it holds a window's lock and the others wait for it in every way.
func (d death) survive(t *testing.T, s setup, victim int) {
	s.run(t, ranks, func(t *testing.T, world *weft.Comm) {
		rest := without(t, world, victim)
		window := must(rma.Create(world, make([]int64, long)))(t)
		locked := (victim + 1) % ranks
		if world.Rank() == victim {
			require.NoError(t, window.Lock(locked))
		}
		require.NoError(t, window.Fence())
		if world.Rank() == victim {
			d.dieWhenReady(t, world, victim)
		}

		lock := make(chan error)
		go func() { lock <- window.RLock(locked) }()
		waits := map[string]weft.Request{
			"a receive":          weft.Irecv(world, make([]int64, 1), victim, 1, nil),
			"a wildcard receive": weft.Irecv(world, make([]int64, 1), weft.AnySource, 2, nil),
			"a long send":        weft.Isend(world, make([]int64, long), victim, 3),
			"a signal":           window.Signal(0, 1),
		}
		waits["Barrier"] = nbc.Barrier(world)
		waits["a long Allreduce"] = nbc.Allreduce(world, make([]int64, long), make([]int64, long), weft.Sum)
		next, previous := (world.Rank()+1)%ranks, (world.Rank()+ranks-1)%ranks
		if next == victim {
			next = locked
		}
		if previous == victim {
			previous = (victim + ranks - 1) % ranks
		}
		got := make([]int64, long)
		between := weft.Irecv(world, got, previous, 4, nil)
		d.dieWhenReady(t, world, victim)

		start := time.Now()
		<-waits["a wildcard receive"].Done()
		t.Log("noticed after", time.Since(start))
		for name, r := range waits {
			requireBlames(t, victim, r.Wait(), name)
			require.ErrorContains(t, r.Wait(), d.cause, name)
		}
		requireBlames(t, victim, <-lock, "a lock")
		for name, err := range map[string]error{
			"Send":       weft.Send(world, []int64{1}, victim, 0),
			"Recv":       errorOf(weft.Recv(world, []int64{1}, victim, 0)),
			"Probe":      errorOf(weft.Probe[int64](world, weft.AnySource, 5)),
			"Bcast":      nbc.Bcast(world, []int64{1}, world.Rank()).Wait(),
			"Dup":        errorOf(world.Dup()),
			"Allocate":   errorOf(rma.Allocate[int64](world, 1)),
			"Put":        window.Put([]int64{1}, victim, 0),
			"FetchOp":    errorOf(window.FetchOp(1, victim, 0, weft.Sum)),
			"Lock":       window.Lock(world.Rank()),
			"WaitSignal": window.WaitSignal(1, 1),
			"Fence":      window.Fence(),
		} {
			requireBlames(t, victim, err, "a later ", name)
		}

		require.NoError(t, weft.Send(world, pattern(long, world.Rank()), next, 4))
		require.NoError(t, check(between.Wait(), got, pattern(long, previous)))
		require.NoError(t, window.Iput(pattern(long, world.Rank()), next, 0).Wait())
		barrier(t, rest)
		require.NoError(t, check(nil, window.Local(), pattern(long, previous)))

		shrunk := must(world.Shrink())(t)
		require.Equal(t, []int{rest.Rank(), rest.Size()}, []int{shrunk.Rank(), shrunk.Size()})
		require.NoError(t, runWorkload(shrunk, 1, 1000, len(steps)))
	}, wefttest.MayDie(victim))
}

func TestDeathFailsWhatNeedsTheRankAndNothingElse(t *testing.T) {
	t.Parallel()
	c := newCrowd(t, jobsAtOnce)
	defer c.Wait()
	for i, s := range setups {
		for j, d := range deaths {
			c.run(s.name+"/"+d.name, func(t *testing.T) { d.survive(t, s, (i+j)%ranks) })
		}
	}
}

// The ranks form a chain, and each dies as soon as it hears of the one before.
func TestEveryoneNamesTheFirstToDie(t *testing.T) {
	const victim = 1
	n := 2 * ranks
	chain := func(t *testing.T, world *weft.Comm, d death) {
		killed.dieWhenReady(t, world, victim)
		_, err := weft.Recv[byte](world, nil, (world.Rank()+n-1)%n, 0)
		requireBlames(t, victim, err)
		requireBlames(t, victim, nbc.Barrier(world).Wait())
		if world.Rank() != 0 {
			d.die(world)
		}
	}
	mayDie := make([]int, n-1)
	for i := range mayDie {
		mayDie[i] = i + 1
	}
	each(t, setups, func(t *testing.T, s setup) {
		for _, d := range followingDeaths {
			s.run(t, n, func(t *testing.T, world *weft.Comm) { chain(t, world, d) }, wefttest.MayDie(mayDie...))
		}
	})
}

// After an error the buffers are the program's again, whatever the victim and the others were copying.
func TestBuffersRestAfterADeathInMidCopy(t *testing.T) {
	t.Parallel()
	const victim, poison = 1, -7
	each(t, setups, func(t *testing.T, s setup) {
		s.run(t, ranks, func(t *testing.T, world *weft.Comm) {
			rest := without(t, world, victim)
			sum, copied, message := make([]int64, 4*long), make([]int64, 4*long), make([]int64, 4*long)
			ones := slices.Repeat([]int64{1}, 4*long)
			for round := 0; ; round++ {
				requests := []weft.Request{nbc.Allreduce(world, sum, ones, weft.Sum), nbc.Bcast(world, copied, 0)}
				if world.Rank() == 0 {
					requests = append(requests, weft.Irecv(world, message, victim, 0, nil))
				} else if world.Rank() == victim {
					requests = append(requests, weft.Isend(world, ones, 0, 0))
				}
				if round == 1 && world.Rank() == victim {
					time.AfterFunc(time.Millisecond, func() { killed.die(world) })
				}
				if err := weft.WaitAll(requests...); err != nil {
					requireBlames(t, victim, err)
					break
				}
				require.NoError(t, check(nil, sum, slices.Repeat([]int64{ranks}, len(sum))))
			}
			poisoned := slices.Repeat([]int64{poison}, len(sum))
			for _, buffer := range [][]int64{sum, copied, message, ones} {
				copy(buffer, poisoned)
			}
			barrier(t, rest)
			for _, buffer := range [][]int64{sum, copied, message, ones} {
				require.NoError(t, check(nil, buffer, poisoned))
			}
		}, wefttest.MayDie(victim))
	})
}

// One rank dies in its Close, while another has left and a third has yet to.
func TestDeathDuringClosing(t *testing.T) {
	t.Parallel()
	const victim, late = ranks - 1, 0
	each(t, setups, func(t *testing.T, s setup) {
		s.run(t, ranks, func(t *testing.T, world *weft.Comm) {
			pids := make([]int, ranks)
			require.NoError(t, nbc.Gather(world, pids, []int{os.Getpid()}, late).Wait())
			if world.Rank() != late {
				require.NoError(t, world.Close())
				return
			}
			requireBlames(t, victim, errorOf(weft.Recv[byte](world, nil, victim, 0)))
			require.NoError(t, unix.Kill(pids[victim], unix.SIGKILL))
			require.NoError(t, world.Close())
		}, wefttest.MayDie(victim))
	})
}
