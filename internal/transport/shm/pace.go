package shm

import (
	"sync/atomic"
	"time"

	"github.com/weft-hpc/weft/internal/kernel"
	"github.com/weft-hpc/weft/internal/spin"
)

// A receiver that looks at a cell which is about to be written takes its cache line from the sender,
// and both stall. So one that waits keeps back when it knows that a cell is on its way.

// pace is the state for that.
type pace struct {
	lull   spin.Lull
	lapsed bool      // it has sent or waited since it last received
	sent   bool      // since the last wait, so an answer may be on its way
	recent *receiver // the lane of the last fragment

	headStart int  // pauses for which to leave a burst's sender alone
	onHeels   bool // the last poll caught up with one
}

const (
	burstFrom = 2  // messages in a row make a burst
	goodBatch = 16 // messages are worth a look at a burst

	guessLimit = 4 * lineSize

	burstHeadStart = 400 * time.Nanosecond
)

// Pace lets KeepBack spin, which is for a process that has a core to itself.
func (t *Transport) Pace() { t.lull, t.headStart = spin.NewLull(), spin.Pauses(burstHeadStart) }

// KeepBack precedes a Poll by a caller that has nothing else to do. It spins for under a microsecond.
func (t *Transport) KeepBack() {
	if t.sent || t.onHeels {
		t.keepBack()
	}
}

func (t *Transport) keepBack() {
	if t.sent {
		t.lull.Wait()
		if t.recent != nil {
			t.recent.fetchPayload()
		}
		t.lull.Learn(t.firstReady() != nil)
	} else {
		spin.Wait(t.headStart)
	}
	t.sent, t.onHeels = false, false
}

// firstReady returns a lane of the inbox that has something, or nil.
func (t *Transport) firstReady() *receiver {
	for i := range t.inbox {
		if _, ready := t.inbox[i].next(); ready {
			return &t.inbox[i]
		}
	}
	return nil
}

// pass moves beyond the cell at the head of a lane. In a burst it fetches together those that follow.
func (t *Transport) pass(r *receiver, c *cell) {
	r.head++
	if t.recent, r.guess = r, 0; c.form() != formInline && c.header.Length <= guessLimit {
		r.guess = c.header.Length
	}
	switch {
	case r.fetched > 0:
		r.fetched--
	case c.form() == formLater || t.lapsed:
		r.streak, t.lapsed = 0, false
	case r.streak < burstFrom:
		r.streak++
	default:
		r.fetched = min(max(int32(atomic.LoadUint32(&r.lane.tail)-r.head), 0), pollCells)
		for ahead := range uint32(r.fetched) {
			kernel.Prefetch(r.lane.cell(r.head + ahead).firstByte())
		}
		t.onHeels = r.fetched > 0 && r.fetched < goodBatch
		if r.fetched == 0 {
			r.streak = 0
		}
	}
}

// fetchPayload has a short payload like the last one travel together with its cell.
func (r *receiver) fetchPayload() {
	for at := uint32(0); at < r.guess; at += lineSize {
		kernel.Prefetch(&r.lane.ring[nextPage(r.ringHead)%ringSize+at])
	}
}
