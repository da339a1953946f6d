package window

import (
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/weft-hpc/weft/internal/host"
	"github.com/weft-hpc/weft/internal/mem"
)

// A segment is the shared memory of a rank's own part of a window.
type segment struct {
	place  host.Place
	memory []byte
}

func (s segment) users() *atomic.Int32 { return &mem.At[control](s.memory, 0).users }

// A shelf keeps the segments of the last few small windows, since the kernel takes far longer to make
// one than the ranks take to agree on a window. None is reused while another process maps it: that
// may have a lock to pass on, or a goroutine in mid-transfer. The engine's lock guards it.
type shelf []segment

const (
	shelfLength = 4
	shelfLimit  = controlSize + 1<<20
)

// newSegment returns so many zeroed bytes. The caller does not hold the engine's lock.
func (s *Service) newSegment(bytes int) (made segment, err error) {
	s.engine.Enter()
	if i := slices.IndexFunc(s.shelf, func(kept segment) bool { return len(kept.memory) == bytes && kept.users().Load() == 0 }); i >= 0 {
		made = s.shelf[i]
		s.shelf = slices.Delete(s.shelf, i, i+1)
	}
	s.engine.Leave()
	if made.memory != nil {
		clear(made.memory)
		return made, nil
	}
	heap := s.engine.Group.Heap
	made.place = heap.Reserve(bytes)
	if err = heap.Commit(made.place, bytes); err == nil {
		if made.memory, err = heap.Map(made.place, bytes); err == nil {
			return made, nil
		}
		heap.Discard(made.place, bytes)
	}
	return made, fmt.Errorf("weft: allocating a window: %w", err)
}

// freeSegment takes back the segment of a window that every rank has closed. If this rank has been its
// own target, its mapping is held, and must end.
func (s *Service) freeSegment(freed segment, held bool) {
	heap, keep := s.engine.Group.Heap, len(freed.memory) <= shelfLimit
	if keep && held {
		fresh, err := heap.Map(freed.place, len(freed.memory))
		if keep = err == nil; keep {
			heap.Unmap(freed.memory)
			freed.memory = fresh
		}
	}
	if keep {
		if s.shelf = append(s.shelf, freed); len(s.shelf) <= shelfLength {
			return
		}
		freed = s.shelf[0]
		s.shelf = slices.Delete(s.shelf, 0, 1)
	}
	heap.Unmap(freed.memory)
	heap.Discard(freed.place, len(freed.memory))
}

// detachedArrived counts off a user of a segment, which may have heard before this rank that all have closed.
func (s *Service) detachedArrived(window uint64, place host.Place) {
	if w := s.windows[window]; w != nil {
		w.segment.users().Add(-1)
	} else if i := slices.IndexFunc(s.shelf, func(kept segment) bool { return kept.place == place }); i >= 0 {
		s.shelf[i].users().Add(-1)
	}
}
