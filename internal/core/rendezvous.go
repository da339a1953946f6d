package core

import (
	"github.com/weft-hpc/weft/internal/host"
	"github.com/weft-hpc/weft/internal/match"
	"github.com/weft-hpc/weft/internal/mem"
	"github.com/weft-hpc/weft/internal/reach"
	"github.com/weft-hpc/weft/internal/transport"
)

// A message that is long, or beyond its sender's credit, is offered and stays where it is until its
// receive is known. Then the receiver picks the best way that the offer allows: both processes copy
// it (nearcopy.go), the card reads it, or the sender streams it in pieces.

// rendezvous is the state of a transfer that was offered.
type rendezvous struct {
	number      uint32 // in the engine's handshakes; zero outside a rendezvous
	counterpart uint32 // the other side's
	wanted      int    // bytes to move
	moved       int
	streaming   bool             // the outbox holds a piece
	reading     bool             // the card holds the buffer
	region      transport.Region // exposes a sender's buffer

	nearCopy
}

type offerID struct {
	process int
	number  uint32
}

// enrol gives the transfer a number by which its peer can name it.
func (op *Op) enrol() *rendezvous {
	e := op.engine
	if op.rendezvous == nil {
		op.rendezvous = new(rendezvous)
	}
	for e.nextNumber++; e.nextNumber == 0 || e.handshakes[e.nextNumber] != nil; {
		e.nextNumber++
	}
	*op.rendezvous = rendezvous{number: e.nextNumber}
	e.handshakes[e.nextNumber] = op
	return op.rendezvous
}

func (op *Op) enrolled() bool { return op.rendezvous != nil && op.rendezvous.number != 0 }

// conclude ends a transfer that was enrolled.
func (op *Op) conclude(err error) {
	r := op.rendezvous
	delete(op.engine.handshakes, r.number)
	op.stopCopying()
	op.conceal()
	r.number = 0
	op.finish(err)
}

func (op *Op) conceal() {
	if r := op.rendezvous; r.region != nil {
		r.region.Release()
		r.region = nil
	}
}

// offer announces a send whose eager header is in e.header.
func (op *Op) offer() {
	e, p, r := op.engine, op.peer, op.enrol()
	h, o := e.header, offer{length: uint64(len(op.buf))}
	h.Kind, h.B = kindOffer, h.B|uint64(r.number)
	switch rdma := e.Network.RDMA; {
	case p.near() && len(op.buf) >= sharedOfferFrom:
		if o.place = e.Memory.Locate(op.buf); e.Memory.Reaches(o.place) {
			h.Flags |= flagNear
			op.setUninvited(true)
		}
	case !p.near() && rdma != nil && len(op.buf) > p.eagerLimit && rdma.Direct(p.process):
		// If the buffer cannot be registered, it goes in pieces.
		if region, err := rdma.Expose(op.buf, transport.ReadOnly); err == nil {
			r.region = region
			o.place = reach.Location{Address: region.Remote().Address, Chunk: host.Chunk{Place: host.Place(region.Remote().Key)}}
			h.Flags |= flagRDMA
		}
	}
	payload := encode(e, o)
	if o.place.Chunk.Bytes == 0 {
		payload = payload[:len(payload)-mem.SizeOf[int]()]
	}
	e.urge(p, h, payload)
}

func (e *Engine) offerArrived(p *peer, h *transport.Header, payload []byte) {
	o, number := decode[offer](payload), uint32(h.B)
	if int64(o.length) < 0 || h.Flags&flagNear != 0 && !p.near() || h.Flags&flagRDMA != 0 && e.Network.RDMA == nil {
		e.violation(p.process, "an offer that cannot be taken")
		return
	}
	switch op, c, box, err := e.route(h); {
	case op != nil:
		op.accept(h.Flags, number, &o, op.matched(p, match.Key(h.A), int(o.length), uint32(h.B>>32)))
	case err != nil:
		e.decline(p, number, err)
	default:
		m := e.newMessage(p, h, int(o.length))
		m.offered, m.flags, m.number, m.offer = true, h.Flags, number, o
		e.offers[offerID{p.process, number}] = m
		c.keep(m, box)
	}
}

// decline ends the rendezvous for an offer, and with it the send.
func (e *Engine) decline(p *peer, number uint32, why error) {
	e.tell(p, transport.Header{Kind: kindFinish, A: uint64(number)}, EncodeError(why))
}

// accept starts to fetch the first wanted bytes of an offered message.
func (op *Op) accept(flags uint8, number uint32, o *offer, wanted int) {
	e, p, r := op.engine, op.peer, op.enrol()
	r.counterpart, r.wanted = number, wanted
	switch {
	case wanted == 0:
		op.fetched()
	case flags&flagNear != 0:
		op.startCopying(o.place)
	case flags&flagRDMA != 0:
		r.reading, e.unflushed = true, true
		e.Network.RDMA.Read(p.process, op.buf[:wanted], o.remote(), op)
	default:
		op.askForPieces()
	}
}

func (op *Op) askForPieces() {
	r := op.rendezvous
	op.engine.urge(op.peer, transport.Header{
		Kind: kindAccept, Context: uint64(r.wanted), A: uint64(r.counterpart), B: uint64(r.number),
	}, nil)
}

// Complete implements transport.Completion for the card's read.
func (op *Op) Complete(err error) {
	op.rendezvous.reading = false
	switch {
	case op.peer.err != nil:
		op.conclude(op.peer.err)
	case err != nil:
		// Most likely the buffer could not be registered. If the peer is lost, that will show.
		op.askForPieces()
	default:
		op.fetched()
	}
}

// fetched ends a receive that took its data itself, and releases the sender.
func (op *Op) fetched() {
	var verdict error
	if op.parent != nil || op.rendezvous.spoiled {
		verdict = op.failure
	}
	op.engine.decline(op.peer, op.rendezvous.counterpart, verdict)
	op.conclude(op.failure)
}

// step handles a control message for the transfer.
func (op *Op) step(h *transport.Header, payload []byte) {
	r := op.rendezvous
	switch {
	case op.sending == (h.Kind == kindHelped) || r.streaming:
		op.engine.violation(op.peer.process, "a message of kind %d out of turn", h.Kind)
	case h.Kind == kindFinish:
		op.conclude(DecodeError(payload))
	case h.Kind == kindAccept:
		r.counterpart, r.wanted = uint32(h.B), int(min(h.Context, uint64(len(op.buf))))
		op.streamNext()
	case h.Kind == kindJoin:
		op.help(uint32(h.B), decode[invitation](payload))
	case h.Kind == kindHelped:
		op.copied(int(h.B), DecodeError(payload))
	case h.Kind == kindDetached:
		op.detach()
	}
}

// streamNext queues the next piece behind whatever else is waiting for the peer.
func (op *Op) streamNext() {
	e, r := op.engine, op.rendezvous
	piece := op.buf[r.moved:min(r.moved+transport.MaxPayload, r.wanted)]
	e.header = transport.Header{Kind: kindPiece, A: uint64(r.counterpart), B: uint64(r.moved)}
	r.moved += len(piece)
	r.streaming = true
	e.enqueue(op.peer, piece, 0, op)
}

// Sent implements Sender for an eager message or a piece.
func (op *Op) Sent(err error) {
	switch r := op.rendezvous; {
	case !op.enrolled():
		op.finish(err)
	case err != nil || r.moved == r.wanted:
		op.conclude(err)
	default:
		op.streamNext()
	}
}

func (e *Engine) pieceArrived(p *peer, h *transport.Header, data []byte) {
	op := e.handshakes[uint32(h.A)]
	if op == nil || op.peer != p || op.sending || h.B != uint64(op.rendezvous.moved) ||
		int(h.Length) > op.rendezvous.wanted-op.rendezvous.moved {
		e.violation(p.process, "a piece of no message that it was asked for")
		return
	}
	into := op.buf[h.B:][:h.Length]
	if len(data) < len(into) {
		p.await(arrival{header: *h, op: op}, into, data)
		return
	}
	op.moved(mem.Copy(into, data))
}

// moved counts a piece that has arrived.
func (op *Op) moved(n int) {
	r := op.rendezvous
	if r.moved += n; r.moved == r.wanted {
		op.conclude(op.failure)
	}
}

// recall asks for a send's offer back, or with flagDetach for leave to move its data. If the offer
// has been matched meanwhile, the send just runs its course.
func (op *Op) recall(flags uint8) {
	op.engine.summon(op.peer, transport.Header{Kind: kindRecall, Flags: flags, A: uint64(op.rendezvous.number)}, nil)
}

func (e *Engine) recallArrived(p *peer, h *transport.Header) {
	switch m := e.offers[offerID{p.process, uint32(h.A)}]; {
	case m == nil:
	case h.Flags&flagDetach != 0:
		m.flags &^= flagNear | flagRDMA
		e.tell(p, transport.Header{Kind: kindDetached, A: h.A}, nil)
	default:
		e.discard(m, errRecalled)
	}
}

// detach completes a send whose message waits for its receive, by keeping a copy of the data.
func (op *Op) detach() {
	op.conceal()
	keeper := op.engine.NewOp()
	keeper.buf, keeper.peer, keeper.sending = mem.Make(len(op.buf)), op.peer, true
	mem.Copy(keeper.buf, op.buf)
	keeper.rendezvous, op.rendezvous = op.rendezvous, nil
	op.engine.handshakes[keeper.rendezvous.number] = keeper
	op.finish(nil)
}

// abandon ends a transfer with a dead peer, unless the outbox or the card is about to.
func (op *Op) abandon(err error) {
	if r := op.rendezvous; !r.streaming && !r.reading {
		op.conclude(err)
	}
}
