package rc

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/weft-hpc/weft/internal/fabric"
	"github.com/weft-hpc/weft/internal/transport"
	"github.com/weft-hpc/weft/verbs"
)

var le = binary.LittleEndian

// card is how to reach a process's door.
type card struct {
	address   fabric.Address
	queuePair uint32
	nonce     uint64 // keeps out the hellos of an earlier job that had the same token
}

const cardSize = fabric.AddressSize + 13

func (c card) append(b []byte) []byte {
	b = c.address.Append(append(b, transport.WireVersion))
	return le.AppendUint64(le.AppendUint32(b, c.queuePair), c.nonce)
}

func parseCard(b []byte) (card, error) {
	if len(b) != cardSize || b[0] != transport.WireVersion {
		return card{}, errors.New("the card is not that of this version's rc transport: every process needs the same build and WEFT_NETWORK")
	}
	address, rest, err := fabric.ParseAddress(b[1:])
	if err != nil {
		return card{}, err
	}
	return card{address, le.Uint32(rest), le.Uint64(rest[4:])}, nil
}

// helloKind says what a hello means. Both sides play the same part, so it does not matter who began.
type helloKind uint8

const (
	helloOffer   helloKind = iota // here is my queue pair
	helloJoined                   // here is my queue pair, which is connected to yours
	helloStalled                  // our connection makes no progress: are you there?
	helloClosed                   // I have finished closing that connection
	helloAlive                    // I have your hello, and will answer when the program lets me
	helloRefused                  // I have given you up
)

// hello is a datagram of the handshake.
type hello struct {
	kind       helloKind
	repeated   bool // the sender wants a sign of life
	from       int
	generation uint32 // how many connections the two have closed before
	card       card   // the sender's, so that answering needs no launcher
	end        endpoint
}

// endpoint is one end of a connection.
type endpoint struct {
	queuePair, psn uint32
	reads          uint32 // that it can serve at once
	piece          uint32 // the longest read or write that it takes
	block          verbs.RemoteMemory
}

const (
	helloBody = 10 + 28 + cardSize
	helloSize = helloBody + sha256.Size
)

// signature proves that body comes from the job and is meant for the door with this nonce.
func signature(token *[32]byte, nonce uint64, body []byte) []byte {
	mac := hmac.New(sha256.New, token[:])
	mac.Write(le.AppendUint64([]byte("weft rc hello"), nonce))
	mac.Write(body)
	return mac.Sum(nil)
}

func (h *hello) seal(token *[32]byte, nonce uint64) []byte {
	b := append(make([]byte, 0, helloSize), byte(h.kind), 0)
	if h.repeated {
		b[1] = 1
	}
	e := &h.end
	for _, word := range []uint32{uint32(h.from), h.generation, e.queuePair, e.psn, e.reads, e.piece, e.block.Key} {
		b = le.AppendUint32(b, word)
	}
	b = h.card.append(le.AppendUint64(b, e.block.Address))
	return append(b, signature(token, nonce, b)...)
}

func parseHello(b []byte, token *[32]byte, nonce uint64, jobSize int) (hello, error) {
	if len(b) != helloSize || !hmac.Equal(b[helloBody:], signature(token, nonce, b[:helloBody])) {
		return hello{}, errors.New("the datagram is not from this job")
	}
	word := func(i int) uint32 { return le.Uint32(b[2+4*i:]) }
	h := hello{kind: helloKind(b[0]), repeated: b[1] != 0, from: int(word(0)), generation: word(1), end: endpoint{
		queuePair: word(2), psn: word(3), reads: word(4), piece: word(5),
		block: verbs.RemoteMemory{Key: word(6), Address: le.Uint64(b[30:])},
	}}
	if h.kind > helloRefused || h.from >= jobSize || h.kind <= helloJoined && h.end.piece == 0 {
		return hello{}, fmt.Errorf("a malformed hello of kind %d from process %d", h.kind, h.from)
	}
	var err error
	h.card, err = parseCard(b[helloBody-cardSize : helloBody])
	return h, err
}

// doorKey is the job's datagram key. Keys with the top bit set are for privileged users.
func doorKey(token *[32]byte) uint32 { return le.Uint32(signature(token, 0, nil)) >> 1 }
