package shm

import (
	"github.com/weft-hpc/weft/internal/kernel"
	"github.com/weft-hpc/weft/internal/transport"
)

// Peek waits for up to so many pauses for a message, without the Sink. If the next one is whole, it
// returns that, which stays in the inbox until Consume; otherwise the header is nil.
func (t *Transport) Peek(patience int) (peer int, h *transport.Header, payload []byte) {
	t.KeepBack()
	for t.peeked = t.firstReady(); t.peeked == nil; t.peeked = t.firstReady() {
		t.lapsed = true
		if patience--; patience < 0 {
			return 0, nil, nil
		}
		kernel.Pause()
	}
	c, _ := t.peeked.next()
	switch {
	case c.form() == formInline:
		payload = c.inline[:c.header.Length]
	case c.form() == formFirst && c.extent().length == c.header.Length:
		payload = t.peeked.lane.bytes(*c.extent())
	default:
		return 0, nil, nil
	}
	return t.neighbours[c.sender()].Process, &c.header, payload
}

// Consume removes the message that Peek returned.
func (t *Transport) Consume() {
	r := t.peeked
	c, _ := r.next()
	if t.pass(r, c); c.form() != formInline {
		r.ringHead = c.extent().end()
	}
	t.release(r)
}
