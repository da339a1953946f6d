package shm

import (
	"github.com/weft-hpc/weft/internal/host"
	"github.com/weft-hpc/weft/internal/kernel"
	"github.com/weft-hpc/weft/internal/mem"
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
	fragments   = 4
	minFragment = 4 << 10
	maxFragment = 32 << 10

	// cellsAhead of the tail are claimed for this core before they are needed.
	cellsAhead = 6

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
		done = t.sendInline(n, h, payload)
	} else {
		progress = t.sendFragments(n, h, payload, progress)
		done = progress == len(payload)
	}
	n.refusal = accepted
	if !done {
		t.refuse(n, laneFull)
	}
	// This frees a shared lane, and on any is the fence between the cells and the look at listening.
	// A fence on the cell itself would let the receiver take its line back half written.
	n.lane.owner.Store(0)
	t.sent, t.lapsed = true, true
	n.wake()
	return progress, done
}

func (t *Transport) sendInline(n *neighbour, h *transport.Header, payload []byte) bool {
	l := n.lane
	if !l.room(l.ringTail) {
		return false
	}
	var words [inlineSize / 8]uint64
	copy(mem.Borrow(&words), payload)
	t.publish(n, formInline, h, words[0], words[1], words[2])
	return true
}

// publish writes a cell in one burst, from registers: the receiver is asking for its line, and would
// take it back in any gap.
func (t *Transport) publish(n *neighbour, form uint16, h *transport.Header, first, second, third uint64) {
	c, mark := n.lane.cell(n.lane.tail), markOf(n.lane.tail, t.group.Index, form)
	to, inline := &c.header, c.words()
	to.Kind, to.Flags, to.Small, to.Length, to.Context, to.A, to.B = h.Kind, h.Flags, h.Small, h.Length, h.Context, h.A, h.B
	inline[0], inline[1], inline[2] = first, second, third
	kernel.StoreRelease64(&c.mark, mark)
	kernel.PrefetchWrite(n.lane.cell(n.lane.tail + cellsAhead).firstByte())
	n.lane.tail++
}

func (t *Transport) sendFragments(n *neighbour, h *transport.Header, payload []byte, sent int) int {
	l := n.lane
	count := max(min(len(payload)/minFragment, fragments), (len(payload)+maxFragment-1)/maxFragment)
	size := int(roundUp(uint32((len(payload) + count - 1) / count)))
	if sent == 0 && !t.sent {
		l.ringTail = nextPage(l.ringTail)
	}
	for sent < len(payload) {
		x := extent{start: l.ringTail, length: uint32(min(len(payload)-sent, size))}
		if left := ringSize - x.start%ringSize; left < x.length {
			x.start += left
		}
		if !l.room(x.end()) {
			return sent
		}
		mem.Copy(l.bytes(x), payload[sent:][:x.length])
		form := formLater
		if sent == 0 {
			form = formFirst
		}
		t.publish(n, form, h, uint64(x.start)|uint64(x.length)<<32, 0, 0)
		sent += int(x.length)
		l.ringTail = x.end()
	}
	if len(payload) < mem.LongCopy { // which gains nothing by owning the lines
		l.warm(len(payload))
	}
	return sent
}

// warm takes the next bytes of the ring from the receiver's cache now, while it is busy with this
// message, and not on the critical path of the next.
func (l *lane) warm(bytes int) {
	kernel.PrefetchWriteAll(l.ring[nextPage(l.ringTail)%ringSize:][:bytes])
}

// nextPage is where a message starts unless it follows another at once. The receiver's prefetcher,
// which runs on past the end of a message, stops at the end of its page.
func nextPage(position uint32) uint32 { return (position + pageSize - 1) &^ (pageSize - 1) }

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
	if c := l.cell(l.tail); c.holds(l.tail) {
		if c.form() != formInline {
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
