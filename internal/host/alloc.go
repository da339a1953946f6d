package host

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/weft-hpc/weft/internal/mem"
)

// A Chunk is a range of a Heap that holds allocations. Its Place never names another.
type Chunk struct {
	Place Place
	Bytes int
}

const (
	alignment = 64
	// An allocation larger than maxSlot has a chunk to itself.
	maxSlot = 1 << 20
	// Each new chunk of a size class is half as large as all its others, within these bounds, so that
	// chunks stay few.
	minSlab, maxSlab = 256 << 10, 64 << 20
)

// A slab is a chunk cut into equal slots. Its pages stay until all of them are free: a card that has
// registered them would not see their replacements.
type slab struct {
	Chunk
	memory  []byte
	release func()
	class   *sizeClass
	lengths []int   // of the allocation in each slot that was ever used, or 0
	vacant  []int32 // those of them that are free, and zeroed
}

func (s *slab) used() int  { return len(s.lengths) - len(s.vacant) }
func (s *slab) full() bool { return s.used() == s.Bytes/s.class.slot }

// A sizeClass is the slabs with one size of slot.
type sizeClass struct {
	slot  int
	bytes int     // in all of them
	open  []*slab // those that are not full
}

type allocator struct {
	allocMutex sync.Mutex
	classes    map[int]*sizeClass
	slabs      atomic.Pointer[[]*slab] // by address; replaced, never changed
}

// slotSize has four steps to each doubling, so that a slot wastes less than a fifth of itself.
func slotSize(bytes int) int {
	return roundUp(bytes, max(alignment, 1<<bits.Len(uint(bytes-1))>>3))
}

// Alloc returns zeroed and committed memory, aligned to 64 bytes, that other members can Attach. It lasts
// until Free or Close.
func (h *Heap) Alloc(bytes int) ([]byte, error) {
	if bytes < 0 {
		return nil, fmt.Errorf("cannot allocate %d bytes", bytes)
	} else if bytes == 0 {
		return []byte{}, nil
	}
	h.allocMutex.Lock()
	defer h.allocMutex.Unlock()
	class := h.classOf(bytes)
	if len(class.open) == 0 {
		if err := h.addSlab(class); err != nil {
			return nil, err
		}
	}
	s := class.open[len(class.open)-1]
	slot := len(s.lengths)
	if last := len(s.vacant) - 1; last >= 0 {
		slot, s.vacant = int(s.vacant[last]), s.vacant[:last]
		s.lengths[slot] = bytes
	} else {
		s.lengths = append(s.lengths, bytes)
	}
	if s.full() {
		class.open = slices.Delete(class.open, len(class.open)-1, len(class.open))
	}
	return s.memory[slot*class.slot:][:bytes:bytes], nil
}

func (a *allocator) classOf(bytes int) *sizeClass {
	if bytes > maxSlot {
		return &sizeClass{slot: bytes}
	}
	slot := slotSize(bytes)
	if a.classes == nil {
		a.classes = map[int]*sizeClass{}
	}
	if a.classes[slot] == nil {
		a.classes[slot] = &sizeClass{slot: slot}
	}
	return a.classes[slot]
}

func (h *Heap) addSlab(class *sizeClass) (err error) {
	bytes := max(min(max(class.bytes/2, minSlab), maxSlab)/class.slot, 1) * class.slot
	s := &slab{Chunk: Chunk{h.Reserve(bytes), bytes}, class: class}
	if err := h.Commit(s.Place, bytes); err != nil {
		return err
	}
	if s.memory, err = h.Map(s.Place, bytes); err == nil && h.OnChunk != nil {
		s.release, err = h.OnChunk(s.memory)
	}
	if err != nil {
		h.Unmap(s.memory)
		h.Discard(s.Place, bytes)
		return err
	}
	class.bytes += bytes
	class.open = append(class.open, s)
	slabs := *h.slabs.Load()
	at, _ := slices.BinarySearchFunc(slabs, mem.Address(s.memory), func(s *slab, address uintptr) int {
		return cmp.Compare(mem.Address(s.memory), address)
	})
	h.slabs.Store(new(slices.Concat(slabs[:at], []*slab{s}, slabs[at:])))
	return nil
}

// Free takes back a whole slice from Alloc, which no member or card may use any more. A chunk goes back
// to the system with its last allocation, except for one of 256 KiB at most for each size.
func (h *Heap) Free(b []byte) error {
	if cap(b) == 0 {
		return nil
	}
	h.allocMutex.Lock()
	defer h.allocMutex.Unlock()
	s, offset := h.find(b[:1])
	if s == nil {
		return errors.New("the slice is not from Alloc, or was freed already")
	}
	class, slot := s.class, offset/s.class.slot
	if slot >= len(s.lengths) || s.lengths[slot] == 0 {
		return errors.New("the slice was freed already")
	}
	if offset%class.slot != 0 || len(b) != s.lengths[slot] {
		return fmt.Errorf("the slice is %d bytes at offset %d of an allocation of %d: free the whole slice that Alloc returned",
			len(b), offset%class.slot, s.lengths[slot])
	}
	if s.full() {
		class.open = append(class.open, s)
	}
	s.lengths[slot], s.vacant = 0, append(s.vacant, int32(slot))
	if s.used() > 0 || (s.Bytes <= minSlab && len(class.open) == 1) {
		clear(b)
	} else {
		h.removeSlab(s)
	}
	return nil
}

func (h *Heap) removeSlab(s *slab) {
	isThis := func(other *slab) bool { return other == s }
	s.class.bytes -= s.Bytes
	s.class.open = slices.DeleteFunc(s.class.open, isThis)
	h.slabs.Store(new(slices.DeleteFunc(slices.Clone(*h.slabs.Load()), isThis)))
	if s.release != nil {
		s.release()
	}
	h.Unmap(s.memory)
	h.Discard(s.Place, s.Bytes)
}

func (a *allocator) releaseSlabs() {
	a.allocMutex.Lock()
	defer a.allocMutex.Unlock()
	for _, s := range *a.slabs.Swap(new([]*slab)) {
		if s.release != nil {
			s.release()
		}
	}
	a.classes = nil
}

// Locate returns the chunk that holds all of b, if b is from Alloc and not empty, and where b starts in it.
// It takes no lock.
func (h *Heap) Locate(b []byte) (chunk Chunk, offset int, ok bool) {
	s, offset := h.find(b)
	if s == nil {
		return Chunk{}, 0, false
	}
	return s.Chunk, offset, true
}

func (a *allocator) find(b []byte) (*slab, int) {
	slabs, address := *a.slabs.Load(), mem.Address(b)
	// Go's heap lies below the kernel's mappings, so ordinary slices stop here.
	if len(slabs) == 0 || len(b) == 0 || address < mem.Address(slabs[0].memory) {
		return nil, 0
	}
	for len(slabs) > 1 {
		if half := len(slabs) / 2; address < mem.Address(slabs[half].memory) {
			slabs = slabs[:half]
		} else {
			slabs = slabs[half:]
		}
	}
	if offset, ok := mem.Offset(b, slabs[0].memory); ok {
		return slabs[0], offset
	}
	return nil, 0
}
