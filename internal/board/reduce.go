package board

import (
	"cmp"
	"sync/atomic"

	"github.com/weft-hpc/weft/internal/mem"
	"github.com/weft-hpc/weft/internal/reach"
	"github.com/weft-hpc/weft/internal/sched"
)

// A shared reduction is cut into slices, one for each of the first ranks. A rank combines its own
// slice first and then whatever is left of the others'. Rank 0's notice counts what remains.
const (
	claimSize = 8

	minPooledSlice = 8 << 10
	minDirectSlice = 64 << 10

	// foldPiece bytes of a sum and of its next operand fit in a core's own cache together.
	foldPiece = 256 << 10
)

// sliceBytes returns the size of a reduction's slices, a whole number of elements.
func (b *Board) sliceBytes(t *task) int {
	if t.Kind == sched.ReduceScatter {
		return t.Bytes
	}
	least := minDirectSlice
	if t.mode == pooled {
		least = minPooledSlice
	}
	ranks := len(b.members)
	return roundUp(max((t.Bytes+ranks-1)/ranks, least), grain(t))
}

// grain is the fewest whole elements that fill a cache line.
func grain(t *task) int { return roundUp(lineSize, t.Element) }

// claimSlice takes the next piece of a shared reduction and returns its bounds, equal if none is left.
func (b *Board) claimSlice(t *task) (start, end int) {
	total, size := b.contribution(&t.Call), b.sliceBytes(t)
	owners := (total + size - 1) / size
	for ; t.cursor < owners; t.cursor++ {
		owner := (b.rank + t.cursor) % owners
		work := reach.Work{Bytes: min(size, total-owner*size), Piece: cmp.Or(b.relayPiece(t), roundUp(foldPiece, grain(t)))}
		if start, end = work.Claim(b.sliceClaims(t, owner), owner == b.rank); start < end {
			return owner*size + start, owner*size + end
		}
	}
	return 0, 0
}

func (b *Board) sliceClaims(t *task, owner int) *atomic.Uint64 {
	at := 0
	if t.mode == pooled {
		at = poolClaim(t)
	}
	return mem.At[atomic.Uint64](b.stagedBy(owner, t.turn, at+claimSize), at)
}

// poolClaim is where a pooled task's claims follow its data.
func poolClaim(t *task) int { return roundUp(t.Bytes, lineSize) }

func (b *Board) offerSlice(t *task) {
	reach.Work{}.Offer(b.sliceClaims(t, b.rank))
	if b.relayPiece(t) > 0 {
		b.rounds(t, b.rank).Store(0)
	}
	b.slot(b.rank, t.turn).remaining.Store(int64(b.contribution(&t.Call)))
}

// finishSlice counts n more bytes as combined.
func (b *Board) finishSlice(t *task, n int) {
	if b.slot(0, t.turn).remaining.Add(-int64(n)) == 0 && b.header.sleepers.Load() > 0 {
		for rank := range b.members {
			b.wake(rank)
		}
	}
}

func (b *Board) combined(t *task) bool { return b.slot(0, t.turn).remaining.Load() == 0 }

func (b *Board) postPooled(t *task, n *notice) {
	mem.Copy(b.given(t, b.rank), t.Src)
	b.offerSlice(t)
	b.publish(t, n)
}

// workPooled combines into rank 0's staged data.
func (b *Board) workPooled(t *task) bool {
	if b.combined(t) {
		mem.Copy(t.Dst, b.given(t, 0))
		b.end(t, nil)
		return true
	}
	start, end := b.claimSlice(t)
	if start == end {
		return false
	}
	sum := b.given(t, 0)[start:end]
	for rank := 1; rank < len(b.members); rank++ {
		t.Reducer.Combine(sum, sum, b.given(t, rank)[start:end])
	}
	b.finishSlice(t, end-start)
	return true
}

func (b *Board) workReduction(t *task) bool {
	if b.combined(t) {
		b.end(t, nil)
		return true
	}
	if t.cursor >= len(b.members) || !b.enter(t) {
		return false
	}
	start, end := b.claimSlice(t)
	if start == end {
		t.cursor = len(b.members)
	} else if t.err = b.fold(t, start, end-start); t.err == nil {
		b.finishSlice(t, end-start)
	}
	b.exit()
	return start < end
}

// fold combines n bytes at offset from every rank's Src, and delivers them to the ranks they are for.
func (b *Board) fold(t *task, offset, n int) error {
	b.relayAhead(t, offset)
	owner, to := t.Root, offset
	switch t.Kind {
	case sched.Scan, sched.Exscan:
		return b.scan(t, offset, n)
	case sched.Allreduce:
		owner = b.rank
	case sched.ReduceScatter:
		owner, to = offset/t.Bytes, offset%t.Bytes
	}
	// The sum grows in this rank's own Dst if that is where it belongs and no operand is there.
	var sum []byte
	if owner == b.rank && !t.InPlace {
		sum = t.Dst[to:][:n]
	} else {
		sum = b.temporary(0, n)
	}
	left, err := b.operand(t, 0, offset, sum, false)
	for rank := 1; rank < len(b.members) && err == nil; rank++ {
		space := sum
		if mem.Overlap(left, sum) {
			space = b.temporary(1, n)
		}
		var right []byte
		if right, err = b.operand(t, rank, offset, space, true); err == nil {
			t.Reducer.Combine(sum, left, right)
			left = sum
		}
	}
	if err != nil {
		return err
	}
	if t.Kind != sched.Allreduce {
		return b.deliver(t, owner, to, left)
	}
	for i := 0; i < len(b.members) && err == nil; i++ {
		err = b.deliver(t, (b.rank+i)%len(b.members), to, left)
	}
	return err
}

func (b *Board) scan(t *task, offset, n int) error {
	sum := b.temporary(0, n)
	if t.Kind == sched.Exscan {
		t.Reducer.Identity(sum)
	}
	for rank := range b.members {
		next, err := b.operand(t, rank, offset, b.temporary(1, n), false)
		if err == nil && t.Kind == sched.Exscan {
			// Delivery may overwrite the operand.
			next = b.temporary(1, mem.Copy(b.temporary(1, n), next))
			err = b.deliver(t, rank, offset, sum)
		}
		if err != nil {
			return err
		}
		if rank == 0 {
			mem.Copy(sum, next)
		} else {
			t.Reducer.Combine(sum, sum, next)
		}
		if t.Kind == sched.Scan {
			if err := b.deliver(t, rank, offset, sum); err != nil {
				return err
			}
		}
	}
	return nil
}

// operand returns len(space) bytes of a rank's Src, copied into space if need be. If brief, the
// caller is done with them before it reaches any other rank, so a mapping will do.
func (b *Board) operand(t *task, rank, offset int, space []byte, brief bool) (data []byte, err error) {
	if rank == b.rank {
		return t.Src[offset:][:len(space)], nil
	} else if b.takeRelayed(t, rank, offset, space) {
		return space, nil
	}
	from := b.notice(rank, t.turn).buffers().src.Plus(offset)
	if brief && from.Shared() {
		data, err = b.memory.View(from, len(space))
	} else {
		data, err = space, b.memory.Read(int(b.members[rank]), space, from)
	}
	return data, copyError(rank, err)
}

func (b *Board) deliver(t *task, rank, offset int, data []byte) error {
	if rank == b.rank {
		mem.Copy(t.Dst[offset:], data)
		return nil
	}
	to := b.notice(rank, t.turn).buffers().dst.Plus(offset)
	return copyError(rank, b.memory.Write(int(b.members[rank]), data, to))
}

func (b *Board) temporary(index, n int) []byte {
	if len(b.scratch[index]) < n {
		b.scratch[index] = mem.Make(n)
	}
	return b.scratch[index][:n]
}
