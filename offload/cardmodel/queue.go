package cardmodel

import (
	"slices"
	"time"
)

type state int

const (
	reset state = iota
	initialised
	receiving
	sending
	failed
	destroyed
	anyState
)

// retryPause stands for both the RNR delay and the acknowledgement timeout.
const retryPause = 2 * time.Millisecond

// queuePair is guarded by its card's mutex. Its indices have 16 bits, as the hardware's do.
type queuePair struct {
	backing
	card                                *Card
	number                              uint32
	sendSlots, receiveSlots             int
	sendCQ, receiveCQ                   *completionQueue
	master, managedSend, managedReceive bool
	wake                                chan struct{}

	state                         state
	peer                          endpoint
	sendSequence, receiveSequence uint32
	retries                       int

	sendHead, sendLimit       uint16
	receiveHead, receiveLimit uint16 // the limit is RECV_EN's
}

func before(a, b uint16) bool { return int16(a-b) < 0 }

func (qp *queuePair) nudge() {
	select {
	case qp.wake <- struct{}{}:
	default:
	}
}

func (qp *queuePair) destroy() {
	qp.state = destroyed
	qp.release()
	qp.sendCQ.users--
	qp.receiveCQ.users--
	delete(qp.card.qps, qp.number)
	qp.nudge()
}

// fail enters the error state, in which the receives and released sends are flushed.
func (qp *queuePair) fail() {
	qp.state = failed
	qp.nudge()
}

func (qp *queuePair) block(index uint16) []byte {
	return qp.ring[qp.receiveSlots*16+int(index)%qp.sendSlots*64:][:64]
}

// RingSend implements offload.DEVX.
func (c *Card) RingSend(value uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	qp := c.qps[uint32(value)>>8]
	if qp == nil || qp.managedSend || qp.state < sending {
		_ = c.fault("doorbell %#016x is for a queue that is unknown, managed or not connected", value)
		return
	}
	count := be.Uint32(qp.record[4:])
	if count > 0xffff || be.Uint64(qp.block(uint16(count-1))) != value || int(uint16(count)-qp.sendHead) > qp.sendSlots {
		_ = c.fault("doorbell %#016x does not match the record, %#x", value, count)
		return
	}
	qp.sendLimit = uint16(count)
	qp.nudge()
}

// run is the queue pair's engine. It takes one request at a time.
func (qp *queuePair) run() {
	c := qp.card
	c.mu.Lock()
	defer c.mu.Unlock()
	for qp.state != destroyed {
		for qp.state == failed && qp.receiveHead != uint16(be.Uint32(qp.record)) {
			qp.completeReceive(flushed, 0)
		}
		if qp.sendHead == qp.sendLimit || !qp.step() {
			c.mu.Unlock()
			<-qp.wake
			c.mu.Lock()
		}
	}
}

// step runs the request at the head, unless it is a WAIT that must hold.
func (qp *queuePair) step() bool {
	wqe := [64]byte(qp.block(qp.sendHead))
	syndrome, done := byte(flushed), true
	if qp.state != failed {
		syndrome, done = qp.execute(&wqe)
	}
	switch {
	case qp.state == destroyed:
		return true
	case !done:
		return false
	case syndrome != success:
		qp.fail()
		qp.sendCQ.produce(qp.number, qp.sendHead, sendFailed, syndrome, 0)
	case wqe[11]&0x08 != 0:
		qp.sendCQ.produce(qp.number, qp.sendHead, sent, success, 0)
	}
	qp.sendHead++
	return true
}

func (qp *queuePair) execute(wqe *[64]byte) (syndrome byte, done bool) {
	c := qp.card
	opcode, segments := wqe[3], int(wqe[7])
	index, target := be.Uint32(wqe[24:]), be.Uint32(wqe[28:])
	switch {
	case wqe[0] != 0 || be.Uint16(wqe[1:]) != qp.sendHead || be.Uint32(wqe[4:])>>8 != qp.number,
		be.Uint64(wqe[8:])&^(0x08<<32) != 0, segments < 1, segments > 4:
	case opcode == 0x00 && segments == 1:
		return success, true
	case opcode == 0x0a:
		return qp.send(wqe[16 : 16*segments]), true
	case !qp.master || segments != 2 || be.Uint64(wqe[16:]) != 0:
	case opcode == 0x0f && index <= mask24 && c.cqs[target] != nil && c.cqs[target].ignoresOverrun:
		cq := c.cqs[target]
		if done = cq.passed(index) || c.options.IgnoresWait; !done {
			cq.waiters = append(cq.waiters, qp)
		}
		return success, done
	case (opcode == 0x16 || opcode == 0x17) && index <= 0xffff && c.qps[target] != nil:
		if c.qps[target].enable(opcode == 0x17, uint16(index)) {
			return success, true
		}
	}
	_ = c.fault("queue pair %#x has a malformed request at index %d: %x", qp.number, qp.sendHead, wqe[:32])
	return localOperation, true
}

func (qp *queuePair) enable(sends bool, count uint16) bool {
	limit, managed := &qp.receiveLimit, qp.managedReceive
	if sends {
		limit, managed = &qp.sendLimit, qp.managedSend
		if qp.card.options.IgnoresEnable {
			count = *limit
		} else if qp.card.options.EnablesTwice {
			count *= 2
		}
	}
	if managed && before(*limit, count) {
		*limit = count
		qp.nudge()
	}
	return managed
}

// payload reads the data of a send.
func (qp *queuePair) payload(segments []byte) ([]byte, bool) {
	if len(segments) == 0 {
		return nil, true
	}
	if header := be.Uint32(segments); header>>31 != 0 {
		length := int(header & 0x3ff)
		return segments[4:min(4+length, len(segments))], (4+length+15)/16*16 == len(segments)
	}
	var data []byte
	for segment := range slices.Chunk(segments, 16) {
		part, ok := qp.card.reach(segment, false)
		if !ok {
			return nil, false
		}
		data = append(data, part...)
	}
	return data, true
}

// send carries a message and waits for its acknowledgement, with the card unlocked.
func (qp *queuePair) send(segments []byte) (syndrome byte) {
	c := qp.card
	data, ok := qp.payload(slices.Clone(segments))
	if !ok {
		return localProtection
	}
	message := &packet{To: qp.peer.QP, From: endpoint{c.address.GID, qp.number}, Sequence: qp.sendSequence, Data: data}
	for silences := 0; ; {
		c.mu.Unlock()
		answer := c.wire.carry(qp.peer.GID, message)
		if answer == notReady || answer == silence {
			time.Sleep(retryPause)
		}
		c.mu.Lock()
		switch {
		case answer == success && qp.state != destroyed:
			qp.sendSequence = (qp.sendSequence + 1) & mask24
			return success
		case answer != notReady && answer != silence:
			return answer
		case qp.state != sending:
			return flushed
		case answer == silence:
			if silences++; silences > qp.retries {
				return retriesExceeded
			}
		}
	}
}

// Answers to a packet, besides the syndromes.
const notReady, silence = 0xfe, 0xff

// deliver is the responder.
func (c *Card) deliver(p *packet) (answer byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	qp := c.qps[p.To]
	if qp == nil || qp.state != receiving && qp.state != sending || qp.peer != p.From || qp.receiveSequence != p.Sequence {
		return silence
	}
	posted := uint16(be.Uint32(qp.record))
	if int(posted-qp.receiveHead) > qp.receiveSlots {
		_ = c.fault("queue pair %#x has more receives than slots", qp.number)
	}
	if qp.receiveHead == posted || qp.managedReceive && qp.receiveHead == qp.receiveLimit {
		return notReady
	}
	segment := qp.ring[int(qp.receiveHead)%qp.receiveSlots*16:][:16]
	var space []byte
	if be.Uint32(segment[4:]) != 0x100 { // the key that ends a list
		var ok bool
		if space, ok = c.reach(segment, true); !ok {
			qp.completeReceive(localProtection, 0)
			return remoteOperation
		}
	}
	if len(p.Data) > len(space) {
		qp.completeReceive(localLength, 0)
		return remoteInvalid
	}
	qp.completeReceive(success, copy(space, p.Data))
	qp.receiveSequence = (qp.receiveSequence + 1) & mask24
	return success
}

func (qp *queuePair) completeReceive(syndrome byte, length int) {
	opcode := byte(received)
	if syndrome != success {
		opcode = receiveFailed
		qp.fail()
	}
	qp.receiveCQ.produce(qp.number, qp.receiveHead, opcode, syndrome, length)
	qp.receiveHead++
}
