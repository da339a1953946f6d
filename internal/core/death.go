package core

import (
	"errors"
	"time"

	"github.com/weft-hpc/weft/internal/transport"
)

// A process learns of a death from the kernel if it happened on its host, and otherwise from the
// network. Each keeps a connection to the next live process, so that every death has a witness, and
// passes news on to those at distances 1, 2, 4 … so that it reaches all in a few steps.
//
// A death that breaks a communicator may well bring this process down too. So it is also told to
// every peer that could see that happen, and all blame the same rank.

// mourning is what the engine knows of deaths.
type mourning struct {
	deaths    []int // processes, in the order in which they became known
	culprits  []int // those of them that broke a communicator
	watched   int   // the next live process
	salvaging bool
	patience  time.Duration // when the wait for neighbours that are rumoured dead runs out
}

const (
	// maxLastPolls outlasts a full inbox, and bounds the delay when other peers keep this one busy.
	maxLastPolls = 1 << 10

	// A dying process closes its sockets before the kernel reports its exit, so news of a neighbour's
	// death may come early. It may also be false, so waiting for the truth is rationed.
	rumourWait, rumourPeriod = 500 * time.Millisecond, 5 * time.Second
)

func exhaust(poll func() bool) {
	for range maxLastPolls {
		if !poll() {
			return
		}
	}
}

// exited handles the end of a process on this host.
func (e *Engine) exited(member int) {
	// Whatever it said or posted before it ended counts.
	exhaust(e.poll)
	e.lose(e.Group.Members[member].Process, errExited)
}

func (e *Engine) deathArrived(from *peer, h *transport.Header, cause error) {
	if h.A >= uint64(len(e.peers)) || int(h.A) == e.Job.Rank || cause == nil {
		return
	}
	p, resigned := e.peer(int(h.A)), h.Flags&flagResigned != 0
	// A neighbour that others merely cannot reach may still be copying here.
	if p.err != nil || p.near() && !resigned && !e.confirm(p) {
		return
	}
	if p.near() && !e.salvaging {
		e.salvage(p, from)
	}
	p.resigned = resigned
	e.lose(p.process, cause)
}

// confirm reports whether a neighbour that is said to be dead is.
func (e *Engine) confirm(p *peer) bool {
	now := clock()
	if e.patience == 0 || now > e.patience+rumourPeriod {
		e.patience = now + rumourWait
	}
	return e.Group.Members[p.member].Exited(max(e.patience-now, 0))
}

// salvage takes in what a dead neighbour said or posted, which the news from another has overtaken.
func (e *Engine) salvage(dead, from *peer) {
	e.salvaging = true
	e.Shm.Salvage(dead.member, from.member)
	exhaust(e.pollBoards)
	e.salvaging = false
}

// lose fails everything that involves a process, and spreads the news.
func (e *Engine) lose(process int, cause error) {
	p := e.peer(process)
	if p.err != nil || e.deaf {
		return
	}
	p.cause, e.deaths = cause, append(e.deaths, process)
	p.err = e.blame(process, cause)
	h, payload := e.obituary(p)
	// The news goes out ahead of whatever the failures below make this process say.
	audience := e.meetOverlay()
	if e.breaksAny() {
		e.culprits, audience = append(e.culprits, process), e.acquaintances()
	}
	for _, other := range audience {
		e.summon(other, h, payload)
	}
	e.sever(p, p.err)
	e.watchNext()
	e.Flush()
}

func (e *Engine) breaksAny() bool {
	for _, c := range e.comms {
		if c.group != nil && c.broken == nil && e.firstDeath(c) != nil {
			return true
		}
	}
	return false
}

func (e *Engine) obituary(p *peer) (transport.Header, []byte) {
	h := transport.Header{Kind: kindDead, A: uint64(p.process)}
	if p.resigned {
		h.Flags = flagResigned
	}
	return h, EncodeError(errors.New(p.cause.Error()))
}

// recount tells a peer of these deaths, in order.
func (e *Engine) recount(to *peer, deaths []int) {
	for _, process := range deaths {
		h, payload := e.obituary(e.peers[process])
		e.tell(to, h, payload)
	}
}

// meetOverlay returns the peers to which this process passes on news of every death.
func (e *Engine) meetOverlay() (peers []*peer) {
	for step := 1; e.Network.Transport != nil && step < len(e.peers); step *= 2 {
		for _, to := range [...]int{e.Job.Rank + step, e.Job.Rank + len(e.peers) - step} {
			peers = append(peers, e.peer(to%len(e.peers)))
		}
	}
	return peers
}

// acquaintances returns the others of this host, and those elsewhere that this process has dealt with.
func (e *Engine) acquaintances() (peers []*peer) {
	for _, member := range e.Group.Members {
		e.peer(member.Process)
	}
	for _, p := range e.peers {
		if p != nil && p.process != e.Job.Rank && p.err == nil {
			peers = append(peers, p)
		}
	}
	return peers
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
