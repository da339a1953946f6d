package window

import (
	"cmp"

	"github.com/weft-hpc/weft/internal/core"
	"github.com/weft-hpc/weft/internal/host"
	"github.com/weft-hpc/weft/internal/kernel"
	"github.com/weft-hpc/weft/internal/mem"
	"github.com/weft-hpc/weft/internal/transport"
)

// The kinds of message. Context is the window, and A's low half the rank whose part is meant.
const (
	// Flags is a code, and A's high half the bytes of results. For a batch, B is its ticket or zero.
	// For a single operation, Small is its operator, B its offset and the payload its operand.
	kindParcel = core.KindService + iota

	kindAck     // answers the oldest parcel, with its results or with ackFailed and an error
	kindReply   // B is the number of a reply, and the payload an error
	kindExpose  // to a ghost: the payload is a descriptor, and B the number of the reply
	kindConceal // to a ghost
	kindClosed  // the sender's subtree has closed
	kindFree    // every rank has

	kindDetached // the sender no longer maps the addressee's segment, whose place is B
)

const (
	ackFailed uint8 = 1 << iota
	ackUseGhost
)

func idOf(h *transport.Header) exposureID { return exposureID{h.Context, int(uint32(h.A))} }

// Place implements core.Service: long Puts land in the window, and long Gets in their buffer.
func (s *Service) Place(process int, h *transport.Header) []byte {
	switch {
	case h.Kind == kindParcel && code(h.Flags) == put:
		if x := s.exposures[idOf(h)]; x != nil && x.mapped && h.B <= uint64(x.bytes) && int(h.Length) <= x.bytes-int(h.B) {
			handOff()
			return x.data[h.B:][:h.Length]
		}
	case h.Kind == kindAck && h.Flags&ackFailed == 0:
		if t := s.answered(process, h); t != nil {
			if p := t.unacked.At(0); len(p.results) == 1 && p.fetched == int(h.Length) {
				return p.results[0]
			}
		}
	}
	return nil
}

// answered returns the target whose oldest parcel an acknowledgement is for, or nil.
func (s *Service) answered(process int, h *transport.Header) *target {
	id := idOf(h)
	if w := s.window(id.window); w != nil && id.rank < len(w.targets) {
		if t := w.targets[id.rank].Load(); t != nil && t.unacked.Len() > 0 && t.route == process {
			return t
		}
	}
	return nil
}

// Receive implements core.Service.
func (s *Service) Receive(process int, h *transport.Header, payload []byte) {
	switch h.Kind {
	case kindParcel:
		s.parcelArrived(process, h, payload)
	case kindAck:
		s.ackArrived(process, h, payload)
	case kindReply:
		s.replyArrived(h.B, core.DecodeError(payload))
	case kindExpose:
		s.reply(process, h.B, s.adopt(process, idOf(h), payload))
	case kindConceal:
		if x := s.exposures[idOf(h)]; x != nil && x.process == process {
			delete(s.exposures, idOf(h))
			s.detach(x, h.Context)
		}
	case kindDetached:
		s.detachedArrived(h.Context, host.Place(h.B))
	default:
		s.noticeArrived(h)
	}
}

func (s *Service) noticeArrived(h *transport.Header) {
	switch w := s.windows[h.Context]; {
	case w == nil:
	case h.Kind == kindClosed:
		w.noteClosed()
	case h.Kind == kindFree && w.closed.Load():
		w.allClosed()
	}
}

// adopt has this ghost serve a neighbour's part of a window.
func (s *Service) adopt(process int, id exposureID, payload []byte) error {
	var d descriptor
	if copy(mem.Borrow(&d), payload) < mem.SizeOf[descriptor]() || s.engine.Shm.Member(process) < 0 {
		return errMalformed
	}
	x, err := attach(s.engine, process, &d)
	if err == nil {
		s.exposures[id] = x
	}
	return err
}

func (s *Service) reply(process int, number uint64, err error) {
	s.engine.Post(process, transport.Header{Kind: kindReply, B: number}, core.EncodeError(err), nil)
}

func (s *Service) parcelArrived(process int, h *transport.Header, payload []byte) {
	e := s.engine
	if code(h.Flags) == batch && h.B != 0 {
		s.lastOfferer = process + 1
		if member := e.Shm.Member(process); member < 0 || !s.claim(member, h.B) {
			return
		}
	}
	if e.Recorder() != nil {
		defer s.traceService(process, len(payload)+int(h.A>>32))()
	}
	ack := transport.Header{Kind: kindAck, Context: h.Context, A: uint64(uint32(h.A))}
	x := s.exposure(idOf(h))
	handOff() // the origin may have taken a lock that a goroutine here released
	results, lend, err := s.execute(x, process, h, payload)
	if err != nil {
		ack.Flags = ackFailed
		e.Post(process, ack, core.EncodeError(err), nil)
		return
	}
	if e.Shm.Member(process) < 0 && x.prefersGhost() {
		ack.Flags = ackUseGhost
	}
	served := &x.control.served[byCaller]
	if x.process != e.Job.Rank {
		served = &x.control.served[byGhost]
	} else if e.Helping() {
		served = &x.control.served[byHelper]
	}
	kernel.StoreRelease64(served, *served+1) // before the answer, so that whoever has heard of that finds it counted
	e.Post(process, ack, results, lend)
}

// windowLoan lends window memory to the engine. The window outlives the loan, because the origin
// waits for the data before it closes.
type windowLoan struct{}

func (windowLoan) Sent(error) {}

// execute checks and applies a parcel, and returns its results.
func (s *Service) execute(x *exposure, origin int, h *transport.Header, payload []byte) (results []byte, lend core.Sender, err error) {
	fetched := int(h.A >> 32)
	if x == nil || fetched > transport.MaxPayload {
		return nil, nil, errMalformed
	} else if err := s.engine.Failure(x.process); err != nil {
		return nil, nil, err
	}
	results = s.resultSpace(fetched)
	if code(h.Flags) == batch {
		s.steps, err = parseBatch(s.steps[:0], payload, results)
	} else {
		r := record{code: code(h.Flags), op: kernel.Op(h.Small), offset: h.B, length: uint32(max(len(payload), fetched))}
		if r.code == compareAndSwap {
			r.length = uint32(fetched)
		}
		s.steps = append(s.steps[:0], step{record: r, operand: payload, result: results})
	}
	for i := range s.steps {
		if !s.steps[i].valid(x.element, x.bytes) {
			err = errMalformed
		}
	}
	switch {
	case err != nil:
		return nil, nil, err
	case code(h.Flags) == get && x.mapped:
		return x.data[h.B:][:fetched], windowLoan{}, nil
	}
	return results, nil, s.run(x, s.steps, origin)
}

func (s *Service) resultSpace(n int) []byte {
	if len(s.results) < n {
		s.results = mem.Make(n)
	}
	return s.results[:n]
}

// run executes valid steps in order for an origin.
func (s *Service) run(x *exposure, steps []step, origin int) error {
	defer clear(steps)
	for len(steps) > 0 {
		n := 0
		for n < len(steps) && steps[n].code.onData() {
			n++
		}
		if err := x.execute(steps[:n], &s.image); err != nil {
			return s.engine.CopyFailure(x.process, err)
		}
		if n < len(steps) {
			s.command(x, &steps[n].record, origin)
			n++
		}
		steps = steps[n:]
	}
	return nil
}

func (s *Service) command(x *exposure, r *record, origin int) {
	switch r.code {
	case signal:
		x.raise(int(r.offset))
	case lock, readLock:
		s.watch(watch{exposure: x, condition: x.requestLock(r.code == readLock), process: origin, number: r.offset})
	default:
		x.unlock(r.code == readUnlock)
	}
}

func (s *Service) ackArrived(process int, h *transport.Header, payload []byte) {
	t := s.answered(process, h)
	if t == nil {
		return
	}
	p := t.unacked.Pop()
	s.settleOffer(p, true)
	var err error
	switch {
	case h.Flags&ackFailed != 0:
		err = cmp.Or(core.DecodeError(payload), errMalformed)
	case len(payload) != p.fetched:
		err = errMalformed
	default:
		p.deliver(payload)
		if t.nextRoute = t.process; h.Flags&ackUseGhost != 0 && t.ghost >= 0 {
			t.nextRoute = t.ghost
		}
	}
	p.end(err)
	t.launch()
}
