package core

import (
	"fmt"

	"github.com/weft-hpc/weft/internal/mem"
	"github.com/weft-hpc/weft/internal/pool"
	"github.com/weft-hpc/weft/internal/transport"
)

// arrival is a message of which only a part has come.
type arrival struct {
	header transport.Header
	left   int    // bytes to come
	into   []byte // where the next go; those beyond it are dropped

	// At most one of these is set.
	op      *Op
	message *message
	whole   []byte // for dispatch

	buffer *pool.Buffer // may hold whole
}

// sink is the Engine as transports see it.
type sink Engine

func (s *sink) Begin(process int, h *transport.Header, data []byte) {
	e := (*Engine)(s)
	p := e.peer(process)
	switch {
	case p.err != nil || e.deaf:
	case h.Kind == kindEager:
		e.eagerArrived(p, h, data)
	case h.Kind == kindPiece:
		e.pieceArrived(p, h, data)
	case len(data) == int(h.Length):
		e.dispatch(p, h, data)
	default:
		in := arrival{header: *h}
		if h.Kind >= KindService && e.service != nil {
			in.whole = e.service.Place(process, h)
		}
		if in.whole == nil {
			in.buffer = pool.Borrow(int(h.Length))
			in.whole = in.buffer.Bytes
		}
		p.await(in, in.whole, data)
	}
}

// await starts an arrival, of which data has come, bound for into.
func (p *peer) await(in arrival, into, data []byte) {
	in.into, in.left = into[mem.Copy(into, data):], int(in.header.Length)-len(data)
	p.in = in
}

func (s *sink) Space(process int) []byte {
	in := &(*Engine)(s).peer(process).in
	return in.into[:min(len(in.into), in.left)]
}

func (s *sink) More(process int, data []byte) {
	e := (*Engine)(s)
	p := e.peer(process)
	if p.err != nil || e.deaf {
		return
	}
	p.in.into = p.in.into[mem.Copy(p.in.into, data):]
	if p.in.left -= len(data); p.in.left > 0 {
		return
	}
	in := &p.in
	op, whole, buffer := in.op, in.whole, in.buffer
	in.op, in.message, in.whole, in.buffer, in.into = nil, nil, nil, nil, nil
	switch {
	case op != nil && in.header.Kind == kindPiece:
		op.moved(int(in.header.Length))
	case op != nil:
		op.received()
	case whole != nil:
		e.dispatch(p, &in.header, whole)
		buffer.Return()
	}
}

func (s *sink) Lost(process int, cause error) { (*Engine)(s).lose(process, cause) }

// dispatch handles a whole control message.
func (e *Engine) dispatch(p *peer, h *transport.Header, payload []byte) {
	switch h.Kind {
	case kindOffer:
		e.offerArrived(p, h, payload)
	case kindAccept, kindJoin, kindHelped, kindFinish, kindDetached:
		// A transfer that has ended no longer cares.
		if op := e.handshakes[uint32(h.A)]; op != nil && op.peer == p {
			op.step(h, payload)
		}
	case kindRecall:
		e.recallArrived(p, h)
	case kindCredit:
		p.credit += int(h.A)
	case kindAsk:
		e.askArrived(p, h, payload)
	case kindClosed, kindFinished, kindAbort, kindHalt:
		if c := e.comm(h.Context); c != nil {
			c.answerArrived(h, payload)
		}
	case kindReport, kindCanvass:
		e.canvassArrived(p, h, payload)
	case kindVerdict, kindExcused:
		e.rulingArrived(p, h, payload)
	case kindHello:
	case kindDead:
		e.deathArrived(p, h, DecodeError(payload))
	case kindLeft:
		e.departed(p)
	case kindGone:
		e.gone(p)
	default:
		if h.Kind >= KindService && e.service != nil {
			e.service.Receive(p.process, h, payload)
		} else {
			e.violation(p.process, "a message of unknown kind %d", h.Kind)
		}
	}
}

// violation gives up on a process that has broken the protocol.
func (e *Engine) violation(process int, format string, args ...any) {
	e.lose(process, fmt.Errorf("sent "+format, args...))
}
