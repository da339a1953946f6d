package core

import (
	"errors"

	"github.com/weft-hpc/weft/internal/fault"
	"github.com/weft-hpc/weft/internal/mem"
	"github.com/weft-hpc/weft/internal/reach"
	"github.com/weft-hpc/weft/internal/transport"
)

// The kinds of message. "Number" is a transfer's number in its own process.
const (
	// Context is the communicator, A the match key, and B's high half a collective's signature.
	kindEager uint8 = iota + 1 // the payload is the message
	kindOffer                  // B's low half is the sender's number; the payload is an offer

	// A is the addressee's number.
	kindAccept   // send it in pieces: B is the receiver's number, Context the length wanted
	kindPiece    // B is the offset
	kindJoin     // help to copy it: B is the receiver's number; the payload is an invitation
	kindHelped   // B bytes were copied, or failed with the payload's error
	kindFinish   // the receiver is done with the offer, perhaps with an error
	kindDetached // the offer will only be taken in pieces, so the sender may move its data

	kindRecall // A is the sender's number: withdraw the offer or, with flagDetach, detach it
	kindCredit // A bytes of eager messages have been received

	// Context is the communicator, and A a turn and a rank, as in a match key.
	kindAsk      // are you still to come? B is the asker's signature and rank; the payload is an origin
	kindClosed   // that rank has closed the communicator
	kindFinished // that rank has sent all that it will for the turn
	kindAbort    // the turn has failed with the payload's error
	kindHalt     // that rank's Deputy takes no part from the turn on, for the payload's error

	// Context is the communicator, A a round of Shrink, and B the sender's next turn. The first two carry an origin.
	kindReport  // the sender is in it, and takes the addressee for the chair
	kindCanvass // the sender is in it, and the addressee seems not to be
	kindVerdict // the payload is the new identity, and the processes that are out
	kindExcused // the sender has closed the communicator

	kindHello // opens a connection for the network to watch
	kindDead  // process A is dead, of the payload's error
	kindLeft  // the sender has closed its world
	kindGone  // every rank has, and the sender is about to exit

	// KindService and the kinds above it belong to the Service.
	KindService uint8 = 128
)

const (
	flagCollective uint8 = 1 << iota
	flagDetach
	flagClosing  // the asker cannot wait for a rank that has not started
	flagResigned // the dead process said so itself
	flagRDMA     // an offer's place is a transport.Remote
	flagNear     // an offer's place is a reach.Location
)

// An offer announces a message that stays with its sender until it is matched. Most are short
// enough to share a cache line with their header: place.Chunk.Bytes is sent only if it is not zero.
type offer struct {
	length uint64
	place  reach.Location
}

func (o *offer) remote() transport.Remote {
	return transport.Remote{Address: o.place.Address, Key: uint64(o.place.Chunk.Place)}
}

// An invitation tells a sender on this host how to share the copying of its message.
type invitation struct {
	length     uint64
	place      reach.Location
	word       uint16
	generation uint32
}

// encode returns v's bytes in the engine's control buffer. All ranks are little-endian.
func encode[T any](e *Engine, v T) []byte {
	*mem.At[T](e.control[:], 0) = v
	return e.control[:mem.SizeOf[T]()]
}

// decode is the reverse of encode. Missing bytes read as zeros.
func decode[T any](b []byte) (v T) {
	copy(mem.Borrow(&v), b)
	return v
}

// sentinels are the errors that keep their identity between ranks, each a bit of a wire error.
var sentinels = [...]error{fault.ErrInvalid, fault.ErrMismatch, fault.ErrClosed, errLeft, errRecalled}

type errorHead struct {
	kinds uint32
	rank  int32 // 1 + that of a RankError
}

const maxErrorText = 2 << 10

// EncodeError returns the payload for err, which is empty for nil.
func EncodeError(err error) []byte {
	if err == nil {
		return nil
	}
	var head errorHead
	if blamed, ok := errors.AsType[*fault.RankError](err); ok {
		head.rank, err = int32(blamed.Rank+1), blamed.Err
	}
	for bit, sentinel := range sentinels {
		if errors.Is(err, sentinel) {
			head.kinds |= 1 << bit
		}
	}
	text := err.Error()
	return append(append([]byte(nil), mem.Borrow(&head)...), text[:min(len(text), maxErrorText)]...)
}

// DecodeError is the reverse of EncodeError.
func DecodeError(payload []byte) error {
	if len(payload) == 0 {
		return nil
	}
	head := decode[errorHead](payload)
	err := &remoteError{head.kinds, string(payload[min(len(payload), mem.SizeOf[errorHead]()):])}
	if head.rank > 0 {
		return &fault.RankError{Rank: int(head.rank - 1), Err: err}
	}
	return err
}

type remoteError struct {
	kinds uint32
	text  string
}

func (e *remoteError) Error() string { return e.text }

func (e *remoteError) Is(target error) bool {
	for bit, sentinel := range sentinels {
		if target == sentinel {
			return e.kinds&(1<<bit) != 0
		}
	}
	return false
}
