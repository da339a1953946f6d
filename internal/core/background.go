package core

import (
	"runtime"
	"sync/atomic"
	"time"

	"github.com/weft-hpc/weft/internal/config"
	"github.com/weft-hpc/weft/internal/host"
	"github.com/weft-hpc/weft/internal/transport"
	"github.com/weft-hpc/weft/progress"
)

// background is what keeps operations moving while no goroutine waits.
//
// Arming the helper on every return to the program would cost more than a small message does. So in
// a communicating phase only a timer runs. It samples the program for the profile, and takes over
// if a whole interval passes without a poll. In a computing phase the helper is armed at once.
type background struct {
	helper         *progress.Sleeper
	networkWatched bool // by the helper
	helping        bool // this poll is not a caller's
	attentive      bool // the helper is armed whenever the program leaves
	insisting      int  // windows that ask for that whatever the phase
	serving        int  // windows that peers reach by messages
	serviceBusy    bool // the Service must be polled

	timer    *time.Timer
	ticking  bool         // the timer is at tickInterval
	missed   atomic.Int32 // ticks that found the lock taken
	profile  progress.Profile
	counters progress.Counters

	calls, callsSampled uint64
	polls, pollsSampled uint64
}

const (
	tickInterval = time.Millisecond

	// keepAlive is how often a datagram network is polled under WEFT_PROGRESS=caller, since its
	// peers take silence for death.
	keepAlive = time.Second

	// watchSpin is how long the helper polls on for a goroutine that waits on a channel.
	watchSpin = 50 * time.Microsecond
)

// The helper's tags for its descriptors. A member's exit has the member's index.
const (
	tagAlarm int32 = -1 - iota
	tagNetwork
)

func (e *Engine) openBackground() (err error) {
	if e.helper, err = progress.NewSleeper(); err != nil {
		return err
	}
	for i, member := range e.Group.Members {
		if i == e.Group.Index {
			err = e.helper.Add(member.Alarm, tagAlarm, progress.Always)
		} else {
			err = e.helper.Add(member.Exit, int32(i), progress.Once)
		}
		if err != nil {
			return err
		}
	}
	if e.Network.Transport != nil {
		if err := e.helper.Add(e.Network.Descriptor(), tagNetwork, progress.Never); err != nil {
			return err
		}
	}
	e.timer = time.AfterFunc(time.Hour, e.tick)
	e.reconsider()
	return nil
}

func (e *Engine) ringHelper() { host.Ring(e.Group.Members[e.Group.Index].Alarm) }

// helped reports whether anyone but a caller may poll.
func (e *Engine) helped() bool {
	return e.Settings.Progress != config.ProgressCaller || e.watchers > 0 || e.insisting > 0
}

// reconsider decides whether the helper stands by.
func (e *Engine) reconsider() {
	switch e.Settings.Progress {
	case config.ProgressHelper:
		e.attentive = true
	case config.ProgressCaller:
		e.attentive = e.insisting > 0
	default:
		e.attentive = e.insisting > 0 || e.profile.Computing()
	}
}

// handOver is the slow part of Leave.
func (e *Engine) handOver() {
	if e.stopped || e.driving {
		e.rouse()
		return
	}
	if e.missed.Load() > 0 {
		e.sampleMissed()
	}
	within := time.Duration(0)
	if e.watchers > 0 || e.attentive && e.busy() {
		var ready bool
		if within, ready = e.standBy(); ready {
			// What has just arrived is usually quicker to deal with than to hand on.
			e.Poll()
			if within, ready = e.standBy(); ready {
				e.ringHelper()
			}
		}
		if e.watchers > 0 && e.Shm.Nudge() {
			within = tickInterval
		}
	}
	if !e.ticking && (e.busy() || e.Network.Transport != nil || within > 0) {
		e.ticking = true
		e.timer.Reset(tickInterval)
	}
}

// standBy arms the helper, unless there is work ready.
func (e *Engine) standBy() (within time.Duration, ready bool) {
	within, ready = e.arm(true)
	if !ready && e.Network.Transport != nil && !e.networkWatched {
		e.networkWatched = true
		_ = e.helper.Change(e.Network.Descriptor(), tagNetwork, progress.Once) // cannot fail once added
	}
	return within, ready
}

func (e *Engine) unwatchNetwork() {
	if e.networkWatched {
		e.networkWatched = false
		_ = e.helper.Change(e.Network.Descriptor(), tagNetwork, progress.Never)
	}
}

// serve is the helper's turn.
func (e *Engine) serve(tags []int32) bool {
	e.Enter()
	if e.stopped {
		e.unlock()
		return false
	}
	for _, tag := range tags {
		switch tag {
		case tagAlarm:
			host.Silence(e.Group.Members[e.Group.Index].Alarm)
			e.Shm.Answered()
		case tagNetwork:
			e.networkWatched = false
		default:
			e.exited(int(tag))
		}
	}
	if !e.driving && e.helped() {
		e.schedule(e.takeOver())
	}
	woke := e.woke
	e.woke = false
	e.unlock()
	if woke && runtime.GOMAXPROCS(0) == 1 {
		// The goroutine that was woken would wait for the processor that this one takes to sleep.
		runtime.Gosched()
	}
	return true
}

// takeOver works until there is nothing to do or a driver is back, and arms the helper. It returns
// how soon to poll regardless, or zero.
func (e *Engine) takeOver() time.Duration {
	for idleSince := time.Duration(0); !e.stopped && !e.driving; {
		switch {
		case e.wanted.Load() != 0:
			e.stepAside()
			continue
		case e.pollAsHelper():
			e.counters.ByHelper++
			idleSince = 0
			continue
		case e.watchers > 0 && !e.woke:
			if idleSince == 0 {
				idleSince = clock()
			}
			if clock()-idleSince < watchSpin {
				yield()
				continue
			}
		}
		if within, ready := e.standBy(); !ready {
			if e.Shm.Nudge() {
				return transport.Sooner(within, tickInterval)
			}
			return within
		}
	}
	return 0
}

func (e *Engine) pollAsHelper() bool {
	e.helping = true
	defer func() { e.helping = false }()
	return e.poll()
}

// schedule sets the timer for a process whose program is away.
func (e *Engine) schedule(within time.Duration) {
	if e.ticking || e.stopped {
		return
	}
	if e.pending > 0 {
		within = transport.Sooner(within, inquiryInterval)
	}
	if within > 0 {
		e.timer.Reset(within)
	}
}

func (e *Engine) tick() {
	if !e.mu.TryLock() {
		e.missed.Add(1)
		e.timer.Reset(tickInterval)
		return
	}
	if e.stopped || e.sleeping {
		e.ticking = false
		e.mu.Unlock()
		return
	}
	defer e.unlock()
	called, polled := e.calls != e.callsSampled, e.polls != e.pollsSampled
	e.sampleMissed()
	// An absence with nothing in flight is no reason for the helper to stand by.
	e.sample(e.driving || !e.busy())
	within := time.Duration(0)
	switch {
	case e.driving:
	case !e.helped():
		if e.Network.Transport != nil && e.Network.Traits().Datagram {
			if within = keepAlive; !called {
				e.poll()
			}
		}
	default:
		e.inquire(clock())
		if !polled || !called || e.unflushed {
			within = e.takeOver()
		}
	}
	e.pollsSampled = e.polls
	if e.ticking = called || e.driving; e.ticking {
		e.timer.Reset(tickInterval)
	}
	e.schedule(within)
}

func (e *Engine) sampleMissed() {
	// The calls since the last sample are spread over these ticks and the one that follows.
	missed := uint64(e.missed.Swap(0))
	share := (e.calls - e.callsSampled) / (missed + 1)
	for range min(missed, 64) {
		e.record(true, share)
	}
	e.callsSampled += share * missed
}

func (e *Engine) sample(inside bool) {
	e.record(inside, e.calls-e.callsSampled)
	e.callsSampled = e.calls
}

func (e *Engine) record(inside bool, calls uint64) {
	if e.profile.Sample(inside, calls, tickInterval) {
		e.counters.Computing = e.profile.Computing()
		e.counters.Switches++
		e.counters.LastSwitch = time.Now()
		if e.trace != nil {
			e.tracePhase()
		}
		e.Shm.SetComputing(e.counters.Computing)
		e.reconsider()
	}
}
