package window

import (
	"fmt"
	"slices"

	"github.com/weft-hpc/weft/internal/host"
)

// A segment is the shared memory of a rank's own part of a window.
type segment struct {
	place  host.Place
	memory []byte
}

// A shelf keeps the segments of the last few small windows, cleared, since the kernel takes far longer
// to make one than the ranks take to agree on a window. The engine's lock guards it.
type shelf []segment

const (
	shelfLength = 4
	shelfLimit  = controlSize + 1<<20
)

// newSegment returns so many zeroed bytes. The caller does not hold the engine's lock.
func (s *Service) newSegment(bytes int) (made segment, err error) {
	s.engine.Enter()
	if i := slices.IndexFunc(s.shelf, func(kept segment) bool { return len(kept.memory) == bytes }); i >= 0 {
		made = s.shelf[i]
		s.shelf = slices.Delete(s.shelf, i, i+1)
	}
	s.engine.Leave()
	if made.memory != nil {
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

// freeSegment takes back a segment that no process will touch again.
func (s *Service) freeSegment(freed segment) {
	if len(freed.memory) <= shelfLimit {
		clear(freed.memory)
		if s.shelf = append(s.shelf, freed); len(s.shelf) <= shelfLength {
			return
		}
		freed = s.shelf[0]
		s.shelf = slices.Delete(s.shelf, 0, 1)
	}
	s.engine.Group.Heap.Unmap(freed.memory)
	s.engine.Group.Heap.Discard(freed.place, len(freed.memory))
}
