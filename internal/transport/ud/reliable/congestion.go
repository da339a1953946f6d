package reliable

import "time"

// Windows, in packets. The largest is what one selective acknowledgement can describe.
const (
	minWindow   = reorderLimit + 1 // so that a loss shows without a time-out
	firstWindow = 8
	maxWindow   = 64
)

const (
	// ackDelay is how long an acknowledgement waits for a packet to ride on.
	ackDelay = time.Millisecond

	firstTimeout = 20 * time.Millisecond
	maxTimeout   = 250 * time.Millisecond
)

// congestion is a window that doubles each round trip until the first loss, then grows by one and
// halves on loss.
//
// A time-out alone leaves it as it is, because a peer that computes answers late without anything
// being lost. The answer to the repeated packet tells which others went missing.
type congestion struct {
	window    int32
	threshold int32
	credit    int32  // acknowledgements towards the next increase
	recovery  uint32 // losses before this sequence number are already paid for
}

func (c *congestion) grow(acknowledged int32) {
	if c.window < c.threshold {
		c.window = min(c.window+acknowledged, c.threshold)
	} else if c.credit += acknowledged; c.credit >= c.window {
		c.window, c.credit = min(c.window+1, maxWindow), 0
	}
}

// shrink answers the loss of packet lost, when next is the first that has not been sent.
func (c *congestion) shrink(lost, next uint32) {
	if !before(lost, c.recovery) {
		c.window = max(c.window/2, minWindow)
		c.threshold, c.credit, c.recovery = c.window, 0, next
	}
}

// roundTrip estimates the time to an acknowledgement by Jacobson's mean and deviation.
type roundTrip struct {
	mean, deviation time.Duration
}

func (r *roundTrip) observe(sample time.Duration) {
	// One answer from a peer that was computing must not slow recovery for long.
	sample = min(max(sample, 1), maxTimeout)
	if r.mean == 0 {
		r.mean, r.deviation = sample, sample/2
		return
	}
	// Nor may a few: a time-out that comes too soon costs only one packet.
	sample = min(sample, 2*r.mean+2*ackDelay)
	r.deviation += ((r.mean - sample).Abs() - r.deviation) / 4
	r.mean += (sample - r.mean) / 8
}

// timeout is how long to wait for an acknowledgement after so many time-outs in a row.
func (r *roundTrip) timeout(backoff uint8) time.Duration {
	base := firstTimeout
	if r.mean != 0 {
		base = r.mean + 4*r.deviation + 2*ackDelay
	}
	return min(base<<backoff, maxTimeout)
}
