package transport

import "encoding/binary"

// WireVersion changes with any layout that processes share, on a network or in memory.
const WireVersion = 1

// HeaderSize is the encoded size of a Header, and its size in memory.
const HeaderSize = 32

// Header starts every message. A transport reads Length and carries the rest untouched.
type Header struct {
	Kind    uint8
	Flags   uint8
	Small   uint16
	Length  uint32 // of the payload; at most MaxPayload
	Context uint64
	A, B    uint64
}

// Encode writes h to the first HeaderSize bytes of b.
func (h *Header) Encode(b []byte) {
	_ = b[HeaderSize-1]
	b[0], b[1] = h.Kind, h.Flags
	binary.LittleEndian.PutUint16(b[2:], h.Small)
	binary.LittleEndian.PutUint32(b[4:], h.Length)
	binary.LittleEndian.PutUint64(b[8:], h.Context)
	binary.LittleEndian.PutUint64(b[16:], h.A)
	binary.LittleEndian.PutUint64(b[24:], h.B)
}

// Decode reads h from the first HeaderSize bytes of b.
func (h *Header) Decode(b []byte) {
	_ = b[HeaderSize-1]
	h.Kind, h.Flags = b[0], b[1]
	h.Small = binary.LittleEndian.Uint16(b[2:])
	h.Length = binary.LittleEndian.Uint32(b[4:])
	h.Context = binary.LittleEndian.Uint64(b[8:])
	h.A = binary.LittleEndian.Uint64(b[16:])
	h.B = binary.LittleEndian.Uint64(b[24:])
}
