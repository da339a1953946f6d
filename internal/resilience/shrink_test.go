//go:build !rdma

package resilience_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/internal/core"
	"github.com/weft-hpc/weft/nbc"
	"github.com/weft-hpc/weft/wefttest"
)

// membership returns the world ranks of c's.
func membership(t *testing.T, c, world *weft.Comm) []int {
	t.Helper()
	all := make([]int, c.Size())
	require.NoError(t, nbc.Allgather(c, all, []int{world.Rank()}).Wait())
	return all
}

func TestShrinkWithNoDeath(t *testing.T) {
	each(t, setups, func(t *testing.T, s setup) {
		s.run(t, ranks, func(t *testing.T, world *weft.Comm) {
			c := must(world.Split(0, -world.Rank()))(t)
			for range 50 {
				require.NoError(t, must(c.Shrink())(t).Close())
				next := must(c.Shrink())(t)
				barrier(t, c)
				require.NoError(t, c.Close())
				require.ErrorIs(t, errorOf(c.Shrink()), weft.ErrClosed)
				c = next
			}
			require.Equal(t, []int{3, 2, 1, 0}, membership(t, c, world))
		})
	})
	shm.run(t, 1, func(t *testing.T, world *weft.Comm) { barrier(t, must(world.Shrink())(t)) })
}

// The lowest ranks, which would decide, die one after another while the rest are in Shrink.
func TestShrinkOutlivesItsChairs(t *testing.T) {
	each(t, setups, func(t *testing.T, s setup) {
		s.run(t, 6, func(t *testing.T, world *weft.Comm) {
			killed.dieWhenReady(t, world, 0)
			if rank := world.Rank(); rank < 3 {
				requireBlames(t, 0, errorOf(weft.Recv[byte](world, nil, 0, 0)))
				time.AfterFunc(time.Duration(rank)*50*time.Millisecond, func() { killed.die(world) })
			}
			if world.Rank() == 2 {
				select {} // so that rank 1 cannot decide
			}
			require.Equal(t, []int{3, 4, 5}, membership(t, settle(t, world, 3), world))
		}, wefttest.MayDie(0, 1, 2))
	})
}

// settle shrinks until so many ranks are left.
func settle(t *testing.T, c *weft.Comm, size int) *weft.Comm {
	t.Helper()
	for c.Size() > size {
		c = must(c.Shrink())(t)
	}
	return c
}

// The chair dies with its verdict sent to some ranks only: the link to the last is full.
func TestShrinkKeepsAVerdictThatReachedSome(t *testing.T) {
	const chair, last = 0, ranks - 1
	shm.run(t, ranks, func(t *testing.T, world *weft.Comm) {
		pids := processIDs(t, world)
		if world.Rank() == chair {
			time.Sleep(500 * time.Millisecond) // for the others to report
			require.NoError(t, unix.Kill(pids[last], unix.SIGSTOP))
			for range 1000 {
				weft.Isend[byte](world, nil, last, 0)
			}
			// On a slow machine it may not have reported yet.
			time.AfterFunc(5*time.Second, func() { _ = unix.Kill(pids[last], unix.SIGCONT) })
		}
		shrunk := must(world.Shrink())(t)
		if world.Rank() == chair {
			killed.die(world)
		}
		require.Equal(t, ranks, shrunk.Size())
		requireBlames(t, chair, nbc.Barrier(shrunk).Wait())
		require.NoError(t, unix.Kill(pids[last], unix.SIGCONT))
		require.Equal(t, []int{1, 2, 3}, membership(t, must(shrunk.Shrink())(t), world))
	}, wefttest.MayDie(chair))
}

func TestShrinkFreesSurvivorsThatWaitForEachOther(t *testing.T) {
	const victim = 3
	each(t, []setup{shm, tcp}, func(t *testing.T, s setup) {
		s.run(t, ranks, func(t *testing.T, world *weft.Comm) {
			killed.dieWhenReady(t, world, victim)
			switch world.Rank() {
			case 0:
				requireBlames(t, victim, errorOf(weft.Recv[byte](world, nil, 1, 0)))
			case 1:
				requireBlames(t, victim, weft.Send(world, make([]int64, long), 2, 0))
			}
			require.Equal(t, []int{0, 1, 2}, membership(t, must(world.Shrink())(t), world))
		}, wefttest.MayDie(victim))
	})
}

func TestShrinkLeavesOutRanksThatHaveClosed(t *testing.T) {
	each(t, []setup{shm, tcp}, func(t *testing.T, s setup) {
		s.run(t, ranks, func(t *testing.T, world *weft.Comm) {
			c := must(world.Dup())(t)
			if world.Rank()%2 == 0 {
				require.NoError(t, c.Close())
			} else {
				require.Equal(t, []int{1, 3}, membership(t, must(c.Shrink())(t), world))
			}
			must(world.Dup())(t) // in which those ranks wait meanwhile
		})
	})
}

func TestShrinkAgainstAnotherCollectiveIsAMismatch(t *testing.T) {
	each(t, []setup{shm, tcp}, func(t *testing.T, s setup) {
		for odd := range 2 {
			s.run(t, 3, func(t *testing.T, world *weft.Comm) {
				if world.Rank() == odd {
					err := nbc.Barrier(world).Wait()
					require.ErrorIs(t, err, weft.ErrMismatch)
					require.ErrorContains(t, err, fmt.Sprintf("called Shrink where rank %d called Barrier", odd))
				}
				barrier(t, must(world.Shrink())(t))
			})
		}
	})
}

// A death can fail Split on one rank only. Those that got the communicator must not wait there for
// that rank, though it is busy making another, and so cannot tell their messages from early ones.
func TestRankWhoseSplitFailedIsNotAwaited(t *testing.T) {
	const unlucky, victim = 1, 2
	waits := []func(*testing.T, *weft.Comm){
		func(t *testing.T, c *weft.Comm) { requireBlames(t, unlucky, nbc.Barrier(c).Wait()) },
		func(t *testing.T, c *weft.Comm) {
			requireBlames(t, unlucky, weft.Send(c, make([]int64, long), unlucky, 0))
		},
		func(t *testing.T, c *weft.Comm) { require.Equal(t, 1, must(c.Shrink())(t).Size()) },
	}
	each(t, []setup{shm, tcp}, func(t *testing.T, s setup) {
		for _, wait := range waits {
			s.run(t, 3, func(t *testing.T, world *weft.Comm) {
				var pair *weft.Comm
				if world.Rank() == unlucky {
					wishes := [][5]int{{}, {0, 0, unlucky}, {}} // all of Split but its result
					require.NoError(t, core.Exchange((*core.Comm)(world), wishes, core.ForSplit))
				} else {
					pair = without(t, world, victim)
				}
				if killed.dieWhenReady(t, world, victim); pair != nil {
					time.Sleep(200 * time.Millisecond) // for it to be in Shrink
					wait(t, pair)
				}
				barrier(t, must(world.Shrink())(t))
			}, wefttest.MayDie(victim))
		}
	})
}
