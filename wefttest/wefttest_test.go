package wefttest_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/wefttest"
)

func TestMain(m *testing.M) { wefttest.Main(m) }

// visits runs a body that leaves a file for each process that called it, and returns their names.
func visits(t *testing.T, ranks int, opts ...wefttest.Option) []string {
	dir := t.TempDir()
	wefttest.Run(t, ranks, func(t *testing.T, world *weft.Comm) {
		name := fmt.Sprintf("%d of %d", world.Rank(), world.Size())
		require.NoError(t, os.Mkdir(filepath.Join(os.Getenv("VISITS"), name), 0o700))
	}, append(opts, wefttest.Env("VISITS="+dir))...)
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func TestEveryRankRunsTheBodyOnce(t *testing.T) {
	require.Equal(t, []string{"0 of 3", "1 of 3", "2 of 3"}, visits(t, 3))
}

func TestSeveralRunsInOneTest(t *testing.T) {
	first, second := visits(t, 1), visits(t, 2)
	require.Equal(t, []string{"0 of 1"}, first)
	require.Equal(t, []string{"0 of 2", "1 of 2"}, second)
}

func TestSubtestsAroundRun(t *testing.T) {
	for _, name := range []string{"twice", "twice", "a/b (c|d) [e", ""} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			require.Len(t, visits(t, 2), 2)
		})
	}
}

func TestParallelSubtestsInsideRunHaveTheWorld(t *testing.T) {
	wefttest.Run(t, 2, func(t *testing.T, world *weft.Comm) {
		t.Run("late", func(t *testing.T) {
			t.Parallel()
			dup, err := world.Split(0, 0)
			require.NoError(t, err)
			require.NoError(t, dup.Close())
		})
	})
}

func TestHosts(t *testing.T) {
	wefttest.Run(t, 3, func(t *testing.T, world *weft.Comm) {
		host, err := world.SplitHost()
		require.NoError(t, err)
		defer host.Close()
		require.Equal(t, []int{2, 2, 1}[world.Rank()], host.Size())
	}, wefttest.Hosts(2))
}

func TestGhostsStayOutOfTheBody(t *testing.T) {
	require.Equal(t, []string{"0 of 2", "1 of 2"}, visits(t, 2, wefttest.Ghosts(1)))
}

func TestWrap(t *testing.T) {
	wefttest.Run(t, 2, func(t *testing.T, world *weft.Comm) {
		require.Equal(t, strconv.Itoa(world.Rank()), os.Getenv("WRAPPED"))
	}, wefttest.Wrap("sh", "-c", `WRAPPED=$PMI_RANK "$@"`, "sh"))
}

func TestMayDie(t *testing.T) {
	wefttest.Run(t, 2, func(t *testing.T, world *weft.Comm) {
		if world.Rank() == 1 {
			require.NoError(t, syscall.Kill(os.Getpid(), syscall.SIGKILL))
		}
		_, err := weft.Recv(world, []int{0}, 1, 0)
		require.ErrorAs(t, err, new(*weft.RankError))
	}, wefttest.MayDie(1))
}
