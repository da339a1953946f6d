package mcast

import "encoding/binary"

const headerSize = 16

// datagram is the root's copy of one broadcast.
type datagram struct {
	turn      uint64 // unlike the core's, it never wraps
	signature uint32
	root      int
	data      []byte
}

func (d datagram) encodeHeader(b *[headerSize]byte) {
	binary.LittleEndian.PutUint64(b[:], d.turn)
	binary.LittleEndian.PutUint32(b[8:], d.signature)
	binary.LittleEndian.PutUint32(b[12:], uint32(d.root))
}

func parse(b []byte) (d datagram, ok bool) {
	if len(b) <= headerSize {
		return datagram{}, false
	}
	return datagram{
		turn:      binary.LittleEndian.Uint64(b),
		signature: binary.LittleEndian.Uint32(b[8:]),
		root:      int(binary.LittleEndian.Uint32(b[12:])),
		data:      b[headerSize:],
	}, true
}

// lookahead is how many turns a root may be ahead of a rank that still gains by its datagrams.
const lookahead = 16

// waitingRoom keeps the datagrams of turns that this rank has yet to start.
type waitingRoom struct {
	next  uint64 // the first such turn
	seats [lookahead]datagram
}

// reach notes that a turn has started, and returns its full number.
func (w *waitingRoom) reach(turn uint32) uint64 {
	full := w.next + uint64(turn-uint32(w.next))
	w.next = full + 1
	return full
}

// admit reports whether d is early, and if so keeps a copy unless it is too far ahead.
func (w *waitingRoom) admit(d datagram) (early bool) {
	if d.turn-w.next < lookahead {
		seat := &w.seats[d.turn%lookahead]
		d.data = append(seat.data[:0], d.data...)
		*seat = d
	}
	return d.turn >= w.next
}

// take returns the datagram that came for the turn just reached. It is valid until the next admit.
func (w *waitingRoom) take(turn uint64) (datagram, bool) {
	d := w.seats[turn%lookahead]
	return d, d.turn == turn && len(d.data) > 0
}
