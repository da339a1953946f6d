package shm

import (
	"github.com/weft-hpc/weft/internal/host"
	"github.com/weft-hpc/weft/internal/kernel"
	"github.com/weft-hpc/weft/internal/transport"
)

// refusal is why the last Send to a neighbour did not finish.
type refusal uint8

const (
	accepted refusal = iota
	laneFull
	laneHeld
)

const (
	// A message is cut into about this many fragments, within these bounds: the receiver can start
	// no sooner than the first is in, but each costs a cache line's journey.
	fragments   = 8
	minFragment = 2 << 10
	maxFragment = 16 << 10

	// warmBytes of the ring are claimed for this core after a send, ready for one like it.
	warmBytes = 2 << 10

	lockAttempts = 200
)

// Send implements transport.Transport. Its progress counts payload bytes.
func (t *Transport) Send(peer int, h *transport.Header, payload []byte, progress int) (int, bool) {
	n := t.neighbour(peer)
	if n.dropped {
		return 0, true
	}
	if t.sharing && !t.acquire(n.lane) {
		t.refuse(n, laneHeld)
		return progress, false
	}
	var done bool
	if len(payload) <= inlineSize {
		done = t.sendInline(n.lane, h, payload)
	} else {
		progress = t.sendFragments(n.lane, h, payload, progress)
		done = progress == len(payload)
	}
	n.refusal = accepted
	if !done {
		t.refuse(n, laneFull)
	}
	// This frees a shared lane, and on any is the fence between the cells and the look at listening.
	// A fence on the cell itself would let the receiver take its line back half written.
	n.lane.owner.Store(0)
	n.wake()
	return progress, done
}

func (t *Transport) sendInline(l *lane, h *transport.Header, payload []byte) bool {
	if !l.room(l.ringTail) {
		return false
	}
	c := &l.cells[l.tail%cellCount]
	c.sender, c.form, c.header = uint16(t.group.Index), formInline, *h
	copy(c.inline[:], payload)
	kernel.StoreRelease32(&c.stamp, l.tail+1)
	l.tail++
	kernel.PrefetchWrite(l.cells[(l.tail+2)%cellCount].firstByte())
	return true
}

func (t *Transport) sendFragments(l *lane, h *transport.Header, payload []byte, sent int) int {
	size := min(max(int(roundUp(uint32(len(payload)/fragments))), minFragment), maxFragment)
	for sent < len(payload) {
		x := extent{start: l.ringTail, length: uint32(min(len(payload)-sent, size))}
		if left := ringSize - x.start%ringSize; left < x.length {
			x.start += left
		}
		if !l.room(x.end()) {
			return sent
		}
		copy(l.bytes(x), payload[sent:])
		c := &l.cells[l.tail%cellCount]
		c.sender, c.form, c.header, *c.extent() = uint16(t.group.Index), formLater, *h, x
		if sent == 0 {
			c.form = formFirst
		}
		kernel.StoreRelease32(&c.stamp, l.tail+1)
		sent += int(x.length)
		l.ringTail = x.end()
		l.tail++
	}
	l.warm(min(len(payload), warmBytes))
	return sent
}

// warm takes the next bytes of the ring from the receiver's cache now, while it is busy with this
// message, and not on the critical path of the next.
func (l *lane) warm(bytes int) {
	for at := uint32(0); at < uint32(bytes); at += lineSize {
		kernel.PrefetchWrite(&l.ring[(l.ringTail+at)%ringSize])
	}
}

// room reports whether a cell is free, and the ring up to ringEnd.
func (l *lane) room(ringEnd uint32) bool {
	if l.tail-l.seenHead < cellCount && ringEnd-l.seenRing <= ringSize {
		return true
	}
	consumed := l.progress()
	l.seenHead, l.seenRing = uint32(consumed), uint32(consumed>>32)
	return l.tail-l.seenHead < cellCount && ringEnd-l.seenRing <= ringSize
}

// refuse records that a message is waiting for n, and asks n to say when it has made room.
func (t *Transport) refuse(n *neighbour, why refusal) {
	n.refusal = why
	if !n.listed {
		n.listed = true
		t.refusals = append(t.refusals, n)
	}
	if why == laneFull {
		n.refusedAt = uint64(n.lane.seenHead) | uint64(n.lane.seenRing)<<32
		n.lane.blocked.Or(blockedBit(t.group.Index))
		t.expect(n, n.lane.tail)
	}
}

func blockedBit(member int) uint64 { return 1 << (member / maxLanes % 64) }

// acquire takes a shared lane, unless its holder keeps it for long.
func (t *Transport) acquire(l *lane) bool {
	self := uint32(t.group.Index + 1)
	for range lockAttempts {
		if l.owner.Load() == 0 && l.owner.CompareAndSwap(0, self) {
			return true
		}
		kernel.Pause()
	}
	holder := l.owner.Load()
	// A member that has given up is dropped while it still sends.
	if holder == 0 || !t.neighbours[holder-1].dropped || !t.neighbours[holder-1].Exited(0) || !l.owner.CompareAndSwap(holder, self) {
		return false
	}
	// The holder is dead. It may have published a cell and not yet counted it.
	if c := &l.cells[l.tail%cellCount]; c.holds(l.tail) {
		if c.form != formInline {
			l.ringTail = c.extent().end()
		}
		l.tail++
	}
	return true
}

// wake rings for whoever sleeps on n's behalf. The caller's last store was sequentially consistent.
func (n *neighbour) wake() {
	if n.home.listening.Load() != nobody {
		n.ring()
	}
}

func (n *neighbour) ring() {
	switch n.home.listening.Swap(nobody) {
	case waiter:
		host.Ring(n.Bell)
	case helper:
		host.Ring(n.Alarm)
	}
}
