package host

import (
	"errors"
	"fmt"
	"math/bits"
	"os"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/weft-hpc/weft/internal/mem"
)

// A Place is an offset in a Heap, the same for every member. The zero Place is none.
type Place uint64

// HomeSize is the bytes at each member's Home.
const HomeSize = 16 << 20

const (
	// homeOffset keeps the first member's Home from being the zero Place.
	homeOffset = 2 << 20
	// maxReservation is more than any machine holds, yet leaves room for many such mistakes.
	maxReservation = 1 << 46

	// A signal makes older kernels undo a whole fallocate, so each must be short.
	commitPiece = 2 << 20
	// Other members commit at the same time, so what is available is read again after this many bytes.
	commitStage = 64 << 20
)

var errClosed = errors.New("the host's shared memory is closed")

// A Heap is the shared memory of a host: one sparse file with no name, in which each member owns a vast
// range. A page takes memory from when it is touched or committed until it is discarded, or until every
// member has closed. All methods but Attach are safe for concurrent use.
type Heap struct {
	// OnChunk, if set before the first Alloc, is given each chunk before Alloc hands out any of it.
	// Its release runs before the chunk is unmapped. Neither may call Alloc, Free or Close.
	OnChunk func(chunk []byte) (release func(), err error)

	span  Place // of each member's range
	limit Place // where this member's ends
	next  atomic.Uint64

	unchecked atomic.Int64 // bytes committed since the available memory was last read

	fileMutex sync.RWMutex // held for reading by system calls on fd
	fd        int          // the Group's; -1 after Close

	mappingsMutex sync.Mutex
	mappings      map[uintptr]mapped

	allocator
	attached attachments
}

func memberSpan(members int) Place {
	return 1 << (62 - bits.Len(uint(members-1)))
}

func newHeap(fd, index, members int) *Heap {
	h := &Heap{fd: fd, span: memberSpan(members), mappings: map[uintptr]mapped{}}
	h.limit = Place(index)*h.span + h.span/2
	h.next.Store(uint64(h.Home(index) + HomeSize))
	h.slabs.Store(new([]*slab))
	return h
}

// Home returns the fixed place of HomeSize bytes that belongs to the member of that index.
func (h *Heap) Home(member int) Place {
	return Place(member)*h.span + homeOffset
}

// Common returns a place as vast as a member's range that Reserve never gives out, for what the members
// lay out by agreement.
func (h *Heap) Common() Place { return h.span / 2 }

// Reserve returns a place on a page boundary that was never returned before, and so reads as zeros. It
// takes no memory. For a size that no machine could hold it returns the zero Place, on which Map and
// Commit fail.
func (h *Heap) Reserve(bytes int) Place {
	if bytes < 0 || bytes > maxReservation {
		return 0
	}
	size := uint64(roundUp(max(bytes, 1), os.Getpagesize()))
	for {
		start := h.next.Load()
		if Place(start+size) > h.limit {
			return 0
		}
		if h.next.CompareAndSwap(start, start+size) {
			return Place(start)
		}
	}
}

// roundUp rounds n up to a multiple of unit, which is a power of two.
func roundUp(n, unit int) int {
	return (n + unit - 1) &^ (unit - 1)
}

// withFile calls use with the descriptor, unless the Heap is closed or the range is invalid.
func (h *Heap) withFile(p Place, bytes int, use func(fd int) error) error {
	h.fileMutex.RLock()
	defer h.fileMutex.RUnlock()
	switch {
	case h.fd < 0:
		return errClosed
	case p == 0 || bytes < 0 || bytes > maxReservation:
		return fmt.Errorf("%d bytes of shared memory are needed, which no host can give: %w", bytes, unix.ENOMEM)
	case bytes == 0:
		return nil
	}
	return use(h.fd)
}

// Map maps bytes at p, which is on a page boundary and may be any member's. The result lasts until Unmap
// or Close. It is nil if bytes is 0.
func (h *Heap) Map(p Place, bytes int) (mapping []byte, err error) {
	err = h.withFile(p, bytes, func(fd int) error {
		if mapping, err = unix.Mmap(fd, int64(p), bytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED); err != nil {
			return fmt.Errorf("cannot map %d bytes of shared memory (see `ulimit -v` and vm.max_map_count): %w", bytes, err)
		}
		h.mappingsMutex.Lock()
		defer h.mappingsMutex.Unlock()
		h.mappings[mem.Address(mapping)] = mapped{memory: mapping}
		return nil
	})
	return mapping, err
}

// Unmap ends a mapping that Map returned, and ignores any other slice. The contents stay in the Heap.
func (h *Heap) Unmap(mapping []byte) {
	h.mappingsMutex.Lock()
	whole, ok := h.mappings[mem.Address(mapping)]
	delete(h.mappings, mem.Address(mapping))
	h.mappingsMutex.Unlock()
	if ok {
		_ = whole.end()
	}
}

// Discard gives the pages that hold bytes at p back to the system. Any member may call it; every mapping
// of them then reads as zeros.
func (h *Heap) Discard(p Place, bytes int) {
	_ = h.withFile(p, bytes, func(fd int) error {
		end := roundUp(int(p)+bytes, os.Getpagesize())
		return fallocate(fd, unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, p, end-int(p))
	})
}

// Commit backs bytes at p with memory now, so that touching them later cannot kill the process. If the
// machine or the control group has too little, the error says so and matches ENOMEM, and what was at p
// may have been discarded.
func (h *Heap) Commit(p Place, bytes int) error {
	done := 0
	err := h.withFile(p, bytes, func(fd int) error {
		for ; done < bytes; done += commitPiece {
			if done%commitStage == 0 && h.worthChecking(bytes) {
				if available := availableMemory(); bytes-done > available {
					return fmt.Errorf("%d bytes of shared memory are needed, but this host or its control group has only %d available: %w",
						bytes, available+done, unix.ENOMEM)
				}
			}
			if err := fallocate(fd, 0, p+Place(done), min(bytes-done, commitPiece)); err != nil {
				return fmt.Errorf("%d bytes of shared memory are needed, but the kernel gave only %d (%w): %w", bytes, done, err, unix.ENOMEM)
			}
		}
		return nil
	})
	if err != nil {
		h.Discard(p, done)
	}
	return err
}

// worthChecking reports whether commits have added up to a piece since the last check, which costs more
// than a small commit.
func (h *Heap) worthChecking(bytes int) bool {
	if h.unchecked.Add(int64(bytes)) < commitPiece {
		return false
	}
	h.unchecked.Store(0)
	return true
}

func fallocate(fd int, mode uint32, p Place, bytes int) error {
	for {
		if err := unix.Fallocate(fd, mode, int64(p), int64(bytes)); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// Close releases the chunks and unmaps everything. The other members keep what they have mapped,
// contents included. It is idempotent.
func (h *Heap) Close() (err error) {
	h.fileMutex.Lock()
	h.fd = -1
	h.fileMutex.Unlock()
	h.releaseSlabs()
	h.mappingsMutex.Lock()
	defer h.mappingsMutex.Unlock()
	for _, mapping := range h.mappings {
		err = errors.Join(err, mapping.end())
	}
	clear(h.mappings)
	h.attached = attachments{}
	return err
}
