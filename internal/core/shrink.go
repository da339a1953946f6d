package core

import (
	"slices"

	"github.com/weft-hpc/weft/internal/fault"
	"github.com/weft-hpc/weft/internal/mem"
	"github.com/weft-hpc/weft/internal/transport"
)

// Shrink cannot use collectives, which a death breaks. Instead each rank reports to the chair: the
// lowest rank that it does not know to be out, that is, dead or done with the communicator. Once the
// chair has heard from all who are not out, it sends them its verdict.
//
// If the chair dies, the next rank takes over. It cannot contradict a verdict that reached anyone
// alive, because it needs a report from each of them, and one who has a verdict gives that instead.

// shrinking is a communicator's part in those agreements, whose rounds count from 1.
type shrinking struct {
	round    uint64
	sitting  *Op            // ends with the round's verdict
	chair    int            // the rank last reported to
	unheard  int            // the chair has heard from the ranks before this one
	reported map[int]uint64 // by process, its latest round
	excused  map[int]bool   // the processes that have closed the communicator
	verdict  *verdict       // the latest
	age      int32
}

type verdict struct {
	round uint64
	identity
	out []int32 // sorted processes, dead ghosts included
}

// Shrink returns a communicator of the ranks that are left.
func (c *Comm) Shrink() (*Comm, error) {
	return c.create(func() (identity, *group, error) {
		e, s := c.engine, &c.shrinking
		if c.closed {
			return identity{}, nil, fault.ErrClosed
		} else if s.sitting != nil {
			return identity{}, nil, fault.Invalid("another goroutine is in Shrink on this communicator")
		}
		s.round++
		s.sitting, s.chair, s.unheard, s.age = e.NewOp(), -1, 0, 0
		r := s.sitting.Request()
		c.pending++
		c.deliberate()
		e.Flush()
		if err := e.Await(r); err != nil {
			return identity{}, nil, err
		}
		left := slices.DeleteFunc(slices.Clone(c.processes), s.verdict.excludes)
		for _, process := range s.verdict.out {
			e.Roles.dismiss(int(process))
		}
		return s.verdict.identity, e.newGroup(left), nil
	})
}

func (v *verdict) excludes(process int32) bool {
	_, out := slices.BinarySearch(v.out, process)
	return out
}

func (c *Comm) out(rank int) bool {
	process := c.Process(rank)
	return c.engine.Failure(process) != nil || c.shrinking.excused[process]
}

// deliberate takes a Shrink in progress as far as what is known allows.
func (c *Comm) deliberate() {
	s := &c.shrinking
	if s.sitting == nil {
		return
	}
	chair := max(s.chair, 0)
	for chair != c.rank && c.out(chair) {
		chair++
	}
	successor, changed := chair > 0, chair != s.chair
	if s.chair = chair; changed && (chair != c.rank || successor) {
		c.canvass()
	}
	if chair != c.rank {
		return
	}
	for ; s.unheard < c.Size(); s.unheard++ {
		if c.awaitsReport(s.unheard) {
			return
		}
	}
	c.proclaim(c.decide())
}

func (c *Comm) awaitsReport(rank int) bool {
	return rank != c.rank && !c.out(rank) && c.shrinking.reported[c.Process(rank)] != c.shrinking.round
}

// canvass reports to the chair or, in the chair, asks after the reports that are missing.
func (c *Comm) canvass() {
	e, s := c.engine, &c.shrinking
	h := transport.Header{Kind: kindCanvass, Context: c.context, A: s.round}
	if s.chair == c.rank {
		for rank := range c.processes {
			if c.awaitsReport(rank) {
				e.summon(c.peer(rank), h, nil)
			}
		}
		return
	}
	h.Kind = kindReport
	e.recountDeaths(c.peer(s.chair))
	e.summon(c.peer(s.chair), h, nil)
}

func (c *Comm) decide() *verdict {
	e := c.engine
	v := &verdict{round: c.shrinking.round, identity: e.propose(c.Size())}
	for rank, process := range c.processes {
		if c.out(rank) {
			v.out = append(v.out, process)
		}
	}
	for _, process := range e.deaths {
		if e.Roles.Ghost(process) {
			v.out = append(v.out, int32(process))
		}
	}
	slices.Sort(v.out)
	return v
}

// proclaim ends the round. The chair passes the verdict on, whoever reached it.
func (c *Comm) proclaim(v *verdict) {
	s := &c.shrinking
	for rank := range c.processes {
		if s.chair == c.rank && rank != c.rank && !c.out(rank) {
			c.engine.sendVerdict(c.peer(rank), c.context, v)
		}
	}
	if s.verdict = v; v.excludes(c.processes[c.rank]) {
		c.adjourn(c.engine.blame(c.engine.Job.Rank, errOutcast))
	} else {
		c.adjourn(nil)
	}
}

// adjourn ends a Shrink, if one is in progress.
func (c *Comm) adjourn(err error) {
	if op := c.shrinking.sitting; op != nil {
		c.shrinking.sitting = nil
		op.End(err)
		c.settle()
	}
}

func (e *Engine) sendVerdict(p *peer, context uint64, v *verdict) {
	e.recountDeaths(p)
	h := transport.Header{Kind: kindVerdict, Context: context, A: v.round}
	e.summon(p, h, slices.Concat(mem.Borrow(&v.identity), mem.Bytes(v.out)))
}

// canvassArrived answers a report, or the chair's call for one.
func (e *Engine) canvassArrived(p *peer, h *transport.Header) {
	c, v := e.comm(h.Context), e.tombs.verdict(h.Context)
	if c != nil {
		v = c.shrinking.verdict
	}
	switch {
	case v != nil && v.round == h.A:
		e.sendVerdict(p, h.Context, v)
	case c == nil || c.closed:
		e.tell(p, transport.Header{Kind: kindExcused, Context: h.Context}, nil)
	case h.Kind == kindReport:
		if c.shrinking.reported == nil {
			c.shrinking.reported = map[int]uint64{}
		}
		c.shrinking.reported[p.process] = h.A
		c.deliberate()
	}
}

// rulingArrived handles the answers to those.
func (e *Engine) rulingArrived(p *peer, h *transport.Header, payload []byte) {
	c := e.comms[h.Context]
	if c == nil || c.shrinking.sitting == nil {
		return
	}
	switch s := &c.shrinking; {
	case h.Kind == kindExcused:
		if s.excused == nil {
			s.excused = map[int]bool{}
		}
		s.excused[p.process] = true
		c.deliberate()
	case h.A == s.round:
		v := &verdict{round: h.A, identity: decode[identity](payload)}
		rest := payload[min(len(payload), mem.SizeOf[identity]()):]
		v.out = make([]int32, len(rest)/mem.SizeOf[int32]())
		copy(mem.Bytes(v.out), rest)
		c.proclaim(v)
	}
}
