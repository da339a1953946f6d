package core

import (
	"errors"
	"runtime"
	"slices"

	"github.com/weft-hpc/weft/internal/fault"
)

// Fail leaves the job at once, and makes the other ranks' calls fail with cause.
func (c *Comm) Fail(cause error) {
	e := c.engine
	e.Enter()
	if e.stopped {
		e.unlock()
		return
	}
	self := e.peer(e.Job.Rank)
	self.resigned, self.cause = true, cause
	e.meetOverlay()
	h, payload := e.obituary(self)
	audience := e.acquaintances()
	for _, p := range audience {
		e.recount(p, e.culprits) // they come first, so that everyone blames the same rank
		e.summon(p, h, payload)
	}
	e.Flush()
	e.deaf = true // peers now take it that this process touches nothing of theirs
	e.drain(e.listen)
	e.awaitNeighbours(audience)
	e.stop()
	// Other goroutines may still be using windows, so the memory stays.
	e.release(false)
	_, secondary := errors.AsType[*fault.RankError](cause)
	_ = e.Job.Leave(!secondary)
}

// listen is poll for a process that is deaf.
func (e *Engine) listen() bool {
	return e.Shm.Poll() || e.Network.Transport != nil && e.pollNetwork() || e.pollBacklog()
}

// awaitNeighbours waits for those on this host to take in the news, after which they touch none of
// this process's buffers.
func (e *Engine) awaitNeighbours(audience []*peer) {
	deadline := clock() + drainLimit
	for _, p := range audience {
		if !p.near() {
			continue
		}
		for handled := e.Shm.Mark(p.member); !handled() && clock() < deadline; e.listen() {
			if e.Shm.Summon(p.member); e.Group.Members[p.member].Exited(drainNap) {
				break
			}
		}
	}
}

// panicking reports whether the caller runs among the deferred calls of a panic.
func panicking() bool {
	var stack [64]uintptr
	return slices.ContainsFunc(stack[:runtime.Callers(2, stack[:])], func(pc uintptr) bool {
		return runtime.FuncForPC(pc-1).Name() == "runtime.gopanic"
	})
}
