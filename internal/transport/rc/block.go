package rc

import (
	"hash/crc32"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/weft-hpc/weft/verbs"
)

// A connection's block is the only memory of the transport's own that the peer may reach. The shared
// values are single bytes, which no card can tear.
const (
	grantOffset = 0   // written by the peer: 1 while we may write to the lane in its block
	begunOffset = 64  // read by the peer: the low byte of how many fragments we have begun
	checkOffset = 128 // where we read the peer's count to
	flagsOffset = 192 // a constant 0 and 1, to write the peer's grant from
	laneOffset  = 256 // a slot for each fragment of the peer's window
	slotSize    = 256
	blockSize   = laneOffset + window*slotSize

	// A slot holds the fragment's size (zero while empty) and checksum, the fragment, and the
	// complement of its number. Cards need not place a write's bytes in order, hence the checksum.
	slotHead        = 8
	slotOverhead    = slotHead + 4
	maxLaneFragment = slotSize - slotOverhead
)

type block struct {
	*verbs.MemoryRegion
	bytes []byte
}

func newBlock(region *verbs.MemoryRegion) block {
	b := block{region, region.Bytes()}
	b.bytes[flagsOffset+1] = 1
	return b
}

func word(b []byte) *atomic.Uint32 { return (*atomic.Uint32)(unsafe.Pointer((*[4]byte)(b))) }

func (b block) flag(set bool) verbs.Buffer {
	if set {
		return b.Buffer(flagsOffset+1, 1)
	}
	return b.Buffer(flagsOffset, 1)
}

// begin publishes how many fragments we have begun, and only then reads whether the lane is open.
func (b block) begin(count uint32) bool {
	word(b.bytes[begunOffset:]).Store(count)
	return word(b.bytes[grantOffset:]).Load() != 0
}

func slotOffset(number uint32) int { return laneOffset + int(number%window)*slotSize }

func (b block) slot(number uint32) []byte { return b.bytes[slotOffset(number):][:slotSize] }

// castagnoli is made on first use, because that takes longer than a program's start should.
var castagnoli = sync.OnceValue(func() *crc32.Table { return crc32.MakeTable(crc32.Castagnoli) })

// sealSlot fills in the head and the tail around the fragment in image.
func sealSlot(image []byte, number uint32) {
	size := len(image) - slotOverhead
	le.PutUint32(image, uint32(size))
	le.PutUint32(image[4:], crc32.Checksum(image[slotHead:][:size], castagnoli()))
	le.PutUint32(image[slotHead+size:], ^number)
}

// openSlot returns the fragment with this number once all of it is in slot, and nil until then.
func openSlot(slot []byte, number uint32) []byte {
	size := word(slot).Load()
	if size < prefixSize || size > maxLaneFragment {
		return nil
	}
	fragment := slot[slotHead:][:size]
	if le.Uint32(slot[slotHead+size:]) != ^number || le.Uint32(fragment) != number ||
		le.Uint32(slot[4:]) != crc32.Checksum(fragment, castagnoli()) {
		return nil
	}
	return fragment
}

func emptySlot(slot []byte) { word(slot).Store(0) }
