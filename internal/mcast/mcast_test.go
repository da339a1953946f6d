//go:build rdma

package mcast_test

import (
	"bytes"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/nbc"
	"github.com/weft-hpc/weft/wefttest"
)

func TestMain(m *testing.M) { wefttest.Main(m) }

// With so many ranks on three hosts, the last is two steps down the tree from the first.
const ranks, last = 9, ranks - 1

func pattern(turn, length int) []byte {
	return bytes.Repeat([]byte{byte(turn), byte(length), 7}, length)[:length]
}

func bcast(t *testing.T, c *weft.Comm, root, turn, length int) {
	buf := make([]byte, length)
	if c.Rank() == root {
		buf = pattern(turn, length)
	}
	require.NoError(t, nbc.Bcast(c, buf, root).Wait())
	require.Equal(t, pattern(turn, length), buf)
}

func dup(t *testing.T, world *weft.Comm) *weft.Comm {
	c, err := world.Dup()
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, c.Close()) })
	return c
}

// bypass has the last rank finish a broadcast, and close, before its parent has started.
func bypass(t *testing.T, world *weft.Comm, lastStartsFirst bool) {
	c := dup(t, world)
	var none []byte
	wait := func(rank int) {
		_, err := weft.Recv(world, none, rank, 0)
		require.NoError(t, err)
	}
	switch world.Rank() {
	case 0:
		if lastStartsFirst {
			wait(last)
		}
		bcast(t, c, 0, 1, 100)
		if !lastStartsFirst {
			require.NoError(t, weft.Send(world, none, last, 0))
		}
	case last:
		if !lastStartsFirst {
			wait(0)
		}
		buf := make([]byte, 100)
		request := nbc.Bcast(c, buf, 0)
		if lastStartsFirst {
			require.NoError(t, weft.Send(world, none, 0, 0))
		}
		require.NoError(t, request.Wait())
		require.Equal(t, pattern(1, 100), buf)
		require.NoError(t, c.Close())
		for rank := 1; rank < last; rank++ {
			require.NoError(t, weft.Send(world, none, rank, 0))
		}
	default:
		wait(last)
		bcast(t, c, 0, 1, 100)
	}
}

func TestBcast(t *testing.T) {
	wefttest.Run(t, ranks, func(t *testing.T, world *weft.Comm) {
		t.Run("a waiting rank needs no parent", func(t *testing.T) { bypass(t, world, true) })
		t.Run("nor does a late one", func(t *testing.T) { bypass(t, world, false) })

		t.Run("every root, and lengths around the limit", func(t *testing.T) {
			for turn, length := range []int{0, 1, 8, 997, 998, 999, 4069, 4070, 4071, 20_000} {
				bcast(t, world, turn%ranks, turn, length)
			}
		})

		// The others keep only the first few datagrams, so the tree must repair the rest.
		t.Run("a root far ahead", func(t *testing.T) {
			c := dup(t, world)
			if c.Rank() != 0 {
				require.NoError(t, nbc.Barrier(world).Wait())
			}
			for turn := range 60 {
				bcast(t, c, 0, turn, 64)
			}
			if c.Rank() == 0 {
				require.NoError(t, nbc.Barrier(world).Wait())
			}
		})

		t.Run("a rank that disagrees gets no data", func(t *testing.T) {
			for _, length := range []int{63, 5000} {
				c, buf := dup(t, world), make([]byte, 64)
				switch c.Rank() {
				case 0:
					buf = pattern(1, 64)
				case last:
					buf = make([]byte, length)
				}
				if err := nbc.Bcast(c, buf, 0).Wait(); err != nil || c.Rank() == last {
					require.ErrorIs(t, err, weft.ErrMismatch)
				} else {
					require.Equal(t, pattern(1, 64), buf)
				}
				require.NoError(t, nbc.Barrier(world).Wait())
			}
		})

		t.Run("a rank out of groups keeps the others off them", func(t *testing.T) {
			color := -1
			if world.Rank()%3 == 0 {
				color = 0
			}
			for range 16 {
				few, err := world.Split(color, 0)
				require.NoError(t, err)
				if few != nil {
					defer few.Close()
				}
			}
			c := dup(t, world)
			for root := range ranks {
				bcast(t, c, root, root, 64)
			}
		})
	}, wefttest.Hosts(3), wefttest.Env("WEFT_NETWORK=hybrid"))
}

func TestDeadRootFailsTheOthers(t *testing.T) {
	wefttest.Run(t, 3, func(t *testing.T, world *weft.Comm) {
		bcast(t, world, 0, 0, 8)
		if world.Rank() == 0 {
			time.Sleep(time.Second)
			os.Exit(0)
		}
		var failure *weft.RankError
		require.ErrorAs(t, nbc.Bcast(world, make([]byte, 8), 0).Wait(), &failure)
		require.Zero(t, failure.Rank)
	}, wefttest.Hosts(2), wefttest.Env("WEFT_NETWORK=ud"), wefttest.MayDie(0))
}
