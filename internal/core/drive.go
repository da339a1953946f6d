package core

import (
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft-hpc/weft/internal/kernel"
)

const (
	// nudgeAfter is how long a rank waits for a neighbour before it wakes that one's helper.
	nudgeAfter = 8 * time.Microsecond

	// A driver spins for up to maxSpin, which outlasts the skew between ranks that are in step, and
	// for as little as minSpin while its waits turn out to be long.
	minSpin = 50 * time.Microsecond
	maxSpin = 2 * time.Millisecond

	// shareAfter is when a spinning driver first offers its processor to other goroutines, if it has
	// the only one. Otherwise the offer wakes a thread, which takes longer than this.
	shareAfter = 30 * time.Microsecond

	// yieldAfter is when it offers its core to other threads too. One that takes it may keep it for
	// milliseconds, so this is for waits that are long anyway.
	yieldAfter = 200 * time.Microsecond

	// asidePauses is how long a driver that steps aside waits for another goroutine to take the lock.
	asidePauses = 256
)

// drive polls until one of the requests has ended or cancel is closed, sleeping when there is long nothing to do.
func (e *Engine) drive(cancel <-chan struct{}, requests []Request) {
	e.driving, e.driven = true, requests[0].op
	e.Shm.SetDriving(true)
	var s idleSpell
	for seen := e.completions; ; {
		e.Shm.KeepBack()
		worked := e.Poll()
		if e.completions != seen {
			if seen = e.completions; firstEnded(requests) >= 0 {
				break
			}
		}
		switch {
		case e.woke || e.wanted.Load() != 0:
			e.stepAside()
		case worked:
			s.polls, s.since = 0, 0
		case s.polls < e.pollsPerLook():
			if s.polls++; e.Network.Transport == nil { // whose poll is pause enough
				kernel.Pause()
			}
			continue
		default:
			e.idle(cancel, &s)
		}
		if canceled(cancel) {
			break
		}
	}
	e.driving = false
	e.Shm.SetDriving(false)
}

// pollsPerLook is how many fruitless polls pass between looks at the clock: about a microsecond's.
func (e *Engine) pollsPerLook() int {
	switch {
	case e.crowded:
		return 0
	case e.Network.Transport != nil:
		return 8
	}
	return 48
}

// idleSpell is a time in which the driver has had nothing to do.
type idleSpell struct {
	polls     int
	since     time.Duration
	nextNudge time.Duration
	nextShare time.Duration
}

// idle nudges neighbours, then shares the core, then sleeps, as a spell grows longer.
func (e *Engine) idle(cancel <-chan struct{}, s *idleSpell) {
	now := clock()
	if s.polls = 0; s.since == 0 {
		s.since, s.nextNudge, s.nextShare = now, nudgeAfter, shareAfter
	}
	waited := now - s.since
	if waited >= s.nextNudge {
		e.Shm.Nudge()
		e.inquire(now)
		s.nextNudge = 2 * waited
	}
	switch {
	case waited >= e.spinBudget:
		e.sleep(cancel)
		if clock()-s.since < 2*maxSpin {
			e.spinBudget = min(2*e.spinBudget, maxSpin)
		} else if waited < maxSpin+minSpin {
			e.spinBudget = max(e.spinBudget/4, minSpin)
		}
	case waited >= s.nextShare && !e.crowded:
		s.nextShare = 2 * waited
		e.share(waited)
	case e.crowded:
		yield()
	}
}

func (e *Engine) share(waited time.Duration) {
	if waited < yieldAfter && runtime.GOMAXPROCS(0) > 1 {
		return
	}
	e.mu.Unlock()
	if runtime.Gosched(); waited >= yieldAfter {
		yield()
	}
	e.Enter()
}

// yield offers the core to other threads.
func yield() { _, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0) }

// GiveWay offers the processor to other goroutines and the core to other threads.
func (e *Engine) GiveWay() {
	runtime.Gosched()
	yield()
}

// idled counts a fruitless Test, and reports whether its caller should give way as a driver would.
func (e *Engine) idled() bool {
	if e.idleTests++; e.idleTests < 16*e.pollsPerLook() {
		return false
	}
	e.idleTests = 0
	e.inquire(clock())
	e.Shm.Nudge()
	return true
}

// stepAside lets the goroutines that want the lock, or have just been woken, run.
func (e *Engine) stepAside() {
	e.woke = false
	e.mu.Unlock()
	runtime.Gosched()
	for i := 0; i < asidePauses && e.wanted.Load() != 0; i++ {
		kernel.Pause()
	}
	if e.wanted.Load() != 0 {
		yield()
	}
	e.mu.Lock()
}
