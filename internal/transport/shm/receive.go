package shm

import "github.com/weft-hpc/weft/internal/kernel"

// receiver is this process's position in one lane of its inbox.
type receiver struct {
	index          int
	lane           *lane
	head, ringHead uint32
	streak         int    // messages in a row that were there at the first look
	fetched        int32  // cells from head on that are known to be written
	guess          uint32 // the length of the next payload
}

func (r *receiver) next() (*cell, bool) {
	c := r.lane.cell(r.head)
	return c, c.holds(r.head)
}

// pollCells bounds one lane's share of a Poll, so that a flood cannot starve the rest.
const pollCells = 64

// Poll implements transport.Transport. Room for a refused Send is found by trying again.
func (t *Transport) Poll() bool {
	t.disarm()
	t.paused = false
	worked := false
	for i := range t.inbox {
		r := &t.inbox[i]
		if _, ready := r.next(); ready {
			t.drain(r)
			worked = true
		} else {
			r.streak = 0
		}
	}
	return worked
}

// Pause ends the current lane's turn after this fragment. The Sink calls it when it has finished
// what the program waits for, whose next receive is better posted before the next message is read.
func (t *Transport) Pause() { t.paused = true }

// drain delivers the cell at the head of a lane, which is ready, and those known to follow. A look for
// one more would wait for a cache line, perhaps after the caller's wait is over.
func (t *Transport) drain(r *receiver) {
	for more := true; more; more = r.fetched > 0 && !t.paused {
		c, ready := r.next()
		if !ready {
			break
		}
		t.pass(r, c)
		sender := t.neighbours[c.sender()].Process
		if c.form() == formInline {
			t.sink.Begin(sender, &c.header, c.inline[:c.header.Length])
		} else {
			x := *c.extent()
			if c.form() == formFirst {
				t.sink.Begin(sender, &c.header, r.lane.bytes(x))
			} else {
				t.sink.More(sender, r.lane.bytes(x))
			}
			r.ringHead = x.end()
			r.publish()
		}
	}
	t.release(r)
}

// release gives a lane's senders the room that has been made.
func (t *Transport) release(r *receiver) {
	r.publish()
	if r.lane.blocked.Load() != 0 {
		t.unblock(r.index, r.lane.blocked.Swap(0))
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
