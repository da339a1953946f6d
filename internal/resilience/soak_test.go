//go:build !rdma

package resilience_test

import (
	"fmt"
	"io"
	"runtime"
	"runtime/debug"
	"runtime/pprof"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/nbc"
	"github.com/weft-hpc/weft/wefttest"
)

// holdings are what a process has, with sizes in KiB.
type holdings struct {
	Heap, Resident, Shared            int
	Descriptors, Mappings, Goroutines int
}

func measure(t *testing.T) (h holdings) {
	runtime.GC() // pools take two collections to empty
	debug.FreeOSMemory()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	self := must(procfs.Self())(t)
	h.Heap, h.Resident = int(stats.HeapAlloc>>10), int(must(self.NewStatus())(t).RssAnon>>10)
	h.Goroutines = runtime.NumGoroutine()
	for _, mapping := range must(self.ProcMaps())(t) {
		if strings.HasPrefix(mapping.Pathname, "/memfd:") {
			h.Mappings++
		}
	}
	for _, fd := range must(self.FileDescriptors())(t) {
		var stat unix.Stat_t
		if h.Descriptors++; unix.Fstat(int(fd), &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFREG && stat.Nlink == 0 {
			h.Shared += int(stat.Blocks / 2)
		}
	}
	return h
}

// TestSoak makes and closes communicators and windows for WEFT_TEST_SOAK, with the collector and the
// profiler running, and rests for WEFT_TEST_SOAK_PAUSE after each round.
func TestSoak(t *testing.T) {
	duration := knob(t, "WEFT_TEST_SOAK", 4*time.Second, time.ParseDuration)
	pause := knob(t, "WEFT_TEST_SOAK_PAUSE", 0, time.ParseDuration)
	const spells, warmUp, minRounds = 8, 2, 10
	mixed.run(t, ranks, func(t *testing.T, world *weft.Comm) {
		debug.SetGCPercent(25)
		var early holdings
		round := uint64(0)
		for spell := 1; spell <= spells; spell++ {
			require.NoError(t, pprof.StartCPUProfile(io.Discard))
			for i, start, more := 1, time.Now(), []bool{true}; more[0]; i++ {
				round++
				c := must(world.Shrink())(t)
				require.NoError(t, runWorkload(c, round, long/2, 2*len(steps)))
				require.NoError(t, c.Close())
				time.Sleep(pause)
				more[0] = i < minRounds || time.Since(start) < duration/spells
				require.NoError(t, nbc.Bcast(world, more, 0).Wait())
			}
			pprof.StopCPUProfile()
			barrier(t, world)
			now := measure(t)
			barrier(t, world)
			t.Logf("after %d rounds: %+v", round, now)
			if spell == warmUp {
				early = now
			}
			if spell == spells {
				both := fmt.Sprintf("from %+v to %+v", early, now)
				assert.LessOrEqual(t, now.Heap, early.Heap+2<<10, both)
				assert.LessOrEqual(t, now.Resident, early.Resident+16<<10, both)
				assert.LessOrEqual(t, now.Shared, early.Shared+4<<10, both)
				assert.LessOrEqual(t, now.Descriptors, early.Descriptors, both)
				assert.LessOrEqual(t, now.Mappings, early.Mappings+8, both) // of windows that are still being freed
				assert.LessOrEqual(t, now.Goroutines, early.Goroutines+2, both)
			}
		}
	}, wefttest.Timeout(duration+jobLimit))
}
