package core

import (
	"maps"
	"slices"
	"time"

	"github.com/weft-hpc/weft/internal/fault"
	"github.com/weft-hpc/weft/internal/sched"
	"github.com/weft-hpc/weft/internal/transport"
)

// drainLimit bounds the wait for last messages to get out, since their addressees may have exited.
const drainLimit = 2 * time.Second

// drainNap is how long to sleep between looks at a neighbour meanwhile.
const drainNap = 200 * time.Microsecond

// close leaves the job. A panic must not wait for ranks that may be waiting for this one.
func (e *Engine) close() (err error) {
	if panicking() {
		e.world.Fail(errPanicked)
		return nil
	}
	e.closing.Do(func() { err = e.depart() })
	return err
}

// depart completes this rank's operations, tells the others that it has left, serves them until they
// all have, and stops.
func (e *Engine) depart() error {
	e.Enter()
	if e.stopped {
		e.Leave()
		return nil
	}
	e.left = true
	e.Leave()
	e.service.Close()

	e.Enter()
	for _, c := range slices.Collect(maps.Values(e.comms)) {
		if c != e.farewell && c.group != nil {
			c.close()
		}
	}
	e.announceLeaving()
	if e.Await(e.farewell.start(&Call{Kind: sched.Barrier, Element: 1})) != nil && !e.stopped && !e.over {
		// A death has broken the barrier, so each survivor must hear from every other.
		for _, process := range e.Roles.ranks {
			e.peer(int(process))
		}
		e.announceLeaving()
		e.awaitEnding()
	}
	e.farewell.close()
	return e.exit()
}

// haunt is a ghost's life. It is called with the lock held, which it releases.
func (e *Engine) haunt() error {
	e.watchNext()
	e.awaitEnding()
	return e.exit()
}

func (e *Engine) awaitEnding() {
	e.ending = e.NewOp()
	r := e.ending.Request()
	e.checkEnding()
	_ = e.Await(r)
}

// checkEnding ends the wait of a process once no other can need it.
func (e *Engine) checkEnding() {
	if e.ending != nil && (e.over || e.stopped || !slices.ContainsFunc(e.Roles.ranks, e.neededBy)) {
		e.ending.End(nil)
		e.ending = nil
	}
}

func (e *Engine) neededBy(process int32) bool {
	p := e.peers[process]
	if e.Roles.Ghost(e.Job.Rank) {
		return e.Shm.Member(int(process)) >= 0 && (p == nil || p.err == nil)
	}
	return int(process) != e.Job.Rank && !p.left && p.err == nil
}

// remaining returns the processes that hold up the ending.
func (e *Engine) remaining() (processes []int) {
	for _, process := range e.Roles.ranks {
		if e.neededBy(process) {
			processes = append(processes, int(process))
		}
	}
	return processes
}

func (e *Engine) announceLeaving() {
	if e.announced = !e.stopped; e.announced {
		for _, p := range e.acquaintances() {
			e.takeLeave(p)
		}
		e.Flush()
	}
}

func (e *Engine) takeLeave(p *peer) {
	if !p.told {
		p.told = true
		e.tell(p, transport.Header{Kind: kindLeft}, nil)
	}
}

func (e *Engine) departed(p *peer) {
	if p.left = true; e.announced {
		e.takeLeave(p)
	}
	e.becomeTroubled()
	e.reviewAll()
}

// gone handles a process that is exiting in order. A rank does so only when all have left.
func (e *Engine) gone(p *peer) {
	p.left, e.over = true, e.over || !e.Roles.Ghost(p.process) && !e.Roles.Ghost(e.Job.Rank)
	e.sever(p, e.blame(p.process, errLeft))
	if !e.left && !e.Roles.Ghost(e.Job.Rank) {
		e.watchNext()
	}
}

// exit ends a process's part in a job that is over. It releases the lock.
func (e *Engine) exit() error {
	if e.stopped {
		e.unlock()
		return nil
	}
	for _, p := range e.acquaintances() {
		e.tell(p, transport.Header{Kind: kindGone}, nil)
	}
	e.Flush()
	e.drain(e.poll)
	e.stop()
	e.release(true)
	return e.Job.Leave(false)
}

// drain polls until every message sent is sure to arrive.
func (e *Engine) drain(poll func() bool) {
	for deadline := clock() + drainLimit; clock() < deadline; {
		if len(e.backlog) == 0 && (e.Network.Transport == nil || e.Network.Drained()) {
			return
		}
		if !poll() {
			e.Shm.Nudge()
			yield()
		}
	}
}

// stop fails whatever is left, ends the helper, and releases the lock.
func (e *Engine) stop() {
	e.deaf = true
	for _, c := range e.comms {
		if c.closed = true; c.group != nil {
			c.failReceives(func(*Op) error { return fault.ErrClosed }, &c.user.receives, &c.probes)
			c.adjourn(fault.ErrClosed)
			c.breakDown(fault.ErrClosed)
		}
	}
	for _, p := range e.peers {
		if p != nil && p.err == nil {
			e.sever(p, fault.ErrClosed)
		}
	}
	e.service.Lost(-1, fault.ErrClosed)
	e.drain(e.pollBacklog)
	for deadline := clock() + drainLimit; len(e.boards) > 0 && clock() < deadline; {
		e.pollBoards()
	}
	e.Flush()
	e.stopped = true
	e.checkEnding()
	e.service.Stop()
	for e.driving {
		e.rouse()
		e.stepAside()
	}
	e.ringHelper()
	e.unlock()
}

// release frees what open made, the shared memory only if unmap is set.
func (e *Engine) release(unmap bool) {
	if e.timer != nil {
		e.timer.Stop()
	}
	if e.helper != nil {
		_ = e.helper.Close()
	}
	for _, release := range slices.Backward(e.releases) {
		release()
	}
	if e.Network.Transport != nil {
		_ = e.Network.Close()
	}
	if unmap && e.Group != nil {
		_ = e.Group.Close()
	}
}
