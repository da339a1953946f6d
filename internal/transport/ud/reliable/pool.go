package reliable

import "time"

const (
	// poolShare keeps a peer from holding more than this fraction of the buffers still free, so
	// that shares shrink as the pool drains and even out among busy peers.
	poolShare = 8

	// reserveSize is the body of the one packet that each peer can have outside the pool. However
	// many peers are stuck on the pool's buffers, the others go on at this much per round trip.
	reserveSize = 192
)

// packet is a body kept until it is acknowledged, or until those before it have arrived.
type packet struct {
	next     *packet
	body     []byte
	sentAt   time.Duration
	sequence uint32
	stamp    uint16
	state    packetState
	pooled   bool
}

type packetState uint8

const (
	unsent packetState = iota // may still grow
	inFlight
	missing // to be sent again
)

// reserve is a peer's own packet.
type reserve struct {
	packet
	storage [reserveSize]byte
}

// pool holds the packet buffers that all peers share. The last one freed is the first reused, so a
// quiet job touches few of its pages.
type pool struct {
	top  *packet
	free int
}

func newPool(count, size int) pool {
	var p pool
	packets, storage := make([]packet, count), make([]byte, count*size)
	for i := count - 1; i >= 0; i-- {
		packets[i] = packet{body: storage[i*size : i*size : (i+1)*size], pooled: true}
		p.put(&packets[i])
	}
	return p
}

// get returns an empty packet to a user that holds held already, or nil if that is its share.
func (p *pool) get(held int) *packet {
	if held*poolShare >= p.free {
		return nil
	}
	k := p.top
	p.top, k.next = k.next, nil
	p.free--
	return k
}

func (p *pool) put(k *packet) {
	k.next, k.body, k.state = nil, k.body[:0], unsent
	if k.pooled {
		p.top, k.next = k, p.top
		p.free++
	}
}

func (p *pool) putAll(k *packet) {
	for k != nil {
		next := k.next
		p.put(k)
		k = next
	}
}
