package board

import (
	"sync/atomic"

	"github.com/weft-hpc/weft/internal/kernel"
	"github.com/weft-hpc/weft/internal/mem"
	"github.com/weft-hpc/weft/internal/sched"
)

// A broadcast is published in about this many parts, of at least minPart bytes, so that the other
// ranks copy out while the root copies in.
const (
	parts   = 4
	minPart = 4 << 10
)

// given returns what a rank has put on the board for a staged task.
func (b *Board) given(t *task, rank int) []byte {
	n := b.contribution(&t.Call)
	if n <= inlineSize && t.mode == staged {
		return b.notice(rank, t.turn).inline[:n]
	}
	return b.stagedBy(rank, t.turn, n)
}

func (b *Board) postStaged(t *task, n *notice) {
	switch {
	case t.Bytes == 0 || !b.gives(t):
	case t.Kind == sched.Bcast && t.Bytes > inlineSize:
		b.postBroadcast(t, n)
		return
	case t.Kind == sched.Bcast:
		copy(n.inline[:], t.Dst)
	case len(t.Src) > t.Bytes && (t.Kind != sched.ReduceScatter || !t.InPlace):
		// Nobody reads this rank's own block.
		area, own := b.given(t, b.rank), b.rank*t.Bytes
		mem.Copy(area, t.Src[:own])
		mem.Copy(area[own+t.Bytes:], t.Src[own+t.Bytes:])
	default:
		mem.Copy(b.given(t, b.rank), t.Src)
	}
	b.publish(t, n)
	mem.Copy(b.ownBlock(t))
}

func (b *Board) postBroadcast(t *task, n *notice) {
	area, part := b.given(t, b.rank), max(roundUp(t.Bytes/parts, lineSize), minPart)
	ready := mem.Copy(area, t.Dst[:min(part, t.Bytes)])
	*n.ready() = uint32(ready)
	b.publish(t, n)
	for ready < t.Bytes {
		ready += mem.Copy(area[ready:], t.Dst[ready:min(ready+part, t.Bytes)])
		kernel.StoreRelease32(b.slot(b.rank, t.turn).ready(), uint32(ready))
	}
}

// collect ends a staged task, or copies what there is so far of a long broadcast.
func (b *Board) collect(t *task) bool {
	switch {
	case b.selfSufficient(t):
	case t.Kind == sched.Bcast && t.Bytes > minPart:
		return b.collectBroadcast(t)
	default:
		b.assemble(t)
	}
	b.end(t, nil)
	return true
}

// assemble builds this rank's result from the board.
func (b *Board) assemble(t *task) {
	switch {
	case t.Bytes == 0:
	case t.Kind == sched.Bcast:
		mem.Copy(t.Dst, b.given(t, t.Root))
	case t.Kind == sched.Scatter:
		mem.Copy(t.Dst, b.share(t, t.Root))
	case t.Reducer != nil:
		b.foldStaged(t)
	default:
		for rank := range b.members {
			if rank != b.rank {
				mem.Copy(block(t.Dst, rank, t.Bytes), b.share(t, rank))
			}
		}
	}
}

func (b *Board) collectBroadcast(t *task) bool {
	ready := int(atomic.LoadUint32(b.notice(t.Root, t.turn).ready()))
	if ready == t.copied {
		b.awaited = t.Root
		return false
	}
	t.copied += mem.Copy(t.Dst[t.copied:], b.given(t, t.Root)[t.copied:ready])
	if t.copied == t.Bytes {
		b.end(t, nil)
	}
	return true
}

// share returns what rank has for this one. This rank's own is read where it lies, unless the
// result is about to overwrite it.
func (b *Board) share(t *task, rank int) []byte {
	data := t.Src
	if rank != b.rank || t.InPlace {
		data = b.given(t, rank)
	}
	if len(data) > t.Bytes {
		return block(data, b.rank, t.Bytes)
	}
	return data
}

func (b *Board) foldStaged(t *task) {
	ranks := len(b.members)
	switch t.Kind {
	case sched.Scan:
		ranks = b.rank + 1
	case sched.Exscan:
		ranks = b.rank
	}
	switch ranks {
	case 0:
		t.Reducer.Identity(t.Dst)
	case 1:
		mem.Copy(t.Dst, b.share(t, 0))
	default:
		sum := b.share(t, 0)
		for rank := 1; rank < ranks; rank++ {
			t.Reducer.Combine(t.Dst, sum, b.share(t, rank))
			sum = t.Dst
		}
	}
}
