package core

import (
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/weft-hpc/weft/internal/host"
	"github.com/weft-hpc/weft/internal/transport"
)

// sleep blocks the driver until a transport, a neighbour or another goroutine has news for it.
func (e *Engine) sleep(cancel <-chan struct{}) {
	within, ready := e.arm(false)
	if ready {
		return
	}
	if e.Shm.Nudge() {
		within = transport.Sooner(within, tickInterval)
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
	timeout := unix.NsecToTimespec(int64(transport.Sooner(within, inquiryInterval)))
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

// arm prepares every source of work to wake the driver or the helper, unless one is ready now.
func (e *Engine) arm(helper bool) (within time.Duration, ready bool) {
	note := func(due time.Duration, now bool) { within, ready = transport.Sooner(within, due), ready || now }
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
	if ready = ready || e.copies.any() || e.completions != completions; !ready && e.Network.Transport != nil {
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
