package rc

import "time"

const (
	// doorInterval is how often a spinning Poll looks for hellos.
	doorInterval = 100 * time.Microsecond

	// laneInterval bounds a sleep while a lane is still closing: that normally takes a round trip,
	// and wakes us, but may be queued behind a transfer.
	laneInterval = time.Millisecond
)

// Poll implements transport.Transport.
func (t *Transport) Poll() bool {
	slept := t.armed
	t.armed = false
	t.drainLanes()
	t.Flush() // a reply should not wait for the rest

	// One queue's worth at most, so that a flood cannot keep Poll from returning.
	for more, n := true, 0; more && n < t.sizes.completions(); n += fetchBatch {
		more = t.fetch()
		t.handleBacklog()
		t.completeOperations()
		t.Flush()
		if err := t.replenish(); err != nil {
			t.failAll(err)
		}
	}
	if now := t.now(); slept || now >= t.nextDoor {
		t.nextDoor = now + doorInterval
		t.shakeHands(now)
		if now >= t.probed+probeInterval {
			t.probed = now
			t.tend()
		}
	}
	if len(t.waiting) > 0 {
		t.resume()
	}
	t.reportLosses()
	t.completeOperations()
	t.Flush()
	progressed := t.progressed
	t.progressed = false
	return progressed
}

// tend does the periodic work.
func (t *Transport) tend() {
	t.watch()
	t.closeIdleLanes()
	t.memory.age()
}

// Arm implements transport.Transport.
func (t *Transport) Arm() (within time.Duration, ready bool) {
	t.sleeps++
	t.armed = false
	for _, c := range t.lanes {
		if openSlot(c.block.slot(c.consumed), c.consumed) != nil {
			ready = true
		}
		t.closeLane(c)
	}
	t.Flush()

	// Old signals are cleared here and not in Poll, where they would delay the work that they announce.
	t.alarm.Silence()
	if err := t.requestNotification(); err != nil {
		t.failAll(err)
	}
	t.fetch()
	t.armed = true
	if ready || t.progressed || len(t.backlog) > 0 || len(t.failed) > 0 || t.finished.first != nil || t.door.pending() {
		return 0, true
	}
	return t.nextTimer(), false
}

func (t *Transport) requestNotification() error {
	if t.notifying {
		if fired, err := t.channel.Next(); fired == nil {
			return err
		}
	}
	err := t.queue.Notify(false)
	t.notifying = err == nil
	return err
}

func (t *Transport) nextTimer() time.Duration {
	if len(t.connections) == 0 && len(t.memory.cache)+len(t.memory.lingering) == 0 {
		return 0
	}
	due := t.probed + probeInterval
	for p := range t.connecting {
		due = min(due, p.connection.due)
	}
	within := max(due-t.now(), time.Microsecond)
	if len(t.lanes) > 0 {
		return min(within, laneInterval)
	}
	return within
}

// wake ends a sleep for which a call after Arm has made work, or an earlier timer.
func (t *Transport) wake() {
	if t.armed {
		t.alarm.Ring()
	}
}

// Descriptor implements transport.Transport.
func (t *Transport) Descriptor() int { return t.alarm.Descriptor() }
