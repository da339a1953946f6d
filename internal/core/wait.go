package core

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft-hpc/weft/internal/kernel"
	"github.com/weft-hpc/weft/internal/pool"
)

// One goroutine that waits polls for all (drive.go), and sleeps when there is long nothing to do
// (sleep.go). The others park (park.go).

// waiting is the state of the goroutines that wait in Weft.
type waiting struct {
	driving  bool // one of them polls for all
	driven   *Op  // the first that it waits for
	sleeping bool // it is asleep in the kernel, and nobody has rung for it
	woke     bool // a goroutine has been made runnable, and may need this one's processor
	parked   []*sleeper
	sleepers pool.List[sleeper]
	watchers int // operations awaited through a channel

	expressPatience int // expressWait in pauses
	spinBudget      time.Duration
	idleTests       int
	lateWatches     int // requests in a row that had not ended when Done stopped lingering
	sleepOn         [2]unix.PollFd
}

const (
	// expressWait is how long a call looks for a neighbour before it sets up a wait.
	expressWait = 1500 * time.Nanosecond

	// networkPoll is what a poll of the network costs, in pauses.
	networkPoll = 8
)

var epoch = time.Now()

// clock returns the time on a monotonic clock.
func clock() time.Duration { return time.Since(epoch) }

func firstEnded(requests []Request) int {
	for i := range requests {
		if requests[i].ended() {
			return i
		}
	}
	return -1
}

func canceled(cancel <-chan struct{}) bool {
	if cancel == nil {
		return false
	}
	select {
	case <-cancel:
		return true
	default:
		return false
	}
}

// await returns the index of a request that has ended, or -1 once cancel is closed.
func (e *Engine) await(cancel <-chan struct{}, requests []Request) int {
	i := firstEnded(requests)
	if e.trace != nil && i < 0 {
		defer e.traceWait()()
	}
	for i < 0 {
		switch {
		case len(requests) == 1 && requests[0].op.offloaded:
			e.awaitOffloaded(cancel, requests[0].op)
		case e.driving:
			e.park(cancel, requests)
		default:
			e.drive(cancel, requests)
		}
		if i = firstEnded(requests); canceled(cancel) {
			break
		}
	}
	if len(e.parked) > 0 && !e.driving {
		e.wake(e.parked[0])
	}
	return i
}

// linger polls for up to so many pauses, and reports whether one of the requests has ended. A poll that
// finds work may take any time, so those are bounded by the clock.
func (e *Engine) linger(requests []Request, pauses int) bool {
	var deadline time.Duration
	for seen := e.completions; pauses >= 0 && e.wanted.Load() == 0; pauses-- {
		e.Shm.KeepBack()
		worked := e.Poll()
		if e.completions != seen || worked && deadline != 0 && clock() > deadline {
			break
		} else if worked && deadline == 0 {
			deadline = clock() + watchSpin
		}
		if e.Network.Transport != nil {
			pauses -= networkPoll
		}
		kernel.Pause()
	}
	return firstEnded(requests) >= 0
}

// lingerBeforeWatching tries to end a request without a wake-up through its channel. Ranks that wake
// each other that way each come late for the other, so now and then it outlasts a peer's wake-up.
func (e *Engine) lingerBeforeWatching(r Request) {
	pauses := e.expressPatience
	if e.lateWatches++; e.lateWatches <= 2 || e.lateWatches%32 == 0 {
		pauses *= int(watchSpin / expressWait)
	}
	if e.linger([]Request{r}, pauses) {
		e.lateWatches = 0
	}
}
