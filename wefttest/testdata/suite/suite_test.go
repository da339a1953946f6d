package suite

import (
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/nbc"
	"github.com/weft-hpc/weft/wefttest"
)

func TestMain(m *testing.M) { wefttest.Main(m) }

// onRankOne runs a job of two in which rank 0 waits for rank 1 to do something.
func onRankOne(t *testing.T, do func(*testing.T)) {
	wefttest.Run(t, 2, func(t *testing.T, world *weft.Comm) {
		if world.Rank() == 1 {
			do(t)
		}
		require.NoError(t, nbc.Barrier(world).Wait())
	})
}

func TestLogs(t *testing.T) {
	wefttest.Run(t, 2, func(t *testing.T, world *weft.Comm) { t.Log("hello from", world.Rank()) })
}

func TestSkips(t *testing.T) {
	wefttest.Run(t, 2, func(t *testing.T, _ *weft.Comm) { t.Skip("not today") })
}

func TestOneRankFails(t *testing.T) {
	onRankOne(t, func(t *testing.T) { t.Error("wrong answer") })
	t.Log("after Run")
}

func TestFatalFreesTheOthers(t *testing.T) { onRankOne(t, func(t *testing.T) { t.Fatal("gave up") }) }
func TestPanics(t *testing.T)              { onRankOne(t, func(*testing.T) { panic("singular") }) }
func TestExitsEarly(t *testing.T)          { onRankOne(t, func(*testing.T) { os.Exit(0) }) }

func stuckOnZero()                { time.Sleep(time.Hour) }
func stuckOnOne(world *weft.Comm) { _ = nbc.Barrier(world).Wait() }

func TestHangs(t *testing.T) {
	wefttest.Run(t, 2, func(_ *testing.T, world *weft.Comm) {
		if world.Rank() == 0 {
			stuckOnZero()
		}
		stuckOnOne(world)
	}, wefttest.Timeout(5*time.Second))
}

func TestLeaks(t *testing.T) {
	onRankOne(t, func(t *testing.T) {
		go stuckOnZero()
		_, err := unix.Open("/dev/zero", unix.O_RDONLY, 0)
		require.NoError(t, err)
		fd, err := unix.MemfdCreate("forgotten", 0)
		require.NoError(t, err)
		_, err = unix.Mmap(fd, 0, 4096, unix.PROT_READ, unix.MAP_SHARED)
		require.NoError(t, err)
		require.NoError(t, exec.Command("sleep", "600").Start())
	})
}

func TestMisuse(t *testing.T) {
	t.Run("ranks", func(t *testing.T) { wefttest.Run(t, 0, nil) })
	t.Run("env", func(t *testing.T) { wefttest.Run(t, 1, nil, wefttest.Env("NAME")) })
	t.Run("nesting", func(t *testing.T) { onRankOne(t, func(t *testing.T) { wefttest.Run(t, 1, nil) }) })
}

func TestNested(t *testing.T) {
	for _, name := range []string{"a", "b"} {
		t.Run(name, func(t *testing.T) {
			wefttest.Run(t, 2, func(t *testing.T, _ *weft.Comm) {
				t.Run("good", func(*testing.T) {})
				t.Run("bad", (*testing.T).Fail)
			})
		})
	}
}

func TestCovers(t *testing.T) {
	wefttest.Run(t, 2, func(t *testing.T, world *weft.Comm) { t.Log(parity(world.Rank())) })
}

func TestPlaces(t *testing.T) {
	describe := func(t *testing.T, world *weft.Comm) {
		host, err := world.SplitHost()
		require.NoError(t, err)
		defer host.Close()
		t.Logf("size %d on hosts of %d", world.Size(), host.Size())
	}
	wefttest.Run(t, 2, describe)
	wefttest.Run(t, 3, describe, wefttest.Hosts(2))
	wefttest.Run(t, 5, describe)
}
