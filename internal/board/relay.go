package board

import (
	"sync/atomic"

	"github.com/weft-hpc/weft/internal/kernel"
	"github.com/weft-hpc/weft/internal/mem"
)

// Reading a peer's operand where it lies takes the lines from that peer's cache, and its program pays
// to get them back. So in a direct reduction a rank relays its operands for the others' next pieces
// through its staging area, in rounds that keep a step ahead of its own work. Nobody waits for a
// round: a piece that is not there yet, or no longer, is read from the peer's buffer.
const (
	relayBytes = stagingSize / 2
	relayDepth = 4 // rounds in the staging area at once

	minRelayPiece = 60 << 10
	maxRelayPiece = 128 << 10

	// relayLimit is the longest operand that may still be in a cache.
	relayLimit = 8 << 20
)

// relayPiece returns the size of a reduction's pieces if it relays them, or zero.
func (b *Board) relayPiece(t *task) int {
	if t.mode != direct || t.Reducer == nil || b.memory.Group.Crowded || len(b.members) == 1 {
		return 0
	}
	most := min((relayBytes-relayStart)/relayDepth/(len(b.members)-1), maxRelayPiece) / grain(t) * grain(t)
	if most < minRelayPiece || len(t.Src) > relayLimit {
		return 0
	}
	size := b.sliceBytes(t)
	pieces := max((size+most-1)/most, 2)
	return roundUp((size+pieces-1)/pieces, grain(t))
}

// The claims and the count of rounds come before the rounds, in a page of their own.
const (
	relayCount = pageSize / 2
	relayStart = pageSize
)

func (b *Board) relayedBytes(t *task) int {
	return relayStart + relayDepth*(len(b.members)-1)*b.relayPiece(t)
}

// rounds counts those that a rank has relayed.
func (b *Board) rounds(t *task, rank int) *atomic.Int64 {
	return mem.At[atomic.Int64](b.stagedBy(rank, t.turn, relayStart), relayCount)
}

// relayed returns the place of a rank's operand for an owner's piece in a round.
func (b *Board) relayed(t *task, rank, owner, round int) []byte {
	others := len(b.members) - 1
	index := round%relayDepth*others + (owner-rank+others)%len(b.members)
	return block(b.stagedBy(rank, t.turn, b.relayedBytes(t))[relayStart:], index, b.relayPiece(t))
}

// relayAhead follows the claim of a piece at offset.
func (b *Board) relayAhead(t *task, offset int) {
	piece, size := b.relayPiece(t), b.sliceBytes(t)
	if piece == 0 || offset/size != b.rank {
		return
	}
	for ; t.relayed <= offset%size/piece+1 && t.relayed*piece < size; t.relayed++ {
		for owner := range b.members {
			start := owner*size + t.relayed*piece
			if end := min(start+piece, (owner+1)*size, len(t.Src)); owner != b.rank && start < end {
				mem.Copy(b.relayed(t, b.rank, owner, t.relayed), t.Src[start:end])
			}
		}
		b.rounds(t, b.rank).Add(1)
		kernel.Fence() // the next round overwrites an old one, whose readers must see the count first
	}
}

// takeRelayed fills space with a rank's operand at offset, and reports whether that was there throughout.
func (b *Board) takeRelayed(t *task, rank, offset int, space []byte) bool {
	piece, size := b.relayPiece(t), b.sliceBytes(t)
	if piece == 0 || offset/size == rank {
		return false
	}
	round := offset % size / piece
	there := func() bool {
		age := int(b.rounds(t, rank).Load()) - round
		return age > 0 && age < relayDepth
	}
	if !there() {
		return false
	}
	mem.Copy(space, b.relayed(t, rank, offset/size, round)[:len(space)])
	kernel.Fence()
	return there()
}
