package core

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/weft-hpc/weft/internal/kernel"
	"github.com/weft-hpc/weft/internal/reach"
	"github.com/weft-hpc/weft/internal/transport"
	"github.com/weft-hpc/weft/internal/transport/shm"
)

// Between processes of one host, a long message goes straight from buffer to buffer. The receiver
// invites the sender to help, and whichever of them is polling takes the next piece: both, and the
// copy takes half as long; or one, while the other computes.

const (
	// sharedOfferFrom is the length from which a buffer in the shared heap is worth offering.
	sharedOfferFrom = 8 << 10

	// TicketWord is the shared word of each process that the Service may use. The others hold claims.
	TicketWord = shm.Words - 1
)

// nearCopy is one side's state of such a transfer.
type nearCopy struct {
	copying   bool // it is in the engine's copies
	theirs    reach.Location
	work      reach.Work
	claims    *atomic.Uint64 // nil if the receiver works alone
	word      int            // 1 + the receiver's index of claims
	claimed   int            // by a receiver that works alone
	uninvited bool           // it is counted in its peer's
	deferred  int            // polls
	spoiled   bool           // a piece could not be copied

	previous, next *Op // in the engine's copies
}

// claimWords hands out this process's shared words.
type claimWords struct {
	used        uint64
	generations [TicketWord]uint32
}

// prefersOffer reports whether buf, though short enough to go eagerly, can be copied in one step.
func (e *Engine) prefersOffer(p *peer, buf []byte) bool {
	if !p.near() || p.member == e.Group.Index {
		return false
	}
	_, _, shared := e.Group.Heap.Locate(buf)
	return shared
}

// startCopying begins a receive from the sender's buffer.
func (op *Op) startCopying(from reach.Location) {
	e, r := op.engine, op.rendezvous
	r.theirs, r.work = from, reach.Halves(r.wanted)
	op.beginCopying()
	word := bits.TrailingZeros64(^e.claimWords.used)
	if word >= TicketWord || op.peer.member == e.Group.Index {
		return
	}
	place := e.Memory.Locate(op.buf[:r.wanted])
	if !e.Memory.Reaches(place) {
		return
	}
	e.claimWords.used |= 1 << word
	e.claimWords.generations[word]++
	r.word, r.claims, r.work.Generation = word+1, e.Shm.Word(e.Group.Index, word), e.claimWords.generations[word]
	r.work.Offer(r.claims)
	e.tell(op.peer, transport.Header{Kind: kindJoin, A: uint64(r.counterpart), B: uint64(r.number)},
		encode(e, invitation{uint64(r.wanted), place, uint16(word), r.work.Generation}))
}

// help takes up the receiver's invitation.
func (op *Op) help(counterpart uint32, v invitation) {
	e, r := op.engine, op.rendezvous
	if !op.peer.near() || r.copying || v.word >= TicketWord || v.length > uint64(len(op.buf)) {
		e.violation(op.peer.process, "an invitation that cannot be taken")
		return
	}
	r.counterpart, r.wanted, r.theirs = counterpart, int(v.length), v.place
	r.work, r.claims = reach.Halves(r.wanted), e.Shm.Word(op.peer.member, int(v.word))
	r.work.Generation = v.generation
	op.setUninvited(false)
	op.beginCopying()
}

func (op *Op) setUninvited(uninvited bool) {
	if r := op.rendezvous; r.uninvited != uninvited {
		if r.uninvited = uninvited; uninvited {
			op.peer.uninvited++
		} else {
			op.peer.uninvited--
		}
	}
}

func (op *Op) beginCopying() {
	op.rendezvous.copying = true
	op.engine.copies.of(op).push(op)
}

// stopCopying releases what a transfer that is ending still holds.
func (op *Op) stopCopying() {
	e, r := op.engine, op.rendezvous
	op.leaveCopies()
	op.setUninvited(false)
	if r.word != 0 {
		e.claimWords.used &^= 1 << (r.word - 1)
		r.word = 0
	}
}

func (op *Op) leaveCopies() {
	if e, r := op.engine, op.rendezvous; r.copying {
		r.copying = false
		e.copies.of(op).remove(op)
	}
}

// invitationPolls is how long a receive waits for the invitation to a send that crosses it.
const invitationPolls = 128

// pollCopies copies one piece. Sends come first, so that in an exchange each buffer stays in the cache
// of the core that writes it.
func (e *Engine) pollCopies() {
	op := cmp.Or(e.copies.sends.first, e.copies.receives.first)
	if r := op.rendezvous; !op.sending && op.peer.uninvited > 0 && r.claims != nil && r.deferred < invitationPolls && !e.crowded {
		r.deferred++
		kernel.Pause()
		return
	}
	p, r := op.peer, op.rendezvous
	start, end := r.claimed, min(r.claimed+reach.MaxPiece, r.wanted)
	if r.claimed = end; r.claims != nil {
		start, end = r.work.Claim(r.claims, e.Group.Index < p.member)
	}
	if start == end {
		op.leaveCopies()
		return
	}
	var err error
	if op.sending {
		err = e.Memory.Write(p.member, op.buf[start:end], r.theirs.Plus(start))
	} else {
		err = e.Memory.Read(p.member, op.buf[start:end], r.theirs.Plus(start))
	}
	if err = e.CopyFailure(p.process, err); p.err != nil {
		return
	}
	if op.sending {
		e.tell(p, transport.Header{Kind: kindHelped, A: uint64(r.counterpart), B: uint64(end - start)}, EncodeError(err))
	}
	op.copied(end-start, err)
}

// copied counts a piece. A sender hears only of its own, so it ends here only if it copied them all.
func (op *Op) copied(n int, err error) {
	r := op.rendezvous
	if err != nil {
		op.failure, r.spoiled = err, true
	}
	switch r.moved += n; {
	case r.moved < r.wanted:
	case op.sending:
		op.conclude(op.failure)
	default:
		op.fetched()
	}
}

// CopyFailure interprets the outcome of reaching into a neighbour's memory: it may show that the
// neighbour has died. The caller holds the lock.
func (e *Engine) CopyFailure(process int, err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, unix.ESRCH) {
		e.lose(process, errExited)
		return e.peer(process).err
	}
	return fmt.Errorf("weft: copying with rank %d: %w", e.Roles.Rank(process), err)
}
