package rc

import "slices"

// laneStreak is how many short fragments earn a peer its lane, if we do not sleep in between.
const laneStreak = 16

// lane is the receiver's side of the path by which a peer writes short fragments into our block.
// That spares both cards a receive and a completion, but nothing wakes a receiver that sleeps.
//
// So we close the lane before sleeping: we write to the peer's grant, then read how many fragments it
// has begun. The peer counts a fragment first, then looks at the grant. Either it sees the lane
// closed, and sends, or we see the fragment counted, and keep watching. Its processor takes no part.
type lane struct {
	state    laneState
	streak   int
	sleeps   uint64 // Transport.sleeps when the streak began
	lastSeen uint32 // consumed, at the last round of probes
}

type laneState uint8

const (
	laneClosed   laneState = iota
	laneOpen               // the peer may write
	laneChecking           // it has been told to stop, and we are reading its count
	laneEmptying           // the count was ahead of us
)

// considerLane notes a fragment that came as a send.
func (t *Transport) considerLane(c *connection, size int) {
	if c.sleeps != t.sleeps || size > maxLaneFragment {
		c.sleeps, c.streak = t.sleeps, 0
	}
	if c.streak++; c.streak >= laneStreak && c.state == laneClosed && len(t.lanes) < maxLanes && !c.leaving {
		c.state, c.streak = laneOpen, 0
		c.owed |= dutyGrant
		t.lanes = append(t.lanes, c)
	}
}

// drainLane delivers the fragments that are next in c's lane: a window at most, as it returns no credit.
func (t *Transport) drainLane(c *connection) {
	for n := 0; n < window && c.state != laneClosed; n++ {
		slot := c.block.slot(c.consumed)
		fragment := openSlot(slot, c.consumed)
		if fragment == nil {
			return
		}
		t.progressed = true
		t.deliver(c, fragment)
		emptySlot(slot)
		t.consume(c)
	}
}

// drainLanes allows for a Sink that calls Drop, which shortens the list.
func (t *Transport) drainLanes() {
	for i := range t.lanes {
		if i >= len(t.lanes) {
			return
		}
		c := t.lanes[i]
		if t.drainLane(c); c.owed != 0 || c.leaving {
			t.advance(c.peer)
		}
	}
}

func (t *Transport) closeLane(c *connection) {
	switch c.state {
	case laneOpen:
		c.owed |= dutyGrant | dutyLaneCheck
	case laneEmptying:
		c.owed |= dutyLaneCheck
	default:
		return
	}
	c.state = laneChecking
	t.advance(c.peer)
}

// laneChecked takes the peer's count, which cannot truly be more than a window ahead.
func (t *Transport) laneChecked(c *connection) {
	if ahead := c.block.bytes[checkOffset] - byte(c.consumed); ahead > 0 && ahead <= window {
		c.state = laneEmptying
	} else {
		t.unwatch(c)
	}
}

func (t *Transport) unwatch(c *connection) {
	c.state = laneClosed
	if i := slices.Index(t.lanes, c); i >= 0 {
		t.lanes = slices.Delete(t.lanes, i, i+1)
	}
}

// closeIdleLanes makes room for other peers.
func (t *Transport) closeIdleLanes() {
	for _, c := range t.lanes {
		if c.lastSeen == c.consumed {
			t.closeLane(c)
		}
		c.lastSeen = c.consumed
	}
}
