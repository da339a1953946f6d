// Package card is the seam between task lists and their executors: an adapter whose queues can wait
// for each other's completions and release each other's work.
//
// Package offload checks arguments and queue space, and makes counts absolute, so an executor does
// neither. It serialises Post, Flush, Poll, Arm and Close over all of a card's queues.
package card

import (
	"time"

	"github.com/weft-hpc/weft/internal/fabric"
)

// Limits that every executor shares, so that a list which runs on one runs on all.
const (
	MaxDepth   = 1 << 12 // of a queue: well within half the range of a 16-bit index
	MaxAhead   = 1 << 22 // completions that a Wait may look ahead: likewise for 24 bits
	MaxInline  = 44      // bytes that fit in one 64-byte work request
	MaxMessage = 8 << 20 // soft-RoCE's limit
)

// AckTimeout is how long a send waits for its acknowledgement, in each of several tries.
const (
	AckTimeoutCode = 17
	AckTimeout     = 4096 * time.Nanosecond << AckTimeoutCode // 0.54 s
)

// Card is an executor on one port.
type Card interface {
	Register(data []byte, writable bool) (Region, error)
	NewQueue(Config) (Queue, error)

	// Close follows the Close of every queue and region.
	Close() error
}

// Region is registered memory.
type Region interface {
	LocalKey() uint32
	Close() error
}

// Side selects a queue's send or receive half, each of which has a completion queue of its own.
type Side uint8

// The sides.
const (
	Sends Side = iota
	Receives
)

// Config describes a queue. Its arrays are indexed by Side.
type Config struct {
	Depth   [2]int  // powers of two
	Managed [2]bool // work stays inert until an Enable releases it
	Master  bool    // the send side takes Wait and Enable

	// Notify answers Arm, on any goroutine. It neither blocks nor calls the card.
	Notify func(Side)
}

// Endpoint is what a peer needs in order to connect to a queue.
type Endpoint struct {
	Port     fabric.Address
	Number   uint32
	Sequence uint32 // of the first packet that the queue sends; 24 bits
}

// Queue is a reliable connected queue pair.
type Queue interface {
	Endpoint() Endpoint
	Connect(Endpoint) error

	// Post appends work, which starts no sooner than the Flush of its side or, on a managed side,
	// its release.
	Post(*Work)
	Flush(Side)

	// Poll collects a side's completions.
	Poll(Side) Progress

	// Arm asks for one Notify when the side has a completion that Poll has not seen.
	Arm(Side)

	// Close cancels unfinished work. On return the card has finished with the queue's buffers.
	Close() error
}

// Op is what a piece of work does.
type Op uint8

// The operations. All but Receive go to the send side.
const (
	Send Op = iota + 1
	Receive
	Wait   // until Side of Target has produced Count completions
	Enable // the first Count pieces of work on Side of Target
)

// Side is where op is posted.
func (op Op) Side() Side {
	if op == Receive {
		return Receives
	}
	return Sends
}

// Work is one work request.
type Work struct {
	Op       Op
	Signaled bool // receives always are
	Inline   bool // Data is captured by Post
	Side     Side

	Data   []byte
	Region Region // holds Data, unless that is empty or inline

	Target Queue
	Count  uint64 // since Target was created
}

// Progress is what one side of a queue has done since it was created.
type Progress struct {
	Entries   uint64 // completions, failed ones too
	Succeeded uint64 // completions before the first failure
	Retired   uint64 // work up to the last completion, whose room is free again
	Err       error  // the first failure
}

// Record counts the completion of the work at index.
func (p *Progress) Record(index uint64, err error) {
	p.Entries++
	p.Retired = index + 1
	if p.Err == nil {
		p.Err = err
	}
	if p.Err == nil {
		p.Succeeded++
	}
}
