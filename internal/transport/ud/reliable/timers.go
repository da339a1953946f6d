package reliable

import (
	"container/heap"
	"math"
	"time"

	"github.com/weft-hpc/weft/internal/transport"
)

// Either side may poll as seldom as once a second. These leave room for several probes to be lost
// even then, and for the verdict to come a poll late.
const (
	probeAfter    = 2 * time.Second
	probeInterval = 250 * time.Millisecond
	silenceLimit  = transport.LossDeadline - 2*time.Second

	// longestSleep bounds Due. A gap well beyond it means that this process was not running,
	// perhaps along with the whole job, and counts against peers as longestStep only.
	longestSleep = time.Second
	longestStep  = 2 * time.Second
)

// watchDistance keeps an idle process's work from growing with the job: it probes only the peers
// whose numbers are this close to its own. The core passes news of the others along.
const watchDistance = 256

// never is the wakeAt of a peer that is not watched.
const never = time.Duration(math.MaxInt64)

// maxBackoff is enough doublings to take the shortest time-out to the longest.
const maxBackoff = 7

// Advance reads the clock.
func (e *Endpoint) Advance() {
	reading := e.config.Clock()
	e.now += min(reading-e.reading, longestStep)
	e.reading = reading
}

// Tick acts on the timers due at the last Advance and reports lost peers, returning whether there
// were any. What it decides to transmit waits for Flush.
func (e *Endpoint) Tick() (lost bool) {
	for len(e.timers) > 0 && e.timers[0].wakeAt <= e.now {
		e.expire(e.timers[0])
	}
	for len(e.unreported) > 0 { // the Sink may add to it
		l := e.unreported[0]
		if e.unreported = e.unreported[1:]; l.cause != nil {
			e.sink.Lost(l.peer, l.cause)
			lost = true
		}
	}
	return lost
}

// Due says how long after the last Advance a Tick is needed, if ever.
func (e *Endpoint) Due() (within time.Duration, ever bool) {
	switch {
	case len(e.unreported) > 0:
		return 0, true
	case len(e.timers) == 0:
		return 0, false
	}
	return min(max(e.timers[0].wakeAt-e.now, 0), longestSleep), true
}

// watches reports whether p's silence counts. Each peer that is gone widens the distance, so that the
// next live process is always within it.
func (e *Endpoint) watches(p *peer) bool {
	ahead := (int(p.id) - e.config.Self + len(e.peers)) % len(e.peers)
	return p.head != nil || min(ahead, len(e.peers)-ahead) <= watchDistance+e.gone
}

// resumeWatch counts p's silence from now, if it was not being counted.
func (e *Endpoint) resumeWatch(p *peer) {
	if p.wakeAt == never {
		e.Advance()
		e.hear(p)
		e.wakeBy(p, p.probeAt)
	}
}

func (e *Endpoint) expire(p *peer) {
	if !e.watches(p) {
		if p.ackAt != 0 {
			e.acknowledgeNow(p)
		}
		p.ackAt, p.wakeAt = 0, never
		heap.Fix(&e.timers, int(p.timerIndex))
		return
	}
	verdictAt := p.heardAt + silenceLimit
	if verdictAt <= e.now {
		// If the link failed in one direction only, this saves the peer a wait of its own.
		p.flags = flagFarewell
		e.transmit(p, 0, nil)
		e.lose(p, ErrSilent)
		return
	}
	if p.probeAt <= e.now {
		p.probeAt = e.now + probeInterval
		p.flags |= flagAnswer
		e.acknowledgeNow(p)
	}
	if p.ackAt != 0 && p.ackAt <= e.now {
		p.ackAt = 0
		e.acknowledgeNow(p)
	}
	if p.resendAt != 0 && p.resendAt <= e.now {
		// Only the oldest packet goes again: the rest may be lying in the queue of a busy peer.
		p.resendAt, p.backoff = 0, min(p.backoff+1, maxBackoff)
		e.resend(p, p.head)
	}
	p.wakeAt = min(p.probeAt, verdictAt)
	for _, at := range [...]time.Duration{p.ackAt, p.resendAt} {
		if at != 0 {
			p.wakeAt = min(p.wakeAt, at)
		}
	}
	heap.Fix(&e.timers, int(p.timerIndex))
}

func (e *Endpoint) hear(p *peer) { p.heardAt, p.probeAt = e.now, e.now+probeAfter }

func (e *Endpoint) restartTimeout(p *peer) {
	p.resendAt = e.now + p.timeout(p.backoff)
	e.wakeBy(p, p.resendAt)
}

// wakeBy only ever moves p forward in the heap. Timers that are put off or cancelled, as most are,
// cost nothing until expire finds that out.
func (e *Endpoint) wakeBy(p *peer, at time.Duration) {
	if at < p.wakeAt {
		p.wakeAt = at
		heap.Fix(&e.timers, int(p.timerIndex))
	}
}

// timers is a heap of every live peer, by wakeAt.
type timers []*peer

func (t timers) Len() int           { return len(t) }
func (t timers) Less(i, j int) bool { return t[i].wakeAt < t[j].wakeAt }

func (t timers) Swap(i, j int) {
	t[i], t[j] = t[j], t[i]
	t[i].timerIndex, t[j].timerIndex = int32(i), int32(j)
}

func (t *timers) Push(x any) {
	p := x.(*peer)
	p.timerIndex = int32(len(*t))
	*t = append(*t, p)
}

func (t *timers) Pop() any {
	p := (*t)[len(*t)-1]
	*t = (*t)[:len(*t)-1]
	return p
}
