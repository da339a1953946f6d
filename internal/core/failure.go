package core

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weft-hpc/weft/internal/fault"
	"github.com/weft-hpc/weft/internal/match"
	"github.com/weft-hpc/weft/internal/transport"
)

// fate is what the engine knows of deaths and departures, its own included.
//
// A process learns of a death from the kernel if it happened on its host, and otherwise from the
// network. Each keeps a connection to the next live process, so that every death has a witness, and
// passes news on to those at distances 1, 2, 4 … so that it reaches all in a few steps.
type fate struct {
	troubled    bool
	deaths      []int // processes, in the order in which they became known
	watched     int   // the next live process
	nextInquiry time.Duration
	tombs       tombs

	left    bool // this rank has closed its world
	over    bool // so has every other
	deaf    bool // what arrives is ignored
	stopped bool // nothing runs any more
	ending  *Op  // ends when the job has
}

var (
	errExited   = errors.New("its process ended")
	errLeft     = errors.New("it has closed the communicator")
	errOutcast  = errors.New("the other ranks could not reach it, and went on without it")
	errRecalled = errors.New("weft: the collective was abandoned")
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

// exited handles the end of a process on this host.
func (e *Engine) exited(member int) {
	// Whatever it said or posted before it ended counts.
	for i := 0; i < maxLastPolls && e.poll(); i++ {
	}
	e.lose(e.Group.Members[member].Process, errExited)
}

// maxLastPolls outlasts a full inbox, and bounds the delay when other peers keep this one busy.
const maxLastPolls = 1 << 10

func (e *Engine) deathArrived(h *transport.Header, cause error) {
	if h.A >= uint64(len(e.peers)) || int(h.A) == e.Job.Rank || cause == nil {
		return
	}
	// A neighbour that others merely cannot reach may still be copying here.
	p, resigned := e.peer(int(h.A)), h.Flags&flagResigned != 0
	if p.err == nil && (!p.near() || resigned || e.Exited(p.member)) {
		p.resigned = resigned
		e.lose(p.process, cause)
	}
}

// lose fails everything that involves a process, and spreads the news.
func (e *Engine) lose(process int, cause error) {
	p := e.peer(process)
	if p.err != nil || e.deaf {
		return
	}
	p.cause, e.deaths = cause, append(e.deaths, process)
	e.sever(p, e.blame(process, cause))
	h, payload := e.obituary(p)
	for _, other := range e.meetOverlay() {
		e.summon(other, h, payload)
	}
	e.watchNext()
	e.Flush()
}

func (e *Engine) obituary(p *peer) (transport.Header, []byte) {
	h := transport.Header{Kind: kindDead, A: uint64(p.process)}
	if p.resigned {
		h.Flags = flagResigned
	}
	return h, EncodeError(errors.New(p.cause.Error()))
}

// recountDeaths tells a peer of every death, in order.
func (e *Engine) recountDeaths(to *peer) {
	for _, process := range e.deaths {
		h, payload := e.obituary(e.peers[process])
		e.tell(to, h, payload)
	}
}

// meetOverlay returns the peers to which this process passes on news of a death.
func (e *Engine) meetOverlay() (peers []*peer) {
	for step := 1; e.Network.Transport != nil && step < len(e.peers); step *= 2 {
		for _, to := range [...]int{e.Job.Rank + step, e.Job.Rank + len(e.peers) - step} {
			peers = append(peers, e.peer(to%len(e.peers)))
		}
	}
	return peers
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

// watchNext connects to the next live process, if it is on another host.
func (e *Engine) watchNext() {
	for e.watched == e.Job.Rank || e.Failure(e.watched) != nil {
		if e.watched = (e.watched + 1) % len(e.peers); e.watched == e.Job.Rank {
			return
		}
		if p := e.peer(e.watched); !p.near() {
			e.tell(p, transport.Header{Kind: kindHello}, nil)
		}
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
	case p != nil && p.err != nil && !(p.left && c == e.farewell && errors.Is(p.err, errLeft)):
		return p.err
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
	if !ok {
		rank, ok = c.board.Lagging()
	}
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
