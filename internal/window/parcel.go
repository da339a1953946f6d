package window

import (
	"github.com/weft-hpc/weft/internal/fault"
	"github.com/weft-hpc/weft/internal/mem"
	"github.com/weft-hpc/weft/internal/transport"
)

// A parcel is what travels to a target in one go: a batch of short operations, which it copies, or a
// single long one, which it borrows.
type parcel struct {
	target  *target
	batch   []byte
	single  step     // if batch is empty
	results [][]byte // where the results go, in order
	fetched int      // their total
	writes  int      // runs that the batch changes
	lent    bool     // the engine has yet to send the payload
	done    bool
}

const (
	// An operation shorter than singleFrom joins a batch, which is sealed at batchLimit.
	singleFrom = 16 << 10
	batchLimit = 256 << 10
)

func (s *Service) recycle(p *parcel) {
	clear(p.results)
	*p = parcel{batch: p.batch[:0], results: p.results[:0]}
	s.parcels.Put(p)
}

func (t *target) newParcel() *parcel {
	t.list()
	p := t.window.service.parcels.Get()
	p.target = t
	return p
}

func (p *parcel) expect(result []byte) {
	if len(result) > 0 {
		p.results = append(p.results, result)
		p.fetched += len(result)
	}
}

// batchFor returns the open batch, which has room for so many more bytes each way.
func (t *target) batchFor(operand, result int) *parcel {
	if p := t.open; p != nil && max(len(p.batch)+operand, p.fetched+result) > batchLimit {
		t.seal()
		t.launch()
	}
	if t.open == nil {
		t.open = t.newParcel()
		t.window.service.opened(t)
	}
	return t.open
}

// add puts an operation in the open batch. It keeps result and copies operand.
func (t *target) add(r record, operand, result []byte) {
	p := t.batchFor(len(operand), len(result))
	p.batch = appendRecord(p.batch, r, operand)
	p.writes += count(r.writes())
	p.expect(result)
}

// addSingle queues an operation as a parcel of its own, which keeps both buffers.
func (t *target) addSingle(r record, operand, result []byte) {
	t.seal()
	p := t.newParcel()
	p.single = step{record: r, operand: operand, result: result}
	p.expect(result)
	t.parcels.Push(p)
	t.unsent.Push(p)
	t.launch()
}

// addByCard starts an RDMA Put or Get.
func (t *target) addByCard(c code, buf []byte, offset int) {
	e, p := t.window.engine, t.newParcel()
	t.parcels.Push(p)
	if c == put {
		e.Network.RDMA.Write(t.process, buf, t.remote(offset), p)
	} else {
		e.Network.RDMA.Read(t.process, buf, t.remote(offset), p)
	}
	e.FlushRDMA()
}

func (t *target) seal() {
	if p := t.open; p != nil {
		t.open = nil
		t.copied += len(p.batch)
		t.parcels.Push(p)
		t.unsent.Push(p)
	}
}

// launch sends the sealed parcels that may go. Those to a new executor wait until the old one has
// finished, which keeps one origin's accumulates in order.
func (t *target) launch() {
	for t.unsent.Len() > 0 {
		if t.unacked.Len() > 0 && (t.attach || t.route != t.nextRoute) {
			return
		}
		if t.route != t.nextRoute {
			t.route = t.nextRoute
			t.window.switches++
			if t.window.trace != nil {
				t.traceSwitch()
			}
		}
		switch p := t.unsent.Pop(); {
		case t.err != nil:
			p.end(t.err)
		case !t.attach:
			p.send(0)
		case !t.offer(p):
			p.executeHere()
		}
	}
}

// send posts the parcel as a message. A batch with a ticket is only an offer.
func (p *parcel) send(ticket uint64) {
	t, e := p.target, p.target.window.engine
	h := transport.Header{
		Kind: kindParcel, Flags: uint8(batch), Context: t.window.comm.Context(),
		A: uint64(p.fetched)<<32 | uint64(t.rank), B: ticket,
	}
	payload := p.batch
	if s := &p.single; len(payload) == 0 {
		h.Flags, h.Small, h.B, payload = uint8(s.code), uint16(s.op), s.offset, s.operand
	}
	t.unacked.Push(p)
	if ticket != 0 {
		e.Post(t.route, h, payload, nil)
		return
	}
	p.lent = !e.Post(t.route, h, payload, p)
	e.Expect(t.route)
}

// Sent implements core.Sender.
func (p *parcel) Sent(error) {
	p.lent = false
	p.target.retire()
}

// Complete implements transport.Completion.
func (p *parcel) Complete(err error) { p.end(p.target.cardFailure(err)) }

// cardFailure blames the target for a failed RDMA operation.
func (t *target) cardFailure(err error) error {
	if err == nil {
		return nil
	}
	e := t.window.engine
	if dead := e.Failure(t.process); dead != nil {
		return dead
	}
	return &fault.RankError{Rank: e.Roles.Rank(t.process), Err: err}
}

func (p *parcel) end(err error) {
	if p.done = true; err != nil {
		p.target.fail(err)
	} else {
		p.target.retire()
	}
}

// deliver hands out the results, which are in one piece.
func (p *parcel) deliver(results []byte) {
	for _, result := range p.results {
		results = results[mem.Copy(result, results):]
	}
}

// executeHere applies the parcel to a neighbour's heap from this process.
func (p *parcel) executeHere() {
	t, s := p.target, p.target.window.service
	var err error
	if len(p.batch) == 0 {
		s.steps = append(s.steps[:0], p.single)
		err = s.run(t.near, s.steps, s.engine.Job.Rank)
	} else {
		results := s.resultSpace(p.fetched)
		if s.steps, err = parseBatch(s.steps[:0], p.batch, results); err == nil {
			err = s.run(t.near, s.steps, s.engine.Job.Rank)
		}
		if err == nil {
			p.deliver(results)
		}
	}
	p.end(err)
}
