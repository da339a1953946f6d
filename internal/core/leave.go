package core

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/weft-hpc/weft/internal/fault"
	"github.com/weft-hpc/weft/internal/sched"
	"github.com/weft-hpc/weft/internal/transport"
)

// drainLimit bounds the wait for last messages to get out, since their addressees may have exited.
const drainLimit = 2 * time.Second

// close completes this rank's operations, tells the others that it has left, serves them until they
// all have, and stops.
func (e *Engine) close() error {
	e.Enter()
	if e.left || e.stopped {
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
	e.announce(transport.Header{Kind: kindLeft}, nil)
	if e.Await(e.farewell.start(&Call{Kind: sched.Barrier, Element: 1})) != nil && !e.stopped {
		// A death has broken the barrier, so each survivor must hear from every other.
		for _, process := range e.Roles.ranks {
			e.peer(int(process))
		}
		e.announce(transport.Header{Kind: kindLeft}, nil)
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

// checkEnding ends the wait of a rank that has left once no other can need it.
func (e *Engine) checkEnding() {
	if e.ending == nil {
		return
	}
	ghost := e.Roles.Ghost(e.Job.Rank)
	needed := func(process int32) bool {
		p := e.peers[process]
		if ghost {
			return e.Shm.Member(int(process)) >= 0 && (p == nil || p.err == nil)
		}
		return int(process) != e.Job.Rank && !p.left && p.err == nil
	}
	if e.over || e.stopped || !slices.ContainsFunc(e.Roles.ranks, needed) {
		e.ending.End(nil)
		e.ending = nil
	}
}

// announce tells the processes of this host, and those elsewhere that this one has dealt with.
func (e *Engine) announce(h transport.Header, payload []byte) {
	for _, member := range e.Group.Members {
		e.peer(member.Process)
	}
	for _, p := range e.peers {
		if p != nil && p.process != e.Job.Rank {
			e.tell(p, h, payload)
		}
	}
	e.Flush()
}

func (e *Engine) departed(p *peer) {
	p.left = true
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
	e.announce(transport.Header{Kind: kindGone}, nil)
	e.drain(e.poll)
	e.stop()
	e.release(true)
	return e.Job.Leave(false)
}

// Fail leaves the job at once, and makes the other ranks' calls fail with cause.
func (c *Comm) Fail(cause error) {
	e := c.engine
	e.Enter()
	if e.stopped {
		e.unlock()
		return
	}
	// The deaths that may have caused this one come first, so that everyone blames the same rank.
	for _, process := range e.deaths {
		e.announce(e.obituary(e.peers[process]))
	}
	self := e.peer(e.Job.Rank)
	self.resigned, self.cause = true, cause
	e.meetOverlay()
	e.announce(e.obituary(self))
	e.deaf = true // peers now take it that this process touches nothing of theirs
	e.drain(func() bool { return e.Network.Transport != nil && e.pollNetwork() || e.pollBacklog() })
	e.stop()
	// Other goroutines may still be using windows, so the memory stays.
	e.release(false)
	_, secondary := errors.AsType[*fault.RankError](cause)
	_ = e.Job.Leave(!secondary)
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
	e.timer.Stop()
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
