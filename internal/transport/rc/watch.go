package rc

import (
	"errors"
	"fmt"
)

// probe sends an empty write on the established connections that need one.
func (t *Transport) probe(needed func(*connection) bool) {
	for _, c := range t.connections {
		if c.established && needed(c) {
			c.owed |= dutyProbe
			t.advance(c.peer)
		}
	}
}

// watch is a round of probes.
//
// A card gives up on a dead peer by itself, but soft-RoCE never does at the highest retry count, and
// at any lower one it gives up on a living peer when packets are reordered. So if a connection stalls,
// as it also does when the peer's receive queue is empty, we ask at the peer's door.
func (t *Transport) watch() {
	for _, c := range t.connections {
		p := c.peer
		switch {
		case !c.established:
			continue
		case c.retired >= c.expected:
			c.unanswered = 0
		case c.unanswered >= leastTries-1:
			t.fail(p, errors.Join(fmt.Errorf("no answer from the peer at %v: it has exited, or the link is down", p.card.address), c.trouble))
		default:
			c.unanswered++
			c.trouble = t.door.send(*p.card, hello{kind: helloStalled, repeated: true, generation: p.generation})
			if errors.Is(c.trouble, errDoorBusy) {
				c.unanswered--
			}
		}
		c.expected = c.retired + 1
	}
	t.probe(func(c *connection) bool { return c.retired >= c.signalled })
}

// broke handles the failure of c's queue pair.
func (t *Transport) broke(c *connection, err error) {
	if !t.assumeGoodbye(c) {
		t.fail(c.peer, err)
	}
}

// assumeGoodbye is for a peer whose queue pair is gone. If both have said goodbye, it closed first
// and only its last acknowledgement is missing: nothing else was in flight.
func (t *Transport) assumeGoodbye(c *connection) bool {
	if !c.saidGoodbye || !c.heardGoodbye {
		return false
	}
	c.goodbyeDelivered = true
	t.await(c.peer)
	t.wake()
	return true
}
