package sched

import (
	"slices"
	"sync"
)

// builders keeps the room for steps between builds, so that a schedule is allocated at its exact size.
var builders = sync.Pool{New: func() any { return new(builder) }}

// builder collects one rank's steps. Every algorithm returns with its transfers waited for.
type builder struct {
	element  int
	ordered  bool
	datagram bool
	oneHost  bool // the whole communicator is on one host

	steps    []Step
	ends     []int // where each finished round ends in steps
	inFlight int   // transfers in the open round
	used     int   // Scratch is a stack, of which this much is taken
	scratch  int   // the most that was ever taken
}

func (b *builder) send(g group, member int, from Ref) {
	b.steps = append(b.steps, Step{Action: Send, Peer: g.rank(member), From: from})
	b.inFlight++
}

func (b *builder) recv(g group, member int, to Ref) {
	b.steps = append(b.steps, Step{Action: Recv, Peer: g.rank(member), To: to})
	b.inFlight++
}

func (b *builder) copy(to, from Ref) {
	if to != from && to.Length != 0 {
		b.steps = append(b.steps, Step{Action: Copy, To: to, From: from})
	}
}

func (b *builder) combine(to, left, right Ref) {
	if to.Length != 0 {
		b.steps = append(b.steps, Step{Action: Combine, To: to, From: left, With: right})
	}
}

// wait makes later steps wait for the transfers so far.
func (b *builder) wait() {
	if b.inFlight > 0 {
		b.ends = append(b.ends, len(b.steps))
		b.inFlight = 0
	}
}

// throttle waits if the round has its fill of transfers.
func (b *builder) throttle() {
	if b.inFlight >= maxInFlight {
		b.wait()
	}
}

// alloc takes Scratch. Reductions take only whole elements, which keeps them aligned.
func (b *builder) alloc(length int) Ref {
	r := Ref{Scratch, b.used, length}
	b.used += length
	b.scratch = max(b.scratch, b.used)
	return r
}

// release waits, and gives back the Scratch taken since b.used was mark.
func (b *builder) release(mark int) {
	b.wait()
	b.used = mark
}

// alternating returns two buffers that take turns, for receiving into one while sending the other.
// Each takes Scratch only if it is used.
func (b *builder) alternating(capacity int) func(turn, length int) Ref {
	var buffers [2]Ref
	return func(turn, length int) Ref {
		if buffers[turn%2].Length == 0 {
			buffers[turn%2] = b.alloc(capacity)
		}
		return buffers[turn%2].slice(0, length)
	}
}

// pipeline overlaps the arrival of each segment with the forwarding of the one before.
func (b *builder) pipeline(segments int, receive, forward func(segment int)) {
	for i := range segments + 1 {
		if i < segments {
			receive(i)
		}
		if i > 0 {
			forward(i - 1)
		}
		b.wait()
	}
}

// folding is a reduction, from the left, of this rank's operand and others yet to be received.
type folding struct {
	dst      Ref
	operands []Ref
	own      int
}

// folding finds room for count operands, of which own is at index. One of them lands in dst itself,
// unless that holds own.
func (b *builder) folding(dst, own Ref, count, index int) folding {
	f := folding{dst, make([]Ref, count), index}
	free := dst != own
	for i := range f.operands {
		switch {
		case i == index:
			f.operands[i] = own
		case free:
			f.operands[i], free = dst, false
		default:
			f.operands[i] = b.alloc(own.Length)
		}
	}
	return f
}

// fold waits for the operands and sets dst to ((f₀∘f₁)∘f₂)….
func (b *builder) fold(f folding) {
	b.wait()
	sum := f.operands[0]
	for i := 1; i < len(f.operands); i++ {
		to := f.dst
		if i < f.own && f.dst == f.operands[f.own] {
			to = sum
		}
		b.combine(to, sum, f.operands[i])
		sum = to
	}
	b.copy(f.dst, sum)
}

func (b *builder) schedule() *Schedule {
	s := &Schedule{Scratch: b.scratch, Rounds: make([][]Step, 0, len(b.ends)+1)}
	steps, start := slices.Clone(b.steps), 0
	for _, end := range append(b.ends, len(b.steps)) {
		if end > start {
			s.Rounds = append(s.Rounds, steps[start:end:end])
		}
		start = end
	}
	return s
}
