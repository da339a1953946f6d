package reliable

import (
	"bytes"
	"errors"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/weft-hpc/weft/internal/transport"
)

const (
	tick    = 100 * time.Microsecond
	testMTU = 1024
)

// network is a simulated fabric with its own clock.
type network struct {
	t       require.TestingT
	now     time.Duration
	nodes   []*node
	transit []datagram
	sent    []datagram // everything transmitted, in order

	// fate returns the delay of each copy of d that arrives. Nil is a perfect network.
	fate func(d datagram) []time.Duration
}

type datagram struct {
	header
	from, to int
	bytes    []byte
	at       time.Duration
}

func (d datagram) isData() bool { return len(d.bytes) > HeaderSize }

// number counts data packets from zero.
func (d datagram) number() int { return int(d.sequence - firstSequence) }

var (
	lost    []time.Duration
	arrives = []time.Duration{0}
)

// node is an endpoint with its wire and a small core.
type node struct {
	*Endpoint
	net     *network
	id      int
	stuck   bool
	room    int // datagrams that the wire takes per step
	taken   int
	inbox   [][]byte
	backlog map[int][]*outgoing
	offered map[int][][]byte
	got     map[int][][]byte
	losses  map[int]error
	onBegin func(peer int)
}

type outgoing struct {
	header   transport.Header
	payload  []byte
	progress int
}

func newNetwork(t require.TestingT, size int, adjust ...func(*Config)) *network {
	n := &network{t: t}
	for id := range size {
		config := Config{
			Self: id, Size: size, Token: [32]byte{7}, Nonce: uint64(100 + id), MTU: testMTU, Buffers: 256,
			Clock: func() time.Duration { return n.now },
		}
		for _, f := range adjust {
			f(&config)
		}
		d := &node{
			net: n, id: id, room: 1 << 30, backlog: map[int][]*outgoing{},
			offered: map[int][][]byte{}, got: map[int][][]byte{}, losses: map[int]error{},
		}
		d.Endpoint = New(config, d, d)
		n.nodes = append(n.nodes, d)
	}
	return n
}

var errNoCard = errors.New("no such card")

func (d *node) Resolve(peer int) (Path, error) {
	if peer >= len(d.net.nodes) {
		return Path{}, errNoCard
	}
	c := d.net.nodes[peer].config
	return Path{Route: uint64(peer), MTU: c.MTU, Nonce: c.Nonce}, nil
}

func (d *node) Transmit(route uint64, head, body []byte) bool {
	if d.taken == d.room {
		return false
	}
	d.taken++
	n := d.net
	g := datagram{from: d.id, to: int(route), bytes: slices.Concat(head, body), at: n.now}
	g.header, _, _ = parse(g.bytes)
	n.sent = append(n.sent, g)
	delays := arrives
	if n.fate != nil {
		delays = n.fate(g)
	}
	for _, delay := range delays {
		g.at = n.now + delay
		n.transit = append(n.transit, g)
	}
	return true
}

func (d *node) Begin(peer int, h *transport.Header, data []byte) {
	message := make([]byte, transport.HeaderSize)
	h.Encode(message)
	d.got[peer] = append(d.got[peer], append(message, data...))
	if d.onBegin != nil {
		d.onBegin(peer)
	}
}

func (d *node) More(peer int, data []byte) {
	last := &d.got[peer][len(d.got[peer])-1]
	*last = append(*last, data...)
}

func (d *node) Space(int) []byte { return nil }

func (d *node) Lost(peer int, cause error) {
	require.NotContains(d.net.t, d.losses, peer, "reported twice")
	d.losses[peer] = cause
	d.Drop(peer)
}

// post queues a message whose bytes differ by sender, receiver, turn and position.
func (d *node) post(peer, length int) {
	turn := len(d.offered[peer])
	h := transport.Header{Kind: 3, Length: uint32(length), Context: uint64(d.id), A: uint64(turn), B: ^uint64(peer)}
	message := make([]byte, transport.HeaderSize+length)
	h.Encode(message)
	payload := message[transport.HeaderSize:]
	for i := range payload {
		payload[i] = byte(i + i>>8*7 + turn*13 + d.id*29 + peer)
	}
	d.offered[peer] = append(d.offered[peer], message)
	d.backlog[peer] = append(d.backlog[peer], &outgoing{header: h, payload: payload})
}

// postPackets queues so many messages that fill a packet each.
func (d *node) postPackets(peer, count int) {
	for range count {
		d.post(peer, testMTU-HeaderSize-transport.HeaderSize)
	}
}

func (d *node) poll() {
	d.taken = 0
	d.Advance()
	for _, b := range d.inbox {
		d.Receive(b)
	}
	d.inbox = nil
	d.Tick()
	for peer := range d.config.Size {
		for len(d.backlog[peer]) > 0 {
			m := d.backlog[peer][0]
			var done bool
			if m.progress, done = d.Send(peer, &m.header, m.payload, m.progress); !done {
				break
			}
			d.backlog[peer] = d.backlog[peer][1:]
		}
	}
	d.Flush()
}

func (n *network) step(by time.Duration) {
	n.now += by
	n.transit = slices.DeleteFunc(n.transit, func(g datagram) bool {
		if g.at <= n.now {
			n.nodes[g.to].inbox = append(n.nodes[g.to].inbox, g.bytes)
		}
		return g.at <= n.now
	})
	for _, d := range n.nodes {
		if !d.stuck {
			d.poll()
		}
	}
}

func (n *network) pass(span, by time.Duration) {
	for end := n.now + span; n.now < end; {
		n.step(by)
	}
}

// until runs until done, and returns how long that took.
func (n *network) until(done func() bool) time.Duration {
	start := n.now
	for n.step(tick); !done(); n.step(tick) {
		if n.now-start > 2*time.Minute {
			require.FailNow(n.t, "no progress")
		}
	}
	return n.now - start
}

func (d *node) idle() bool {
	for _, queue := range d.backlog {
		if len(queue) > 0 {
			return false
		}
	}
	return d.Drained()
}

// settle runs until all is acknowledged, and checks that it arrived once, in order and intact, and
// that every buffer is back.
func (n *network) settle() time.Duration {
	took := n.until(func() bool {
		return !slices.ContainsFunc(n.nodes, func(d *node) bool { return !d.idle() })
	})
	for _, d := range n.nodes {
		require.Empty(n.t, d.losses)
		require.Equal(n.t, d.config.Buffers, d.pool.free, "buffers of %d", d.id)
		for peer := range d.offered {
			require.True(n.t, n.delivered(d.id, peer), "messages from %d to %d", d.id, peer)
		}
	}
	return took
}

func (n *network) delivered(from, to int) bool {
	return slices.EqualFunc(n.nodes[from].offered[to], n.nodes[to].got[from], bytes.Equal)
}

// once gives the first transmission of the numbered packets from node 0 another fate.
func once(fate []time.Duration, numbers ...int) func(datagram) []time.Duration {
	return func(d datagram) []time.Duration {
		if i := slices.Index(numbers, d.number()); i >= 0 && d.from == 0 && d.isData() {
			numbers = slices.Delete(numbers, i, i+1)
			return fate
		}
		return arrives
	}
}

func (n *network) dataFrom(id int) (sent []datagram) {
	for _, d := range n.sent {
		if d.from == id && d.isData() {
			sent = append(sent, d)
		}
	}
	return sent
}
