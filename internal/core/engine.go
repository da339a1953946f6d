// Package core is the engine under packages weft, nbc and rma: it matches messages, runs their
// protocols and the collectives' schedules, waits, and deals with failure.
//
// One lock guards all of a process's engine. A goroutine that waits becomes the driver and polls
// with the lock held, stepping aside for any that wants it; the other waiters park. While nobody
// waits, a timer and the helper stand in (background.go).
//
// Methods say so if their caller must hold the lock, which unexported ones assume.
package core

import (
	"sync/atomic"

	"github.com/weft-hpc/weft/internal/boot"
	"github.com/weft-hpc/weft/internal/config"
	"github.com/weft-hpc/weft/internal/host"
	"github.com/weft-hpc/weft/internal/network"
	"github.com/weft-hpc/weft/internal/pool"
	"github.com/weft-hpc/weft/internal/reach"
	"github.com/weft-hpc/weft/internal/sched"
	"github.com/weft-hpc/weft/internal/transport"
	"github.com/weft-hpc/weft/internal/transport/shm"
)

// Engine is one process's share of a job.
type Engine struct {
	mu     lock
	wanted atomic.Int32 // goroutines blocked on mu

	// These do not change after Start.
	Settings config.Settings
	Job      *boot.Job
	Group    *host.Group
	Roles    Roles
	Shm      *shm.Transport
	Network  network.Network // zero on one host
	Memory   reach.Memory
	world    *Comm
	farewell *Comm // for the barrier that ends the job
	tuning   sched.Tuning
	quota    int // bytes of unreceived messages that each peer may have here
	crowded  bool
	trace    *tracer // nil unless WEFT_TRACE is set

	peers   []*peer // by process, made on first use
	backlog []*peer // those whose outbox is not empty
	comms   map[uint64]*Comm
	recent  *Comm   // the last one that a message was for
	boards  []*Comm // those whose board is busy
	copies  copies  // same-host transfers that have pieces to claim

	handshakes map[uint32]*Op // transfers in a rendezvous, by number
	offers     map[offerID]*message
	nextNumber uint32
	claimWords claimWords

	creating    []origin // of the communicators being made
	nextContext uint64
	executors   []func(*Comm) (Executor, error)
	service     Service
	releases    []func()

	ops         pool.List[Op]
	messages    pool.List[message]
	outgoings   pool.List[outgoing]
	collectives pool.List[Collective]
	pending     int    // operations that have not ended
	completions uint64 // operations that have

	// The header and payload of the control message being sent. They are not on the stack because
	// what a transport is given escapes.
	header  transport.Header
	control [64]byte

	cork
	waiting
	background
	fate
	traffic traffic
}

// Enter takes the engine's lock.
func (e *Engine) Enter() {
	if !e.mu.TryLock() {
		e.contend()
	}
}

func (e *Engine) contend() {
	e.wanted.Add(1)
	e.mu.Lock()
	e.wanted.Add(-1)
}

// Leave releases the lock on the way back to the program, and sees to it that whatever is
// unfinished goes on.
func (e *Engine) Leave() {
	e.calls++
	if !e.ticking || e.attentive || e.sleeping || e.watchers > 0 {
		e.handOver()
	}
	e.mu.Unlock()
}

// poll does the work that is ready, and reports whether there was any.
func (e *Engine) poll() bool {
	e.polls++
	if e.trace != nil {
		e.trace.pollBegan = e.trace.Now()
	}
	worked := e.Shm.Poll()
	if e.Network.Transport != nil && e.pollNetwork() {
		worked = true
	}
	if len(e.boards) > 0 && e.pollBoards() {
		worked = true
	}
	if e.copies.any() {
		e.pollCopies()
		worked = true
	}
	if e.serviceBusy && e.service.Poll() {
		worked = true
	}
	if len(e.backlog) > 0 && e.pollBacklog() {
		worked = true
	}
	if e.unflushed {
		e.Flush()
	}
	if e.trace != nil && worked {
		e.tracePoll()
	}
	return worked
}

func (e *Engine) pollNetwork() bool {
	e.unwatchNetwork()
	return e.Network.Poll()
}

// Poll does the work that is ready, and reports whether there was any. The caller holds the lock.
func (e *Engine) Poll() bool {
	if e.stopped || !e.poll() {
		return false
	}
	e.counters.ByCaller++
	return true
}

// busy reports whether anything here is waiting for a peer or for a poll.
func (e *Engine) busy() bool {
	return e.pending > 0 || len(e.backlog) > 0 || len(e.boards) > 0 || e.serviceBusy || e.serving > 0
}
