package shm

import "github.com/weft-hpc/weft/internal/kernel"

// receiver is this process's position in one lane of its inbox.
type receiver struct {
	lane           *lane
	head, ringHead uint32
}

func (r *receiver) next() (*cell, bool) {
	c := &r.lane.cells[r.head%cellCount]
	return c, c.holds(r.head)
}

// pollCells bounds one lane's share of a Poll, so that a flood cannot starve the rest.
const pollCells = 64

// Poll implements transport.Transport. Room for a refused Send is found by trying again.
func (t *Transport) Poll() bool {
	t.Disarm()
	t.paused = false
	worked := false
	for i := range t.inbox {
		if _, ready := t.inbox[i].next(); ready {
			t.drain(i)
			worked = true
		}
	}
	return worked
}

// Pause ends the current lane's turn after this fragment. The Sink calls it when it has finished
// what the program waits for, whose next receive is better posted before the next message is read.
func (t *Transport) Pause() { t.paused = true }

func (t *Transport) drain(index int) {
	r := &t.inbox[index]
	for range pollCells {
		c, ready := r.next()
		if !ready {
			break
		}
		sender := t.neighbours[c.sender].Process
		r.head++
		if c.form == formInline {
			t.sink.Begin(sender, &c.header, c.inline[:c.header.Length])
		} else {
			x := *c.extent()
			if c.form == formFirst {
				t.sink.Begin(sender, &c.header, r.lane.bytes(x))
			} else {
				t.sink.More(sender, r.lane.bytes(x))
			}
			r.ringHead = x.end()
			r.publish()
		}
		if t.paused {
			break
		}
	}
	t.release(index)
}

// release gives a lane's senders the room that has been made.
func (t *Transport) release(index int) {
	r := &t.inbox[index]
	r.publish()
	if r.lane.blocked.Load() != 0 {
		t.unblock(index, r.lane.blocked.Swap(0))
	}
}

// publish has no fence, so a sender that blocks at this moment may go unnoticed: see laneRetry.
func (r *receiver) publish() {
	kernel.StoreRelease64(&r.lane.consumed, uint64(r.head)|uint64(r.ringHead)<<32)
}

// unblock tells a lane's waiting senders that it has room.
func (t *Transport) unblock(lane int, blocked uint64) {
	for member := lane; member < len(t.neighbours); member += maxLanes {
		if n := &t.neighbours[member]; blocked&blockedBit(member) != 0 {
			n.wake()
			n.withheld = true
			t.suspect(n)
		}
	}
}
