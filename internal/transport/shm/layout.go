package shm

import (
	"sync/atomic"
	"unsafe"

	"github.com/weft-hpc/weft/internal/host"
	"github.com/weft-hpc/weft/internal/transport"
)

// Every process has a home in the host's shared memory, which holds its inbox. The inbox has a
// fixed number of lanes, so that a host's memory grows linearly with its processes. With no more
// processes than lanes each sender has a lane to itself; beyond that, senders share under a lock.
const (
	maxLanes  = 8
	cellCount = 512
	ringSize  = 256 << 10
	lineSize  = 64
	pageSize  = 4 << 10

	// inlineSize bytes of payload share a cache line with their header and its flag.
	inlineSize = lineSize - 8 - transport.HeaderSize
)

// line pads a group of words that one side writes to two cache lines, which processors fetch in pairs.
type line [2 * lineSize]byte

type home struct {
	// listening is read by every sender and changes only around sleep.
	listening atomic.Uint32
	computing atomic.Uint32
	_         [len(line{}) - 8]byte

	// driving changes on every wait and is read only by a peer that has stalled.
	driving uint32
	nudged  atomic.Uint32
	_       [len(line{}) - 8]byte

	words [Words]struct {
		atomic.Uint64
		_ [len(line{}) - 8]byte
	}
	_     [3*pageSize - (2+Words)*len(line{})]byte
	lanes [maxLanes]lane
}

// The values of home.listening: whom a sender must wake.
const (
	nobody uint32 = iota
	waiter        // a goroutine asleep in a call, on the member's Bell
	helper        // the helper, on its Alarm
)

// A lane is a ring of cells, and a ring of bytes for the payloads that do not fit in them. Payload
// never lands on a cell, so stale bytes cannot pass for a flag.
type lane struct {
	_ line // Go's nil checks read a large struct's first byte, and would take that line from its writer

	// The senders' side. Positions count up and wrap at 2³².
	owner              atomic.Uint32 // 1 + the member that holds a shared lane
	tail, ringTail     uint32
	seenHead, seenRing uint32 // the receiver's positions when last read
	_                  [len(line{}) - 20]byte

	// The receiver's side.
	consumed uint64        // cells in the low half, ring bytes in the high
	blocked  atomic.Uint64 // a bit for each sender that found no room
	_        [len(line{}) - 16]byte

	_     [pageSize - 3*len(line{})]byte
	cells [cellCount]cell
	ring  [ringSize]byte
}

// A cell carries one fragment of a message.
type cell struct {
	mark   uint64 // stored last: the position plus one, the sender, and the form
	header transport.Header
	inline [inlineSize]byte // the payload, or an extent
}

// The forms of a cell.
const (
	formInline uint16 = iota // a whole message
	formFirst                // a header, and an extent
	formLater                // another extent
)

func markOf(position uint32, sender int, form uint16) uint64 {
	return uint64(position+1) | uint64(sender)<<32 | uint64(form)<<48
}

func (c *cell) sender() uint16 { return uint16(c.mark >> 32) }

func (c *cell) form() uint16 { return uint16(c.mark >> 48) }

// extent is a fragment's place in the ring.
type extent struct{ start, length uint32 }

func (x extent) end() uint32 { return x.start + roundUp(x.length) }

func roundUp(n uint32) uint32 { return (n + lineSize - 1) &^ (lineSize - 1) }

func (c *cell) words() *[inlineSize / 8]uint64 {
	return (*[inlineSize / 8]uint64)(unsafe.Pointer(&c.inline))
}

func (c *cell) extent() *extent { return (*extent)(unsafe.Pointer(&c.inline)) }

func (c *cell) firstByte() *byte { return (*byte)(unsafe.Pointer(c)) }

func (c *cell) holds(position uint32) bool { return uint32(atomic.LoadUint64(&c.mark)) == position+1 }

// cell returns the cell for a position. Their order is scrambled, or the receiver's prefetcher would
// take lines that the sender is about to write.
func (l *lane) cell(position uint32) *cell {
	at := position % cellCount
	return &l.cells[at*(at+1)/2%cellCount]
}

func (l *lane) progress() uint64 { return atomic.LoadUint64(&l.consumed) }

func (l *lane) bytes(x extent) []byte { return l.ring[x.start%ringSize:][:x.length] }

const homeSize = int(unsafe.Sizeof(home{}))

// These fail to compile if a cell outgrows its line, or a home its place.
const (
	_ = uint(lineSize - unsafe.Sizeof(cell{}))
	_ = uint(host.HomeSize - homeSize)
)
