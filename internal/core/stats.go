package core

import (
	"github.com/weft-hpc/weft/internal/sched"
	"github.com/weft-hpc/weft/internal/transport"
	"github.com/weft-hpc/weft/progress"
)

// Traffic counts what a rank has started one way; see weft.Traffic.
type Traffic struct {
	Messages, Bytes               uint64
	CollectiveBytes               uint64
	WindowOperations, WindowBytes uint64
}

type traffic struct{ near, far Traffic }

func (t *traffic) towards(p *peer) *Traffic {
	if p.near() {
		return &t.near
	}
	return &t.far
}

func (t *traffic) count(p *peer, bytes int, collective bool) {
	way := t.towards(p)
	way.Messages++
	way.Bytes += uint64(bytes)
	if collective {
		way.CollectiveBytes += uint64(bytes)
	}
}

// countBoard counts a rank's input to a collective that needs no messages.
func (t *traffic) countBoard(call *Call, rank int) {
	input := call.Src
	if call.Kind == sched.Bcast && call.Root == rank {
		input = call.Dst
	}
	t.near.CollectiveBytes += uint64(len(input))
}

// CountWindow counts a one-sided operation on a process's memory. The caller holds the lock.
func (e *Engine) CountWindow(process, bytes int) {
	way := e.traffic.towards(e.peer(process))
	way.WindowOperations++
	way.WindowBytes += uint64(bytes)
}

// Stats are an engine's counters.
type Stats struct {
	Near, Far Traffic
	Network   string // empty on one host
	Transport transport.Stats
	Progress  progress.Counters
}

// Stats returns the counters so far.
func (e *Engine) Stats() Stats {
	e.Enter()
	defer e.unlock()
	s := Stats{Near: e.traffic.near, Far: e.traffic.far, Progress: e.counters}
	if e.Network.Transport != nil && !e.stopped {
		s.Network, s.Transport = e.Network.Traits().Name, e.Network.Stats()
	}
	return s
}
