package rc

import (
	"errors"
	"fmt"
	"time"
	"unsafe"

	"github.com/weft-hpc/weft/internal/transport"
	"github.com/weft-hpc/weft/verbs"
)

const (
	// window is how many fragments may be on their way to a peer's Sink.
	window = 32

	// A fragment with its prefix and header fills whole packets at any MTU.
	fragmentPayload = 8<<10 - prefixSize - transport.HeaderSize
	bufferSize      = 8<<10 + 64 // so that the buffers' starts fall in different cache sets

	maxSendDepth = 64  // of each queue pair
	maxInline    = 220 // fills four 64-byte blocks of a ConnectX send queue
	maxBatch     = 16  // work requests to a doorbell, and between signalled ones
	maxLanes     = 16  // each costs every Poll a memory read

	// A connection carries one-sided transfers in pieces, and few at a time, so that messages are not
	// held up behind them.
	maxPiece    = 1 << 20
	maxInFlight = 4 * maxPiece

	// Copying through registered buffers beats looking a registration up until copyBelow, and beats
	// making one until registerAbove.
	copyBelow     = 512
	registerAbove = 64 << 10

	cacheEntries = 64
)

// sizes are the dimensions of a transport's shared resources.
type sizes struct {
	receives    int // buffers in the shared receive queue
	sendBuffers int
	requests    int // outstanding on all send queues together
	sendDepth   int
	cacheBytes  int
}

func sizesFor(jobSize int) sizes {
	// A small job gets a full window, and its credits, for every peer. Beyond that, the card makes
	// a sender wait when the queue is empty.
	return sizes{
		receives: min(max(jobSize, 2)*(window+8), 512), sendBuffers: min(max(jobSize, 2)*window, 128),
		requests: 1024, sendDepth: maxSendDepth, cacheBytes: 256 << 20,
	}
}

// within shrinks s to what a device has.
func (s sizes) within(limits verbs.DeviceAttributes) (sizes, error) {
	const least = 8
	if limits.MaxSharedQueues == 0 {
		return s, errors.New("the device has no shared receive queues: use WEFT_NETWORK=ud or tcp")
	}
	s.receives = min(s.receives, limits.MaxSharedDepth, limits.MaxCompletions/2)
	s.requests = min(s.requests, limits.MaxCompletions-s.receives)
	s.sendDepth = min(s.sendDepth, limits.MaxQueueDepth)
	if min(s.receives, s.requests, s.sendDepth) < least {
		return s, fmt.Errorf("the device's queues hold fewer than %d entries: use WEFT_NETWORK=tcp", least)
	}
	return s, nil
}

// completions is enough even if every queue pair fails, and completes its unsignalled requests too.
func (s sizes) completions() int { return s.receives + s.requests }

func (s sizes) registered(connections int) int64 {
	return int64((s.receives+s.sendBuffers)*bufferSize+doorBytes) + int64(connections)*blockSize
}

// Footprint is the most memory, in bytes, that the transport holds in a job of jobSize processes
// with so many connections open: its buffers and tables, and the card's queues at the entry sizes of
// ConnectX adapters. It leaves out the program's own buffers, which the registration cache pins.
func Footprint(jobSize, connections int) int64 {
	const completionEntry, receiveEntry, sendEntry, queuePairContext = 64, 32, 256, 4096
	s := sizesFor(jobSize)
	// Providers round queues up to a power of two.
	queues := 2 * ((s.completions()+doorSlots)*completionEntry + (s.receives+doorSlots)*receiveEntry)
	tables := int(unsafe.Sizeof(Transport{})) + jobSize*int(unsafe.Sizeof(&peer{}))
	each := s.sendDepth*sendEntry + queuePairContext + int(unsafe.Sizeof(peer{})+unsafe.Sizeof(connection{}))
	return s.registered(connections) + int64(queues+tables) + int64(connections)*int64(each)
}

const (
	// probeInterval separates the rounds of probes. A card notices a loss eight time-outs later, and
	// failing that, watch does within 7 s.
	probeInterval = time.Second

	// silence is how long a handshake waits for any sign of life.
	silence = 7 * time.Second
)

func isSoftRoCE(device verbs.DeviceAttributes) bool { return device.Vendor == 0xffffff }
