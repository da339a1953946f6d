package rc

import (
	"fmt"

	"github.com/weft-hpc/weft/internal/transport"
	"github.com/weft-hpc/weft/verbs"
)

// peer is what outlasts a connection to a process.
type peer struct {
	id         int
	card       *card
	connection *connection // or nil
	generation uint32      // connections closed so far

	queued    operations // not yet wholly posted
	remaining int        // bytes of the message that is arriving
	waiting   bool       // it is in Transport.waiting

	cause   error // why it is lost, or nil
	dropped bool  // the core knows
}

// connection is a queue pair and the state of the protocol on it.
type connection struct {
	peer   *peer
	pair   *verbs.QueuePair
	block  block
	inline int
	local  endpoint
	remote endpoint
	piece  int // the longest read or write

	handshake
	sendQueue
	lane

	// Fragments are numbered from zero in each direction.
	sent, acknowledged   uint32 // ours: posted, and known to have reached the peer's Sink
	consumed, advertised uint32 // the peer's: given to our Sink, and the last such count sent back
	asked                uint32 // sent, when we last asked for that count

	owed duties

	// Closing: each side says goodbye once all of its own traffic is over.
	leaving, saidGoodbye, goodbyeDelivered, heardGoodbye bool
}

func (t *Transport) peer(id int) *peer {
	if t.peers[id] == nil {
		t.peers[id] = &peer{id: id}
	}
	return t.peers[id]
}

// usable reports whether new traffic may start on c, which may be nil.
func (c *connection) usable() bool {
	return c != nil && c.established && !c.leaving && c.peer.cause == nil
}

// idle reports whether our fragments have reached the peer's Sink and no operation is in flight.
// If only the peer's word is missing, it arranges to ask for that.
func (c *connection) idle() bool {
	if c.acknowledged != c.sent && c.asked != c.sent {
		c.owed |= dutyAsk
	}
	return c.acknowledged == c.sent && c.inFlight == 0
}

// Connect starts connecting to peer, unless that has begun or is done. Poll does the rest.
func (t *Transport) Connect(peer int) {
	if p := t.peer(peer); p.connection == nil && p.cause == nil {
		t.dial(p)
	}
}

// Connected reports whether traffic for peer would start at once.
func (t *Transport) Connected(peer int) bool {
	return t.peers[peer] != nil && t.peers[peer].connection.usable()
}

// Quiet reports whether every message taken for peer has reached its Sink, and no RDMA operation of
// ours on it is queued or in flight. Poll makes it true in time, provided that the peer polls too.
func (t *Transport) Quiet(peer int) bool {
	p := t.peers[peer]
	if p == nil || p.connection == nil {
		return true
	}
	quiet := p.connection.idle() && p.queued.first == nil
	t.advance(p)
	t.Flush()
	return quiet
}

// Disconnect frees the connection to peer at both ends, once the traffic that either has started on
// it is over; both must poll. Neither reports a loss, or watches the other afterwards. Later traffic
// waits, then connects again. It is enough for one side to call it.
func (t *Transport) Disconnect(peer int) {
	if p := t.peers[peer]; p != nil && p.connection != nil {
		p.connection.leaving = true
		t.advance(p)
		t.Flush()
	}
}

// finishClosing frees a connection whose goodbyes are over, and starts the next if one is needed.
func (t *Transport) finishClosing(p *peer) {
	t.release(p, nil)
	p.generation++
	if p.queued.first != nil {
		t.Connect(p.id)
	}
}

// fail gives a peer up. The next Poll frees its connection and tells the Sink.
func (t *Transport) fail(p *peer, cause error) {
	if p.cause == nil {
		p.cause = fmt.Errorf("rc connection to process %d: %w", p.id, cause)
		t.failed = append(t.failed, p)
		t.wake()
	}
}

// failAll is for the failure of something that all connections share.
func (t *Transport) failAll(cause error) {
	for _, c := range t.connections {
		t.fail(c.peer, cause)
	}
}

func (t *Transport) reportLosses() {
	for len(t.failed) > 0 {
		p := t.failed[0]
		t.failed, t.progressed = t.failed[1:], true
		if p.connection != nil {
			t.drainLane(p.connection) // its last words
		}
		if !p.dropped {
			t.Drop(p.id)
			t.sink.Lost(p.id, p.cause)
		}
	}
}

// Drop implements transport.Transport.
func (t *Transport) Drop(peer int) {
	p := t.peer(peer)
	if p.dropped {
		return
	}
	p.dropped = true
	err := transport.ErrDropped
	if p.cause == nil {
		p.cause = err
	} else {
		err = fmt.Errorf("%w: %w", err, p.cause)
	}
	t.release(p, err)
	for op := p.queued.pop(); op != nil; op = p.queued.pop() {
		op.err = err
		t.finished.push(op)
	}
	t.completeOperations()
}

// release destroys p's connection, if any, and ends its requests with err.
func (t *Transport) release(p *peer, err error) {
	c := p.connection
	if c == nil {
		return
	}
	if t.batched == c {
		t.batch = t.batch[:0]
		t.batched = nil
	}
	// Destroying a queue pair may discard its completions, and with them buffers of the shared queue,
	// or leave them to crowd the completion queue. So they are fetched both before and after. A device
	// that refuses any of this has failed altogether, which the other connections will report.
	_ = c.pair.Abort()
	t.fetchAll()
	_ = c.pair.Close()
	t.fetchAll()
	_ = c.block.Close()
	for i := range t.backlog {
		if t.backlog[i].QueuePair == c.local.queuePair {
			t.backlog[i].QueuePair = 0 // the number may be reused
		}
	}
	t.signalledTo(c, c.posted)
	t.retire(c, c.posted, err)
	t.unwatch(c)
	delete(t.connections, c.local.queuePair)
	delete(t.connecting, p)
	p.connection, t.progressed = nil, true
	t.wake()
}
