package core

import (
	"fmt"
	"slices"
	"time"

	"github.com/weft-hpc/weft/internal/fault"
	"github.com/weft-hpc/weft/internal/match"
	"github.com/weft-hpc/weft/internal/transport"
)

// Some waits can never end, though nobody has died and no message says so: the peer has closed the
// communicator, or is in another collective and waiting too. So an operation that has waited a
// while asks the ranks that it waits for. This costs nothing until then, and spares closing ranks
// from telling everyone.

const (
	inquiryInterval = 100 * time.Millisecond

	// An operation asks in its second interval, and then once in this many.
	askEvery = 10
)

// due ages an operation by an interval, and reports whether it should ask now.
func due(age *int32) bool {
	*age++
	return *age%askEvery == 2
}

// inquire does a round of asking, if one is due.
func (e *Engine) inquire(now time.Duration) {
	if now < e.nextInquiry || e.stopped {
		return
	}
	e.nextInquiry = now + inquiryInterval
	for _, c := range e.comms {
		if c.pending+c.anyone > 0 && c != e.farewell {
			c.inquire()
		}
	}
	// Ranks that have taken a live one for dead leave without the barrier.
	if c := e.farewell; e.over && c.running.Len() > 0 && due(&c.anyoneAge) {
		c.breakDown(fault.ErrClosed)
	}
	e.Flush()
}

func (c *Comm) inquire() {
	if c.anyone > 0 && due(&c.anyoneAge) {
		c.ask(c.firstPresent(), nil)
	}
	if s := &c.shrinking; s.sitting != nil && due(&s.age) {
		c.remind()
	}
	var asked map[int]bool
	for _, queue := range [...]*match.Queue[*Op]{&c.user.receives, &c.probes} {
		for entry := range queue.All() {
			rank := entry.Key.Source()
			if !due(&entry.Value.age) || asked[rank] {
				continue
			}
			if asked == nil {
				asked = map[int]bool{}
			}
			if asked[rank] = true; rank == match.Any {
				rank = c.firstPresent()
			}
			c.ask(rank, nil)
		}
	}
	for i := range c.running.Len() {
		if x := c.running.At(i); x != nil && x.err == nil && due(&x.age) {
			x.inquire()
		}
	}
	if c.troubled {
		c.reviewBoard()
		c.askReceivers()
	}
}

// askReceivers asks after the offers that nobody has taken, in case they lie with a rank that will
// never have the communicator.
func (c *Comm) askReceivers() {
	if !due(&c.sendersAge) {
		return
	}
	asked := map[*peer]bool{}
	for _, op := range c.engine.handshakes {
		if op.comm == c && op.sending && !asked[op.peer] {
			asked[op.peer] = true
			c.ask(slices.Index(c.processes, int32(op.peer.process)), nil)
		}
	}
}

func (x *Collective) inquire() {
	c := x.comm
	switch {
	case c.closed || x.executor != nil && !x.withDeputy() && !x.shortcut.allowed:
		for rank := range c.processes {
			c.ask(rank, x)
		}
	case x.onBoard:
		if turn, rank, ok := c.board.Awaited(); ok && turn == x.turn {
			c.ask(rank, nil)
		}
	default:
		for _, r := range x.transfers {
			if !r.ended() && r.op.entry.Queued() {
				c.ask(r.op.entry.Key.Source(), x)
			}
		}
	}
}

// ask finds out whether a rank has closed the communicator, and how it stands with x if not nil.
func (c *Comm) ask(rank int, x *Collective) {
	if rank == c.rank || rank == c.Size() {
		return
	}
	h := transport.Header{Kind: kindAsk, Context: c.context, A: uint64(match.NewKey(rank, 0))}
	if x != nil {
		h.Flags, h.A = flagCollective, uint64(match.NewKey(rank, tagOf(x.turn)))
		h.B = uint64(x.Signature)<<32 | uint64(c.rank)
		if c.closed {
			h.Flags |= flagClosing
		}
	}
	c.engine.summon(c.peer(rank), h, encode(c.engine, c.origin))
}

// questioned returns the communicator that a peer asks about, or nil if this rank has closed it or
// will never have it: a death can fail Split here and let it succeed there.
func (e *Engine) questioned(context uint64, from origin) *Comm {
	c := e.comm(context)
	if c != nil && c.group == nil && !slices.Contains(e.creating, from) {
		c.dissolve()
		e.tombs.add(c)
		return nil
	}
	return c
}

func (e *Engine) askArrived(p *peer, h *transport.Header, payload []byte) {
	answer := transport.Header{Context: h.Context, A: h.A}
	c := e.questioned(h.Context, decode[origin](payload))
	switch {
	case c != nil && c.group == nil:
		return
	case c == nil:
		answer.Kind = kindClosed
		e.tell(p, answer, nil)
		return
	case c.shrinking.sitting != nil:
		c.call(p, kindCanvass)
	}
	if h.Flags&flagCollective == 0 {
		return
	}
	turn, theirs, asker := c.turnOf(match.Key(h.A).Tag()), uint32(h.B>>32), int(uint32(h.B))
	switch x, started := c.at(turn); {
	case x != nil:
		if x.Signature != theirs {
			x.Fail(c.disagreement(x.Signature, asker, theirs))
		}
	case c.broken != nil:
		answer.Kind = kindAbort
		e.tell(p, answer, EncodeError(c.broken))
	case started:
		answer.Kind = kindFinished
		e.tell(p, answer, nil)
	case h.Flags&flagClosing != 0:
		answer.Kind = kindAbort
		e.tell(p, answer, EncodeError(fmt.Errorf("%w before rank %d had started the collective", fault.ErrClosed, c.rank)))
	}
}

// answerArrived handles what a rank says of itself or of a turn, asked or not.
func (c *Comm) answerArrived(h *transport.Header, payload []byte) {
	rank, turn := match.Key(h.A).Source(), c.turnOf(match.Key(h.A).Tag())
	x, started := c.at(turn)
	switch {
	case h.Kind == kindAbort && x != nil && c.closed:
		x.Fail(DecodeError(payload)) // the others cannot finish without this rank
	case h.Kind == kindAbort && x != nil:
		x.abortFromAfar(DecodeError(payload))
	case h.Kind == kindAbort && !started:
		if c.doomed == nil {
			c.doomed = map[uint32]error{}
		}
		if c.doomed[turn] == nil {
			c.doomed[turn] = DecodeError(payload)
		}
	case c.group == nil || c.CheckRank(rank) != nil:
	case h.Kind == kindHalt:
		c.halt(turn, DecodeError(payload))
	case h.Kind == kindClosed:
		if c.closedBy == nil {
			c.closedBy = map[int]bool{}
		}
		c.closedBy[rank] = true
		c.review()
	case h.Kind == kindFinished && x != nil:
		// Whatever it sent came before its answer.
		if c.collective.receives.Receive(match.NewKey(rank, tagOf(turn))) != nil {
			x.Fail(fault.Mismatch("rank %d ended a collective without sending what rank %d's %s needs",
				rank, c.rank, callName(x.Signature)))
		}
	}
}
