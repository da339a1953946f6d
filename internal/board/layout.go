package board

import (
	"sync/atomic"
	"unsafe"

	"github.com/weft-hpc/weft/internal/mem"
	"github.com/weft-hpc/weft/internal/reach"
)

const (
	// slots is how many collectives a rank may announce ahead of the slowest.
	slots = 32

	// stagingSize bytes for each rank hold the data of its staged collectives. Pages that are
	// never touched cost nothing.
	stagingSize = 8 * stageLimit

	inlineSize = 48
	lineSize   = 64
	pageSize   = 4 << 10
)

// A board is a header, a word for each rank that says whom it sleeps on, a desk for each rank, and
// a staging area for each rank. Words that different ranks write are two cache lines apart.
type header struct {
	sleepers  atomic.Int32
	detached  atomic.Int32
	_         [2*lineSize - 8]byte
	withdrawn [slots]atomic.Uint64 // the mark of a direct collective that some rank gave up
}

type desk struct {
	done    uint32 // the rank no longer looks at collectives before this one
	_       [2*lineSize - 4]byte
	working atomic.Uint64 // the mark of the collective whose buffers it may be touching
	_       [2*lineSize - 8]byte
	slots   [slots]slot
}

type slot struct {
	notice
	remaining atomic.Int64 // bytes of shared work that must be done before the rank is
	_         [lineSize - 8]byte
}

// A notice announces one rank's part in one collective, in one cache line.
type notice struct {
	stamp uint32 // the collective's turn plus one, stored last
	terms
}

type terms struct {
	signature uint32
	done      uint32 // the desk's, at that time
	staged    uint32 // where the data is in the rank's staging area
	inline    [inlineSize]byte
}

// ready counts the bytes of a broadcast that are staged so far.
func (n *notice) ready() *uint32 { return (*uint32)(unsafe.Pointer(&n.inline)) }

// buffers are the rank's own, for a direct collective.
type buffers struct{ src, dst reach.Location }

func (n *notice) buffers() *buffers { return (*buffers)(unsafe.Pointer(&n.inline)) }

func (n *notice) firstByte() *byte { return (*byte)(unsafe.Pointer(n)) }

const _ = uint(inlineSize - unsafe.Sizeof(buffers{}))

func roundUp(n, unit int) int { return (n + unit - 1) / unit * unit }

func offsets(ranks int) (wants, desks, staging int) {
	wants = mem.SizeOf[header]()
	desks = wants + roundUp(4*ranks, 2*lineSize)
	return wants, desks, roundUp(desks+ranks*mem.SizeOf[desk](), pageSize)
}

// Size returns the bytes to reserve for a board of so many ranks.
func Size(ranks int) int {
	_, _, staging := offsets(ranks)
	return staging + ranks*stagingSize
}

func (b *Board) layOut() {
	ranks := len(b.members)
	wants, desks, staging := offsets(ranks)
	b.header = mem.At[header](b.mapping, 0)
	b.wants = mem.View[atomic.Int32](b.mapping[wants:])[:ranks]
	b.desks = mem.View[desk](b.mapping[desks:])[:ranks]
	b.staging = b.mapping[staging:]
}

func (b *Board) slot(rank int, turn uint32) *slot { return &b.desks[rank].slots[turn%slots] }

// notice returns a rank's notice. This rank's own is its private draft, since a peer that reads the
// published one may take the cache line away.
func (b *Board) notice(rank int, turn uint32) *notice {
	if rank == b.rank {
		return &b.drafts[turn%slots]
	}
	return &b.slot(rank, turn).notice
}

// stagedBy returns the n bytes that a rank has staged for a turn.
func (b *Board) stagedBy(rank int, turn uint32, n int) []byte {
	return b.staging[rank*stagingSize+int(b.notice(rank, turn).staged):][:n]
}
