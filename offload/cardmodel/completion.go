package cardmodel

import "github.com/weft-hpc/weft/offload/internal/devx"

const mask24 = 1<<24 - 1

// The opcodes and syndromes of completions.
const (
	sent, received            = 0, 2
	sendFailed, receiveFailed = 13, 14

	success         = 0
	localLength     = 0x01
	localOperation  = 0x02
	localProtection = 0x04
	flushed         = 0x05
	remoteInvalid   = 0x12
	remoteOperation = 0x14
	retriesExceeded = 0x15
)

// completionQueue keeps only as many bits of its count as the hardware does.
type completionQueue struct {
	backing
	card           *Card
	number, size   uint32
	ignoresOverrun bool
	users          int

	produced uint32
	waiters  []*queuePair

	cookie     *uint64
	armed      bool
	sequence   int // of the last arming that fired
	armedUnder int
}

// passed reports whether the completion with a 24-bit index has been written.
func (cq *completionQueue) passed(index uint32) bool { return (cq.produced-1-index)&mask24 < 1<<23 }

func (cq *completionQueue) produce(qpn uint32, index uint16, opcode, syndrome byte, length int) {
	if (cq.produced-be.Uint32(cq.record))&mask24 >= cq.size {
		_ = cq.card.fault("completion queue %#x overran, and lost an entry", cq.number)
	}
	entry := cq.ring[cq.produced&(cq.size-1)*64:][:64]
	clear(entry[:60])
	be.PutUint32(entry[44:], uint32(length))
	entry[55] = syndrome
	be.PutUint32(entry[56:], qpn)
	storeLast(entry[60:], [4]byte{byte(index >> 8), byte(index), 0, opcode<<4 | byte(cq.produced/cq.size&1)})
	cq.produced = (cq.produced + 1) & mask24
	for _, qp := range cq.waiters {
		qp.nudge()
	}
	cq.waiters = cq.waiters[:0]
	cq.fire()
}

func (cq *completionQueue) fire() {
	if !cq.armed {
		return
	}
	cq.armed, cq.sequence = false, cq.armedUnder
	if cq.cookie != nil {
		cq.card.events = append(cq.card.events, *cq.cookie)
		cq.card.evented.Signal()
	}
}

// Subscribe implements offload.DEVX.
func (c *Card) Subscribe(object devx.Object, cookie uint64) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	cq := c.cqs[uint32(object)]
	if cq == nil {
		return c.fault("subscription to %#x, which is no completion queue", object)
	}
	cq.cookie = &cookie
	return nil
}

// RingCQ implements offload.DEVX.
func (c *Card) RingCQ(value uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	cq, request := c.cqs[uint32(value)], uint32(value>>32)
	if cq == nil || be.Uint32(cq.record[4:]) != request || request&0xcf000000 != 0 {
		_ = c.fault("arming %#016x names no queue, is malformed, or differs from its record", value)
		return
	}
	if cq.armedUnder = int(request >> 28); cq.armedUnder != (cq.sequence+1)&3 {
		_ = c.fault("arming %#016x has the wrong sequence number", value)
		return
	}
	if cq.armed = true; request&mask24 != cq.produced {
		cq.fire()
	}
}
