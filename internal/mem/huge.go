package mem

import (
	"os"
	"runtime"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	smallPage = 4 << 10
	hugePage  = 2 << 20

	// hugeWorthwhile is the least buffer whose copies gain enough to pay for huge pages.
	hugeWorthwhile = 256 << 10
)

// Bits of an entry of /proc/self/pagemap.
const (
	pageExclusive = 1 << 56 // not so for the zero page, which backs memory that was only read
	pageShared    = 1 << 61 // of a file, or shared anonymous memory
	pagePresent   = 1 << 63
)

// preferHugePages moves a buffer of 256 KiB or more onto huge pages, which cross-memory attach pins far
// faster. It blocks while the kernel copies them. It leaves alone shared memory and every huge page in
// which more than an eighth of b was never written. It does nothing before Linux 6.1, where pages are
// not 4 KiB, or when the kernel has no huge page to give; b's contents never change.
func preferHugePages(b []byte) {
	if len(b) < hugeWorthwhile || os.Getpagesize() != smallPage {
		return
	}
	pagemap, err := os.Open("/proc/self/pagemap")
	if err != nil {
		return
	}
	defer pagemap.Close()
	begin, end := Address(b), Address(b)+uintptr(len(b))
	entries := make([]uint64, hugePage/smallPage)
	for page := begin &^ (hugePage - 1); page < end; page += hugePage {
		first, last := max(page, begin)/smallPage, (min(page+hugePage, end)-1)/smallPage
		covered := entries[:last-first+1]
		if _, err := pagemap.ReadAt(Bytes(covered), int64(first)*8); err == nil && mostlyWritten(covered) {
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, page, hugePage, unix.MADV_COLLAPSE)
		}
	}
	runtime.KeepAlive(b)
}

// populateLimit is the most untouched memory that SettleOnHugePages makes resident.
const populateLimit = 64 << 20

// SettleOnHugePages moves a large buffer onto huge pages now, even if it has not been written yet. It blocks.
func SettleOnHugePages(b []byte) {
	if len(b) >= hugeWorthwhile && len(b) <= populateLimit {
		first := Address(b) &^ (smallPage - 1)
		_, _, _ = unix.Syscall(unix.SYS_MADVISE, first, Address(b)+uintptr(len(b))-first, unix.MADV_POPULATE_WRITE)
	}
	preferHugePages(b)
}

func mostlyWritten(entries []uint64) bool {
	written := 0
	for _, entry := range entries {
		if entry&(pagePresent|pageShared|pageExclusive) == pagePresent|pageExclusive {
			written++
		}
	}
	return written*8 >= len(entries)*7
}

const (
	reuseSetBits = 5
	reuseWays    = 4

	// A buffer is collapsed at its firstCollapse-th use. The kernel may refuse while a peer is copying,
	// and may split pages later, so it is tried again each time its uses have grown by collapseBackoff.
	firstCollapse   = 4
	collapseBackoff = 4
)

// Reuse finds the large buffers that a program uses again and again, and moves those onto huge pages.
// It remembers 128 of them and keeps none alive. The zero Reuse is ready, and safe for concurrent use.
type Reuse struct {
	mutex sync.Mutex
	sets  [1 << reuseSetBits][reuseWays]usage // each from the most to the least recently used
}

// usage counts the uses of the buffers that span one range of huge pages.
type usage struct {
	first, last uintptr
	uses, due   uint64
}

// Note counts one use of b. On a few of them it moves b onto huge pages, and so blocks.
func (r *Reuse) Note(b []byte) {
	if len(b) >= hugeWorthwhile {
		r.note(b)
	}
}

func (r *Reuse) note(b []byte) {
	if r.count(Address(b)/hugePage, (Address(b)+uintptr(len(b))-1)/hugePage) {
		preferHugePages(b)
	}
}

// count records a use of a range of huge pages, and reports whether it is time to collapse them.
func (r *Reuse) count(first, last uintptr) bool {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	set := &r.sets[first*goldenRatio>>(64-reuseSetBits)]
	found, way := usage{first: first, last: last, due: firstCollapse}, reuseWays-1
	for i := range set {
		if set[i].first == first && set[i].last == last {
			found, way = set[i], i
			break
		}
	}
	found.uses++
	due := found.uses == found.due
	if due {
		found.due *= collapseBackoff
	}
	copy(set[1:way+1], set[:way])
	set[0] = found
	return due
}
