package core

import (
	"runtime"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft-hpc/weft/internal/host"
	"github.com/weft-hpc/weft/internal/kernel"
	"github.com/weft-hpc/weft/internal/pool"
)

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

// sleeper is a parked goroutine.
type sleeper struct {
	wake  chan struct{}
	index int // in parked
}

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

	// expressWait is how long a call looks for a neighbour before it sets up a wait.
	expressWait = 1500 * time.Nanosecond

	// asidePauses is how long a driver that steps aside waits for another goroutine to take the lock.
	asidePauses = 256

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

// drive polls until one of the requests has ended or cancel is closed, sleeping when there is long nothing to do.
func (e *Engine) drive(cancel <-chan struct{}, requests []Request) {
	e.driving, e.driven = true, requests[0].op
	e.Shm.SetDriving(true)
	var s stall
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
			s.polls++
			kernel.Pause()
			continue
		default:
			e.stalled(cancel, &s)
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

// stall is a driver's spell with nothing to do.
type stall struct {
	polls     int
	since     time.Duration
	nextNudge time.Duration
	nextShare time.Duration
}

func (e *Engine) stalled(cancel <-chan struct{}, s *stall) {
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

// giveWay offers the processor to other goroutines and the core to other threads.
func (e *Engine) giveWay() {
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

// sleep blocks the driver until a transport, a neighbour or another goroutine has news for it.
func (e *Engine) sleep(cancel <-chan struct{}) {
	within, ready := e.arm(false)
	if ready {
		return
	}
	if e.Shm.Nudge() {
		within = sooner(within, tickInterval)
	}
	bell := e.Shm.Descriptor()
	if cancel != nil {
		awake := make(chan struct{})
		defer close(awake)
		go func() {
			select {
			case <-cancel:
				e.Enter()
				e.unlock()
			case <-awake:
			}
		}()
	}
	e.sleepOn[0] = unix.PollFd{Fd: int32(bell), Events: unix.POLLIN}
	fds := e.sleepOn[:1]
	if e.Network.Transport != nil {
		fds = append(fds, unix.PollFd{Fd: int32(e.Network.Descriptor()), Events: unix.POLLIN})
	}
	timeout := unix.NsecToTimespec(int64(sooner(within, inquiryInterval)))
	e.sleeping = true
	e.mu.Unlock()
	// A goroutine that is runnable here would otherwise wait until the runtime takes this processor back.
	runtime.Gosched()
	_, _ = unix.Ppoll(fds, &timeout, nil) // an interruption is just an early wake-up
	e.Enter()
	e.sleeping = false
	if !e.stopped {
		host.Silence(bell)
		e.inquire(clock())
	}
}

// sooner returns the shorter of two times, where zero means never.
func sooner(a, b time.Duration) time.Duration {
	if a == 0 || b != 0 && b < a {
		return b
	}
	return a
}

// arm prepares every source of work to wake the driver or the helper, unless one is ready now.
func (e *Engine) arm(helper bool) (within time.Duration, ready bool) {
	note := func(due time.Duration, now bool) { within, ready = sooner(within, due), ready || now }
	completions := e.completions
	if !helper {
		note(e.Shm.Arm())
	} else if e.busy() {
		note(e.Shm.ArmHelper())
	}
	for _, c := range e.boards {
		note(c.board.Arm())
	}
	// What these wait for may have happened before they could be woken for it.
	ready = ready || e.serviceBusy && e.service.Poll() || len(e.backlog) > 0 && e.pollBacklog()
	e.Flush()
	if ready = ready || len(e.copies) > 0 || e.completions != completions; !ready && e.Network.Transport != nil {
		note(e.Network.Arm())
	}
	return within, ready
}

// unlock releases the lock. A sleeping driver is woken, since what it armed may have changed.
func (e *Engine) unlock() {
	e.rouse()
	e.mu.Unlock()
}

func (e *Engine) rouse() {
	if e.sleeping {
		e.sleeping = false
		host.Ring(e.Shm.Descriptor())
	}
}

// linger polls for up to so many pauses, and reports whether one of the requests has ended.
func (e *Engine) linger(requests []Request, pauses int) bool {
	for seen := e.completions; pauses >= 0 && e.wanted.Load() == 0; pauses-- {
		e.Shm.KeepBack()
		if e.Poll(); e.completions != seen {
			break
		} else if e.Network.Transport != nil {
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

// park blocks until a request ends, cancel is closed or the driver's place is free.
func (e *Engine) park(cancel <-chan struct{}, requests []Request) {
	if len(e.parked) == 0 && e.linger(requests, e.expressPatience) {
		return
	}
	s := e.sleepers.Get()
	if s.wake == nil {
		s.wake = make(chan struct{}, 1)
	}
	s.index = len(e.parked)
	e.parked = append(e.parked, s)
	for _, r := range requests {
		r.op.sleepers = append(r.op.sleepers, s)
	}
	e.unlock()
	select {
	case <-s.wake:
	case <-cancel:
	}
	e.Enter()
	for _, r := range requests {
		if !r.ended() {
			r.op.sleepers = slices.DeleteFunc(r.op.sleepers, func(other *sleeper) bool { return other == s })
		}
	}
	last := e.parked[len(e.parked)-1]
	e.parked[s.index], last.index = last, s.index
	e.parked = e.parked[:len(e.parked)-1]
	if len(s.wake) > 0 {
		<-s.wake
	}
	e.sleepers.Put(s)
}

func (e *Engine) wake(s *sleeper) {
	select {
	case s.wake <- struct{}{}:
		e.woke = true
	default:
	}
}
