package reach

import "sync/atomic"

// Work is a range of bytes that processes share out among themselves, a piece at a time, through
// one word of shared memory. Taking from both ends keeps each byte in the same cache from one
// operation to the next, and leaves all of it to whoever is there if the other side is not.
type Work struct {
	Bytes, Piece int
	Generation   uint32 // tells this use of the word from others, however long a helper is away
}

const (
	countBits = 16
	countMask = 1<<countBits - 1

	// MaxPiece bytes take some tens of microseconds, during which a process does not poll.
	MaxPiece = 512 << 10
	pageSize = 4 << 10
)

// Halves returns Work on n bytes that two processes can split evenly.
func Halves(n int) Work {
	pairs := (n + 2*MaxPiece - 1) / (2 * MaxPiece)
	piece := (n/max(2*pairs, 1) + pageSize - 1) &^ (pageSize - 1)
	return Work{Bytes: n, Piece: max(piece, pageSize)}
}

// Offer resets the word, before anyone is told of the work.
func (w Work) Offer(word *atomic.Uint64) { word.Store(uint64(w.Generation) << (2 * countBits)) }

// Claim takes the first or the last free piece, and returns its bounds. They are equal if none is left.
func (w Work) Claim(word *atomic.Uint64, fromFront bool) (start, end int) {
	pieces := (w.Bytes + w.Piece - 1) / w.Piece
	if pieces > countMask { // too many to count, so they go in groups
		group := pieces/countMask + 1
		w.Piece, pieces = group*w.Piece, (pieces+group-1)/group
	}
	for {
		old := word.Load()
		front, back := int(old&countMask), int(old>>countBits&countMask)
		if uint32(old>>(2*countBits)) != w.Generation || front+back >= pieces {
			return 0, 0
		}
		index, step := front, uint64(1)
		if !fromFront {
			index, step = pieces-1-back, 1<<countBits
		}
		if word.CompareAndSwap(old, old+step) {
			return index * w.Piece, min((index+1)*w.Piece, w.Bytes)
		}
	}
}
