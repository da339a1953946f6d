// Package reliable turns datagrams that may be lost, repeated or reordered into ordered messages.
//
// It is a state machine with no goroutine, lock or system call: time comes from a clock function,
// packets leave through a Wire and enter through Endpoint.Receive. docs/scaling.md describes the
// protocol.
package reliable

import (
	"container/heap"
	"errors"
	"fmt"
	"time"
	"unsafe"

	"github.com/weft-hpc/weft/internal/transport"
)

// The causes of a loss.
var (
	ErrSilent   = errors.New("no answer over UD for " + silenceLimit.String() + ": its host or link is down, or the process is dead or stopped")
	ErrFarewell = errors.New("it has closed its UD endpoint, or has given this process up")
	ErrProtocol = errors.New("it sent a malformed message over UD")
)

// Wire carries datagrams, or loses them.
type Wire interface {
	// Resolve finds the way to peer. It is called once, on first use.
	Resolve(peer int) (Path, error)

	// Transmit sends header and body as one datagram and keeps neither. It reports false if it has
	// no room now.
	Transmit(route uint64, header, body []byte) bool
}

// Path is the way to a peer.
type Path struct {
	Route uint64 // for Transmit
	MTU   int    // of the peer's port
	Nonce uint64 // of the peer's Config
}

// Config describes an endpoint.
type Config struct {
	Self, Size int
	Token      [32]byte
	Nonce      uint64 // random: tells this endpoint from any earlier one at its address
	MTU        int    // of the local port; at least MinMTU
	Buffers    int    // in the pool

	// Clock returns the time since any fixed moment.
	Clock func() time.Duration
}

// Counters say what an endpoint has met.
type Counters struct {
	Retransmissions uint64
	Duplicates      uint64 // packets that had arrived before
	Foreign         uint64 // datagrams of another job or wire version, or not packets at all
}

// Endpoint is one process's end of the protocol. Its methods follow transport.Transport's rules,
// with Receive and Tick as the two halves of Poll: only they call the Sink.
type Endpoint struct {
	config Config
	wire   Wire
	sink   transport.Sink
	tagger tagger
	pool   pool

	peers      []*peer // nil until first use
	timers     timers
	ready      peerQueue // those with something to transmit
	unreported []loss
	busy       int // peers with unacknowledged packets
	gone       int // peers lost or dropped

	now      time.Duration // leaves out this process's own pauses; never zero
	reading  time.Duration // of the clock, at now
	counters Counters
	copied   uint64

	// Arguments of interface calls, which would escape from the stack.
	outgoing [HeaderSize]byte
	incoming transport.Header
}

// peer is the state of one conversation.
type peer struct {
	sender
	receiver

	route         uint64
	tagOut, tagIn uint64
	heardAt       time.Duration
	probeAt       time.Duration
	wakeAt        time.Duration // no later than any of its timers
	nextReady     *peer
	id            int32
	timerIndex    int32
	bodyLimit     int32
	flags         uint8 // for the next packet
	isReady       bool
	gone          bool
}

type loss struct {
	peer  int
	cause error
}

// New returns an endpoint that has met no peer.
func New(config Config, wire Wire, sink transport.Sink) *Endpoint {
	return &Endpoint{
		config:  config,
		wire:    wire,
		sink:    sink,
		tagger:  newTagger(config.Token),
		pool:    newPool(config.Buffers, config.MTU-HeaderSize),
		peers:   make([]*peer, config.Size),
		now:     1,
		reading: config.Clock(),
	}
}

// Footprint bounds the bytes that an endpoint holds once it has met so many peers.
func Footprint(config Config, peers int) int64 {
	const pointer = int(unsafe.Sizeof(&peer{}))
	// The allocator rounds small objects up by an eighth at most, and append doubles at most.
	perPeer := int(unsafe.Sizeof(peer{})+unsafe.Sizeof(reserve{}))*9/8 + 2*pointer
	pool := config.Buffers * (config.MTU + int(unsafe.Sizeof(packet{})))
	return int64(int(unsafe.Sizeof(Endpoint{})) + pool + config.Size*pointer + peers*perPeer)
}

// Counters returns the totals so far.
func (e *Endpoint) Counters() Counters { return e.counters }

// CopiedBytes counts what has gone into packets, from them to the Wire, and to the Sink.
func (e *Endpoint) CopiedBytes() uint64 { return e.copied }

// Drained reports whether every message taken has been acknowledged.
func (e *Endpoint) Drained() bool { return e.busy == 0 }

// Delivered reports whether all that was taken for a peer has reached its Sink, or will before its
// current Poll returns.
func (e *Endpoint) Delivered(id int) bool { return e.peers[id] == nil || e.peers[id].head == nil }

// Drop forgets a peer, whose packets are ignored from now on.
func (e *Endpoint) Drop(id int) {
	if p := e.peers[id]; p == nil {
		e.peers[id] = &peer{gone: true}
		e.gone++
	} else if !p.gone {
		e.forget(p)
	}
	for i := range e.unreported {
		if e.unreported[i].peer == id {
			e.unreported[i].cause = nil
		}
	}
}

// Fail loses every peer met so far, for the next Tick to report.
func (e *Endpoint) Fail(cause error) {
	for len(e.timers) > 0 {
		e.lose(e.timers[len(e.timers)-1], cause)
	}
}

// Farewell has the next Flush tell every peer what has arrived and that nothing more will. It spares
// them the wait for a last acknowledgement. Nothing repeats it but another call.
func (e *Endpoint) Farewell() {
	for _, p := range e.timers {
		p.flags |= flagFarewell
		e.acknowledgeNow(p)
	}
}

// meet returns the state for a peer, which may be gone.
func (e *Endpoint) meet(id int) *peer {
	if p := e.peers[id]; p != nil {
		return p
	}
	path, err := e.wire.Resolve(id)
	if err == nil && path.MTU < MinMTU {
		err = fmt.Errorf("its MTU of %d bytes is under %d", path.MTU, MinMTU)
	}
	if err != nil {
		e.Drop(id)
		e.unreported = append(e.unreported, loss{id, fmt.Errorf("cannot address it over UD: %w", err)})
		return e.peers[id]
	}
	e.Advance()
	p := &peer{
		sender: sender{
			next:       firstSequence,
			frontier:   firstSequence,
			congestion: congestion{window: firstWindow, threshold: maxWindow, recovery: firstSequence},
		},
		receiver:  receiver{expected: firstSequence},
		route:     path.Route,
		tagOut:    e.tagger.tag(e.config.Self, id, path.Nonce),
		tagIn:     e.tagger.tag(id, e.config.Self, e.config.Nonce),
		id:        int32(id),
		bodyLimit: int32(min(path.MTU, e.config.MTU) - HeaderSize),
	}
	e.hear(p)
	p.wakeAt = p.probeAt
	heap.Push(&e.timers, p)
	e.peers[id] = p
	return p
}

// lose forgets p, for Tick to report.
func (e *Endpoint) lose(p *peer, cause error) {
	e.forget(p)
	e.unreported = append(e.unreported, loss{int(p.id), cause})
}

func (e *Endpoint) forget(p *peer) {
	if p.head != nil {
		e.busy--
	}
	e.pool.putAll(p.head)
	e.pool.putAll(p.waiting)
	p.sender, p.receiver, p.gone = sender{}, receiver{}, true
	e.gone++
	heap.Remove(&e.timers, int(p.timerIndex))
}

// peerQueue is a first-in, first-out set.
type peerQueue struct{ first, last *peer }

func (q *peerQueue) add(p *peer) {
	if p.isReady {
		return
	}
	if q.first == nil {
		q.first = p
	} else {
		q.last.nextReady = p
	}
	q.last, p.isReady = p, true
}

func (q *peerQueue) take() *peer {
	p := q.first
	q.first, p.nextReady, p.isReady = p.nextReady, nil, false
	return p
}
