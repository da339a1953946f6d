package resilience_test

import (
	"runtime"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/internal/transport"
	"github.com/weft-hpc/weft/nbc"
	"github.com/weft-hpc/weft/wefttest"
)

const (
	absent = ranks - 1

	// longPause outlasts every network's patience with a silent host.
	longPause = transport.LossDeadline + time.Second
)

// awaitAbsent sends the absent rank a message, and waits for it in a collective.
func awaitAbsent(t *testing.T, world *weft.Comm) {
	if world.Rank() != absent {
		require.NoError(t, weft.WaitAll(weft.Isend(world, pattern(long, world.Rank()), absent, 0), nbc.Barrier(world)))
		return
	}
	for rank := range absent {
		got, _, err := weft.RecvAlloc[int64](world, rank, 0)
		require.NoError(t, check(err, got, pattern(long, rank)))
	}
	barrier(t, world)
}

// stopAbsent stops the absent rank, and returns in the others once it is stopped.
func stopAbsent(t *testing.T, world *weft.Comm) (resume func()) {
	pid := processIDs(t, world)[absent]
	// On rc, connecting takes both processes.
	for rank := range ranks {
		must(weft.Sendrecv[byte](world, nil, (world.Rank()+ranks-rank)%ranks, nil, (world.Rank()+rank)%ranks, 1))(t)
	}
	if world.Rank() == absent {
		for range absent {
			must(weft.Recv[byte](world, nil, weft.AnySource, 2))(t)
		}
		require.NoError(t, unix.Kill(pid, unix.SIGSTOP))
		return func() {}
	}
	require.NoError(t, weft.Send[byte](world, nil, absent, 2))
	for process := must(procfs.NewProc(pid))(t); must(process.Stat())(t).State != "T"; {
		time.Sleep(10 * time.Millisecond)
	}
	return func() { _ = unix.Kill(pid, unix.SIGCONT) }
}

// The rank has one thread, no helper, and has yet to hear from some of the others.
func TestLongComputationIsNoDeath(t *testing.T) {
	t.Parallel()
	each(t, heeding, func(t *testing.T, s setup) {
		s.run(t, ranks, func(t *testing.T, world *weft.Comm) {
			for start := time.Now(); world.Rank() == absent && time.Since(start) < longPause; {
				runtime.GC()
			}
			awaitAbsent(t, world)
		}, wefttest.Env("GOMAXPROCS=1", "WEFT_PROGRESS=caller"))
	})
}

// A stopped process does even less than one that the collector has paused.
func TestPauseIsNoDeath(t *testing.T) {
	t.Parallel()
	each(t, heeding, func(t *testing.T, s setup) {
		pause := longPause
		if s.impatient {
			pause = 2 * time.Second
		}
		s.run(t, ranks, func(t *testing.T, world *weft.Comm) {
			defer time.AfterFunc(pause, stopAbsent(t, world)).Stop()
			awaitAbsent(t, world)
		})
	})
}
