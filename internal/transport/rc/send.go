package rc

import (
	"github.com/weft-hpc/weft/internal/transport"
	"github.com/weft-hpc/weft/verbs"
)

// A fragment starts with its number and its sender's consumed count, 32 bits each. The first of a
// message goes on with the header.
const prefixSize = 8

// Send implements transport.Transport. Progress counts the bytes of payload taken.
func (t *Transport) Send(peer int, h *transport.Header, payload []byte, progress int) (next int, done bool) {
	p := t.peer(peer)
	if p.connection == nil {
		t.Connect(peer)
	}
	for c := p.connection; c.usable(); {
		if progress > 0 {
			h = nil
		}
		part := payload[progress:min(progress+fragmentPayload, len(payload))]
		if !t.sendFragment(c, h, part) {
			break
		}
		if len(part) == fragmentPayload {
			t.Flush() // so that the card sends this one while we copy the next
		}
		if progress += len(part); progress == len(payload) {
			return progress, true
		}
	}
	return progress, p.cause != nil
}

// sendFragment batches one fragment, if there is room. h is nil unless it is a message's first.
func (t *Transport) sendFragment(c *connection, h *transport.Header, part []byte) bool {
	size := prefixSize + len(part)
	if h != nil {
		size += transport.HeaderSize
	}
	if c.sent-c.acknowledged >= window || !t.room(c) || size+slotOverhead > c.inline && len(t.free) == 0 {
		return false
	}
	number := c.sent
	c.sent++
	t.fragments++
	w, r := t.request(c, forFragment)

	length := size
	inLane := c.block.begin(c.sent) && size <= maxLaneFragment
	if inLane {
		length += slotOverhead
		w.Op, w.Remote = verbs.Write, c.remote.block.Add(slotOffset(number))
	}
	if length <= c.inline {
		w.Flags, w.Buffer.Data = verbs.Inline, t.stages[len(t.batch)-1][:length]
	} else {
		w.Buffer = t.borrow(r, length)
	}

	fragment := w.Buffer.Data
	if inLane {
		fragment = fragment[slotHead:][:size]
	}
	le.PutUint32(fragment, number)
	le.PutUint32(fragment[4:], c.consumed)
	c.advertised = c.consumed
	if h != nil {
		h.Encode(fragment[prefixSize:])
	}
	t.copy(fragment[size-len(part):], part)
	if inLane {
		sealSlot(w.Buffer.Data, number)
	}
	return true
}
