package resilience_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/nbc"
	"github.com/weft-hpc/weft/rma"
)

func TestRankThatLeavesEarlyStillServes(t *testing.T) {
	const early = ranks - 1
	each(t, setups, func(t *testing.T, s setup) {
		s.run(t, ranks, func(t *testing.T, world *weft.Comm) {
			rest, window := without(t, world, early), must(rma.Create(world, pattern(long, world.Rank())))(t)
			if world.Rank() == early {
				require.NoError(t, window.Lock(0))
				sent := weft.Isend(world, pattern(long, early), 0, 1)
				require.NoError(t, world.Close())
				require.NoError(t, sent.Wait())
				require.ErrorIs(t, nbc.Barrier(world).Wait(), weft.ErrClosed)
				return
			}
			requireBlames(t, early, errorOf(weft.Recv[byte](world, nil, early, 0)), "Recv")
			requireBlames(t, early, weft.Send(world, make([]int64, long), early, 0), "Send")
			requireBlames(t, early, nbc.Barrier(world).Wait(), "Barrier")
			requireBlames(t, early, window.Fence(), "Fence")

			got := make([]int64, long)
			require.NoError(t, check(window.Iget(got, early, 0).Wait(), got, pattern(long, early)))
			require.NoError(t, inTurn(func() error { return window.Lock(0) }, func() error { return window.Unlock(0) }))
			if world.Rank() == 0 {
				got, _, err := weft.RecvAlloc[int64](world, early, 1)
				require.NoError(t, check(err, got, pattern(long, early)))
			}
			require.Equal(t, rest.Size(), must(world.Shrink())(t).Size())
			if barrier(t, rest); world.Rank() == 0 {
				require.ErrorAs(t, errorOf(weft.Recv[byte](world, nil, weft.AnySource, 0)), new(*weft.RankError))
				require.ErrorAs(t, window.WaitSignal(0, 1), new(*weft.RankError))
			}
		})
	})
}
