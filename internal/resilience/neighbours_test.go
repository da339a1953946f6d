//go:build !rdma

package resilience_test

import (
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/internal/core"
	"github.com/weft-hpc/weft/internal/mem"
	"github.com/weft-hpc/weft/nbc"
	"github.com/weft-hpc/weft/rma"
	"github.com/weft-hpc/weft/wefttest"
)

// trap returns n elements whose second half kills the process that reads it.
func trap(t *testing.T, n int) []int64 {
	bytes := must(unix.Mmap(-1, 0, 8*n, unix.PROT_READ, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS))(t)
	require.NoError(t, unix.Mprotect(bytes[4*n:], unix.PROT_NONE))
	return mem.View[int64](bytes)
}

func TestDeathWhileHoldingTheAccumulateLock(t *testing.T) {
	const victim, n = 1, 1 << 14
	shm.run(t, 3, func(t *testing.T, world *weft.Comm) {
		rest, window := without(t, world, victim), must(rma.Allocate[int64](world, n))(t)
		death{die: func(*weft.Comm) {
			t.Fatal("it lived:", window.Accumulate(trap(t, n), 0, 0, weft.Sum))
		}}.dieWhenReady(t, world, victim)
		requireBlames(t, victim, nbc.Barrier(world).Wait())
		must(window.FetchOp(1, 0, 0, weft.Sum))(t)
		barrier(t, rest)
		require.EqualValues(t, 2, must(window.FetchOp(0, 0, 0, weft.NoOp))(t))
	}, wefttest.MayDie(victim))
}

// Beyond eight ranks, senders share the lanes of an inbox.
func TestDeathWhileHoldingASharedLane(t *testing.T) {
	const victim, sharer, n = 1, 9, 1 << 12
	shm.run(t, 10, func(t *testing.T, world *weft.Comm) {
		death{die: func(*weft.Comm) {
			t.Fatal("it lived:", weft.Send(world, trap(t, n), 0, 0))
		}}.dieWhenReady(t, world, victim)
		requireBlames(t, victim, errorOf(weft.Recv(world, make([]int64, n), victim, 0)))
		for round := range 100 {
			if world.Rank() == sharer {
				require.NoError(t, weft.Send(world, pattern(n, round), 0, 0))
			} else if world.Rank() == 0 {
				got, _, err := weft.RecvAlloc[int64](world, sharer, 0)
				require.NoError(t, check(err, got, pattern(n, round)))
			}
		}
	}, wefttest.MayDie(victim))
}

func TestLastWordsAreDelivered(t *testing.T) {
	const victim, messages = ranks - 1, 200
	for _, d := range deaths {
		shm.run(t, ranks, func(t *testing.T, world *weft.Comm) {
			death{die: func(world *weft.Comm) {
				for i := range messages {
					require.NoError(t, weft.Send(world, []int{i}, 0, 0))
				}
				d.die(world)
			}}.dieWhenReady(t, world, victim)
			requireBlames(t, victim, errorOf(weft.Recv[int](world, nil, victim, 1)))
			for i := 0; i < messages && world.Rank() == 0; i++ {
				got, _, err := weft.RecvAlloc[int](world, victim, 0)
				require.NoError(t, err)
				require.Equal(t, []int{i}, got)
			}
		}, wefttest.MayDie(victim))
	}
}

// A program may go on after Run has returned its error, so neighbours must have let go of its memory.
func TestNobodyWritesToARankThatHasFailed(t *testing.T) {
	shm.run(t, 2, func(t *testing.T, world *weft.Comm) {
		memory := make([]int64, long)
		window := must(rma.Create(world, memory))(t)
		if world.Rank() == 0 {
			var err error
			for ones := slices.Repeat([]int64{1}, long); err == nil; {
				err = window.Iput(ones, 1, 0).Wait()
			}
			requireBlames(t, 1, err)
			return
		}
		for must(window.FetchOp(0, 1, 0, weft.NoOp))(t) == 0 {
			time.Sleep(time.Millisecond)
		}
		(*core.Comm)(world).Fail(os.ErrInvalid)
		clear(memory)
		time.Sleep(100 * time.Millisecond)
		require.NotContains(t, memory, int64(1))
		os.Exit(1)
	}, wefttest.MayDie(1))
}

func TestDeathOfAGhost(t *testing.T) {
	const ghost, served = ranks + 1, ranks / 2 // of the second host, and its first rank
	ghosts.run(t, ranks, func(t *testing.T, world *weft.Comm) {
		window := must(rma.Allocate[int64](world, 1))(t)
		const tag = 7
		if world.Rank() != served {
			require.NoError(t, weft.Send[byte](world, nil, served, tag))
		} else {
			for range ranks - 1 {
				must(weft.Recv[byte](world, nil, weft.AnySource, tag))(t)
			}
			e := (*core.Comm)(world).Engine()
			require.NoError(t, unix.Kill(e.Group.Members[e.Shm.Member(ghost)].PID, unix.SIGKILL))
		}
		err := window.WaitSignal(0, 1)
		requireBlames(t, served, err)
		require.ErrorContains(t, err, "its ghost")
		requireBlames(t, served, nbc.Barrier(world).Wait())

		shrunk := must(world.Shrink())(t)
		require.Equal(t, ranks, shrunk.Size())
		require.NoError(t, runWorkload(shrunk, 1, long, 2*len(steps)))
	}, wefttest.MayDie(ghost))
}
