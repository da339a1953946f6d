package window

import (
	"github.com/weft-hpc/weft/internal/core"
)

// A system call on a neighbour's heap costs several times a message's round trip. So a short batch
// is first offered to the neighbour, in case it is polling, and taken back if it is not. The offer
// carries a ticket, and whichever side moves the origin's ticket word up to it executes the batch.
// While offers are taken, that word stays in the neighbour's cache.

// offering is what an origin remembers of a neighbour's heap.
type offering struct {
	skip, backoff int // batches not to offer, since the last was not taken
}

const (
	offerLimit = 2 * singleFrom
	maxBackoff = 64

	// patience is how long an offer stands, in microseconds: about what the system calls would take.
	patience = 12
)

// offer reports whether it has offered p to its target.
func (t *target) offer(p *parcel) bool {
	s, e := t.window.service, t.window.engine
	if len(p.batch) == 0 || max(len(p.batch), p.fetched) > offerLimit || s.offered != nil ||
		e.Crowded() || e.Shm.Computing(t.near.member) {
		return false
	}
	if t.skip > 0 {
		t.skip--
		return false
	}
	s.ticket++
	s.offered, s.patience = p, patience*e.PollsPerMicrosecond()
	e.SetServiceBusy(true)
	p.send(s.ticket)
	return true
}

// claim reports whether this process is the one to execute a member's offer.
func (s *Service) claim(member int, ticket uint64) bool {
	return s.engine.Shm.Word(member, core.TicketWord).CompareAndSwap(ticket-1, ticket)
}

// pollOffer takes back an offer that has stood too long, and reports whether it is worth polling on.
func (s *Service) pollOffer() bool {
	if s.patience == 0 {
		return false
	}
	if s.patience--; s.patience == 0 && s.claim(s.engine.Group.Index, s.ticket) {
		p, t := s.offered, s.offered.target
		s.offered = nil
		t.backoff = min(2*t.backoff+1, maxBackoff)
		t.skip = t.backoff - 1
		t.unacked.Pop()
		p.executeHere()
		t.launch()
	}
	return true
}

// settleOffer follows the end of a parcel that was sent.
func (s *Service) settleOffer(p *parcel, taken bool) {
	if s.offered != p {
		return
	}
	if s.offered, s.patience, p.target.backoff = nil, 0, 0; !taken {
		s.claim(s.engine.Group.Index, s.ticket)
	}
}
