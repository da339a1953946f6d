package core

import (
	"slices"

	"github.com/weft-hpc/weft/internal/board"
	"github.com/weft-hpc/weft/internal/fault"
	"github.com/weft-hpc/weft/internal/host"
	"github.com/weft-hpc/weft/internal/match"
	"github.com/weft-hpc/weft/internal/pool"
	"github.com/weft-hpc/weft/internal/sched"
)

// Comm is a communicator.
type Comm struct {
	engine  *Engine
	context uint64 // names it in messages

	// A Comm that a peer's message has announced before this rank has made it has no group.
	*group

	user, collective mailbox
	probes           match.Queue[*Op]

	turn      uint32                  // of the next collective
	running   pool.Queue[*Collective] // the turns before it; nil for those that have ended
	doomed    map[uint32]error        // turns that failed elsewhere before they started here
	schedules scheduleCache
	executors []Executor
	deputation
	shrinking shrinking
	origin    origin

	place    host.Place // of the board, if all ranks share a host
	board    *board.Board
	onBoards bool // it is in the engine's boards

	pending    int // transfers and collectives
	closed     bool
	closer     *Op  // ends when nothing is pending
	troubled   bool // some rank may be dead or have left, so that absence is worth asking
	broken     error
	closedBy   map[int]bool // the ranks known to have closed it
	anyone     int          // waits outside the mailboxes that any rank could end
	anyoneAge  int32
	sendersAge int32
	present    int // the ranks before this one are known to be absent
}

// group is the membership of a communicator, which its duplicates share.
type group struct {
	processes []int32 // by rank
	rank      int
	members   []int32 // by rank, their indexes on this host, if they are all here
	topology  *sched.Topology
}

func (e *Engine) newGroup(processes []int32) *group {
	g := &group{processes: processes, rank: slices.Index(processes, int32(e.Job.Rank))}
	hosts := make([]int32, len(processes))
	for rank, process := range processes {
		hosts[rank] = e.Job.Hosts[process]
	}
	g.topology = sched.NewTopology(hosts)
	if slices.Min(hosts) == slices.Max(hosts) {
		g.members = make([]int32, len(processes))
		for rank, process := range processes {
			g.members[rank] = int32(e.Shm.Member(int(process)))
		}
	}
	return g
}

// Engine returns the communicator's engine.
func (c *Comm) Engine() *Engine { return c.engine }

// Rank returns this process's rank.
func (c *Comm) Rank() int { return c.rank }

// Size returns the number of ranks.
func (c *Comm) Size() int { return len(c.processes) }

// Process returns a rank's process.
func (c *Comm) Process(rank int) int { return int(c.processes[rank]) }

// Context returns the number that names the communicator throughout the job.
func (c *Comm) Context() uint64 { return c.context }

// OneHost reports whether all the ranks share a host.
func (c *Comm) OneHost() bool { return c.members != nil }

// Broken returns the error of the communicator's first death, or nil. The caller holds the lock.
func (c *Comm) Broken() error { return c.broken }

func (c *Comm) peer(rank int) *peer { return c.engine.peer(int(c.processes[rank])) }

// comm returns the communicator that a message is for, or nil if it has been closed.
func (e *Engine) comm(context uint64) *Comm {
	c := e.comms[context]
	if c == nil {
		// A peer can finish making a communicator only after this rank has started to.
		if len(e.creating) == 0 || e.tombs.find(context) != nil {
			return nil
		}
		c = &Comm{engine: e, context: context}
		e.comms[context] = c
	}
	e.recent = c
	return c
}

// adopt makes the communicator that the ranks have agreed on.
func (e *Engine) adopt(context uint64, g *group, place host.Place) *Comm {
	c := e.comms[context]
	if c == nil {
		c = &Comm{engine: e, context: context}
		e.comms[context] = c
	}
	c.group, c.place = g, place
	if c.troubled = e.troubled || c.troubled; c.troubled {
		c.broken = e.firstDeath(c)
	}
	return c
}

// settle counts one of the communicator's operations as ended.
func (c *Comm) settle() {
	if c.pending--; c.pending == 0 && c.closer != nil {
		c.closer.End(nil)
		c.closer = nil
	}
}

// Close ends this rank's operations on the communicator and frees it. Closing the world leaves the job.
func (c *Comm) Close() error {
	e := c.engine
	if c == e.world {
		return e.close()
	}
	e.Enter()
	c.close()
	e.Leave()
	return nil
}

// close waits only for what needs no call from a peer. Unmatched receives fail, unmatched sends
// leave a copy behind, and collectives fail unless every rank has started them.
func (c *Comm) close() {
	if c.closed {
		return
	}
	e := c.engine
	c.closed = true
	c.adjourn(fault.ErrClosed)
	c.failReceives(func(*Op) error { return fault.ErrClosed }, &c.user.receives, &c.probes)
	c.discardAll(&c.user)
	for _, op := range e.handshakes {
		if op.comm == c && op.sending && op.parent == nil {
			op.recall(flagDetach)
		}
	}
	c.alertDeputy()
	if c.pending > 0 {
		c.closer = e.NewOp()
		_ = e.Await(c.closer.Request())
	}
	for _, x := range c.executors {
		x.Close()
	}
	if !e.stopped {
		c.dissolve()
	}
}

// dissolve frees a communicator that has nothing pending.
func (c *Comm) dissolve() {
	e := c.engine
	c.discardAll(&c.user)
	c.discardAll(&c.collective)
	if c.board != nil {
		e.boards = slices.DeleteFunc(e.boards, func(other *Comm) bool { return other == c })
		c.board.Close()
		c.board = nil
	}
	delete(e.comms, c.context)
	if c.group != nil {
		e.tombs.add(c)
	}
	if e.recent == c {
		e.recent = noComm
	}
}

// noComm has a context that no message names.
var noComm = &Comm{context: ^uint64(0)}

func (c *Comm) discardAll(box *mailbox) {
	for entry := range box.messages.All() {
		c.engine.discard(entry.Value, c.engine.excuse())
	}
}

// failReceives withdraws the waiting receives for which why gives an error.
func (c *Comm) failReceives(why func(*Op) error, queues ...*match.Queue[*Op]) {
	for _, queue := range queues {
		// Failing one receive of a collective withdraws its others, so the queue is read first.
		var requests []Request
		for entry := range queue.All() {
			requests = append(requests, entry.Value.Request())
		}
		for _, r := range requests {
			if r.ended() || !r.op.entry.Queued() {
				continue
			}
			if err := why(r.op); err != nil {
				r.op.withdraw(err)
			}
		}
	}
}
