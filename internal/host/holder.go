package host

import (
	"runtime"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/weft-hpc/weft/internal/mem"
)

// A Holder is a field of an object through which goroutines use mappings with no lock or count, so
// that nobody can tell when the last has finished. When such a mapping ends, private zeros take its
// place until the collector finds the object unreachable. A late access then harms nothing.
type Holder struct{ severed atomic.Bool }

// Severed reports whether the caller's earlier accesses may have missed the shared memory. It also
// keeps the Holder reachable until they are done.
func (h *Holder) Severed() bool { return h.severed.Load() }

// mapped is a result of Map.
type mapped struct {
	memory []byte
	holder *Holder // or nil
}

// Hold gives a mapping that Map returned a Holder, and ignores any other slice.
func (h *Heap) Hold(mapping []byte, holder *Holder) {
	h.mappingsMutex.Lock()
	defer h.mappingsMutex.Unlock()
	if whole, ok := h.mappings[mem.Address(mapping)]; ok {
		h.mappings[mem.Address(mapping)] = mapped{whole.memory, holder}
	}
}

// The stand-ins take no memory, but do take addresses and some of vm.max_map_count. So they start a
// collection whenever they have added standInBudget to the process, each counting for at least minStandIn.
const (
	standInBudget = 16 << 30
	minStandIn    = standInBudget >> 13
)

var standIns atomic.Int64

func (m mapped) end() error {
	if m.holder == nil {
		return unix.Munmap(m.memory)
	}
	m.holder.severed.Store(true)
	if _, _, errno := unix.Syscall6(unix.SYS_MMAP, mem.Address(m.memory), uintptr(len(m.memory)), unix.PROT_READ|unix.PROT_WRITE,
		unix.MAP_FIXED|unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE, ^uintptr(0), 0); errno != 0 {
		return unix.Munmap(m.memory)
	}
	runtime.AddCleanup(m.holder, removeStandIn, m.memory)
	weight := standInWeight(m.memory)
	if total := standIns.Add(weight); total/standInBudget != (total-weight)/standInBudget {
		go runtime.GC()
	}
	return nil
}

func standInWeight(memory []byte) int64 { return int64(max(len(memory), minStandIn)) }

func removeStandIn(memory []byte) {
	_ = unix.Munmap(memory)
	standIns.Add(-standInWeight(memory))
}
