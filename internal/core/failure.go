package core

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/weft-hpc/weft/internal/fault"
	"github.com/weft-hpc/weft/internal/match"
)

// fate is what the engine knows of deaths and departures, its own included.
type fate struct {
	mourning
	troubled    bool
	nextInquiry time.Duration
	tombs       tombs

	left      bool // this rank has closed its world
	announced bool // and said so
	over      bool // so has every other
	deaf      bool // what arrives is ignored
	stopped   bool // nothing runs any more
	ending    *Op  // ends when the job has
	closing   sync.Once
}

var (
	errExited   = errors.New("its process ended")
	errLeft     = errors.New("it has closed the communicator")
	errOutcast  = errors.New("the other ranks could not reach it, and went on without it")
	errPanicked = errors.New("it panicked")
	errRecalled = errors.New("weft: the transfer was abandoned")
)

// excuse is the error that this rank gives to those who need it on a communicator that it has closed.
func (e *Engine) excuse() error { return e.blame(e.Job.Rank, errLeft) }

func (e *Engine) blame(process int, cause error) error {
	if e.Roles.Ghost(process) {
		cause = fmt.Errorf("its ghost, process %d, is lost: %w", process, cause)
	}
	return &fault.RankError{Rank: e.Roles.Rank(process), Err: cause}
}

// Failure returns the error for a process that is dead or gone, or nil. The caller holds the lock.
func (e *Engine) Failure(process int) error {
	if p := e.peers[process]; p != nil {
		return p.err
	}
	return nil
}

func (e *Engine) becomeTroubled() {
	e.troubled = true
	for _, c := range e.comms {
		c.troubled = true
	}
}

// sever ends all dealings with a peer, which err explains.
func (e *Engine) sever(p *peer, err error) {
	p.err = err
	e.becomeTroubled()
	p.via.Drop(p.process)
	in := p.in
	p.in = arrival{}
	for _, c := range e.comms {
		if c.group != nil && c.broken == nil {
			if first := e.firstDeath(c); first != nil {
				c.breakDown(first)
			}
		}
	}
	if in.message != nil {
		e.forget(in.message)
	} else if in.op != nil && !in.op.enrolled() {
		in.op.finish(err)
	}
	for id, m := range e.offers {
		if id.process == p.process {
			e.forget(m)
		}
	}
	for _, op := range e.handshakes {
		if op.peer == p {
			op.abandon(err)
		}
	}
	e.pump(p)
	e.reviewAll()
	if e.service != nil {
		e.service.Lost(p.process, err)
	}
}

// firstDeath returns the error of the first of a communicator's ranks to die, or nil. A ghost's
// death counts for the ranks that it served.
func (e *Engine) firstDeath(c *Comm) error {
	for _, process := range e.deaths {
		victim := func(other int32) bool {
			return int(other) == process || e.Roles.serving(process) && e.Job.Hosts[other] == e.Job.Hosts[process]
		}
		if slices.ContainsFunc(c.processes, victim) {
			return e.peers[process].err
		}
	}
	return nil
}

// FirstCause returns err or, if a death lies behind that, the error of the communicator's first. The
// caller holds the lock.
func (c *Comm) FirstCause(err error) error {
	_, first := c.broken.(*fault.RankError) //nolint:errorlint // the engine made it, and never wraps one
	_, blamed := errors.AsType[*fault.RankError](err)
	if first && (blamed && !errors.Is(err, errLeft) || errors.Is(err, errRecalled)) {
		return c.broken
	}
	return err
}

// breakDown fails the communicator's collectives, now and from now on.
func (c *Comm) breakDown(err error) {
	c.broken, c.troubled = err, true
	for turn := c.firstTurn(); turn != c.turn; turn++ {
		if x, _ := c.at(turn); x != nil {
			x.abort(err)
		}
	}
	if c.board != nil {
		c.board.AbortAll(err)
	}
	c.alertDeputy()
}

// absence returns why a rank, or for match.Any the other ranks, will send and receive no more, or nil.
func (c *Comm) absence(rank int) error {
	if rank == match.Any {
		if c.broken == nil && c.Size() > 1 && c.firstPresent() == c.Size() {
			return c.absence((c.rank + 1) % c.Size())
		}
		return c.broken
	}
	e := c.engine
	p := e.peers[c.processes[rank]]
	switch {
	case p != nil && p.err != nil && (!p.left || c != e.farewell || !errors.Is(p.err, errLeft)):
		return c.FirstCause(p.err)
	case p != nil && p.left && c != e.farewell, c.closedBy[rank]:
		return e.blame(c.Process(rank), errLeft)
	}
	return nil
}

// firstPresent returns the first other rank that is not known to be absent, or else the size.
func (c *Comm) firstPresent() int {
	for c.present < c.Size() && (c.present == c.rank || c.absence(c.present) != nil) {
		c.present++
	}
	return c.present
}

func (e *Engine) reviewAll() {
	for _, c := range e.comms {
		if c.group != nil {
			c.review()
		}
	}
	e.checkEnding()
}

// review fails what waits for a rank that is absent.
func (c *Comm) review() {
	c.troubled = true
	before, wildcard := c.present, c.anyone > 0
	c.firstPresent()
	c.failReceives(func(op *Op) error {
		wildcard = wildcard || op.entry.Key.Source() == match.Any
		return c.absence(op.entry.Key.Source())
	}, &c.user.receives, &c.probes, &c.collective.receives)
	if wildcard && c.present != before {
		c.ask(c.present, nil)
	}
	c.deliberate()
}

// reviewBoard fails the collective at the head of the board if it waits for an absent rank.
func (c *Comm) reviewBoard() {
	if c.board == nil {
		return
	}
	// What the rank posted before it left must be seen first.
	for c.board.Poll() {
	}
	turn, rank, ok := c.board.Awaited()
	if !ok || rank == c.rank {
		return
	}
	if err := c.absence(rank); err != nil {
		if x, _ := c.at(turn); x != nil {
			x.Fail(err)
		} else {
			c.board.Abort(turn, err)
		}
	}
}
