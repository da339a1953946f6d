package mem

import (
	"unsafe"

	"github.com/weft-hpc/weft/internal/kernel"
)

// Piece is the most to give one uninterruptible copy or kernel: the collector waits for those.
const Piece = 256 << 10

// LongCopy is the length from which kernel.Overwrite repays its start.
const LongCopy = 4 << 10

// Copy is the built-in copy for slices that may be long, or shared with another core.
func Copy(dst, src []byte) int {
	if len(src) < LongCopy {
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

// CopyRuns copies count runs of block bytes, whose starts are so many bytes apart in dst and in src.
func CopyRuns(dst []byte, dstApart int, src []byte, srcApart, block, count int) {
	if count == 0 {
		return
	}
	to, from := &dst[:(count-1)*dstApart+block][0], &src[:(count-1)*srcApart+block][0]
	switch block {
	case 4:
		copyEach[uint32](to, dstApart, from, srcApart, count)
	case 8:
		copyEach[uint64](to, dstApart, from, srcApart, count)
	case 16:
		copyEach[[2]uint64](to, dstApart, from, srcApart, count)
	default:
		for run := range count {
			Copy(dst[run*dstApart:], src[run*srcApart:][:block])
		}
	}
}

func copyEach[T any](dst *byte, dstApart int, src *byte, srcApart, count int) {
	for to, from := 0, 0; count > 0; to, from, count = to+dstApart, from+srcApart, count-1 {
		*(*T)(unsafe.Add(unsafe.Pointer(dst), to)) = *(*T)(unsafe.Add(unsafe.Pointer(src), from))
	}
}
