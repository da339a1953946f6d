package trace_test

import (
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/internal/trace"
	"github.com/weft-hpc/weft/nbc"
	"github.com/weft-hpc/weft/progress"
	"github.com/weft-hpc/weft/rma"
	"github.com/weft-hpc/weft/wefttest"
)

type spans []trace.Event

// traced runs a job on two ranks.
func traced(t *testing.T, body func(*testing.T, *weft.Comm), opts ...wefttest.Option) (spans, string) {
	directory := t.TempDir()
	wefttest.Run(t, 2, body, append(opts, wefttest.Env("WEFT_TRACE="+directory))...)
	return trace.Spans(t, directory)
}

// expect checks that a process has a span with a name and arguments, given as keys and values.
func (all spans) expect(t *testing.T, process int, name string, args ...any) {
	t.Helper()
	assert.True(t, slices.ContainsFunc(all, func(s trace.Event) bool {
		for pair := range slices.Chunk(args, 2) {
			if !assert.ObjectsAreEqualValues(s.Args[pair[0].(string)], pair[1]) {
				return false
			}
		}
		return s.Process == process+1 && s.Name == name
	}), "process %d has no %s with %v", process, name, args)
}

func TestOperations(t *testing.T) {
	for i, name := range []string{"one host", "two hosts"} {
		t.Run(name, func(t *testing.T) {
			all, warnings := traced(t, everyOperation, wefttest.Hosts(i+1))
			require.Empty(t, warnings)
			all.expect(t, 0, "Send", "peer", 1, "tag", 5, "bytes", 24)
			all.expect(t, 0, "Send", "peer", 1, "tag", 6, "bytes", 1<<20)
			all.expect(t, 1, "Recv", "peer", 0, "tag", 5, "bytes", 24)
			all.expect(t, 1, "Recv", "peer", 0, "tag", 6, "bytes", 1<<20)
			all.expect(t, 1, "Recv", "tag", 9, "error", weft.ErrCanceled.Error())
			for _, name := range []string{"Put", "Get", "Accumulate", "PutSignal"} {
				all.expect(t, 0, name, "peer", 1, "bytes", 16)
			}
			all.expect(t, 0, "GetAccumulate", "peer", 1, "bytes", 8)
			for _, name := range []string{"Flush", "Lock", "Unlock"} {
				all.expect(t, 0, name, "peer", 1)
			}
			all.expect(t, 1, "Signal", "signal", 3)
			for _, name := range []string{"joining", "communicating", "Split", "Fence", "wait", "caller", "leaving"} {
				all.expect(t, 1, name)
			}
			all.expect(t, 1, "Allreduce", "bytes", 24)
			for _, s := range all {
				require.NotEqual(t, "unfinished", s.Args["error"], s.Name)
			}
		})
	}
}

func everyOperation(t *testing.T, world *weft.Comm) {
	// The ranks of this communicator are the world's in reverse. A trace has the world's.
	c, err := world.Split(0, -world.Rank())
	require.NoError(t, err)
	short, long := make([]int64, 3), make([]byte, 1<<20)
	w, err := rma.Allocate[int64](c, 8)
	require.NoError(t, err)
	if world.Rank() == 0 {
		require.NoError(t, weft.Send(c, short, 0, 5))
		require.NoError(t, weft.Isend(c, long, 0, 6).Wait())
		require.NoError(t, w.Lock(0))
		require.NoError(t, w.Put(short[:2], 0, 0))
		require.NoError(t, w.Accumulate(short[:2], 0, 2, weft.Sum))
		require.NoError(t, w.Flush(0))
		require.NoError(t, w.Get(short[:2], 0, 0))
		require.NoError(t, w.Unlock(0))
		_, err = w.FetchOp(1, 0, 0, weft.Sum)
		require.NoError(t, err)
		require.NoError(t, w.PutSignal(short[:2], 0, 4, 3))
	} else {
		signal := w.Signal(3, 1)
		_, err = weft.Recv(c, make([]int64, 10), weft.AnySource, weft.AnyTag)
		require.NoError(t, err)
		require.NoError(t, weft.WaitAll(weft.Irecv(c, long, 1, 6, nil), signal))
		require.True(t, weft.Irecv(c, long, 1, 9, nil).Cancel())
	}
	require.NoError(t, w.Fence())
	require.NoError(t, nbc.Allreduce(c, short, short, weft.Sum).Wait())
}

func TestWhoMadeProgress(t *testing.T) {
	// Rank 1 stays out of Weft until rank 0's operation on it has ended.
	away := func(mode progress.Mode) func(*testing.T, *weft.Comm) {
		return func(t *testing.T, world *weft.Comm) {
			w, err := rma.Allocate[int64](world, 1, rma.WithProgress(mode))
			require.NoError(t, err)
			gate := filepath.Join(os.Getenv("WEFT_TRACE"), "gate")
			await := func(name string) {
				require.Eventually(t, func() bool { _, err := os.Stat(name); return err == nil }, time.Minute, time.Millisecond)
			}
			if world.Rank() == 0 {
				await(gate + "away")
				_, err = w.FetchOp(1, 1, 0, weft.Sum)
				require.NoError(t, err)
				require.NoError(t, os.Mkdir(gate, 0o777))
				return
			}
			require.NoError(t, os.Mkdir(gate+"away", 0o777))
			await(gate)
		}
	}
	t.Run("helper", func(t *testing.T) {
		all, _ := traced(t, away(progress.Helper), wefttest.Hosts(2), wefttest.Env("WEFT_NETWORK=tcp"))
		all.expect(t, 1, "helper")
		all.expect(t, 1, "serve", "peer", 0)
	})
	t.Run("ghost", func(t *testing.T) {
		all, _ := traced(t, away(progress.Ghost), wefttest.Hosts(2), wefttest.Ghosts(1), wefttest.Env("WEFT_NETWORK=tcp"))
		all.expect(t, 3, "ghost")
		all.expect(t, 3, "serve", "peer", 0)
	})
}

func TestPhases(t *testing.T) {
	all, _ := traced(t, func(t *testing.T, world *weft.Comm) {
		pending := weft.Irecv(world, []int{0}, weft.AnySource, 0, nil)
		require.Eventually(t, func() bool {
			_, _ = pending.Test()
			return world.Stats().Progress.Computing
		}, time.Minute, 5*time.Millisecond)
		require.True(t, pending.Cancel())
		require.NoError(t, nbc.Barrier(world).Wait())
	})
	all.expect(t, 0, "computing")
}

func TestAKilledRank(t *testing.T) {
	all, warnings := traced(t, func(t *testing.T, world *weft.Comm) {
		stuck := weft.Irecv(world, []int{0}, 1-world.Rank(), 4242, nil)
		if world.Rank() == 0 {
			require.ErrorAs(t, stuck.Wait(), new(*weft.RankError))
			return
		}
		own, err := filepath.Glob(filepath.Join(os.Getenv("WEFT_TRACE"), "*-1.weft"))
		require.NoError(t, err)
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			data, _ := os.ReadFile(own[0])
			assert.Contains(t, string(data), `"tag":4242`)
		}, time.Minute, 10*time.Millisecond)
		require.NoError(t, syscall.Kill(os.Getpid(), syscall.SIGKILL))
	}, wefttest.MayDie(1))
	require.Contains(t, warnings, `-1.weft" stops short`)
	all.expect(t, 1, "Recv", "peer", 0, "tag", 4242, "error", "unfinished")
}

func TestAnUnwritableDirectoryFailsTheStart(t *testing.T) {
	_, err := weft.Init(weft.WithTrace("/dev/null/trace"))
	require.ErrorContains(t, err, "WEFT_TRACE must name a directory")
	require.ErrorIs(t, err, syscall.ENOTDIR)
}
