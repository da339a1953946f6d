package board

import (
	"sync/atomic"

	"github.com/weft-hpc/weft/internal/mem"
	"github.com/weft-hpc/weft/internal/pool"
	"github.com/weft-hpc/weft/internal/reach"
	"github.com/weft-hpc/weft/internal/sched"
)

// A direct collective that only moves data is a set of edges, each a block from one rank to another.
// Either end may copy any piece of an edge; its claims are in the receiver's staging area. A rank's
// notice counts the bytes that have yet to enter or leave its buffers.

func (b *Board) postDirect(t *task, n *notice) {
	src := t.Src
	switch {
	case t.Kind == sched.Bcast:
		src = t.Dst
	case t.Kind == sched.Alltoall && t.InPlace:
		// Blocks would arrive on top of those that have yet to leave.
		t.snapshot = pool.Borrow(len(src))
		mem.Copy(t.snapshot.Bytes, src)
		src = t.snapshot.Bytes
	}
	t.source = src
	buffers := n.buffers()
	buffers.src = b.memory.Locate(src)
	if buffers.dst = buffers.src; t.Kind != sched.Bcast {
		buffers.dst = b.memory.Locate(t.Dst)
	}
	if t.Reducer != nil {
		b.offerSlice(t)
	} else {
		clear(b.stagedBy(b.rank, t.turn, b.stagedBytes(t)))
		edges := 0
		for peer := range b.members {
			edges += count(hasEdge(t, peer, b.rank)) + count(hasEdge(t, b.rank, peer))
		}
		b.slot(b.rank, t.turn).remaining.Store(int64(edges * t.Bytes))
	}
	b.publish(t, n)
}

func count(yes bool) int {
	if yes {
		return 1
	}
	return 0
}

func hasEdge(t *task, from, to int) bool {
	switch t.Kind {
	case sched.Bcast, sched.Scatter:
		return from != to && from == t.Root
	case sched.Gather:
		return from != to && to == t.Root
	}
	return from != to
}

// edgeOffsets returns where an edge starts in its sender's and its receiver's buffers.
func edgeOffsets(t *task, from, to int) (src, dst int) {
	if t.Kind == sched.Scatter || t.Kind == sched.Alltoall {
		src = to * t.Bytes
	}
	if t.Kind != sched.Bcast && t.Kind != sched.Scatter {
		dst = from * t.Bytes
	}
	return src, dst
}

// workCopies delivers what this rank sends, then copies its own block, then helps with what comes to
// it. A sender that does the copying keeps its buffer in its own cache, ready to be written again.
func (b *Board) workCopies(t *task) bool {
	ranks := len(b.members)
	if t.cursor < ranks && b.copyNext(t, ranks) {
		return true
	}
	if dst, src := b.ownBlock(t); t.copied < len(dst) {
		t.copied += mem.Copy(dst[t.copied:], src[t.copied:min(t.copied+reach.MaxPiece, len(src))])
		return true
	}
	if b.slot(b.rank, t.turn).remaining.Load() == 0 {
		b.end(t, nil)
		return true
	}
	return t.cursor < 2*ranks && b.copyNext(t, 2*ranks)
}

// copyNext copies a piece of one of this rank's edges, which the cursor numbers outbound first.
func (b *Board) copyNext(t *task, limit int) bool {
	if !b.enter(t) {
		return false
	}
	defer b.exit()
	ranks, work := len(b.members), reach.Halves(t.Bytes)
	for ; t.cursor < limit; t.cursor++ {
		peer := (b.rank + t.cursor) % ranks
		from, to := b.rank, peer
		if t.cursor >= ranks {
			from, to = to, from
		}
		if !hasEdge(t, from, to) {
			continue
		}
		claims := mem.At[atomic.Uint64](b.stagedBy(to, t.turn, claimSize*ranks), claimSize*from)
		start, end := work.Claim(claims, b.rank < peer)
		if start == end {
			continue
		}
		if t.err = copyError(peer, b.copyPiece(t, from, to, start, end-start)); t.err == nil {
			b.slot(b.rank, t.turn).remaining.Add(int64(start - end))
			if b.slot(peer, t.turn).remaining.Add(int64(start-end)) == 0 {
				b.wake(peer)
			}
		}
		return true
	}
	return false
}

func (b *Board) copyPiece(t *task, from, to, start, n int) error {
	src, dst := edgeOffsets(t, from, to)
	if to == b.rank {
		theirs := b.notice(from, t.turn).buffers().src
		return b.memory.Read(int(b.members[from]), t.Dst[dst+start:][:n], theirs.Plus(src+start))
	}
	theirs := b.notice(to, t.turn).buffers().dst
	return b.memory.Write(int(b.members[to]), t.source[src+start:][:n], theirs.Plus(dst+start))
}

// mark names a task in a word where zero is none, which a stamp is when the turns wrap around.
func (t *task) mark() uint64 { return uint64(t.turn) + 1 }

// enter says that this rank is about to touch others' buffers, unless one of them has withdrawn. A
// rank that withdraws says so first and then waits for exit, so one of the two sees the other.
func (b *Board) enter(t *task) bool {
	b.desks[b.rank].working.Store(t.mark())
	if b.header.withdrawn[t.turn%slots].Load() == t.mark() {
		b.exit()
		return false
	}
	return true
}

func (b *Board) exit() { b.desks[b.rank].working.Store(0) }

func copyError(rank int, err error) error {
	if err == nil {
		return nil
	}
	return &CopyError{rank, err}
}
