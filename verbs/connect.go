package verbs

import (
	"cmp"
	"math/bits"
	"time"
)

// Connection describes the other end of an RC queue pair. Zero values choose safe defaults.
type Connection struct {
	Address   Address // its Port is the queue pair's, whatever is given
	QueuePair uint32  // the peer's number

	// The first packet sequence numbers, of 24 bits. Each end's ReceivePSN is the other's SendPSN.
	// Random ones keep stray packets of an earlier connection out.
	SendPSN, ReceivePSN uint32

	// MTU must be the same at both ends and fit the whole path: 256, 512, 1024, 2048 or 4096. Zero
	// means the local port's.
	MTU int

	// InitiatorReads bounds this end's outstanding reads and atomics, and must not exceed the peer's
	// ResponderReads. Zero means 16, or the device's limit if that is lower.
	InitiatorReads, ResponderReads int

	// Timeout is how long to wait for an acknowledgement, rounded up to 4.096 µs times a power of
	// two. Devices may wait up to four times longer. Zero means 67 ms.
	Timeout time.Duration

	// Retries is how often to resend after a Timeout: 1 to 7, negative for never. Zero means 6, because
	// soft-RoCE takes 7 to mean for ever, and then never reports a dead peer.
	Retries int

	// RNRRetries is how often to resend to a peer that has no receive posted: 1 to 6, negative for
	// never. Zero and 7 mean for ever.
	RNRRetries int

	// RNRDelay is how long the peer should pause when this end has no receive posted, rounded up to
	// one of the protocol's steps between 10 µs and 492 ms. Zero means 640 µs.
	RNRDelay time.Duration
}

// Connect joins an RC queue pair to its peer, once. Sends fail unless the peer connects too before
// their retries run out. On RoCE it may wait for neighbour discovery.
func (qp *QueuePair) Connect(to Connection) error {
	attr, err := qp.encode(&to)
	if err != nil {
		return err
	}
	return qp.with(func() error {
		if qp.canSend {
			return invalid("only an RC queue pair can be connected, and only once")
		}
		return qp.start(&attr,
			setPath|setMTU|setRemote|setReceivePSN|setResponderReads|setRNRTimer,
			setTimeout|setRetries|setRNRRetries|setSendPSN|setInitiatorReads)
	})
}

func (qp *QueuePair) encode(to *Connection) (cQPAttr, error) {
	const defaultReads, psnMask = 16, 1<<24 - 1
	limits := &qp.context.attributes
	mtu := cmp.Or(to.MTU, qp.link.MTU)
	initiator := cmp.Or(to.InitiatorReads, min(defaultReads, limits.MaxInitiatorReads))
	responder := cmp.Or(to.ResponderReads, min(defaultReads, limits.MaxResponderReads))
	switch {
	case mtu < 256 || mtu > qp.link.MTU || mtu&(mtu-1) != 0:
		return cQPAttr{}, invalid("an MTU of %d: the port takes powers of two from 256 to %d", mtu, qp.link.MTU)
	case initiator < 0 || initiator > limits.MaxInitiatorReads || responder < 0 || responder > limits.MaxResponderReads:
		return cQPAttr{}, invalid("%d initiator and %d responder reads: the device takes up to %d and %d",
			initiator, responder, limits.MaxInitiatorReads, limits.MaxResponderReads)
	case to.Retries > 7 || to.RNRRetries > 7:
		return cQPAttr{}, invalid("%d and %d retries: the protocol counts to 7", to.Retries, to.RNRRetries)
	case qp.link.NeedsGID && to.Address.GID == GID{}:
		return cQPAttr{}, invalid("port %d of %s needs the peer's GID in the address", qp.port, qp.context.device.Name)
	}
	to.Address.Port = qp.port
	path, err := to.Address.encode(qp.context)
	return cQPAttr{
		path: path, remote: to.QueuePair, mtu: int32(bits.Len(uint(mtu)) - 8),
		sendPSN: to.SendPSN & psnMask, receivePSN: to.ReceivePSN & psnMask,
		initiatorReads: uint8(min(initiator, 255)), responderReads: uint8(min(responder, 255)),
		timeout: timeoutCode(cmp.Or(to.Timeout, 67*time.Millisecond)), rnrTimer: rnrCode(cmp.Or(to.RNRDelay, 640*time.Microsecond)),
		retries: uint8(max(cmp.Or(to.Retries, 6), 0)), rnrRetries: uint8(max(cmp.Or(to.RNRRetries, 7), 0)),
	}, err
}

// timeoutCode is the least n, from 1 to 31, for which 4.096 µs × 2ⁿ covers d.
func timeoutCode(d time.Duration) uint8 {
	code := uint8(1)
	for code < 31 && 4096<<code < d {
		code++
	}
	return code
}

// rnrCode is the least code whose delay covers d. In units of 10 µs, codes 1 to 31 stand for
// 1, 2, 3, 4, 6, 8, 12, 16 and so on.
func rnrCode(d time.Duration) uint8 {
	const unit = 10 * time.Microsecond
	if d <= unit {
		return 1
	}
	code := uint8(2)
	for code < 31 && unit*time.Duration(2+code%2)<<(code/2-1) < d {
		code++
	}
	return code
}
