// Package ud reaches every process of a job through one unreliable-datagram queue pair.
//
// Package reliable is the protocol; this one gives it a device. A peer answers only when it polls,
// so one that goes without a Poll for several seconds is taken for dead.
package ud

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weft-hpc/weft/internal/fabric"
	"github.com/weft-hpc/weft/internal/transport"
	"github.com/weft-hpc/weft/internal/transport/alarm"
	"github.com/weft-hpc/weft/internal/transport/ud/reliable"
)

const (
	// eagerLimit is high because a rendezvous saves no copy here: it only adds a round trip.
	eagerLimit = 64 << 10

	// fullQueuePause is how long to sleep on a full send queue, whose completions wake nobody.
	fullQueuePause = 50 * time.Microsecond

	// Nothing acknowledges a farewell, so it is said several times, if the device is quick enough.
	farewells    = 3
	farewellTime = time.Second
)

// Transport implements transport.Transport and transport.Multicast.
type Transport struct {
	endpoint *reliable.Endpoint
	wire     *wire
	groups   groups
	alarm    *alarm.Alarm
	armed    bool
	blocked  bool // the last Flush found the send queue full
	closed   bool
}

// Open starts the transport on port, which it borrows, and returns it with its card.
func Open(job transport.Job, sink transport.Sink, port *fabric.Port) (*Transport, []byte, error) {
	size := sizeFor(job.Size, port.MTU).within(port.Limits)
	// The device itself discards datagrams with another key, which must be below 2³¹.
	qkey := binary.LittleEndian.Uint32(derive(job.Token, "key", 0)) >> 1
	queue, err := openQueue(port, size, qkey)
	if err != nil {
		return nil, nil, fmt.Errorf("opening a UD queue pair on %s: %w", port.Name, err)
	}
	bell, err := alarm.New(queue.channel.Descriptor())
	if err != nil {
		return nil, nil, errors.Join(err, queue.close())
	}
	var nonce [8]byte
	rand.Read(nonce[:])
	self := card{address: port.Address, queuePair: queue.pair.Number(), nonce: binary.LittleEndian.Uint64(nonce[:])}

	t := &Transport{
		wire:   &wire{queue: queue, port: port, card: job.Card, byAddress: map[fabric.Address]uint32{}},
		groups: newGroups(queue, port, job.Token),
		alarm:  bell,
	}
	start := time.Now()
	config := size.protocol(job.Size)
	config.Self, config.Token, config.Nonce = job.Self, job.Token, self.nonce
	config.Clock = func() time.Duration { return time.Since(start) }
	t.endpoint = reliable.New(config, t.wire, sink)
	return t, self.encode(), nil
}

// derive makes 32 bytes from the job's token that do not reveal it.
func derive(token [32]byte, purpose string, id uint64) []byte {
	sum := sha256.Sum256(slices.Concat([]byte("weft ud "+purpose), token[:], binary.LittleEndian.AppendUint64(nil, id)))
	return sum[:]
}

// Traits implements transport.Transport.
func (t *Transport) Traits() transport.Traits {
	return transport.Traits{Name: "ud", EagerLimit: eagerLimit, Datagram: true}
}

// Send implements transport.Transport. It takes a message with no payload whole or not at all.
func (t *Transport) Send(peer int, h *transport.Header, payload []byte, progress int) (next int, done bool) {
	if t.armed { // the sleeper knows nothing of this message's time-out
		t.armed = false
		t.alarm.Ring()
	}
	return t.endpoint.Send(peer, h, payload, progress)
}

// Flush implements transport.Transport.
func (t *Transport) Flush() {
	t.blocked = !t.endpoint.Flush()
	t.wire.post()
}

// Poll implements transport.Transport.
func (t *Transport) Poll() (worked bool) {
	t.armed = false
	t.endpoint.Advance()
	// One queue's worth covers all that came before this call, so timers judge no peer unheard.
	for range t.wire.size.receives/batchSize + 1 {
		arrivals := t.wire.take()
		for i := range arrivals {
			switch datagram := t.wire.datagram(&arrivals[i]); {
			case datagram == nil:
			case isMulticast(datagram):
				worked = t.groups.receive(datagram) || worked
			default:
				worked = t.endpoint.Receive(datagram) || worked
			}
		}
		t.wire.recycle(arrivals)
		if len(arrivals) < batchSize {
			break
		}
		t.Flush()
	}
	if t.wire.err != nil {
		t.endpoint.Fail(t.wire.err)
	}
	worked = t.endpoint.Tick() || worked
	t.Flush()
	return worked
}

// Arm implements transport.Transport.
func (t *Transport) Arm() (within time.Duration, ready bool) {
	t.Flush()
	t.alarm.Silence()
	t.armed = true
	if t.wire.arm() {
		return 0, true
	}
	if t.wire.err != nil {
		t.endpoint.Fail(t.wire.err)
	}
	t.endpoint.Advance()
	within, ever := t.endpoint.Due()
	if t.blocked {
		within = min(within, fullQueuePause)
	}
	return within, ever && within == 0
}

// Descriptor implements transport.Transport.
func (t *Transport) Descriptor() int { return t.alarm.Descriptor() }

// Drained implements transport.Transport.
func (t *Transport) Drained() bool { return t.endpoint.Drained() }

// Delivered reports whether peer's Sink has had every message taken for it, or will have by the end
// of the Poll that peer is in.
func (t *Transport) Delivered(peer int) bool { return t.endpoint.Delivered(peer) }

// Drop implements transport.Transport.
func (t *Transport) Drop(peer int) { t.endpoint.Drop(peer) }

// Join implements transport.Multicast.
func (t *Transport) Join(id uint64, deliver func(datagram []byte)) (transport.Group, error) {
	return t.groups.join(id, deliver)
}

// Stats implements transport.Transport.
func (t *Transport) Stats() transport.Stats {
	return transport.Stats{
		Connections:     1,
		RegisteredBytes: int64(t.wire.size.registered()),
		WorkRequests:    t.wire.posted,
		Doorbells:       t.wire.doorbells,
		CopiedBytes:     t.endpoint.CopiedBytes(),
		Retransmissions: t.endpoint.Counters().Retransmissions,
	}
}

// Close implements transport.Transport. Peers that hear its farewell report the loss at once.
func (t *Transport) Close() error {
	if t.closed {
		return nil
	}
	t.closed = true
	t.sayFarewell()
	t.groups.leaveAll()
	return errors.Join(t.wire.close(), t.wire.closeHandles(), t.alarm.Close())
}

func (t *Transport) sayFarewell() {
	t.wire.signalAll = true
	deadline := time.Now().Add(farewellTime)
	for range farewells {
		t.endpoint.Farewell()
		for t.Flush(); (t.blocked || !t.wire.idle()) && time.Now().Before(deadline); t.Flush() {
			time.Sleep(fullQueuePause)
		}
	}
}
