package window

import (
	"time"

	"github.com/weft-hpc/weft/internal/core"
	"github.com/weft-hpc/weft/internal/kernel"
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

	// An offer stands for about as long as the system calls would take. Those are slow for a batch
	// that writes manyWrites runs, which is then worth waking the neighbour's helper for.
	basePatience     = 4 * time.Microsecond
	patiencePerWrite = 300 * time.Nanosecond
	manyWrites       = 64

	pollsPerLook = 32
)

// standing is the offer that an origin has made, if any.
type standing struct {
	offered *parcel
	ticket  uint64
	polls   int       // since it was made, from 1; zero once it cannot be taken back
	expiry  time.Time // set at the first look at the clock

	lastOfferer int // 1 + a process that has made this one an offer since, and so is polling
}

// offer reports whether it has offered p to its target.
func (t *target) offer(p *parcel) bool {
	s, e := t.window.service, t.window.engine
	switch {
	case len(p.batch) == 0 || s.offered != nil:
		return false
	case e.Backlogged(t.process):
		// Offers that were taken back have filled its inbox, and more would pile up here.
		if p.writes >= manyWrites {
			e.Shm.Summon(t.near.member)
		}
		return false
	case p.writes >= manyWrites:
	case max(len(p.batch), p.fetched) > offerLimit || e.Crowded() || e.Shm.Computing(t.near.member):
		return false
	case t.skip > 0 && s.lastOfferer != t.process+1:
		t.skip--
		return false
	}
	s.standing, t.skip = standing{offered: p, ticket: s.ticket + 1, polls: 1}, 0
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
	if s.polls == 0 {
		return false
	}
	if s.polls++; s.polls%pollsPerLook != 0 || !s.expired() {
		if s.polls > 2 {
			kernel.Pause()
		}
		return true
	}
	if s.polls = 0; s.claim(s.engine.Group.Index, s.ticket) {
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

func (s *Service) expired() bool {
	p, now := s.offered, time.Now()
	switch {
	case s.expiry.IsZero():
		s.expiry = now.Add(basePatience + time.Duration(p.writes)*patiencePerWrite)
	case p.writes >= manyWrites:
		s.engine.WaitOn(p.target.near.member)
	}
	return now.After(s.expiry)
}

// settleOffer follows the end of a parcel that was sent.
func (s *Service) settleOffer(p *parcel, taken bool) {
	if s.offered != p {
		return
	}
	if s.offered, s.polls, p.target.backoff = nil, 0, 0; !taken {
		s.claim(s.engine.Group.Index, s.ticket)
	}
}
