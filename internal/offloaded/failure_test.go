package offloaded_test

import (
	"errors"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/nbc"
	"github.com/weft-hpc/weft/wefttest"
)

// Ranks 0 and 2 lead hosts of two, and rank 4 one of its own.
func TestDisagreementNeverGivesAWrongResult(t *testing.T) {
	run(t, 5, 3, func(t *testing.T, world *weft.Comm) {
		for _, length := range disputed {
			want := pattern(0, length)
			for kind, stray := range []func([]byte) weft.Request{
				func(buf []byte) weft.Request { return nbc.Bcast(world, buf[:length/2], 0) },
				func(buf []byte) weft.Request { return nbc.Bcast(world, buf, 4) },
				func([]byte) weft.Request { return nbc.Barrier(world) },
				func(buf []byte) weft.Request { return nbc.Allreduce(world, buf, buf, weft.Sum) },
				func(buf []byte) weft.Request { return nbc.Bcast(world, buf, -1) },
			} {
				for _, odd := range []int{2, 3} {
					before, buf := startBcast(t, world, 4, length), make([]byte, length)
					if world.Rank() == 0 {
						copy(buf, want)
					}
					var r weft.Request
					if world.Rank() == odd {
						r = stray(buf)
					} else {
						r = nbc.Bcast(world, buf, 0)
					}
					after := startBcast(t, world, 1, length)
					switch err := r.Wait(); {
					case world.Rank() == odd:
						require.True(t, errors.Is(err, weft.ErrMismatch) || errors.Is(err, weft.ErrInvalid), "case %d: %v", kind, err)
					case err != nil || odd == 2 && world.Rank() != 1: // all but the root's neighbour depend on a leader
						require.ErrorIs(t, err, weft.ErrMismatch, "case %d", kind)
					default:
						require.True(t, slices.Equal(want, buf))
					}
					before()
					after()
				}
			}
		}
	})
}

func TestRefusalFailsTheOthersAndTheCommGoesOn(t *testing.T) {
	run(t, 5, 3, func(t *testing.T, world *weft.Comm) {
		for refuser := range world.Size() {
			dst := make([]int, world.Size())
			if world.Rank() == refuser {
				require.ErrorIs(t, nbc.Allgather(world, dst[1:], []int{1}).Wait(), weft.ErrInvalid)
			} else {
				err := nbc.Allgather(world, dst, []int{1}).Wait()
				require.ErrorIs(t, err, weft.ErrMismatch)
				require.ErrorContains(t, err, "refused")
			}
			startAllgather(t, world, 9, false)()
		}
	})
}

func requireBlames(t *testing.T, rank int, err error) {
	t.Helper()
	blamed, ok := errors.AsType[*weft.RankError](err)
	require.True(t, ok, "%v", err)
	require.Equal(t, rank, blamed.Rank)
}

func TestDeadRankIsNamedAndTheBufferLetGo(t *testing.T) {
	for name, victim := range map[string]int{"leader": 2, "follower": 3} {
		t.Run(name, func(t *testing.T) {
			run(t, 4, 2, func(t *testing.T, world *weft.Comm) {
				require.NoError(t, nbc.Barrier(world).Wait())
				if world.Rank() == victim {
					time.Sleep(200 * time.Millisecond)
					require.NoError(t, syscall.Kill(os.Getpid(), syscall.SIGKILL))
				}
				buf := make([]byte, 4<<16)
				requireBlames(t, victim, nbc.Allgather(world, buf, pattern(1, 1<<16)).Wait())
				clear(buf)
				requireBlames(t, victim, nbc.Barrier(world).Wait())
				time.Sleep(100 * time.Millisecond)
				require.Equal(t, make([]byte, len(buf)), buf)
			}, wefttest.MayDie(victim))
		})
	}
}

func TestClosing(t *testing.T) {
	run(t, 3, 3, func(t *testing.T, world *weft.Comm) {
		dup := func() *weft.Comm {
			c, err := world.Dup()
			require.NoError(t, err)
			return c
		}

		// A rank that has closed fails the calls that need it.
		c := dup()
		if world.Rank() != 1 {
			requireBlames(t, 1, nbc.Barrier(c).Wait())
			requireBlames(t, 1, nbc.Bcast(c, []int{1}, 0).Wait())
		}
		require.NoError(t, c.Close())

		// Close finishes what all have started, and waits for no rank's call to fail the rest.
		c = dup()
		finished := startBcast(t, c, 0, 100_000)
		require.NoError(t, nbc.Barrier(world).Wait())
		var r weft.Request
		if world.Rank() != 2 {
			r = nbc.Bcast(c, make([]byte, 100_000), 1)
		}
		if world.Rank() == 0 {
			require.NoError(t, c.Close())
		}
		require.NoError(t, nbc.Barrier(world).Wait())
		if world.Rank() == 2 {
			r = nbc.Bcast(c, make([]byte, 100_000), 1)
		}
		finished()
		require.Error(t, r.Wait())
		require.Error(t, nbc.Barrier(c).Wait())
		require.NoError(t, c.Close())
	})
}
