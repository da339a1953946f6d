// Package transport defines how the core reaches another process. Its subpackages implement it.
//
// A transport carries messages reliably and, between two processes, in order. Matching, rendezvous,
// flow control of unreceived messages and emulated one-sided operations all live above it.
//
// A transport has no goroutine that moves data and no lock: the core serialises every call, and
// everything happens inside those calls. No method blocks on a peer. Peers are named by their
// process number in the job, ghosts included.
package transport

import (
	"errors"
	"time"
)

// MaxPayload bounds one message. The core cuts longer transfers, so that they cannot hold up others.
const MaxPayload = 1 << 20

// Transport is a reliable, ordered path for messages to the other processes of a job.
type Transport interface {
	// Traits are constant for the transport's life.
	Traits() Traits

	// Send offers peer a message, connecting on first use. h.Length equals len(payload). It takes
	// as much as there is room for and keeps no reference to either argument.
	//
	// A message starts with progress 0. Until done, the core repeats the call with the same message
	// and the progress last returned, whose meaning is the transport's own, and sends peer nothing
	// else. Room comes back through Poll. Messages for a lost peer are taken and discarded.
	Send(peer int, h *Header, payload []byte, progress int) (next int, done bool)

	// Flush starts whatever Send and the RDMA calls have held back in order to batch it.
	Flush()

	// Poll does all the work that is ready, timers included, calls the Sink, and ends with a Flush.
	// It reports whether anything arrived, completed or gained room. The Sink may call any method
	// but Poll, Arm and Close.
	Poll() bool

	// Arm prepares for sleep. Unless it reports work ready, Descriptor becomes readable as soon as
	// Poll has something to do (room for a refused Send included), or else Poll is due after
	// within. Zero means never. The next Poll ends the arrangement.
	Arm() (within time.Duration, ready bool)

	// Descriptor is the file descriptor to sleep on after Arm. It never changes.
	Descriptor() int

	// Drained reports whether every message taken will reach its peer even if this process exits.
	Drained() bool

	// Drop forgets a peer that is dead or gone. On return, neither the peer nor the card touches
	// memory on its behalf, and its unfinished RDMA operations have completed with an error.
	Drop(peer int)

	// Stats reports what the transport holds and has done.
	Stats() Stats

	// Close releases every descriptor, mapping, registration and goroutine.
	Close() error
}

// Sooner returns the shorter of two times such as Arm gives, where zero means never.
func Sooner(a, b time.Duration) time.Duration {
	if a == 0 || b != 0 && b < a {
		return b
	}
	return a
}

// Traits tell the core how best to use a transport.
type Traits struct {
	Name       string // as in WEFT_NETWORK
	EagerLimit int    // the longest message worth sending before its receive is known
	Datagram   bool   // reaching a new peer costs no connection, so direct algorithms are cheap
}

// Stats are a transport's counters. Those that do not apply stay zero.
type Stats struct {
	Connections     int    // sockets or queue pairs open now
	RegisteredBytes int64  // memory registered with a card now
	WorkRequests    uint64 // posted to send queues
	Doorbells       uint64 // posting calls, or writing system calls
	CopiedBytes     uint64 // into a card's buffers, and out of them or to the Sink
	Retransmissions uint64
}

// Sink receives what arrives. Slices and headers passed to it are valid only during the call.
type Sink interface {
	// Begin delivers a message's header and the first len(data) of its h.Length bytes.
	Begin(peer int, h *Header, data []byte)

	// More delivers the next bytes of peer's unfinished message.
	More(peer int, data []byte)

	// Space returns where the next bytes of peer's unfinished message are bound, or nil. A
	// transport may fill a prefix of it and pass that to More, which then copies nothing.
	Space(peer int) []byte

	// Lost reports, once, that peer has exited or cannot be reached. A transport watches every peer
	// that it has exchanged a message with, traffic or not, and notices within LossDeadline. In a job
	// of over 512 it may leave idle peers unwatched, but never the next live process. A peer that
	// merely computes is not lost. The core calls Drop in response.
	Lost(peer int, cause error)
}

// LossDeadline is how long a silent host may go unnoticed.
const LossDeadline = 10 * time.Second

// ErrDropped completes the RDMA operations of a dropped peer.
var ErrDropped = errors.New("the peer is gone")

// Job is what a network transport needs to know in order to start.
//
// Each network package has a constructor Open(job Job, sink Sink, …) that returns the transport and
// its card: the few bytes by which peers reach this process. Start-up then publishes the card.
type Job struct {
	Self, Size int
	Token      [32]byte // the job's secret: prove it, never send it

	// Card fetches a peer's card. It works once start-up is over and may take a round trip to the
	// launcher, so call it on first use of a peer only.
	Card func(peer int) ([]byte, error)
}
