package conformance

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime/debug"
	"runtime/pprof"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/nbc"
	"github.com/weft-hpc/weft/rma"
)

// These are what a Go program does to its memory and its threads, beside Weft.
var runtimeChecks = []check{
	{"memory returned to the system", freshPagesAtOldAddresses},
	{"child processes", childProcesses},
	{"signals", interruptions},
}

// traffic moves new long buffers by message, collective and window.
func traffic(c *weft.Comm, w *rma.Window[byte], seed int) error {
	left, right := neighbours(c)
	src, dst := pattern[byte](long, c.Rank(), seed), make([]byte, long)
	want := pattern[byte](long, left, seed)
	return errors.Join(second(weft.Sendrecv(c, dst, left, src, right, 0)), differ(want, dst),
		w.Put(src, right, 0), w.Fence(), differ(want, w.Local()), w.Get(dst, right, 0), w.Flush(right), differ(src, dst),
		trial{c: c, n: long / 16, seed: seed}.prefixSum(nbc.Allreduce, c.Size()).finish())
}

// A registration that outlived its buffer would go on naming the old pages.
func freshPagesAtOldAddresses(t *testing.T, c *weft.Comm) {
	w := window[byte](t, c, onHeap, long)
	for seed := range 3 {
		ok(t, traffic(c, w, seed))
		debug.FreeOSMemory()
	}
}

// during runs traffic until disturb has run so many times on every rank.
func during(t *testing.T, c *weft.Comm, times int64, disturb func() error) {
	t.Helper()
	w := window[byte](t, c, onHeap, long)
	var done atomic.Int64
	var over atomic.Bool
	ok(t, together(2, func(g int) (err error) {
		defer over.Store(true)
		for ; g == 0 && err == nil && !over.Load(); done.Add(1) {
			err = disturb()
		}
		for seed, least := 0, []int64{0}; g == 1 && err == nil && least[0] < times; seed++ {
			least[0] = choose(over.Load(), times, done.Load())
			err = errors.Join(traffic(c, w, seed), nbc.Allreduce(c, least, least, weft.Min).Wait())
		}
		return err
	}))
}

func childProcesses(t *testing.T, c *weft.Comm) {
	during(t, c, scaled[int64](3, 1), func() error {
		list, err := exec.Command("ls", "-l", "/proc/self/fd").Output()
		for _, kind := range []string{"memfd:", "socket:", "anon_inode:", "infiniband"} {
			if strings.Contains(string(list), kind) {
				return fmt.Errorf("a child inherited descriptors:\n%s", list)
			}
		}
		return err
	})
}

// Every thread is interrupted, asleep or not, and a profile adds a timer's signals.
func interruptions(t *testing.T, c *weft.Comm) {
	if pprof.StartCPUProfile(io.Discard) == nil { // or else one is running
		defer pprof.StopCPUProfile()
	}
	during(t, c, scaled[int64](50, 5), func() error {
		threads, err := os.ReadDir("/proc/self/task")
		for _, thread := range threads {
			id, _ := strconv.Atoi(thread.Name())
			_ = unix.Tgkill(os.Getpid(), id, unix.SIGURG) // it may have ended
		}
		time.Sleep(100 * time.Microsecond)
		return err
	})
}
