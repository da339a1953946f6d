package reliable

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"encoding/binary"

	"github.com/weft-hpc/weft/internal/transport"
)

// HeaderSize is what the protocol adds to every packet.
const HeaderSize = 34

// MinMTU is the smallest path MTU that a fabric can have.
const MinMTU = 256

// The flags of a packet.
const (
	flagAnswer   = 1 << iota // acknowledge this at once
	flagFarewell             // the sender will never answer again

	knownFlags = flagAnswer | flagFarewell
)

// firstSequence makes every conversation wrap around early, so that doing so is no rare event.
const firstSequence = 1<<32 - 16

// header starts a packet. A packet with no body is an acknowledgement, and takes no sequence number.
// Bodies, put in order, form a stream of messages in which no transport.Header is cut.
type header struct {
	flags    uint8
	stamp    uint16 // counts the sender's transmissions, so that it tells a repeat from the original
	echo     uint16 // the latest stamp received
	source   uint32
	sequence uint32
	expected uint32 // everything before this has been received
	early    uint64 // bit i: so has expected+i
	tag      uint64
}

func (h *header) encode(b *[HeaderSize]byte) {
	b[0], b[1] = transport.WireVersion, h.flags
	binary.LittleEndian.PutUint16(b[2:], h.stamp)
	binary.LittleEndian.PutUint16(b[4:], h.echo)
	binary.LittleEndian.PutUint32(b[6:], h.source)
	binary.LittleEndian.PutUint32(b[10:], h.sequence)
	binary.LittleEndian.PutUint32(b[14:], h.expected)
	binary.LittleEndian.PutUint64(b[18:], h.early)
	binary.LittleEndian.PutUint64(b[26:], h.tag)
}

// parse splits a datagram, unless it is not a packet of this wire version.
func parse(b []byte) (h header, body []byte, ok bool) {
	if len(b) < HeaderSize || b[0] != transport.WireVersion || b[1]&^knownFlags != 0 {
		return header{}, nil, false
	}
	return header{
		flags:    b[1],
		stamp:    binary.LittleEndian.Uint16(b[2:]),
		echo:     binary.LittleEndian.Uint16(b[4:]),
		source:   binary.LittleEndian.Uint32(b[6:]),
		sequence: binary.LittleEndian.Uint32(b[10:]),
		expected: binary.LittleEndian.Uint32(b[14:]),
		early:    binary.LittleEndian.Uint64(b[18:]),
		tag:      binary.LittleEndian.Uint64(b[26:]),
	}, b[HeaderSize:], true
}

// covers reports whether h acknowledges sequence.
func (h *header) covers(sequence uint32) bool {
	return before(sequence, h.expected) || h.early>>(sequence-h.expected)&1 != 0
}

// before orders sequence numbers across wrap-around.
func before(a, b uint32) bool { return int32(a-b) < 0 }

// tagger proves the job's token without revealing it. A tag is good for one direction between two
// processes, and for one life of the receiver, even if a later job has the same token and address.
type tagger struct {
	cipher cipher.Block
	block  [aes.BlockSize]byte
}

func newTagger(token [32]byte) tagger {
	key := sha256.Sum256(append([]byte("weft ud tag "), token[:]...))
	block, err := aes.NewCipher(key[:])
	if err != nil {
		panic(err) // only for a key of the wrong length
	}
	return tagger{cipher: block}
}

func (t *tagger) tag(from, to int, receiverNonce uint64) uint64 {
	binary.LittleEndian.PutUint32(t.block[0:], uint32(from))
	binary.LittleEndian.PutUint32(t.block[4:], uint32(to))
	binary.LittleEndian.PutUint64(t.block[8:], receiverNonce)
	t.cipher.Encrypt(t.block[:], t.block[:])
	return binary.LittleEndian.Uint64(t.block[:])
}
