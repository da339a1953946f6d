package transporttest

import (
	"bytes"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft/internal/transport"
)

// Process is one transport with as much of a core as a test needs: it offers refused messages again,
// checks each arrival against what was posted, and drops lost peers.
type Process struct {
	transport.Transport
	Recorder *Recorder
	Self     int
	Card     []byte

	// Paused keeps the World from calling the transport, as if the process were computing.
	Paused bool

	// OnReceive, if set, is called from the Sink after each message has been checked.
	OnReceive func(peer int)

	t        testing.TB
	world    *World
	outboxes []outbox
	received []int
	sending  bool // inside Send
	closed   bool
	asleep   bool
	due      time.Time // when a sleeper's timer ends, or zero
}

// outbox holds the messages posted to one peer.
type outbox struct {
	sizes    []int // of every message so far
	taken    int   // how many of them the transport has
	started  bool  // header, payload and progress describe the next
	header   transport.Header
	payload  []byte
	progress int
}

var noise = sync.OnceValue(func() []byte {
	b := make([]byte, 2*transport.MaxPayload)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b) // it cannot fail
	return b
})

// pattern is the message that has a given place in the stream between two processes.
func pattern(from, to, sequence, size int) Message {
	mix := (uint64(from)<<48 | uint64(to)<<32 | uint64(sequence) + 1) * 0x9e3779b97f4a7c15
	return Message{
		Header: transport.Header{
			Kind: uint8(mix >> 56), Flags: uint8(mix >> 48), Small: uint16(mix >> 32),
			Length: uint32(size), Context: mix, A: uint64(sequence), B: ^mix,
		},
		Payload: noise()[mix>>24%transport.MaxPayload:][:size],
	}
}

// Post sends peer a message of each size, now or when there is room. It does not flush.
func (p *Process) Post(peer int, sizes ...int) {
	o := &p.outboxes[peer]
	o.sizes = append(o.sizes, sizes...)
	p.asleep = false
	p.offer(peer)
}

// Backlog counts the messages for peer that the transport has not taken yet.
func (p *Process) Backlog(peer int) int {
	return len(p.outboxes[peer].sizes) - p.outboxes[peer].taken
}

// Received counts the messages that have arrived from peer.
func (p *Process) Received(peer int) int { return p.received[peer] }

// Step polls once and offers the backlog. It reports whether anything happened.
func (p *Process) Step() bool {
	p.asleep = false
	worked := p.Poll()
	for peer := range p.outboxes {
		worked = p.offer(peer) || worked
	}
	p.Flush()
	return worked
}

// Exit closes the transport, once.
func (p *Process) Exit() {
	if !p.closed {
		p.closed = true
		require.NoError(p.t, p.Close())
	}
}

func (p *Process) running() bool { return !p.closed && !p.Paused }

func (p *Process) offer(peer int) (moved bool) {
	o := &p.outboxes[peer]
	for o.taken < len(o.sizes) {
		if !o.started {
			m := pattern(p.Self, peer, o.taken, o.sizes[o.taken])
			o.header, o.payload = m.Header, append(o.payload[:0], m.Payload...)
			o.started, o.progress = true, 0
		}
		p.sending = true
		next, done := p.Send(peer, &o.header, o.payload, o.progress)
		p.sending = false
		if !done {
			moved = moved || next != o.progress
			o.progress = next
			return moved
		}
		// A transport that kept a reference now sends zeros.
		clear(o.payload)
		o.header = transport.Header{}
		o.started, moved = false, true
		o.taken++
	}
	return moved
}

func (p *Process) lose(peer int) {
	require.False(p.t, p.sending, "Send reported a loss to the Sink")
	p.Drop(peer)
}

func (p *Process) check(peer int, got Message) {
	if p.sending {
		p.t.Fatal("Send delivered a message to the Sink")
	}
	sequence := p.received[peer]
	sizes := p.world.Processes[peer].outboxes[p.Self].sizes
	if sequence >= len(sizes) {
		p.t.Fatalf("%d got a message that %d did not send: %+v", p.Self, peer, got.Header)
	}
	want := pattern(peer, p.Self, sequence, sizes[sequence])
	if got.Header != want.Header {
		p.t.Fatalf("message %d from %d to %d has the header %+v, not %+v", sequence, peer, p.Self, got.Header, want.Header)
	}
	if !bytes.Equal(got.Payload, want.Payload) {
		p.t.Fatalf("message %d from %d to %d, of %d bytes, has a wrong payload", sequence, peer, p.Self, len(want.Payload))
	}
	p.received[peer]++
	if p.OnReceive != nil {
		p.OnReceive(peer)
	}
}
