package ud

import (
	"github.com/weft-hpc/weft/internal/transport/ud/reliable"
	"github.com/weft-hpc/weft/verbs"
)

// batchSize is the most requests posted, or completions polled, in one call.
const batchSize = 32

// What a device and its library hold for us, which verbs has no way to ask: generous estimates.
const (
	queueEntryBytes = 128 // a receive with its completion
	sendEntryBytes  = 512
	handleBytes     = 768 // an address handle, with its entry in our tables
)

// size is how much a transport allocates. It stops growing at 64 processes.
type size struct {
	mtu      int
	sends    int // the depth of the send queue
	receives int
	buffers  int // in the protocol's pool
}

func sizeFor(processes, mtu int) size {
	scale := min(max(processes, 16), 64)
	return size{mtu: mtu, sends: 128, receives: 16 * scale, buffers: 512 + 4*scale}
}

func (s size) within(limits verbs.DeviceAttributes) size {
	most := min(limits.MaxQueueDepth, limits.MaxCompletions)
	s.sends, s.receives = min(s.sends, most), min(s.receives, most)
	return s
}

// receiveSlot keeps slots on cache lines of their own.
func (s size) receiveSlot() int { return (verbs.GRHSize + s.mtu + 63) &^ 63 }

func (s size) registered() int { return s.sends*s.mtu + s.receives*s.receiveSlot() }

func (s size) protocol(processes int) reliable.Config {
	return reliable.Config{Size: processes, MTU: s.mtu, Buffers: s.buffers}
}

// Memory bounds the bytes that the transport holds in a job of so many processes behind so many
// ports, once it has exchanged messages with every one of them.
func Memory(processes, ports, mtu int) int64 {
	s := sizeFor(processes, mtu)
	device := s.registered() + s.sends*sendEntryBytes + s.receives*queueEntryBytes + ports*handleBytes
	return int64(device) + reliable.Footprint(s.protocol(processes), processes-1)
}
