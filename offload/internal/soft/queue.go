package soft

import (
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/weft-hpc/weft/offload/internal/card"
	"github.com/weft-hpc/weft/verbs"
)

// queue is a real queue pair behind two rings of work that it has not necessarily been given yet.
// The card's mutex guards it.
type queue struct {
	card     *Card
	qp       *verbs.QueuePair
	cq       *verbs.CompletionQueue // for both sides: the counts that a Wait sees are the rings'
	sequence uint32
	notify   func(card.Side)
	rings    [2]ring

	sends    []verbs.SendRequest // started, but not yet given to the device
	receives []verbs.ReceiveRequest

	failure  error // why the queue pair is in the error state
	blocked  bool  // on the waiters of some ring
	runnable bool
	closed   bool
}

// ring is one side's work: finished <= started <= released <= posted.
type ring struct {
	slots                               []slot
	finished, started, released, posted uint64
	managed                             bool

	progress card.Progress
	seen     uint64 // the entries at the last Poll
	armed    bool
	waiters  []*queue
}

type slot struct {
	card.Work
	inline [card.MaxInline]byte
	done   bool
	err    error
}

func (r *ring) at(index uint64) *slot { return &r.slots[index&uint64(len(r.slots)-1)] }

// NewQueue implements card.Card.
func (c *Card) NewQueue(config card.Config) (card.Queue, error) {
	q := &queue{card: c, sequence: rand.Uint32N(1 << 24), notify: config.Notify}
	for side, depth := range config.Depth {
		q.rings[side] = ring{slots: make([]slot, depth), managed: config.Managed[side]}
	}
	sends, receives := config.Depth[card.Sends], config.Depth[card.Receives]
	var err error
	if q.cq, err = c.port.Context.NewCompletionQueue(sends+receives, c.events); err != nil {
		return nil, err
	}
	q.qp, err = c.port.PD.NewRC(verbs.QueuePairConfig{
		Capacity: verbs.Capacity{SendDepth: sends, ReceiveDepth: receives, Inline: card.MaxInline},
		Send:     q.cq,
		Port:     c.port.Number,
	})
	if err == nil {
		err = q.cq.Notify(false)
	}
	if err != nil {
		return nil, errors.Join(err, q.cq.Close())
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.queues[q.cq] = q
	return q, nil
}

func (q *queue) Endpoint() card.Endpoint {
	return card.Endpoint{Port: q.card.port.Address, Number: q.qp.Number(), Sequence: q.sequence}
}

func (q *queue) Connect(to card.Endpoint) error {
	return q.qp.Connect(verbs.Connection{
		Address:    q.card.port.Route(to.Port),
		MTU:        q.card.port.PathMTU(to.Port),
		QueuePair:  to.Number,
		SendPSN:    q.sequence,
		ReceivePSN: to.Sequence,
		Timeout:    card.AckTimeout,
	})
}

func (q *queue) Post(w *card.Work) {
	q.card.mu.Lock()
	defer q.card.mu.Unlock()
	r := &q.rings[w.Op.Side()]
	s := r.at(r.posted)
	*s = slot{Work: *w}
	if w.Inline {
		s.Data = s.inline[:copy(s.inline[:], w.Data)]
	}
	r.posted++
}

func (q *queue) Flush(side card.Side) {
	q.card.mu.Lock()
	defer q.card.mu.Unlock()
	if r := &q.rings[side]; !r.managed {
		r.released = r.posted
	}
	q.card.wake(q)
	q.card.run()
}

func (q *queue) Poll(side card.Side) card.Progress {
	q.card.mu.Lock()
	defer q.card.mu.Unlock()
	r := &q.rings[side]
	r.seen = r.progress.Entries
	return r.progress
}

func (q *queue) Arm(side card.Side) {
	q.card.mu.Lock()
	defer q.card.mu.Unlock()
	r := &q.rings[side]
	if r.armed = r.seen == r.progress.Entries; !r.armed {
		q.notify(side)
	}
}

func (q *queue) Close() error {
	q.card.mu.Lock()
	q.closed = true
	delete(q.card.queues, q.cq)
	q.card.mu.Unlock()
	return q.cq.Close() // and so the queue pair
}

// advance starts all the work that may start, and reports what has finished.
func (q *queue) advance() {
	if q.failure == nil {
		q.startReceives()
		q.startSends()
	}
	q.retire(card.Receives)
	q.retire(card.Sends)
}

// A request's ID is its index in its ring and, in the lowest bit, its side.
func requestID(side card.Side, index uint64) uint64 { return index<<1 | uint64(side) }

func (s *slot) buffer() verbs.Buffer {
	region, _ := s.Region.(*verbs.MemoryRegion)
	return verbs.Buffer{Data: s.Data, Region: region}
}

func (q *queue) startReceives() {
	r := &q.rings[card.Receives]
	for ; r.started < r.released; r.started++ {
		q.receives = append(q.receives, verbs.ReceiveRequest{ID: requestID(card.Receives, r.started), Buffer: r.at(r.started).buffer()})
	}
	submit(q, &q.receives, q.qp.PostReceive)
}

func (q *queue) startSends() {
	r := &q.rings[card.Sends]
	for q.failure == nil && r.started < r.released && q.start(r.started) {
		r.started++
	}
	submit(q, &q.sends, q.qp.PostSend)
}

// start takes the step at index of the send ring, unless it is a Wait that must hold.
func (q *queue) start(index uint64) bool {
	s := q.rings[card.Sends].at(index)
	if s.Op == card.Send {
		// Always signalled, so that completions can be reported in order with those of other steps.
		flags := verbs.Signaled
		if s.Inline {
			flags |= verbs.Inline
		}
		q.sends = append(q.sends, verbs.SendRequest{ID: requestID(card.Sends, index), Flags: flags, Buffer: s.buffer()})
		return true
	}
	target := s.Target.(*queue)
	r := &target.rings[s.Side]
	switch {
	case s.Op == card.Enable:
		r.released = max(r.released, s.Count)
		if s.Side == card.Receives && !target.closed && target.failure == nil {
			target.startReceives() // now, since the next step may send to them
		}
		q.card.wake(target)
	case r.progress.Entries < s.Count:
		if !q.blocked {
			q.blocked = true
			r.waiters = append(r.waiters, q)
		}
		return false
	}
	s.done = true
	return true
}

// submit gives the device a batch, and empties it.
func submit[R any](q *queue, batch *[]R, post func(...R) (int, error)) {
	if len(*batch) > 0 && q.failure == nil {
		if _, err := post(*batch...); err != nil {
			q.fail(fmt.Errorf("posting work: %w", err))
		}
	}
	clear(*batch)
	*batch = (*batch)[:0]
}

// retire turns finished work into completions, in order. A failed queue flushes all its work.
func (q *queue) retire(side card.Side) {
	r := &q.rings[side]
	before := r.progress.Entries
	for ; r.finished < r.posted; r.finished++ {
		s := r.at(r.finished)
		if !s.done {
			if q.failure == nil {
				break
			}
			s.err = q.failure
		}
		if s.Signaled || s.err != nil {
			r.progress.Record(r.finished, s.err)
		}
		*s = slot{}
	}
	if r.progress.Entries == before {
		return
	}
	for _, waiter := range r.waiters {
		waiter.blocked = false
		q.card.wake(waiter)
	}
	clear(r.waiters)
	r.waiters = r.waiters[:0]
	if r.armed {
		r.armed = false
		q.notify(side)
	}
}

// collect answers a completion event.
func (q *queue) collect() {
	if q.failure != nil {
		return
	}
	if err := errors.Join(q.cq.Notify(false), q.drain()); err != nil {
		q.fail(err)
	}
	q.card.wake(q)
}

// drain marks the work that the device has completed, and returns the first failure.
func (q *queue) drain() (failure error) {
	for {
		n, err := q.cq.Poll(q.card.polled[:])
		if err != nil {
			return err
		}
		for i := range n {
			c := &q.card.polled[i]
			if c.Status == verbs.Success {
				q.rings[c.ID&1].at(c.ID >> 1).done = true
			} else if failure == nil || errors.Is(failure, verbs.Flushed) && c.Status != verbs.Flushed {
				failure = c.Err()
			}
		}
		if n < len(q.card.polled) {
			return failure
		}
	}
}

// fail stops the queue pair. From then on the rings flush themselves, since devices differ in what
// they do with work posted to a failed queue.
func (q *queue) fail(cause error) {
	if q.failure == nil {
		q.failure = errors.Join(cause, q.qp.Abort())
		_ = q.drain() // keeps the successes; the rest only echo cause
		q.card.wake(q)
	}
}
