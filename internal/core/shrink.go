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
	return c.create(origin{parent: c.context, shrink: 1}, func() (identity, *group, error) {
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
	kind := kindReport
	if c.shrinking.chair == c.rank {
		kind = kindCanvass
	}
	for _, process := range c.awaitedInShrink() {
		c.call(c.engine.peer(process), kind)
	}
}

// call tells a peer that this rank is in Shrink.
func (c *Comm) call(p *peer, kind uint8) {
	e := c.engine
	e.recount(p, e.deaths)
	e.summon(p, transport.Header{Kind: kind, Context: c.context, A: c.shrinking.round, B: uint64(c.turn)}, encode(e, c.origin))
}

// remind repeats what a long Shrink has said, also to the ranks that may be waiting to send here.
func (c *Comm) remind() {
	c.canvass()
	called := map[*peer]bool{}
	for entry := range c.user.messages.All() {
		if m := entry.Value; m.offered && !called[m.peer] {
			called[m.peer] = true
			c.call(m.peer, kindCanvass)
		}
	}
}

func (c *Comm) awaitedInShrink() (processes []int) {
	if chair := c.shrinking.chair; chair != c.rank {
		return []int{c.Process(chair)}
	}
	for rank := range c.processes {
		if c.awaitsReport(rank) {
			processes = append(processes, c.Process(rank))
		}
	}
	return processes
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
	e.recount(p, e.deaths)
	h := transport.Header{Kind: kindVerdict, Context: context, A: v.round}
	e.summon(p, h, slices.Concat(mem.Borrow(&v.identity), mem.Bytes(v.out)))
}

// canvassArrived answers a report, or the chair's call for one.
func (e *Engine) canvassArrived(p *peer, h *transport.Header, payload []byte) {
	c, v := e.questioned(h.Context, decode[origin](payload)), e.tombs.verdict(h.Context)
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
	if c != nil && c.group != nil && h.A > c.shrinking.round {
		c.forestall(uint32(h.B), p)
	}
}

// forestall fails what waits for a peer that is itself waiting, in Shrink, for this rank: the
// collectives from its next turn on and, after a death, the unmatched transfers with it.
func (c *Comm) forestall(from uint32, p *peer) {
	rank := slices.Index(c.processes, int32(p.process))
	for turn := c.firstTurn(); turn != c.turn; turn++ {
		if x, _ := c.at(turn); x != nil && int32(turn-from) >= 0 {
			x.abort(fault.Mismatch("rank %d called Shrink where rank %d called %s", rank, c.rank, callName(x.Signature)))
		}
	}
	if c.broken == nil {
		return
	}
	c.failReceives(func(op *Op) error {
		if op.entry.Key.Source() == rank {
			return c.broken
		}
		return nil
	}, &c.user.receives, &c.probes)
	for _, op := range c.engine.handshakes {
		if op.comm == c && op.peer == p && op.sending && op.parent == nil {
			op.recall(0)
		}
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
