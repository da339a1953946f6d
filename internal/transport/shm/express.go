package shm

import (
	"github.com/weft-hpc/weft/internal/kernel"
	"github.com/weft-hpc/weft/internal/transport"
)

// Peek waits for up to so many pauses for a message, without the Sink. If the next one is whole, it
// returns that, which stays in the inbox until Consume; otherwise the header is nil.
func (t *Transport) Peek(patience int) (peer int, h *transport.Header, payload []byte) {
	for ; ; patience-- {
		for i := range t.inbox {
			c, ready := t.inbox[i].next()
			if !ready {
				continue
			}
			switch t.peeked = i; {
			case c.form == formInline:
				payload = c.inline[:c.header.Length]
			case c.form == formFirst && c.extent().length == c.header.Length:
				payload = t.inbox[i].lane.bytes(*c.extent())
			default:
				return 0, nil, nil
			}
			return t.neighbours[c.sender].Process, &c.header, payload
		}
		if patience == 0 {
			return 0, nil, nil
		}
		kernel.Pause()
	}
}

// Consume removes the message that Peek returned.
func (t *Transport) Consume() {
	r := &t.inbox[t.peeked]
	if c, _ := r.next(); c.form != formInline {
		r.ringHead = c.extent().end()
	}
	r.head++
	t.release(t.peeked)
}
