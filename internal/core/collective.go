package core

import (
	"errors"
	"math"
	"slices"

	"github.com/weft-hpc/weft/internal/board"
	"github.com/weft-hpc/weft/internal/fault"
	"github.com/weft-hpc/weft/internal/match"
	"github.com/weft-hpc/weft/internal/sched"
	"github.com/weft-hpc/weft/internal/transport"
)

// Collective is a collective in flight: on the communicator's board if its ranks share a host and
// the board will have it, else with an Executor that wants it, else as a schedule of messages.
type Collective struct {
	board.Collective
	comm     *Comm
	op       *Op
	turn     uint32
	age      int32
	err      error
	onBoard  bool
	executor Executor

	run
}

// Turn returns the collective's place in its communicator's order.
func (x *Collective) Turn() uint32 { return x.turn }

// A turn is also the tag of its messages, which has a bit fewer.
func tagOf(turn uint32) int { return int(turn & math.MaxInt32) }

// turnOf returns the turn nearest the current one that has a tag.
func (c *Comm) turnOf(tag int) uint32 { return c.turn + uint32(int32((uint32(tag)-c.turn)<<1)>>1) }

// Start begins a collective.
func (c *Comm) Start(call *Call) Request {
	e := c.engine
	e.Enter()
	r := c.start(call)
	if e.unflushed {
		e.Flush()
	}
	e.Leave()
	return r
}

// Refuse takes a turn for a call with bad arguments, so that it fails on the ranks that wait for it.
func (c *Comm) Refuse(why error) Request {
	e := c.engine
	e.Enter()
	defer e.Leave()
	if c.closed {
		return Failed(fault.ErrClosed)
	}
	if c.broken == nil {
		c.broadcastAbort(c.turn, refusedBy(c.rank, why))
		c.skipTurn()
		e.Flush()
	}
	return Failed(why)
}

func (c *Comm) skipTurn() {
	if c.openBoard() == nil && c.board != nil {
		c.board.Pass(0)
		c.watchBoard()
	}
	delete(c.doomed, c.turn)
	c.running.Push(nil)
	c.turn++
	c.retire(c.turn - 1)
}

func (c *Comm) start(call *Call) Request {
	if c.closed {
		return Failed(fault.ErrClosed)
	} else if c.broken != nil {
		return Failed(c.broken)
	}
	if c.board == nil {
		if err := c.openBoard(); err != nil {
			c.broadcastAbort(c.turn, &fault.RankError{Rank: c.engine.Roles.Rank(c.engine.Job.Rank), Err: err})
			c.breakDown(err)
			return Failed(err)
		}
	}
	e := c.engine
	x := e.collectives.Get()
	x.Call = sched.Call{
		Kind: call.Kind, Ordered: call.Reducer != nil && call.Op == 0, InPlace: call.InPlace,
		Root: call.Root, Element: call.Element, Bytes: call.Bytes,
	}
	x.Signature, x.Dst, x.Src, x.Reducer = call.signature(), call.Dst, call.Src, call.Reducer
	tried := board.Declined
	if c.board != nil && c.running.Len() == 0 && len(c.doomed) == 0 && c.collective.messages.Empty() && e.trace == nil {
		if tried = c.board.Try(&x.Collective, e.expressPatience/4); tried == board.Finished {
			e.traffic.countBoard(call, c.rank)
			x.Dst, x.Src, x.Reducer = nil, nil, nil
			e.collectives.Put(x)
			c.turn++
			return Request{}
		}
	}
	x.comm, x.op, x.turn = c, e.NewOp(), c.turn
	if e.trace != nil {
		x.trace()
	}
	r := x.op.Request()
	c.running.Push(x)
	c.turn++
	c.pending++
	var doom error
	if len(c.doomed) > 0 {
		doom = c.doomed[x.turn]
		delete(c.doomed, x.turn)
	}
	if c.board != nil {
		x.onBoard = true
		if tried == board.Pending {
			c.board.Own(x)
		}
		taken := tried == board.Pending || c.board.Start(&x.Collective, x)
		if c.watchBoard(); taken {
			e.traffic.countBoard(call, c.rank)
			if doom != nil && !r.ended() {
				x.abortFromAfar(doom)
			}
			return r
		}
		x.onBoard = false
	}
	if doom != nil {
		x.Finish(doom)
		return r
	}
	x.prepare(call)
	if early := c.collective.messages.Message(match.NewKey(match.Any, tagOf(x.turn))); early != nil &&
		early.Value.signature != x.Signature {
		x.Fail(c.disagreement(x.Signature, early.Key.Source(), early.Value.signature))
		x.Finish(nil)
		return r
	}
	for _, executor := range c.executors {
		if x.executor = executor; executor.Start(x) {
			return r
		}
	}
	x.executor = nil
	x.Run(x.schedule(call), nil)
	return r
}

// Finish ends a collective that has no schedule running, with its first failure or else err. The
// caller holds the lock.
func (x *Collective) Finish(err error) {
	c, op := x.comm, x.op
	if x.err != nil {
		err = x.err
	}
	c.running.Set(int(x.turn-c.firstTurn()), nil)
	c.retire(x.turn)
	if !x.onBoard {
		x.run.finish(err)
	}
	x.Dst, x.Src, x.Reducer, x.comm, x.op, x.executor = nil, nil, nil, nil, nil, nil
	x.err, x.age, x.onBoard = nil, 0, false
	c.engine.collectives.Put(x)
	op.End(err)
	c.settle()
}

func (c *Comm) firstTurn() uint32 { return c.turn - uint32(c.running.Len()) }

// at returns the collective in flight for a turn, or nil; and whether the turn has started here.
func (c *Comm) at(turn uint32) (x *Collective, started bool) {
	if i := turn - c.firstTurn(); int(i) < c.running.Len() {
		return c.running.At(int(i)), true
	}
	return nil, int32(turn-c.turn) < 0
}

// retire forgets a turn that has ended, and any messages that came for it and found no receive.
func (c *Comm) retire(turn uint32) {
	if c.deputy != nil {
		c.deputy.Retired(turn)
	}
	for c.running.Len() > 0 && c.running.At(0) == nil {
		c.running.Pop()
	}
	for !c.collective.messages.Empty() {
		entry := c.collective.messages.Message(match.NewKey(match.Any, tagOf(turn)))
		if entry == nil {
			return
		}
		c.engine.discard(entry.Value, c.tooLate())
	}
}

// tooLate is the answer to a message for a turn that has ended.
func (c *Comm) tooLate() error {
	if c.broken != nil {
		return c.broken
	}
	return fault.Mismatch("rank %d ended the collective without the data sent to it", c.rank)
}

// unwanted returns why a collective's message that has no receive never will, or nil.
func (c *Comm) unwanted(key match.Key, signature uint32) error {
	if c.group == nil {
		return nil
	}
	x, started := c.at(c.turnOf(key.Tag()))
	switch {
	case x != nil && x.err == nil && x.Signature != signature:
		err := c.disagreement(x.Signature, key.Source(), signature)
		x.Fail(err)
		return err
	case x != nil:
		return x.err
	case started || c.broken != nil:
		return c.tooLate()
	case c.closed:
		return c.engine.excuse()
	}
	return nil
}

// Fail aborts a collective on every rank, for a reason found on this one. The caller holds the lock.
func (x *Collective) Fail(err error) {
	if x.err == nil {
		if x.comm.broken == nil {
			x.comm.broadcastAbort(x.turn, err)
		}
		x.abort(err)
	}
}

func (c *Comm) broadcastAbort(turn uint32, err error) {
	h := transport.Header{Kind: kindAbort, Context: c.context, A: uint64(match.NewKey(c.rank, tagOf(turn)))}
	payload := EncodeError(err)
	for rank := range c.processes {
		if rank != c.rank {
			c.engine.summon(c.peer(rank), h, payload)
		}
	}
}

// abortFromAfar is abort for another rank's reason. The board shows each rank the disagreements
// that concern it, so there the others are left to succeed.
func (x *Collective) abortFromAfar(err error) {
	if !x.onBoard || !errors.Is(err, fault.ErrMismatch) {
		x.abort(err)
	}
}

// abort makes a collective end with err, once nothing can touch its buffers.
func (x *Collective) abort(err error) {
	if x.err != nil {
		return
	}
	x.err = err
	switch {
	case x.onBoard:
		x.comm.board.Abort(x.turn, err)
	case x.current != nil:
		x.drain()
	case x.executor != nil:
		x.executor.Abort(x, err)
	}
}

// Ended implements board.Owner.
func (x *Collective) Ended(err error) {
	if err != nil && x.err == nil {
		c := x.comm
		if d, ok := errors.AsType[*board.Disagreement](err); ok {
			err = c.disagreement(x.Signature, d.Rank, d.Signature)
		} else if f, ok := errors.AsType[*board.CopyError](err); ok {
			x.err = err // so that the death that this may reveal leaves it be
			err = c.engine.CopyFailure(c.Process(f.Rank), f.Err)
		}
		if x.err = err; c.broken == nil {
			c.broadcastAbort(x.turn, err)
		} else {
			x.err = c.broken
		}
	}
	x.Finish(nil)
}

func (c *Comm) openBoard() (err error) {
	if c.board == nil && c.members != nil {
		e := c.engine
		c.board, err = board.Open(&e.Memory, (*neighbours)(e), c.place, c.members, c.rank)
	}
	return err
}

// watchBoard has the engine poll the board while it is busy.
func (c *Comm) watchBoard() {
	if !c.onBoards && c.board.Busy() {
		c.onBoards = true
		c.engine.boards = append(c.engine.boards, c)
	}
}

func (e *Engine) pollBoards() (worked bool) {
	for i := 0; i < len(e.boards); i++ {
		c := e.boards[i]
		worked = c.board.Poll() || worked
		if !c.board.Busy() {
			c.onBoards = false
			e.boards = slices.Delete(e.boards, i, i+1)
			i--
		}
	}
	return worked
}
