// Package tcp is the transport for hosts with no RDMA.
//
// Two processes share one connection, made on first use, on which each message is its header and
// its payload. The sockets are non-blocking and outside Go's poller. Those that are busy are polled
// directly; the rest wait in an epoll set, which is also the descriptor to sleep on.
package tcp

import (
	"errors"
	"fmt"
	"net/netip"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft-hpc/weft/internal/transport"
)

// eagerLimit is about what can be copied once more in the time of a round trip.
const eagerLimit = 256 << 10

// Transport implements transport.Transport.
type Transport struct {
	job       transport.Job
	sink      transport.Sink
	addresses []netip.Addr  // our own
	patience  time.Duration // within which a silent host is noticed
	started   time.Time
	now       time.Duration // since started, as of the latest Poll
	stats     transport.Stats

	peers   []*peer         // by process number; nil until first use
	sockets map[int]*socket // by descriptor
	dirty   []*peer         // may have gathered output
	failed  []*peer         // await their report to the Sink
	buffers [][]byte        // for gathering, while no peer needs them

	poller
	listener
	watchdog

	inbox  [inboxSize]byte
	header transport.Header // lent to the Sink
}

// peer is what this process knows of another.
type peer struct {
	number int
	conn   *socket // once the handshake is over
	gone   bool    // failed or dropped
	cause  error   // of its failure, until that is reported

	meeting
	input
	output
	heat
	vigil
}

// Open listens at the addresses, which Addresses chooses, or on loopback if there are none.
// It returns the transport and its card.
func Open(job transport.Job, sink transport.Sink, addresses ...netip.Addr) (*Transport, []byte, error) {
	return open(job, sink, addresses, transport.LossDeadline)
}

func open(job transport.Job, sink transport.Sink, addresses []netip.Addr, patience time.Duration) (*Transport, []byte, error) {
	if len(addresses) == 0 {
		addresses = []netip.Addr{loopback}
	}
	t := &Transport{
		job: job, sink: sink, addresses: addresses, patience: patience, started: time.Now(),
		peers: make([]*peer, job.Size), sockets: map[int]*socket{},
	}
	var err error
	if t.epoll, err = unix.EpollCreate1(unix.EPOLL_CLOEXEC); err != nil {
		return nil, nil, fmt.Errorf("tcp: creating an epoll set: %w", withCure(err))
	}
	port, err := t.listen()
	if err != nil {
		return nil, nil, errors.Join(fmt.Errorf("tcp: listening at %v: %w", addresses, withCure(err)), t.Close())
	}
	return t, encodeCard(addresses, port), nil
}

// Traits implements transport.Transport.
func (t *Transport) Traits() transport.Traits {
	return transport.Traits{Name: "tcp", EagerLimit: eagerLimit}
}

// Stats implements transport.Transport.
func (t *Transport) Stats() transport.Stats { return t.stats }

// Drop implements transport.Transport.
func (t *Transport) Drop(number int) {
	p := t.peer(number)
	t.forget(p)
	p.cause = nil
}

// Close implements transport.Transport. It is idempotent.
func (t *Transport) Close() error {
	if t.sockets == nil {
		return nil
	}
	for _, s := range t.sockets {
		t.discard(s)
	}
	t.sockets, t.stats.Connections = nil, 0
	t.releaseSpare()
	return unix.Close(t.epoll)
}

func (t *Transport) peer(number int) *peer {
	if t.peers[number] == nil {
		t.peers[number] = &peer{number: number}
	}
	return t.peers[number]
}

// fail gives a peer up. The Sink hears of it from Poll.
func (t *Transport) fail(p *peer, cause error) {
	if !p.gone {
		t.forget(p)
		p.cause = fmt.Errorf("tcp: %w", cause)
		t.failed = append(t.failed, p)
	}
}

func (t *Transport) forget(p *peer) {
	if p.conn != nil {
		t.stats.Connections--
		t.unlistHot(p)
		t.discard(p.conn)
	}
	t.endMeeting(p)
	t.releaseBuffer(p)
	p.conn, p.gone = nil, true
}

func (t *Transport) reportFailures() {
	for len(t.failed) > 0 { // the Sink may add to them
		p := t.failed[0]
		if t.failed = t.failed[1:]; p.cause != nil {
			t.sink.Lost(p.number, p.cause)
		}
	}
}
