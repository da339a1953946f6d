package cardmodel

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/weft-hpc/weft/offload/internal/devx"
)

var be = binary.BigEndian

// request decodes a command. It names fields by the byte offset of their 32-bit word and their bits
// in it, as the vendor's manuals do, and not as the executor does. Reading a field clears it, so
// what remains at the end is what the model does not know.
type request struct {
	bytes    []byte
	problems *[]error
}

func (r request) at(offset int) request { return request{r.bytes[offset:], r.problems} }

func (r request) bits(word, high, low int) uint32 {
	mask := uint32(1<<(high+1) - 1<<low)
	value := be.Uint32(r.bytes[word:])
	be.PutUint32(r.bytes[word:], value&^mask)
	return value & mask >> low
}

func (r request) flag(word, bit int) bool { return r.bits(word, bit, bit) != 0 }

func (r request) take(offset, length int) []byte {
	taken := slices.Clone(r.bytes[offset:][:length])
	clear(r.bytes[offset:][:length])
	return taken
}

func (r request) need(ok bool, what string) {
	if !ok {
		*r.problems = append(*r.problems, errors.New(what))
	}
}

// handler checks a command, and returns what carries it out.
type handler func(in request, out []byte) (apply func())

type opcode struct {
	bytes  int
	handle handler
}

// execute runs a command that must be one of opcodes.
func (c *Card) execute(in, out []byte, opcodes map[uint32]opcode) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	var problems []error
	r := request{slices.Clone(in), &problems}
	code := r.bits(0, 31, 16)
	var apply func()
	if op, known := opcodes[code]; known && len(in) == op.bytes && len(out) >= 16 {
		apply = op.handle(r, out)
		stray := slices.IndexFunc(r.bytes, func(b byte) bool { return b != 0 })
		r.need(stray < 0, fmt.Sprintf("byte %#x has unknown bits", stray))
	} else {
		r.need(false, "wrong opcode or size")
	}
	if len(problems) > 0 {
		const badParameter, syndrome = 3, 0x5eed
		out[0] = badParameter
		be.PutUint32(out[4:], syndrome)
		return c.fault("command %#x: %w", code, errors.Join(problems...))
	}
	apply()
	return nil
}

// Command implements offload.DEVX.
func (c *Card) Command(in, out []byte) error {
	return c.execute(in, out, map[uint32]opcode{0x100: {16, c.queryCapabilities}})
}

// Create implements offload.DEVX.
func (c *Card) Create(in, out []byte) (devx.Object, error) {
	err := c.execute(in, out, map[uint32]opcode{0x400: {272, c.createCQ}, 0x500: {272, c.createQP}})
	return devx.Object(be.Uint32(out[8:])), err
}

// Modify implements offload.DEVX.
func (c *Card) Modify(object devx.Object, in, out []byte) error {
	transition := func(bytes int, from state, read func(*queuePair, request) func()) opcode {
		return opcode{bytes, func(in request, _ []byte) func() {
			qp := c.qps[in.bits(8, 23, 0)]
			if qp == nil || qp.number != uint32(object) || from != anyState && qp.state != from {
				in.need(false, "no such queue pair, or it is in another state")
				return nil
			}
			return read(qp, in)
		}}
	}
	return c.execute(in, out, map[uint32]opcode{
		0x502: transition(272, reset, (*queuePair).toInit),
		0x503: transition(272, initialised, (*queuePair).toReceiving),
		0x504: transition(272, receiving, (*queuePair).toSending),
		0x507: transition(16, anyState, func(qp *queuePair, _ request) func() { return qp.fail }),
	})
}

// Destroy implements offload.DEVX.
func (c *Card) Destroy(object devx.Object) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if qp := c.qps[uint32(object)]; qp != nil {
		qp.destroy()
		return nil
	}
	cq := c.cqs[uint32(object)]
	if cq == nil || cq.users > 0 {
		return c.fault("object %#x is unknown or in use", object)
	}
	cq.release()
	delete(c.cqs, cq.number)
	return nil
}

const logMaxMessage, logMaxQueue = 30, 15

func (c *Card) queryCapabilities(in request, out []byte) func() {
	modifier := in.bits(4, 15, 0)
	in.need(len(out) == 16+4096 && (modifier == 0x1 || modifier == 0x9), "only the current general and RoCE capabilities are modelled")
	return func() {
		capabilities := out[16:]
		if modifier == 0x9 {
			capabilities[0x03] = 1 // qp_ts_format: real time only
			return
		}
		capabilities[0x11], capabilities[0x38], capabilities[0x44] = logMaxQueue, logMaxMessage, 0x80 // the last is cq_oi
		if !c.options.NoCrossChannel {
			capabilities[0x45] = 0x08
		}
	}
}

// backing is the pinned memory of a queue.
type backing struct {
	ring, record []byte
	memories     [2]*pinned
}

func (c *Card) back(in request, ringID uint32, ringBytes int, recordID, recordAt uint32) (b backing) {
	ring, record := c.memory[ringID], c.memory[recordID]
	ok := ring != nil && record != nil && ringBytes <= len(ring.bytes) && int(recordAt)+8 <= len(record.bytes) &&
		recordAt%8 == 0 && (ring != record || int(recordAt) >= ringBytes)
	if in.need(ok, "the ring or doorbell record is not within its pinned memory"); !ok {
		return b
	}
	return backing{ring.bytes[:ringBytes], record.bytes[recordAt:][:8], [2]*pinned{ring, record}}
}

func (b *backing) hold()    { b.memories[0].users++; b.memories[1].users++ }
func (b *backing) release() { b.memories[0].users--; b.memories[1].users-- }

func (c *Card) createCQ(in request, out []byte) func() {
	cqc := in.at(0x10)
	cq := &completionQueue{card: c, size: 1 << cqc.bits(0x0c, 28, 24), ignoresOverrun: cqc.flag(0x00, 17), sequence: -1}
	in.need(cqc.flag(0x00, 25) && in.flag(0x5c, 31), "DEVX needs pinned memory")
	in.need(cqc.bits(0x0c, 23, 0) == uarPage && cqc.bits(0x14, 7, 0) == eqNumber, "wrong UAR or event queue")
	cq.backing = c.back(in, in.bits(0x58, 31, 0), int(cq.size)*64, cqc.bits(0x04, 31, 0), cqc.bits(0x3c, 31, 0))
	return func() {
		cq.number = c.number()
		cq.hold()
		c.cqs[cq.number] = cq
		be.PutUint32(out[8:], cq.number)
	}
}

func (c *Card) createQP(in request, out []byte) func() {
	qpc := in.at(0x18)
	qp := &queuePair{
		card: c, wake: make(chan struct{}, 1),
		receiveSlots: 1 << qpc.bits(0x08, 22, 19), sendSlots: 1 << qpc.bits(0x08, 14, 11),
		sendCQ: c.cqs[qpc.bits(0x7c, 23, 0)], receiveCQ: c.cqs[qpc.bits(0x9c, 23, 0)],
		master: qpc.flag(0x90, 0), managedSend: qpc.flag(0x90, 1), managedReceive: qpc.flag(0x90, 2),
	}
	in.need(qpc.bits(0x00, 12, 11) == 3, "the path must be migrated")
	in.need(qpc.bits(0x04, 23, 0) == pdNumber && qpc.bits(0x0c, 23, 0) == uarPage, "wrong domain or UAR")
	in.need(qpc.bits(0x08, 7, 6) != 0, "the card has no free-running clock")
	in.need(qp.sendCQ != nil && qp.receiveCQ != nil, "no such completion queue")
	in.need(qp.receiveSlots*16%64 == 0, "the send ring must start on a block")
	in.need(!c.options.NoCrossChannel || !qp.master && !qp.managedSend && !qp.managedReceive, "no cross-channel")
	in.need(qpc.flag(0xd0, 28) && in.flag(0x10c, 31), "DEVX needs pinned memory")
	qp.backing = c.back(in, in.bits(0x108, 31, 0), qp.receiveSlots*16+qp.sendSlots*64, qpc.bits(0xe4, 31, 0), qpc.bits(0xa4, 31, 0))
	return func() {
		qp.number = c.number()
		qp.hold()
		qp.sendCQ.users++
		qp.receiveCQ.users++
		c.qps[qp.number] = qp
		c.running.Go(qp.run)
		be.PutUint32(out[8:], qp.number)
	}
}

// contextAndPath finds the parts of a transition, all of which name the port.
func contextAndPath(in request) (qpc, path request) {
	qpc, path = in.at(0x18), in.at(0x30)
	in.need(path.bits(0x24, 23, 16) == portNumber, "wrong port")
	return qpc, path
}

func (qp *queuePair) toInit(in request) func() {
	qpc, _ := contextAndPath(in)
	in.need(qpc.bits(0x00, 12, 11) == 3, "the path must be migrated")
	return func() { qp.state = initialised }
}

func (qp *queuePair) toReceiving(in request) func() {
	qpc, path := contextAndPath(in)
	peer := endpoint{GID: [16]byte(path.take(0x10, 16)), QP: qpc.bits(0x14, 23, 0)}
	sequence := qpc.bits(0x94, 23, 0)
	in.need(128<<qpc.bits(0x08, 31, 29) == mtu && qpc.bits(0x08, 28, 24) == logMaxMessage, "wrong MTU or message limit")
	in.need(qpc.bits(0x94, 28, 24) != 0, "an RNR delay of zero means 655 ms")
	in.need(path.bits(0x08, 23, 16) == gidIndex && path.bits(0x08, 7, 0) == hopLimit, "wrong source GID or hop limit")
	if qp.card.options.InfiniBand {
		in.need(path.flag(0x04, 23) && path.bits(0x04, 15, 0) == uint32(lidOf(peer.GID)), "wrong LID, or no GRH")
	} else {
		in.need([6]byte(path.take(0x26, 6)) == macOf(peer.GID) && path.bits(0x20, 15, 0) == udpPort, "wrong MAC or UDP port")
	}
	return func() { qp.state, qp.peer, qp.receiveSequence = receiving, peer, sequence }
}

func (qp *queuePair) toSending(in request) func() {
	qpc, path := contextAndPath(in)
	sequence, retries := qpc.bits(0x78, 23, 0), qpc.bits(0x70, 18, 16)
	in.need(qpc.bits(0x70, 15, 13) == 7, "only endless RNR retries are modelled")
	in.need(path.bits(0x08, 31, 27) != 0, "with no timeout a dead peer is never noticed")
	qpc.bits(0x70, 31, 28) // how often to ask for acknowledgements: no matter here
	return func() { qp.state, qp.sendSequence, qp.retries = sending, sequence, int(retries) }
}
