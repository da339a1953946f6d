package transport

import "errors"

// Multicast is the capability of a Transport whose fabric can copy one datagram to many processes.
//
// Datagrams are unreliable: each may be lost, repeated or reordered, and may or may not come back to
// its sender. What arrives is whole, and was sent to the same group by a holder of the job's token.
// Calls are serialised with the Transport's own.
type Multicast interface {
	// Join enters the group that the job knows by id. Choose ids at random, so that a later job with
	// the same token meets no leftovers. Until Leave, Poll passes each arrival to deliver, which has
	// a Sink's rights. Join fails with ErrNoMulticast if the fabric offers no groups, or no more.
	Join(id uint64, deliver func(datagram []byte)) (Group, error)
}

// Group is one membership of a multicast group. Closing the Transport ends it.
type Group interface {
	// Limit is the longest datagram that this process can send or receive. Members may differ in
	// it, and must keep to the least.
	Limit() int

	// Send transmits head and body as one datagram by the next Flush, and keeps neither. With no
	// room to do so, it loses the datagram.
	Send(head, body []byte)

	// Leave ends the membership. It may be called again.
	Leave()
}

// ErrNoMulticast means that a group cannot be joined.
var ErrNoMulticast = errors.New("multicast is not on offer")
