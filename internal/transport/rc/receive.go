package rc

import (
	"errors"
	"slices"

	"github.com/weft-hpc/weft/internal/transport"
	"github.com/weft-hpc/weft/verbs"
)

const (
	// receiveID marks the IDs of receives. The rest of the ID is the buffer's index.
	receiveID = 1 << 63

	fetchBatch = 32
)

// inbox is the shared receive queue's memory, and the completions on their way to being handled.
type inbox struct {
	receiveMemory *verbs.MemoryRegion
	emptied       []verbs.ReceiveRequest // to post again

	backlog []verbs.Completion // fetched; those from handled on are still to do
	handled int
	header  transport.Header // what the Sink is shown
}

func (t *Transport) openInbox() (err error) {
	if t.receiveMemory, err = t.domain.Allocate(t.sizes.receives*bufferSize, verbs.LocalWrite); err != nil {
		return err
	}
	if t.shared, err = t.domain.NewSharedReceiveQueue(t.sizes.receives, 1); err != nil {
		return err
	}
	for i := range t.sizes.receives {
		t.recycle(receiveID | uint64(i))
	}
	return t.replenish()
}

func (t *Transport) receiveBuffer(id uint64) verbs.Buffer {
	return t.receiveMemory.Buffer(int(id&^receiveID)*bufferSize, bufferSize)
}

func (t *Transport) recycle(id uint64) {
	t.emptied = append(t.emptied, verbs.ReceiveRequest{ID: id, Buffer: t.receiveBuffer(id)})
}

// replenish posts the emptied buffers, once there are enough to be worth a call.
func (t *Transport) replenish() error {
	if len(t.emptied) < min(t.sizes.receives/8, maxBatch) {
		return nil
	}
	n, err := t.shared.PostReceive(t.emptied...)
	t.emptied = slices.Delete(t.emptied, 0, n)
	return err
}

// fetch adds a batch of completions to the backlog, and reports whether there may be more.
func (t *Transport) fetch() bool {
	end := len(t.backlog)
	t.backlog = slices.Grow(t.backlog, fetchBatch)
	n, err := t.queue.Poll(t.backlog[end : end+fetchBatch])
	t.backlog = t.backlog[:end+n]
	if err != nil {
		t.failAll(err)
	}
	return n == fetchBatch
}

// fetchAll ends, because nothing is posted meanwhile.
func (t *Transport) fetchAll() {
	for t.fetch() {
	}
}

// handleBacklog allows for a Sink that calls Drop, which adds to the backlog.
func (t *Transport) handleBacklog() {
	for t.handled < len(t.backlog) {
		completion := t.backlog[t.handled]
		t.handled++
		t.progressed = true
		if c := t.connections[completion.QueuePair]; c != nil {
			t.handle(c, &completion)
		}
		if completion.ID&receiveID != 0 {
			t.recycle(completion.ID)
		}
	}
	t.backlog, t.handled = t.backlog[:0], 0
}

func (t *Transport) handle(c *connection, completion *verbs.Completion) {
	switch {
	case completion.Status != verbs.Success:
		t.broke(c, completion.Err())
		return
	case completion.ID&receiveID == 0:
		t.retire(c, completion.ID, nil)
	default:
		if !c.established {
			t.establish(c)
		}
		// What the peer wrote to its lane before this send is in place by now.
		if t.drainLane(c); c.peer.dropped {
			return
		}
		if completion.Flags&verbs.HasImmediate != 0 {
			t.notice(c, completion.Immediate)
		} else {
			t.considerLane(c, int(completion.Length))
			t.deliver(c, t.receiveBuffer(completion.ID).Data[:completion.Length])
			t.consume(c)
		}
	}
	if c.owed != 0 || c.leaving {
		t.advance(c.peer)
	}
}

var errFragment = errors.New("it sent a malformed fragment")

// deliver gives the Sink c's next fragment.
func (t *Transport) deliver(c *connection, fragment []byte) {
	p := c.peer
	first := p.remaining == 0
	data, remaining, ok := parseFragment(fragment, c.consumed, p.remaining, &t.header)
	if !ok {
		p.remaining = -1 // which no later fragment fits
		t.fail(p, errFragment)
		return
	}
	c.acknowledge(le.Uint32(fragment[4:]))
	t.stats.CopiedBytes += uint64(len(data))
	if p.remaining = remaining; first {
		t.sink.Begin(p.id, &t.header, data)
	} else {
		t.sink.More(p.id, data)
	}
}

// parseFragment checks a fragment against the number and the remainder of a message that are due. If
// that is zero, it decodes a header into h. It returns the payload and the new remainder.
func parseFragment(b []byte, number uint32, remaining int, h *transport.Header) (data []byte, left int, ok bool) {
	if len(b) <= prefixSize || le.Uint32(b) != number {
		return nil, 0, false
	}
	data = b[prefixSize:]
	if remaining == 0 {
		if len(data) < transport.HeaderSize {
			return nil, 0, false
		}
		h.Decode(data)
		data, remaining = data[transport.HeaderSize:], int(h.Length)
	}
	return data, remaining - len(data), len(data) <= remaining && remaining <= transport.MaxPayload
}

// consume counts a fragment whose memory may be used again. Credit travels on our own fragments if
// there are any, and else alone at half a window.
func (t *Transport) consume(c *connection) {
	if c.consumed++; c.consumed-c.advertised >= window/2 {
		c.owed |= dutyCredit
	}
}
