package core

import (
	"github.com/weft-hpc/weft/internal/match"
	"github.com/weft-hpc/weft/internal/sched"
	"github.com/weft-hpc/weft/internal/transport"
)

// Deputy is an Executor that keeps in step with those of other ranks over a network of its own. It
// must account for every turn, and finds out by itself when ranks disagree on one that it takes. The
// methods of this file need the lock.
type Deputy interface {
	Executor

	// Retired says that a turn has ended. It is the only news of one that failed before it started.
	Retired(turn uint32)

	// Review says that the communicator has broken, been halted or begun to close.
	Review()
}

// deputation is a communicator's dealings with its Deputy.
type deputation struct {
	deputy   Deputy
	haltedAt uint32
	halted   error
}

// Depute names the communicator's Deputy, which must be its first executor, and returns the next turn.
func (c *Comm) Depute(d Deputy) uint32 {
	c.deputy = d
	return c.turn
}

func (c *Comm) alertDeputy() {
	if c.deputy != nil {
		c.deputy.Review()
	}
}

func (x *Collective) withDeputy() bool {
	return x.executor != nil && x.executor == Executor(x.comm.deputy)
}

// Halt tells ranks, and this one, that its Deputy has stopped and takes no part from a turn on.
func (c *Comm) Halt(ranks []int, turn uint32, err error) {
	h := transport.Header{Kind: kindHalt, Context: c.context, A: uint64(match.NewKey(c.rank, tagOf(turn)))}
	payload := EncodeError(err)
	for _, rank := range ranks {
		if rank != c.rank {
			c.engine.summon(c.peer(rank), h, payload)
		}
	}
	c.halt(turn, err)
}

func (c *Comm) halt(turn uint32, err error) {
	if c.halted == nil || int32(turn-c.haltedAt) < 0 {
		c.haltedAt, c.halted = turn, err
		c.alertDeputy()
	}
}

// Halted returns why some rank's Deputy takes no part in a turn, or nil.
func (c *Comm) Halted(turn uint32) error {
	if int32(turn-c.haltedAt) < 0 {
		return nil
	}
	return c.halted
}

// Closing reports whether this rank has begun to close the communicator.
func (c *Comm) Closing() bool { return c.closed }

// Excuse returns the error for a call that needs a rank which has closed the communicator.
func (c *Comm) Excuse(rank int) error { return c.engine.blame(c.Process(rank), errLeft) }

// Backchannel returns a communicator of all the job's ranks that lasts until all have left, for a
// Deputy's own messages. It does not need the lock.
func (e *Engine) Backchannel() *Comm { return e.farewell }

// Buffer returns one of the buffers that the collective's schedules name. Scratch outlasts the
// schedule that asked for it.
func (x *Collective) Buffer(b sched.Buffer) []byte { return x.buffers[b] }

// Offload says that the collective will end on a goroutine that the runtime's poller wakes. A driver
// would keep that from its processor, so whoever waits for this collective parks instead.
func (x *Collective) Offload() { x.op.offloaded = true }

// awaitOffloaded parks until a request or cancel ends, while the helper drives.
func (e *Engine) awaitOffloaded(cancel <-chan struct{}, op *Op) {
	done := op.watch()
	e.Leave()
	select {
	case <-done:
	case <-cancel:
	}
	e.Enter()
}
