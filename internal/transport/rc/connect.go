package rc

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/weft-hpc/weft/verbs"
)

const (
	firstRetry = 20 * time.Millisecond
	lastRetry  = 500 * time.Millisecond

	// leastTries keeps a process that polls rarely from blaming its peer for one lost datagram.
	leastTries = 6

	maxReads = 16
)

// handshake is a connection's way to being established: that is, to knowing that both queue pairs
// are connected. Nothing is sent before then, because the card's retries would run out while a peer
// computes. We learn it from a helloJoined, or from the first thing to arrive on the queue pair.
type handshake struct {
	joined      bool // our queue pair is connected
	established bool

	due, pause  time.Duration // when to send the next hello, and the interval before it
	unanswered  int           // hellos; once established, those that ask about a stall
	silentSince time.Duration
	trouble     error // with sending the last hello
}

func (t *Transport) now() time.Duration { return time.Since(t.started) }

// dial starts a connection of our own accord.
func (t *Transport) dial(p *peer) {
	if p.card == nil && p.id != t.job.Self {
		var theirs card
		b, err := t.job.Card(p.id)
		if err == nil {
			theirs, err = parseCard(b)
		}
		if err != nil {
			t.fail(p, fmt.Errorf("fetching its card: %w", err))
			return
		}
		p.card = &theirs
	}
	switch c := t.create(p); {
	case c == nil:
	case p.id != t.job.Self:
		t.greet(c, t.now())
	default:
		if p.card = &t.door.card; t.join(c, c.local) {
			t.establish(c)
		}
	}
	t.wake()
}

// create gives p an unconnected queue pair, or fails p and returns nil.
func (t *Transport) create(p *peer) *connection {
	region, err := t.domain.Allocate(blockSize, verbs.RemoteWrite|verbs.RemoteRead)
	if err != nil {
		t.fail(p, err)
		return nil
	}
	pair, err := t.domain.NewRC(verbs.QueuePairConfig{
		Send: t.queue, Shared: t.shared, Port: t.port.Number,
		Access:   verbs.RemoteWrite | verbs.RemoteRead | t.memory.atomics,
		Capacity: verbs.Capacity{SendDepth: t.sizes.sendDepth, Inline: maxInline},
	})
	if err != nil {
		t.fail(p, errors.Join(fmt.Errorf("with %d connections open (WEFT_NETWORK=hybrid needs fewer): %w", len(t.connections), err), region.Close()))
		return nil
	}
	c := &connection{peer: p, pair: pair, block: newBlock(region), inline: min(pair.Capacity().Inline, maxInline)}
	c.local = endpoint{
		queuePair: pair.Number(), psn: rand.Uint32(), block: region.Remote(),
		reads: uint32(min(t.port.Limits.MaxResponderReads, maxReads)), piece: uint32(min(t.port.Attr.MaxMessage, maxPiece)),
	}
	p.connection, t.connections[c.local.queuePair], t.connecting[p] = c, c, struct{}{}
	return c
}

// join connects c's queue pair to the peer's, or fails the peer.
func (t *Transport) join(c *connection, remote endpoint) bool {
	address := c.peer.card.address
	err := c.pair.Connect(verbs.Connection{
		Address: t.port.Route(address), MTU: t.port.PathMTU(address), QueuePair: remote.queuePair,
		SendPSN: c.local.psn, ReceivePSN: remote.psn, Timeout: t.port.RCTimeout, Retries: 7,
		InitiatorReads: min(t.port.Limits.MaxInitiatorReads, int(remote.reads)), ResponderReads: int(c.local.reads),
	})
	if err != nil {
		t.fail(c.peer, err)
		return false
	}
	c.remote, c.piece, c.joined = remote, int(min(c.local.piece, remote.piece)), true
	return true
}

func (t *Transport) establish(c *connection) {
	c.established, c.unanswered, t.progressed = true, 0, true
	delete(t.connecting, c.peer)
	t.advance(c.peer)
}

// greet sends c's hello and decides when to repeat it.
func (t *Transport) greet(c *connection, now time.Duration) {
	h := hello{kind: helloOffer, repeated: c.pause > 0, generation: c.peer.generation, end: c.local}
	if c.joined {
		h.kind = helloJoined
	}
	c.trouble = t.door.send(*c.peer.card, h)
	if c.unanswered == 0 {
		c.silentSince = now
	}
	c.unanswered++
	c.pause = min(max(2*c.pause, firstRetry), lastRetry)
	if errors.Is(c.trouble, errDoorBusy) {
		c.pause, c.unanswered = firstRetry/2, c.unanswered-1
	}
	c.due = now + c.pause/2 + rand.N(c.pause/2) // scattered, lest the same peers collide again
}

// shakeHands handles the hellos that have arrived, and repeats those that are due.
func (t *Transport) shakeHands(now time.Duration) {
	for _, h := range t.door.take() {
		t.hear(&h, now)
	}
	for p := range t.connecting {
		switch c := p.connection; {
		case p.cause != nil || now < c.due:
		case c.unanswered >= leastTries && now-c.silentSince >= silence:
			t.fail(p, errors.Join(fmt.Errorf("no answer from %v for %v: the process has exited, has another token, "+
				"or cannot be reached from %v (see weft doctor, and WEFT_GID)", p.card.address, silence, t.port.Address), c.trouble))
		default:
			t.stats.Retransmissions++
			t.greet(c, now)
		}
	}
}

// answer ignores failure, since the peer asks again.
func (t *Transport) answer(h *hello, kind helloKind) {
	_ = t.door.send(h.card, hello{kind: kind, generation: h.generation})
}

func (t *Transport) hear(h *hello, now time.Duration) {
	p := t.peer(h.from)
	c := p.connection
	switch {
	case p.cause != nil:
		if h.kind <= helloStalled {
			t.answer(h, helloRefused)
		}
		return
	case h.generation < p.generation && h.kind == helloStalled:
		t.answer(h, helloClosed)
		return
	case h.generation != p.generation:
		return // stale, or early: we have yet to finish closing, and the peer will repeat it
	case c == nil:
		if h.kind != helloOffer {
			return
		}
		p.card = &h.card
		if c = t.create(p); c == nil {
			return
		}
	}
	c.unanswered = 0
	switch h.kind {
	case helloRefused:
		t.fail(p, errors.New("it has given this process up, or has no room for a connection"))
	case helloClosed:
		t.assumeGoodbye(c)
	case helloOffer:
		if !c.joined && t.join(c, h.end) {
			c.pause, t.progressed = 0, true
			t.greet(c, now)
		}
	case helloJoined:
		if !c.established && (c.joined || t.join(c, h.end)) {
			c.owed |= dutyCredit // which establishes the other end
			t.establish(c)
		}
	}
}
