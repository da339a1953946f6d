// Package rc is the transport over reliable connected queue pairs, with one-sided operations done
// by the card.
//
// Two processes connect on first use, through the datagram queue pair that their cards name (door.go,
// connect.go). A message travels as numbered fragments, a window of them at a time, into a receive
// queue that all peers share (send.go, receive.go). While a receiver is awake, its busiest peers
// write short messages straight into its memory instead (lane.go). Every work request counts against
// one budget, so that the one completion queue cannot overflow (post.go).
//
// A peer's card acknowledges a probe each second whatever its process is doing, so a peer that
// computes, or is stopped, is not lost. Until there is a connection, and while the peer's receive
// queue is empty, the only sign of life comes from its door goroutine (watch.go): a process that is
// stopped then is taken for dead.
package rc

import (
	"errors"
	"fmt"
	"time"

	"github.com/weft-hpc/weft/internal/fabric"
	"github.com/weft-hpc/weft/internal/transport"
	"github.com/weft-hpc/weft/internal/transport/alarm"
	"github.com/weft-hpc/weft/verbs"
)

// Transport implements transport.Transport and transport.RDMA.
type Transport struct {
	job   transport.Job
	sink  transport.Sink
	port  *fabric.Port
	sizes sizes

	domain  *verbs.ProtectionDomain // ours alone, so that closing it releases all that is in it
	channel *verbs.CompletionChannel
	queue   *verbs.CompletionQueue
	shared  *verbs.SharedReceiveQueue
	door    *door
	alarm   *alarm.Alarm
	memory  registry

	peers       []*peer // nil until first use
	connections map[uint32]*connection
	connecting  map[*peer]struct{}
	lanes       []*connection // whose lanes we watch
	waiting     []*peer       // with work that found no room
	failed      []*peer       // whose loss is yet to be reported

	outbox
	inbox
	finished, spare operations

	started          time.Time
	nextDoor, probed time.Duration // since started
	sleeps           uint64        // calls of Arm
	armed, notifying bool
	progressed       bool // since Poll last returned
	closed           bool
	stats            transport.Stats
}

var (
	_ transport.Transport = (*Transport)(nil)
	_ transport.RDMA      = (*Transport)(nil)
)

// Open starts the transport and returns its card. It borrows port, which must outlive it.
func Open(job transport.Job, sink transport.Sink, port *fabric.Port) (*Transport, []byte, error) {
	sizes, err := sizesFor(job.Size).within(port.Context.Attributes())
	if err != nil {
		return nil, nil, fmt.Errorf("rc on %s: %w", port.Name, err)
	}
	return open(job, sink, port, sizes)
}

func open(job transport.Job, sink transport.Sink, port *fabric.Port, sizes sizes) (*Transport, []byte, error) {
	t := &Transport{
		job: job, sink: sink, port: port, sizes: sizes, started: time.Now(),
		peers: make([]*peer, job.Size), connections: map[uint32]*connection{}, connecting: map[*peer]struct{}{},
	}
	if err := t.allocate(); err != nil {
		return nil, nil, errors.Join(fmt.Errorf("rc on %s: %w", port.Name, err), t.Close())
	}
	return t, t.door.card.append(nil), nil
}

func (t *Transport) allocate() (err error) {
	device := t.port.Context
	if t.domain, err = device.NewProtectionDomain(); err != nil {
		return err
	}
	t.memory.open(t.domain, t.sizes.cacheBytes)
	if t.channel, err = device.NewCompletionChannel(); err != nil {
		return err
	}
	if t.queue, err = device.NewCompletionQueue(t.sizes.completions(), t.channel); err != nil {
		return err
	}
	if t.alarm, err = alarm.New(t.channel.Descriptor()); err != nil {
		return err
	}
	if err = t.openOutbox(); err != nil {
		return err
	}
	if err = t.openInbox(); err != nil {
		return err
	}
	t.door, err = openDoor(t.job, t.port, t.domain, t.alarm.Ring)
	return err
}

// Traits implements transport.Transport. A rendezvous registers the sender's buffer, so it pays only
// where that beats copying.
func (t *Transport) Traits() transport.Traits {
	return transport.Traits{Name: "rc", EagerLimit: registerAbove}
}

// Stats implements transport.Transport. The card retransmits unseen, so Retransmissions counts only
// handshakes.
func (t *Transport) Stats() transport.Stats {
	stats := t.stats
	stats.Connections = len(t.connections)
	stats.RegisteredBytes = t.sizes.registered(len(t.connections)) + t.memory.bytes
	return stats
}

// Close implements transport.Transport. Unfinished operations never complete.
func (t *Transport) Close() error {
	if t.closed {
		return nil
	}
	t.closed = true
	var err error
	if t.door != nil {
		err = t.door.close()
	}
	if t.domain != nil {
		err = errors.Join(err, t.domain.Close())
	}
	if t.channel != nil {
		err = errors.Join(err, t.channel.Close())
	}
	if t.alarm != nil {
		err = errors.Join(err, t.alarm.Close())
	}
	return err
}
