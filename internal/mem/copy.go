package mem

import "github.com/weft-hpc/weft/internal/kernel"

// Piece is the most to give one uninterruptible copy or kernel: the collector waits for those.
const Piece = 256 << 10

// longCopy is the length from which kernel.Overwrite repays its start.
const longCopy = 4 << 10

// Copy is the built-in copy for slices that may be long, or shared with another core.
func Copy(dst, src []byte) int {
	if len(src) < longCopy {
		return copy(dst, src)
	}
	return copyPieces(dst, src)
}

func copyPieces(dst, src []byte) int {
	n := min(len(dst), len(src))
	if start(dst) == start(src) {
		return n
	} else if Overlap(dst, src) {
		return copy(dst, src)
	}
	for at := 0; at < n; at += Piece {
		copyPiece(dst[at:], src[at:min(at+Piece, n)])
	}
	return n
}

// copyPiece's prologue is where the goroutine can be preempted.
//
//go:noinline
func copyPiece(dst, src []byte) { kernel.Overwrite(dst, src) }
