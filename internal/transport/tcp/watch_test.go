package tcp

import (
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-hpc/weft/internal/transport"
	"github.com/weft-hpc/weft/internal/transport/transporttest"
)

// cut makes every socket of the job discard all that reaches it, as a broken link would.
func cut(t *testing.T, w *transporttest.World) {
	discardAll := unix.SockFprog{Len: 1, Filter: &unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K}}
	for _, p := range w.Processes {
		for fd := range inner(p).sockets {
			require.NoError(t, unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &discardAll))
		}
	}
}

// TestSilence waits on the kernel's timers, so its cases run together.
func TestSilence(t *testing.T) {
	connect := func(w *transporttest.World) {
		w.Connect(0, 1)
		w.Until("all is acknowledged", func() bool { return w.Processes[0].Drained() && w.Processes[1].Drained() })
	}
	post := func(w *transporttest.World) { w.Processes[0].Post(1, 8) }
	nothing := func(*transporttest.World) {}

	var cases sync.WaitGroup
	defer cases.Wait()
	for name, c := range map[string]struct{ before, after func(*transporttest.World) }{
		"Dialling": {nothing, post},
		"Greeting": {func(w *transporttest.World) {
			w.Processes[1].Paused = true
			post(w)
			w.For(100 * time.Millisecond)
		}, nothing},
		"Idle":    {connect, nothing},
		"Sending": {connect, post},
		"SendingLate": {connect, func(w *transporttest.World) {
			w.For(6 * time.Second)
			post(w)
		}},
		"WindowShut": {func(w *transporttest.World) {
			connect(w)
			w.Processes[1].Paused = true
			w.Flood(0, 1, 100_000)
			w.For(time.Second)
		}, nothing},
	} {
		cases.Go(func() {
			t.Run("LostWhile"+name, func(t *testing.T) {
				w := sleepyWorld(t, 2, transport.LossDeadline)
				c.before(w)
				cut(t, w)
				start := time.Now()
				c.after(w)
				cause := w.AwaitLoss(0, 1)
				t.Logf("after %v: %v", time.Since(start), cause)
				require.Regexp(t, "timed out|silent", cause.Error())
				require.Less(t, time.Since(start), transport.LossDeadline*3/2, "even allowing for a loaded machine")
			})
		})
	}

	// By the end, window probes are much further apart than the transport's patience allows.
	cases.Go(func() {
		t.Run("NotLostBehindShutWindow", func(t *testing.T) {
			w := sleepyWorld(t, 2, shortPatience)
			connect(w)
			w.Processes[1].Paused = true
			w.Flood(0, 1, 100_000)
			w.For(10 * time.Second)
			w.Processes[1].Paused = false
			w.Deliver()
			require.Empty(t, w.Processes[0].Recorder.Losses)
		})
	})
}
