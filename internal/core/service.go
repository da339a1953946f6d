package core

import (
	"github.com/weft-hpc/weft/internal/match"
	"github.com/weft-hpc/weft/internal/transport"
)

// Service is a protocol above the engine that has its own kinds of message: the windows. The engine
// calls it with the lock held, except for Close.
type Service interface {
	// Place returns the h.Length bytes where a long message's payload belongs, or nil.
	Place(process int, h *transport.Header) []byte

	// Receive handles a message. Its arguments are valid during the call.
	Receive(process int, h *transport.Header, payload []byte)

	// Poll is called while SetServiceBusy is on, and reports whether it did anything.
	Poll() bool

	// Lost fails what involves a process that is dead, or every process if that is -1.
	Lost(process int, err error)

	// Survey visits the operations that it has started and not ended.
	Survey(visit Pending)

	// Close completes this rank's operations, before it leaves the job.
	Close()

	// Stop releases what peers could reach. The network is about to close.
	Stop()
}

// Service returns what Start was given.
func (e *Engine) Service() Service { return e.service }

// SetServiceBusy says whether the Service has work to poll for. The caller holds the lock.
func (e *Engine) SetServiceBusy(busy bool) { e.serviceBusy = busy }

// Serve adjusts the number of windows that peers reach by messages, and the number of those that
// want the helper standing by in every phase. The caller holds the lock.
func (e *Engine) Serve(windows, insisting int) {
	e.serving += windows
	e.insisting += insisting
	e.reconsider()
}

// Share lets any goroutines that want the lock, which the caller holds, have it for a moment.
func (e *Engine) Share() {
	if e.wanted.Load() != 0 {
		e.stepAside()
	}
}

// Helping reports whether the poll in progress is made for a program that is away.
func (e *Engine) Helping() bool { return e.helping }

// WaitOn wakes a member's helper unless the member is polling, and lets it have this core if they
// must share one. The caller holds the lock.
func (e *Engine) WaitOn(member int) {
	if e.Shm.Summon(member); e.crowded {
		yield()
	}
}

// AwaitAnyone counts waits, outside the engine, that any other rank could end. While there are some,
// the engine finds out whether the communicator is Deserted. The caller holds the lock.
func (c *Comm) AwaitAnyone(delta int) {
	if c.anyone += delta; c.anyone == 0 {
		c.anyoneAge = 0
	}
}

// Deserted returns an error if a rank is dead or all the others have closed. The caller holds the lock.
func (c *Comm) Deserted() error {
	if !c.troubled {
		return nil
	}
	return c.absence(match.Any)
}

// Crowded reports whether the processes on this machine outnumber its cores.
func (e *Engine) Crowded() bool { return e.crowded }

// Exited reports whether a member of this host's group has exited. It needs no lock and asks the
// kernel, for callers that hold up the helper.
func (e *Engine) Exited(member int) bool { return e.Group.Members[member].Exited(0) }

// neighbours is the Engine as a board sees it.
type neighbours Engine

func (n *neighbours) Wake(member int) { n.Shm.Wake(member) }

func (n *neighbours) Dead(member int) bool { return (*Engine)(n).Exited(member) }
