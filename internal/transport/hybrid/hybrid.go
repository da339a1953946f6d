// Package hybrid reaches every peer over UD, and the few busiest over RC.
//
// Two processes agree, by signals over UD, to hold a link: an RC connection that counts against the
// cap of each. A sender changes path only between messages, and only once everything that it sent by
// the old one has reached the receiver's Sink, so the receiver has nothing to put in order.
package hybrid

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/weft-hpc/weft/internal/fabric"
	"github.com/weft-hpc/weft/internal/transport"
	"github.com/weft-hpc/weft/internal/transport/alarm"
	"github.com/weft-hpc/weft/internal/transport/rc"
	"github.com/weft-hpc/weft/internal/transport/ud"
)

// datagrams is what we need of package ud. Its Send takes a bare header whole or not at all.
type datagrams interface {
	transport.Transport
	transport.Multicast
	Delivered(peer int) bool
}

// connections is what we need of package rc.
type connections interface {
	transport.Transport
	transport.RDMA
	Connect(peer int)
	Connected(peer int) bool
	Quiet(peer int) bool
	Disconnect(peer int)
}

// Transport implements transport.Transport, transport.RDMA and transport.Multicast.
type Transport struct {
	ud     datagrams
	rc     connections
	sink   transport.Sink
	alarm  *alarm.Alarm
	self   int
	policy policy
	clock  func() time.Duration
	now    time.Duration // at the last Poll

	peers    []peer
	links    map[int]*link
	changing []int // peers that are owed a signal, or whose link is on its way up or down
	losses   []loss
	signal   transport.Header // all but its Kind mark a message as ours
	worked   bool             // a Send that we refused may now succeed
	closed   bool

	strays  map[int]time.Duration // connections that RDMA made without a link, by last use
	sweepAt time.Duration
}

// peer is all that we keep for a process with no link.
type peer struct {
	heat     uint16 // recent traffic
	epoch    uint16 // when heat last cooled
	linked   bool
	onRC     bool // the path of our messages
	partial  bool // one of them is half taken
	refusal  bool // it is owed one
	changing bool // it is in Transport.changing
	gone     bool
}

type loss struct {
	peer  int
	cause error
}

// Open starts the transport on port, which it borrows, and returns it with its card.
func Open(job transport.Job, sink transport.Sink, port *fabric.Port) (*Transport, []byte, error) {
	return open(job, sink, port, defaultPolicy)
}

func open(job transport.Job, sink transport.Sink, port *fabric.Port, policy policy) (*Transport, []byte, error) {
	start := time.Now()
	t := newTransport(job, sink, policy, func() time.Duration { return time.Since(start) })

	// The cards are kept for no peer, so a new link fetches one again.
	udJob, rcJob := job, job
	udJob.Card = func(peer int) ([]byte, error) {
		card, _, err := splitCard(job.Card(peer))
		return card, err
	}
	rcJob.Card = func(peer int) ([]byte, error) {
		_, card, err := splitCard(job.Card(peer))
		return card, err
	}
	overUD, udCard, err := ud.Open(udJob, udSink{relay{t}}, port)
	if err != nil {
		return nil, nil, err
	}
	overRC, rcCard, err := rc.Open(rcJob, rcSink{relay{t}}, port)
	if err != nil {
		return nil, nil, errors.Join(err, overUD.Close())
	}
	t.ud, t.rc = overUD, overRC
	if t.alarm, err = alarm.New(overUD.Descriptor(), overRC.Descriptor()); err != nil {
		return nil, nil, errors.Join(err, overRC.Close(), overUD.Close())
	}
	return t, append(udCard, rcCard...), nil
}

func newTransport(job transport.Job, sink transport.Sink, policy policy, clock func() time.Duration) *Transport {
	// The core may use every value of every field, but will not hit on 192 bits that it cannot guess.
	mark := sha256.Sum256(append([]byte("weft hybrid signal "), job.Token[:]...))
	word := func(i int) uint64 { return binary.LittleEndian.Uint64(mark[8*i:]) }
	return &Transport{
		sink: sink, self: job.Self, policy: policy, clock: clock,
		peers: make([]peer, job.Size), links: map[int]*link{}, strays: map[int]time.Duration{},
		signal: transport.Header{Context: word(0), A: word(1), B: word(2)},
	}
}

func splitCard(card []byte, fetching error) (udCard, rcCard []byte, err error) {
	switch {
	case fetching != nil:
		return nil, nil, fetching
	case len(card) <= ud.CardSize:
		return nil, nil, fmt.Errorf("its card has only %d bytes: do all ranks have the same WEFT_NETWORK?", len(card))
	}
	return card[:ud.CardSize], card[ud.CardSize:], nil
}

// Traits implements transport.Transport.
func (t *Transport) Traits() transport.Traits {
	return transport.Traits{Name: "hybrid", EagerLimit: t.rc.Traits().EagerLimit, Datagram: true}
}

// Send implements transport.Transport.
func (t *Transport) Send(id int, h *transport.Header, payload []byte, progress int) (next int, done bool) {
	p := &t.peers[id]
	switch {
	case p.gone:
		return 0, true
	case !p.partial && p.changing && !t.advance(id):
		return 0, false
	case p.onRC:
		next, done = t.rc.Send(id, h, payload, progress)
	default:
		next, done = t.ud.Send(id, h, payload, progress)
	}
	p.partial = !done && next != 0
	if done {
		t.used(id, len(payload))
	}
	return next, done
}

// Flush implements transport.Transport.
func (t *Transport) Flush() {
	t.ud.Flush()
	t.rc.Flush()
}

// Poll implements transport.Transport.
func (t *Transport) Poll() bool {
	t.now = t.clock()
	// A farewell over UD may overtake the last messages over RC, so losses wait until both are polled.
	worked := t.ud.Poll()
	worked = t.rc.Poll() || worked
	t.reportLosses()
	t.advanceAll()
	t.sweepStrays()
	t.Flush()
	worked, t.worked = worked || t.worked, false
	return worked
}

func (t *Transport) reportLosses() {
	for _, l := range t.losses {
		if !t.peers[l.peer].gone {
			t.Drop(l.peer)
			t.sink.Lost(l.peer, l.cause)
		}
	}
	t.losses = t.losses[:0]
}

// Arm implements transport.Transport.
func (t *Transport) Arm() (within time.Duration, ready bool) {
	t.advanceAll()
	udWithin, udReady := t.ud.Arm()
	rcWithin, rcReady := t.rc.Arm()
	within = transport.Sooner(udWithin, rcWithin)
	if len(t.strays) > 0 {
		within = transport.Sooner(within, t.policy.idle)
	}
	return within, udReady || rcReady || t.worked
}

// Descriptor implements transport.Transport.
func (t *Transport) Descriptor() int { return t.alarm.Descriptor() }

// Drained implements transport.Transport.
func (t *Transport) Drained() bool { return t.rc.Drained() && t.ud.Drained() }

// Drop implements transport.Transport.
func (t *Transport) Drop(id int) {
	t.peers[id] = peer{gone: true, changing: t.peers[id].changing}
	delete(t.links, id)
	delete(t.strays, id)
	t.ud.Drop(id)
	t.rc.Drop(id)
}

// Join implements transport.Multicast.
func (t *Transport) Join(id uint64, deliver func(datagram []byte)) (transport.Group, error) {
	return t.ud.Join(id, deliver)
}

// Stats implements transport.Transport.
func (t *Transport) Stats() transport.Stats {
	a, b := t.ud.Stats(), t.rc.Stats()
	return transport.Stats{
		Connections:     a.Connections + b.Connections,
		RegisteredBytes: a.RegisteredBytes + b.RegisteredBytes,
		WorkRequests:    a.WorkRequests + b.WorkRequests,
		Doorbells:       a.Doorbells + b.Doorbells,
		CopiedBytes:     a.CopiedBytes + b.CopiedBytes,
		Retransmissions: a.Retransmissions + b.Retransmissions,
	}
}

// Close implements transport.Transport.
func (t *Transport) Close() error {
	if t.closed {
		return nil
	}
	t.closed = true
	return errors.Join(t.ud.Close(), t.rc.Close(), t.alarm.Close())
}
