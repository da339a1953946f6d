package core

import (
	"github.com/weft-hpc/weft/internal/board"
	"github.com/weft-hpc/weft/internal/fault"
	"github.com/weft-hpc/weft/internal/match"
	"github.com/weft-hpc/weft/internal/mem"
	"github.com/weft-hpc/weft/internal/pool"
	"github.com/weft-hpc/weft/internal/sched"
)

// run is the state of a collective that follows a schedule.
type run struct {
	current   *sched.Schedule
	then      func(error)
	round     int
	transfers []Request // of this round
	waiting   int       // for that many of them, and one more while the round is being changed
	shortcut  shortcut

	buffers  [][]byte
	reducers []board.Reducer
	borrowed []*pool.Buffer
	grown    mem.Slices // the caller's, to be given the buffers that receives made
}

// scheduleCache keeps the schedules of a communicator's recent calls.
type scheduleCache struct {
	lastCall sched.Call
	last     *sched.Schedule
	all      map[sched.Call]*sched.Schedule

	packed struct {
		call     sched.Call
		lengths  []int
		schedule *sched.Schedule
	}
}

const cachedSchedules = 256

// schedule returns this rank's schedule for a call.
func (c *Comm) schedule(call sched.Call) *sched.Schedule {
	cache := &c.schedules
	if cache.last != nil && cache.lastCall == call {
		return cache.last
	}
	s := cache.all[call]
	if s == nil {
		if cache.all == nil || len(cache.all) == cachedSchedules {
			cache.all = map[sched.Call]*sched.Schedule{}
		}
		s = sched.Build(call, c.rank, c.topology, c.engine.tuning)
		cache.all[call] = s
	}
	cache.lastCall, cache.last = call, s
	return s
}

func (x *Collective) schedule(call *Call) *sched.Schedule {
	c := x.comm
	switch {
	case call.Plan != nil:
		return &call.Plan.Schedule
	case x.Kind == sched.Allgatherv && call.Grow:
		// With no lengths to go by, it is an exchange in which each rank sends one slice to all.
		return c.schedule(sched.Call{Kind: sched.Alltoallv, Element: x.Element})
	case x.Kind == sched.Allgatherv && sched.NeedsLengths(x.Call, c.topology, c.engine.tuning):
		return c.packedSchedule(x.Call, call.Dsts)
	}
	return c.schedule(x.Call)
}

// packedSchedule returns the schedule of an Allgatherv that depends on every block's length.
func (c *Comm) packedSchedule(call sched.Call, blocks mem.Slices) *sched.Schedule {
	cache := &c.schedules.packed
	if cache.lengths == nil {
		cache.lengths = make([]int, c.Size())
	}
	known := cache.call == call
	for rank, length := range cache.lengths {
		cache.lengths[rank] = len(blocks.Bytes(rank))
		known = known && length == cache.lengths[rank]
	}
	if !known {
		cache.call, cache.schedule = call, sched.BuildUneven(call, cache.lengths, c.rank, c.topology, c.engine.tuning)
	}
	return cache.schedule
}

// prepare fills the table of the buffers that schedules name.
func (x *Collective) prepare(call *Call) {
	if call.Plan != nil {
		x.buffers, x.reducers = append(x.buffers, call.Plan.Buffers...), call.Plan.Reducers
		return
	}
	x.buffers = append(x.buffers, nil, call.Dst, call.Src)
	if call.Kind < sched.Gatherv {
		return
	}
	if call.Grow {
		x.grown = call.Dsts
	}
	for rank := range max(call.Dsts.Len(), call.Srcs.Len()) {
		var dst []byte
		src := call.Src
		if call.Dsts.Len() > 0 && !call.Grow {
			dst = call.Dsts.Bytes(rank)
		}
		if call.Srcs.Len() > 0 {
			src = call.Srcs.Bytes(rank)
		}
		if call.InPlace && call.Kind == sched.Alltoallv && rank != x.comm.rank {
			// What arrives may land on what has yet to leave.
			src = x.borrow(len(src), src)
		}
		x.buffers = append(x.buffers, dst, src)
	}
}

// borrow returns n bytes, starting with a copy of data, that last as long as the collective.
func (r *run) borrow(n int, data []byte) []byte {
	b := pool.Borrow(n)
	r.borrowed = append(r.borrowed, b)
	mem.Copy(b.Bytes, data)
	return b.Bytes
}

func (r *run) finish(err error) {
	if err == nil {
		for rank := range r.grown.Len() {
			r.grown.Set(rank, r.buffers[sched.DstOf(rank)])
		}
	}
	for _, b := range r.borrowed {
		b.Return()
	}
	r.shortcut = shortcut{}
	clear(r.buffers)
	clear(r.borrowed)
	r.buffers, r.borrowed, r.reducers, r.grown = r.buffers[:0], r.borrowed[:0], nil, mem.Slices{}
}

// Run follows a schedule under the collective's turn. When that ends, it calls then with the
// collective's failure, if any; or, if then is nil, finishes it. The caller holds the lock.
func (x *Collective) Run(s *sched.Schedule, then func(error)) {
	x.current, x.then, x.round, x.waiting = s, then, 0, 1
	if s.Scratch > 0 {
		x.buffers[sched.Scratch] = x.borrow(s.Scratch, nil)
	}
	x.advance()
}

// advance counts off one thing that the round waits for, and starts the next rounds when it can.
func (x *Collective) advance() {
	for x.waiting--; x.waiting == 0; x.waiting-- {
		clear(x.transfers)
		x.transfers = x.transfers[:0]
		if x.err != nil || x.round == len(x.current.Rounds) {
			then := x.then
			if x.current, x.then = nil, nil; then != nil {
				then(x.err)
			} else {
				x.Finish(nil)
			}
			return
		}
		steps := x.current.Rounds[x.round]
		x.round++
		x.waiting, x.age = 1, 0
		for i := 0; i < len(steps) && x.err == nil; i++ {
			x.do(&steps[i])
		}
	}
}

func (x *Collective) bytes(ref sched.Ref) []byte {
	switch ref.Length {
	case 0:
		return nil
	case sched.Whole:
		return x.buffers[ref.Buffer]
	}
	return x.buffers[ref.Buffer][ref.Offset:][:ref.Length]
}

// grows reports whether a step that writes ref must make the buffer.
func (x *Collective) grows(ref sched.Ref) bool { return x.grown.Len() > 0 && ref.Length == sched.Whole }

func (x *Collective) do(step *sched.Step) {
	c := x.comm
	switch step.Action {
	case sched.Send:
		if c.troubled && !x.shortcut.allowed {
			if err := c.absence(step.Peer); err != nil {
				x.Fail(err)
				return
			}
		}
		if op := c.send(x.bytes(step.From), c.peer(step.Peer), tagOf(x.turn), x); op != nil {
			x.track(op)
		}
	case sched.Recv:
		if x.shortcut.taken {
			return
		}
		op := c.newTransfer(x.bytes(step.To), x)
		op.grow, op.into = x.grows(step.To), int32(step.To.Buffer)
		x.track(op)
		c.receive(op, &c.collective, match.NewKey(step.Peer, tagOf(x.turn)))
	case sched.Copy:
		from := x.bytes(step.From)
		if x.grows(step.To) {
			x.buffers[step.To.Buffer] = mem.Make(len(from))
		}
		x.beforeWork(len(from))
		mem.Copy(x.bytes(step.To), from)
	case sched.Combine:
		x.combine(step)
	case sched.Identity:
		x.Reducer.Identity(x.bytes(step.To))
	}
}

// beforeWork starts the round's sends ahead of a local step on n bytes that would delay them.
func (x *Collective) beforeWork(n int) {
	if n >= 16<<10 {
		x.comm.engine.Flush()
	}
}

func (x *Collective) combine(step *sched.Step) {
	reducer := x.Reducer
	if x.reducers != nil {
		reducer = x.reducers[step.Operator]
	}
	dst, left, right := x.bytes(step.To), x.bytes(step.From), x.bytes(step.With)
	x.beforeWork(len(dst))
	piece := max(mem.Piece/x.Element, 1) * x.Element
	for at := 0; at < len(dst); at += piece {
		end := min(at+piece, len(dst))
		reducer.Combine(dst[at:end], left[at:end], right[at:end])
	}
}

func (x *Collective) track(op *Op) {
	x.waiting++
	x.transfers = append(x.transfers, op.Request())
}

// check returns an error unless a message is what one of the collective's receives expects.
func (x *Collective) check(op *Op, rank, length int, signature uint32) error {
	switch {
	case signature != x.Signature:
		return x.comm.disagreement(x.Signature, rank, signature)
	case length != len(op.buf):
		return fault.Mismatch("in %s, rank %d sent %d bytes where rank %d expects %d",
			callName(signature), rank, length, x.comm.rank, len(op.buf))
	}
	return nil
}

func (x *Collective) transferEnded(op *Op, err error) {
	if op.grow {
		x.buffers[op.into] = op.buf
	}
	if op.sending && x.shortcut.allowed {
		err = nil
	}
	op.End(nil)
	if err != nil {
		x.Fail(err)
	}
	x.advance()
}

// drain takes back the round's transfers that are not under way. The rest run their course.
func (x *Collective) drain() {
	x.waiting++
	for _, r := range x.transfers {
		switch {
		case r.ended():
		case r.op.entry.Queued():
			r.op.withdraw(x.err)
		case r.op.sending && r.op.enrolled():
			r.op.recall(0)
		}
	}
	x.advance()
}
