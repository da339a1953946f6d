package board

import "sync/atomic"

// ring hands out this rank's slots and staging area, which come back as all ranks finish with them.
type ring struct {
	allDone uint32        // every rank is known to have finished the turns before this
	laggard int           // a rank that had finished no more
	end     uint64        // of the newest allocation; positions only grow
	ends    [slots]uint64 // what end was before each turn
}

// hotBytes of staging are used in rotation before returning to the start, so that they stay cached.
const hotBytes = 32 << 10

// reserve finds a slot and n bytes of staging for the next turn.
func (b *Board) reserve(turn uint32, n int) (offset uint32, ok bool) {
	if offset, ok = b.ring.reserve(turn, n); ok {
		return offset, true
	}
	b.ring.allDone, b.ring.laggard = b.done, b.rank
	for rank := range b.desks {
		if done := atomic.LoadUint32(&b.desks[rank].done); int32(done-b.ring.allDone) < 0 {
			b.ring.allDone, b.ring.laggard = done, rank
		}
	}
	return b.ring.reserve(turn, n)
}

func (r *ring) reserve(turn uint32, n int) (offset uint32, ok bool) {
	if turn-r.allDone >= slots {
		return 0, false
	}
	r.ends[turn%slots] = r.end
	if n == 0 {
		return 0, true
	}
	size := uint64(roundUp(n, pageSize)) // a peer's prefetcher does not leave the page
	start, inUse := r.end, r.ends[r.allDone%slots]
	if used := start % stagingSize; used > 0 {
		wrapped := start + stagingSize - used
		if used+size > stagingSize || used >= hotBytes && wrapped+size-inUse <= stagingSize {
			start = wrapped
		}
	}
	if start+size-inUse > stagingSize {
		return 0, false
	}
	r.end = start + size
	return uint32(start % stagingSize), true
}

// learnDone takes what every rank's notice says it has finished, which saves reading their desks.
func (b *Board) learnDone(turn uint32) {
	all := turn
	for rank := range b.desks {
		if done := b.notice(rank, turn).done; int32(done-all) < 0 {
			all = done
		}
	}
	if int32(all-b.ring.allDone) > 0 {
		b.ring.allDone = all
	}
}
