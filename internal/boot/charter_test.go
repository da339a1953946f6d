package boot

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/weft-hpc/weft/internal/config"
)

func TestHostsSurviveEncoding(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.IntRange(1, 40).Draw(t, "size")
		hosts := rapid.SliceOfN(rapid.Int32Range(0, int32(min(size-1, 4))), size, size).Draw(t, "hosts")
		parsed, err := parseHosts(appendHosts(nil, hosts), size)
		require.NoError(t, err)
		require.Equal(t, hosts, parsed)
	})
}

func TestUsualPlacementsAreShort(t *testing.T) {
	const hosts, each = 4096, 32
	blocks, cycles := make([]int32, hosts*each), make([]int32, hosts*each)
	for rank := range int32(hosts * each) {
		blocks[rank], cycles[rank] = rank/each, rank%hosts
	}
	require.Len(t, appendHosts(nil, blocks), 4)
	require.Len(t, appendHosts(nil, cycles), 4*each)
}

func TestCharterComparesMachinesAndBuilds(t *testing.T) {
	hello, err := newHello(config.Default())
	require.NoError(t, err)

	charter, err := drawCharter([][]byte{hello, append([]byte("elsewhere"), hello...)})
	require.NoError(t, err)
	j, other := &Job{Size: 2}, &Job{Size: 2}
	require.NoError(t, j.adopt(charter, "secret"))
	require.Equal(t, []int32{0, 1}, j.Hosts)
	require.False(t, j.OneMachine)
	require.NoError(t, other.adopt(charter, "guess"))
	require.NotEqual(t, j.Token, other.Token)

	_, err = drawCharter([][]byte{hello, bytes.Replace(hello, []byte("version "), []byte("version 99"), 1)})
	require.ErrorContains(t, err, "rank 1 has wire version 99")
}

func FuzzCharter(f *testing.F) {
	f.Add(newCharter([]int32{0, 0, 1}, true), uint8(3))
	f.Fuzz(func(t *testing.T, data []byte, size uint8) {
		j := &Job{Size: int(size)}
		if j.adopt(data, "") == nil {
			require.Len(t, j.Hosts, j.Size)
			for _, host := range j.Hosts {
				require.True(t, 0 <= host && int(host) < j.Size)
			}
		}
		_, _ = drawCharter(bytes.Split(data, []byte{size}))
	})
}
