//go:build !rdma

package resilience_test

import (
	"log"
	"os"
	"os/signal"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/nbc"
	"github.com/weft-hpc/weft/rma"
	"github.com/weft-hpc/weft/wefttest"
)

// logged receives the lines that the process logs.
type logged chan string

func captureLog() logged {
	lines := make(logged, 1000)
	log.SetOutput(lines)
	return lines
}

func (l logged) Write(line []byte) (int, error) {
	l <- string(line)
	return len(line), nil
}

// Rank 1 holds back its part of each call until rank 0 has reported the wait.
func TestStallIsReportedOnceAndDoesNotAbort(t *testing.T) {
	const stall, goAhead = 50 * time.Millisecond, 99
	t.Parallel()
	each(t, []setup{shm, tcp}, func(t *testing.T, s setup) {
		s.run(t, 2, func(t *testing.T, world *weft.Comm) {
			aside, window := must(world.Dup())(t), must(rma.Allocate[int64](world, 1))(t)
			if world.Rank() == 1 {
				require.NoError(t, window.Lock(0))
			}
			barrier(t, world)
			lines, data := captureLog(), make([]int64, long)
			sum := func() error { return nbc.Allreduce(world, data, data, weft.Sum).Wait() }
			shrink := func() error { return errorOf(world.Shrink()) }
			for _, c := range []struct {
				report       string
				wait, answer func() error
			}{
				{
					"a message from rank 1 with tag 7 on the world",
					func() error { return errorOf(weft.Recv(world, data, 1, 7)) },
					func() error { return weft.Send(world, data[:1], 0, 7) },
				}, {
					"a message from any rank with any tag on the world",
					func() error {
						r := weft.Irecv(world, data, weft.AnySource, weft.AnyTag, nil)
						<-r.Done()
						return r.Wait()
					},
					func() error { return weft.Send(world, data[:1], 0, 7) },
				}, {
					"rank 1 to receive a message of 1048576 bytes on the world",
					func() error { return weft.Send(world, data, 1, 7) },
					func() error { return errorOf(weft.Recv(world, data, 0, 7)) },
				},
				{`Allreduce, collective \d+ on the world: rank 1`, sum, sum},
				{"the lock of rank 0 in the window of", func() error { return window.Lock(0) }, func() error { return window.Unlock(0) }},
				{
					"signal 3 in the window of .* from 0 to 1",
					func() error { return window.WaitSignal(3, 1) },
					func() error { return window.PutSignal(data[:1], 0, 0, 3) },
				},
				{"Fence, collective .*: rank 1|Barrier, collective .*: rank 1", window.Fence, window.Fence},
				{"Shrink on the world: rank 1", shrink, shrink},
			} {
				if world.Rank() == 1 {
					must(weft.Recv[byte](aside, nil, 0, goAhead))(t)
					require.NoError(t, c.answer())
					continue
				}
				done := make(chan error)
				go func() { done <- c.wait() }()
				assert.Regexp(t, `still waiting rank=0 after=50ms for="(`+c.report+")", <-lines)
				time.Sleep(3 * stall)
				assert.Empty(t, lines, c.report)
				require.NoError(t, weft.Send[byte](aside, nil, 1, goAhead))
				require.NoError(t, <-done)
			}
		}, wefttest.Env("WEFT_STALL="+stall.String()))
	})
}

func TestSignalReportsWhatIsPending(t *testing.T) {
	each(t, []setup{shm, tcp}, func(t *testing.T, s setup) {
		s.run(t, 2, func(t *testing.T, world *weft.Comm) {
			if world.Rank() == 1 {
				must(weft.Recv[byte](world, nil, 0, 0))(t)
				barrier(t, world)
				return
			}
			lines := captureLog()
			ask := func() string {
				require.NoError(t, unix.Kill(os.Getpid(), unix.SIGUSR2))
				return <-lines
			}
			require.Contains(t, ask(), "pending operations rank=0 for=nothing")
			skipped := nbc.Barrier(world)
			require.Contains(t, ask(), "Barrier, collective 1 on the world: rank 1")
			require.NoError(t, weft.Send[byte](world, nil, 1, 0))
			require.NoError(t, skipped.Wait())
		}, wefttest.Env("WEFT_STALL=off"))
	})
}

func TestStallInClosingIsReported(t *testing.T) {
	mixed.run(t, 2, func(t *testing.T, world *weft.Comm) {
		goAhead := make(chan os.Signal, 1)
		signal.Notify(goAhead, unix.SIGUSR1)
		pids := processIDs(t, world)
		if world.Rank() == 1 {
			<-goAhead
			return
		}
		lines, closed := captureLog(), make(chan error)
		go func() { closed <- world.Close() }()
		assert.Contains(t, <-lines, "Close: rank 1 to close the world")
		require.NoError(t, unix.Kill(pids[1], unix.SIGUSR1))
		require.NoError(t, <-closed)
	}, wefttest.Env("WEFT_STALL=50ms"))
}
