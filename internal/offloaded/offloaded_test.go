package offloaded_test

import (
	"crypto/sha256"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/nbc"
	"github.com/weft-hpc/weft/wefttest"
)

func run(t *testing.T, ranks, hosts int, body func(*testing.T, *weft.Comm), opts ...wefttest.Option) {
	t.Helper()
	wefttest.Run(t, ranks, body, append([]wefttest.Option{wefttest.Hosts(hosts), wefttest.Env("WEFT_OFFLOAD=" + executor)}, opts...)...)
}

// pattern returns data that differs by seed and index.
func pattern(seed, length int) []byte {
	data := make([]byte, length)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(length)}).Read(data)
	return data
}

// startBcast returns a function that waits for the broadcast and checks it.
func startBcast(t *testing.T, c *weft.Comm, root, length int) func() {
	want, got := pattern(root, length), make([]byte, length)
	if c.Rank() == root {
		copy(got, want)
	}
	r := nbc.Bcast(c, got, root)
	return func() {
		require.NoError(t, r.Wait())
		require.True(t, slices.Equal(want, got), "Bcast of %d bytes from %d", length, root)
	}
}

func startAllgather(t *testing.T, c *weft.Comm, length int, inPlace bool) func() {
	want, got := pattern(c.Size(), length*c.Size()), make([]byte, length*c.Size())
	src := make([]byte, length)
	if inPlace {
		src = got[c.Rank()*length:][:length]
	}
	copy(src, want[c.Rank()*length:])
	r := nbc.Allgather(c, got, src)
	return func() {
		require.NoError(t, r.Wait())
		require.True(t, slices.Equal(want, got), "Allgather of %d bytes", length)
	}
}

// exercise runs all three collectives, several at once and mixed with one that stays on the host.
func exercise(t *testing.T, c *weft.Comm, lengths ...int) {
	for i, length := range lengths {
		checks := []func(){startAllgather(t, c, length, i%2 == 0)}
		barrier, sum := nbc.Barrier(c), []int{1}
		reduction := nbc.Allreduce(c, sum, sum, weft.Sum)
		for root := range c.Size() {
			checks = append(checks, startBcast(t, c, root, length))
		}
		for _, check := range slices.Backward(checks) {
			check()
		}
		require.NoError(t, weft.WaitAll(barrier, reduction))
		require.Equal(t, c.Size(), sum[0])
	}
}

func TestCollectivesOnEveryPlacement(t *testing.T) {
	run(t, 5, 3, func(t *testing.T, world *weft.Comm) {
		exercise(t, world, 0, 1, 4096, 5000, 300_000)
		for _, split := range []struct{ color, key int }{
			{0, world.Rank() % 2},  // no host's ranks are consecutive
			{world.Rank() % 2, 0},  // one rank on each host
			{world.Rank() / 2, -1}, // some within a host
		} {
			c, err := world.Split(split.color, split.key)
			require.NoError(t, err)
			exercise(t, c, 0, 3, 40_000)
			require.NoError(t, c.Close())
		}
	})
}

// computeUntil keeps the processor busy, with no call to Weft, until a file exists.
func computeUntil(path string) {
	for state := [32]byte{}; ; {
		for range 10_000 {
			state = sha256.Sum256(state[:])
		}
		if _, err := os.Stat(path); err == nil {
			return
		}
	}
}

// Under WEFT_PROGRESS=caller the inner ranks' engines stand still, so only their lists can forward.
func TestLeafGetsTheDataWhileInnerRanksCompute(t *testing.T) {
	run(t, 4, 4, func(t *testing.T, world *weft.Comm) {
		for name, length := range []int{64, 1 << 20} {
			arrived := filepath.Join(os.Getenv("WEFT_TEST_DIR"), string(rune('a'+name)))
			if world.Rank() == 0 {
				time.Sleep(100 * time.Millisecond) // so that the data finds the lists waiting
			}
			check := startBcast(t, world, 0, length)
			if world.Rank() == 1 || world.Rank() == 2 {
				computeUntil(arrived)
			}
			if check(); world.Rank() == 3 {
				require.NoError(t, os.WriteFile(arrived, nil, 0o600))
			}
		}
	}, wefttest.Env("WEFT_PROGRESS=caller", "WEFT_ALGORITHM=bcast=chain", "WEFT_TEST_DIR="+t.TempDir()))
}

func TestBarrierWaitsForEveryRank(t *testing.T) {
	run(t, 4, 2, func(t *testing.T, world *weft.Comm) {
		for late := range world.Size() {
			mark := filepath.Join(os.Getenv("WEFT_TEST_DIR"), string(rune('a'+late)))
			if world.Rank() == late {
				time.Sleep(50 * time.Millisecond)
				require.NoError(t, os.WriteFile(mark, nil, 0o600))
			}
			require.NoError(t, nbc.Barrier(world).Wait())
			require.FileExists(t, mark)
		}
	}, wefttest.Env("WEFT_TEST_DIR="+t.TempDir()))
}

func TestGhostsTakeNoPart(t *testing.T) {
	run(t, 2, 2, func(t *testing.T, world *weft.Comm) { exercise(t, world, 10) }, wefttest.Ghosts(1))
}
