package weft_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/nbc"
	"github.com/weft-hpc/weft/rma"
	"github.com/weft-hpc/weft/wefttest"
)

func minus(a, b weft.Traffic) weft.Traffic {
	return weft.Traffic{
		Messages: a.Messages - b.Messages, Bytes: a.Bytes - b.Bytes, CollectiveBytes: a.CollectiveBytes - b.CollectiveBytes,
		WindowOperations: a.WindowOperations - b.WindowOperations, WindowBytes: a.WindowBytes - b.WindowBytes,
	}
}

func TestStatsCountTraffic(t *testing.T) {
	for _, c := range []struct {
		hosts         int
		host, network weft.Traffic
	}{
		{hosts: 1, host: weft.Traffic{Messages: 1, Bytes: 32, CollectiveBytes: 32, WindowOperations: 2, WindowBytes: 40}},
		{hosts: 2, network: weft.Traffic{Messages: 2, Bytes: 64, CollectiveBytes: 32, WindowOperations: 3, WindowBytes: 72}},
	} {
		wefttest.Run(t, 2, func(t *testing.T, world *weft.Comm) {
			other, src, dst := 1-world.Rank(), make([]int64, 4), make([]int64, 8)
			heap, err := rma.Create(world, make([]int64, 4))
			require.NoError(t, err)
			allocated, err := rma.Allocate[int64](world, 4)
			require.NoError(t, err)

			before := world.Stats()
			_, err = weft.Sendrecv(world, dst, other, src, other, 0)
			require.NoError(t, err)
			require.NoError(t, nbc.Allgather(world, dst, src).Wait())
			require.NoError(t, heap.Iput(src, other, 0).Wait())
			_, err = heap.FetchOp(1, other, 0, weft.Sum)
			require.NoError(t, err)
			require.NoError(t, allocated.Iput(src, other, 0).Wait()) // mapped on one host
			after := world.Stats()

			require.Equal(t, c.host, minus(after.Host, before.Host))
			require.Equal(t, c.network, minus(after.Network, before.Network))
		}, wefttest.Hosts(c.hosts), wefttest.Env("WEFT_NETWORK=tcp", "WEFT_OFFLOAD=off"))
	}
}
