package nbc

import (
	"fmt"
	"reflect"

	"github.com/weft-hpc/weft"
	"github.com/weft-hpc/weft/internal/board"
	"github.com/weft-hpc/weft/internal/core"
	"github.com/weft-hpc/weft/internal/fault"
	"github.com/weft-hpc/weft/internal/kernel"
	"github.com/weft-hpc/weft/internal/mem"
	"github.com/weft-hpc/weft/internal/sched"
)

// Schedule is one rank's part in a collective of the program's own: rounds of sends, receives,
// reductions and copies on its slices. Build it once and start it any number of times.
//
// A round's steps start in order. Copies and reductions finish at once, and the round ends when all
// its transfers have. Until then no later step may write a slice that is being sent, or use one that
// is being received. Rounds need not line up between ranks.
//
// One rank's sends to another match that rank's receives in order, and must be equally long, or the
// collective fails with weft.ErrMismatch. A long send waits for its receive, so ranks that exchange
// data must each send and receive in one round, and not in two.
//
// The first invalid step spoils the schedule: [Schedule.Err] and every Start report it. One goroutine
// at a time may use a Schedule.
type Schedule[T any] struct {
	call    call
	plan    core.Plan
	round   round
	started bool
	latest  weft.Request
}

// round is the one being built.
type round struct {
	steps            []sched.Step
	sending, filling footprint
	toSelf, fromSelf [][]byte // transfers that await their other half
}

// NewSchedule returns a schedule with no steps, which is valid for a rank that has nothing to do.
func NewSchedule[T any](c *weft.Comm) *Schedule[T] {
	s := &Schedule[T]{plan: core.Plan{Buffers: make([][]byte, sched.Scratch+1)}}
	describe[T](&s.call, c, 0, nil, nil)
	s.call.Purpose, s.call.Plan = core.ForPlan, &s.plan
	return s
}

// Send adds a transfer of src to a rank, which may be weft.NoRank. If it is this rank, the receive
// must be in the same round.
func (s *Schedule[T]) Send(src []T, to int) {
	data := mem.Bytes(src)
	if !s.admitPeer("Send", to) || !s.admit("Send", nil, data) {
		return
	}
	s.round.sending.add(data)
	if to != s.call.comm.Rank() {
		s.add(sched.Step{Action: sched.Send, Peer: to, From: s.ref(data)})
		return
	}
	s.round.toSelf = append(s.round.toSelf, data)
	s.pairWithSelf()
}

// Recv adds a transfer into dst from a rank, which may be weft.NoRank but not weft.AnySource.
func (s *Schedule[T]) Recv(dst []T, from int) {
	data := mem.Bytes(dst)
	if !s.admitPeer("Recv", from) || !s.admit("Recv", data, nil) {
		return
	}
	s.round.filling.add(data)
	if from != s.call.comm.Rank() {
		s.add(sched.Step{Action: sched.Recv, Peer: from, To: s.ref(data)})
		return
	}
	s.round.fromSelf = append(s.round.fromSelf, data)
	s.pairWithSelf()
}

// Copy adds a copy between slices of one length, which may overlap.
func (s *Schedule[T]) Copy(dst, src []T) {
	if to, from := mem.Bytes(dst), mem.Bytes(src); s.admit("Copy", to, from) {
		s.copy("Copy", to, from)
	}
}

// Reduce adds a step that sets acc[i] = acc[i] op next[i]. The slices are the same or disjoint.
func (s *Schedule[T]) Reduce(acc, next []T, op weft.Op) {
	reducer := core.Builtin(s.call.Type, kernel.Op(op))
	if reducer == nil {
		s.spoil("Reduce", "%v cannot reduce elements of type %v", op, reflect.TypeFor[T]())
	}
	s.reduce("Reduce", mem.Bytes(acc), mem.Bytes(next), reducer)
}

// ReduceFunc is [Schedule.Reduce] with an operator as for [AllreduceFunc].
func (s *Schedule[T]) ReduceFunc(acc, next []T, combine func(acc, next []T)) {
	if combine == nil {
		s.spoil("ReduceFunc", "combine is nil")
	}
	s.reduce("ReduceFunc", mem.Bytes(acc), mem.Bytes(next), combiner[T](combine))
}

// Then ends the round: the steps that follow wait for the transfers so far. The last needs no Then.
func (s *Schedule[T]) Then() {
	if err := s.Err(); err != nil {
		s.call.err = err
	} else if len(s.round.steps) > 0 {
		s.plan.Schedule.Rounds, s.round = append(s.plan.Schedule.Rounds, s.round.steps), round{}
	}
}

// Err returns the weft.ErrInvalid that Start would give for the steps so far, or nil.
func (s *Schedule[T]) Err() error {
	if s.call.err == nil && len(s.round.toSelf)+len(s.round.fromSelf) > 0 {
		return s.fault("a transfer", "this rank's sends to itself and receives from itself must pair up within a round")
	}
	return s.call.err
}

// Start runs the schedule as the communicator's next collective, so every rank must start one. The
// operation owns the slices until it ends, and only then may the schedule be started again. After
// the first Start no step can be added, and none allocates.
func (s *Schedule[T]) Start() weft.Request {
	s.Then()
	s.started = true
	if ended, _ := s.latest.Test(); !ended {
		return weft.Request(s.call.comm.Refuse(fault.Invalid("a Schedule was started again before its last run had ended")))
	}
	s.latest = s.call.start()
	return s.latest
}

func (s *Schedule[T]) fault(step, format string, args ...any) error {
	return fault.Invalid("%s in round %d of a Schedule: %s", step, len(s.plan.Schedule.Rounds), fmt.Sprintf(format, args...))
}

func (s *Schedule[T]) spoil(step, format string, args ...any) {
	if s.call.err == nil {
		s.call.err = s.fault(step, format, args...)
	}
}

// admit reports whether a step that writes and reads so may be added.
func (s *Schedule[T]) admit(step string, written, read []byte) bool {
	switch r := &s.round; {
	case s.started:
		s.spoil(step, "no step can be added after Start")
	case r.filling.overlaps(written) || r.filling.overlaps(read):
		s.spoil(step, "it uses a slice that is still being received; call Then first")
	case r.sending.overlaps(written):
		s.spoil(step, "it writes a slice that is still being sent; call Then first")
	}
	return s.call.err == nil
}

func (s *Schedule[T]) admitPeer(step string, rank int) bool {
	if s.call.err == nil && rank != weft.NoRank && s.call.comm.CheckRank(rank) != nil {
		s.spoil(step, "rank %d is not between 0 and %d", rank, s.call.comm.Size()-1)
	}
	return rank != weft.NoRank
}

func (s *Schedule[T]) equallyLong(step string, a, b []byte) bool {
	if len(a) != len(b) {
		s.spoil(step, "the slices have %d and %d elements; they must be equal", len(a)/s.call.Element, len(b)/s.call.Element)
	}
	return s.call.err == nil
}

func (s *Schedule[T]) add(step sched.Step) { s.round.steps = append(s.round.steps, step) }

func (s *Schedule[T]) ref(data []byte) sched.Ref {
	s.plan.Buffers = append(s.plan.Buffers, data)
	return sched.Ref{Buffer: sched.Buffer(len(s.plan.Buffers) - 1), Length: len(data)}
}

func (s *Schedule[T]) copy(step string, to, from []byte) {
	if s.equallyLong(step, to, from) {
		s.add(sched.Step{Action: sched.Copy, To: s.ref(to), From: s.ref(from)})
	}
}

// pairWithSelf makes a copy of a transfer to this rank, once it has both halves.
func (s *Schedule[T]) pairWithSelf() {
	if r := &s.round; len(r.toSelf) > 0 && len(r.fromSelf) > 0 {
		s.copy("a transfer to this rank", r.fromSelf[0], r.toSelf[0])
		r.toSelf, r.fromSelf = r.toSelf[1:], r.fromSelf[1:]
	}
}

func (s *Schedule[T]) reduce(step string, acc, next []byte, reducer board.Reducer) {
	if mem.Overlap(acc, next) && mem.Address(acc) != mem.Address(next) {
		s.spoil(step, "acc and next overlap, but are not the same slice")
	}
	if s.admit(step, acc, next) && s.equallyLong(step, acc, next) {
		sum := s.ref(acc)
		s.add(sched.Step{Action: sched.Combine, Operator: int32(len(s.plan.Reducers)), To: sum, From: sum, With: s.ref(next)})
		s.plan.Reducers = append(s.plan.Reducers, reducer)
	}
}
