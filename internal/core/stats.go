package core

import (
	"github.com/weft-hpc/weft/internal/transport"
	"github.com/weft-hpc/weft/progress"
)

// Traffic counts the messages that a rank has sent one way, those inside collectives included.
type Traffic struct{ Messages, Bytes uint64 }

type traffic struct{ near, far Traffic }

func (t *traffic) count(p *peer, bytes int) {
	way := &t.far
	if p.near() {
		way = &t.near
	}
	way.Messages++
	way.Bytes += uint64(bytes)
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
