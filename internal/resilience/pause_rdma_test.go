//go:build rdma

package resilience_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/nbc"
)

// Nothing answers a datagram for a stopped process. When it runs again it must find itself shut out.
func TestRankGivenUpForDeadCannotComeBack(t *testing.T) {
	t.Parallel()
	ud.run(t, ranks, func(t *testing.T, world *weft.Comm) {
		resume := stopAbsent(t, world)
		if world.Rank() == absent {
			require.ErrorAs(t, errorOf(weft.Recv[byte](world, nil, 0, 0)), new(*weft.RankError))
			require.ErrorAs(t, nbc.Barrier(world).Wait(), new(*weft.RankError))
			return
		}
		requireBlames(t, absent, nbc.Barrier(world).Wait())
		shrunk := must(world.Shrink())(t)
		require.Equal(t, ranks-1, shrunk.Size())
		resume()
		require.NoError(t, runEveryStep(shrunk, 100))
	})
}
