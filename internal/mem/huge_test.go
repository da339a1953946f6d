package mem

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/weft-hpc/weft/cma"
)

// smallPages returns whole huge pages' worth of memory, of which the first written bytes are ones, on
// small pages whatever the system's policy is.
func smallPages(t testing.TB, length, written, flags int) []byte {
	t.Helper()
	whole, err := unix.Mmap(-1, 0, length+2*hugePage, unix.PROT_NONE, unix.MAP_ANONYMOUS|flags)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, unix.Munmap(whole)) })
	b := whole[hugePage-Address(whole)%hugePage:][:length]
	require.NoError(t, unix.Mprotect(b, unix.PROT_READ|unix.PROT_WRITE))
	require.NoError(t, unix.Prctl(unix.PR_SET_THP_DISABLE, 1, 0, 0, 0))
	copy(b, bytes.Repeat([]byte{1}, written))
	require.Equal(t, written, bytes.Count(b, []byte{1})) // which maps the zero page over the rest
	require.NoError(t, unix.Prctl(unix.PR_SET_THP_DISABLE, 0, 0, 0, 0))
	return b
}

// hugeBytes returns how much of the mapping that holds b is on huge pages.
func hugeBytes(t *testing.T, b []byte) int {
	t.Helper()
	smaps, err := os.ReadFile("/proc/self/smaps")
	require.NoError(t, err)
	total, inside := 0, false
	for line := range strings.Lines(string(smaps)) {
		var begin, end uintptr
		if _, err := fmt.Sscanf(line, "%x-%x", &begin, &end); err == nil {
			inside = begin <= Address(b) && Address(b) < end
		} else if words := strings.Fields(line); inside && (words[0] == "AnonHugePages:" || words[0] == "ShmemPmdMapped:") {
			kibibytes, err := strconv.Atoi(words[1])
			require.NoError(t, err)
			total += kibibytes << 10
		}
	}
	return total
}

// collapsed returns length if this kernel collapses pages when asked directly, and otherwise 0.
func collapsed(t *testing.T, length int) int {
	t.Helper()
	if os.Getpagesize() != smallPage || unix.Madvise(smallPages(t, hugePage, hugePage, unix.MAP_PRIVATE), unix.MADV_COLLAPSE) != nil {
		t.Log("this kernel gives no huge pages")
		return 0
	}
	return length
}

func TestPreferHugePages(t *testing.T) {
	for name, c := range map[string]struct{ written, begin, end, flags, want int }{
		"written":          {8 * hugePage, 0, 8 * hugePage, unix.MAP_PRIVATE, 8 * hugePage},
		"across two pages": {8 * hugePage, hugePage - 100, hugePage + hugeWorthwhile, unix.MAP_PRIVATE, 2 * hugePage},
		"alone on a page":  {hugeWorthwhile, 0, hugeWorthwhile, unix.MAP_PRIVATE, hugePage},
		"too short":        {8 * hugePage, 0, hugeWorthwhile - 1, unix.MAP_PRIVATE, 0},
		"mostly only read": {hugePage + hugePage/2, 0, 8 * hugePage, unix.MAP_PRIVATE, hugePage},
		"shared":           {8 * hugePage, 0, 8 * hugePage, unix.MAP_SHARED, 0},
	} {
		t.Run(name, func(t *testing.T) {
			b := smallPages(t, 8*hugePage, c.written, c.flags)
			before := slices.Clone(b)
			preferHugePages(b[c.begin:c.end])
			assert.Equal(t, collapsed(t, c.want), hugeBytes(t, b))
			assert.True(t, bytes.Equal(before, b))
		})
	}
}

func TestPreferHugePagesOnGoHeap(t *testing.T) {
	b := bytes.Repeat([]byte{1}, 4*hugePage)
	preferHugePages(b)
	assert.GreaterOrEqual(t, hugeBytes(t, b[len(b)/2:]), collapsed(t, 3*hugePage))
}

func TestReuse(t *testing.T) {
	var reuse Reuse
	b := smallPages(t, hugePage, hugePage, unix.MAP_PRIVATE)
	for range firstCollapse - 1 {
		reuse.Note(b)
	}
	assert.Zero(t, hugeBytes(t, b))
	reuse.Note(b)
	assert.Equal(t, collapsed(t, hugePage), hugeBytes(t, b))
	assert.Zero(t, testing.AllocsPerRun(5, func() { reuse.Note(b) }))

	// Buffers in steady use keep their places while others, used once, pass through.
	due := map[uintptr][]int{}
	for use := 1; use <= 2000; use++ {
		for page := range uintptr(16) {
			if reuse.count(100+page, 100+page) {
				due[page] = append(due[page], use)
			}
		}
		assert.False(t, reuse.count(uintptr(1000+use), uintptr(1000+use)))
	}
	for page := range uintptr(16) {
		assert.Equal(t, []int{4, 16, 64, 256, 1024}, due[page])
	}
}

func BenchmarkNote(b *testing.B) {
	var reuse Reuse
	buffer := make([]byte, hugeWorthwhile)
	for b.Loop() {
		reuse.Note(buffer)
	}
}

func BenchmarkCrossMemoryRead(b *testing.B) {
	local, remote := bytes.Repeat([]byte{1}, 2*hugePage), bytes.Repeat([]byte{2}, 2*hugePage)
	read := func(b *testing.B) {
		b.SetBytes(int64(len(local)))
		for b.Loop() {
			require.NoError(b, cma.Read(os.Getpid(), local, Address(remote)))
		}
	}
	b.Run("as allocated", read)
	preferHugePages(local)
	preferHugePages(remote)
	b.Run("huge pages", read)
}
